"""A shard's partition of the state topic, as named values of any size."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kafka import TopicPartition

from streamkm.errors import UnavailableError
from streamkm.kafka.topics import RECORD_BYTES
from streamkm.kafka.writer import Record
from streamkm.snapshot import Part, StateError

PARTS = "part/"
_CHUNK_BYTES = RECORD_BYTES - 1000
_STALL_SECONDS = 30


class Store:
    """A value is kept under the keys `name#0`, `name#1`, ..., which are written once and later deleted."""

    def __init__(self, topic: str, shard: int) -> None:
        self.partition = TopicPartition(topic, shard)
        self.end = 0  # the partition is known to reach this offset
        self._chunks: Counter[str] = Counter()  # by name
        self._offsets: dict[bytes, int] = {}  # by key, as scanned

    def put(self, name: str, value: bytes) -> list[Record]:
        chunks = [value[at : at + _CHUNK_BYTES] for at in range(0, len(value), _CHUNK_BYTES)]
        self._chunks[name] = len(chunks)
        return [self._record(key, chunk) for key, chunk in zip(self._keys(name), chunks, strict=True)]

    def keep(self, wanted: Callable[[str], bool]) -> list[Record]:
        """Return the records that delete all other names."""
        deletions = [self._record(key, None) for n in self._chunks if not wanted(n) for key in self._keys(n)]
        self._chunks = Counter({name: count for name, count in self._chunks.items() if wanted(name)})
        return deletions

    def scan(self, consumer: Any) -> dict[str, bytes]:
        """Learn what the partition holds. Return every value but a checkpoint's parts, which may be huge."""
        consumer.assign([self.partition])
        consumer.seek_to_beginning()
        self.end = consumer.end_offsets([self.partition])[self.partition]
        values: dict[bytes, bytes] = {}
        for record in self._read(consumer):
            key = record.key or b""
            if record.value is None:
                self._offsets.pop(key, None)
                values.pop(key, None)
            else:
                self._offsets[key] = record.offset
                values[key] = b"" if key.startswith(PARTS.encode()) else record.value
        self._chunks = Counter(key.decode(errors="replace").rpartition("#")[0] for key in self._offsets)
        return {
            name: b"".join(values.get(key, b"") for key in self._keys(name))
            for name in self._chunks
            if not name.startswith(PARTS)
        }

    def stream(self, consumer: Any, names: Sequence[str]) -> Iterator[Part]:
        """Read these parts, which are in the order of their writing, one at a time."""
        if missing := [name for name in names if not self._chunks[name]]:
            raise StateError(f"the stored state is damaged: {missing[0]} is missing")
        offsets = {name: [self._offsets.get(key, self.end) for key in self._keys(name)] for name in names}
        consumer.seek(self.partition, offsets[names[0]][0])
        records = self._read(consumer)
        for name in names:
            # A chunk that is absent or out of order comes out empty, and fails the part's checksum.
            chunks = [next((one.value for one in records if one.offset == at), b"") for at in offsets[name]]
            yield Part(name, b"".join(chunks))

    def _read(self, consumer: Any) -> Iterator[Any]:
        """Go by the position, since markers and compaction leave offsets without a record."""
        reached, deadline = -1, time.monotonic() + _STALL_SECONDS
        while reached < self.end:
            position = consumer.position(self.partition, timeout_ms=1000) or 0
            if position > reached:
                reached, deadline = position, time.monotonic() + _STALL_SECONDS
            elif time.monotonic() > deadline:
                raise UnavailableError(f"Kafka has stopped serving the topic {self.partition.topic}")
            if reached < self.end:
                yield from consumer.poll(20, max_records=10_000).get(self.partition, ())

    def _keys(self, name: str) -> list[bytes]:
        return [f"{name}#{chunk}".encode() for chunk in range(self._chunks[name])]

    def _record(self, key: bytes, value: bytes | None) -> Record:
        return Record(self.partition.topic, key, value, self.partition.partition)
