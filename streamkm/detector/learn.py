"""What one row teaches its model."""

import numpy as np

from streamkm.detector.layout import ALL_HOURS, BATCH, MODE, SAMPLE, Record, Records
from streamkm.detector.moments import standardise, weigh_swings, weigh_tails
from streamkm.detector.scaling import rescale, warming
from streamkm.detector.season import close, note
from streamkm.detector.tuning import (
    DAY,
    FARTHEST,
    FEWEST_ROWS,
    FIRST_FIT,
    HOUR,
    MEMORY,
    MOST_ROWS,
    RATE_FLOOR,
    WARM,
    WINSOR,
)
from streamkm.jit import lean_kernel
from streamkm.kmeans.minibatch import step
from streamkm.simd import clip, known, largest, least, load, store, where

_EVEN = np.ones(BATCH)


@lean_kernel
def learn(
    model: Record, blocks: Records, entity: Record, trails: Records, rows: Records, cluster: int, pattern: int
) -> None:
    """An excursion teaches only how wild its metrics can be: it moves no centroid, and no refit sees it."""
    ordinary = not entity.flagged
    _tick(model, blocks, rows, entity.time)
    for b in range(len(blocks)):
        block, trail, row = blocks[b], trails[b], rows[b]
        note(block, row, model.time, ordinary)
        weigh_swings(block, trail, row)
        if ordinary:
            standardise(model, block, trail, row)
        if ordinary or (entity.flagged == 1 and not entity.quiet):
            weigh_tails(block, row, ordinary)
        if warming(block, row):
            rescale(block)
    if ordinary and (pattern < 0 or model.hours[pattern] == ALL_HOURS):  # a job stays tied to its hours
        _remember(model, blocks, rows)
    if ordinary and model.reach and pattern < 0:
        _batch(model, blocks, rows, cluster)
        model.visits[cluster] += cluster != entity.cluster
        entity.cluster = cluster


@lean_kernel
def _tick(model: Record, blocks: Records, rows: Records, time: float) -> None:
    """Move the model's clock. Entities that share it may lag a little; far back, a clock was mended."""
    elapsed = min(max(time - model.time, 0), DAY) if model.time else 0
    if not model.time - DAY < time < model.time:
        model.time = time
    model.rows += 1
    model.step = max(model.step + (elapsed - model.step) / min(model.rows / 2, 256), 1e-3)
    model.memory = min(max(MEMORY / model.step, FEWEST_ROWS), MOST_ROWS)
    model.youth -= elapsed
    hour = int(model.time / HOUR)
    for b in range(len(blocks)):
        block, present = blocks[b], known(load(rows[b].value))
        legible = abs(load(rows[b].value)) < FARTHEST
        store(block.absent, where(legible, 0, load(block.absent) + min(elapsed, 2 * model.step)))
        store(block.seen, least(load(block.seen) + present, WARM))
        model.warm = max(model.warm, largest(load(block.seen)) / WARM)
        for passed in range(min(abs(hour - model.hour), 2)):
            close(block, model.hour + passed)
    model.hour = hour


@lean_kernel
def _batch(model: Record, blocks: Records, rows: Records, cluster: int) -> None:
    """Add the row to the mini-batch, and take a step once that is full."""
    model.labels[model.batched] = cluster
    for b in range(len(blocks)):
        block, centroid = blocks[b], load(blocks[b].centroids[cluster])
        pull = clip(load(rows[b].value) - centroid, 2 * WINSOR * load(block.spread[MODE]))
        store(block.batch[model.batched], centroid + where(load(rows[b].counted), pull, 0))
        if model.batched == BATCH - 1:
            step(block.batch, _EVEN, model.labels, block.centroids, block.counts, RATE_FLOOR)
    model.batched = (model.batched + 1) % BATCH


@lean_kernel
def _remember(model: Record, blocks: Records, rows: Records) -> None:
    """Keep a random sample for refits, in which old rows slowly give way."""
    model.span = min(model.span + 1, model.memory)
    place = int(_uniform(model.seed + model.rows) * model.span)
    if model.sampled < SAMPLE:
        place = model.sampled
        model.sampled += 1
    if place < SAMPLE:
        blocks[0].sampled_at[place] = model.rows
        for b in range(len(blocks)):
            store(blocks[b].sample[place], load(rows[b].value))


@lean_kernel
def _uniform(number: int) -> float:
    """SplitMix64's output for this position, in [0, 1)."""
    bits = np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits >> np.uint64(11)) * 2.0**-53)


@lean_kernel
def tally(model: Record, cluster: int, pattern: int, squared: float, flagged: bool) -> None:
    """Keep the figures that tell how well the model fits."""
    rows = max(model.rows - FIRST_FIT, 1)
    recent, usual = 1 / min(max(DAY / model.step, SAMPLE), rows), 1 / min(model.memory, rows)
    store(model.recent, load(model.recent) * (1 - recent))
    store(model.usual, load(model.usual) * (1 - usual))
    for other in range(len(model.shares)):
        model.shares[other] *= 1 - recent
    if pattern >= 0:
        model.shares[pattern] += recent
    elif not flagged:
        model.recent[cluster] += recent
        model.usual[cluster] += usual
    model.astray += (flagged - model.astray) / min(SAMPLE, rows)
    model.inertia += (min(squared, 1e4 * model.width) - model.inertia) / min(SAMPLE, rows)
