"""Put into use the scaling that a block has learned."""

import numpy as np

from streamkm.detector.layout import CHANGE, MODE, SEASON, Record
from streamkm.detector.simd import LANES, fill, largest, least, load, most, root, store, where
from streamkm.detector.tuning import FOLLOW, HEAVY, RESOLUTION, SHRINKAGE, SKILL, SPARSE, WARM
from streamkm.jit import kernel, lean_kernel

_WANDERING = 1.15  # a metric's deviation as a multiple of its changes: 0.92 for white noise


@lean_kernel
def warming(block: Record, row: Record) -> bool:
    """Whether a new metric has come far enough to need its scaling brought up to date."""
    seen = load(block.seen)
    steps = (abs(seen - 20) < 1) + (abs(seen - 40) < 1) + (abs(seen - 80) < 1) + (abs(seen - WARM + 1) < 1)
    return bool(largest(steps * load(row.counted)))


@kernel
def rescale(block: Record) -> None:
    deviation = load(block.deviation)
    varies = deviation > 0
    # Float32 resolves no finer. A metric that never varied keeps its unit.
    finest = where(varies, most(RESOLUTION * deviation, 1e-6 * abs(load(block.mean)) + 1e-30), 1)
    outlier = root(load(block.fourth[MODE]) / most(load(block.second[MODE]), 1e-30))
    finest = most(finest, SPARSE * outlier * load(block.spread[MODE]))
    for view in range(len(block.spread)):
        old, taught = load(block.spread[view]), load(block.taught[view]) > 2
        new = most(where(taught, old * root(load(block.variance[view])), deviation), finest)
        ratio = least(old / new, 1e6) * least(old / new, 1e6)
        store(block.spread[view], new)
        store(block.variance[view], load(block.variance[view]) * ratio)
        if view == MODE:
            for judged in (MODE, SEASON):
                second = least(load(block.second[judged]) * ratio, 1e6)
                fourth = least(load(block.fourth[judged]) * ratio * ratio, 1e12)
                store(block.second[judged], second)
                store(block.fourth[judged], fourth)
                tail = most(root(fourth / (3 * second)), 1)
                store(block.tail[judged], tail + HEAVY * (tail * root(tail) - tail))
    store(block.floats, load(block.misfits[0]) > FOLLOW * load(block.misfits[1]))
    store(block.varies, varies)
    store(block.weight, 1 / most(deviation, finest))
    store(block.wanders, deviation > _WANDERING * load(block.spread[CHANGE]))
    store(block.seasonal, load(block.spread[SEASON]) < SKILL * deviation)


@kernel
def decorrelate(block: Record) -> None:
    """Set the whitening to the inverse square root of the shrunk correlation, by Newton-Schulz iteration."""
    matrix, step, spare = np.empty((3, LANES, LANES), np.float32)
    for lane in range(LANES):
        spare[0, lane] = 1 / np.sqrt(block.covariance[lane, lane] + 0.05)
    bound = fill(1)
    for lane in range(LANES):
        for other in range(LANES):
            step[lane, other] = (block.covariance[lane, other] + block.covariance[other, lane]) / 2
        store(matrix[lane], (1 - SHRINKAGE) * load(step[lane]) * load(spare[0]) * spare[0, lane])
        matrix[lane, lane] = 0
        bound += abs(load(matrix[lane]))
        matrix[lane, lane] = 1
    scale = 1 / largest(bound)  # no eigenvalue is greater than the bound
    for lane in range(LANES):
        store(matrix[lane], load(matrix[lane]) * scale)
        store(block.whitening[lane], 0)
        block.whitening[lane, lane] = 1
    for _ in range(9):
        _multiply(block.whitening, matrix, step)
        for lane in range(LANES):
            store(step[lane], -0.5 * load(step[lane]))
            step[lane, lane] += 1.5
        _multiply(matrix, step, matrix)
        _multiply(block.whitening, step, block.whitening)
    for lane in range(LANES):
        store(block.whitening[lane], load(block.whitening[lane]) * np.sqrt(scale))


@kernel
def _multiply(left: Record, right: Record, product: Record) -> None:
    for lane in range(LANES):
        row = fill(0)
        for other in range(LANES):
            row += left[lane, other] * load(right[other])
        store(product[lane], row)
