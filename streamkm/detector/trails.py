"""What an entity has done lately. It keeps this to itself, even where it shares a model."""

import numpy as np

from streamkm.detector.layout import CHANGE, MODE, SEASON, Record, Records
from streamkm.detector.season import daily
from streamkm.detector.tuning import DAY, LEVEL_RATE, OFFSET_TIME, WINSOR
from streamkm.jit import lean_kernel
from streamkm.simd import clip, known, load, store, where

_GAP = 4  # rows without a metric, after which its level says nothing
_WAKE = 8.0  # in spreads, the most by which a level may lag: one wild value leaves no long wake


@lean_kernel
def arrive(entity: Record, trails: Records, time: float) -> None:
    entity.elapsed, entity.time = min(abs(time - entity.time), DAY) if entity.time else 0, time
    if entity.elapsed > _GAP * entity.step:
        for b in range(len(trails)):
            store(trails[b].level, np.nan)
            store(trails[b].calm, np.nan)
    entity.step += (min(entity.elapsed, _GAP * entity.step or DAY) - entity.step) / 4


@lean_kernel
def follow(block: Record, entity: Record, trail: Record, row: Record, judged: Record, ordinary: bool) -> None:
    value, counted = load(row.value), load(row.counted)
    store(trail.missed, where(counted, 0, load(trail.missed) + 1))
    lost = load(trail.missed) > _GAP
    lag = clip((1 - LEVEL_RATE) * load(row.residual[CHANGE]), _WAKE) * load(block.spread[CHANGE])
    level = where(counted, value - where(known(lag), lag, 0), load(trail.level))
    store(trail.level, where(lost, np.nan, level))
    store(trail.calm, where(lost, np.nan, where(counted * ordinary, level, load(trail.calm))))
    store(trail.last, where(known(value), value, load(trail.last)))
    for view in (MODE, SEASON):
        store(trail.drift[view], load(judged.drift[view]))
    gap = clip(value - daily(block, entity.time) - load(trail.offset), WINSOR * load(block.spread[SEASON]))
    rate = ordinary * min(entity.elapsed / OFFSET_TIME, LEVEL_RATE)
    store(trail.offset, load(trail.offset) + rate * where(counted * known(gap), gap, 0))
