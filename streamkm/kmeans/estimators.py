"""K-means for arrays, with scikit-learn's argument and attribute names."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from streamkm.arrays import Codes
from streamkm.kmeans import checks
from streamkm.kmeans.clusterer import Clusterer
from streamkm.kmeans.dataset import Dataset
from streamkm.kmeans.distance import Reals
from streamkm.kmeans.minibatch import step

_BOUNDS_PAY = 8192  # clusters x features


class _Run(NamedTuple):
    inertia: float
    centroids: Reals
    labels: Codes
    iterations: int


@dataclass(eq=False, kw_only=True)
class KMeans(Clusterer):
    """Lloyd's algorithm, from `n_init` sets of seeds; the run with the least inertia wins.

    It finds round clusters of like size, in the units given: standardise features that differ in scale.

    >>> model = KMeans(2, random_state=0).fit([[0, 0], [0, 2], [10, 0], [10, 2]])
    >>> model.cluster_centers_.tolist(), model.inertia_
    ([[10.0, 1.0], [0.0, 1.0]], 4.0)
    >>> model.predict([[1, 1], [9, 9]]).tolist()
    [1, 0]
    """

    copy_x: bool = True  # X is untouched either way
    algorithm: Literal["lloyd", "elkan"] = "lloyd"

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        best = min(self._runs(self._training(X, sample_weight)), key=lambda run: run.inertia)
        self._keep(X, best.centroids)
        self._label(best.labels, best.inertia)
        self.n_iter_ = best.iterations
        if (found := np.count_nonzero(np.bincount(best.labels))) < self.n_clusters:
            message = f"Found {found} distinct clusters, not n_clusters={self.n_clusters}: X may repeat rows."
            warnings.warn(message, stacklevel=2)
        return self

    def _runs(self, data: Dataset) -> Iterator[_Run]:
        checks.choice("algorithm", self.algorithm, "lloyd", "elkan")
        max_iter, tolerance = checks.integer("max_iter", self.max_iter), self._tolerance(data)
        if self.algorithm == "elkan" or self.n_clusters * data.points.shape[1] >= _BOUNDS_PAY:
            data.keep_bounds()
        random = checks.random_state(None if self._given else self.random_state)  # seeding one is slow
        for _ in range(self._restarts(auto=10)):
            centroids = self._seeds(data, random)
            labels, iterations = data.lloyd(centroids, max_iter, tolerance)
            run = _Run(data.inertia(centroids, labels), centroids, labels, iterations)
            if self.verbose:
                print(f"Inertia {run.inertia} after {iterations} iterations")
            yield run


@dataclass(eq=False, kw_only=True)
class MiniBatchKMeans(Clusterer):
    """K-means a batch at a time, for streams and for data too large to visit often.

    Each centroid is the mean of the rows that it has won, until the learning rate, one over their number,
    falls to `min_learning_rate`. From then on it forgets, and so follows a stream that drifts.

    >>> model = MiniBatchKMeans(2, init=[[0], [10]])
    >>> model.partial_fit([[1], [9]]).partial_fit([[3], [13]]).cluster_centers_.tolist()
    [[2.0], [11.0]]
    """

    max_iter: int = 100
    tol: float = 0.0
    batch_size: int = 1024
    compute_labels: bool = True
    max_no_improvement: int | None = 10
    init_size: int | None = None
    reassignment_ratio: float = 0.01
    min_learning_rate: float = 0.001

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        data = self._training(X, sample_weight)
        max_iter, tolerance = checks.integer("max_iter", self.max_iter), self._tolerance(data)
        patience = self.max_no_improvement
        limit = math.inf if patience is None else checks.integer("max_no_improvement", patience, 0)
        random, size = self._prepare(data)
        judge = _sample(data, size, random)
        seeds = [self._sampled_seeds(data, size, random) for _ in range(self._restarts(auto=3))]
        self._start(X, min(seeds, key=judge.inertia), random)

        # Batch inertia is smoothed over about half a pass. That of the first batch only rates the seeds.
        rows, recent, least, stalled = len(data.points), 0.0, math.inf, 0
        smoothing = min(1, 2 * self._batch / (rows + 1))
        for batch in _batches(data, self._batch, max_iter * rows // self._batch, random):
            before = self.cluster_centers_
            labels = self._step(batch, before)
            mean = batch.inertia(before, labels) / self._batch
            recent += (mean - recent) * (smoothing if self.n_steps_ > 2 else 1)
            if self.verbose:
                print(f"Step {self.n_steps_}: mean inertia {mean}, smoothed {recent}")
            if self.n_steps_ > 1:
                least, stalled = min(least, recent), 0 if recent < least else stalled + 1
                if stalled >= limit or (
                    tolerance and np.sum((self.cluster_centers_ - before) ** 2) <= tolerance
                ):
                    break
        self.n_iter_ = math.ceil(self.n_steps_ * self._batch / rows)
        self.inertia_ = recent * float(data.weights.sum())
        return self._finish(data)

    def partial_fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn one batch. The first also gives the seeds, so it needs at least `n_clusters` rows."""
        if not hasattr(self, "cluster_centers_"):
            first = self._training(X, sample_weight)
            random, size = self._prepare(first)
            self._start(X, self._sampled_seeds(first, size, random), random)
        data, centroids = self._fitted(X, sample_weight)
        if self.compute_labels and centroids.size >= _BOUNDS_PAY:
            data.keep_bounds()  # the batch is labelled before the step and after it
        self._step(data, centroids)
        return self._finish(data)

    def _prepare(self, data: Dataset) -> tuple[np.random.RandomState, int]:
        """The random state, and how many rows to seed from."""
        self._batch = min(checks.integer("batch_size", self.batch_size), len(data.points))
        size = 3 * self._batch if self.init_size is None else checks.integer("init_size", self.init_size)
        size = min(size if size >= self.n_clusters else 3 * self.n_clusters, len(data.points))
        return checks.random_state(self.random_state), size

    def _sampled_seeds(self, data: Dataset, size: int, random: np.random.RandomState) -> Reals:
        return self._seeds(_sample(data, size, random) if size < len(data.points) else data, random)

    def _start(self, X: ArrayLike, seeds: Reals, random: np.random.RandomState) -> None:
        self._keep(X, seeds)
        self._random, self._counts = random, np.zeros(len(seeds))
        self._rows, self._weight, self._unchecked = 0, 0.0, 0
        self.n_steps_ = 0

    def _step(self, batch: Dataset, centroids: Reals) -> Codes:
        """Learn a batch, and return the labels that it had before."""
        floor = checks.number("min_learning_rate", self.min_learning_rate, 1)
        ratio = checks.number("reassignment_ratio", self.reassignment_ratio, 1)
        self._rows += int(np.count_nonzero(batch.weights))
        self._weight += float(batch.weights.sum())
        self._unchecked += self._batch
        due = self._unchecked >= 10 * len(centroids) or not self._counts.all()
        labels = batch.labels(centroids)
        moved = centroids.astype(np.float64)  # float32 would round a single row's pull away
        step(batch.points, batch.weights, labels, moved, self._counts, floor * self._rows / self._weight)
        if due:
            self._reassign(batch, moved, ratio)
        self.cluster_centers_ = moved.astype(centroids.dtype, copy=False)
        self.n_steps_ += 1
        return labels

    def _reassign(self, batch: Dataset, centroids: Reals, ratio: float) -> None:
        """Move centroids that have won next to nothing onto rows of this batch."""
        self._unchecked, counts = 0, self._counts
        starved = counts < ratio * counts.max()
        if starved.any():
            rows = np.flatnonzero(batch.weights)
            starved[np.argsort(counts)[len(rows) // 2 :]] = False
            centroids[starved] = batch.points[self._random.choice(rows, starved.sum(), replace=False)]
            counts[starved] = counts[~starved].min()

    def _finish(self, data: Dataset) -> Self:
        if self.compute_labels:
            labels = data.labels(self.cluster_centers_)
            self._label(labels, data.inertia(self.cluster_centers_, labels))
        return self


def _sample(data: Dataset, size: int, random: np.random.RandomState) -> Dataset:
    weighty = np.flatnonzero(data.weights)
    rows = weighty[random.randint(0, len(weighty), size)]
    return Dataset(data.points[rows], data.weights[rows])


def _batches(data: Dataset, size: int, count: int, random: np.random.RandomState) -> Iterator[Dataset]:
    """Rows drawn by weight, which then count alike."""
    cumulative = data.weights.cumsum()
    for _ in range(count):
        rows = cumulative.searchsorted(random.uniform(size=size) * cumulative[-1], "right")
        yield Dataset(data.points.take(rows, axis=0), np.ones(size))
