"""The seam through which kafka-python hands over whole fetches, in place of an object per record.

The client still decides what to fetch and from where, and keeps positions, pauses and leader epochs.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import Fetcher

from streamkm.errors import UserError
from streamkm.kafka import clients
from streamkm.kafka.compression import ENOUGH, Inflater
from streamkm.kafka.split import split
from streamkm.records import DeadLetter, Messages


class Batch(NamedTuple):
    """What a partition holds from offset `first` up to `next`. That may be no message at all."""

    source: str
    messages: Messages
    first: int
    next: int
    end: int  # the partition's last stable offset
    damaged: Sequence[DeadLetter]  # a report for each record batch that had to be skipped


class BatchReader:
    """Takes over a consumer's `poll`. Its other methods work as before."""

    def __init__(self, consumer: KafkaConsumer) -> None:
        self._consumer = consumer
        consumer._fetcher = _Fetcher(consumer._client, consumer._subscription, **consumer.config)

    def poll(self, timeout: float) -> list[Batch]:
        """At most one batch a partition, and a bounded number of bytes in all."""
        fetched = self._consumer.poll(timeout * 1000, max_records=ENOUGH)
        if fetched and not self._consumer._fetcher._completed_fetches:
            self._consumer._fetcher.send_fetches()  # so that the broker works while the caller does
        return [batch for (batch,) in fetched.values()]


class _Fetcher(Fetcher):  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.inflater = Inflater()
        self.suspects: dict[TopicPartition, int] = {}  # the positions at which damage was last seen

    def _create_fetch_requests(self) -> dict[int, Any]:
        requests: dict[int, Any] = super()._create_fetch_requests()
        for request, _ in requests.values():
            # To parse version 12, the client copies the rest of the answer once for each partition in it.
            request._max_version = 11
        return requests

    def _parse_fetched_data(self, fetch: Any) -> "_Fetched | None":
        if parsed := super()._parse_fetched_data(fetch):
            return _Fetched(self, fetch, parsed.on_drain)
        return None

    def _append(self, drained: dict[TopicPartition, list[Batch]], part: "_Fetched", *limits: Any) -> int:
        """The client adds these results up to `max_records`, which thus counts bytes."""
        taken = super()._append(drained, part, *limits)
        if part:
            return ENOUGH  # the rest of it waits for the next poll
        return len(drained[part.topic_partition][0].messages.data) if taken else 0


class _Fetched:
    """One partition's share of a fetch, in place of the client's `PartitionRecords`."""

    def __init__(self, fetcher: _Fetcher, fetch: Any, on_drain: Callable[["_Fetched"], None]) -> None:
        self._fetcher, self._answer, self._on_drain = fetcher, fetch.partition_data, on_drain
        self.topic_partition = fetch.topic_partition
        self.next_fetch_offset = fetch.fetched_offset
        self.leader_epoch = fetcher._subscriptions.position(fetch.topic_partition).leader_epoch
        self.bytes_read = len(self._answer.records)

    def __bool__(self) -> bool:
        return self._answer is not None

    def drain(self) -> None:
        if self:
            self._answer = None
            self._on_drain(self)

    def take(self, _: int) -> list[Batch]:
        answer, first, source = self._answer, self.next_fetch_offset, clients.source(self.topic_partition)
        aborted = [(entry.producer_id, entry.first_offset) for entry in answer.aborted_transactions or ()]
        result = split(answer.records, first, aborted, self._fetcher.inflater)
        if result.whole:
            self.drain()
        if result.damaged and self._fetcher.suspects.get(self.topic_partition) != first:
            # The damage may have happened on the way, so fetch once more before skipping anything.
            self._fetcher.suspects[self.topic_partition] = first
            self.drain()
            return []
        if result.next > first:
            self.next_fetch_offset, self.leader_epoch = result.next, result.epoch
        elif answer.records:
            raise UserError(f"{source} cannot be read at offset {first}: the broker's log is corrupt there")
        damaged = [DeadLetter(source, offset, "corrupt_batch", why, b"") for offset, why in result.damaged]
        end = answer.last_stable_offset if answer.last_stable_offset >= 0 else answer.high_watermark
        return [Batch(source, result.messages, first, result.next, end, damaged)]
