"""The automatic threshold: a limit for each sign of trouble, which follows that sign's recent peaks."""

from math import sqrt

from streamkm.detector.layout import Record
from streamkm.detector.tuning import (
    BROAD_FLOOR,
    BROAD_GAIN,
    CAUTION,
    DRIFT_FLOOR,
    DRIFT_GAIN,
    FIRST_FIT,
    LONE_FLOOR,
    LONE_GAIN,
    PEAK_CLIP,
    PEAK_MEMORY,
    PEAK_ROWS,
    SPIKY,
    SUDDEN_FLOOR,
    SUDDEN_GAIN,
)
from streamkm.jit import lean_kernel

Signs = tuple[float, float, float, float]


@lean_kernel
def limits(model: Record, width: float) -> Signs:
    caution = 1 + CAUTION / model.rows
    return (
        caution * max(BROAD_FLOOR / width, BROAD_GAIN * _peak(model, 0)),
        caution * max(SUDDEN_FLOOR / width, SUDDEN_GAIN * _peak(model, 1)),
        caution * max(LONE_FLOOR, LONE_GAIN * _peak(model, 2)),
        caution * max(DRIFT_FLOOR, DRIFT_GAIN * _peak(model, 3)),
    )


@lean_kernel
def _peak(model: Record, sign: int) -> float:
    """The fourth-power mean, and more where that stands far above the plain mean: a spiky sign."""
    peak = sqrt(sqrt(model.peaks[sign]))
    return peak * (peak / max(model.means[sign], peak / 5, 1e-9)) ** SPIKY


@lean_kernel
def excess(signs: Signs, bounds: Signs) -> float:
    """The worst sign, as a multiple of its limit."""
    return max(signs[0] / bounds[0], signs[1] / bounds[1], signs[2] / bounds[2], signs[3] / bounds[3])


@lean_kernel
def adapt(model: Record, signs: Signs, bounds: Signs) -> None:
    rate = 1 / min(max(PEAK_MEMORY / model.step, PEAK_ROWS), max(1, (model.rows - FIRST_FIT) / 2))
    for sign in range(len(signs)):
        size = min(signs[sign], PEAK_CLIP * bounds[sign])
        model.means[sign] += rate * (size - model.means[sign])
        model.peaks[sign] += rate * (size**4 - model.peaks[sign])
