"""Greedy k-means++: each seed is the best of a few points, drawn by weight times squared distance."""

import math

import numpy as np

from streamkm.arrays import Floats
from streamkm.jit import kernel, simd_kernel
from streamkm.kmeans.distance import Reals, measure


@kernel
def trials(clusters: int) -> int:
    """How many points compete to be each seed."""
    return 2 + int(math.log(clusters))


@kernel
def uniforms(seed: int, clusters: int) -> Floats:
    """The draws that `plus_plus` needs, from SplitMix64, which no library release can change."""
    draws = np.empty((clusters, trials(clusters)))
    state = np.uint64(seed)
    for cluster in range(clusters):
        for trial in range(draws.shape[1]):
            state += np.uint64(0x9E3779B97F4A7C15)
            bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            draws[cluster, trial] = ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
    return draws


@kernel
def plus_plus(points: Reals, panels: Reals, weights: Floats, draws: Floats, centroids: Reals) -> int:
    """Fill `centroids` with seeds, and count the distinct ones, which come first.

    `draws`, shaped (clusters, trials), are uniform in [0, 1). Some weight must be positive.
    """
    candidates = np.empty((draws.shape[1], points.shape[1]), points.dtype)
    distances = np.empty((draws.shape[1], len(panels) * panels.shape[2]), points.dtype)
    closest = np.empty(len(points), points.dtype)
    distinct = 0
    for cluster in range(len(centroids)):
        distinct += propose(points, weights, closest, draws, cluster, candidates)
        measure(panels, candidates, distances, 0, len(panels))
        elect(candidates, distances, weights, closest, cluster, centroids)
    return distinct


@kernel
def propose(
    points: Reals, weights: Floats, closest: Reals, draws: Floats, cluster: int, candidates: Reals
) -> bool:
    """Draw the candidates for one seed, and tell whether any point still lies off the seeds so far."""
    cumulative = np.empty(len(points))
    total, last = 0.0, 0
    for row in range(len(points)):
        odds = weights[row] * closest[row] if cluster else weights[row]
        total += odds
        cumulative[row] = total
        if weights[row] > 0:
            last = row
    for trial in range(len(candidates)):
        target = total * draws[cluster, trial if cluster else 0]  # the first seed has no rivals
        low, high = 0, last
        while low < high:
            middle = (low + high) >> 1
            low, high = (low, middle) if cumulative[middle] > target else (middle + 1, high)
        for column in range(points.shape[1]):
            candidates[trial, column] = points[low, column]
    return total > 0


@simd_kernel
def elect(
    candidates: Reals, distances: Reals, weights: Floats, closest: Reals, cluster: int, centroids: Reals
) -> None:
    """Seed the candidate that leaves the least inertia, and update each point's `closest` distance."""
    if cluster == 0:
        closest[:] = np.inf
    best, least = 0, np.inf
    for trial in range(len(candidates)):
        inertia = 0.0
        for row in range(len(closest)):
            inertia += weights[row] * min(closest[row], distances[trial, row])
        if inertia < least:
            best, least = trial, inertia
    for row in range(len(closest)):
        closest[row] = min(closest[row], distances[best, row])
    for column in range(centroids.shape[1]):
        centroids[cluster, column] = candidates[best, column]
