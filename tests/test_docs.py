"""The manual stays true. `python -m tests.test_docs` rewrites the table of settings."""

import doctest
import re
from itertools import groupby
from pathlib import Path

import pytest

from streamkm.config import keys
from streamkm.settings import Address

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SETTINGS = ROOT / "docs" / "configuration.md"
HEADING = "## All settings\n"


def shown(value):
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple) and not isinstance(value, Address):
        return ", ".join(map(str, value))
    return f"{value:g}" if isinstance(value, float) else "" if value in (None, {}) else str(value)


def settings_page():
    text = SETTINGS.read_text().partition(HEADING)[0] + HEADING
    leaves = [(key, field) for key, field in keys() if not field.default_factory]
    for section, fields in groupby(leaves, lambda item: item[0].partition(".")[0]):
        text += f"\n### {section}\n\n| Key | Default | Meaning |\n|---|---|---|\n"
        for key, field in fields:
            assert field.description, f"{key} has no description"
            default = "required" if field.is_required() else (value := shown(field.default)) and f"`{value}`"
            text += f"| `{key}` | {default} | {field.description} |\n"
    return text


def test_the_table_of_settings_is_current():
    assert SETTINGS.read_text() == settings_page(), "run: python -m tests.test_docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_examples_run(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
    examples = doctest.DocTestParser().get_doctest(text.replace("```", ""), {}, page.name, None, 0)
    assert not doctest.DocTestRunner().run(examples).failed


if __name__ == "__main__":
    SETTINGS.write_text(settings_page())
