"""Time order for more rows than fit in memory."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamkm.arrays import Ints, S
from streamkm.files.findings import Tally
from streamkm.files.text import quoted
from streamkm.incidents.wording import moment
from streamkm.rows import Labels, Rows, Samples, Series

RUN_VALUES = 1 << 21
BLOCKS_PER_RUN = 512


class DisorderError(Exception):
    """A row is older than the one before it."""


class _Block(NamedTuple):
    """A stretch of a sorted run. Its arrays are on disk."""

    first: float
    run: int
    offset: int
    rows: int
    entities: Sequence[str]
    models: Sequence[str] | None
    metrics: Sequence[Series]


def checked(batches: Iterable[Samples]) -> Iterator[Samples]:
    """Pass batches on for as long as they are in time order."""
    latest = -np.inf
    for batch in filter(len, batches):
        if batch.time[0] < latest or (batch.time[1:] < batch.time[:-1]).any():
            raise DisorderError
        latest = batch.time[-1]
        yield batch


def without_strays(batches: Iterable[Samples], rejected: Tally) -> Iterator[Samples]:
    """From rows in time order, drop each that is over a day and 100 usual steps from all others."""
    before, reach = -np.inf, 0.0
    for batch, following in pairwise(chain(filter(len, batches), [Samples.empty()])):
        after = following.time[0] if len(following) else np.inf
        gaps = np.diff(batch.time, prepend=before, append=after)
        if not reach:
            steps = gaps[(gaps > 0) & (gaps < np.inf)]
            reach = max(86400, 100 * float(np.median(steps))) if len(steps) else np.inf
        stray = (gaps[:-1] > reach) & (gaps[1:] > reach)
        examples = (
            f"{quoted(batch.entity[row])} at {moment(batch.time[row])}: a wrong clock, far from other rows"
            for row in np.flatnonzero(stray).tolist()
        )
        rejected.add(int(stray.sum()), examples)
        before = batch.time[-1]
        yield batch.take(np.flatnonzero(~stray)) if stray.any() else batch


def sorted_by_time(batches: Iterable[Samples], run_values: int = RUN_VALUES) -> Iterator[Samples]:
    """Sort stably: write sorted runs to disk in blocks, then merge the blocks by their first times."""
    with tempfile.TemporaryFile() as disk:
        blocks: list[_Block] = []
        for number, run in enumerate(_runs(batches, run_values)):
            order = np.argsort(run.time, kind="stable")
            parts = np.array_split(order, min(BLOCKS_PER_RUN, len(run)))
            blocks += [_write(disk, run.take(rows), number) for rows in parts]
        blocks.sort(key=lambda block: block[:3])

        held, held_runs = Samples.empty(), np.empty(0, np.int64)
        # At most a block of each run is held back, so a group of that size keeps the work linear.
        size = max(len(blocks) // BLOCKS_PER_RUN, BLOCKS_PER_RUN // 8)
        for first in range(0, len(blocks), size):
            group = blocks[first : first + size]
            loaded = [_read(disk, block) for block in group]
            rows = Samples.join([held, *loaded])
            runs = np.append(held_runs, np.repeat([block.run for block in group], list(map(len, loaded))))
            order = np.lexsort((runs, rows.time))
            ready = _ahead_of(blocks[first + size], rows, runs) if first + size < len(blocks) else len(rows)
            yield rows.take(order[:ready])
            held, held_runs = rows.take(order[ready:]), runs[order[ready:]]


def _ahead_of(block: _Block, rows: Samples, runs: Ints) -> int:
    return int(np.sum((rows.time < block.first) | (rows.time == block.first) & (runs <= block.run)))


def _runs(batches: Iterable[Samples], run_values: int) -> Iterator[Samples]:
    parts: list[Samples] = []
    size = 0
    for batch in filter(len, batches):
        parts.append(batch)
        size += len(batch) + len(batch.value)
        if size >= run_values:
            yield Samples.join(parts)
            parts, size = [], 0
    if parts:
        yield Samples.join(parts)


def _write(disk: IO[bytes], rows: Samples, run: int) -> _Block:
    models = None if rows.model is rows.entity else rows.model.values
    labels = rows.entity.values, models, rows.metric.values
    block = _Block(float(rows.time[0]), run, disk.tell(), len(rows), *labels)
    for array in rows.entity.codes, rows.model.codes, rows.time, rows.start, rows.metric.codes, rows.value:
        disk.write(array.data)
    return block


def _read(disk: IO[bytes], block: _Block) -> Samples:
    def read(kind: type[S], count: int = block.rows) -> NDArray[S]:
        return np.frombuffer(bytearray(disk.read(count * np.dtype(kind).itemsize)), kind)

    disk.seek(block.offset)
    entity, models, time = Labels(read(np.int32), block.entities), read(np.int32), read(np.float64)
    model = entity if block.models is None else Labels(models, block.models)
    start = read(np.int64, block.rows + 1)
    metric = Labels(read(np.int32, start[-1]), block.metrics)
    return Rows(entity, model, time, np.zeros(block.rows, bool), start, metric, read(np.float64, start[-1]))
