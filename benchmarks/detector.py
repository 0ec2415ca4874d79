"""`Detector.process` past warm-up, beside the faster of River and Random Cut Forest.

Each peer keeps one model, in the cache, whatever the size of streamkm's fleet: that is its best case.
"""

import ctypes
import gc
import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import peers
from benchmarks.measure import Result, cpu_seconds, memory_bytes
from streamkm import Detector
from streamkm.simulate.fleet import Fleet

WARM, TIMED = 600, 512  # steps


class Cost(NamedTuple):
    rate: float  # rows per CPU second
    bytes_each: float  # resident, for an entity


def run() -> Iterator[Result]:
    for metrics in 4, 16, 128:
        theirs, peer = _fastest_peer(metrics)
        costs = {entities: cost(entities, metrics, 10_000) for entities in (1, 1000)}
        most = min(100_000, int(memory_bytes() / 3 / costs[1000].bytes_each) // 1000 * 1000)
        costs[most] = cost(most, metrics, most)
        for entities, ours in costs.items():
            note = " (a third of the memory)" if entities == most < 100_000 else ""
            size = f"{entities:,} x {metrics} metrics{note}, {max(entities, 10_000):,} rows a call"
            yield Result(f"`Detector.process`, {size}", "rows/s", ours.rate, peer, theirs, 25)


def cost(entities: int, metrics: int, call: int) -> Cost:
    """With `call` rows a call. Past 1,000, models are copies, as warming them all would take minutes."""
    fleet, trial = Fleet(min(entities, 1000), metrics), Fleet(1, metrics)
    _feed(Detector(trial.metrics), trial, np.array(trial.names), WARM, call)  # loads the kernels
    before = _resident()
    detector, names = Detector(fleet.metrics), np.array(fleet.names)
    _feed(detector, fleet, names, WARM, call)
    if entities > 1000:
        names = np.array(
            [f"{name}-{copy}" if copy else name for copy in range(entities // 1000) for name in names]
        )
        _feed(detector, fleet, names, 1, call)
        models = detector._pipeline.models
        for table in models.by_model, models.by_entity:
            state = table.save(np.arange(1000))
            for first in range(1000, entities, 1000):
                table.load(np.arange(first, first + 1000), state)
    steps = min(TIMED, 1_000_000 // entities) if entities >= 100 else 100_000 // entities
    seconds = _feed(detector, fleet, names, steps, call, warm=True)
    return Cost(entities * steps / seconds, (_resident() - before) / entities)


def _feed(
    detector: Detector, fleet: Fleet, names: np.ndarray, steps: int, call: int, warm: bool = False
) -> float:
    """The CPU time that the detector takes."""
    seconds, copies, each = 0.0, len(names) // len(fleet.names), max(1, call // len(names))
    for done in range(0, steps, each):
        count = min(each, steps - done)
        samples = fleet.advance(count)
        values = np.tile(samples.value.reshape(count, -1), copies).reshape(-1, len(fleet.metrics))
        rows = np.tile(names, count), samples.time.repeat(copies), values
        start = time.process_time()
        scores = detector.process(*rows).score
        seconds += time.process_time() - start
        if warm and np.isnan(scores).any():
            raise RuntimeError("Some of the timed rows were not scored")
    return seconds


def _resident() -> int:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed would count
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _fastest_peer(metrics: int) -> tuple[float, str]:
    fleet, river, forest = Fleet(1, metrics), peers.River(), peers.Forest(metrics)
    rows = fleet.advance(WARM + 2000).value.reshape(-1, metrics).tolist()
    named = [dict(zip(fleet.metrics, row, strict=True)) for row in rows]
    return max(
        (_rate(partial(river.score, "web-1"), named), "River"),
        (_rate(forest.score, rows), "Random Cut Forest"),
    )


def _rate(score: Callable[[Any], float], rows: Sequence[Any]) -> float:
    list(map(score, rows[:WARM]))
    return (len(rows) - WARM) / cpu_seconds(lambda: list(map(score, rows[WARM:])))
