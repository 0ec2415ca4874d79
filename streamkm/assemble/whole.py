"""Whole vectors, which keep their own times and come out at once."""

from typing import NamedTuple

import numpy as np

from streamkm.arrays import Bools, Codes, Floats, Ints
from streamkm.assemble.catalog import LEVEL, SKIPPED
from streamkm.assemble.clocks import advance, paced, set_back
from streamkm.assemble.tracks import LATE, Book, expire, is_cramped, note, observe, place_of, restart
from streamkm.jit import lean_kernel

# Levels are tracked only to see whether they keep rising. A few rows in a row now and then show that, and
# show the noise that rows far apart would hide. Each stands for STRIDE.
CYCLE, WATCHED, STRIDE = 64, 4, 10.0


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


@lean_kernel
def convert(book: Book, batch: Batch, first: int, timely: Bools, rates: Floats) -> int:
    """Mark the timely rows and put their counters' rates into `rates`, which is empty if there are none.

    Start at row `first`, and give the row at which the tracks ran out of room, or the number of rows.
    """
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
        watched = entity.rows % CYCLE >= CYCLE - WATCHED
        if not watched and not len(rates):
            continue

        for cell in range(batch.start[row], batch.start[row + 1]):
            series, value = batch.series[batch.metric[cell]], batch.value[cell]
            treatment = entries[series].treatment
            if treatment == SKIPPED or (treatment == LEVEL and not watched) or np.isnan(value):
                continue
            place, rate = place_of(book, slot, series), np.nan
            if place >= 0:
                track = tracks[place]
                if time > track.time:
                    stride = STRIDE if treatment == LEVEL else 1.0
                    note(entries[series], observe(track, time, value, time, entity.step, stride), book.tally)
                rate = track.amount / track.weight
            if treatment != LEVEL:
                rates[cell] = rate if np.isfinite(rate) else np.nan
        if watched:
            expire(tracks, book.tracks.spans[slot], time)
    return len(batch.time)
