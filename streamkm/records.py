"""The values that enter a pipeline, cross its stages and leave it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from streamkm.alerts import Alert, Command, Reply
from streamkm.arrays import Bools, Bytes, Codes, Floats, Ints
from streamkm.rows import Samples, Vectors


@dataclass(frozen=True, slots=True)
class Messages:
    """Raw payloads in one read-only buffer: message `i` is `data[start[i]:end[i]]`."""

    data: Bytes
    start: Ints
    end: Ints
    position: Ints  # Kafka offset, or line number
    time: Floats  # the record's own timestamp in epoch seconds, or NaN
    keyed: Bools

    @classmethod
    def of(cls, payloads: Sequence[bytes], first: int = 0, time: float = np.nan) -> Self:
        count = len(payloads)
        edges = np.cumsum([0, *map(len, payloads)])
        data = np.frombuffer(b"".join(payloads), np.uint8)
        position = np.arange(first, first + count)
        return cls(data, edges[:-1], edges[1:], position, np.full(count, time), np.ones(count, bool))

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, message: int) -> bytes:
        return self.data[self.start[message] : self.end[message]].tobytes()

    def part(self, rows: slice) -> Self:
        columns: tuple[Any, ...] = self.start, self.end, self.position, self.time, self.keyed
        return type(self)(self.data, *(column[rows] for column in columns))


class Reject(NamedTuple):
    """A message that could not be decoded."""

    message: int  # its index in the batch
    reason: str  # one of a few fixed words, fit for a metric label
    detail: str  # a sentence for a person; it never quotes the payload


class Decoded(NamedTuple):
    samples: Samples
    rejects: Sequence[Reject] = ()
    missing: int = 0  # values that were not finite numbers


class Feed(NamedTuple):
    """What one source, a partition or a file, adds to a step."""

    source: str
    data: Messages | Decoded  # tables arrive decoded
    drained: bool = False  # the source has no more for now
    backfill: bool = False


class Step(NamedTuple):
    """One unit of work. A pipeline's outcome depends on its state and this, and on nothing else."""

    feeds: Sequence[Feed] = ()
    now: float | None = None  # the wall clock, where the stream is live
    commands: Sequence[Command] = ()  # they apply before the feeds
    final: bool = False  # the input has ended, so nothing is held back
    shard: int = 0

    @property
    def drained(self) -> bool:
        """Whether the consumer has caught up. A live step has a feed, perhaps empty, for every source."""
        return all(feed.drained for feed in self.feeds)


class Scores(NamedTuple):
    """The detector's verdict on `Vectors`: an item a row, except where noted."""

    score: Floats  # NaN during warm-up
    threshold: Floats
    anomalous: Bools  # score > threshold
    distance: Floats  # plain distance to the nearest centroid, in standard deviations
    mode: Codes  # the id of that centroid; -1 during warm-up
    new_normal: Bools  # with this row, the excursion that the entity was in became normal
    expected: Floats  # an item a value: what the model expected, or NaN
    share: Floats  # an item a value: its share of the score, on anomalous rows


class DeadLetter(NamedTuple):
    source: str
    position: int
    reason: str
    detail: str
    payload: bytes


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a step produced."""

    step: Step
    vectors: Vectors
    scores: Scores
    alerts: Sequence[Alert]
    dead_letters: Sequence[DeadLetter]
    replies: Sequence[Reply]
    messages: int  # read in this step, dead letters included
    dropped: Counter[str]  # samples or values that were left out, by reason
    notices: Sequence[str]  # for the log
    seconds: float = 0.0  # how long the step took, as timed by the runner


@dataclass(slots=True)
class Vitals:
    """How the daemon itself is doing. The runner and its edges write these; any thread may read them."""

    beat: float = 0.0  # `time.monotonic()` when the loop last made progress
    unready: str = "starting"  # why the daemon is not ready; empty when it is
    lag: dict[str, int] = field(default_factory=dict)  # messages behind, by source; replaced, never changed
    rebalances: int = 0
    faults: Counter[str] = field(default_factory=Counter)  # by kind: fenced, gap, offsets_expired, ...
    commit_seconds: float = 0.0  # of the latest, as are those below
    checkpoint_time: float = 0.0  # epoch seconds; before the first, when the shard was gained
    checkpoint_bytes: int = 0
    checkpoint_seconds: float = 0.0
    restore_seconds: float = 0.0
