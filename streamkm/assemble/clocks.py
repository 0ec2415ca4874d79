"""Each entity's own time, and whether to believe a sample that is far behind it."""

from typing import Any

import numpy as np

from streamkm.jit import lean_kernel

DAY = 86400.0

ENTITY = np.dtype(
    [
        ("high", "f8"),  # the latest time seen
        ("since", "f8"),  # the time to which the clock last leapt ahead
        ("stray", "f8"),  # the first of the late samples that have come since the last timely one
        ("step", "f8"),  # the usual time between vectors; 0 until it is known
        ("gap", "f8"),  # between the last two whole vectors, or the longest between samples, up to a minute
        ("rows", "i8"),  # whole vectors: how many there were
        ("climbing", "i8"),  # whole vectors: a level is rising, so every row is looked at
        # The rest is for buckets.
        ("horizon", "f8"),  # samples before this time are in buckets, and more of them are late
        ("opened", "f8"),  # the time of the open bucket's first sample, or NaN
        ("latest", "f8"),  # and of its last
        ("heard", "f8"),  # the wall time at which a sample last came, or NaN
        ("model", "i4"),
        ("backfill", "i2"),  # of all samples in the open bucket
        ("lacking", "i2"),  # the open bucket was found to lack a series that is due
    ],
    align=True,
)
UNSEEN = np.array((-np.inf, -np.inf, np.nan, 0, 0, 0, 0, -np.inf, np.nan, np.nan, np.nan, 0, 0, 0), ENTITY)


@lean_kernel
def far(step: float) -> float:
    """A difference in time beyond which two samples are not neighbours."""
    return max(300.0, 8 * step)


@lean_kernel
def paced(pace: float, previous: float, gap: float) -> float:
    """The median of the three, so that a pace changes only when two gaps in a row agree."""
    return max(min(previous, gap), min(max(previous, gap), pace))


@lean_kernel
def advance(entity: Any, time: float) -> None:
    """Note a timely sample."""
    if time - entity.high > far(entity.step):
        entity.since = time
    entity.high, entity.stray = max(entity.high, time), np.nan


@lean_kernel
def set_back(entity: Any, time: float) -> bool:
    """Note a late sample, and say whether it shows that the entity's clock is not where it seemed.

    Of two clocks, the one that has run longer wins: a lone leap ahead is undone by the next sample.
    An established clock yields after 60 steps, which outlasts most redeliveries, or after 3 if it is
    more than a day off.
    """
    if not entity.stray <= time:
        entity.stray = time
    behind, step = entity.high - time, entity.step or 60.0
    patience = min(entity.high - entity.since - step / 2, step * (3 if behind > DAY else 60))
    return bool(behind > far(entity.step) and time - entity.stray >= patience)
