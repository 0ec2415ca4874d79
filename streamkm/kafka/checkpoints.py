"""When a shard's models are stored, and how they are spread over its transactions."""

import logging
import time
from collections import deque

from streamkm.kafka import journal
from streamkm.kafka.store import PARTS, Store
from streamkm.kafka.writer import Record
from streamkm.pipeline import Pipeline
from streamkm.records import Vitals
from streamkm.snapshot import Part

log = logging.getLogger(__name__)

_TRANSACTION_BYTES = 16 << 20
_BACKLOG_BYTES = 256 << 20
_RERUN_SECONDS = 10.0


class Schedule:
    """A checkpoint is due after `interval`, or sooner if a new owner would have much work to rerun."""

    def __init__(self, interval: float, behind: bool) -> None:
        self._interval = interval
        self._deadline = time.monotonic() + (0 if behind else interval)
        self._work, self._patience = 0.0, _RERUN_SECONDS
        self.behind = behind  # steps were taken since the last checkpoint began

    def stepped(self, seconds: float) -> None:
        self._work, self.behind = self._work + seconds, True

    def due(self) -> bool:
        return self.behind and (self._work > self._patience or time.monotonic() >= self._deadline)

    def began(self) -> None:
        self._deadline, self._work, self.behind = time.monotonic() + self._interval, 0.0, False

    def took(self, seconds: float) -> None:
        self._patience = max(_RERUN_SECONDS, 5 * seconds)


class Checkpoint:
    """The pipeline's state after the journal's `page`, on its way to the store while steps go on."""

    def __init__(self, pipeline: Pipeline, store: Store, page: int) -> None:
        self._started = time.monotonic()
        self._archive = pipeline.checkpoint(f"{PARTS}{page}/")
        self._store, self._page = store, page
        self._backlog: deque[Part] = deque()
        self._written = 0
        log.debug("checkpoint begun", extra={"shard": store.partition.partition})

    @property
    def sent(self) -> bool:
        return self._archive.done and not self._backlog

    @property
    def pressing(self) -> bool:
        """Steps make copies faster than they are written, and must wait so that memory stays bounded."""
        return sum(len(part.data) for part in self._backlog) > _BACKLOG_BYTES

    def parts(self) -> list[Record]:
        """One transaction's worth."""
        self._backlog += self._archive.take(0 if self._backlog else _TRANSACTION_BYTES)
        records: list[Record] = []
        full = self._written + _TRANSACTION_BYTES
        while self._backlog and self._written < full:
            part = self._backlog.popleft()
            records += self._store.put(part.name, part.data)
            self._written += len(part.data)
        return records

    def seal(self, next_page: int) -> list[Record]:
        """The manifest, then deletions of all that it replaces and of what unfinished checkpoints left."""
        parts, name = self._archive.names, journal.manifest_name(self._page)
        manifest = self._store.put(name, journal.encode(journal.Manifest(parts)))
        needed = {name, *parts, *map(journal.page_name, range(self._page, next_page))}
        return manifest + self._store.keep(needed.__contains__)

    def report(self, vitals: Vitals) -> float:
        """Once it is committed. Return how long it took."""
        seconds = time.monotonic() - self._started
        vitals.checkpoint_time, vitals.checkpoint_seconds = time.time(), seconds
        vitals.checkpoint_bytes = self._written
        facts = {"shard": self._store.partition.partition, "bytes": self._written}
        log.info("checkpoint written", extra={**facts, "seconds": round(seconds, 3)})
        return seconds
