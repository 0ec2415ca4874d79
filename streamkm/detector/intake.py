"""From a batch's cells to a model's lanes, and back."""

from typing import NamedTuple

import numpy as np

from streamkm.arrays import Codes, Floats, Ints
from streamkm.detector.layout import OPENING, Record, Records
from streamkm.detector.tuning import FARTHEST, WARM
from streamkm.jit import lean_kernel
from streamkm.simd import LANES, known, load, store, total

U = np.uint64  # an unsigned index needs no test for counting from the end


class Cells(NamedTuple):
    start: Ints  # of each row
    metric: Codes
    value: Floats
    code: Codes  # the vocabulary's, for each of the batch's metrics
    cell: Ints  # scratch, by the vocabulary's code; -1 between rows


@lean_kernel
def locate(cells: Cells, row: int, blocks: Records, rows: Records) -> int:
    """Find each lane's cell, and count the values that have no lane."""
    start, metric, value, code, cell = cells
    first, strangers = start[row], 0
    for at in range(U(first), U(start[row + 1])):
        name = U(code[U(metric[at])])
        if name and not np.isnan(value[at]):
            strangers += cell[name] < 0  # once, even if the row holds a metric twice
            cell[name] = at
    for b in range(len(blocks)):
        for lane in range(LANES):
            name = U(blocks[b].metric[lane])
            found, cell[name] = cell[name], -1
            rows[b].cell[lane] = found
            strangers -= found >= 0
    if strangers:
        for at in range(first, start[row + 1]):
            cell[code[metric[at]]] = -1
    return strangers


@lean_kernel
def read(values: Floats, block: Record, trail: Record, row: Record, learn: bool) -> None:
    for lane in range(LANES):
        row.value[lane] = np.nan
        if row.cell[lane] < 0:
            continue
        value = values[U(row.cell[lane])]
        if block.seen[lane] < OPENING:
            trail.metric[lane] = 0  # if it was here before, that was in other units
            if learn:
                _open(block, lane, value)
            continue
        gain = block.gain[lane]
        if gain == 0 and value != 0:
            # Nothing says what a step away from zero means. Take the first as mild, unless it is many units.
            gain = max(3.0, 5 / max(abs(value), 1e-300))
            block.gain[lane] = gain
        row.value[lane] = min(max((value - block.origin[lane]) * gain, -FARTHEST), FARTHEST)
        if trail.metric[lane] != block.metric[lane]:
            trail.metric[lane] = block.metric[lane]
            trail.last[lane] = trail.level[lane] = trail.calm[lane] = np.nan
            trail.offset[lane] = trail.drift[0, lane] = trail.drift[1, lane] = 0
    store(row.counted, known(load(row.value)))


@lean_kernel
def _open(block: Record, lane: int, value: float) -> None:
    """Keep a metric's first values in order, and take its origin and gain from the middle ones."""
    values, place = block.opening[lane], int(block.seen[lane])
    while place and values[place - 1] > value:
        values[place] = values[place - 1]
        place -= 1
    values[place] = value
    block.seen[lane] += 1
    if block.seen[lane] == OPENING:
        block.origin[lane] = values[OPENING // 2]
        # A metric that has not varied is measured in sixths of its value.
        unit = values[-2] / 2 - values[1] / 2 or abs(block.origin[lane]) / 6
        block.gain[lane] = 1 / unit if unit > 1e-300 else 0


@lean_kernel
def write(blocks: Records, rows: Records, expected: Floats, share: Floats, anomalous: bool) -> None:
    """Give the cells of warm metrics their expected values and, on an anomalous row, their shares."""
    whole = 0.0
    for b in range(len(blocks) * anomalous):
        whole += total(load(rows[b].blame) * load(rows[b].blame))
    for b in range(len(blocks)):
        block, row = blocks[b], rows[b]
        for lane in range(LANES):
            if row.cell[lane] >= 0 and block.seen[lane] >= WARM:
                expected[U(row.cell[lane])] = block.origin[lane] + row.expected[lane] / (
                    block.gain[lane] or 1.0
                )
                if whole:
                    share[row.cell[lane]] = row.blame[lane] ** 2 / whole
