"""Users' text, made safe to show in a terminal or a spreadsheet."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from streamkm.incidents.wording import printable


def quoted(value: object) -> str:
    """A value for a message: short, printable and in quotes."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
    return ", ".join(map(quoted, names[:12])) + more


def spreadsheet_cells(texts: pa.Array) -> pa.Array:
    """CSV fields that no spreadsheet takes for a formula, and that stay on their line."""
    odd = pc.match_substring_regex(texts, r'^[\s\pZ]*[=+@-]|[",;\p{Cc}\x{2028}-\x{202e}\x{2066}-\x{2069}]')
    fields = [_field(printable(text)) for text in texts.filter(odd).to_pylist()]
    return pc.replace_with_mask(texts, odd, pa.array(fields, pa.string()))


def _field(text: str) -> str:
    # Where the list separator is a semicolon, a spreadsheet starts a cell after each, quoted or not.
    text = re.sub(r'(^|;)(?=[\s"]*[=+@-])(?!-\d+$)', r"\1'", text)
    return '"' + text.replace('"', '""') + '"'
