"""Holding each entity's samples for the wait, and passing them to its buckets in time order."""

from typing import Any, NamedTuple

import numpy as np

from streamkm.arrays import Ints
from streamkm.assemble.buckets import MINUTE, Output, Timing, begins_next, close, has_ended
from streamkm.assemble.catalog import SKIPPED
from streamkm.assemble.clocks import advance, far, set_back
from streamkm.assemble.lists import Arena, U, fetch_ahead, reserve
from streamkm.assemble.tracks import (
    DUPLICATE,
    EXCLUDED,
    LATE,
    WRONG_CLOCK,
    Book,
    find,
    is_cramped,
    note,
    observe,
    place_of,
    restart,
)
from streamkm.assemble.whole import Batch
from streamkm.jit import lean_kernel

MOST_HELD = 100_000  # samples of one entity; past this, its oldest wait no longer

SAMPLE = np.dtype([("time", "f8"), ("value", "f8"), ("series", "i4"), ("backfill", "i4")])


class Place(NamedTuple):
    """How far `join` has come."""

    item: int
    horizon: float = np.nan  # if the item has been taken in: up to when its entity's samples are released


@lean_kernel
def join(
    book: Book,
    held: Arena,
    timing: Timing,
    batch: Batch,
    idle: Ints,
    now: float,
    output: Output,
    place: Place,
) -> Place:
    """Take in the batch's rows and then flush the `idle` slots, going on from `place` in the two.

    Stop at their end, or where the tracks, the held samples or the output run out of room.
    """
    rows, (item, horizon) = len(batch.time), place
    while item < rows + len(idle) and not is_cramped(book.tracks, book.max_series):
        slot: int = int(batch.entity[item]) if item < rows else idle[item - rows]
        entity, span = book.entities[slot], book.tracks.spans[slot]
        if item >= rows:  # while an entity is quiet, its time runs on with the wall clock
            horizon = entity.high + (now - entity.heard) - timing.wait
        elif np.isnan(horizon):
            if _lacks_room(held, slot, batch, item):
                break
            if item + 2 < rows and batch.entity[item + 2] != batch.entity[item + 1]:
                fetch_ahead(book.tracks.items, book.tracks.spans[batch.entity[item + 2]])
                fetch_ahead(held.items, held.spans[batch.entity[item + 2]])
            horizon = -np.inf
            if _admits(book, held, timing, slot, batch, item):
                entity.heard, went_back = now, batch.time[item] < entity.horizon
                horizon = np.inf if went_back else _hold(entity, held, timing, slot, batch, item)
        while horizon > entity.horizon and _fill(book, held, timing, slot, horizon):
            vectors, values = output.used[0] + 1, output.used[1] + span.stop - span.start
            if vectors > len(output.vectors) or values > len(output.values):
                return Place(item, horizon)
            close(slot, entity, timing, book.tracks.items, span, output)
        if item < rows and horizon == np.inf:
            restart(book, slot, batch.time[item])  # and the row is taken again
        else:
            item += 1
        horizon = np.nan
    return Place(item, horizon)


@lean_kernel
def _wait(entity: Any, timing: Timing) -> float:
    return float(max(timing.wait, timing.patience * (entity.step or entity.gap or MINUTE)))


@lean_kernel
def _lacks_room(held: Arena, slot: int, batch: Batch, row: int) -> bool:
    size = held.spans[slot].stop - held.spans[slot].start + batch.start[row + 1] - batch.start[row]
    return bool(held.used[0] + 2 * size > len(held.items))


@lean_kernel
def _admits(book: Book, held: Arena, timing: Timing, slot: int, batch: Batch, row: int) -> bool:
    """Whether a row is timely, or shows that its entity's clock was wrong."""
    entity, span, time = book.entities[slot], held.spans[slot], batch.time[row]
    if time >= max(entity.horizon, entity.high - _wait(entity, timing)):
        return True
    if not set_back(entity, time):
        book.tally[LATE] += batch.start[row + 1] - batch.start[row]
        return False
    if time >= entity.horizon:  # the leap ahead reached no bucket, and can be undone without a trace
        while span.stop > span.start and held.items[span.stop - 1].time - time > far(entity.step):
            span.stop -= 1
            book.tally[WRONG_CLOCK] += 1
        entity.high = max(time, held.items[span.stop - 1].time) if span.stop > span.start else time
        entity.since = -np.inf
    return True


@lean_kernel
def _hold(entity: Any, held: Arena, timing: Timing, slot: int, batch: Batch, row: int) -> float:
    """Sort a row's samples in among its entity's, and give the time before which none need wait longer."""
    samples, span = held.items, held.spans[slot]
    time, first, count = batch.time[row], batch.start[row], batch.start[row + 1] - batch.start[row]
    reserve(samples, span, held.used, count)
    place = span.stop
    while place > span.start and samples[U(place - 1)].time > time:
        place -= 1
        samples[U(place + count)] = samples[U(place)]
    for cell in range(count):
        sample = samples[U(place + cell)]
        sample.time, sample.backfill = time, batch.backfill[row]
        sample.series = batch.series[U(batch.metric[U(first + cell)])]
        sample.value = batch.value[U(first + cell)]
    span.stop += count

    before = entity.high
    advance(entity, time)
    if before > -np.inf:
        entity.gap = min(max(entity.gap, time - before), MINUTE)
    wait = _wait(entity, timing)
    entity.model = batch.model[row]
    horizon: float = entity.high - wait
    if horizon < entity.since:  # a leap ahead counts once the new clock has run a while, or leaps again
        horizon = before - wait if before < entity.since else entity.horizon
    if span.stop - span.start > MOST_HELD:
        horizon = max(horizon, np.nextafter(samples[U(span.stop - MOST_HELD)].time, np.inf))
    return horizon


@lean_kernel
def _fill(book: Book, held: Arena, timing: Timing, slot: int, horizon: float) -> bool:
    """Put the samples before `horizon` into the open bucket. Stop early, and say so, if it must close first.

    Samples with equal times stay together.
    """
    entity, span, samples = book.entities[slot], held.spans[slot], held.items
    tracks, own = book.tracks.items, book.tracks.spans[slot]
    entity.step = timing.interval or entity.step
    while span.start < span.stop and samples[U(span.start)].time < horizon:
        time, stop = samples[U(span.start)].time, span.start
        is_open = not np.isnan(entity.opened)
        if is_open and has_ended(entity, timing, tracks, own, time):
            return True
        while stop < span.stop and samples[U(stop)].time == time:
            place = find(tracks, own, book.entries, samples[U(stop)].series) if is_open else -1
            if place >= 0 and begins_next(entity, timing, tracks[place], time):
                return True
            stop += 1
        for item in range(span.start, stop):
            _add(book, slot, samples[U(item)])
        span.start = stop
    if not np.isnan(entity.opened) and has_ended(entity, timing, tracks, own, horizon):
        return True
    # A pause in delivery closes buckets, but makes no newer sample late.
    entity.horizon = max(
        entity.horizon, horizon if horizon <= entity.high else np.nextafter(entity.high, np.inf)
    )
    return False


@lean_kernel
def _add(book: Book, slot: int, sample: Any) -> None:
    entity, entry = book.entities[slot], book.entries[U(sample.series)]
    if entry.treatment == SKIPPED:
        book.tally[EXCLUDED] += 1
        return
    place = -1 if np.isnan(sample.value) else place_of(book, slot, sample.series)
    if place < 0:
        return
    track = book.tracks.items[U(place)]
    if track.time == sample.time:
        book.tally[DUPLICATE] += 1
        return
    if np.isnan(entity.opened):
        entity.opened, entity.backfill = sample.time, True
    entity.latest, entity.lacking = sample.time, False
    entity.backfill &= sample.backfill
    note(entry, observe(track, sample.time, sample.value, entity.opened, entity.step), book.tally)
