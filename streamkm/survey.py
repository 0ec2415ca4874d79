"""What a sample of the input shows about its entities and series."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamkm.arrays import Floats, Ints
from streamkm.assemble.assembler import WAIT
from streamkm.assemble.catalog import GUESSED, PRESUMED, SKIPPED, Catalog
from streamkm.assemble.reorder import SAMPLE
from streamkm.assemble.settings import AssembleSettings
from streamkm.assemble.tracks import TRACK
from streamkm.detector.layout import BLOCK, ENTITY, MODEL, TRAIL
from streamkm.rows import Samples, Series
from streamkm.simd import LANES

MANY = 8  # values of a tag from which aggregating over it is suggested
SLACK = 3  # memory that assembly's lists take, for each byte in them
EVIDENCE = 5  # rises or falls that it takes to say something of a metric


class Survey(NamedTuple):
    """Metrics are given by their names without tags."""

    entities: int
    width: int  # the series of an average entity, without those that are left out
    widest: int
    interval: float | None  # the median time between a series' samples
    regular: bool  # it holds for every entity
    counters: list[str]  # known as such by their type or name
    rising: list[str]  # not known as counters, but they behave like them
    falling: list[str]  # named like counters, but they often fall
    skipped: list[str]
    repeated: dict[tuple[str, ...], list[str]]  # tags with many values in one entity, and their metrics


def survey(samples: Samples, whole: bool) -> Survey:
    series, catalog = samples.metric.values, Catalog(AssembleSettings(), whole)
    codes = catalog.codes(series)
    treatments = catalog.entries["treatment"][codes]

    rows = np.repeat(np.arange(len(samples)), np.diff(samples.start))
    tracks = samples.entity.codes[rows].astype(np.int64) * len(series) + samples.metric.codes
    order = np.lexsort((samples.time[rows], tracks))
    order = order[~np.isnan(samples.value[order])]
    track, time, value = tracks[order], samples.time[rows][order], samples.value[order]
    steps = np.flatnonzero((np.diff(track) == 0) & (np.diff(time) > 0))
    interval, regular = _interval(track[steps] // len(series), time[steps + 1] - time[steps])

    def tally(chosen: Ints) -> Counter[str]:
        counts: Counter[str] = Counter()
        for code, count in zip(*np.unique(chosen, return_counts=True), strict=True):
            counts[series[code].name] += count
        return counts

    stepped, before, after = track[steps] % len(series), value[steps], value[steps + 1]
    rises, falls = tally(stepped[after > before]), tally(stepped[after < before])
    resets = tally(stepped[(after >= 0) & (after < before / 2)])
    entity, code = np.divmod(np.unique(track), len(series))
    kinds = {series[one].name: treatments[one] for one in np.unique(code)}
    names = sorted(kinds)
    falling = [n for n in names if kinds[n] == GUESSED and falls[n] >= max(EVIDENCE, rises[n] / 4)]
    kept = treatments[code] != SKIPPED
    widths = np.unique(entity[kept], return_counts=True)[1]
    fullest = np.bincount(entity[kept], minlength=1).argmax()
    return Survey(
        entities=len(np.unique(samples.entity.codes)),
        width=int(np.ceil(widths.sum() / max(len(widths), 1))),
        widest=int(widths.max(initial=0)),
        interval=interval,
        regular=regular,
        counters=[name for name in names if kinds[name] > PRESUMED and name not in falling],
        rising=[
            name
            for name in names
            if kinds[name] == PRESUMED
            and falls[name] == resets[name]
            and rises[name] >= max(EVIDENCE, 20 * resets[name])
        ],
        falling=falling,
        skipped=[name for name in names if kinds[name] == SKIPPED],
        repeated=_repeated([series[one] for one in code[kept & (entity == fullest)]]),
    )


def strays(samples: Mapping[str, Samples]) -> int:
    """How many entities appear under more than one partition number. Keys are "topic/partition"."""
    homes = {
        (part.entity.values[code], source.rpartition("/")[2])
        for source, part in samples.items()
        for code in np.unique(part.entity.codes)
    }
    return sum(count > 1 for count in Counter(entity for entity, _ in homes).values())


def footprint(found: Survey, max_metrics: int, whole: bool) -> float:
    """The bytes that an average entity takes."""
    blocks = math.ceil(min(found.width, max_metrics) / LANES)
    model = MODEL.itemsize + ENTITY.itemsize + blocks * (BLOCK.itemsize + TRAIL.itemsize)
    held = 0 if whole else 2 + WAIT / (found.interval or WAIT)
    return model + SLACK * found.width * (TRACK.itemsize + held * SAMPLE.itemsize)


def _interval(entity: Ints, gaps: Floats) -> tuple[float | None, bool]:
    if not len(gaps):
        return None, False
    # Gaps come grouped by entity.
    medians = np.array([np.median(own) for own in np.split(gaps, np.flatnonzero(np.diff(entity)) + 1)])
    interval = float(np.median(medians))
    interval = round(interval) if interval >= 2 else float(f"{interval:.2g}")
    return interval, bool((np.abs(medians / interval - 1) < 0.2).all())


def _repeated(series: Sequence[Series]) -> dict[tuple[str, ...], list[str]]:
    """Only one rule applies to a series, so each names all of its metrics' many-valued tags."""
    pairs = {(one.name, tag, value) for one in series for tag, value in one.tags}
    tags, patterns = defaultdict(set), defaultdict(list)
    for (name, tag), count in Counter(pair[:2] for pair in pairs).items():
        if count >= MANY:
            tags[re.sub(r"\.[^.]*$", ".*", name)].add(tag)
    for pattern in sorted(tags):
        patterns[tuple(sorted(tags[pattern]))].append(pattern)
    return patterns
