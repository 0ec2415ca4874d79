"""How far a row lies from what its model expects. Nothing here changes a model or an entity."""

from typing import NamedTuple

import numpy as np

from streamkm.detector.layout import CHANGE, MODE, SEASON, Record, Records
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
    FOLD,
    HOP,
    KNEE,
    LANDING,
    SMOOTHING,
    SUDDEN_KNEE,
    TRIM,
    WARM,
)
from streamkm.jit import lean_kernel

_FARTHEST = 1e12  # in spreads; its square is still a float32


class Reading(NamedTuple):
    cluster: int
    metrics: float  # how many were scored
    width: float  # how many of them vary
    squared: float  # the plain distance
    score: float
    signs: tuple[float, float, float, float]


@lean_kernel
def nearest(model: Record, blocks: Records, rows: Records) -> tuple[int, float]:
    """The cluster nearest to the rows' probe, and the squared distance."""
    best, shortest = 0, np.inf
    for cluster in range(model.reach):
        squares = fill(0)
        for b in range(len(blocks)):
            gap = (load(rows[b].probe) - load(blocks[b].centroids[cluster])) * load(blocks[b].weight)
            squares += where(load(rows[b].counted), gap * gap, 0)
        squared = total(squares) if model.ids[cluster] else np.inf
        best, shortest = (cluster, squared) if squared < shortest else (best, shortest)
    return best, shortest


@lean_kernel
def _hopped(model: Record, blocks: Records, trails: Records, rows: Records, squared: float) -> bool:
    """Whether the entity has crossed empty space to land in a mode: the only way to get there."""
    squares = fill(0)
    for b in range(len(blocks)):
        half = (load(trails[b].level) - load(rows[b].value)) / 2
        half = where(load(rows[b].counted) * known(half), half, 0)
        store(rows[b].probe, load(rows[b].value) + half)
        squares += half * load(blocks[b].weight) * half * load(blocks[b].weight)
    least_gap = max(HOP * max(squared, model.inertia), total(squares) / 4)
    return total(squares) > least_gap and nearest(model, blocks, rows)[1] > least_gap


@lean_kernel
def measure(
    model: Record, blocks: Records, entity: Record, trails: Records, rows: Records, time: float
) -> Reading:
    """Fill in the rows' residuals, and sum them up over the warm metrics."""
    for b in range(len(blocks)):
        store(rows[b].probe, load(rows[b].value))
    cluster, squared = nearest(model, blocks, rows)
    hopped = _hopped(model, blocks, trails, rows, squared)
    warm = varying = squares = mode = season = change = wildest = lone = drift = fill(0)
    for b in range(len(blocks)):
        block, row = blocks[b], rows[b]
        _compare(block, trails[b], row, cluster, time, model.youth > 0, hopped)
        # While the whole model warms up, its metrics count, so that it learns what their sums come to.
        ready = load(block.seen) >= (WARM if model.warm >= 1 else 0)
        counted = load(row.counted) * ready
        gap = where(
            counted,
            clip((load(row.value) - load(block.centroids[cluster])) * load(block.weight), _FARTHEST),
            0,
        )
        warm += known(load(row.value)) * (load(block.seen) >= WARM)
        varying += known(load(row.value)) * ready * load(block.varies)
        squares += gap * gap
        mode += counted * _softened(load(row.white[MODE]), KNEE)
        season += counted * _softened(load(row.white[SEASON]), KNEE)
        leap = counted * _softened(load(row.white[CHANGE]), SUDDEN_KNEE)
        change += leap
        wildest = most(wildest, leap - leap / load(block.tail[MODE]))
        for view in (MODE, SEASON):
            white = load(row.white[view])
            lone = most(lone, counted * abs(white) / load(block.tail[view]))
            before = load(trails[b].drift[view])
            after = before + load(row.counted) * DRIFT_RATE * (clip(white, 2 * DRIFT_FLOOR) - before)
            store(row.drift[view], after)
            drift = most(drift, counted * least(abs(after), 2 * abs(white)))
    width = total(varying) or max(total(warm), 1)
    landing = max(total(mode), total(season)) / width
    sudden = min((total(change) - TRIM * largest(wildest) * (width > 1)) / width, LANDING * landing)
    broad = entity.score + SMOOTHING * (total(mode + season + change) / (3 * width) - entity.score)
    signs = (float(broad), float(sudden), np.float64(largest(lone)), np.float64(largest(drift)))
    return Reading(
        cluster,
        np.float64(total(warm)),
        np.float64(width),
        np.float64(total(squares)),
        max(broad, FOLD * signs[2]),
        signs,
    )


@lean_kernel
def _compare(
    block: Record, trail: Record, row: Record, cluster: int, time: float, young: bool, hopped: bool
) -> None:
    value, centroid = load(row.value), load(block.centroids[cluster])
    level = fill(np.nan) if hopped else load(trail.level)
    usual, slack = seasonal(block, trail, row, time)
    store(row.residual[MODE], clip((value - centroid) / load(block.spread[MODE]), _FARTHEST))
    store(row.residual[SEASON], clip((value - usual) / (slack * load(block.spread[SEASON])), _FARTHEST))
    store(row.residual[CHANGE], clip((value - level) / load(block.spread[CHANGE]), _FARTHEST))
    mode, season, change = load(row.residual[MODE]), load(row.residual[SEASON]), load(row.residual[CHANGE])
    if young:  # a metric may be on its way through a day that the model has yet to see
        strayed = (value - load(trail.calm)) / load(block.spread[MODE])
        followed = load(block.wanders) * (abs(strayed) < abs(mode))
        mode, centroid = where(followed, strayed, mode), where(followed, load(trail.calm), centroid)
    season = where(load(block.seasonal) * known(season) * (not young), season, mode)
    store(row.expected, where(abs(season) > abs(mode), usual, centroid))
    store(row.white[MODE], mode)
    store(row.white[SEASON], season)
    change *= where(load(block.varies), load(block.spread[CHANGE]) / load(block.swing), 1)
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
        store(row.blame, size * size * (load(block.seen) >= WARM))
        weights += total(load(row.blame))
    return weights
