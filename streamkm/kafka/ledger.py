"""The one owner of commit order."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from kafka.errors import CommitFailedError, KafkaError
from kafka.structs import ConsumerGroupMetadata

from streamkm.kafka import journal
from streamkm.kafka.checkpoints import Checkpoint, Schedule
from streamkm.kafka.journal import Entry, Page, Progress
from streamkm.kafka.layout import Layout
from streamkm.kafka.store import Store
from streamkm.kafka.writer import Record, Writer
from streamkm.pipeline import Pipeline
from streamkm.records import Outcome, Vitals

_REBALANCE_TRIES = 100


class Claim(NamedTuple):
    """A shard as its new owner has restored it."""

    pipeline: Pipeline
    progress: Progress
    writer: Writer
    store: Store
    next_page: int
    entries: list[Entry]  # steps that were taken to catch up, and are in no page yet
    behind: bool  # the pipeline has moved on from its checkpoint


class Ledger:
    """Makes a shard's steps durable. If any method raises, the shard must be dropped and restored.

    Output is committed at once. Steps without any wait for the next commit: should they be lost, a new
    owner reads their messages again, and nobody has seen anything that it could contradict.
    """

    def __init__(
        self, claim: Claim, lease: Callable[[], ConsumerGroupMetadata], layout: Layout, vitals: Vitals
    ) -> None:
        self.pipeline, self.progress = claim.pipeline, claim.progress
        self.checkpoint: Checkpoint | None = None  # the one under way
        self.step_time = 0.0  # on the wall clock; 0 before the first
        self.fed = False  # the latest step had messages
        self._writer, self._store, self._page = claim.writer, claim.store, claim.next_page
        self._entries = claim.entries
        self._schedule = Schedule(layout.delivery.checkpoint_interval, claim.behind)
        self._committed: Progress | None = None
        self._commit_time = -math.inf
        self._lease, self._layout, self._vitals = lease, layout, vitals

    @property
    def sources(self) -> list[str]:
        return [source for source in self.progress.offsets if source != self._layout.control]

    def record(self, outcome: Outcome, progress: Progress, output: Sequence[Record]) -> None:
        """Take note of a step. Its output is committed when this returns."""
        self.progress, self.step_time, self.fed = progress, time.time(), outcome.messages > 0
        self._entries.append(Entry.of(outcome))
        self._schedule.stepped(outcome.seconds)
        overdue = time.monotonic() - self._commit_time >= self._layout.delivery.commit_interval
        if output or self.checkpoint or (overdue and progress != self._committed):
            self._commit(output)
        while self.checkpoint and self.checkpoint.pressing:
            self._commit()

    def tend(self, leaving: bool) -> bool:
        """Take checkpoints a little further. Return whether all steps so far are in a complete one."""
        if not self.checkpoint and (self._schedule.due() or (leaving and self._schedule.behind)):
            self.checkpoint = Checkpoint(self.pipeline, self._store, self._page)
            self._schedule.began()
        if self.checkpoint:
            self._commit()
        return not (self.checkpoint or self._schedule.behind)

    def close(self) -> None:
        self._writer.close()

    def _commit(self, output: Sequence[Record] = ()) -> None:
        started, checkpoint = time.monotonic(), self.checkpoint
        name, page = journal.page_name(self._page), Page(self._entries, self.progress)
        self._page, self._entries = self._page + 1, []
        pages = self._store.put(name, journal.encode(page))
        parts = checkpoint.parts() if checkpoint else []
        seal = checkpoint.seal(self._page) if checkpoint and checkpoint.sent else []
        for tries_left in reversed(range(_REBALANCE_TRIES)):
            try:
                self._transact(output, pages, parts, seal)
                break
            except CommitFailedError:
                # A rebalance has outdated the lease. The shard may well stay here, so it is not dropped yet.
                self._writer.abort()
                if not tries_left:
                    raise
                time.sleep(0.1)
        self._committed, self._commit_time = self.progress, time.monotonic()
        self._vitals.commit_seconds = self._commit_time - started
        if checkpoint and seal:
            self._schedule.took(checkpoint.report(self._vitals))
            self.checkpoint = None

    def _transact(
        self, output: Sequence[Record], page: list[Record], parts: list[Record], seal: list[Record]
    ) -> None:
        """All of this happens, or none of it.

        1. Begin, if the group still lets this replica hold the shard.
        2. Send alerts, dead letters and replies.
        3. Send the journal's page: the steps that gave them, and the position reached.
        4. Send some parts of the checkpoint under way.
        5. After its last part, send its manifest, and then delete what that replaces.
        6. Wait until the broker has every record, in the same partition that was restored from.
        7. Add the group's offsets, which the broker refuses from a replica that is no longer a member.
        8. Commit, which the broker refuses once another replica has claimed the shard.
        """
        lease = self._lease()  # 1
        self._writer.begin()
        self._writer.send(output)  # 2
        self._writer.send(page)  # 3
        self._writer.send(parts)  # 4
        self._writer.send(seal)  # 5
        if (offset := self._writer.flush()) < self._store.end:  # 6
            raise KafkaError(f"the topic {self._store.partition.topic} has been emptied")
        self._store.end = offset + 1
        self._writer.mark({source: self.progress.offsets[source] for source in self.sources}, lease)  # 7
        self._writer.commit()  # 8
