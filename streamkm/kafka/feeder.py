"""Turns fetches into each shard's steps."""

import logging
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kafka.errors import OffsetOutOfRangeError
from msgspec.structs import replace

from streamkm.kafka import clients, control
from streamkm.kafka.batches import Batch
from streamkm.kafka.gate import Gate
from streamkm.kafka.intake import Intake, cut
from streamkm.kafka.journal import Progress
from streamkm.kafka.keying import Keying
from streamkm.kafka.layout import Layout
from streamkm.kafka.ledger import Ledger
from streamkm.records import DeadLetter, Feed, Messages, Step, Vitals

log = logging.getLogger(__name__)

_STEP_MESSAGES = 65_536
_CHECKPOINT_STEP_MESSAGES = 4096  # each message may have its model copied for the checkpoint
_TICK_SECONDS = 1.0


class Work(NamedTuple):
    step: Step
    progress: Progress  # once the step is taken
    damaged: list[DeadLetter]


class Feeder:
    """The ledgers say how far each shard has come. After any doubt, `rewind` goes back to that."""

    def __init__(self, layout: Layout, gate: Gate, vitals: Vitals) -> None:
        self._intake = Intake(layout.kafka, sum(map(len, layout.shards)))
        self._layout, self._gate, self._vitals = layout, gate, vitals
        self._keying = Keying(layout, gate.decoder, vitals)
        self._reading: Mapping[int, Ledger] = {}

    def rewind(self) -> None:
        self._reading = {}

    def work(self, ledgers: Mapping[int, Ledger]) -> Iterator[Work]:
        """One fetch's worth. Each step must be recorded before the next is drawn, or else `rewind` called."""
        self._follow(ledgers)
        paused = [source for ledger in ledgers.values() for source in ledger.pipeline.ahead()]
        busy = any(ledger.checkpoint for ledger in ledgers.values())
        try:
            batches = self._intake.poll(paused, 0 if busy else 0.5)
        except OffsetOutOfRangeError as error:
            self._skip(clients.source(*error.args[0]), ledgers)
            return
        orders = batches.pop(self._layout.control, None)
        refused = self._gate.refusal
        self._gate.inspect(batch.messages for batch in batches.values())
        if refused and self._gate.proof:
            self.rewind()
            return
        if self._layout.keyed and self._gate.proof:
            self._keying.check(batches.values(), {shard: one.pipeline for shard, one in ledgers.items()})
        for shard, ledger in ledgers.items():
            own = [batches[source] for source in ledger.sources if source in batches]
            size = _CHECKPOINT_STEP_MESSAGES if ledger.checkpoint else _STEP_MESSAGES
            for pieces in cut([] if self._gate.refusal else own, ledger.progress.backfill, size):
                if work := self._work(shard, ledger, pieces, orders):
                    yield work
        self._vitals.lag = {
            source: self._intake.lag(source, ledger.progress.offsets[source])
            for ledger in ledgers.values()
            for source in ledger.sources
        }

    def close(self) -> None:
        self._intake.close()

    def _work(
        self, shard: int, ledger: Ledger, pieces: dict[str, Batch], orders: Batch | None
    ) -> Work | None:
        before, now = ledger.progress, time.time()
        offsets = before.offsets | {source: piece.next for source, piece in pieces.items()}
        commands = []
        if orders and orders.next > (heard := offsets[orders.source]):
            offsets[orders.source] = orders.next
            unheard = (orders.messages.position >= heard).nonzero()[0].tolist()
            commands = [command for i in unheard if (command := control.decode(orders.messages[i]))]
        feeds = []
        for source in ledger.sources:
            messages = pieces[source].messages if source in pieces else Messages.of([])
            drained = not self._gate.refusal and self._intake.drained(source, offsets[source])
            backfill = bool(len(messages) and messages.position[0] < before.backfill[source])
            feeds.append(Feed(source, messages, drained, backfill))
        # The end of a burst is told at once, since the merger holds its last rows until then.
        tick = ledger.fed or abs(now - ledger.step_time) >= _TICK_SECONDS
        if offsets == before.offsets and not (tick and any(feed.drained for feed in feeds)):
            return None
        progress = replace(before, offsets=offsets, proof=self._gate.proof)
        damaged = [letter for piece in pieces.values() for letter in piece.damaged]
        return Work(Step(feeds, now, commands, shard=shard), progress, damaged)

    def _follow(self, ledgers: Mapping[int, Ledger]) -> None:
        """Read what these shards read, new partitions included."""
        for shard, ledger in ledgers.items():
            if (sources := self._layout.sources(shard)) != ledger.sources:
                old = ledger.progress
                offsets = {source: old.offsets.get(source, 0) for source in [self._layout.control, *sources]}
                backfill = {source: old.backfill.get(source, 0) for source in sources}
                ledger.progress = replace(old, offsets=offsets, backfill=backfill)
                self.rewind()
        if ledgers != self._reading:
            offsets = {}  # all shards read the control topic, each from its own offset
            for ledger in ledgers.values():
                self._gate.present(ledger.progress.proof)
                offsets |= {s: min(at, offsets.get(s, at)) for s, at in ledger.progress.offsets.items()}
            self._intake.seek(offsets)
            self._reading = ledgers

    def _skip(self, source: str, ledgers: Mapping[int, Ledger]) -> None:
        span = self._intake.span(source)
        for ledger in ledgers.values():
            if not span.start <= (offset := ledger.progress.offsets.get(source, span.start)) <= span.stop:
                self._vitals.faults["offsets_expired"] += 1
                log.error(
                    "messages were deleted before they were read: going on from the earliest that is left",
                    extra={"source": source, "wanted": offset, "earliest": span.start, "end": span.stop},
                )
                old, made_anew = ledger.progress, {source: 0} if offset > span.stop else {}
                offsets = old.offsets | {source: span.start}
                ledger.progress = replace(old, offsets=offsets, backfill=old.backfill | made_anew)
        self.rewind()
