"""The estimators beside scikit-learn and Faiss, from the same seeds and for the same iterations."""

from collections.abc import Iterator
from itertools import cycle

import faiss
import numpy as np
from sklearn import cluster

from benchmarks.measure import Result, race
from streamkm.kmeans.distance import Reals
from streamkm.kmeans.estimators import KMeans, MiniBatchKMeans

ITERATIONS = 20


def run() -> Iterator[Result]:
    for rows, columns, clusters, target in (
        (2000, 4, 8, 2),
        (4000, 16, 16, 2),
        (5000, 64, 32, 2),
        (100_000, 64, 256, 1),
    ):
        for shape in "blobs", "noise":
            yield _fit(cloud(rows, columns, clusters, shape), clusters, shape, target)
    yield _fit(cloud(4000, 16, 16, "blobs").astype(np.float64), 16, "blobs", 2)
    yield _seeded_fit(cloud(100_000, 64, 256, "blobs"), 256)
    for batch, columns, clusters in (256, 16, 16), (4096, 16, 16), (4096, 64, 256):
        yield _partial_fit(cloud(8 * batch, columns, clusters, "blobs"), batch, clusters)


def cloud(rows: int, columns: int, clusters: int, shape: str) -> Reals:
    """Overlapping Gaussian blobs, or one Gaussian, where no bound can rule a centroid out."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(clusters, columns)) * (2 if shape == "blobs" else 0)
    return (centres[random.integers(clusters, size=rows)] + random.normal(size=(rows, columns))).astype("f")


def _fit(points: Reals, clusters: int, shape: str, target: float) -> Result:
    seeds = points[:clusters].copy()
    options = {"init": seeds, "n_init": 1, "max_iter": ITERATIONS, "tol": 0}
    ours = KMeans(clusters, **options).fit(points)
    np.testing.assert_allclose(
        cluster.KMeans(clusters, **options).fit(points).inertia_, ours.inertia_, rtol=0.01
    )
    peers = {
        "scikit-learn": lambda: cluster.KMeans(clusters, **options).fit(points),
        "scikit-learn, elkan": lambda: cluster.KMeans(clusters, algorithm="elkan", **options).fit(points),
    }
    if points.dtype == np.float32:  # all that Faiss has
        # Faiss would train on a sample. Unlike the others, it does not label the rows at the end.
        sizes = {"min_points_per_centroid": 1, "max_points_per_centroid": len(points)}
        theirs = faiss.Kmeans(points.shape[1], clusters, niter=ours.n_iter_, **sizes)
        peers["Faiss"] = lambda: theirs.train(points, init_centroids=seeds)
        np.testing.assert_allclose(peers["Faiss"](), ours.inertia_, rtol=0.01)
    seconds, *others = race(lambda: ours.fit(points), *peers.values(), seconds=0.5)
    best, peer = min(zip(others, peers, strict=True))
    work = f"`KMeans.fit`, {_size(points, clusters)}, {points.dtype} {shape}, {ours.n_iter_} iterations"
    return Result(work, "ms", 1e3 * seconds, peer, 1e3 * best, target, lower_is_better=True)


def _seeded_fit(points: Reals, clusters: int) -> Result:
    models = KMeans(clusters, random_state=0), cluster.KMeans(clusters, random_state=0)
    ours, theirs = race(*(lambda model=model: model.fit(points) for model in models))
    work = f"`KMeans.fit`, {_size(points, clusters)}, defaults with k-means++"
    return Result(work, "ms", 1e3 * ours, "scikit-learn", 1e3 * theirs, 1, lower_is_better=True)


def _partial_fit(points: Reals, batch: int, clusters: int) -> Result:
    """Faiss has no such step."""
    models = (
        kind(clusters, init=points[:clusters], n_init=1)
        for kind in (MiniBatchKMeans, cluster.MiniBatchKMeans)
    )
    batches = points.reshape(-1, batch, points.shape[1])
    steps = (lambda model=model, feed=cycle(batches): model.partial_fit(next(feed)) for model in models)  # noqa: B008
    ours, theirs = race(*steps, seconds=0.5)
    work = f"`MiniBatchKMeans.partial_fit`, {_size(batches[0], clusters)}"
    return Result(work, "rows/s", batch / ours, "scikit-learn", batch / theirs, 1)


def _size(points: Reals, clusters: int) -> str:
    return f"{len(points):,} x {points.shape[1]}, k {clusters}"
