"""Where a row lies among the centroids."""

import numpy as np

from streamkm.detector.layout import SHAPED, Record, Records
from streamkm.detector.tuning import HOP
from streamkm.jit import lean_kernel
from streamkm.simd import fill, known, least, load, store, total, where


@lean_kernel
def nearest(model: Record, blocks: Records, rows: Records, units: int) -> tuple[int, float]:
    """The cluster nearest to the rows' probe, and the squared distance."""
    best, shortest = 0, np.inf
    for cluster in range(model.reach):
        squares = fill(0)
        for b in range(len(blocks)):
            gap = (load(rows[b].probe) - load(blocks[b].centroids[cluster])) * load(blocks[b].weight[units])
            squares += where(load(rows[b].counted), least(gap * gap, 1e30), 0)
        squared = total(squares) if model.ids[cluster] else np.inf
        best, shortest = (cluster, squared) if squared < shortest else (best, shortest)
    return best, shortest


@lean_kernel
def place(model: Record, blocks: Records, trails: Records, rows: Records) -> tuple[int, bool]:
    """The row's cluster, and whether the entity crossed empty space to land in it: the only way there."""
    length = _probe(blocks, trails, rows, 0.0)
    cluster, squared = nearest(model, blocks, rows, SHAPED)
    empty = HOP * max(squared, model.scatter)
    if length / 4 > empty:
        for part in (0.5, 0.25, 0.75):  # another mode may lie on the way
            _probe(blocks, trails, rows, part)
            if nearest(model, blocks, rows, SHAPED)[1] > max(empty, length / 100):
                return cluster, True
    return cluster, False


@lean_kernel
def _probe(blocks: Records, trails: Records, rows: Records, part: float) -> float:
    """Put the probe this part of the way back to the entity's level; return the whole way, squared."""
    squares = fill(0)
    for b in range(len(blocks)):
        back = load(trails[b].level) - load(rows[b].value)
        back = where(load(rows[b].counted) * known(back), back, 0)
        store(rows[b].probe, load(rows[b].value) + part * back)
        back *= load(blocks[b].weight[SHAPED])
        squares += back * back
    return np.float64(total(squares))
