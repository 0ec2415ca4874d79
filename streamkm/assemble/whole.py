"""Whole vectors, which keep their own times and come out at once."""

from typing import NamedTuple

import numpy as np

from streamkm.arrays import Bools, Bytes, Codes, Floats, Ints
from streamkm.assemble.catalog import PRESUMED, REVEALED, SKIPPED
from streamkm.assemble.clocks import advance, paced, set_back
from streamkm.assemble.tracks import CLIMB, LATE, Book, expire, is_cramped, note, observe, place_of, restart
from streamkm.jit import lean_kernel

# Levels are tracked only to see whether they keep rising. A few rows in a row now and then show that, and
# show the noise that rows far apart would hide. While one is climbing every row is watched, and SUSPECT
# rises are enough for one that may yet be a counter.
CYCLE, WATCHED, SUSPECT = 64, 4, 6


class Batch(NamedTuple):
    """`Samples`, as kernels see them."""

    entity: Codes
    model: Codes
    time: Floats
    backfill: Bools
    start: Ints
    metric: Codes
    value: Floats
    series: Codes  # the catalog's code for each code of `metric`


class Converted(NamedTuple):
    timely: Bools  # by row
    treatments: Bytes  # by value: 0 unless it is replaced
    rates: Floats  # by value: what replaces it


@lean_kernel
def convert(book: Book, batch: Batch, first: int, levels_only: bool, out: Converted) -> int:
    """Start at row `first`, and give the row at which the tracks ran out of room, or the number of rows."""
    timely, treatments, rates = out
    tracks, entries = book.tracks.items, book.entries
    for row in range(first, len(batch.time)):
        if is_cramped(book.tracks, book.max_series):
            return row
        slot, time = batch.entity[row], batch.time[row]
        entity = book.entities[slot]
        timely[row] = time >= entity.high or set_back(entity, time)
        if not timely[row]:
            book.tally[LATE] += batch.start[row + 1] - batch.start[row]
            continue
        if time < entity.high:
            restart(book, slot, time)
        gap = time - entity.high
        advance(entity, time)
        if 0 < gap < np.inf:
            entity.step, entity.gap = paced(entity.step, entity.gap, gap), gap
        entity.rows += 1
        watched = entity.climbing or entity.rows % CYCLE >= CYCLE - WATCHED
        if levels_only and not watched:
            continue

        for cell in range(batch.start[row], batch.start[row + 1]):
            series, value = batch.series[batch.metric[cell]], batch.value[cell]
            treatment = entries[series].treatment
            if treatment == SKIPPED or (treatment <= PRESUMED and not watched) or np.isnan(value):
                continue
            place, rate = place_of(book, slot, series), np.nan
            if place >= 0:
                track = tracks[place]
                if time > track.time:
                    note(entries[series], observe(track, time, value, time, entity.step), book.tally)
                treatment, rate = track.treatment, track.amount / track.weight
            if treatment > PRESUMED:
                treatments[cell], rates[cell] = treatment, rate if np.isfinite(rate) else np.nan
        if watched:
            span, entity.climbing = book.tracks.spans[slot], False
            expire(tracks, span, time)
            for place in range(span.start, span.stop):
                treatment, rises = tracks[place].treatment, tracks[place].rises
                enough = SUSPECT if treatment == PRESUMED else CLIMB
                entity.climbing |= treatment == REVEALED or (treatment <= PRESUMED and rises >= enough)
    return len(batch.time)
