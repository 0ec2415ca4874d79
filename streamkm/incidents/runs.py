"""Runs of anomalous rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamkm.arrays import Bools, Codes, Floats
from streamkm.jit import kernel
from streamkm.records import Scores

OPENED, PEAK, CALM, NORMAL = 1, 2, 4, 8

RUN = np.dtype(
    [
        ("peak", np.float64),  # the highest score as a multiple of its threshold; 0 where nothing is open
        ("last", np.float64),  # the time of the latest anomalous row
        ("quiet", np.int64),  # normal rows since then
    ]
)


@kernel
def mark(
    runs: NDArray[Any], slots: Codes, times: Floats, scores: Scores, heeded: Bools, rows: int, seconds: float
) -> NDArray[np.uint8]:
    """Mark the rows at which a run starts or clearly worsens, calms down, or becomes normal."""
    marks = np.zeros(len(slots), np.uint8)
    for row in range(len(slots)):
        run = runs[slots[row]]
        if scores.anomalous[row] and heeded[row]:
            run["last"], run["quiet"] = times[row], 0
            ratio = scores.score[row] / scores.threshold[row]
            if ratio > 1.05 * run["peak"]:
                marks[row] = PEAK if run["peak"] else PEAK | OPENED
                run["peak"] = ratio
        elif run["peak"]:
            run["quiet"] += 1
            if run["quiet"] >= rows and abs(times[row] - run["last"]) >= seconds:
                run["peak"], marks[row] = 0, CALM
        if scores.new_normal[row] and heeded[row]:
            run["peak"] = 0
            marks[row] |= NORMAL
    return marks
