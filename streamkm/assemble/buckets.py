"""Joining an entity's samples, once they are in time order, into buckets.

A bucket opens with its first sample and takes that time, so no collection round straddles an edge.
"""

from typing import Any, NamedTuple

import numpy as np

from streamkm.arrays import Codes, Floats, Ints, grown
from streamkm.assemble.catalog import DELTA, PRESUMED, REVEALED
from streamkm.assemble.lists import Records, U
from streamkm.assemble.tracks import expire
from streamkm.jit import lean_kernel

MINUTE = 60.0  # the width until one is learned, and the most that a learned bucket averages over
LULL = 5.0  # seconds without a sample that end a bucket in which no series is still due
REACH = 0.9  # the part of a bucket in which a series may first appear; later, it begins the next round

VECTOR = np.dtype(
    [("entity", "i4"), ("model", "i4"), ("time", "f8"), ("stop", "i8"), ("backfill", "?")], align=True
)


class Timing(NamedTuple):
    interval: float  # 0 if it is learned
    wait: float
    patience: float  # in buckets: the least wait in event time
    carry: float


class Output(NamedTuple):
    """Closed buckets. The arrays serve call after call, as fresh memory costs more than filling it."""

    vectors: Records  # VECTOR
    series: Codes  # inverted where REVEALED
    values: Floats
    used: Ints  # vectors, values

    @classmethod
    def empty(cls) -> "Output":
        return cls(np.empty(0, VECTOR), np.empty(0, np.int32), np.empty(0), np.zeros(2, np.int64))

    def with_room(self, values: int) -> "Output":
        """With room for one more vector of this many values."""
        count, size = self.used[0] + 1, self.used[1] + values
        return Output(
            grown(self.vectors, count), grown(self.series, size), grown(self.values, size), self.used
        )


@lean_kernel
def width(entity: Any) -> float:
    return float(entity.step or MINUTE)


@lean_kernel
def repeats_beyond(entity: Any, timing: Timing, time: float, gap: float) -> bool:
    """Whether a series' further sample is nearer to the next round than to the rest of this bucket."""
    return bool(time + gap / 2 >= entity.opened + (timing.interval or min(entity.step, MINUTE)))


@lean_kernel
def begins_next(entity: Any, timing: Timing, track: Any, time: float) -> bool:
    if track.time < entity.opened:
        return bool(time >= entity.opened + REACH * width(entity))
    return repeats_beyond(entity, timing, time, max(time - track.time, track.pace))


@lean_kernel
def has_ended(entity: Any, timing: Timing, tracks: Records, span: Any, time: float) -> bool:
    """Whether the open bucket is over, given that there are no more samples before `time`."""
    if time >= entity.opened + width(entity):
        return True
    if time < entity.latest + LULL or entity.lacking or not entity.step:
        return False
    for item in range(span.start, span.stop):
        track = tracks[U(item)]
        expected = track.time + track.pace
        if track.pace and is_alive(track, entity.opened) and not begins_next(entity, timing, track, expected):
            entity.lacking = True
    return not entity.lacking


@lean_kernel
def is_alive(track: Any, time: float) -> bool:
    """Whether a series has missed no more than two samples."""
    return bool(not track.pace or time - track.time < 2.5 * track.pace)


@lean_kernel
def close(slot: int, entity: Any, timing: Timing, tracks: Records, span: Any, output: Output) -> None:
    """Write the open bucket's vector, for which `output` has room."""
    time, step, size = entity.opened, entity.step, output.used[1]
    in_step = True  # of all tracks; then the step stands and none expires
    for item in range(span.start, span.stop):
        track = tracks[U(item)]
        alive = is_alive(track, time)
        in_step &= alive & (track.pace * 1.1 >= step) & (0 < track.pace <= step * 1.1)
        recent = alive and time - track.time <= timing.carry
        known = track.treatment <= PRESUMED or track.seen > 1
        if (recent and known) or (track.treatment == DELTA and not alive):
            output.series[U(size)] = ~track.series if track.treatment == REVEALED else track.series
            output.values[U(size)] = track.amount / track.weight if alive else 0.0
            size += 1
    vector = output.vectors[output.used[0]]
    vector.entity, vector.model, vector.time = slot, entity.model, time
    vector.backfill, vector.stop = entity.backfill, size
    output.used[0], output.used[1] = output.used[0] + 1, size
    entity.opened = np.nan
    if not in_step:
        entity.step = timing.interval or usual_pace(tracks, span, step, time)
        expire(tracks, span, time)


@lean_kernel
def usual_pace(tracks: Records, span: Any, pace: float, time: float) -> float:
    """The pace at which the median sample comes, to within a tenth, sought from the last answer."""
    while True:
        total = faster = slower = 0.0
        below, above = 0.0, np.inf
        for item in range(span.start, span.stop):
            track = tracks[U(item)]
            if track.pace and is_alive(track, time):
                rate = 1 / track.pace
                total += rate
                if track.pace * 1.1 < pace:
                    faster, below = faster + rate, max(below, track.pace)
                elif track.pace > pace * 1.1:
                    slower, above = slower + rate, min(above, track.pace)
        # The margins lie either side of a half, so that rounding cannot send the search back and forth.
        if faster > 0.499 * total:
            pace = below
        elif slower > 0.502 * total:
            pace = above
        else:
            return pace
