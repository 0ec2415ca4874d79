"""The slow, obvious twin of each k-means kernel, in float64."""

import numpy as np


def squared_distances(points, centroids):
    return ((points.astype(float)[:, None] - centroids.astype(float)) ** 2).sum(axis=2)


def labels(points, centroids):
    return squared_distances(points, centroids).argmin(axis=1)


def inertia(points, weights, centroids):
    return weights @ squared_distances(points, centroids).min(axis=1)


def plus_plus(points, weights, draws):
    def drawn(odds, draw):
        return points[np.searchsorted(odds.cumsum(), draw * odds.sum(), "right")]

    seeds = [drawn(weights, draws[0, 0])]
    for row in draws[1:]:
        odds = weights * squared_distances(points, np.array(seeds)).min(axis=1)
        candidates = [drawn(odds, draw) for draw in row]
        seeds.append(min(candidates, key=lambda seed: inertia(points, weights, np.array([*seeds, seed]))))
    return np.array(seeds)


def update(points, weights, centroids):
    nearest = labels(points, centroids)
    distances = np.where(weights > 0, squared_distances(points, centroids).min(axis=1), 0)
    for empty in np.flatnonzero(np.bincount(nearest, weights, len(centroids)) == 0):
        if distances.any():
            farthest = distances.argmax()
            nearest[farthest], distances[farthest] = empty, 0
    moved = centroids.astype(float)
    for cluster in np.unique(nearest[weights > 0]):
        moved[cluster] = np.average(points[nearest == cluster], 0, weights[nearest == cluster])
    return moved


def step(points, weights, centroids, counts, floor):
    centroids, counts = centroids.astype(float), counts.astype(float)
    for point, weight, cluster in zip(points, weights, labels(points, centroids), strict=True):
        if weight:
            counts[cluster] += weight
            rate = min(1, max(weight / counts[cluster], weight * floor))
            centroids[cluster] = (1 - rate) * centroids[cluster] + rate * point
    return centroids, counts


def blobs(rows=600, columns=5, clusters=6, spread=4.0, seed=0):
    random = np.random.default_rng(seed)
    centres = random.normal(0, spread, (clusters, columns))
    return centres[random.integers(clusters, size=rows)] + random.normal(size=(rows, columns))
