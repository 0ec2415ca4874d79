"""What is kept of each series of an entity: its pace, and its level or rate."""

from typing import Any, NamedTuple

import numpy as np

from streamkm.arrays import Ints
from streamkm.assemble.catalog import DELTA, FALLING, GUESSED, LEVEL, PRESUMED, RESET, REVEALED, RISING
from streamkm.assemble.clocks import far, paced
from streamkm.assemble.lists import Arena, Records, U, reserve
from streamkm.jit import lean_kernel

RISES = 400  # samples without a fall after which a level is reported as rising
CLIMB = 16  # and after which a fall to near zero is a reset
FALLS = 4  # falls after which a series of unknown type is certainly a level
TRIAL = 32  # samples after which a counter by name is believed
FORGOTTEN = 3600.0  # seconds of absence after which a series gives up its place

TRACK = np.dtype(
    [
        ("series", "i4"),
        ("treatment", "u1"),
        ("seen", "u1"),  # samples, up to TRIAL
        ("falls", "u2"),  # while its type is in doubt
        ("rises", "i8"),  # since it last fell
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
    entry, low, count = entries[U(series)], span.start, span.stop - span.start
    if entry.rank < count and tracks[U(low + entry.rank)].series == series:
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
    track.series, track.treatment = series, book.entries[series].treatment
    track.seen = track.falls = track.rises = 0
    track.time, track.last = -np.inf, np.nan
    track.gap = track.pace = track.amount = track.weight = 0.0
    return place


@lean_kernel
def observe(track: Any, time: float, value: float, opened: float, step: float) -> int:
    """Add a later sample to the bucket that began at `opened`, and give any finding about the series."""
    gap, change, treatment = time - track.time, value - track.last, track.treatment
    in_doubt = treatment in (PRESUMED, REVEALED) or (treatment == GUESSED and track.seen < TRIAL)
    finding = _fall(track, value) if in_doubt and change < 0 else 0
    track.rises = (change >= 0) * (track.rises + (change > 0))
    if track.time < opened or (track.treatment > PRESUMED) != (treatment > PRESUMED):
        track.amount = track.weight = 0.0

    if track.treatment <= PRESUMED:
        track.amount += value
        track.weight += 1
        finding |= RISING * (track.rises >= RISES)
    elif track.treatment == DELTA and gap < np.inf:
        # A sparse series says nothing while it is zero, so its amount belongs to the last step alone.
        usual = max(track.pace, step)
        track.amount += value
        track.weight += usual if 0 < 1.5 * usual < gap else gap
    elif change >= 0 and gap < (far(track.pace) if track.pace else np.inf):
        track.amount += change
        track.weight += gap

    if gap < np.inf:
        pace = paced(track.pace, track.gap, gap)
        track.pace = min(pace, track.pace) if track.treatment == DELTA and track.pace else pace
        track.gap = gap
    track.time, track.last, track.seen = time, value, min(track.seen + 1, TRIAL)
    return finding


@lean_kernel
def _fall(track: Any, value: float) -> int:
    """Weigh a fall of a series whose type is in doubt."""
    guessed = track.treatment == GUESSED
    climbed = track.treatment == REVEALED or (not guessed and track.rises >= CLIMB)
    if climbed and 0 <= value < track.last / 4:
        track.treatment, track.falls = REVEALED, 0
        return RESET
    track.falls += 1
    if track.falls < FALLS:
        return 0
    track.treatment = LEVEL
    return FALLING if guessed else 0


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
