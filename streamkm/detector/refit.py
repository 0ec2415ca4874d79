"""Fit the centroids afresh on the sample, and swap them in together with their scaling."""

import numpy as np

from streamkm.arrays import Floats
from streamkm.detector.clusters import nearest
from streamkm.detector.layout import CHANGE, CLUSTERS, ROW, SHAPED, Record, Records
from streamkm.detector.limits import fix_drift
from streamkm.detector.scaling import decorrelate, rescale
from streamkm.detector.tuning import DAWN, FITTED, NIGHT, REFIT_ROWS, REGULAR
from streamkm.jit import kernel
from streamkm.kmeans.distance import Reals, pack, squared_distance
from streamkm.kmeans.lloyd import lloyd
from streamkm.kmeans.seeding import plus_plus, uniforms
from streamkm.simd import LANES, clip, fill, known, largest, least, load, store, total, where

_ROWS_A_CLUSTER = 10
_ITERATIONS = 4  # the mini-batch steps go on from there


@kernel
def refit(model: Record, blocks: Records) -> None:
    for b in range(len(blocks)):
        rescale(blocks[b])
        decorrelate(blocks[b])
        if not model.reach:  # hops between modes have so far passed for changes
            store(blocks[b].taught[CHANGE], least(load(blocks[b].taught[CHANGE]), 1))
    fix_drift(model)
    _schedule(model, blocks)
    if not model.sampled or not model.width:
        return
    points = standardised(model, blocks)
    panels, weights = pack(points), np.ones(len(points))
    seeds = np.empty((min(int(FITTED), len(points) // _ROWS_A_CLUSTER + 1), points.shape[1]), np.float32)
    distinct = plus_plus(points, panels, weights, uniforms(model.seed + model.rows, len(seeds)), seeds)
    while distinct > 1 and _repeats(seeds, distinct - 1):
        distinct -= 1
    centroids = seeds[:distinct]
    fit = lloyd(points, panels, weights, centroids, _ITERATIONS, 0.0)
    shares, inertia = np.zeros(len(centroids)), 0.0
    for point in range(len(points)):
        shares[fit.labels[point]] += 1 / len(points)
        inertia += fit.distances[point] / len(points)
    model.scatter = inertia
    _swap(model, blocks, centroids, shares, max(4 * inertia, 0.25))


@kernel
def _repeats(seeds: Reals, seed: int) -> bool:
    """Whether only rounding sets a seed apart from an earlier one."""
    shortest = np.inf
    for other in range(seed):
        shortest = min(shortest, squared_distance(seeds, seed, seeds, other))
    return shortest < 1e-6


@kernel
def _schedule(model: Record, blocks: Records) -> None:
    stagger = 0.75 + model.seed % 256 / 512
    model.fitted, model.due = model.rows, model.rows + int(stagger * min(REFIT_ROWS, model.span / 3 + 16))
    # A few flat hours may be a night. Only a quick creep from there is a leak, and not the morning.
    night = model.rows * model.step < NIGHT
    for b in range(len(blocks) * (model.youth > 0)):
        night |= largest(load(blocks[b].wanders)) > 0
    patience = min(3 * REFIT_ROWS, model.rows)
    model.deadline = model.due + int(min(patience, DAWN / model.step) if night else patience)


@kernel
def standardised(model: Record, blocks: Records) -> Reals:
    """The sample in the units of the clustering. A missing value is taken from the nearest centroid."""
    points = np.empty((model.sampled, len(blocks) * LANES), np.float32)
    rows = np.empty(len(blocks), ROW)
    for point in range(len(points)):
        gaps = fill(0)
        for b in range(len(blocks)):
            store(rows[b].probe, load(blocks[b].sample[point]))
            store(rows[b].counted, known(load(rows[b].probe)))
            gaps += (1 - load(rows[b].counted)) * load(blocks[b].varies)
        cluster = nearest(model, blocks, rows, SHAPED)[0] if largest(gaps) else 0
        for b in range(len(blocks)):
            value = where(load(rows[b].counted), load(rows[b].probe), load(blocks[b].centroids[cluster]))
            store(
                points[point, b * LANES :],
                clip((value - load(blocks[b].centre)) * load(blocks[b].weight[SHAPED]), 1e4),
            )
    return points


@kernel
def _swap(model: Record, blocks: Records, centroids: Reals, shares: Floats, near: float) -> None:
    """Pair new centroids with old ones, closest first, so that a cluster keeps its id."""
    gaps = _gaps(model, blocks, centroids)
    places, taken = np.full(len(centroids), -1), np.zeros(CLUSTERS, np.bool_)
    moved = 0.0
    for _ in range(len(centroids)):
        new, old, shortest = -1, -1, near
        for fresh in range(len(centroids)):
            for stale in range(CLUSTERS):
                if places[fresh] < 0 and not taken[stale] and gaps[fresh, stale] < shortest:
                    new, old, shortest = fresh, stale, gaps[fresh, stale]
        if new >= 0:
            places[new], taken[old] = old, True
    reached = np.full(CLUSTERS, np.inf)
    for new in range(len(centroids)):
        shortest = np.inf
        for old in range(CLUSTERS):
            shortest, reached[old] = min(shortest, gaps[new, old]), min(reached[old], gaps[new, old])
        moved += shares[new] * np.sqrt(shortest / model.width) if shortest < np.inf else 0
    spare = CLUSTERS - len(centroids)
    for regulars in (False, True):  # named clusters have first call on the spare places
        for old in range(CLUSTERS):
            regular = model.visits[old] >= REGULAR and reached[old] >= near
            if spare and model.ids[old] and not taken[old] and (regular if regulars else model.named[old]):
                taken[old], spare = True, spare - 1
    fading = np.exp(-REFIT_ROWS / max(model.span, REFIT_ROWS) / 4)
    for old in range(CLUSTERS):
        model.visits[old] *= fading
        if not taken[old]:
            model.ids[old] = model.named[old] = model.visits[old] = model.recent[old] = model.usual[old] = 0
    for new in range(len(centroids)):
        place = places[new]
        if place < 0:
            place = 0
            while model.ids[place]:
                place += 1
            model.next_id += 1
            model.ids[place], model.recent[place] = model.next_id, shares[new]
        model.usual[place] = shares[new]
        for b in range(len(blocks)):
            block = blocks[b]
            store(
                block.centroids[place],
                load(block.centre) + load(centroids[new, b * LANES :]) / load(block.weight[SHAPED]),
            )
            block.counts[place] = shares[new] * model.span
    model.reach = CLUSTERS
    while not model.ids[model.reach - 1]:
        model.reach -= 1
    model.movement, model.batched = max(moved, model.movement / 2), 0


@kernel
def _gaps(model: Record, blocks: Records, centroids: Reals) -> Floats:
    """Squared distances from the new centroids to the old."""
    gaps = np.full((len(centroids), CLUSTERS), np.inf)
    for new in range(len(centroids)):
        for old in range(CLUSTERS):
            squares = fill(0)
            for b in range(len(blocks)):
                block = blocks[b]
                gap = (load(block.centroids[old]) - load(block.centre)) * load(block.weight[SHAPED])
                gap -= load(centroids[new, b * LANES :])
                squares += gap * gap
            if model.ids[old]:
                gaps[new, old] = total(squares)
    return gaps
