"""The assembly stage: samples in, vectors out."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamkm.arrays import Arrays, Codes, Ints, from_json, grown, to_json
from streamkm.assemble.buckets import Output, Timing
from streamkm.assemble.catalog import FALLING, RESET, REVEALED, RISING, Catalog, revived
from streamkm.assemble.clocks import ENTITY, UNSEEN
from streamkm.assemble.combine import combine
from streamkm.assemble.lists import Lists
from streamkm.assemble.reorder import MOST_HELD, SAMPLE, Place, join
from streamkm.assemble.settings import MOST_SERIES, AssembleSettings
from streamkm.assemble.tracks import EVICTED, EXCLUDED, FINDINGS, REASONS, SET_BACK, TRACK, Book
from streamkm.assemble.whole import Batch, Converted, convert
from streamkm.rows import Labels, Rows, Samples, Vectors

WAIT, PATIENCE = 30.0, 1.5  # in seconds and in buckets, where no wait is set
SPARE_NAMES = 50_000  # series that the catalog may gain before those no longer in use are dropped

_FINDINGS = {
    RISING: "{!r} has only risen for hundreds of samples. If it is a running total, add it to "
    "assemble.counters; otherwise it may be a leak or a filling disk",
    RESET: "{!r} only rose and then fell to near zero, as a running total does, so its rate is watched "
    "from now on. Add it to assemble.counters or assemble.gauges to settle this",
    FALLING: "{!r} is named like a running total but often falls, so it is taken as it is. "
    "Add it to assemble.gauges or assemble.counters to settle this",
}


class Assembled(NamedTuple):
    vectors: Vectors
    dropped: Counter[str]  # values, by reason
    notices: list[str]


class Assembler:
    """An entity's vectors depend on its own samples in order, and on the ticks that find it quiet."""

    def __init__(self, settings: AssembleSettings, whole: bool) -> None:
        self._settings, self._whole = settings, whole
        wait, patience = (WAIT, PATIENCE) if settings.wait is None else (settings.wait, 0.0)
        self._timing = Timing(float(settings.interval or 0), float(wait), patience, float(settings.carry))
        self._catalog, self._crowded = Catalog(settings, whole), SPARE_NAMES
        self._entities = np.zeros(0, ENTITY)
        self._tracks, self._held = Lists(TRACK), Lists(SAMPLE)
        self._output = Output.empty()
        self._tally = np.zeros(SET_BACK + 1, np.int64)
        self._swept = 0.0  # the wall time at which quiet entities were last sought

    def assemble(self, samples: Samples, now: float | None, drained: bool, final: bool) -> Assembled:
        """`drained` says that no sample is waiting upstream, so that a quiet entity is truly quiet."""
        self._cover(len(samples.entity.values))
        if len(self._catalog.series) > self._crowded:
            self._renumber(len(samples.metric.values))
        series = self._catalog.lookup(samples.metric.values)
        codes = samples.entity.codes, samples.model.codes
        times = samples.time, samples.backfill
        batch = Batch(*codes, *times, samples.start, samples.metric.codes, samples.value, series)
        vectors = (
            self._convert(samples, batch) if self._whole else self._join(samples, batch, now, drained, final)
        )

        tally = self._tally.tolist()
        self._tally[:] = 0
        dropped = Counter({reason: count for reason, count in zip(REASONS, tally, strict=False) if count})
        notices = self._findings() if tally[FINDINGS] else []
        if tally[SET_BACK]:
            entity = samples.entity.values[tally[SET_BACK] - 1]
            notices.append(f"the clock of {entity!r} went back, and its new time is followed")
        return Assembled(vectors, dropped, notices)

    def waiting(self) -> Ints:
        """The slots that `assemble` may change although its samples do not name them."""
        spans = self._held.spans[: 0 if self._whole else None]
        opened = self._entities["opened"][: len(spans)]
        return np.flatnonzero((spans["stop"] > spans["start"]) | ~np.isnan(opened))

    def save(self, slots: Ints) -> Arrays:
        self._cover(slots.max(initial=-1) + 1)
        tracks, held = self._tracks.read(slots), self._held.read(slots)
        used, codes = np.unique(np.append(tracks["series"], held["series"]), return_inverse=True)
        tracks["series"], held["series"] = np.split(codes, [len(tracks)])
        return {
            "whole": np.array([self._whole]),
            "entities": self._entities[slots],
            "series": to_json([self._catalog.series[code] for code in used]),
            "treatments": self._catalog.entries["treatment"][used],
            "tracks": tracks,
            "track_counts": self._tracks.sizes(slots),
            "held": held,
            "held_counts": self._held.sizes(slots),
        }

    def load(self, slots: Ints, arrays: Arrays) -> str | None:
        self._cover(slots.max(initial=-1) + 1)
        self._forget(slots)
        if arrays["whole"][0] != self._whole:
            return "the input changed between whole vectors and single samples, so rates start afresh"
        codes = self._catalog.codes(map(revived, from_json(arrays["series"])))
        changed = self._catalog.entries["treatment"][codes] != arrays["treatments"]
        valid = ~changed[arrays["tracks"]["series"]]
        owners = np.repeat(np.arange(len(slots)), arrays["track_counts"])[valid]
        tracks, held = arrays["tracks"][valid], arrays["held"].copy()
        tracks["series"], held["series"] = codes[tracks["series"]], codes[held["series"]]
        self._entities[slots] = arrays["entities"]
        self._tracks.write(slots, np.bincount(owners, minlength=len(slots)), tracks)
        self._held.write(slots, arrays["held_counts"], held)
        return None if valid.all() else "series that are now excluded, or of another kind, start afresh"

    def clear(self, slots: Ints) -> None:
        self._cover(slots.max(initial=-1) + 1)
        self._tally[EVICTED] += self._held.sizes(slots).sum()
        self._forget(slots)

    def state(self) -> Arrays:
        return {"swept": np.array([self._swept])}

    def restore(self, arrays: Arrays) -> None:
        self._swept = float(arrays["swept"][0])

    def _convert(self, samples: Samples, batch: Batch) -> Vectors:
        size, row = len(samples.value), 0
        timely, treatments, rates = out = Converted(
            np.empty(len(samples), bool), np.zeros(size, np.uint8), np.empty(size)
        )
        while row < len(samples):
            row = convert(self._book(), batch, row, self._catalog.levels_only, out)
        if treatments.max(initial=0):
            codes = np.where(treatments == REVEALED, ~batch.metric, batch.metric)
            metric = Labels(codes, samples.metric.values)
            samples = replace(samples, metric=metric, value=np.where(treatments, rates, samples.value))
        return self._named(samples if timely.all() else samples.take(np.flatnonzero(timely)), batch.series)

    def _join(self, samples: Samples, batch: Batch, now: float | None, drained: bool, final: bool) -> Vectors:
        self._output.used[:] = 0
        self._run(batch, np.empty(0, np.int64), 0, np.nan if now is None else now)
        timely = self._output.used[0]
        if final or (drained and now is not None and abs(now - self._swept) >= 1):
            idle, heard = self.waiting(), self._entities["heard"]
            self._swept = now or 0.0
            heard[idle[np.isnan(heard[idle])]] = self._swept
            if not final:
                idle = idle[self._swept - heard[idle] > self._timing.wait]
            self._run(batch, idle, len(samples), np.inf if final else self._swept)

        closed, codes, values, (count, size) = self._output
        closed, series = closed[:count], self._catalog.series
        entity = Labels(closed["entity"].copy(), samples.entity.values)
        shared = samples.model is not samples.entity
        model = Labels(closed["model"].copy(), samples.model.values) if shared else entity
        time, backfill, start = closed["time"].copy(), closed["backfill"].copy(), np.append(0, closed["stop"])
        rows = Rows(entity, model, time, backfill, start, Labels(codes[:size], series), values[:size])
        if count > timely:  # flushed entity by entity, they go out by time
            rows = rows.take(np.append(np.arange(timely), timely + time[timely:].argsort(kind="stable")))
        return self._named(rows, np.arange(len(series), dtype=np.int32))

    def _run(self, batch: Batch, idle: Ints, item: int, now: float) -> None:
        """Run the kernel to its end, making room whenever it stops."""
        place = Place(item)
        while place.item < len(batch.time) + len(idle):
            self._held.spare(2 * (MOST_HELD + np.diff(batch.start[place.item :][:2]).sum()))
            self._output = self._output.with_room(MOST_SERIES)
            place = join(
                self._book(), self._held.view(), self._timing, batch, idle, float(now), self._output, place
            )

    def _named(self, rows: Rows[Any], series: Codes) -> Vectors:
        """Turn series into metrics. `series` gives the catalog's code for each of the rows' codes."""
        catalog = self._catalog
        start, codes, values = rows.start, rows.metric.codes, rows.value
        if codes.min(initial=0) < 0:
            catalog.reveal(series[~codes[codes < 0]])
        if not (self._whole and catalog.verbatim and catalog.aligned):
            start, codes, values, excluded = combine(
                start, codes, values, series, catalog.entries, catalog.metrics
            )
            self._tally[EXCLUDED] += excluded
        metric = Labels(codes, catalog.names)
        return Rows(rows.entity, rows.model, rows.time, rows.backfill, start, metric, values)

    def _book(self) -> Book:
        limit = self._settings.max_series
        self._tracks.spare(12 * limit)
        return Book(self._entities, self._tracks.view(), self._catalog.entries, self._tally, limit)

    def _findings(self) -> list[str]:
        entries = self._catalog.entries
        news = entries["found"] & ~entries["reported"]
        entries["reported"] |= news
        return [
            text.format(self._catalog.title(code))
            for finding, text in _FINDINGS.items()
            for code in np.flatnonzero(news & finding).tolist()
        ]

    def _renumber(self, offered: int) -> None:
        """Start a new catalog with only the series that some entity still has."""
        slots = np.arange(len(self._entities))
        arrays = self.save(slots)
        self._catalog = Catalog(self._settings, self._whole)
        self.load(slots, arrays)
        self._crowded = 2 * (len(self._catalog.series) + offered) + SPARE_NAMES

    def _cover(self, slots: int) -> None:
        if slots > len(self._entities):
            self._entities = grown(self._entities, slots, UNSEEN)
            self._tracks.cover(len(self._entities))
            self._held.cover(len(self._entities))

    def _forget(self, slots: Ints) -> None:
        self._entities[slots] = UNSEEN
        self._tracks.clear(slots)
        self._held.clear(slots)
