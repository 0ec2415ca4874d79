"""Put into use the scaling that a block has learned."""

import numpy as np

from streamkm.detector.layout import CHANGE, MODE, PLAIN, SEASON, SHAPED, Record
from streamkm.detector.tuning import (
    FOLLOW,
    MISFIT,
    NOISE,
    QUANTUM,
    RESOLUTION,
    SHRINKAGE,
    SKILL,
    SPARSE,
    WARM,
)
from streamkm.jit import kernel, lean_kernel
from streamkm.simd import LANES, Lanes, fill, largest, least, load, most, root, store, where

_GAUSSIAN = 1.35  # a tail up to this may be chance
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
    quantum = where(load(block.quantum) < np.inf, load(block.quantum), 0)
    outlier = root(load(block.fourth[CHANGE]) / most(load(block.second[CHANGE]), 1e-30))
    # Float32 resolves no finer. A metric that never varied keeps its unit.
    finest = where(varies, most(RESOLUTION * deviation, 1e-6 * abs(load(block.mean)) + 1e-30), 1)
    finest = most(finest, most(QUANTUM * quantum, SPARSE * outlier * load(block.spread[CHANGE])))
    for view in (CHANGE, MODE, SEASON):
        old, taught = load(block.spread[view]), load(block.taught[view]) > 2
        new = most(where(taught, old * root(load(block.variance[view])), deviation), finest)
        ratio = least(old / new, 1e6) * least(old / new, 1e6)
        store(block.spread[view], new)
        store(block.variance[view], load(block.variance[view]) * ratio)
        if view == CHANGE:
            store(block.second[view], least(load(block.second[view]) * ratio, 1e6))
            store(block.fourth[view], least(load(block.fourth[view]) * ratio * ratio, 1e12))
        tail = most(root(load(block.fourth[view]) / (3 * load(block.second[view]))), 1)
        tail *= tail
        if view != CHANGE:  # spells of poor fit are no heavy tail: only changes can show one
            heavy = (load(block.tail[CHANGE]) - _GAUSSIAN) * load(block.spread[CHANGE]) / new
            tail = most(least(tail, MISFIT), heavy)
        store(block.tail[view], most(tail, quantum / (2 * new)))
    deviation, noise = most(deviation, finest), most(load(block.spread[CHANGE]), NOISE * deviation)
    store(block.weight[PLAIN], 1 / deviation)
    store(block.weight[SHAPED], 1 / least(noise, deviation))
    store(block.varies, varies)
    store(block.wanders, deviation > _WANDERING * load(block.spread[CHANGE]))
    store(block.seasonal, load(block.spread[SEASON]) < least(SKILL * deviation, _amplitude(block)))
    store(block.floats, load(block.misfits[0]) > FOLLOW * load(block.misfits[1]))


@lean_kernel
def _amplitude(block: Record) -> Lanes:
    low, high = fill(np.inf), fill(-np.inf)
    for hour in range(len(block.day)):
        low, high = least(load(block.day[hour]), low), most(load(block.day[hour]), high)
    return (high - low) / 2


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
