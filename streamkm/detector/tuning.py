"""The constants of the method, which docs/detection.md explains. One set serves all data."""

HOUR, DAY = 3600.0, 86400.0

# Warm-up, in rows
UNSEEN = 3  # a model takes no memory before this many rows have passed
FIRST_FIT = 48
WARM = 200
CAUTION = 40.0  # limits are wider by this, over the number of rows

# Forgetting
MEMORY = 7 * 86400.0
FEWEST_ROWS = 2000.0  # that the memory spans, however long the step
MOST_ROWS = 1e6  # beyond which float32 could not resolve an update
YOUTH = 1.5 * 86400.0  # until then a model has not seen a whole day, and expects metrics to wander
ABSENCE = 86400.0  # after which a metric leaves its model
WINSOR = 5.0  # no residual teaches more than one of this many spreads

# K-means
FITTED = 12.0  # the most clusters that a refit seeks
REFIT_ROWS = 512.0
RATE_FLOOR = 0.001
REGULAR = 4  # visits after which a refit keeps a cluster that the sample has lost

# The space
LEVEL_RATE = 0.3  # a row
PROFILE_RATE = 0.3  # a day
OFFSET_TIME = 6 * 3600.0
SKILL = 0.8  # the season counts where it leaves less than this share of a metric's deviation
RESOLUTION = 0.03  # the least spread, as a share of the metric's deviation
SPARSE = 0.07  # and as a share of its typical outlier
RANGE = 0.1  # the part that a metric's variance has in the scale of its changes
WILDEST = 300.0
SWING_RATE = 1.0
SUDDEN_KNEE = 10.0
SHRINKAGE = 0.1
KNEE = 3.0  # beyond this many spreads, one metric adds only by the square root
SMOOTHING = 0.3
DRIFT_RATE = 0.15

# Limits: the least for each sign of trouble, and its multiple of that sign's recent peaks
BROAD_FLOOR = 3.0
BROAD_GAIN = 3.0
SUDDEN_FLOOR = 5.0
SUDDEN_GAIN = 3.15
LONE_FLOOR = 6.5
LONE_GAIN = 2.5
DRIFT_FLOOR = 3.5
DRIFT_GAIN = 3.5
SPIKIEST = 3.0
MISFIT = 3.0
NOISE = 0.2
SHAPE = 1.0
QUANTUM = 0.25
CENTRE_RATE = 3.0
OUTER = 0.75
STALE_ROWS = 30.0
SUSPECT = 0.5
CREEPING = 0.5
TRIM = 1.0
TRIM2 = 1.0
HOP = 3.0
JITTER = 0.3  # hours by which a day may run early or late
FOLLOW = 1.2
PEAK_MEMORY = 86400.0
PEAK_ROWS = 288.0
PEAK_CLIP = 1.2  # as a multiple of the limit
PEAK_LESSONS = 20.0  # the rows of one excursion that may raise limits
FOLD = 0.6  # the weight in the score of the one worst metric

# Excursions
QUIET_ROWS = 9
RECURRENCES = 5.0  # at the same time of day
UNPUNCTUAL = 0.6  # what a return at any other time counts, if it comes soon
LIKENESS = 0.35  # how far two peaks may differ, as a share of their size
