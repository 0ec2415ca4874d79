"""Sending messages to a topic, as a collector would."""

from collections import deque
from collections.abc import Iterable
from contextlib import closing
from typing import Any

from streamkm.kafka import clients, topics
from streamkm.kafka.settings import KafkaSettings

_IN_FLIGHT = 20_000  # messages; the client itself would buffer without bound


def send(settings: KafkaSettings, topic: str, messages: Iterable[tuple[bytes, bytes]]) -> int:
    """Send (key, payload) pairs, creating the topic if need be. Return their number once all are stored."""
    count = 0
    pending: deque[Any] = deque()
    with clients.reported():
        with clients.admin(settings) as admin:
            topics.create(admin, topic)
        with closing(clients.producer(settings, linger_ms=20, batch_size=256 << 10)) as producer:
            for key, payload in messages:
                pending.append(producer.send(topic, payload, key))
                count += 1
                while pending and (pending[0].is_done or len(pending) > _IN_FLIGHT):
                    pending.popleft().get()
            for future in pending:
                future.get()
    return count
