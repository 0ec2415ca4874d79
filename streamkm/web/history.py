"""Past scores and values, in flat arrays of bounded size."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamkm.arrays import Codes, Floats, Ints
from streamkm.jit import kernel
from streamkm.records import Scores
from streamkm.rows import Vectors

POINT = np.dtype([("entity", "i8"), ("time", "f8"), ("score", "f4"), ("threshold", "f4")])
CELL = np.dtype([("entity", "i8"), ("time", "f8"), ("value", "f8"), ("excess", "f4"), ("metric", "i4")])
"""`excess` is the value less what was expected."""

Records = NDArray[Any]


class Trace(NamedTuple):
    """A point for each row, and a cell for each value."""

    points: Records
    cells: Records


class Batch(NamedTuple):
    """Scored rows, with codes that outlive the batch."""

    entity: Ints
    time: Floats
    start: Ints
    metric: Codes
    value: Floats
    scores: Scores

    @classmethod
    def of(cls, vectors: Vectors, scores: Scores, entity: Ints, metric: Codes) -> "Batch":
        return cls(entity, vectors.time, vectors.start, metric, vectors.value, scores)


class Ring:
    """The latest rows of all entities together, so that a small fleet has a long past."""

    def __init__(self, points: int, cells: int) -> None:
        self._trace = Trace(np.empty(points, POINT), np.empty(cells, CELL))
        self._written = np.zeros(2, np.int64)

    def add(self, batch: Batch, rows: Ints) -> None:
        _add(self._trace.points, self._trace.cells, self._written, batch, rows)

    @property
    def laps(self) -> int:
        """How often all cells have been written over."""
        return int(self._written[1]) // len(self._trace.cells)

    def metrics(self) -> Codes:
        """Each cell's metric."""
        return self._trace.cells["metric"][: self._written[1]]

    def read(self, entity: int | None = None) -> Trace:
        """A copy, oldest first. Another thread may add meanwhile."""
        parts = []
        for ring, written in zip(self._trace, self._written.tolist(), strict=True):
            held = ring[:written]
            places = np.arange(len(held)) if entity is None else np.flatnonzero(held["entity"] == entity)
            copy = held[np.roll(places, -np.searchsorted(places, written % len(ring)))]
            parts.append(copy if entity is None else copy[copy["entity"] == entity])
        return Trace(*parts)


@kernel
def _add(points: Records, cells: Records, written: Ints, batch: Batch, rows: Ints) -> None:
    at, scores = written[1] % len(cells), batch.scores
    for row in rows:
        point = points[written[0] % len(points)]
        point["entity"], point["time"] = batch.entity[row], batch.time[row]
        point["score"], point["threshold"] = scores.score[row], scores.threshold[row]
        for item in range(batch.start[row], batch.start[row + 1]):
            cell = cells[at]
            cell["entity"], cell["time"], cell["metric"] = (
                batch.entity[row],
                batch.time[row],
                batch.metric[item],
            )
            cell["value"], cell["excess"] = batch.value[item], batch.value[item] - scores.expected[item]
            at = at + 1 if at + 1 < len(cells) else 0
        written[0] += 1
        written[1] += batch.start[row + 1] - batch.start[row]
