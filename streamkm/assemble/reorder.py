"""Holding each entity's samples for the wait, and passing them to its buckets in time order."""

from typing import Any

import numpy as np

from streamkm.arrays import Ints
from streamkm.assemble.buckets import Output, Timing, begins_next, close, has_ended, width
from streamkm.assemble.catalog import SKIPPED
from streamkm.assemble.clocks import advance, far, set_back
from streamkm.assemble.lists import Arena, reserve
from streamkm.assemble.tracks import (
    DUPLICATE,
    EXCLUDED,
    LATE,
    WRONG_CLOCK,
    Book,
    find,
    insert,
    is_cramped,
    note,
    observe,
    restart,
)
from streamkm.assemble.whole import Batch
from streamkm.jit import kernel

MOST_HELD = 100_000  # samples of one entity; past this, its oldest wait no longer

SAMPLE = np.dtype([("time", "f8"), ("value", "f8"), ("series", "i4"), ("backfill", "?")], align=True)


@kernel
def join(
    book: Book, held: Arena, timing: Timing, batch: Batch, first: int, now: float, idle: Ints
) -> tuple[int, Any, Any]:
    """Take in the batch's rows and then flush the `idle` slots, starting at item `first` of the two.

    Give the item at which room ran out, or their number, and the `Output` so far as two arrays.
    """
    output = Output([(0.0, 0.0, 0.0, 0.0, 0.0)], [(0.0, 0.0)])  # Numba types a list by its first item
    output.rows.clear()
    output.cells.clear()
    samples, rows, item = held.items, len(batch.time), first
    while item < rows + len(idle) and not is_cramped(book.tracks, book.max_series):
        slot = np.int64(batch.entity[item]) if item < rows else idle[item - rows]
        entity, span = book.entities[slot], held.spans[slot]
        if item >= rows:
            # While an entity is quiet, its time runs on with the wall clock.
            release(book, held, timing, slot, entity.high + (now - entity.heard) - timing.wait, output)
            item += 1
            continue

        time, count = batch.time[item], batch.start[item + 1] - batch.start[item]
        if held.used[0] + 2 * (span.stop - span.start + count) > len(samples):
            break
        wait = max(timing.wait, timing.patience * width(entity))
        if time < max(entity.horizon, entity.high - wait):
            if not set_back(entity, time):
                book.tally[LATE] += count
                item += 1
                continue
            turn_back(book, held, timing, slot, time, output)

        if span.stop + count > span.limit:
            reserve(samples, span, held.used, count)
        place = span.stop
        while place > span.start and samples[place - 1].time > time:
            place -= 1
        for later in range(span.stop - 1, place - 1, -1):
            samples[later + count] = samples[later]
        for cell in range(count):
            sample, source = samples[place + cell], batch.start[item] + cell
            sample.time, sample.backfill = time, batch.backfill[item]
            sample.series, sample.value = batch.series[batch.metric[source]], batch.value[source]
        span.stop += count

        before = entity.high
        advance(entity, time)
        entity.model, entity.heard = batch.model[item], now
        horizon = entity.high - wait
        if horizon < entity.since:  # a leap ahead counts once the new clock has run a while, or leaps again
            horizon = before - wait if before < entity.since else entity.horizon
        if span.stop - span.start > MOST_HELD:
            horizon = max(horizon, np.nextafter(samples[span.stop - MOST_HELD].time, np.inf))
        if horizon > entity.horizon:
            release(book, held, timing, slot, horizon, output)
        item += 1

    vectors, cells = np.empty((5, len(output.rows))), np.empty((2, len(output.cells)))
    for row, fields in enumerate(output.rows):
        for field in range(5):
            vectors[field, row] = fields[field]
    for cell, (series, value) in enumerate(output.cells):
        cells[0, cell], cells[1, cell] = series, value
    return item, vectors, cells


@kernel
def turn_back(book: Book, held: Arena, timing: Timing, slot: int, time: float, output: Output) -> None:
    """Follow an entity's clock back to `time`."""
    entity, span = book.entities[slot], held.spans[slot]
    if time < entity.horizon:
        release(book, held, timing, slot, np.inf, output)
        restart(book, slot, time)
        return
    # The leap reached no bucket, and can be undone without a trace.
    while span.stop > span.start and held.items[span.stop - 1].time - time > far(entity.step):
        span.stop -= 1
        book.tally[WRONG_CLOCK] += 1
    entity.high = max(time, held.items[span.stop - 1].time) if span.stop > span.start else time
    entity.since = -np.inf


@kernel
def release(book: Book, held: Arena, timing: Timing, slot: int, horizon: float, output: Output) -> None:
    """Put the samples before `horizon` into buckets. Those with equal times stay together."""
    entity, span, samples = book.entities[slot], held.spans[slot], held.items
    tracks, own, entries = book.tracks.items, book.tracks.spans[slot], book.entries
    entity.step = timing.interval or entity.step
    while True:
        stop, time = span.start, horizon
        if span.start < span.stop and samples[span.start].time < horizon:
            time = samples[span.start].time
            while stop < span.stop and samples[stop].time == time:
                stop += 1
        if not np.isnan(entity.opened):
            ended = has_ended(entity, timing, tracks, own, time)
            for item in range(span.start, stop):
                if ended:
                    break
                place = find(tracks, own, entries, np.int64(samples[item].series))
                ended = place >= 0 and begins_next(entity, timing, tracks[place], time)
            if ended:
                close(slot, entity, timing, tracks, own, output)
        if stop == span.start:
            break

        for item in range(span.start, stop):
            sample = samples[item]
            series = np.int64(sample.series)
            if entries[series].treatment == SKIPPED:
                book.tally[EXCLUDED] += 1
                continue
            if np.isnan(sample.value):
                continue
            place = find(tracks, own, entries, series)
            if place < 0:
                place = insert(book, slot, series, place)
            if place < 0:
                continue
            if tracks[place].time == time:
                book.tally[DUPLICATE] += 1
                continue
            if np.isnan(entity.opened):
                entity.opened, entity.backfill = time, True
            entity.latest, entity.lacking = time, False
            entity.backfill &= sample.backfill
            finding = observe(tracks[place], time, sample.value, entity.opened, entity.step, np.int64(1))
            note(entries[series], finding, book.tally)
        span.start = stop
    # A pause in delivery closes buckets, but makes no newer sample late.
    entity.horizon = max(entity.horizon, min(horizon, np.nextafter(entity.high, np.inf)))
