"""The loop over rows: score each, then learn from it."""

from typing import NamedTuple

import numpy as np

from streamkm.arrays import Bools, Codes, Floats, Ints
from streamkm.detector.excursions import extend, settle
from streamkm.detector.excuses import excuse
from streamkm.detector.intake import Cells, locate, read, write
from streamkm.detector.layout import ALL_HOURS, BROAD, DRIFT, LONE, RECURRING, REJECTED, Record, Records
from streamkm.detector.learn import (
    cluster,
    follow,
    remember,
    standardise,
    tally,
    tick,
    weigh_swings,
    weigh_tails,
)
from streamkm.detector.limits import Signs, adapt, excess, limits
from streamkm.detector.patterns import match
from streamkm.detector.scaling import rescale, warming
from streamkm.detector.score import Reading, blame, measure
from streamkm.detector.season import note
from streamkm.detector.tuning import DAY, FOLD, UNSEEN, WARM
from streamkm.jit import lean_kernel
from streamkm.records import Scores

DONE, ADMIT, REFIT = range(3)
"""Why the loop stopped: at the end, before a row that needs room, or after a row whose model is due."""

_SUSPECT, _CREEPING = 0.5, 0.55  # shares of a limit


class Batch(NamedTuple):
    model: Codes
    entity: Codes
    time: Floats
    learn: Bools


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


@lean_kernel
def run(
    state: State,
    policy: Policy,
    rules: Records,
    batch: Batch,
    cells: Cells,
    scratch: Records,
    scores: Scores,
    first: int,
) -> tuple[int, int, int]:
    """Go on from row `first`. Return why it stopped, the next row, and how many values found no room."""
    left_out = 0
    for at in range(first, len(batch.time)):
        slot, own, time = batch.model[at], batch.entity[at], batch.time[at]
        model, entity = state.models[slot], state.entities[own]
        if model.rows < UNSEEN:
            model.rows += 1
            continue
        blocks = state.blocks[state.block_runs[slot, 0] : state.block_runs[slot, 1]]
        trails = state.trails[state.trail_runs[own, 0] : state.trail_runs[own, 1]]
        rows, excused = scratch[0], scratch[1]
        strangers = locate(cells, at, blocks, rows)
        if len(trails) < len(blocks) or (strangers > 0 and model.width < policy.max_metrics):
            return ADMIT, at, left_out
        left_out += strangers
        if not len(blocks):
            continue
        for b in range(len(blocks)):
            read(cells.value, blocks[b], trails[b], rows[b], batch.learn[at])
        elapsed, entity.time = min(max(time - entity.time, 0), DAY), time

        # `told` leaves out what rules and accepted patterns excuse. Only where that matters is it learned so.
        reading = told = measure(model, blocks, entity, trails, rows, time)
        bounds = limits(model, entity, reading.width)
        suspect = excess(reading.signs, bounds) > _SUSPECT
        pattern = match(model, blocks, rows, time, RECURRING) if suspect else -1
        if (policy.ruled or pattern >= 0) and excuse(model, blocks, rows, excused, rules, pattern):
            told = measure(model, blocks, entity, trails, excused, time)
            if suspect:
                reading = told
                rows = rows if pattern >= 0 and model.hours[pattern] == ALL_HOURS else excused
        else:
            excused = rows
        if told.metrics:
            _report(scores, at, policy, told, bounds)
            scores.mode[at] = model.pattern_ids[pattern] if pattern >= 0 else model.ids[told.cluster]
            weights = blame(blocks, excused) if scores.anomalous[at] else 0.0
            for b in range(len(blocks)):
                write(blocks[b], excused[b], weights, scores.expected, scores.share)

        worst = excess(reading.signs, bounds) if reading.metrics else 0.0
        entity.score = min(reading.signs[BROAD], 2 * bounds[BROAD])
        if batch.learn[at] and worst > 1:
            extend(entity, trails, rows, time, worst, bounds)
        else:
            entity.quiet += entity.flagged > 0
        for b in range(len(blocks)):
            follow(blocks[b], trails[b], rows[b], time, elapsed, worst <= 1 and batch.learn[at])
        if not batch.learn[at] or (pattern >= 0 and model.standing[pattern] == REJECTED and worst > 1):
            entity.flagged = 0
            continue
        _learn(model, blocks, entity, rows, time, reading, bounds, worst <= 1)
        if worst <= 1 and (pattern < 0 or model.hours[pattern] == ALL_HOURS):  # a job stays tied to its hours
            remember(model, blocks, rows)
        tally(model, reading.cluster, pattern, reading.squared)
        if entity.flagged:
            scores.new_normal[at] = settle(model, blocks, entity, trails, elapsed, policy.lasting)
        if _due(model, reading.creep / bounds[DRIFT]):
            return REFIT, at + 1, left_out
    return DONE, len(batch.time), left_out


@lean_kernel
def _report(scores: Scores, at: int, policy: Policy, reading: Reading, bounds: Signs) -> None:
    distance = np.sqrt(reading.squared)
    score, threshold = distance, policy.fixed
    if not policy.fixed:  # the score at which the worst sign would just have reached its limit
        worst = excess(reading.signs, bounds)
        lone = reading.signs[LONE] / bounds[LONE]
        score = max(reading.signs[BROAD], FOLD * bounds[BROAD] * min(lone**4, np.sqrt(lone)))
        threshold = policy.scale * (score / worst if score and worst else bounds[BROAD])
    scores.score[at], scores.threshold[at], scores.distance[at] = score, threshold, distance
    scores.anomalous[at] = score > threshold


@lean_kernel
def _learn(
    model: Record,
    blocks: Records,
    entity: Record,
    rows: Records,
    time: float,
    reading: Reading,
    bounds: Signs,
    ordinary: bool,
) -> None:
    """Learn an ordinary row. An excursion teaches only by its first rows, and only how far peaks reach."""
    tick(model, blocks, rows, time)
    for b in range(len(blocks)):
        block = blocks[b]
        note(block, rows[b], model.time, ordinary)
        weigh_swings(block, rows[b])
        if ordinary:
            standardise(model, block, rows[b])
        if ordinary or entity.flagged == 1:
            weigh_tails(block, rows[b], ordinary)
        if warming(block, rows[b]):
            rescale(block)
    if model.reach:
        adapt(model, reading.signs, bounds, 0 if ordinary else entity.flagged)
    if ordinary and model.reach:
        cluster(model, blocks, rows, reading.cluster)
        model.visits[reading.cluster] += reading.cluster != entity.cluster
        entity.cluster = reading.cluster


@lean_kernel
def _due(model: Record, drift: float) -> bool:
    """A refit waits, for a while, as long as a metric is creeping away: it would learn the leak."""
    patience = 3 * (model.due - model.fitted) if drift > _CREEPING and model.rows > 4 * WARM else 0
    return bool(model.rows >= model.due + patience)
