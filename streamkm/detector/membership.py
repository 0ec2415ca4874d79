"""How models start, and how metrics join and leave them."""

import numpy as np

from streamkm.arrays import Codes
from streamkm.detector.layout import FREE, PATTERNS, Record, Records
from streamkm.detector.simd import LANES
from streamkm.detector.tuning import FIRST_FIT, YOUTH
from streamkm.jit import inline_kernel, kernel


@kernel
def join(models: Records, slot: int, seed: int, blocks: Records, fresh: int, metrics: Codes) -> None:
    """Give these metrics the first free lanes. Blocks from `fresh` on are new, and all zero."""
    model = models[slot]
    if not model.due:
        model.seed, model.due, model.youth, model.step = seed, FIRST_FIT, YOUTH, 1
    joined = 0
    for b in range(len(blocks)):
        for lane in range(LANES):
            if b >= fresh:
                _blank(blocks[b], lane)
            if joined < len(metrics) and not blocks[b].metric[lane]:
                blocks[b].metric[lane] = metrics[joined]
                joined += 1
    model.width += joined


@kernel
def vacate(model: Record, block: Record, lane: int) -> None:
    """Forget one metric, and the patterns that it took part in."""
    for pattern in range(PATTERNS):
        if not np.isnan(block.low[pattern, lane]):
            model.standing[pattern] = FREE
    model.width -= 1
    _blank(block, lane)


@kernel
def _blank(block: Record, lane: int) -> None:
    block.metric[lane] = block.seen[lane] = block.absent[lane] = block.mean[lane] = block.deviation[lane] = 0
    block.swing[lane] = block.varies[lane] = block.wanders[lane] = block.seasonal[lane] = block.floats[
        lane
    ] = 0
    block.weight[lane] = 1
    for held in (block.taught, block.variance):
        _set(held, lane, 0)
    for moment in (block.second, block.fourth, block.misfits):
        _set(moment, lane, 0)
    for profile in range(2):
        for side in range(2):
            block.sums[profile, side, lane] = block.masses[profile, side, lane] = 0
    _set(block.spread, lane, 1)
    _set(block.tail, lane, 1)
    _set(block.centroids, lane, 0)
    _set(block.batch, lane, 0)
    _set(block.day, lane, np.nan)
    _set(block.week, lane, np.nan)
    _set(block.sample, lane, np.nan)
    for bound in (block.peak, block.low, block.high):
        _set(bound, lane, np.nan)
    for other in range(LANES):
        block.covariance[lane, other] = block.covariance[other, lane] = 0
        block.whitening[lane, other] = block.whitening[other, lane] = other == lane


@inline_kernel
def _set(array: Records, lane: int, value: float) -> None:
    for item in range(len(array)):
        array[item, lane] = value
