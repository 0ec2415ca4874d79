"""A simulated fleet's JSON messages, on a topic of the real broker."""

import os
import random
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from streamkm.simulate.fleet import Fleet

PARTITIONS = 4
Message = tuple[str, bytes]  # key and payload


def client(**options: object) -> dict[str, Any]:
    """librdkafka's settings, with `_` for `.`."""
    options |= {"bootstrap_servers": os.environ["STREAMKM_TEST_BROKER"]}
    return {name.replace("_", "."): value for name, value in options.items()} | {"log_level": 3}


def messages(fleet: Fleet, steps: int, precise: bool = False, shuffled: bool = False) -> list[Message]:
    """Values have three decimals, or all 17 digits; keys come in one order, or in a new one each time."""
    samples, result = fleet.advance(steps), []
    rows = samples.value.reshape(len(samples), -1)
    if precise:
        rows = rows + np.random.default_rng(0).uniform(0, 0.001, rows.shape)
    shuffle = random.Random(0).shuffle
    for code, timestamp, row in zip(samples.entity.codes.tolist(), samples.time.tolist(), rows, strict=True):
        metrics = list(zip(fleet.metrics, row.tolist(), strict=True))
        if shuffled:
            shuffle(metrics)
        message = {"entity": fleet.names[code], "timestamp": int(timestamp), "metrics": dict(metrics)}
        result.append((fleet.names[code], msgspec.json.encode(message)))
    return result


class Topic:
    def __init__(self, name: str) -> None:
        self.name = name
        self.partitions = [TopicPartition(name, number, 0) for number in range(PARTITIONS)]

    def send(self, producer: Producer, batch: Sequence[Message]) -> None:
        for key, payload in batch:
            producer.produce(self.name, payload, key)

    def stage(self, batch: Sequence[Message], **options: object) -> Callable[[], None]:
        """Write in a transaction. The function returned commits it, so that all arrives at once."""
        options = {"linger_ms": 20, "queue_buffering_max_messages": 0, **options}
        producer = Producer(client(transactional_id=f"{self.name}-writer", **options))
        producer.init_transactions()
        producer.begin_transaction()
        self.send(producer, batch)
        producer.flush()
        return producer.commit_transaction

    def consume(self, handle: Callable[[list[bytes]], object], warm: int, count: int) -> float:
        """Messages per CPU second of a consumer that hands batches of 4,096 to `handle`, after `warm`."""
        # A short queue keeps the client from fetching, untimed, far into the messages that count.
        consumer = Consumer(
            client(group_id=f"{self.name}-peer", fetch_queue_backoff_ms=5, queued_min_messages=20_000)
        )
        consumer.assign(self.partitions)
        read, marks = 0, []
        for goal in warm, warm + count:
            while read < goal:
                batch = consumer.consume(min(4096, goal - read), 60)
                handle([message.value() for message in batch])
                read += len(batch)
            marks.append(time.process_time())
        consumer.close()
        return count / (marks[1] - marks[0])


@contextmanager
def topic() -> Iterator[Topic]:
    """A new topic. Afterwards it is deleted, with every topic that is named after it."""
    admin, name = AdminClient(client()), f"bench-{uuid.uuid4().hex[:12]}"
    admin.create_topics([NewTopic(name, PARTITIONS)])[name].result()
    try:
        yield Topic(name)
    finally:
        for deleted in admin.delete_topics([t for t in admin.list_topics().topics if name in t]).values():
            deleted.result()
