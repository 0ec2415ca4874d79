"""The mini-batch step: each centroid is the running mean of its points, until the rate reaches a floor."""

from streamkm.arrays import Codes, Floats
from streamkm.jit import kernel
from streamkm.kmeans.distance import Reals


@kernel
def step(
    points: Reals, weights: Floats, labels: Codes, centroids: Reals, counts: Reals, floor: float
) -> None:
    """Learn a batch, which was labelled before any centroid moved."""
    for row in range(len(points)):
        cluster, weight = labels[row], weights[row]
        if weight > 0:
            counts[cluster] += weight
            rate = centroids.dtype.type(min(1.0, weight * max(1 / counts[cluster], floor)))
            for column in range(points.shape[1]):
                centroids[cluster, column] += rate * (points[row, column] - centroids[cluster, column])
