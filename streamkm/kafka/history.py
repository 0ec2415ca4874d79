"""Ranges of a topic's past, read without a consumer group."""

import logging
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Self

import numpy as np
from kafka import errors

from streamkm.errors import UnavailableError, UserError
from streamkm.kafka import clients, topics
from streamkm.kafka.batches import BatchReader
from streamkm.kafka.settings import KafkaSettings
from streamkm.records import Feed, Messages

log = logging.getLogger(__name__)

_PATIENCE = 60.0  # seconds without progress


class ExpiredError(UserError):
    """The broker no longer holds the offsets that were asked for."""


class History:
    """Reads a range of offsets from each source, once: either by `feeds` or by `take`."""

    def __init__(self, settings: KafkaSettings, ranges: Mapping[str, range]) -> None:
        self.total = sum(map(len, ranges.values()))
        self._stops = {source: offsets.stop for source, offsets in ranges.items()}
        self._fetched = {source: offsets.start for source, offsets in ranges.items()}
        self._held = dict.fromkeys(ranges, Messages.of([]))
        self._consumer = clients.consumer(settings)
        self._reader = BatchReader(self._consumer)
        self._consumer.assign([clients.partition(source) for source in ranges])
        for source, offsets in ranges.items():
            self._consumer.seek(clients.partition(source), offsets.start)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    @property
    def done(self) -> bool:
        return not self._unfinished()

    def feeds(self, skip: Collection[str] = ()) -> list[Feed]:
        """A feed for each source, drained once its range is finished. Those in `skip` wait for the rest."""
        if unfinished := self._unfinished():
            self._fetch(unfinished.difference(skip) or unfinished)
        return [
            Feed(source, self._release(source, stop), drained=self._fetched[source] >= stop)
            for source, stop in self._stops.items()
        ]

    def take(self, source: str, stop: int) -> Messages:
        """The messages from where the last call for this source ended, up to offset `stop`."""
        parts = [self._release(source, stop)]
        while self._fetched[source] < stop:
            self._fetch({source})
            parts.append(self._release(source, stop))
        return _join(parts)

    def _unfinished(self) -> set[str]:
        return {source for source, stop in self._stops.items() if self._fetched[source] < stop}

    def _release(self, source: str, stop: int) -> Messages:
        held = self._held[source]
        count = int(np.searchsorted(held.position, stop))
        more = count < len(held) and stop < self._stops[source]
        self._held[source] = held.part(slice(count, None)) if more else Messages.of([])
        return held.part(slice(count))

    def _fetch(self, sources: set[str]) -> None:
        """Get further in at least one of these sources, none of which may hold messages."""
        self._consumer.pause(*map(clients.partition, self._stops.keys() - sources))
        self._consumer.resume(*map(clients.partition, sources))
        deadline = time.monotonic() + _PATIENCE
        with clients.reported():
            try:
                while not (batches := [batch for batch in self._reader.poll(1) if batch.next > batch.first]):
                    if time.monotonic() > deadline:
                        raise UnavailableError(f"no data came from {min(sources)} for {_PATIENCE:.0f} s")
            except errors.OffsetOutOfRangeError as error:
                ((partition, offset),) = error.args[0].items()
                raise ExpiredError(f"{clients.source(partition)} no longer holds offset {offset}") from None
        for batch in batches:
            self._held[batch.source], self._fetched[batch.source] = batch.messages, batch.next
            for report in batch.damaged:
                log.warning("skipped a record batch", extra={"source": report.source, "why": report.detail})


def ranges(
    settings: KafkaSettings, names: Sequence[str], since: float | None = None, until: float | None = None
) -> dict[str, range]:
    """Each partition's committed offsets, from its first record at `since` up to its first at `until`."""
    partitions = topics.partitions(settings, names)
    with clients.reported(), clients.consumer(settings) as consumer:
        ends = consumer.end_offsets(partitions)

        def offsets(when: float) -> list[int]:
            found = consumer.offsets_for_times(dict.fromkeys(partitions, max(when, 0) * 1000))
            return [min(found[each].offset, ends[each]) if found[each] else ends[each] for each in partitions]

        beginnings = consumer.beginning_offsets(partitions)
        starts = [beginnings[each] for each in partitions] if since is None else offsets(since)
        stops = [ends[each] for each in partitions] if until is None else offsets(until)
    return dict(zip(map(clients.source, partitions), map(range, starts, stops), strict=True))


def sample(settings: KafkaSettings, names: Sequence[str], count: int) -> dict[str, Messages]:
    """About the newest `count` messages by source, shared among the partitions that hold any."""
    whole = ranges(settings, names)
    share = max(count // max(sum(map(bool, whole.values())), 1), 10)
    newest = {source: offsets[-share:] for source, offsets in whole.items()}
    with History(settings, newest) as history:
        return {source: history.take(source, part.stop) for source, part in newest.items()}


def _join(parts: Sequence[Messages]) -> Messages:
    parts = [part for part in parts if len(part)]
    if len(parts) < 2:
        return parts[0] if parts else Messages.of([])
    spans = [part.data[part.start[0] : part.end[-1]] for part in parts]
    shifts = np.cumsum([0, *map(len, spans[:-1])]) - [part.start[0] for part in parts]
    return Messages(
        np.frombuffer(b"".join(span.data for span in spans), np.uint8),
        np.concatenate([part.start + shift for part, shift in zip(parts, shifts, strict=True)]),
        np.concatenate([part.end + shift for part, shift in zip(parts, shifts, strict=True)]),
        np.concatenate([part.position for part in parts]),
        np.concatenate([part.time for part in parts]),
        np.concatenate([part.keyed for part in parts]),
    )
