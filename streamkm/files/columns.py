"""Which column of a table plays which part."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from fnmatch import fnmatchcase
from operator import eq
from typing import NamedTuple

from streamkm.errors import UserError
from streamkm.files.dates import looks_like_time
from streamkm.files.numerals import BLANKS, is_number
from streamkm.files.text import listed, quoted
from streamkm.formats.settings import InputSettings

# These are folded, and the likeliest comes first.
TIME_NAMES = "timestamp", "time", "datetime", "ts", "timestamputc", "timeutc", "epoch", "unixtime", "date"
_OWNERS = "entity", "host", "instance", "pod", "node", "server", "machine", "service", "device"
ENTITY_NAMES = tuple(owner + suffix for owner in _OWNERS for suffix in ("", "name", "id"))
_NAME_NAMES = "metric", "metricname", "name", "field", "series", "variable", "measurement"
_LABEL_NAMES = "label", "labels", "anomaly", "isanomaly", "anomalous", "causes"
_SERIAL_NAMES = "", "index", "unnamed0", "indexlevel0", "row"
_IDENTIFIER = re.compile(r"(^|[\W_])id$", re.IGNORECASE)
_FRACTION = re.compile(r"\s*-?\d+[.,]\d+\s*")
_CLOCK = re.compile(r"\s*\d\d?:\d\d")

Cells = Mapping[int, Sequence[str]]

Peers = Callable[[list[int], list[int]], Cells]
"""Given the time columns and some others: their cells in all rows that have one of the file's first times."""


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
    names: Sequence[str], cells: Cells, peers: Peers, settings: InputSettings, hints: Hints
) -> Columns:
    """Assign the columns, from their names and the text of their first cells."""
    free = _Unassigned(names, cells)
    label = free.require("--label-column", hints.label_column)
    causes = free.take(free.called(["causes"])[:1] if label else [])
    entity = free.require("--entity-column", hints.entity_column)
    entity = entity or free.require("input.entity_tags", *settings.entity_tags)
    model = free.require("input.model_by", *settings.model_by)
    time = _time(free, hints.time_column, [*TIME_NAMES, *settings.mapping.timestamp])
    measured = set(free.holding(_FRACTION.fullmatch)).difference(free.called(["entity"]))
    entity = entity or free.take([c for c in free.called(ENTITY_NAMES) if c not in measured][:1])

    ignored = free.take(free.called(_LABEL_NAMES + _SERIAL_NAMES))
    numbers = [c for c in free.holding(is_number, or_nothing=True) if not _IDENTIFIER.search(names[c])]
    if not entity and 2 * _distinct(cells, time) <= len(cells[0]):
        numbered = [c for c in _few(cells, numbers) if _distinct(cells, [*time, c]) == len(cells[0])]
        entity = free.take(numbered[:1])
        numbers = [c for c in numbers if c not in entity]
    naming = [c for c in free.called(_NAME_NAMES) if c not in numbers]
    name = free.take(naming[:1] if free.called(["value"]) else [])
    metrics = free.take(free.called(["value"])[:1] if name else numbers)
    if not metrics:
        raise UserError(f"None of the columns {listed(names)} holds a metric's numbers.")

    ignored += free.take(free.holding(looks_like_time))
    others = [c for c in free.columns if not any(fnmatchcase(names[c], p) for p in settings.ignore_tags)]
    searched = others and not (name and entity)
    telling = _telling(peers(time, entity + name + others), time + entity + name, others) if searched else []
    entity = entity or free.take((telling or _cycling(cells, others))[:1])
    tags = free.take([c for c in (others if name else telling) if c not in entity])
    return Columns(time, entity, model, name, tags, metrics, label, causes, sorted(ignored + free.columns))


class _Unassigned:
    def __init__(self, names: Sequence[str], cells: Cells) -> None:
        self.names, self.columns = names, list(range(len(names)))
        self._folded = list(map(folded, names))
        filled = ([cell for cell in cells[c] if cell.strip() not in BLANKS] for c in self.columns)
        self._filled = [column[:: len(column) // 20 + 1] for column in filled]

    def called(self, wanted: Iterable[str]) -> list[int]:
        return [
            c for name in dict.fromkeys(map(folded, wanted)) for c in self.columns if self._folded[c] == name
        ]

    def holding(self, test: Callable[[str], object], or_nothing: bool = False) -> list[int]:
        """The columns in which at least half of the cells that are filled pass the test."""
        samples = ((c, self._filled[c]) for c in self.columns if self._filled[c] or or_nothing)
        return [c for c, cells in samples if 2 * sum(bool(test(cell)) for cell in cells) >= len(cells)]

    def take(self, columns: list[int]) -> list[int]:
        self.columns = sorted(set(self.columns).difference(columns))
        return columns

    def require(self, origin: str, *wanted: str | None) -> list[int]:
        """Columns that the user has named. One may play two parts."""
        found = []
        for name in filter(None, wanted):
            if folded(name) not in self._folded:
                raise UserError(f"{origin} names {quoted(name)}, but the columns are {listed(self.names)}.")
            found.append(self.names.index(name) if name in self.names else self._folded.index(folded(name)))
        return self.take(found)


def _time(free: _Unassigned, given: str | None, usual: Sequence[str]) -> list[int]:
    """The column of times, or a column of dates and one of times of day."""
    dated, named = free.holding(looks_like_time), free.called(usual)
    dates, clocks = set(dated).difference(free.holding(_CLOCK.search)), free.holding(_CLOCK.match)
    texts = set(free.columns).difference(free.holding(is_number))
    likeliest = [c for c in named if c in dated] + [c for c in named if c not in clocks] + dated
    time = free.require("--time-column", given) or free.take(likeliest[:1])
    if not time:
        raise UserError(f"None of the columns {listed(free.names)} holds a time. Name it with --time-column.")
    return time + free.take(clocks[:1] if time[0] in dates & texts else [])


def _telling(cells: Cells, key: list[int], others: list[int]) -> list[int]:
    """Those of `others` that tell apart many rows with the same key."""
    found: list[int] = []
    for column in others:
        if _distinct(cells, [*key, *found, column]) > 1.2 * _distinct(cells, key + found):
            found.append(column)
    return found


def _few(cells: Cells, columns: list[int]) -> list[int]:
    """Those with several values, each of which recurs."""
    return [column for column in columns if 1 < _distinct(cells, [column]) <= len(cells[column]) / 3]


def _cycling(cells: Cells, columns: list[int]) -> list[int]:
    """Those whose few values take turns, as the names of entities do in a file that is in time order."""

    def cycles(column: Sequence[str]) -> bool:
        later = column[len(set(column)) :]
        return sum(map(eq, column, later)) > 0.5 * len(later) > 2 * sum(map(eq, column, column[1:]))

    return [column for column in _few(cells, columns) if cycles(cells[column])]


def _distinct(cells: Cells, columns: list[int]) -> int:
    return len(set(zip(*(cells[column] for column in columns), strict=True)))
