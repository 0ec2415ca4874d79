"""Lloyd's algorithm: label each point with its nearest centroid, move each centroid to its mean, repeat."""

from typing import NamedTuple

import numpy as np

from streamkm.arrays import Codes, Floats
from streamkm.jit import kernel, simd_kernel
from streamkm.kmeans.distance import Reals, assign, squared_distance


class Tally(NamedTuple):
    """What each cluster holds. It lasts across iterations, so only points that change cluster cost time."""

    labels: Codes  # (points,) where each point is counted; -1 for nowhere
    mass: Floats  # (clusters,) the sum of weights
    pull: Floats  # (clusters, columns) the sum of weight * (point - centroid)


class Fit(NamedTuple):
    labels: Codes  # (points,)
    distances: Reals  # (points,) squared, to the nearest centroid
    iterations: int


@kernel
def lloyd(
    points: Reals, panels: Reals, weights: Floats, centroids: Reals, max_iter: int, tolerance: float
) -> Fit:
    """Move `centroids` until their squared shifts sum to at most `tolerance`."""
    labels = np.empty(len(panels) * panels.shape[2], np.int32)
    distances = np.empty((2, len(labels)), points.dtype)
    tally = new_tally(points, centroids)
    iterations, shift = 0, np.inf
    while shift > 0:
        assign(panels, centroids, labels, distances, 0, len(panels))
        if iterations == max_iter or shift <= tolerance:
            break
        shift = update(points, weights, labels, centroids, tally)
        iterations += 1
    return Fit(labels[: len(points)], distances[0, : len(points)], iterations)


@kernel
def new_tally(points: Reals, centroids: Reals) -> Tally:
    tally = Tally(np.empty(len(points), np.int32), np.empty(len(centroids)), np.empty(centroids.shape))
    _clear(tally)
    return tally


@kernel
def update(points: Reals, weights: Floats, labels: Codes, centroids: Reals, tally: Tally) -> float:
    """Move each centroid to the mean of its points, and return the sum of squared shifts."""
    _, mass, pull = tally
    before = mass.copy()
    changed = _count(points, weights, labels, centroids, tally)
    for cluster in range(len(centroids)):
        if mass[cluster] <= before[cluster] / 16:  # empty, or so drained that rounding errors would show
            _recount(points, weights, labels, centroids, tally)
            changed += _reseed(points, weights, labels, centroids, tally)
            break
    if not changed:
        return 0.0
    shift = 0.0
    for cluster in range(len(centroids)):
        if mass[cluster] > 0:
            shift += _move(centroids, cluster, mass[cluster], pull)
    return shift


@kernel
def _clear(tally: Tally) -> None:
    tally.labels[:] = -1
    tally.mass[:] = 0
    tally.pull[:] = 0


@kernel
def _count(points: Reals, weights: Floats, labels: Codes, centroids: Reals, tally: Tally) -> int:
    """Bring the tally up to date, and return how many points changed cluster."""
    counted, mass, pull = tally
    changed = 0
    for row in range(len(points)):
        old, new = counted[row], labels[row]
        if old == new:
            continue
        counted[row] = new
        changed += 1
        for cluster, weight in ((new, weights[row]), (old, -weights[row])):
            if cluster >= 0:
                mass[cluster] += weight
                for column in range(points.shape[1]):
                    gap = np.float64(points[row, column]) - centroids[cluster, column]
                    pull[cluster, column] += weight * gap
    return changed


@kernel
def _recount(points: Reals, weights: Floats, labels: Codes, centroids: Reals, tally: Tally) -> None:
    _clear(tally)
    _count(points, weights, labels, centroids, tally)


@kernel
def _reseed(points: Reals, weights: Floats, labels: Codes, centroids: Reals, tally: Tally) -> int:
    """Give each empty cluster the point that lies farthest from its centroid, if any lies off it."""
    distances = np.empty(len(points))
    for row in range(len(points)):
        distances[row] = squared_distance(points, row, centroids, labels[row]) if weights[row] > 0 else 0
    reseeded = 0
    for cluster in range(len(centroids)):
        if tally.mass[cluster] == 0:
            farthest = 0
            for row in range(len(points)):
                if distances[row] > distances[farthest]:
                    farthest = row
            if distances[farthest] > 0:
                labels[farthest], distances[farthest] = cluster, 0
                reseeded += 1
    if reseeded:
        _recount(points, weights, labels, centroids, tally)
    return reseeded


@simd_kernel
def _move(centroids: Reals, cluster: int, mass: float, pull: Floats) -> float:
    shift = 0.0
    for column in range(centroids.shape[1]):
        old = np.float64(centroids[cluster, column])
        centroids[cluster, column] = old + pull[cluster, column] / mass
        moved = centroids[cluster, column] - old
        pull[cluster, column] -= mass * moved
        shift += moved * moved
    return shift
