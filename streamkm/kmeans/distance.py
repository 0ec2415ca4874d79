"""Squared distances from points to centroids.

Distances are sums of squared differences, so a large offset costs no accuracy. Many points are measured
as *panels*, shaped (panels, columns, lanes): a column of one panel is one SIMD value, a point to a lane.
Arrays that run beside panels have an item for every lane, the last panel's unused lanes included.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamkm.arrays import Codes, Floats, Ints
from streamkm.jit import inline_kernel, kernel, simd_kernel
from streamkm.kmeans.lanes import BYTES, add_squared_gap, load, splat, store, where_less

Reals = NDArray[np.floating[Any]]
"""C-contiguous, and float32 or float64. Points, panels, centroids and distances share one type."""


@simd_kernel
def squared_distance(points: Reals, row: int, centroids: Reals, cluster: int) -> float:
    total: Any = points.dtype.type(0)
    for column in range(points.shape[1]):
        gap = points[row, column] - centroids[cluster, column]
        total += gap * gap
    return float(total)


@simd_kernel
def nearest(point: Reals, centroids: Reals) -> tuple[int, float]:
    """The centroid nearest to one point, and its squared distance. The first wins a tie."""
    best, least = 0, np.inf
    for cluster in range(len(centroids)):
        total: Any = point.dtype.type(0)
        for column in range(len(point)):
            gap = point[column] - centroids[cluster, column]
            total += gap * gap
        if total < least:
            best, least = cluster, total
    return best, least


@kernel
def pack(points: Reals) -> Reals:
    """All points, as panels."""
    lanes = BYTES // points.itemsize
    panels = np.empty((-(-len(points) // lanes), points.shape[1], lanes), points.dtype)
    rows = np.empty(len(points), np.int64)
    for row in range(len(rows)):
        rows[row] = row
    gather(points, rows, panels)
    return panels


@kernel
def gather(points: Reals, rows: Ints, panels: Reals) -> None:
    """Fill panels with these rows; the last row fills unused lanes."""
    lanes = BYTES // points.itemsize
    for panel in range(len(panels)):
        for first in range(0, lanes, 8):  # eight rows at a time, so that writes are adjacent too
            for column in range(points.shape[1]):
                for offset in range(8):
                    row = np.uint64(rows[np.uint64(min(panel * lanes + first + offset, len(rows) - 1))])
                    panels[panel, column, first + offset] = points[row, column]


@inline_kernel
def _tile(panels: Reals, panel: int, centroids: Reals, first: int) -> Any:
    """From one panel to four centroids, with every sum in registers. The last centroid may repeat."""
    last = len(centroids) - 1
    second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
    a = b = c = d = splat(0, panels)
    for column in range(panels.shape[1]):
        values = load(panels, (panel, column, 0))
        a = add_squared_gap(a, values, splat(centroids[first, column], panels))
        b = add_squared_gap(b, values, splat(centroids[second, column], panels))
        c = add_squared_gap(c, values, splat(centroids[third, column], panels))
        d = add_squared_gap(d, values, splat(centroids[fourth, column], panels))
    return a, b, c, d


@kernel
def measure(panels: Reals, centroids: Reals, distances: Reals, start: int, stop: int) -> None:
    """For the panels from `start` to `stop`, fill `distances`, shaped (centroids, points)."""
    for panel in range(start, stop):
        for first in range(0, len(centroids), 4):
            tile = _tile(panels, panel, centroids, first)
            for offset in range(4):
                if first + offset < len(centroids):
                    store(distances, (first + offset, panel * panels.shape[2]), tile[offset])


@kernel
def assign(panels: Reals, centroids: Reals, labels: Codes, distances: Reals, start: int, stop: int) -> None:
    """For the panels from `start` to `stop`, label each point with its nearest centroid.

    `distances`, shaped (2, points), gets the least and the second least. The first centroid wins a tie.
    """
    for panel in range(start, stop):
        label = splat(0, panels)
        least = second = splat(np.inf, panels)
        for first in range(0, len(centroids), 4):
            tile = _tile(panels, panel, centroids, first)
            for offset in range(4):
                if first + offset < len(centroids):
                    distance = tile[offset]
                    loser = where_less(least, distance, distance, least)
                    second = where_less(loser, second, loser, second)
                    label = where_less(distance, least, splat(first + offset, panels), label)
                    least = where_less(distance, least, distance, least)
        row = panel * panels.shape[2]
        store(labels, (row,), label)
        store(distances, (0, row), least)
        store(distances, (1, row), second)


@kernel
def assign_rows(points: Reals, rows: Ints, centroids: Reals, labels: Codes, distances: Reals) -> None:
    """As `assign`, for some rows of points that are not packed."""
    lanes = BYTES // points.itemsize
    panel = np.empty((1, points.shape[1], lanes), points.dtype)
    label, distance = np.empty(lanes, np.int32), np.empty((2, lanes), points.dtype)
    for start in range(0, len(rows), lanes):
        some = rows[start : start + lanes]
        gather(points, some, panel)
        assign(panel, centroids, label, distance, 0, 1)
        for lane, row in enumerate(some):
            labels[row] = label[lane]
            distances[0, row], distances[1, row] = distance[0, lane], distance[1, lane]


@simd_kernel
def inertia(points: Reals, weights: Floats, labels: Codes, centroids: Reals) -> float:
    """The weighted sum of squared distances from points to their centroids."""
    total = 0.0
    for row in range(len(points)):
        total += weights[row] * squared_distance(points, row, centroids, labels[row])
    return total
