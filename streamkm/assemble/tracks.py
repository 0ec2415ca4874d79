"""What is kept of each series of an entity: its pace, and its level or rate."""

from typing import Any, NamedTuple

import numpy as np

from streamkm.arrays import Ints
from streamkm.assemble.catalog import DELTA, FALLING, GUESSED, LEVEL, RISING, TOTAL
from streamkm.assemble.clocks import far, paced
from streamkm.assemble.lists import Arena, Records, reserve
from streamkm.jit import lean_kernel

RISES = 400  # samples without a fall after which a level is reported as rising
TRIAL, FALLS = 32, 4  # a guessed counter that falls this often in its first samples is a level
FORGOTTEN = 3600.0  # seconds of absence after which a series gives up its place

TRACK = np.dtype(
    [
        ("series", "i4"),
        ("treatment", "u1"),
        ("seen", "u1"),  # samples, up to TRIAL
        ("moves", "u2"),  # of a level, rises since it last fell; of a guessed counter, falls
        ("time", "f8"),  # of the last sample
        ("last", "f8"),
        ("gap", "f8"),  # between the last two samples
        ("pace", "f8"),  # the usual gap; 0 until it is known
        ("amount", "f8"),  # the value is amount / weight, over the samples of the track's last bucket
        ("weight", "f8"),
    ],
    align=True,
)

# The items of `Book.tally`: first what was dropped, by reason.
REASONS = ("late", "duplicate", "excluded", "series_limit", "wrong_clock", "evicted")
LATE, DUPLICATE, EXCLUDED, SERIES_LIMIT, WRONG_CLOCK, EVICTED, FINDINGS, SET_BACK = range(8)


class Book(NamedTuple):
    """The state that both kinds of assembly work on."""

    entities: Records  # clocks.ENTITY, by slot
    tracks: Arena  # TRACK, in the order of the series' keys
    entries: Records  # catalog.ENTRY, by series
    tally: Ints  # SET_BACK holds 1 + the slot of an entity whose clock was set back
    max_series: int


@lean_kernel
def is_cramped(tracks: Arena, max_series: int) -> bool:
    """Whether one entity's tracks could outgrow the free items, however often they move."""
    return bool(tracks.used[0] + 12 * max_series > len(tracks.items))


@lean_kernel
def find(tracks: Records, span: Any, entries: Records, series: int) -> int:
    """Where a series' track is, or else -1 - where it belongs."""
    entry, low, count = entries[series], span.start, span.stop - span.start
    if entry.rank < count and tracks[low + entry.rank].series == series:
        return int(low + entry.rank)
    while count > 1:
        half = count >> 1
        low += half * (entries[tracks[low + half].series].key <= entry.key)
        count -= half
    if count and tracks[low].series == series:
        entry.rank = low - span.start
        return int(low)
    return int(-1 - low - (count > 0 and entries[tracks[low].series].key < entry.key))


@lean_kernel
def place_of(book: Book, slot: int, series: int) -> int:
    """Where a series' track is, which is started if need be. -1 if the entity has too many."""
    tracks, span = book.tracks.items, book.tracks.spans[slot]
    found = find(tracks, span, book.entries, series)
    if found >= 0:
        return found
    if span.stop - span.start >= book.max_series:
        book.tally[SERIES_LIMIT] += 1
        return -1
    rank = -1 - found - span.start
    reserve(tracks, span, book.tracks.used, 1)
    place: int = span.start + rank
    for item in range(span.stop, place, -1):
        tracks[item] = tracks[item - 1]
    span.stop += 1
    track = tracks[place]
    track.series, track.treatment, track.seen, track.moves = series, book.entries[series].treatment, 0, 0
    track.time, track.last = -np.inf, np.nan
    track.gap = track.pace = track.amount = track.weight = 0.0
    return place


@lean_kernel
def observe(track: Any, time: float, value: float, opened: float, step: float, stride: float) -> int:
    """Add a later sample to the bucket that began at `opened`, and give any finding about the series.

    A level's sample stands for `stride` of them.
    """
    gap, change, finding = time - track.time, value - track.last, 0
    if track.time < opened:
        track.amount = track.weight = 0.0
    if track.treatment == GUESSED and track.seen < TRIAL and change < 0:
        track.moves += 1
        if track.moves >= FALLS:
            track.treatment, finding = LEVEL, FALLING

    if track.treatment == LEVEL:
        track.amount += value
        track.weight += 1
        track.moves = (change >= 0) * min(track.moves + stride * (change > 0), RISES)
        finding |= RISING * (track.moves == RISES)
    elif track.treatment == DELTA and gap < np.inf:
        # A sparse series says nothing while it is zero, so its amount belongs to the last step alone.
        usual = max(track.pace, step)
        track.amount += value
        track.weight += usual if 0 < 1.5 * usual < gap else gap
    elif (
        track.treatment in (TOTAL, GUESSED)
        and change >= 0
        and gap < (far(track.pace) if track.pace else np.inf)
    ):
        track.amount += change
        track.weight += gap

    if gap < np.inf:
        pace = paced(track.pace, track.gap, gap)
        track.pace = min(pace, track.pace) if track.treatment == DELTA and track.pace else pace
        track.gap = gap
    track.time, track.last, track.seen = time, value, min(track.seen + 1, TRIAL)
    return finding


@lean_kernel
def note(entry: Any, finding: int, tally: Ints) -> None:
    if finding & ~entry.found:
        entry.found |= finding
        tally[FINDINGS] += 1


@lean_kernel
def expire(tracks: Records, span: Any, time: float) -> None:
    kept = span.start
    for item in range(span.start, span.stop):
        if time - tracks[item].time <= max(FORGOTTEN, 8 * tracks[item].pace):
            if kept < item:
                tracks[kept] = tracks[item]
            kept += 1
    span.stop = kept


@lean_kernel
def restart(book: Book, slot: int, time: float) -> None:
    """Follow an entity's clock back to `time`. Nothing measured by the other clock carries over."""
    entity, span = book.entities[slot], book.tracks.spans[slot]
    entity.high = entity.since = time
    entity.horizon = -np.inf
    span.stop = span.start
    book.tally[SET_BACK] = 1 + slot
