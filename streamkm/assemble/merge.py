"""Merging partitions by event time, so that a backlog reads as it did live."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from streamkm.arrays import Arrays, Bools, Codes, Floats, from_json, to_json
from streamkm.assemble.catalog import revived
from streamkm.jit import kernel
from streamkm.rows import Labels, Rows, Samples

FRESH = 15.0  # seconds: a row this close to the wall clock is live, and waits for no drained source
GRACE = 3.0  # seconds that any other row waits for a drained source, whose next batch may be on its way
JITTER = 5.0  # seconds by which a row may lead the rows behind it and still be believed
HOUR = 3600.0
WITNESSES = 7  # entities whose next rows vouch for the time of a row, its own among them
LOOKAHEAD = 4096  # rows of a source that are waited for, if they hold fewer entities than that
AHEAD = 2 * LOOKAHEAD  # rows held of one source at which it should be paused


class Merger:
    """Releases rows in event-time order across sources, and in each source's own order.

    A row is held while a source with a backlog may still yield an earlier one.
    """

    def __init__(self) -> None:
        self._sources: dict[str, int] = {}
        self._clocks: Floats = np.empty(0)  # by source: its time as of its last released row
        self._awaited: set[str] = set()  # sources with a backlog that have yet to add to the held rows
        self._held: list[Samples] = []
        self._source: Codes = np.empty(0, np.int32)  # by held row
        self._due: Floats = np.empty(0)  # by held row: the wall time at which its grace ends
        self._now = 0.0
        self._lead = 0.0  # as of the latest rows

    def __len__(self) -> int:
        """The number of rows held."""
        return len(self._source)

    def merge(
        self,
        feeds: Sequence[tuple[str, Samples, bool]],
        final: bool,
        now: float | None = None,
        lead: float = 0.0,
    ) -> Samples:
        """Take (source, samples, drained) for each source. One that is left out counts as drained.

        Rows that come without `now` are given no grace. Where each entity keeps to one source, none can
        come late, so grace need only keep a burst's sources abreast: one may `lead` by that many seconds.
        """
        if len(feeds) == 1 and not len(self):
            return feeds[0][1]
        for name, samples, drained in feeds:
            self._hold(name, samples, now if drained else None)
        self._now = self._now if now is None else now
        behind = {name for name, _, drained in feeds if not drained}
        active = {name for name, samples, _ in feeds if len(samples)}
        self._lead = lead if active else self._lead
        # Sorting the held rows costs the same whether it frees few or many, so wait for a round of fetches.
        self._awaited &= behind - active
        if not len(self) or (self._awaited and not final):
            return Samples.empty()

        rows = Samples.join([_recoded(part, self._held[-1]) for part in self._held[:-1]] + self._held[-1:])
        clock = np.append(self._clocks, np.full(len(self._sources) - len(self._clocks), np.nan))
        keys, clocks, settled = merge_keys(rows.time, rows.entity.codes, self._source, clock)
        order = np.argsort(keys, kind="stable")

        def limit(names: Iterable[str]) -> float:
            """What these sources have yet to yield comes after their last settled rows."""
            return min((settled[self._sources[name]] for name in names if not final), default=np.inf)

        in_grace = self._due[order] > self._now
        graced = limit(name for name, _, _ in feeds)
        if self._lead and not final:
            reached = np.nan_to_num(clock, nan=np.inf)
            np.put(reached, self._source, keys)
            graced = min(limit(behind), reached.min() + self._lead)
        blocked = keys[order] > np.where(in_grace, graced, limit(behind))
        released, kept = np.split(order, [blocked.argmax() if blocked.any() else len(order)])
        clock[self._source[released]] = clocks[released]
        self._held = [rows.take(kept)] if len(kept) else []
        self._source, self._due, self._clocks = self._source[kept], self._due[kept], clock
        self._awaited = behind - self.ahead()
        return rows.take(released)

    def ahead(self) -> set[str]:
        """The sources to pause until the others catch up."""
        held = np.bincount(self._source, minlength=len(self._sources))
        return {name for name, code in self._sources.items() if held[code] >= AHEAD}

    def state(self) -> Arrays:
        held = _recoded(Samples.join(self._held), Samples.empty())
        labels: dict[str, Labels[Any]] = {"entity": held.entity, "model": held.model, "metric": held.metric}
        names = {key: column.values for key, column in labels.items()}
        return {
            "names": to_json(
                {**names, "source": list(self._sources), "shared": held.model is not held.entity}
            ),
            "awaited": to_json(sorted(self._awaited)),
            "lead": np.array([self._lead]),
            "now": np.array([self._now]),
            **{key: column.codes for key, column in labels.items()},
            "time": held.time,
            "backfill": held.backfill,
            "start": held.start,
            "value": held.value,
            "source": self._source,
            "due": self._due,
            "clocks": self._clocks.copy(),
        }

    def restore(self, arrays: Arrays) -> None:
        names = from_json(arrays["names"])
        entity = Labels(arrays["entity"], names["entity"])
        model = Labels(arrays["model"], names["model"]) if names["shared"] else entity
        metric = Labels(arrays["metric"], [revived(series) for series in names["metric"]])
        time, backfill, start, value = (arrays[key] for key in ("time", "backfill", "start", "value"))
        self._held = [Rows(entity, model, time, backfill, start, metric, value)] if len(time) else []
        self._awaited = set(from_json(arrays["awaited"]))
        self._now, self._lead = float(arrays["now"][0]), float(arrays["lead"][0])
        self._sources = {name: code for code, name in enumerate(names["source"])}
        self._source, self._due, self._clocks = arrays["source"], arrays["due"], arrays["clocks"].copy()

    def _hold(self, name: str, samples: Samples, now: float | None) -> None:
        """Rows get no grace if they are live, or from deep in a backlog: their neighbours have come too."""
        code = self._sources.setdefault(name, len(self._sources))
        if len(samples):
            due = np.full(len(samples), -np.inf)
            if now is not None:
                due[samples.time < now - FRESH] = now + GRACE
            self._held.append(samples)
            self._due = np.append(self._due, due)
            self._source = np.append(self._source, np.full(len(samples), code, np.int32))


def _recoded(rows: Samples, newer: Samples) -> Samples:
    """The same rows with the lists of names of `newer`, which later stages know already.

    Where a list lacks some of their names, they get one that holds just theirs.
    """

    def recode(labels: Labels[Any], values: Sequence[Any]) -> Labels[Any]:
        if labels.values is values:
            return labels
        own, index = labels.compacted(), dict(zip(values, count(), strict=False))
        if all(name in index for name in own.values):
            return Labels(np.array([index[name] for name in own.values], np.int32)[own.codes], values)
        return own

    entity = recode(rows.entity, newer.entity.values)
    model = entity if rows.model is rows.entity else recode(rows.model, newer.model.values)
    return replace(rows, entity=entity, model=model, metric=recode(rows.metric, newer.metric.values))


@kernel
def merge_keys(time: Floats, entity: Codes, source: Codes, clock: Floats) -> tuple[Floats, Floats, Floats]:
    """Give each row's key, which never falls within its source, the source's clock as of each row, and
    each source's last settled key. `clock` is where each source stood before these rows, or NaN.

    A row from the future would hold up those behind it. So one that is ahead of two of its witnesses (of
    any, if they are too few to vote) takes the earliest of their times that is not behind the clock.
    A key is settled once all its witnesses, or LOOKAHEAD rows, have come.
    """
    witnesses, complete = _witnesses(time, entity, source, len(clock))
    keys, clocks, clock = np.empty(len(time)), np.empty(len(time)), clock.copy()
    latest, settled = np.full(len(clock), -np.inf), np.full(len(clock), -np.inf)
    for row in range(len(time)):
        code, key, earliest = source[row], time[row], np.inf
        for witness in range(witnesses.shape[1]):
            earliest = min(earliest, witnesses[row, witness])
        if earliest < key - JITTER or np.isnan(clock[code]):
            median = _median(witnesses[row, :-1])
            clock[code] = median - HOUR if np.isnan(clock[code]) else min(clock[code], median)
            earlier = 0
            for other in witnesses[row, :-1]:
                earlier += other < key - JITTER
            if earlier > 1 or witnesses[row, 2] == np.inf:
                for other in witnesses[row]:
                    if clock[code] - JITTER <= other < time[row] - JITTER:
                        key = min(key, other)
        keys[row] = latest[code] = max(latest[code], key)
        clocks[row] = clock[code] = max(clock[code], key)
        if complete[row]:
            settled[code] = keys[row]
    return keys, clocks, settled


@kernel
def _witnesses(time: Floats, entity: Codes, source: Codes, sources: int) -> tuple[Floats, Bools]:
    """For each row, the next time of each of the next few entities in its source, its own first, and
    then the source's last time; infinity stands for none. Also whether more rows could add to these."""
    witnesses, complete = np.empty((len(time), WITNESSES + 1)), np.empty(len(time), np.bool_)
    times, names = np.full((sources, WITNESSES + 1), np.inf), np.full((sources, WITNESSES), -1)
    following = np.zeros(sources, np.int64)
    for row in range(len(time) - 1, -1, -1):
        code, name, when = source[row], np.int64(entity[row]), time[row]
        if not following[code]:
            times[code, -1] = when
        for place in range(WITNESSES):
            name, names[code, place] = names[code, place], name
            when, times[code, place] = times[code, place], when
            if name == entity[row]:
                break
        for place in range(WITNESSES + 1):
            witnesses[row, place] = times[code, place]
        complete[row] = names[code, -1] >= 0 or following[code] >= LOOKAHEAD
        following[code] += 1
    return witnesses, complete


@kernel
def _median(times: Floats) -> float:
    """The upper median of the finite times."""
    median = -np.inf
    for time in times:
        below = finite = 0
        for other in times:
            below, finite = below + (other < time), finite + (other < np.inf)
        if below <= finite // 2 and time < np.inf:
            median = max(median, time)
    return median
