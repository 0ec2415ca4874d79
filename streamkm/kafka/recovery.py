"""How a replica takes over a shard: fence, load the checkpoint, rerun the journal, catch up."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from kafka.structs import ConsumerGroupMetadata

from streamkm.alerts import Alert, Command
from streamkm.errors import UnavailableError
from streamkm.kafka import clients, history, journal, topics
from streamkm.kafka.journal import Entry, Progress, Read
from streamkm.kafka.layout import Layout
from streamkm.kafka.ledger import Claim
from streamkm.kafka.store import Store
from streamkm.kafka.writer import Writer
from streamkm.pipeline import Pipeline
from streamkm.records import Feed, Messages, Step, Vitals
from streamkm.snapshot import StateError

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True)
class Recovery:
    """`check` gives the shard's lease, or ends the work with `FencedError` once it is no longer wanted."""

    shard: int
    pipeline: Pipeline
    check: Callable[[], ConsumerGroupMetadata]
    layout: Layout
    vitals: Vitals

    def claim(self) -> Claim:
        started, names = time.monotonic(), self.layout.names
        kafka, timeout = self.layout.kafka, self.layout.delivery.transaction_timeout
        options = {"auto_offset_reset": "earliest", "max_partition_fetch_bytes": 16 << 20}
        with clients.explained(), ExitStack() as on_failure:
            writer = Writer(kafka, names.transactional_id(self.shard), timeout)
            on_failure.callback(writer.close)
            self.check()
            writer.fence()
            log.info("restoring a shard", extra={"shard": self.shard})
            with closing(clients.consumer(kafka, **options)) as consumer:
                try:
                    claim = self._restore(writer, consumer)
                except StateError as error:
                    self.check()  # A later owner may have deleted what was still to be read.
                    raise StateError(
                        f"{error}. Partition {self.shard} of the topic {names.state} is left as it is. "
                        "If that topic is deleted, the models are learned again from the input"
                    ) from error
            on_failure.pop_all()
        self.vitals.restore_seconds = seconds = time.monotonic() - started
        facts = {"shard": self.shard, "entities": len(self.pipeline.entities.slots)}
        log.info("shard restored", extra={**facts, "seconds": round(seconds, 3)})
        return claim

    def _restore(self, writer: Writer, consumer: Any) -> Claim:
        names, keyed = self.layout.names, self.layout.keyed
        store = Store(names.state, self.shard)
        written, marks = self._last_written(store)
        values = store.scan(consumer)
        if store.end < written:
            self._unblock(writer)
        manifest, pages, next_page = journal.decode(values)
        if pages and pages[-1].progress.keyed != keyed:
            log.warning("input.keyed_by_entity has changed, which voids the stored state")
            writer.begin()
            writer.send(store.keep(lambda _: False))
            writer.flush()
            writer.commit()
            manifest, pages, next_page = None, [], 0
        stored = pages[-1].progress if pages else Progress(keyed)

        if manifest:
            for notice in self.pipeline.restore(self._wanted(store.stream(consumer, manifest.parts))):
                log.warning("a change of settings has reset some state", extra={"reset": notice})
        available = history.ranges(self.layout.kafka, [*names.inputs, names.control])
        entries = [entry for page in pages[1 if manifest else 0 :] for entry in page.entries]
        if entries:
            self._rerun(entries, available)

        spans = {one: available[one] for one in self.layout.sources(self.shard) if one in available}
        told = {one: at for one in spans if (at := marks.get(one))}
        if told and not pages:
            self._fault("state_lost", "the group has offsets but no stored state: learning the input again")
        progress, unseen = _resume(stored, told, spans)
        # Without its state, a shard cannot know which commands it has obeyed.
        control, commands = self.layout.control, available[self.layout.control]
        progress.offsets[control] = stored.offsets.get(control, commands.stop if told else commands.start)
        relearned = self._catch_up(unseen) if unseen else []
        return Claim(self.pipeline, progress, writer, store, next_page, relearned, bool(entries or relearned))

    def _last_written(self, store: Store) -> tuple[int, dict[str, int]]:
        """The state partition's end and the group's offsets, without waiting for open transactions."""
        options = {"group_id": self.layout.names.group, "isolation_level": "read_uncommitted"}
        with closing(clients.consumer(self.layout.kafka, **options)) as consumer:
            return consumer.end_offsets([store.partition])[store.partition], {
                source: consumer.committed(clients.partition(source), timeout_ms=60_000) or 0
                for source in self.layout.sources(self.shard)
            }

    def _unblock(self, writer: Writer) -> NoReturn:
        """A broker that crashes may lose the markers that end a transaction, and fencing writes no new ones.

        The writer's next commit would then publish those records as well, on top of a state restored
        without them. An abort takes them out of every partition instead, and their steps are taken again.
        """
        names = self.layout.names
        outputs = [names.alerts, names.dead_letters, names.replies, names.state]
        writer.begin()
        writer.include(topics.partitions(self.layout.kafka, outputs))
        writer.mark(dict.fromkeys(self.layout.sources(self.shard), 0), self.check())
        writer.abort()
        log.error(
            "a transaction on the state topic was never ended, as after a broker's crash: "
            "if it is this shard's, it is now aborted, and its alerts may come twice",
            extra={"shard": self.shard},
        )
        raise UnavailableError(f"an open transaction held up partition {self.shard} of {names.state}")

    def _rerun(self, entries: Sequence[Entry], available: Mapping[str, range]) -> None:
        """Take the journal's steps again, with output off. If they turn out otherwise, the journal wins."""
        spans: dict[str, range] = {}
        for read in (read for entry in entries for read in entry.reads if _is_kept(read, available)):
            spans[read.source] = range(spans.get(read.source, range(read.first, 0)).start, read.next)
        committed = {alert.incident: alert for alert in self.pipeline.open_alerts()}
        faithful = True
        with history.History(self.layout.kafka, spans) as past:
            for entry in self._wanted(entries):
                feeds = []
                for read in entry.reads:
                    data = past.take(read.source, read.next) if _is_kept(read, available) else Messages.of([])
                    feeds.append(Feed(read.source, data, read.drained, read.backfill))
                    faithful &= len(data) == read.count
                commands = [Command.model_validate_json(bytes(raw)) for raw in entry.commands]
                again = self.pipeline.advance(Step(feeds, entry.now, commands, shard=self.shard)).alerts
                alerts = [Alert.model_validate_json(bytes(raw)) for raw in entry.alerts]
                faithful &= [alert.id for alert in again] == [alert.id for alert in alerts]
                committed |= {alert.incident: alert for alert in alerts}
        if not faithful:
            self.pipeline.adopt([alert for alert in committed.values() if alert.state != "resolved"])
            self._fault(
                "gap",
                "the steps since the checkpoint cannot be repeated, as their input is gone or settings or "
                "code have changed: the incidents on the alert topic stand",
            )

    def _catch_up(self, spans: Mapping[str, range]) -> list[Entry]:
        """Learn from messages whose alerts have been sent already."""
        log.warning("reading up to the group's offsets, without alerts", extra={"shard": self.shard})
        entries = []
        with history.History(self.layout.kafka, spans) as past:
            while not past.done:
                self.check()
                step = Step(past.feeds(self.pipeline.ahead()), shard=self.shard)
                entries.append(Entry.of(self.pipeline.advance(step)))
        return entries

    def _wanted(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            self.check()
            yield item

    def _fault(self, kind: str, message: str) -> None:
        self.vitals.faults[kind] += 1
        log.error(message, extra={"shard": self.shard, "fault": kind})


def _resume(
    stored: Progress, told: Mapping[str, int], spans: Mapping[str, range]
) -> tuple[Progress, dict[str, range]]:
    """Where to go on, and what lies between the stored state and `told`, the group's offsets."""
    known = {clients.partition(source).topic for source in stored.backfill}
    offsets, backfill, unseen = {}, {}, {}
    for source, span in spans.items():
        offsets[source] = stored.offsets.get(source, span.start)
        if (target := min(told.get(source, 0), span.stop)) > offsets[source]:
            unseen[source] = range(min(max(offsets[source], span.start), target), target)
            offsets[source] = target
        first_start = source not in told and clients.partition(source).topic not in known
        backfill[source] = stored.backfill.get(source, span.stop if first_start else 0)
    return Progress(stored.keyed, offsets, backfill, stored.proof), unseen


def _is_kept(read: Read, available: Mapping[str, range]) -> bool:
    span = available.get(read.source, range(0))
    return read.count > 0 and read.first in span and read.next - 1 in span
