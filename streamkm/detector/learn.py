"""What one row teaches its model and its entity."""

import numpy as np

from streamkm.detector.layout import BATCH, CHANGE, MODE, SAMPLE, SEASON, Record, Records
from streamkm.detector.season import close, daily
from streamkm.detector.simd import (
    LANES,
    Lanes,
    clip,
    fill,
    known,
    largest,
    least,
    load,
    most,
    root,
    store,
    where,
)
from streamkm.detector.tuning import (
    DAY,
    FEWEST_ROWS,
    FIRST_FIT,
    HOUR,
    LEVEL_RATE,
    LONE_FLOOR,
    MEMORY,
    MOST_ROWS,
    OFFSET_TIME,
    RANGE,
    RATE_FLOOR,
    SWING_RATE,
    WARM,
    WILDEST,
    WINSOR,
)
from streamkm.jit import lean_kernel
from streamkm.kmeans.minibatch import step

_EVEN = np.ones(BATCH)
_PAIRED = 4  # the covariance learns from one row in this many
_WAKE = 8.0  # in spreads, the most by which the level may lag: one wild value leaves no long wake


@lean_kernel
def memory(model: Record) -> float:
    """How many rows back the model remembers."""
    return float(min(max(MEMORY / model.step, FEWEST_ROWS), MOST_ROWS))


@lean_kernel
def tick(model: Record, blocks: Records, rows: Records, time: float) -> None:
    """Move the model's clock. Entities that share it may lag a little; far back, a clock was mended."""
    elapsed = min(max(time - model.time, 0), DAY) if model.time else 0
    if not model.time - DAY < time < model.time:
        model.time = time
    model.rows += 1
    model.step = max(model.step + (elapsed - model.step) / min(model.rows / 2, 256), 1e-3)
    model.youth -= elapsed
    hour = int(model.time / HOUR)
    for b in range(len(blocks)):
        block, present = blocks[b], known(load(rows[b].value))
        store(block.absent, where(present, 0, load(block.absent) + min(elapsed, 2 * model.step)))
        store(block.seen, least(load(block.seen) + present, WARM))
        model.warm = max(model.warm, largest(load(block.seen)) / WARM)
        for passed in range(min(abs(hour - model.hour), 2)):
            close(block, model.hour + passed)
    model.hour = hour


@lean_kernel
def follow(block: Record, trail: Record, row: Record, time: float, elapsed: float, ordinary: bool) -> None:
    """Bring an entity's own levels up to date."""
    value, counted = load(row.value), load(row.counted)
    lag = clip((1 - LEVEL_RATE) * load(row.residual[CHANGE]), _WAKE) * load(block.spread[CHANGE])
    store(trail.level, where(counted, value - where(known(lag), lag, 0), load(trail.level)))
    for view in (MODE, SEASON):
        store(trail.drift[view], load(row.drift[view]))
    change = abs(value - load(trail.last))
    store(trail.last, where(known(value), value, load(trail.last)))
    if ordinary:
        store(block.quantum, least(where(change, change, np.inf), load(block.quantum)))
        calm = load(trail.calm) + LEVEL_RATE * (value - load(trail.calm)) + 0 * lag
        store(trail.calm, where(counted, where(known(calm), calm, value), load(trail.calm)))
        gap = clip(value - daily(block, time) - load(trail.offset), WINSOR * load(block.spread[SEASON]))
        rate = min(elapsed / OFFSET_TIME, LEVEL_RATE)
        store(trail.offset, load(trail.offset) + rate * where(counted * known(gap), gap, 0))


@lean_kernel
def standardise(model: Record, block: Record, row: Record) -> None:
    """Update each metric's mean and deviation, its residuals' spreads, and how metrics move together."""
    for view in range(len(row.residual)):
        residual = clip(load(row.residual[view]), WINSOR)
        heard = load(row.counted) * known(residual) * (view != MODE or model.reach > 0)
        # Half a row for each: recent rows weigh more from the start, so that a poor beginning soon fades.
        taught = least(load(block.taught[view]) + heard / 2, memory(model))
        store(block.taught[view], taught)
        _average(block.variance[view], residual * residual, where(heard, 1 / most(taught, 1), 0))
    for side in range(2):
        misfit = least(WINSOR, load(row.misfits[side]))
        _average(
            block.misfits[side],
            misfit,
            load(row.counted) * known(misfit) / most(load(block.taught[SEASON]), 1),
        )
    rate = load(row.counted) / most(load(block.taught[CHANGE]), 1)
    scale = most(load(block.deviation), load(block.spread[MODE]))
    gap = where(rate, clip((load(row.value) - load(block.mean)) / scale, 2 * WINSOR), 0)
    kept = load(block.deviation) / scale
    store(block.mean, load(block.mean) + rate * gap * scale)
    store(block.deviation, scale * root((1 - rate) * (kept * kept + rate * gap * gap)))
    if model.rows % _PAIRED == 0 or model.rows < WARM:
        change = clip(load(row.residual[CHANGE]), WINSOR)
        heard = load(row.counted) * known(change)
        store(row.blame, where(heard, change, 0))
        rate = heard * least(_PAIRED * rate, 0.05)
        for lane in range(LANES):
            if row.counted[lane]:
                _average(block.covariance[lane], load(row.blame) * row.blame[lane], rate)


@lean_kernel
def weigh_swings(block: Record, row: Record) -> None:
    """Every row counts here, almost in full: a metric that has leapt before may do so again."""
    scale = where(load(block.swing), load(block.swing), 1)
    change = clip(load(row.residual[CHANGE]) * (load(block.spread[CHANGE]) / scale), WILDEST)
    gap = clip((load(row.value) - load(block.mean)) / scale, WILDEST)
    rate = SWING_RATE / most(load(block.taught[CHANGE]), SWING_RATE)
    kept = load(block.swing) / scale
    square = (1 - rate) * kept * kept + rate * ((1 - RANGE) * change * change + RANGE * gap * gap)
    store(block.swing, where(load(row.counted) * known(square), scale * root(square), load(block.swing)))


@lean_kernel
def weigh_tails(block: Record, row: Record, ordinary: bool) -> None:
    """A flagged row counts only for metrics whose tails are heavy already."""
    rate = load(row.counted) / most(load(block.taught[CHANGE]), 1)
    heavy = most(load(block.tail[CHANGE]) > 2, ordinary)
    for view in range(len(row.white)):
        size = load(row.residual[view]) if view == CHANGE else load(row.white[view])
        size = clip(size, LONE_FLOOR * load(block.tail[view]))
        weight = known(size) * rate * (heavy if view == CHANGE else fill(ordinary))
        _average(block.second[view], size * size, weight)
        _average(block.fourth[view], size * size * size * size, weight)


@lean_kernel
def _average(mean: Records, value: Lanes, rate: Lanes) -> None:
    store(mean, where(rate, load(mean) + rate * (value - load(mean)), load(mean)))


@lean_kernel
def cluster(model: Record, blocks: Records, rows: Records, nearest: int) -> None:
    """Add the row to the mini-batch, and take a step once that is full."""
    model.labels[model.batched] = nearest
    for b in range(len(blocks)):
        block, centroid = blocks[b], load(blocks[b].centroids[nearest])
        pull = clip(load(rows[b].value) - centroid, 2 * WINSOR * load(block.spread[MODE]))
        store(block.batch[model.batched], centroid + where(load(rows[b].counted), pull, 0))
        if model.batched == BATCH - 1:
            step(block.batch, _EVEN, model.labels, block.centroids, block.counts, RATE_FLOOR)
    model.batched = (model.batched + 1) % BATCH


@lean_kernel
def remember(model: Record, blocks: Records, rows: Records) -> None:
    """Keep a random sample for refits, in which old rows slowly give way."""
    model.span = min(model.span + 1, memory(model))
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
def tally(model: Record, nearest: int, pattern: int, squared: float) -> None:
    """Keep the figures that tell how well the model fits."""
    rows = max(model.rows - FIRST_FIT, 1)
    recent, usual = 1 / min(max(DAY / model.step, SAMPLE), rows), 1 / min(memory(model), rows)
    store(model.recent, load(model.recent) * (1 - recent))
    store(model.usual, load(model.usual) * (1 - usual))
    for other in range(len(model.shares)):
        model.shares[other] *= 1 - recent
    if pattern >= 0:
        model.shares[pattern] += recent
    else:
        model.recent[nearest] += recent
        model.usual[nearest] += usual
    model.inertia += (min(squared, 1e4 * model.width) - model.inertia) / min(SAMPLE, rows)
