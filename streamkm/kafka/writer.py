"""A shard's transactional producer, with a deadline on every wait."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaConnectionError, KafkaError, KafkaTimeoutError
from kafka.structs import ConsumerGroupMetadata

from streamkm.kafka import clients
from streamkm.kafka.settings import KafkaSettings


class Record(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None  # None deletes the key
    partition: int | None = None  # None goes by the key
    headers: list[tuple[str, bytes]] | None = None


class Writer:
    """After any `KafkaError` but `CommitFailedError`, it is fit only for `close`."""

    def __init__(self, kafka: KafkaSettings, transactional_id: str, timeout: float) -> None:
        self._producer = clients.producer(
            kafka,
            transactional_id=transactional_id,
            transaction_timeout_ms=int(1000 * timeout),
            max_block_ms=int(1000 * timeout),
            compression_type=None,  # state is compressed already, and any client can read plain alerts
            batch_size=1 << 17,
            linger_ms=20,
            retry_backoff_ms=20,
        )
        network = self._producer._sender._client
        network.await_ready = partial(_is_ready, network.await_ready)
        self._timeout, self._deadline = timeout, 0.0
        self._sent: list[Any] = []

    def fence(self) -> None:
        """Bar every earlier writer with this id, and settle the transaction that it left open."""
        self._producer.init_transactions()

    def begin(self) -> None:
        self._producer.begin_transaction()
        self._deadline, self._sent = time.monotonic() + self._timeout, []

    def send(self, records: Iterable[Record]) -> None:
        self._sent += [self._producer.send(**record._asdict()) for record in records]

    def include(self, partitions: Iterable[TopicPartition]) -> None:
        """Have the transaction's end marked in these partitions, though it sends them nothing."""
        for partition in partitions:
            self._producer._transaction_manager.maybe_add_partition_to_transaction(partition)

    def flush(self) -> int:
        """Wait until the broker has every record, and return the offset of the last.

        The client would report a commit as done after it has given up the transaction over a failed record.
        """
        self._producer.flush(self._remaining())
        for future in self._sent:
            if future.failed():
                raise future.exception
        return int(self._sent[-1].get(self._remaining()).offset)

    def mark(self, offsets: Mapping[str, int], lease: ConsumerGroupMetadata) -> None:
        """Add the group's offsets. Raises `CommitFailedError` if the lease is out of date."""
        marks = {clients.partition(source): OffsetAndMetadata(at, "", -1) for source, at in offsets.items()}
        self._await(self._producer._transaction_manager.send_offsets_to_transaction(marks, lease))

    def commit(self) -> None:
        self._await(self._producer._transaction_manager.begin_commit())

    def abort(self) -> None:
        self._await(self._producer._transaction_manager.begin_abort())

    def close(self) -> None:
        self._producer._sender.force_close()
        with suppress(KafkaError):
            self._producer.close(timeout=1)

    def _await(self, request: Any) -> None:
        """The producer's own methods wait without limit."""
        self._producer._sender.wakeup()
        if not request.wait(1000 * self._remaining()):
            raise KafkaTimeoutError(f"the transaction did not end within {self._timeout:g} s")

    def _remaining(self) -> float:
        return max(0.0, self._deadline - time.monotonic())


def _is_ready(await_ready: Callable[..., bool], node: object, timeout_ms: float) -> bool:
    """Told False, the producer looks for its coordinator's new broker. On an error, it drops the request."""
    try:
        return await_ready(node, timeout_ms)
    except KafkaConnectionError:
        return False
