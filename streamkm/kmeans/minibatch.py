"""The mini-batch step: each centroid is the running mean of its points, until the rate reaches a floor."""

from streamkm.arrays import Codes, Floats
from streamkm.jit import inline_kernel, kernel
from streamkm.kmeans.distance import Reals


@inline_kernel
def learn(point: Reals, weight: float, centroids: Reals, counts: Reals, cluster: int, floor: float) -> None:
    """Move one centroid towards one point, of positive weight."""
    counts[cluster] += weight
    rate = centroids.dtype.type(min(1.0, weight * max(1 / counts[cluster], floor)))
    for column in range(len(point)):
        centroids[cluster, column] += rate * (point[column] - centroids[cluster, column])


@kernel
def step(
    points: Reals, weights: Floats, labels: Codes, centroids: Reals, counts: Reals, floor: float
) -> None:
    """Learn a batch, which was labelled before any centroid moved."""
    for row in range(len(points)):
        if weights[row] > 0:
            learn(points[row], weights[row], centroids, counts, labels[row], floor)
