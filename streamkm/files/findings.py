"""What reading an input turns up, beside its rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from streamkm.arrays import Floats
from streamkm.rows import Labels

EXAMPLES = 5


class Block(NamedTuple):
    """Some rows of a table, with columns named by their positions."""

    rows: pa.Table
    place: Callable[[int], str]  # where a row is in the file, for a person; it may be slow


class Marks(NamedTuple):
    """The user's labels on some rows."""

    entity: Labels[str]
    time: Floats
    truth: Floats  # above 0 in an outage; NaN where the row is not judged
    causes: Labels[str] | None = None  # names of metrics, with spaces between


class Outage(NamedTuple):
    entity: str  # a name, or a pattern
    start: float
    end: float
    causes: str = ""


class CellError(Exception):
    """A cell can be read in more than one way. The message goes on from its value, and names the fix."""

    def __init__(self, value: str, message: str) -> None:
        super().__init__(message)
        self.value = value


@dataclass
class Tally:
    """Counts faults, and keeps the first few."""

    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, count: int, examples: Iterable[str]) -> None:
        self.count += count
        self.examples += islice(examples, min(count, EXAMPLES - len(self.examples)))


@dataclass
class Findings:
    rejected: Tally = field(default_factory=Tally)  # rows or messages
    unreadable: Tally = field(default_factory=Tally)  # cells of metrics that hold text
    missing: int = 0  # values, unreadable ones included
    notes: list[str] = field(default_factory=list)
    advice: str = ""  # what to try, should nothing decode
    marks: list[Marks] = field(default_factory=list)
