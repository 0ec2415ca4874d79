"""The runner's transport for Kafka: fetches become steps, and outcomes become transactions."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from functools import partial
from threading import Event

from kafka.errors import KafkaError

from streamkm.errors import UnavailableError
from streamkm.kafka import clients, output
from streamkm.kafka.background import background
from streamkm.kafka.feeder import Feeder, Work
from streamkm.kafka.gate import Gate
from streamkm.kafka.group import Group
from streamkm.kafka.layout import Layout
from streamkm.kafka.ledger import Ledger
from streamkm.kafka.recovery import Recovery
from streamkm.kafka.shards import Shards
from streamkm.pipeline import Pipeline
from streamkm.records import Outcome, Step, Vitals

log = logging.getLogger(__name__)

_LEAVE_SECONDS = 3


class Kafka:
    """One replica. `pipeline` makes an empty pipeline, for a shard to be restored into."""

    def __init__(self, layout: Layout, gate: Gate, pipeline: Callable[[], Pipeline], vitals: Vitals) -> None:
        self._layout, self._gate, self._pipeline, self._vitals = layout, gate, pipeline, vitals
        self._shards = Shards(self._claim, vitals)
        self._group = Group(layout, self._shards.open.__contains__, vitals)
        self._feeder: Feeder | None = None
        self._work: Work | None = None  # the latest, until it is recorded
        self._setback = ""  # why the latest fetch has to be repeated

    @property
    def pipelines(self) -> Mapping[int, Pipeline]:
        return {shard: ledger.pipeline for shard, ledger in self._shards.open.items()}

    @property
    def unready(self) -> str:
        """A standby is ready: it is doing all that is asked of it."""
        working = {shard for shard, ledger in self._shards.open.items() if ledger.step_time}
        restoring = f"restoring shard {min(waiting)}" if (waiting := self._wanted() - working) else ""
        return self._layout.unready or self._group.unready or self._gate.refusal or self._setback or restoring

    def steps(self, stop: Event) -> Iterator[Step | None]:
        leave = Event()
        watching = background(partial(self._layout.watch, leave, self._vitals))
        attending = background(partial(self._group.attend, leave))
        try:
            while self._shards.open or not stop.is_set():
                _raise_failure(watching, attending)
                wanted = set() if stop.is_set() else self._wanted()
                self._shards.follow(wanted, self._group.held)
                yield None
                if ledgers := {shard: one for shard, one in self._shards.open.items() if shard in wanted}:
                    yield from self._round(ledgers, stop)
                elif not self._shards.open:
                    self._rewind()
                    self._setback = ""
                    time.sleep(0.05)
        finally:
            leave.set()
            wait([attending], _LEAVE_SECONDS)
            self._shards.close()
            if self._feeder:
                self._feeder.close()

    def commit(self, outcome: Outcome) -> bool:
        shard = outcome.step.shard
        for notice in outcome.notices:
            log.warning("the input needs attention", extra={"notice": notice, "shard": shard})
        if work := self._work:
            with self._shards.guarded(shard):
                records = output.records(outcome, work.damaged, self._layout)
                self._shards.open[shard].record(outcome, work.progress, records)
                self._work = None
        return self._work is None

    def postpone(self, error: UnavailableError) -> None:
        self._vitals.faults["registry_unavailable"] += 1
        self._set_back(error)

    def _round(self, ledgers: Mapping[int, Ledger], stop: Event) -> Iterator[Step | None]:
        try:
            with clients.explained():
                self._feeder = self._feeder or Feeder(self._layout, self._gate, self._vitals)
                for work in self._feeder.work(ledgers):
                    self._work = work
                    yield work.step
                    if self._work or stop.is_set():
                        self._rewind()
                        return
                    if work.step.drained or any(len(feed.data) for feed in work.step.feeds):
                        self._setback = ""  # a fetch that brought nothing yet proves nothing
        except (KafkaError, UnavailableError) as error:
            self._set_back(error)

    def _rewind(self) -> None:
        if self._feeder:
            self._feeder.rewind()

    def _set_back(self, error: Exception) -> None:
        self._rewind()
        self._setback = str(error)
        log.warning("the input cannot be read for now, and will be tried again", extra={"error": str(error)})
        time.sleep(1)

    def _wanted(self) -> set[int]:
        """The state topic may have more partitions than there are shards."""
        return {shard for shard in self._group.assigned if shard < len(self._layout.shards)}

    def _claim(self, shard: int) -> Ledger:
        lease = partial(self._group.lease, shard)
        claim = Recovery(shard, self._pipeline(), lease, self._layout, self._vitals).claim()
        return Ledger(claim, lease, self._layout, self._vitals)


def _raise_failure(*duties: Future[None]) -> None:
    for duty in duties:
        if duty.done():
            duty.result()
