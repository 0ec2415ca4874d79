"""Batches of metric values, as columns."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from streamkm.arrays import Bools, Codes, Floats, Ints

T = TypeVar("T", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Labels(Generic[T]):
    """A dictionary-encoded column: item `i` is `values[codes[i]]`. Values are distinct, perhaps unused.

    Successive batches may share one list of values that only grows, so that a reader can keep what it
    worked out for each code for as long as it meets the same list.
    """

    codes: Codes
    values: Sequence[T]

    @classmethod
    def of(cls, items: Iterable[T]) -> Self:
        index: dict[T, int] = {}
        codes = [index.setdefault(item, len(index)) for item in items]
        return cls(np.array(codes, np.int32), list(index))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        first = parts[0].values
        if all(part.values is first or part.values == first for part in parts):
            return cls(np.concatenate([part.codes for part in parts]), first)
        merged = cls.of(value for part in parts for value in part.values)
        starts = np.cumsum([0, *(len(part.values) for part in parts[:-1])])
        codes = [merged.codes[start:][part.codes] for start, part in zip(starts, parts, strict=True)]
        return cls(np.concatenate(codes), merged.values)

    def __getitem__(self, item: int) -> T:
        return self.values[int(self.codes[item])]

    def take(self, items: Ints | slice) -> Self:
        return type(self)(self.codes[items], self.values)

    def compacted(self) -> Self:
        """The same items, with a list of only the values that they use."""
        used, codes = np.unique(self.codes, return_inverse=True)
        return type(self)(codes.astype(np.int32), [self.values[code] for code in used.tolist()])


class Kind(IntEnum):
    UNTYPED = 0
    GAUGE = 1
    COUNTER = 2  # a running total
    DELTA = 3  # the amount since the previous sample


class Series(NamedTuple):
    """What a sample measures."""

    name: str
    tags: tuple[tuple[str, str], ...] = ()  # sorted, and without the tags that name the entity
    kind: Kind = Kind.UNTYPED
    per: str = ""  # a series with the same tags that divides this one: a histogram's sum, per its count


@dataclass(frozen=True, slots=True)
class Rows(Generic[T]):
    """Sparse rows: row `i` holds `metric[j]` and `value[j]` for `j` from `start[i]` up to `start[i + 1]`.

    A row's metrics come in any order. A value is finite, or NaN for missing. Arrays are contiguous,
    and are never written to, so that batches may share them.
    """

    entity: Labels[str]
    model: Labels[str]  # the same object as `entity`, unless entities share models
    time: Floats  # epoch seconds
    backfill: Bools  # the row was on the topic before the daemon's first start
    start: Ints
    metric: Labels[T]
    value: Floats

    @classmethod
    def dense(cls, entity: Labels[str], time: Floats, metrics: Sequence[T], values: Floats) -> Self:
        """Rows that all hold `metrics`, from an array of rows x metrics."""
        count, width = values.shape
        metric = Labels(np.tile(np.arange(width, dtype=np.int32), count), metrics)
        start = np.arange(count + 1) * width
        return cls(entity, entity, time, np.zeros(count, bool), start, metric, values.ravel())

    @classmethod
    def empty(cls) -> Self:
        return cls.dense(Labels.of([]), np.empty(0), [], np.empty((0, 0)))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        parts = [part for part in parts if len(part)]
        if len(parts) < 2:
            return parts[0] if parts else cls.empty()
        entity = Labels.join([part.entity for part in parts])
        shared = any(part.model is not part.entity for part in parts)
        return cls(
            entity,
            Labels.join([part.model for part in parts]) if shared else entity,
            np.concatenate([part.time for part in parts]),
            np.concatenate([part.backfill for part in parts]),
            np.concatenate([[0], *(np.diff(part.start) for part in parts)]).cumsum(),
            Labels.join([part.metric for part in parts]),
            np.concatenate([part.value for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Ints) -> Self:
        widths = self.start[rows + 1] - self.start[rows]
        start = np.concatenate([[0], widths.cumsum()])
        cells = np.repeat(self.start[rows] - start[:-1], widths) + np.arange(start[-1])
        entity = self.entity.take(rows)
        model = entity if self.model is self.entity else self.model.take(rows)
        time, backfill = self.time[rows], self.backfill[rows]
        return type(self)(entity, model, time, backfill, start, self.metric.take(cells), self.value[cells])

    def cells(self, row: int) -> slice:
        """Where one row lies in `metric`, `value` and any array that runs beside them."""
        return slice(self.start[row], self.start[row + 1])

    def backfilled(self) -> Self:
        return replace(self, backfill=np.ones(len(self), bool))


Samples = Rows[Series]
"""Values as a collector sent them."""

Vectors = Rows[str]
"""What the detector scores: gauges and rates. Entity and model codes are slots of the pipeline's rosters."""
