"""The automatic threshold: a limit for each sign of trouble, which follows that sign's recent peaks."""

from math import sqrt

from streamkm.detector.layout import BROAD, DRIFT, LONE, SUDDEN, Record
from streamkm.detector.signs import Signs
from streamkm.detector.tuning import (
    BROAD_FLOOR,
    BROAD_GAIN,
    CAUTION,
    DAY,
    DRIFT_FLOOR,
    DRIFT_GAIN,
    FOLD,
    LONE_FLOOR,
    LONE_GAIN,
    PEAK_CLIP,
    PEAK_LESSONS,
    PEAK_ROWS,
    SETTLED,
    SPIKIEST,
    SUDDEN_FLOOR,
    SUDDEN_GAIN,
)
from streamkm.jit import lean_kernel


@lean_kernel
def limits(model: Record, entity: Record, width: float) -> Signs:
    """An excursion is held to the limits that it broke, however much it raises them for the next."""
    if entity.flagged:
        return entity.limits[BROAD], entity.limits[SUDDEN], entity.limits[LONE], entity.limits[DRIFT]
    caution, crowd = 1 + CAUTION / model.rows, sqrt(width * sqrt(width))
    broad, sudden, lone = _peak(model, BROAD), _peak(model, SUDDEN), _peak(model, LONE)
    return (
        caution * max(BROAD_FLOOR / crowd, BROAD_GAIN * broad * sqrt(sqrt(_spikiness(model, BROAD)))),
        caution * max(SUDDEN_FLOOR / crowd, SUDDEN_GAIN * sudden * sqrt(sqrt(_spikiness(model, SUDDEN)))),
        caution * max(LONE_FLOOR, LONE_GAIN * lone * _spikiness(model, LONE) ** 2),
        caution * max(DRIFT_FLOOR, DRIFT_GAIN * model.drift),
    )


@lean_kernel
def fix_drift(model: Record) -> None:
    """Only a refit moves the limit on drift, or it would follow a leak."""
    model.drift = _peak(model, DRIFT) * _spikiness(model, DRIFT)


@lean_kernel
def _peak(model: Record, sign: int) -> float:
    return sqrt(sqrt(model.peaks[sign]))


@lean_kernel
def _spikiness(model: Record, sign: int) -> float:
    return float(min(_peak(model, sign) / (model.means[sign] + 1e-9), SPIKIEST))


@lean_kernel
def excess(signs: Signs, bounds: Signs) -> float:
    """The worst sign, as a multiple of its limit."""
    return max(signs[0] / bounds[0], signs[1] / bounds[1], signs[2] / bounds[2], signs[3] / bounds[3])


@lean_kernel
def verdict(signs: Signs, bounds: Signs, rejected: bool) -> tuple[float, float]:
    """The score, and the threshold that it passes exactly when some sign passes its limit.

    The score is the broad sign, or more where one metric is far out. The threshold is the broad limit, or
    less where another sign nears its own.
    """
    other = max(signs[SUDDEN] / bounds[SUDDEN], signs[LONE] / bounds[LONE], signs[DRIFT] / bounds[DRIFT])
    other = max(other, 1.01) if rejected else other * min(other, 1) ** 2
    lone = signs[LONE] / bounds[LONE]
    score = max(signs[BROAD], FOLD * bounds[BROAD] * min(lone**4, sqrt(lone)), 1e-9 * other)
    return score, score / other if score < other * bounds[BROAD] else bounds[BROAD]


@lean_kernel
def adapt(model: Record, signs: Signs, bounds: Signs, flagged: int) -> None:
    """Learn from a row: the `flagged`th of an excursion, or at 0 an ordinary one.

    The limits on single metrics learn nothing from an excursion, so that the same outage is always caught.
    """
    day, age = max(DAY / model.step, PEAK_ROWS), max(1, (model.rows - SETTLED) / 2)
    for sign in range(len(signs) * (model.rows > SETTLED)):
        rate = 1 / min(day if sign < LONE else model.memory, age)
        if flagged <= (PEAK_LESSONS if sign < LONE else 0):
            size = min(signs[sign], PEAK_CLIP * bounds[sign] if sign < LONE else 2 * LONE_FLOOR)
            model.means[sign] += rate * (size - model.means[sign])
            model.peaks[sign] += rate * (size**4 - model.peaks[sign])
