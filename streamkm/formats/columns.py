"""The arrays that both paths write their rows to."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from streamkm.arrays import Codes, Floats, Ints, grown

ROWS, CELLS, MISSING = range(3)


class Columns(NamedTuple):
    used: Ints  # by ROWS, CELLS and MISSING
    entity: Codes
    model: Codes
    time: Floats
    start: Ints  # at least an item longer than the other columns of rows
    series: Codes
    value: Floats

    @classmethod
    def empty(cls) -> Self:
        codes, floats = np.zeros(0, np.int32), np.zeros(0)
        return cls(np.zeros(3, np.int64), codes, codes, floats, np.zeros(1, np.int64), codes, floats)

    def with_room(self, rows: int, cells: int) -> Self:
        """These columns, or longer copies."""
        rows, cells = rows + int(self.used[ROWS]), cells + int(self.used[CELLS])
        if rows <= len(self.time) and cells <= len(self.value):
            return self
        time = grown(self.time, rows)
        entity, model, start = (
            grown(self.entity, rows),
            grown(self.model, rows),
            grown(self.start, len(time) + 1),
        )
        return type(self)(
            self.used, entity, model, time, start, grown(self.series, cells), grown(self.value, cells)
        )

    def add(
        self, owner: tuple[int, int, float], series: Sequence[int], values: Sequence[float], join: bool
    ) -> None:
        """Write a row of this entity, model and time. With `join`, extend the last if it has them too."""
        row, first, _ = self.used.tolist()
        if join and (self.entity[row - 1], self.model[row - 1], self.time[row - 1]) == owner:
            row -= 1
        last = first + len(values)
        self.entity[row], self.model[row], self.time[row] = owner
        self.series[first:last], self.value[first:last] = series, values
        self.start[row + 1] = last
        self.used[ROWS], self.used[CELLS] = row + 1, last
