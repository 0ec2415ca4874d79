"""The kernels, run over one set of points on as many cores as its size repays.

Threads share out distances only. Sums over points are taken in order on one thread, so that results do not
depend on the number of cores.
"""

from functools import cached_property, partial

import numpy as np

from streamkm.arrays import Codes, Floats
from streamkm.kmeans.bounds import Bounds
from streamkm.kmeans.distance import Reals, assign, assign_rows, inertia, measure, pack
from streamkm.kmeans.lloyd import lloyd, new_tally, update
from streamkm.kmeans.seeding import elect, propose
from streamkm.kmeans.threads import GRAIN, spreading


class Dataset:
    def __init__(self, points: Reals, weights: Floats) -> None:
        self.points, self.weights = points, weights
        self._bounds: Bounds | None = None

    def keep_bounds(self) -> None:
        """Label by the triangle inequality from now on. This changes no result."""
        self._bounds = Bounds(self.points, self._panels)

    @cached_property
    def _panels(self) -> Reals:
        return pack(self.points)

    @property
    def _lanes(self) -> int:
        return int(len(self._panels) * self._panels.shape[2])

    def variance(self) -> float:
        """The mean over columns, without weights."""
        fit = lloyd(self.points, self._panels, np.ones(len(self.points)), self.points[:1].copy(), 1, 0.0)
        return float(fit.distances.sum(dtype=np.float64)) / self.points.size

    def labels(self, centroids: Reals) -> Codes:
        with spreading(self.points.size * len(centroids)) as spread:
            if self._bounds:
                return self._bounds.labels(centroids, spread)
            points, rows = self.points, np.arange(len(self.points))
            labels, distances = np.empty(len(rows), np.int32), np.empty((2, len(rows)), points.dtype)
            spread(lambda a, b: assign_rows(points, rows[a:b], centroids, labels, distances), len(rows))
            return labels

    def inertia(self, centroids: Reals, labels: Codes | None = None) -> float:
        return inertia(
            self.points, self.weights, self.labels(centroids) if labels is None else labels, centroids
        )

    def distances(self, centroids: Reals) -> Reals:
        """Euclidean, shaped (points, centroids)."""
        # Packing the centroids, not the points, gives the result in the order wanted.
        points, panels = self.points, pack(centroids)
        squares = np.empty((len(points), len(panels) * panels.shape[2]), points.dtype)
        with spreading(points.size * len(centroids)) as spread:
            spread(lambda a, b: measure(panels, points[a:b], squares[a:b], 0, len(panels)), len(points))
        return np.sqrt(squares[:, : len(centroids)])

    def plus_plus(self, draws: Floats) -> Reals:
        """As `seeding.plus_plus`."""
        points, weights, panels = self.points, self.weights, self._panels
        centroids, candidates = (np.empty((count, points.shape[1]), points.dtype) for count in draws.shape)
        distances = np.empty((len(candidates), self._lanes), points.dtype)
        closest = np.empty(len(points), points.dtype)
        with spreading(points.size * 16) as spread:  # bound by memory, so slower than its multiplications
            for cluster in range(len(centroids)):
                propose(points, weights, closest, draws, cluster, candidates)
                spread(partial(measure, panels, candidates, distances), len(panels))
                elect(candidates, distances, weights, closest, cluster, centroids)
        return centroids

    def lloyd(self, centroids: Reals, max_iter: int, tolerance: float) -> tuple[Codes, int]:
        """As `lloyd.lloyd`; gives labels and iterations."""
        points, weights, panels = self.points, self.weights, self._panels
        work = points.size * len(centroids)
        if work < 2 * GRAIN and not self._bounds:
            labels, _, iterations = lloyd(points, panels, weights, centroids, max_iter, tolerance)
            return labels, iterations
        labels, distances = np.empty(self._lanes, np.int32), np.empty((2, self._lanes), points.dtype)
        tally = new_tally(points, centroids)
        iterations, shift = 0, np.inf
        with spreading(work) as spread:
            while shift > 0:
                if self._bounds:
                    labels = self._bounds.labels(centroids, spread)
                else:
                    spread(partial(assign, panels, centroids, labels, distances), len(panels))
                if iterations == max_iter or shift <= tolerance:
                    break
                shift = update(points, weights, labels, centroids, tally)
                iterations += 1
        return labels[: len(points)], iterations
