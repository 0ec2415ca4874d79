"""The loop over rows: score each, then learn from it."""

from typing import NamedTuple

import numpy as np

from streamkm.arrays import Bools, Codes, Floats, Ints
from streamkm.detector.excursions import extend, settle
from streamkm.detector.excuses import excuse
from streamkm.detector.intake import Cells, locate, read, write
from streamkm.detector.layout import ALL_HOURS, BROAD, DRIFT, RECURRING, REJECTED, Record, Records
from streamkm.detector.learn import learn, tally
from streamkm.detector.limits import adapt, excess, limits, verdict
from streamkm.detector.patterns import match
from streamkm.detector.signs import Reading, Signs, measure
from streamkm.detector.trails import arrive, follow
from streamkm.detector.tuning import SUSPECT, UNSEEN
from streamkm.jit import kernel, lean_kernel
from streamkm.records import Scores

DONE, ADMIT, REFIT = range(3)
"""Why the loop stopped: at the end, before a row that needs room, or after a row whose model is due."""

_STILL_ROWS = 128


class Batch(NamedTuple):
    model: Codes
    entity: Codes
    time: Floats
    learn: Bools
    order: Ints  # in which the rows take their turns


class State(NamedTuple):
    models: Records
    blocks: Records
    block_runs: Ints
    entities: Records
    trails: Records
    trail_runs: Ints


class Policy(NamedTuple):
    scale: float  # of the automatic threshold
    fixed: float  # the threshold, or 0
    lasting: float
    max_metrics: int
    ruled: bool
    rules: Records


class Subject(NamedTuple):
    """One entity and its model."""

    model: Record
    blocks: Records
    entity: Record
    trails: Records


@kernel
def by_slot(slots: Codes, count: int) -> Ints:
    """A stable order of rows by slot, so that a model is fetched from memory once a batch, not once a row."""
    starts, order = np.zeros(count + 1, np.int32), np.empty(len(slots), np.int64)
    for slot in slots:
        starts[slot + 1] += 1
    for slot in range(count):
        starts[slot + 1] += starts[slot]
    for row, slot in enumerate(slots):
        order[starts[slot]] = row
        starts[slot] += 1
    return order


@lean_kernel
def run(
    state: State, policy: Policy, batch: Batch, cells: Cells, scratch: Records, scores: Scores, first: int
) -> tuple[int, int, int]:
    """Go on from turn `first`. Return why it stopped, the next turn, and how many values found no room."""
    left_out, rows = 0, scratch[0]
    for turn in range(first, len(batch.order)):
        at = batch.order[turn]
        slot, own = batch.model[at], batch.entity[at]
        model, entity = state.models[slot], state.entities[own]
        if model.rows < UNSEEN:
            model.rows += 1
            continue
        blocks = state.blocks[state.block_runs[slot, 0] : state.block_runs[slot, 1]]
        trails = state.trails[state.trail_runs[own, 0] : state.trail_runs[own, 1]]
        strangers = locate(cells, at, blocks, rows)
        if len(trails) < len(blocks) or (strangers > 0 and model.width < policy.max_metrics):
            return ADMIT, turn, left_out
        left_out += strangers
        for b in range(len(blocks)):
            read(cells.value, blocks[b], trails[b], rows[b], batch.learn[at])
        arrive(entity, trails, batch.time[at])
        if len(blocks) and _take(
            Subject(model, blocks, entity, trails), policy, scratch, scores, at, batch.learn[at]
        ):
            return REFIT, turn + 1, left_out
    return DONE, len(batch.order), left_out


@lean_kernel
def _take(subject: Subject, policy: Policy, scratch: Records, scores: Scores, at: int, heeded: bool) -> bool:
    """Score a row and learn from it, and tell whether its model is due for a refit."""
    model, blocks, entity, trails = subject
    rows, shown, pattern = scratch[0], scratch[0], -1
    reading = told = measure(model, blocks, entity, trails, rows, entity.time)
    bounds = limits(model, entity, reading.width)
    suspect = excess(reading.signs, bounds) > SUSPECT
    if suspect:
        pattern = match(model, blocks, rows, entity.time, RECURRING)
    if (policy.ruled or pattern >= 0) and excuse(model, blocks, rows, scratch[1], policy.rules, pattern):
        shown = scratch[1]
        told = measure(model, blocks, entity, trails, shown, entity.time)
        # What is excused is learned like any other value, unless it would mislead the model.
        if suspect:
            reading, rows = told, rows if pattern >= 0 and model.hours[pattern] == ALL_HOURS else shown
    rejected = pattern >= 0 and model.standing[pattern] == REJECTED
    if told.warm:
        _report(scores, at, policy, told, bounds, rejected)
        scores.mode[at] = model.pattern_ids[pattern] if pattern >= 0 else model.ids[told.cluster]
        write(blocks, shown, scores.expected, scores.share, scores.anomalous[at])

    worst = excess(reading.signs, bounds) if reading.warm else 0.0
    flagged = worst > 1 or rejected
    entity.score = min(reading.signs[BROAD], 1.5 * bounds[BROAD])  # so that the flags end with the outage
    entity.stale = entity.stale + 1 if flagged else 0
    if rejected or not heeded:
        entity.flagged = 0
    else:
        extend(blocks, entity, trails, rows, worst, bounds)
        learn(model, blocks, entity, trails, rows, reading.cluster, pattern)
        adapt(model, reading.signs, bounds, entity.flagged)
    if heeded:
        tally(model, reading.cluster, pattern, reading.squared, flagged)
    for b in range(len(blocks)):
        follow(blocks[b], entity, trails[b], rows[b], shown[b] if suspect else rows[b], not flagged)
    if entity.flagged:
        scores.new_normal[at] = settle(model, blocks, entity, trails, policy.lasting)
    if heeded and reading.warm and reading.creep > SUSPECT * bounds[DRIFT]:
        # A refit would learn the leak. It waits until the metric has long been still, but not for ever.
        model.due = max(model.due, min(model.rows + _STILL_ROWS, model.deadline))
    return bool(heeded and model.rows >= model.due)


@lean_kernel
def _report(scores: Scores, at: int, policy: Policy, reading: Reading, bounds: Signs, rejected: bool) -> None:
    distance = np.sqrt(reading.squared)
    score, threshold = verdict(reading.signs, bounds, rejected)
    score, threshold = (distance, policy.fixed) if policy.fixed else (score, policy.scale * threshold)
    scores.score[at], scores.threshold[at], scores.distance[at] = score, threshold, distance
    scores.anomalous[at] = score > threshold
