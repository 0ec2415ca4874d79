"""How far a row lies from what its model expects. Nothing here changes a model or an entity."""

from typing import NamedTuple

import numpy as np

from streamkm.detector.layout import CHANGE, MODE, PLAIN, SEASON, SHAPED, Record, Records
from streamkm.detector.season import seasonal
from streamkm.detector.simd import (
    LANES,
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
from streamkm.detector.tuning import (
    DRIFT_FLOOR,
    DRIFT_RATE,
    HOP,
    KNEE,
    LANDING,
    LEAP,
    SMOOTHING,
    SUDDEN_KNEE,
    TRIM,
    TRIM2,
    WARM,
)
from streamkm.jit import lean_kernel

_FARTHEST = 1e12  # in spreads; its square is still a float32


class Reading(NamedTuple):
    cluster: int
    metrics: float  # how many were scored
    width: float  # how many of them vary
    squared: float  # the plain distance
    creep: float  # the greatest drift, whether or not this row bears it out
    signs: tuple[float, float, float, float]


@lean_kernel
def nearest(model: Record, blocks: Records, rows: Records, units: int) -> tuple[int, float]:
    """The cluster nearest to the rows' probe, and the squared distance."""
    best, shortest = 0, np.inf
    for cluster in range(model.reach):
        squares = fill(0)
        for b in range(len(blocks)):
            gap = (load(rows[b].probe) - load(blocks[b].centroids[cluster])) * load(blocks[b].weight[units])
            squares += where(load(rows[b].counted), least(gap * gap, _FARTHEST**2), 0)
        squared = total(squares) if model.ids[cluster] else np.inf
        best, shortest = (cluster, squared) if squared < shortest else (best, shortest)
    return best, shortest


@lean_kernel
def _hopped(model: Record, blocks: Records, trails: Records, rows: Records, squared: float) -> bool:
    """Whether the entity has crossed empty space to land in a mode: the only way to get there."""
    for part in (0.5, 0.25, 0.75):  # another mode may lie on the way
        squares = fill(0)
        for b in range(len(blocks)):
            back = load(trails[b].level) - load(rows[b].value)
            back = where(load(rows[b].counted) * known(back), back, 0)
            store(rows[b].probe, load(rows[b].value) + part * back)
            back *= load(blocks[b].weight[SHAPED])
            squares += back * back
        least_gap = HOP * max(squared, model.scatter)
        if total(squares) / 4 <= least_gap:
            return False
        if nearest(model, blocks, rows, SHAPED)[1] > max(least_gap, total(squares) / 25):
            return True
    return False


@lean_kernel
def measure(
    model: Record, blocks: Records, entity: Record, trails: Records, rows: Records, time: float
) -> Reading:
    """Fill in the rows' residuals, and sum them up over the warm metrics."""
    for b in range(len(blocks)):
        store(rows[b].probe, load(rows[b].value))
    cluster, squared = nearest(model, blocks, rows, SHAPED)
    hopped = _hopped(model, blocks, trails, rows, squared)
    warm = varying = mode = season = change = wildest = wide = lone = drift = creep = fill(0)
    for b in range(len(blocks)):
        block, trail, row = blocks[b], trails[b], rows[b]
        _compare(block, trail, row, cluster, time, model.youth > 0, hopped)
        # While the whole model warms up, its metrics count, so that it learns what their sums come to.
        ready = load(block.seen) >= (WARM if model.warm >= 1 else 0)
        counted = load(row.counted) * ready
        warm += known(load(row.value)) * (load(block.seen) >= WARM)
        varying += known(load(row.value)) * ready * load(block.varies)
        sizes = (
            counted * _softened(load(row.white[MODE]), KNEE),
            counted * _softened(load(row.white[SEASON]), KNEE),
        )
        leap = counted * _softened(load(row.white[CHANGE]), SUDDEN_KNEE)
        mode, season, change = mode + sizes[0], season + sizes[1], change + leap
        light = 1 - 1 / load(block.tail[CHANGE])
        wildest = most(wildest, leap * light)
        wide = most(wide, (sizes[0] + sizes[1] + leap) * light)
        fresh = least(
            abs(load(row.residual[CHANGE])),
            abs(load(row.value) - load(trail.calm)) / load(block.spread[CHANGE]),
        )
        lone = most(
            LEAP * counted * known(load(row.residual[CHANGE])) * fresh / load(block.tail[CHANGE]), lone
        )
        for view in (MODE, SEASON):
            white = load(row.white[view])
            lone = most(lone, counted * abs(white) / load(block.tail[view]))
            if view == SEASON:  # a metric that is mere noise drifts from its mean, whatever the centroids do
                plain = (load(row.value) - load(block.centre)) * load(block.weight[PLAIN])
                white = where(load(block.wanders), white, where(load(row.counted), plain, 0))
            before = load(trail.drift[view])
            after = before + load(row.counted) * DRIFT_RATE * (clip(white, 2 * DRIFT_FLOOR) - before)
            store(row.drift[view], after)
            creep = most(creep, counted * abs(after))
            drift = most(drift, counted * least(abs(after), 2 * abs(white)))
        store(row.probe, where(ready, load(row.value), load(block.centroids[cluster])))
    width = np.float64(total(varying) or max(total(warm), 1))
    landing = max(total(mode), total(season)) / width
    sudden = min((total(change) - TRIM * largest(wildest) * (width > 1)) / width, LANDING * landing)
    broad = entity.score + SMOOTHING * (
        (total(mode + season + change) - TRIM2 * largest(wide) * (width > 1)) / (3 * width) - entity.score
    )
    signs = (broad, sudden, np.float64(largest(lone)), np.float64(largest(drift)))
    squared = nearest(model, blocks, rows, PLAIN)[1] if model.reach else 0.0
    return Reading(
        cluster,
        np.float64(total(warm)),
        width,
        squared,
        np.float64(largest(creep)),
        signs,
    )


@lean_kernel
def _compare(
    block: Record, trail: Record, row: Record, cluster: int, time: float, young: bool, hopped: bool
) -> None:
    value, centroid = load(row.value), load(block.centroids[cluster])
    usual, slack = seasonal(block, trail, row, time)
    mode = clip((value - centroid) / load(block.spread[MODE]), _FARTHEST)
    season = clip((value - usual) / (slack * load(block.spread[SEASON])), _FARTHEST)
    change = clip(
        (value - (centroid if hopped else load(trail.level))) / load(block.spread[CHANGE]), _FARTHEST
    )
    store(row.residual[MODE], mode)
    store(row.residual[SEASON], season)
    store(row.residual[CHANGE], change)
    # Centroids divide even noise among them, but they do not reach out into its tails.
    outer = abs(value - load(block.centre)) * load(block.weight[PLAIN]) > 2
    mode *= where(outer, least(2 * load(block.spread[MODE]) / load(block.spread[CHANGE]), 1), 1)
    if young:  # a metric may be on its way through a day that the model has yet to see
        strayed = (value - load(trail.calm)) / load(block.spread[MODE])
        followed = load(block.wanders) * (abs(strayed) < abs(mode))
        mode, centroid = where(followed, strayed, mode), where(followed, load(trail.calm), centroid)
    season = where(load(block.seasonal) * known(season) * (not young), season, mode)
    expected = where(abs(season) > abs(mode), usual, centroid)
    expected = where(
        (1 - load(block.wanders)) * (abs(load(trail.drift[SEASON])) > 2), load(block.centre), expected
    )
    sudden = abs(change) > 2 * most(most(abs(mode), abs(season)), KNEE)
    store(row.expected, where(sudden, load(trail.calm), expected))
    change *= least(load(block.spread[CHANGE]) / load(block.swing), 1)
    store(row.white[MODE], mode)
    store(row.white[SEASON], season)
    store(row.white[CHANGE], where(known(change), clip(change, _FARTHEST), 0))
    _whiten(block, row)


@lean_kernel
def _whiten(block: Record, row: Record) -> None:
    """Take out what metrics usually do together, so that a broken relation stands out."""
    counted = load(row.counted)
    for view in range(len(row.white)):
        store(row.white[view], where(counted, load(row.white[view]), 0))
    mode = season = change = fill(0)
    for lane in range(LANES):
        column = load(block.whitening[lane])
        mode += column * row.white[MODE, lane]
        season += column * row.white[SEASON, lane]
        change += column * row.white[CHANGE, lane]
    if largest((1 - counted) * load(block.varies)):
        for lane in range(2 * LANES):  # twice over: give each missing metric the residual that fits the rest
            if block.varies[lane % LANES] and not row.counted[lane % LANES]:
                column = load(block.whitening[lane % LANES])
                unit = column / total(column * column)
                mode -= unit * total(mode * column)
                season -= unit * total(season * column)
                change -= unit * total(change * column)
    store(row.white[MODE], mode * counted)
    store(row.white[SEASON], season * counted)
    store(row.white[CHANGE], change * counted)


@lean_kernel
def _softened(white: Lanes, knee: float) -> Lanes:
    size = abs(white)
    return where(size > knee, 2 * root(knee * size) - knee, size)


@lean_kernel
def blame(blocks: Records, rows: Records) -> float:
    """Weigh each warm metric's part in the score, and return the sum."""
    weights = 0.0
    for b in range(len(blocks)):
        block, row = blocks[b], rows[b]
        size = abs(load(row.white[MODE])) + abs(load(row.white[SEASON])) + abs(load(row.white[CHANGE]))
        size = most(size, 3 * most(abs(load(row.drift[MODE])), abs(load(row.drift[SEASON]))))
        size = most(abs(load(row.residual[CHANGE])) / load(block.tail[CHANGE]), size)
        store(row.blame, load(row.counted) * size * size * (load(block.seen) >= WARM))
        weights += total(load(row.blame))
    return weights
