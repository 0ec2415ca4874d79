"""Online standardisation: the running moments of each metric and of its residuals."""

import numpy as np

from streamkm.detector.layout import CHANGE, MODE, SEASON, Record, Records
from streamkm.detector.residuals import crept
from streamkm.detector.tuning import CENTRE_RATE, KNEE, LONE_FLOOR, RANGE, REFIT_ROWS, WARM, WILDEST, WINSOR
from streamkm.jit import lean_kernel
from streamkm.simd import LANES, Lanes, clip, fill, known, least, load, most, root, store, where

_PAIRED = 4  # the covariance learns from one row in this many


@lean_kernel
def standardise(model: Record, block: Record, trail: Record, row: Record) -> None:
    """Learn an ordinary row: means and deviations, the residuals' spreads, and how metrics move together."""
    counted = load(row.counted)
    for view in range(len(row.residual)):
        residual = clip(load(row.residual[view]), WINSOR)
        heard = counted * known(residual) * (view != MODE or model.reach > 0)
        # Half a row for each: recent rows weigh more from the start, so that a poor beginning soon fades.
        taught = least(load(block.taught[view]) + heard / 2, model.memory)
        store(block.taught[view], taught)
        _average(block.variance[view], residual * residual, heard / most(taught, 1))
    for side in range(len(row.misfits)):
        misfit = least(WINSOR, load(row.misfits[side]))
        _average(block.misfits[side], misfit, counted * known(misfit) / most(load(block.taught[SEASON]), 1))

    rate, scale = _rate(block, row), most(load(block.deviation), load(block.spread[MODE]))
    gap = where(counted, clip((load(row.value) - load(block.mean)) / scale, 2 * WINSOR), 0)
    kept = load(block.deviation) / scale
    store(block.mean, load(block.mean) + rate * gap * scale)
    held = crept(block, trail) * (model.deadline - model.fitted > 2 * REFIT_ROWS)
    astray = where(counted * (1 - held), clip(load(row.value) - load(block.centre), 2 * WINSOR * scale), 0)
    store(block.centre, load(block.centre) + least(CENTRE_RATE * rate, 1) * astray)
    store(block.deviation, scale * root((1 - rate) * (kept * kept + rate * gap * gap)))
    step = abs(load(row.value) - load(trail.last))
    store(block.quantum, least(where(step, step, np.inf), load(block.quantum)))

    if model.rows % _PAIRED == 0 or model.rows < WARM:
        change = clip(load(row.residual[CHANGE]), WINSOR)
        heard = counted * known(change)
        store(row.probe, where(heard, change, 0))
        rate = heard * least(_PAIRED * rate, 0.05)
        for lane in range(LANES):
            if row.counted[lane]:
                _average(block.covariance[lane], load(row.probe) * row.probe[lane], rate)


@lean_kernel
def weigh_swings(block: Record, trail: Record, row: Record) -> None:
    """Every row counts here, almost in full: a metric that has leapt before may do so again."""
    value, rate, scale = load(row.value), _rate(block, row), where(load(block.swing), load(block.swing), 1)
    change = clip((value - load(trail.level)) / scale, WILDEST)
    gap = clip((value - load(block.mean)) / scale, WILDEST)
    kept = load(block.swing) / scale
    square = (1 - rate) * kept * kept + rate * ((1 - RANGE) * change * change + RANGE * gap * gap)
    store(block.swing, where(known(square), scale * root(square), load(block.swing)))


@lean_kernel
def weigh_tails(block: Record, row: Record, ordinary: bool) -> None:
    """A flagged row counts only for metrics whose changes have heavy tails already."""
    for view in range(len(row.white)):
        size = load(row.residual[view]) if view == CHANGE else load(row.white[view])
        size = clip(size, where(load(block.seen) < WARM, KNEE + 1, LONE_FLOOR) * load(block.tail[view]))
        heard = most(load(block.tail[CHANGE]) > 2, ordinary) if view == CHANGE else fill(ordinary)
        rate = heard * known(size) * _rate(block, row)
        _average(block.second[view], size * size, rate)
        _average(block.fourth[view], size * size * size * size, rate)


@lean_kernel
def _rate(block: Record, row: Record) -> Lanes:
    return load(row.counted) / most(most(load(block.taught[MODE]), load(block.taught[CHANGE])), 1)


@lean_kernel
def _average(mean: Records, value: Lanes, rate: Lanes) -> None:
    store(mean, where(rate, load(mean) + rate * (value - load(mean)), load(mean)))
