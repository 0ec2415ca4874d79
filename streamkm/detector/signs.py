"""Sum a row's residuals up as signs of trouble. Nothing here changes a model or an entity."""

from typing import NamedTuple

import numpy as np

from streamkm.detector.clusters import nearest, place
from streamkm.detector.layout import CHANGE, MODE, PLAIN, SEASON, Record, Records
from streamkm.detector.residuals import compare, standard
from streamkm.detector.tuning import (
    DRIFT_FLOOR,
    DRIFT_RATE,
    FALL,
    KNEE,
    RISE,
    SEASON_WEIGHT,
    STALE_ROWS,
    SUDDEN_KNEE,
    WARM,
)
from streamkm.jit import lean_kernel
from streamkm.simd import (
    Lanes,
    clip,
    fill,
    known,
    largest,
    least,
    load,
    most,
    root,
    store,
    total,
    where,
)

Signs = tuple[float, float, float, float]

_STEADY = 16  # a metric that never varied drifts in percents of its value, though its unit is a sixth


class Reading(NamedTuple):
    warm: bool  # whether any metric was scored
    width: float  # how many of them vary
    cluster: int
    squared: float  # the plain distance
    creep: float  # the greatest drift of a metric that has not been in the habit of drifting
    signs: Signs


@lean_kernel
def measure(
    model: Record, blocks: Records, entity: Record, trails: Records, rows: Records, time: float
) -> Reading:
    cluster, hopped = place(model, blocks, trails, rows)
    warm = varying = far = changed = heavy_far = heavy_changed = lone = drift = creep = fill(0)
    for b in range(len(blocks)):
        block, row = blocks[b], rows[b]
        compare(model, block, trails[b], row, cluster, hopped, time)
        # While the whole model warms up, its metrics count, so that it learns what their sums come to.
        ready = known(load(row.value)) * (load(block.seen) >= (WARM if model.warm >= 1 else 0))
        counted = ready * load(row.counted)
        store(row.probe, where(ready, load(row.value), load(block.centroids[cluster])))
        warm, varying = warm + ready, varying + ready * load(block.varies)

        mode, season = abs(load(row.white[MODE])), abs(load(row.white[SEASON]))
        change = counted * _softened(abs(load(row.white[CHANGE])), SUDDEN_KNEE)
        size = (2 - SEASON_WEIGHT) * _softened(mode, KNEE) + SEASON_WEIGHT * _softened(season, KNEE)
        size = counted * size + change
        far, changed = far + size, changed + change
        heavy = 1 - 1 / load(block.tail[CHANGE])
        heavy_far, heavy_changed = most(heavy_far, heavy * size), most(heavy_changed, heavy * change)

        alone = most(mode / load(block.tail[MODE]), season / load(block.tail[SEASON]))
        alone = most(alone, load(row.leap) / (1 + entity.stale / STALE_ROWS))
        drifted, borne_out = _drift(block, trails[b], row)
        lone, drift = most(lone, counted * alone), most(drift, counted * borne_out)
        expected_still = most(1 - load(block.wanders), load(block.seasonal) * (model.youth <= 0))
        creep = most(creep, counted * expected_still * abs(load(row.drift[SEASON])))
        store(row.blame, counted * most(mode + season + 2 * (change + load(row.leap)), 4 * drifted))

    # One metric with heavy tails is left to the signs for single metrics, which allow for them.
    width = np.float64(total(varying) or max(total(warm), 1))
    broad = (total(far) - largest(heavy_far) * (width > 1)) / (3 * width)
    sudden = (total(changed) - largest(heavy_changed) * (width > 1)) / width
    signs = (
        entity.score + (RISE if broad > entity.score else FALL) * (broad - entity.score),
        sudden,
        np.float64(largest(lone)),
        np.float64(largest(drift)),
    )
    squared = nearest(model, blocks, rows, PLAIN)[1] if model.reach else 0.0
    return Reading(
        model.warm >= 1 and total(warm) > 0, width, cluster, squared, np.float64(largest(creep)), signs
    )


@lean_kernel
def _softened(size: Lanes, knee: float) -> Lanes:
    return where(size > knee, 2 * root(knee * size) - knee, size)


@lean_kernel
def _drift(block: Record, trail: Record, row: Record) -> tuple[Lanes, Lanes]:
    """Each metric's smoothed residual, and as much of it as this row bears out."""
    drifted = borne_out = fill(0)
    # A metric that is mere noise drifts from its centre, whatever the centroids do.
    plain = standard(block, row) * where(load(block.varies), 1, _STEADY)
    noise = least(load(block.spread[MODE]) / load(block.spread[CHANGE]), 1) * load(row.white[MODE])
    for view in (MODE, SEASON):
        still = load(row.counted) * (1 - load(block.wanders))
        white = where(still, plain if view == SEASON else noise, load(row.white[view]))
        drift = load(trail.drift[view])
        drift += load(row.counted) * DRIFT_RATE * (clip(white, 2 * DRIFT_FLOOR) - drift)
        store(row.drift[view], drift)
        drifted, borne_out = most(drifted, abs(drift)), most(borne_out, least(abs(drift), 2 * abs(white)))
    return drifted, borne_out
