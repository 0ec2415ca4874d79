"""Reading the input and control topics for all of a replica's shards, and cutting them into steps."""

import math
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise, zip_longest

import numpy as np

from streamkm.kafka import clients
from streamkm.kafka.batches import Batch, BatchReader
from streamkm.kafka.settings import KafkaSettings

_ROUND_BYTES = 24 << 20
_WAIT_MS = 200
_FRESH_SECONDS = 5.0


class Intake:
    """The broker answers with a megabyte or after 0.2 s: large steps under load, prompt ones when quiet."""

    def __init__(self, kafka: KafkaSettings, partitions: int) -> None:
        self._consumer = clients.consumer(
            kafka,
            fetch_min_bytes=1 << 20,
            fetch_max_wait_ms=_WAIT_MS,
            fetch_max_bytes=_ROUND_BYTES,
            max_partition_fetch_bytes=max(1 << 20, _ROUND_BYTES // partitions),
            enable_incremental_fetch_sessions=False,  # so that each answer tells where every partition ends
        )
        self._reader = BatchReader(self._consumer)
        self._ends: dict[str, tuple[int, float]] = {}  # by source, with a time before the broker said so
        self._asked = time.monotonic()

    def seek(self, offsets: Mapping[str, int]) -> None:
        """Read these sources and no others, from these offsets."""
        self._consumer.assign([clients.partition(source) for source in offsets])
        for source, offset in offsets.items():
            self._consumer.seek(clients.partition(source), offset)

    def poll(self, paused: Collection[str], timeout: float) -> dict[str, Batch]:
        self._consumer.resume(*self._consumer.paused())
        self._consumer.pause(*map(clients.partition, paused))
        asked, self._asked = self._asked, time.monotonic()
        batches = {batch.source: batch for batch in self._reader.poll(timeout)}
        self._ends |= {source: (batch.end, asked) for source, batch in batches.items()}
        return batches

    def lag(self, source: str, offset: int) -> int:
        return max(0, self._ends.get(source, (offset, 0))[0] - offset)

    def drained(self, source: str, offset: int) -> bool:
        """Only fresh news counts, so that neither an outage nor a frozen process passes for silence."""
        end, asked = self._ends.get(source, (0, -math.inf))
        return offset >= end and time.monotonic() - asked < _FRESH_SECONDS

    def span(self, source: str) -> range:
        """The offsets that the broker has."""
        partition = [clients.partition(source)]
        [start], [end] = (
            self._consumer.beginning_offsets(partition).values(),
            self._consumer.end_offsets(partition).values(),
        )
        return range(start, end)

    def close(self) -> None:
        self._consumer.close()


def cut(batches: Sequence[Batch], marks: Mapping[str, int], size: int) -> list[dict[str, Batch]]:
    """Share batches out over steps of about `size` messages. No piece spans its source's mark."""
    steps = math.ceil(sum(len(batch.messages) for batch in batches) / size)
    pieces = zip_longest(*(_pieces(batch, marks[batch.source], steps) for batch in batches))
    return [{piece.source: piece for piece in step if piece is not None} for step in pieces] or [{}]


def _pieces(batch: Batch, mark: int, count: int) -> Iterator[Batch]:
    whole, length = batch.messages, len(batch.messages)
    cuts = {int(np.searchsorted(whole.position, mark)), *(length * n // count for n in range(count))}
    for start, stop in pairwise([0, *sorted(cuts - {0, length}), length]):
        first = int(whole.position[start]) if start else batch.first
        following = int(whole.position[stop]) if stop < length else batch.next
        yield batch._replace(
            messages=whole.part(slice(start, stop)),
            first=first,
            next=following,
            damaged=batch.damaged if stop == length else (),
        )
