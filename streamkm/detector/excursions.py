"""An entity's run of flagged rows, and how one that lasts becomes normal."""

import numpy as np

from streamkm.detector.layout import ABSORBED, CHANGE, MODE, SAMPLE, SEASON, Record, Records
from streamkm.detector.patterns import add, hour_bit, recur
from streamkm.detector.season import daily
from streamkm.detector.signs import Signs
from streamkm.detector.tuning import DAY, HOUR, KNEE, QUIET_ROWS, WINSOR, YOUTH
from streamkm.jit import lean_kernel
from streamkm.simd import clip, fill, known, least, load, most, store, where

_FEWEST_ROWS = 6  # of a change that lasts
_RECENT_ROWS = 32
_AT_REST = 0.95  # the share of the sample in which a constant has its value


@lean_kernel
def extend(
    blocks: Records, entity: Record, trails: Records, rows: Records, excess: float, bounds: Signs
) -> None:
    """Count a row towards the entity's excursion, or towards its end."""
    if excess <= 1:
        entity.quiet += entity.flagged > 0
        return
    if not entity.flagged:
        entity.start, entity.lasted, entity.hours, entity.worst = entity.time, 0, 0, 0
        for sign in range(len(bounds)):
            entity.limits[sign] = bounds[sign]
    entity.flagged, entity.quiet = entity.flagged + 1, 0
    entity.hours |= hour_bit(entity.time)
    for b in range(len(blocks)):
        _outline(blocks[b], trails[b], rows[b], entity.flagged, excess > entity.worst)
    entity.worst = max(entity.worst, excess)


@lean_kernel
def _outline(block: Record, trail: Record, row: Record, flagged: int, peak: bool) -> None:
    value = where(load(row.counted), load(row.value), np.nan)
    gap, change = value - load(row.expected), abs(value - load(trail.last))
    if flagged == 1:  # the first change is the onset itself
        change = fill(np.nan)
        store(trail.low, np.inf)
        store(trail.high, -np.inf)
        store(trail.shift, 0)
        store(trail.jitter, 0)
    if peak:
        store(trail.peak, value)
        store(trail.gap, gap)
    away = where(most(abs(gap) > KNEE * load(block.spread[MODE]), peak), value, np.nan)
    store(trail.low, least(away, load(trail.low)))
    store(trail.high, most(away, load(trail.high)))
    rate = 1 / min(flagged / 2 + 0.5, _RECENT_ROWS)
    store(trail.shift, load(trail.shift) + rate * where(known(gap), gap - load(trail.shift), 0))
    store(trail.jitter, load(trail.jitter) + rate * where(known(change), change - load(trail.jitter), 0))


@lean_kernel
def settle(model: Record, blocks: Records, entity: Record, trails: Records, lasting: float) -> bool:
    """End the excursion if it is over or has lasted, and tell whether it has become normal."""
    entity.lasted += min(entity.elapsed, HOUR) if entity.flagged > 1 else 0
    if entity.quiet >= QUIET_ROWS:
        entity.flagged = 0
        return recur(model, blocks, entity, trails)
    if entity.quiet or entity.lasted < lasting or entity.flagged < _FEWEST_ROWS:
        return False
    preceded = YOUTH - model.youth < entity.lasted  # another entity has moved their model meanwhile
    add(model, blocks, trails, ABSORBED, entity.start)
    for b in range(len(blocks)):
        if preceded:
            _plant(model, blocks[b], trails[b])
        else:
            _move(model, blocks[b], trails[b])
        _absorb(model, blocks[b], trails[b])
    model.youth, model.span = YOUTH, min(model.span, max(SAMPLE, DAY / model.step))
    model.deadline = model.due = model.rows
    entity.flagged = entity.stale = entity.score = 0
    return True


@lean_kernel
def _move(model: Record, block: Record, trail: Record) -> None:
    """Move half of the sample to the new level. The rest stays, so that a return is no anomaly either."""
    shift, jitter = load(trail.shift), load(trail.jitter)
    resting = fill(0)
    for point in range(0, model.sampled, 2):
        resting += abs(load(block.sample[point])) <= 0
        store(block.sample[point], load(block.sample[point]) + shift)
    # A constant that has come alive has no heavy tail, though its first step looked like one.
    woke = (resting > _AT_REST * model.sampled / 2) * (abs(shift) > jitter)
    for moment in (block.second, block.fourth):
        store(moment[CHANGE], where(woke, 0, load(moment[CHANGE])))
    store(block.mean, load(block.mean) + shift / 2)


@lean_kernel
def _plant(model: Record, block: Record, trail: Record) -> None:
    """Give the entity's level two places in the half that has moved. To move that again would overshoot."""
    for point in range(2 * model.rows % (SAMPLE // 2), model.sampled, SAMPLE // 2):
        store(block.sample[point], load(trail.level))


@lean_kernel
def _absorb(model: Record, block: Record, trail: Record) -> None:
    """Widen the scaling to hold the new level, and take that for the entity's usual one."""
    shift, jitter = load(trail.shift), load(trail.jitter)
    store(block.deviation, most(most(load(block.deviation), abs(shift) / 2), jitter))
    for view in range(len(block.spread)):
        spread = load(block.spread[view])
        noise = clip(jitter / spread, 1e15)
        store(block.variance[view], most(load(block.variance[view]), noise * noise))
    offset = load(trail.level) - daily(block, model.time)
    store(trail.offset, where(known(offset), offset, 0))
    store(block.misfits[0], where(abs(shift) > load(block.spread[SEASON]), WINSOR, load(block.misfits[0])))
    store(trail.calm, load(trail.level))
    for view in range(CHANGE):
        store(trail.drift[view], 0)
