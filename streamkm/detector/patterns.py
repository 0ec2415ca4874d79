"""Excursions that a model remembers, each as a box around the metrics that took part."""

import numpy as np

from streamkm.detector.layout import (
    ACCEPTED,
    ALL_HOURS,
    CHANGE,
    DAY_HOURS,
    MODE,
    PATTERNS,
    RECURRING,
    SEEN,
    Record,
    Records,
)
from streamkm.detector.tuning import DAY, HOUR, KNEE, LIKENESS, RECURRENCES, UNPUNCTUAL
from streamkm.jit import lean_kernel
from streamkm.simd import Lanes, clip, fill, known, largest, least, load, most, store, where

_FREQUENT_ROWS = 500
_IN_USE = 1e-7  # the share of rows that is left of a short job after a week


@lean_kernel
def hour_bit(time: float) -> int:
    return 1 << int(time / HOUR) % DAY_HOURS


@lean_kernel
def holds(blocks: Records, rows: Records, pattern: int) -> bool:
    outside = bounded = fill(0)
    for b in range(len(blocks)):
        value, low = load(rows[b].value), load(blocks[b].low[pattern])
        bounded += known(low)
        outside += known(low) - (low <= value) * (value <= load(blocks[b].high[pattern]))
    return bool(largest(bounded) and not largest(outside))


@lean_kernel
def match(model: Record, blocks: Records, rows: Records, time: float, lowest: int) -> int:
    """The pattern of highest standing, and at least `lowest`, that holds the row; or -1."""
    best = -1
    for pattern in range(PATTERNS):
        at_home = model.hours[pattern] & hour_bit(time)
        if model.standing[pattern] >= lowest and at_home and holds(blocks, rows, pattern):
            best, lowest = pattern, model.standing[pattern] + 1
    return best


@lean_kernel
def add(model: Record, blocks: Records, trails: Records, standing: int, time: float) -> int:
    """Remember an excursion in place of the least deserving pattern; -1 if operators have taught them all."""
    place, lowest = -1, np.inf
    for pattern in range(PATTERNS):
        days = 0 if model.shares[pattern] > _IN_USE else abs(time - model.latest[pattern]) / DAY
        merit = model.standing[pattern] * (1 + model.occurrences[pattern]) / (1 + days)
        if model.standing[pattern] < ACCEPTED and merit < lowest:
            place, lowest = pattern, merit
    if place < 0:
        return -1
    model.standing[place], model.hours[place], model.latest[place] = standing, ALL_HOURS, time
    model.occurrences[place], model.shares[place], model.pattern_ids[place] = 1, 0, 0
    size = 0.0
    for b in range(len(blocks)):
        size = max(size, largest(most(abs(load(trails[b].gap)) / _noise(blocks[b]), 0)))
    for b in range(len(blocks)):
        block, trail = blocks[b], trails[b]
        low, high = _box(block, trail)
        involved = abs(load(trail.gap)) / _noise(block) >= min(KNEE + 0.5, size / 2)
        store(block.peak[place], load(trail.peak))
        store(block.low[place], where(involved, low, np.nan))
        store(block.high[place], where(involved, high, np.nan))
    return place


@lean_kernel
def recur(model: Record, blocks: Records, entity: Record, trails: Records) -> bool:
    """Count an excursion that has ended, and tell whether its like has now come often enough to be normal."""
    pattern = _likest(model, blocks, trails, entity.hours)
    hours = entity.hours | entity.hours << 1 | entity.hours >> 1
    hours = (hours | hours >> DAY_HOURS | (entity.hours & 1) << DAY_HOURS - 1) & ALL_HOURS
    if pattern < 0:
        pattern = add(model, blocks, trails, SEEN, entity.start)
        if pattern >= 0:
            model.hours[pattern] = hours
        return False
    since = abs(entity.start - model.latest[pattern])
    if since < 0.8 * HOUR:  # the same trouble flaring up again, or in another entity
        return False
    punctual = since > DAY / 2 and abs((since + DAY / 2) % DAY - DAY / 2) <= HOUR
    model.hours[pattern] = model.hours[pattern] | hours if punctual else ALL_HOURS
    frequent = since < max(DAY / 2, _FREQUENT_ROWS * model.step)
    model.occurrences[pattern] += 1 if punctual else UNPUNCTUAL if frequent else 0
    model.latest[pattern] = entity.start
    for b in range(len(blocks)):
        block, trail = blocks[b], trails[b]
        low, high = _box(block, trail)
        # A metric that took no part this time was there by chance before.
        involved = abs(load(trail.gap)) > 2 * _noise(block)
        store(block.low[pattern], where(involved, least(low, load(block.low[pattern])), np.nan))
        store(block.high[pattern], where(involved, most(high, load(block.high[pattern])), np.nan))
    if model.occurrences[pattern] < RECURRENCES:
        return False
    model.standing[pattern] = RECURRING
    identify(model, pattern)
    return True


@lean_kernel
def _noise(block: Record) -> Lanes:
    """The spread around a centroid, and back what the centroids have taken of mere noise."""
    return most(load(block.spread[MODE]), least(load(block.spread[CHANGE]), 2 * load(block.spread[MODE])))


@lean_kernel
def _box(block: Record, trail: Record) -> tuple[Lanes, Lanes]:
    """The excursion's range, with room for noise and for a somewhat other size, but well clear of normal."""
    gap, noise = load(trail.gap), _noise(block)
    margin = KNEE * noise + LIKENESS / 2 * abs(gap)
    low, high = load(trail.low) - margin, load(trail.high) + margin
    edge = load(trail.peak) - gap + clip(gap / 2, (KNEE + 1) * noise)
    return where(gap > 0, most(low, edge), low), where(gap > 0, high, least(high, edge))


@lean_kernel
def identify(model: Record, pattern: int) -> None:
    if not model.pattern_ids[pattern]:
        model.next_id += 1
        model.pattern_ids[pattern] = model.next_id


@lean_kernel
def _likest(model: Record, blocks: Records, trails: Records, hours: int) -> int:
    """The pattern whose peak is most like this excursion's, in the metrics that either involves; or -1."""
    best, closest = -1, LIKENESS
    for pattern in range(PATTERNS):
        apart = size = fill(0)
        for b in range(len(blocks)):
            block, trail = blocks[b], trails[b]
            gap = most(abs(load(trail.gap)) / _noise(block), 0)
            difference = abs(load(trail.peak) - load(block.peak[pattern])) / _noise(block)
            size = most(size, gap)
            apart = most(
                apart, where(known(load(block.low[pattern])), least(difference, np.inf), gap) - KNEE / 2
            )
        at_home = model.standing[pattern] == RECURRING and model.hours[pattern] & hours != 0
        if (model.standing[pattern] == SEEN or at_home) and largest(apart) < closest * largest(size):
            best, closest = pattern, largest(apart) / largest(size)
    return best
