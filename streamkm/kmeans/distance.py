"""Squared distances from points to centroids.

Distances are sums of squared differences, so a large offset costs no accuracy. Many points are measured
as *panels*, shaped (panels, columns, lanes): a column of one panel is one SIMD value, a point to a lane.
Arrays that run beside panels have an item for every lane, the last panel's unused lanes included.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamkm.arrays import Codes, Floats, Ints
from streamkm.jit import kernel, lean_kernel, simd_kernel
from streamkm.simd import WIDE, Lanes, fill_wide, least, load_wide, most, multiply_add, store, where

Reals = NDArray[np.floating[Any]]
"""C-contiguous, and float32 or float64. Points, panels, centroids and distances share one type."""


@simd_kernel
def squared_distance(points: Reals, row: int, centroids: Reals, cluster: int) -> float:
    total: Any = points.dtype.type(0)
    for column in range(points.shape[1]):
        gap = points[row, column] - centroids[cluster, column]
        total += gap * gap
    return float(total)


@kernel
def pack(points: Reals) -> Reals:
    """All points, as panels."""
    lanes = WIDE // points.itemsize
    panels = np.empty((-(-len(points) // lanes), points.shape[1], lanes), points.dtype)
    rows = np.empty(len(points), np.int64)
    for row in range(len(rows)):
        rows[row] = row
    gather(points, rows, panels)
    return panels


@kernel
def gather(points: Reals, rows: Ints, panels: Reals) -> None:
    """Fill panels with these rows; the last row fills unused lanes."""
    lanes = WIDE // points.itemsize
    for panel in range(len(panels)):
        for first in range(0, lanes, 8):  # eight rows at a time, so that writes are adjacent too
            for column in range(points.shape[1]):
                for offset in range(8):
                    row = np.uint64(rows[np.uint64(min(panel * lanes + first + offset, len(rows) - 1))])
                    panels[panel, column, first + offset] = points[row, column]


@lean_kernel
def _add_square(total: Lanes, gap: Lanes) -> Lanes:
    return multiply_add(gap, gap, total)


@lean_kernel
def _tile(panel: Reals, centroids: Reals, first: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """From one panel to four centroids, with every sum in registers. The last centroid may repeat."""
    last = len(centroids) - 1
    second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
    a = b = c = d = fill_wide(0, panel)
    for column in range(len(panel)):
        values = load_wide(panel[column])
        a = _add_square(a, values - centroids[first, column])
        b = _add_square(b, values - centroids[second, column])
        c = _add_square(c, values - centroids[third, column])
        d = _add_square(d, values - centroids[fourth, column])
    return a, b, c, d


@lean_kernel
def measure(panels: Reals, centroids: Reals, distances: Reals, start: int, stop: int) -> None:
    """For the panels from `start` to `stop`, fill `distances`, shaped (centroids, points)."""
    for panel in range(start, stop):
        for first in range(0, len(centroids), 4):
            tile = _tile(panels[panel], centroids, first)
            for offset in range(4):
                if first + offset < len(centroids):
                    store(distances[first + offset, panel * panels.shape[2] :], tile[offset])


@lean_kernel
def assign(panels: Reals, centroids: Reals, labels: Codes, distances: Reals, start: int, stop: int) -> None:
    """For the panels from `start` to `stop`, label each point with its nearest centroid.

    `distances`, shaped (2, points), gets the least and the second least. The first centroid wins a tie.
    """
    for panel in range(start, stop):
        label = fill_wide(0, panels)
        best = second = fill_wide(np.inf, panels)
        for first in range(0, len(centroids), 4):
            tile = _tile(panels[panel], centroids, first)
            for offset in range(4):
                if first + offset < len(centroids):
                    distance = tile[offset]
                    label = where(distance < best, first + offset, label)
                    best, second = least(distance, best), least(most(distance, best), second)
        row = panel * panels.shape[2]
        store(labels[row:], label)
        store(distances[0, row:], best)
        store(distances[1, row:], second)


@kernel
def assign_rows(points: Reals, rows: Ints, centroids: Reals, labels: Codes, distances: Reals) -> None:
    """As `assign`, for some rows of points that are not packed."""
    lanes = WIDE // points.itemsize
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
