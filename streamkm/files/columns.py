"""Which column of a table plays which part."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from fnmatch import fnmatchcase
from typing import NamedTuple

from streamkm.errors import UserError
from streamkm.files.dates import looks_like_time
from streamkm.files.numerals import BLANKS, is_number
from streamkm.files.text import listed, quoted
from streamkm.formats.settings import InputSettings

# These are folded, and the likeliest comes first.
TIME_NAMES = "timestamp", "time", "datetime", "ts", "timestamputc", "timeutc", "epoch", "unixtime", "date"
ENTITY_NAMES = "entity", "host", "hostname", "instance", "pod", "podname", "node", "server", "machine"
_NAME_NAMES = "metric", "metricname", "name", "field", "series", "variable", "measurement"
_LABEL_NAMES = "label", "labels", "anomaly", "isanomaly", "anomalous", "causes"
_SERIAL_NAMES = "", "index", "unnamed0", "indexlevel0", "row", "id"


class Hints(NamedTuple):
    """What the user says of a table, where it cannot speak for itself."""

    zone: tzinfo = UTC
    date_order: str | None = None
    decimal: str | None = None
    time_column: str | None = None
    entity_column: str | None = None
    label_column: str | None = None


@dataclass(frozen=True)
class Columns:
    """Columns by position. In long form, `name` says what the one column of `metrics` holds."""

    time: list[int]  # or a date and a time of day
    entity: list[int]
    model: list[int]
    name: list[int]
    tags: list[int]
    metrics: list[int]
    label: list[int]
    causes: list[int]
    ignored: list[int]

    @property
    def whole(self) -> bool:
        return not self.name and not self.tags


def folded(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def assign(
    names: Sequence[str], cells: Sequence[Sequence[str]], settings: InputSettings, hints: Hints
) -> Columns:
    """Assign the columns, from their names and the text of their first cells."""
    free = dict(enumerate(map(folded, names)))

    def take(wanted: Iterable[str], among: Iterable[int] | None = None) -> list[int]:
        options = [column for column in (free if among is None else among) if column in free]
        found = [column for name in wanted for column in options if free[column] == folded(name)][:1]
        return claim(found)

    def claim(columns: list[int]) -> list[int]:
        for column in columns:
            del free[column]
        return columns

    def require(wanted: Iterable[str | None], origin: str) -> list[int]:
        found = []
        for name in filter(None, wanted):
            if not (
                column := [c for c, own in enumerate(names) if own == name or folded(own) == folded(name)]
            ):
                raise UserError(
                    f"{origin} names the column {quoted(name)}, but there are only {listed(names)}."
                )
            found.append(column[0])
            free.pop(column[0], None)
        return found

    filled = [[cell for cell in column if cell.strip() not in BLANKS] for column in cells]
    texts = [c for c in free if 2 * sum(map(is_number, filled[c][:200])) < len(filled[c][:200])]
    dated = [c for c in free if 2 * sum(map(looks_like_time, filled[c][:20])) > len(filled[c][:20])]
    label = require([hints.label_column], "--label-column")
    causes = take(["causes"]) if label else []
    entity = require([hints.entity_column], "--entity-column") or require(
        settings.entity_tags, "input.entity_tags"
    )
    model = require(settings.model_by, "input.model_by")
    time = require([hints.time_column], "--time-column")
    time = (
        time or take([*TIME_NAMES, *settings.mapping.timestamp]) or claim([c for c in dated if c in free][:1])
    )
    if not time:
        raise UserError(f"None of the columns {listed(names)} holds a time. Name it with --time-column.")
    if any(re.fullmatch(r"\s*\d\d?:\d\d.*", cell) for cell in filled[time[0]][:20]):
        time = claim([c for c in dated if c in free][:1]) + time
    entity = entity or take(ENTITY_NAMES)

    ignored = claim(
        [c for c in free if free[c] in _LABEL_NAMES + _SERIAL_NAMES or (c in dated and c in texts)]
    )
    values = [c for c in free if c not in texts]
    name = take(_NAME_NAMES, texts) if [free[c] for c in values].count("value") == 1 else []
    metrics = take(["value"]) if name else claim(values)
    if not metrics:
        raise UserError(f"None of the columns {listed(names)} holds a metric's numbers.")

    patterns = settings.ignore_tags
    others = [c for c in free if not any(fnmatchcase(names[c], pattern) for pattern in patterns)]
    telling = _telling(cells, time + entity + name, others)
    entity = entity or claim(telling[:1])
    tags = claim([c for c in (others if name else telling) if c in free])
    return Columns(time, entity, model, name, tags, metrics, label, causes, sorted(ignored + list(free)))


def _telling(cells: Sequence[Sequence[str]], key: list[int], others: list[int]) -> list[int]:
    """Those of `others` that tell apart many rows with the same key."""

    def distinct(columns: list[int]) -> int:
        return len(set(zip(*(cells[column] for column in columns), strict=True)))

    found: list[int] = []
    for column in others:
        if distinct([*key, *found, column]) > 1.2 * distinct(key + found):
            found.append(column)
    return found
