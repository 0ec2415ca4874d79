"""Labelling that skips the points which, by the triangle inequality, cannot have changed cluster.

Each point has an upper bound on the distance to its own centroid, and one lower bound on that to any other
(Hamerly's form of Elkan's method). A move loosens them by its length. So that a few restless centroids do
not spoil every bound, distances to those that moved most are measured instead.
"""

import math
from functools import partial

import numpy as np

from streamkm.arrays import Codes, Floats, Ints
from streamkm.jit import kernel
from streamkm.kmeans.distance import Reals, assign, assign_rows
from streamkm.kmeans.threads import Spread

_RESTLESS = 16  # one centroid in this many is measured
_GATHER = 96  # packing a point takes as long as measuring it against this many centroids


class Bounds:
    def __init__(self, points: Reals, panels: Reals) -> None:
        self._points, self._panels = points, panels
        self._centroids: Floats | None = None
        self._upper, self._lower = np.empty((2, len(points)))
        lanes = len(panels) * panels.shape[2]
        self._labels, self._rivals = np.empty(lanes, np.int32), np.empty(lanes, np.int32)
        self._distances = np.empty((2, lanes), points.dtype)
        # Wider than any rounding error, so that near ties are measured, and fall as they would for Lloyd.
        self._margin = (points.shape[1] + 4) * float(np.finfo(points.dtype).eps)

    def labels(self, centroids: Reals, spread: Spread) -> Codes:
        """Each point's nearest centroid: the quicker, the less they have moved since the last call."""
        points, labels, distances = self._points, self._labels, self._distances
        rows = self._doubtful(centroids, spread)
        if self._few(len(rows), centroids):
            spread(lambda a, b: assign_rows(points, rows[a:b], centroids, labels, distances), len(rows))
        else:
            rows = np.arange(len(points))
            spread(partial(assign, self._panels, centroids, labels, distances), len(self._panels))
        _tighten(rows, distances, self._margin, self._upper, self._lower)
        self._centroids = centroids.astype(np.float64)
        return labels[: len(points)].copy()

    def _few(self, rows: int, centroids: Reals) -> bool:
        return rows * (len(centroids) + _GATHER) < len(self._points) * len(centroids)

    def _doubtful(self, centroids: Reals, spread: Spread) -> Ints:
        """The rows whose label may have changed; all, where too few could be spared."""
        if self._centroids is None:
            return np.arange(len(self._points))
        moves = np.linalg.norm(centroids - self._centroids, axis=1)
        order, count = np.argsort(-moves), max(1, len(moves) // _RESTLESS)
        restless, drift = order[:count], moves[order[count:]].max(initial=0)
        if not self._few(int(np.count_nonzero(self._lower - self._upper <= drift)), centroids):
            return np.arange(len(self._points))
        distances = self._distances
        spread(partial(assign, self._panels, centroids[restless], self._rivals, distances), len(self._panels))
        rivals = restless[self._rivals]
        return _loosen(self._labels, moves, drift, rivals, distances, self._margin, self._upper, self._lower)


@kernel
def _loosen(
    labels: Codes,
    moves: Floats,
    drift: float,
    rivals: Ints,
    distances: Reals,
    margin: float,
    upper: Floats,
    lower: Floats,
) -> Ints:
    """Return the rows whose bounds now overlap.

    `rivals` and `distances` tell of the nearest restless centroids; no other moved more than `drift`.
    """
    rows, count = np.empty(len(upper), np.int64), 0
    for row in range(len(upper)):
        own = rivals[row] == labels[row]
        least = math.sqrt(distances[0, row])
        upper[row] = least * (1 + margin) if own else upper[row] + moves[labels[row]]
        lower[row] = min(lower[row] - drift, (math.sqrt(distances[1, row]) if own else least) * (1 - margin))
        rows[count] = row
        count += upper[row] >= lower[row]
    return rows[:count]


@kernel
def _tighten(rows: Ints, distances: Reals, margin: float, upper: Floats, lower: Floats) -> None:
    for row in rows:
        upper[row] = math.sqrt(distances[0, row]) * (1 + margin)
        lower[row] = math.sqrt(distances[1, row]) * (1 - margin)
