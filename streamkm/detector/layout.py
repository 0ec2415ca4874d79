"""The records that hold all state, and the scratch space for one row.

A model is one MODEL and a BLOCK for every sixteen metrics. An entity is one ENTITY and a TRAIL beside each
block of its model. Values are held as `(value - origin) * gain`, so that float32 is enough for them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamkm.simd import LANES

Record = Any
Records = NDArray[Any]

CLUSTERS = LANES
PATTERNS = 8
SAMPLE = 256
BATCH = 16
OPENING = 9  # the values from which a metric takes its origin and gain
DAY_HOURS, WEEK_HOURS = 24, 168

MODE, SEASON, CHANGE = VIEWS = range(3)
"""What a row is compared with: its nearest centroid, this hour on other days, and the last few rows."""

BROAD, SUDDEN, LONE, DRIFT = SIGNS = range(4)
"""Signs of trouble: in many metrics for a while or at once, and in one metric at once or for a while."""

PLAIN, SHAPED = range(2)
"""Units of distance: standard deviations, or a unit between those and the metric's noise."""

FREE, SEEN, ABSORBED, RECURRING, ACCEPTED, REJECTED = range(6)
"""The standing of a pattern. A lower one gives way to a new pattern first; the last two never do."""

ALL_HOURS = 2**DAY_HOURS - 1


def _lanes(name: str, *shape: int) -> tuple[str, str, tuple[int, ...]]:
    return name, "f4", (*shape, LANES)


MODEL = np.dtype(
    [
        ("rows", "i8"),
        ("seed", "i8"),
        ("time", "f8"),
        ("step", "f8"),  # the usual seconds between rows
        ("youth", "f8"),  # seconds of it left
        ("memory", "f8"),  # in rows
        ("span", "f8"),  # the rows that the sample stands for
        ("due", "i8"),  # the row of the next refit
        ("fitted", "i8"),  # and of the last
        ("deadline", "i8"),  # until which a creeping metric may delay it
        ("hour", "i8"),  # since the epoch, that is being summed
        ("width", "i4"),  # metrics
        ("sampled", "i4"),
        ("batched", "i4"),
        ("next_id", "i4"),
        ("reach", "i4"),  # clusters from here on are unused
        ("warm", "f8"),  # from 0 to 1
        ("scatter", "f8"),  # the inertia of the last refit, in its own units
        ("inertia", "f8"),
        ("astray", "f8"),  # the share of recent rows that were flagged
        ("movement", "f8"),
        ("drift", "f8"),  # its peaks, as of the last refit
        ("means", "f8", len(SIGNS)),  # the recent mean of each sign
        ("peaks", "f8", len(SIGNS)),  # and of its fourth power
        ("labels", "i4", BATCH),
        ("ids", "i4", CLUSTERS),  # 0 where unused
        ("named", "u1", CLUSTERS),
        ("visits", "f4", CLUSTERS),
        ("recent", "f4", CLUSTERS),  # shares of rows
        ("usual", "f4", CLUSTERS),
        # Patterns: excursions that are remembered
        ("standing", "i4", PATTERNS),
        ("pattern_ids", "i4", PATTERNS),
        ("hours", "i4", PATTERNS),  # a bit for each hour of the day in which it is at home
        ("occurrences", "f4", PATTERNS),
        ("shares", "f4", PATTERNS),
        ("latest", "f8", PATTERNS),  # when the last occurrence that was counted began
    ],
    align=True,
)

BLOCK = np.dtype(
    [
        ("metric", "i4", LANES),  # its code in the vocabulary; 0 where the lane is free
        ("origin", "f8", LANES),
        ("gain", "f8", LANES),  # 0 while the metric has never been anything but 0
        _lanes("seen"),  # values, up to the end of warm-up
        _lanes("absent"),  # seconds
        # Set by a refit
        _lanes("centre"),  # the mean
        _lanes("weight", 2),  # of a gap: in the plain distance, and in choosing a cluster
        _lanes("varies"),
        _lanes("wanders"),
        _lanes("seasonal"),
        _lanes("floats"),  # its offset from the daily profile lasts
        _lanes("spread", len(VIEWS)),  # of the residuals
        _lanes("tail", len(VIEWS)),  # how much further they reach than a normal distribution
        _lanes("whitening", LANES),
        # Learned from each row
        _lanes("mean"),
        _lanes("deviation"),
        _lanes("swing"),  # the size of changes, wild ones included
        _lanes("taught", len(VIEWS)),  # 1 / the learning rate
        _lanes("variance", len(VIEWS)),  # in spreads
        _lanes("second", len(VIEWS)),  # moments, for the tails
        _lanes("fourth", len(VIEWS)),
        _lanes("quantum"),  # the least change
        _lanes("misfits", 2),  # of the season, without and with the offset
        _lanes("sums", 2, 2),  # for the day and the week: this hour and the next
        _lanes("masses", 2, 2),
        _lanes("centroids", CLUSTERS),
        ("counts", "f4", CLUSTERS),
        _lanes("covariance", LANES),
        _lanes("batch", BATCH),
        _lanes("day", DAY_HOURS),
        _lanes("week", WEEK_HOURS),
        _lanes("sample", SAMPLE),
        ("sampled_at", "f4", SAMPLE),  # row numbers; in the first block only
        ("opening", "f8", (LANES, OPENING)),
        # Each pattern's peak, and the box that holds it; the box is NaN in metrics that play no part
        _lanes("peak", PATTERNS),
        _lanes("low", PATTERNS),
        _lanes("high", PATTERNS),
    ],
    align=True,
)

ENTITY = np.dtype(
    [
        ("time", "f8"),
        ("elapsed", "f8"),  # since the row before
        ("step", "f8"),  # and how long that usually is
        ("score", "f8"),
        ("stale", "i8"),  # rows since the last ordinary one
        ("cluster", "i4"),
        # The excursion that it is in
        ("flagged", "i4"),  # rows; 0 where there is none
        ("quiet", "i4"),
        ("hours", "i4"),
        ("start", "f8"),
        ("lasted", "f8"),
        ("worst", "f8"),
        ("limits", "f8", len(SIGNS)),
    ],
    align=True,
)

TRAIL = np.dtype(
    [
        ("metric", "i4", LANES),  # as in the block, once the entity has sent that metric
        _lanes("missed"),  # rows
        _lanes("last"),
        _lanes("level"),
        _lanes("calm"),  # the level, leaving excursions out
        _lanes("offset"),  # from the daily profile
        _lanes("drift", CHANGE),
        # The excursion
        _lanes("peak"),
        _lanes("gap"),  # of the peak, from what was expected
        _lanes("low"),
        _lanes("high"),
        _lanes("shift"),  # the recent gap
        _lanes("jitter"),  # the recent size of changes
    ],
    align=True,
)

ROW = np.dtype(
    [
        ("cell", "i8", LANES),  # in the batch, or -1
        _lanes("value"),  # NaN where missing
        _lanes("counted"),  # a mask of the metrics that are scored
        _lanes("expected"),  # as a person is told
        _lanes("residual", len(VIEWS)),  # in spreads
        _lanes("white", len(VIEWS)),
        _lanes("drift", CHANGE),
        _lanes("misfits", 2),
        _lanes("leap"),  # from the calm level
        _lanes("blame"),
        _lanes("probe"),
    ],
    align=True,
)
