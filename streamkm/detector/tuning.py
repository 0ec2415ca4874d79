"""The constants of the method, which docs/detection.md explains. One set serves all data.

A *spread* is the root mean square of a metric's residuals.
"""

HOUR, DAY = 3600.0, 86400.0

# Warm-up, in rows
UNSEEN = 3  # a model takes no memory before this many have passed
FIRST_FIT = 48
SETTLED = 100  # from here on, limits are learned
WARM = 200
CAUTION = 40.0  # limits are wider by this, over the number of rows

# Forgetting
MEMORY = 7 * DAY
FEWEST_ROWS = 2000.0  # that the memory spans, however long the step
MOST_ROWS = 1e6  # beyond which float32 could not resolve an update
YOUTH = 1.5 * DAY  # until then a model has no season, and expects metrics to wander
ABSENCE = DAY  # after which a metric leaves its model
FARTHEST = 1e18  # in a metric's first units, where values are cut off; one that stays there counts as absent
WINSOR = 5.0  # no residual teaches more than one of this many spreads
CENTRE_RATE = 3.0  # how much faster than the mean a metric's centre follows it

# K-means
FITTED = 12.0  # the most clusters that a refit seeks
REFIT_ROWS = 512.0
RATE_FLOOR = 0.001
REGULAR = 4  # visits after which a refit keeps a cluster that the sample has lost
NOISE = 0.2  # clusters are found in units of a metric's noise, but at least this share of its deviation
HOP = 3.0  # space is empty where squared distances are this many times the usual
NIGHT, DAWN = 5 * HOUR, HOUR / 4  # in a model younger than the first, a refit waits at most the second

# The season
PROFILE_RATE = 0.4  # a day
OFFSET_TIME = 6 * HOUR
SKILL = 0.8  # it counts where it leaves less than this share of a metric's deviation
FOLLOW = 1.2  # and the offset counts where it fits this much better
JITTER = 0.3  # hours by which a day may run early or late

# Changes
LEVEL_RATE = 0.3  # a row
STALE_ROWS = 30.0  # after which a change from the level before an excursion counts half
RANGE = 0.1  # the part that a metric's variance has in the scale of its changes
WILDEST = 300.0  # times that scale, the most that one row teaches it

# The least that a spread may be, as a share of...
RESOLUTION = 0.03  # the metric's deviation
SPARSE = 0.07  # its typical outlier
QUANTUM = 0.25  # its least step
OUTER = 0.75  # its noise, in the tails of its distribution

# The distance
SHRINKAGE = 0.1  # of correlations
KNEE = 3.0  # beyond this many spreads, one metric adds only by the square root
SUDDEN_KNEE = 10.0
MISFIT = 3.0  # the most tail that poor fit alone may claim
SEASON_WEIGHT = 1.4  # of the 2 that it shares with the centroid
RISE, FALL = 0.5, 0.15  # how far the score follows a row
DRIFT_RATE = 0.15
FOLD = 0.6  # a metric at its own limit lifts the score to this share of the broad limit

# Limits: the least for each sign of trouble, and its multiple of that sign's recent peaks
BROAD_FLOOR, BROAD_GAIN = 3.0, 3.0
SUDDEN_FLOOR, SUDDEN_GAIN = 5.0, 3.25
LONE_FLOOR, LONE_GAIN = 6.5, 2.5
DRIFT_FLOOR, DRIFT_GAIN = 3.5, 3.5
SPIKIEST = 3.0  # the most that peaks count for, as a multiple of the mean
PEAK_ROWS = 288.0  # peaks are remembered for a day, and at least this long
PEAK_CLIP = 1.2  # no peak counts for more than this multiple of the limit
PEAK_LESSONS = 20.0  # the rows of one excursion that may raise limits
SUSPECT = 0.5  # at this share of a limit, patterns are consulted and a creeping metric delays refits

# Excursions
QUIET_ROWS = 9
RECURRENCES = 5.0  # at the same time of day
UNPUNCTUAL = 0.8  # what a return at any other time counts, if it comes soon
LIKENESS = 0.35  # how far two peaks may differ, as a share of their size
