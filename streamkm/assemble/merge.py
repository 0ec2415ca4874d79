"""Merging partitions by event time, so that a backlog reads as it did live."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamkm.arrays import Arrays, Bools, Codes, Floats, from_json, to_json
from streamkm.assemble.catalog import revived
from streamkm.jit import kernel
from streamkm.rows import Labels, Rows, Samples

FRESH = 15.0  # seconds: a row this close to the wall clock is live, and waits for no drained source
GRACE = 3.0  # seconds that any other row waits for a drained source, whose next batch may be on its way
JITTER = 5.0  # seconds by which a row may lead the rows behind it and still be believed
LOOKAHEAD = 4096  # rows of a source in which other entities are sought to vouch for a row's time
AHEAD = 2 * LOOKAHEAD  # rows held of one source at which it should be paused


class Merger:
    """Releases rows in event-time order across sources, and in each source's own order.

    A row is held while a source with a backlog may still yield an earlier one.
    """

    def __init__(self) -> None:
        self._sources: dict[str, int] = {}
        self._reached: Floats = np.empty(0)  # by source: the time up to which it was released
        self._held = Samples.empty()
        self._source: Codes = np.empty(0, np.int32)  # by held row
        self._due: Floats = np.empty(0)  # by held row: the wall time at which its grace ends
        self._now = 0.0

    def __len__(self) -> int:
        """The number of rows held."""
        return len(self._held)

    def merge(
        self, feeds: Sequence[tuple[str, Samples, bool]], final: bool, now: float | None = None
    ) -> Samples:
        """Take (source, samples, drained) for each source. One that is left out counts as drained.

        Rows that come without `now` are given no grace.
        """
        if len(feeds) == 1 and not len(self):
            return feeds[0][1]
        codes = np.array(
            [self._sources.setdefault(name, len(self._sources)) for name, _, _ in feeds], np.int32
        )
        self._reached = np.append(self._reached, np.full(len(self._sources) - len(self._reached), np.nan))
        fed, behind = np.zeros((2, len(self._sources)), bool)
        fed[codes] = True
        behind[codes] = [not drained for _, _, drained in feeds]

        rows = Samples.join([self._held, *(samples for _, samples, _ in feeds)])
        source = np.append(self._source, np.repeat(codes, [len(samples) for _, samples, _ in feeds]))
        due = np.append(self._due, np.full(len(rows) - len(self), -np.inf))
        if now is not None:
            self._now = now
            due[len(self) :][rows.time[len(self) :] < now - FRESH] = now + GRACE

        keys, settled = merge_keys(rows.time, rows.entity.codes, source, self._reached)
        order = np.argsort(keys, kind="stable")
        count = len(order)
        if not final:
            # What a source has yet to yield comes after its last settled row.
            for_all, for_backlog = (settled[among].min(initial=np.inf) for among in (fed, behind))
            stop = keys[order] > np.where(due[order] > self._now, for_all, for_backlog)
            count = int(stop.argmax()) if stop.any() else count
        released, kept = order[:count], order[count:]
        self._reached[source[released]] = keys[released]
        self._held, self._source, self._due = rows.take(kept), source[kept], due[kept]
        if len(rows.metric.values) + len(rows.entity.values) > 2 * _names(feeds) + len(self._held.value):
            self._held = _trimmed(self._held)
        return rows.take(released)

    def ahead(self) -> set[str]:
        """The sources to pause until the others catch up."""
        held = np.bincount(self._source, minlength=len(self._sources))
        return {name for name, code in self._sources.items() if held[code] >= AHEAD}

    def state(self) -> Arrays:
        held = _trimmed(self._held)
        labels = {"entity": held.entity, "model": held.model, "metric": held.metric}
        names = {key: column.values for key, column in labels.items()}
        return {
            "names": to_json(
                {**names, "source": list(self._sources), "shared": held.model is not held.entity}
            ),
            "now": np.array([self._now]),
            **{key: column.codes for key, column in labels.items()},
            "time": held.time,
            "backfill": held.backfill,
            "start": held.start,
            "value": held.value,
            "source": self._source,
            "due": self._due,
            "reached": self._reached.copy(),
        }

    def restore(self, arrays: Arrays) -> None:
        names = from_json(arrays["names"])
        entity = Labels(arrays["entity"], names["entity"])
        model = Labels(arrays["model"], names["model"]) if names["shared"] else entity
        metric = Labels(arrays["metric"], [revived(series) for series in names["metric"]])
        time, backfill, start, value = (arrays[key] for key in ("time", "backfill", "start", "value"))
        self._held = Rows(entity, model, time, backfill, start, metric, value)
        self._now = float(arrays["now"][0])
        self._sources = {name: code for code, name in enumerate(names["source"])}
        self._source, self._due, self._reached = arrays["source"], arrays["due"], arrays["reached"].copy()


def _names(feeds: Sequence[tuple[str, Samples, bool]]) -> int:
    return max((len(rows.metric.values) + len(rows.entity.values) for _, rows, _ in feeds), default=0)


def _trimmed(rows: Samples) -> Samples:
    """The same rows, without the names that none of them uses."""

    def used(labels: Labels[Any]) -> Labels[Any]:
        kept, codes = np.unique(labels.codes, return_inverse=True)
        return Labels(codes.astype(np.int32), [labels.values[code] for code in kept])

    entity = used(rows.entity)
    model = entity if rows.model is rows.entity else used(rows.model)
    return replace(rows, entity=entity, model=model, metric=used(rows.metric))


@kernel
def merge_keys(time: Floats, entity: Codes, source: Codes, reached: Floats) -> tuple[Floats, Floats]:
    """Give each row a key that never falls within its source, and each source its last settled key.

    A clock in the future would hold up the rows behind it, so the next two other entities of the source
    vouch for each row: if both are earlier, it takes the earlier time. The key is settled once those two,
    or LOOKAHEAD rows, have come. A clock in the past needs no care, as its rows follow those before them.
    """
    rows, sources = len(time), len(reached)
    witnesses = np.empty((rows, 2), np.int64)
    following = np.zeros(rows, np.int64)
    upcoming = np.full((sources, 3), -1)  # the next row of each of the next three entities
    last = np.empty(sources, np.int64)
    for row in range(rows - 1, -1, -1):
        code = source[row]
        first, second, third = upcoming[code, 0], upcoming[code, 1], upcoming[code, 2]
        if first >= 0:
            following[row] = following[first] + 1
        else:
            last[code] = row
        if first >= 0 and entity[first] == entity[row]:
            first, second = second, third
        elif second >= 0 and entity[second] == entity[row]:
            second = third
        upcoming[code, 0], upcoming[code, 1], upcoming[code, 2] = row, first, second
        witnesses[row, 0] = first if following[row] - following[first] <= LOOKAHEAD else -1
        witnesses[row, 1] = second if following[row] - following[second] <= LOOKAHEAD else -1

    keys = np.empty(rows)
    latest, settled = np.full(sources, -np.inf), np.full(sources, -np.inf)
    unsettled: Bools = np.zeros(sources, np.bool_)
    for row in range(rows):
        code, first, second = source[row], witnesses[row, 0], witnesses[row, 1]
        key = time[row]
        if second >= 0:
            if max(time[first], time[second]) < key - JITTER:
                key = min(time[first], time[second])
        else:
            # One witness, or only the entity's own last row: the source's earlier rows break the tie.
            other = time[first if first >= 0 else last[code]]
            before = latest[code] if latest[code] > -np.inf else reached[code]
            if other < key - JITTER and abs(other - before) < abs(key - before):
                key = other
            unsettled[code] |= following[row] < LOOKAHEAD
        keys[row] = latest[code] = max(latest[code], key)
        if not unsettled[code]:
            settled[code] = keys[row]
    return keys, settled
