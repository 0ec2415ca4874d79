"""Commands to a running deployment, and its replies.

The control topic has one partition, which every shard reads, keeping its own position with its state.
A shard writes one reply to each command, to its own partition of the reply topic.
"""

import logging
import time
from contextlib import closing
from typing import NamedTuple

from kafka import KafkaConsumer, TopicPartition
from pydantic import ValidationError

from streamkm.alerts import Command, Reply
from streamkm.errors import UserError
from streamkm.kafka import acls, clients, topics
from streamkm.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)


class Answers(NamedTuple):
    replies: list[Reply]
    silent: list[int]  # the shards whose replies were awaited in vain


def decode(value: bytes | None) -> Command | None:
    """Read a record of the control topic. Anything but a command is logged and ignored."""
    try:
        return Command.model_validate_json(value or b"")
    except ValidationError as error:
        problem = error.errors()[0]
        log.warning("ignored a control record", extra={"field": problem["loc"], "error": problem["msg"]})
        return None


def send(settings: KafkaSettings, names: topics.Names, command: Command, timeout: float) -> Answers:
    """Queue a command, and wait for all shards to reply, or for the one that holds its target."""
    with clients.reported():
        with clients.admin(settings) as admin:
            acls.require(acls.on_topics(admin, {names.control: ["Write"], names.replies: ["Read"]}))
            counts = topics.sizes(admin, [names.control, names.replies])
        if not all(counts.values()):
            raise UserError(
                f"no daemon has run under the name {names.group}, so nothing was sent: give the same "
                "--config, or --topic and --alerts-topic, as the daemon has"
            )
        with clients.consumer(settings) as consumer:
            partitions = [TopicPartition(names.replies, shard) for shard in range(counts[names.replies])]
            consumer.assign(partitions)
            for partition, end in consumer.end_offsets(partitions).items():
                consumer.seek(partition, end)
            with closing(clients.producer(settings)) as producer:
                producer.send(names.control, command.encode(), command.id.encode(), partition=0).get()
            return _collect(consumer, command, len(partitions), time.monotonic() + timeout)


def _collect(consumer: KafkaConsumer, command: Command, shards: int, deadline: float) -> Answers:
    replies: dict[int, Reply] = {}
    while len(replies) < shards and (left := deadline - time.monotonic()) > 0:
        for records in consumer.poll(min(left, 1) * 1000).values():
            for record in records:
                if command.id.encode() in (record.value or b""):
                    replies[record.partition] = Reply.model_validate_json(record.value)
                    # The topic keeps its partitions when a deployment goes back to one shard.
                    shards = int(dict(record.headers).get("shards", shards))
        if command.action != "mute" and any(reply.known for reply in replies.values()):
            return Answers(list(replies.values()), [])
    return Answers(list(replies.values()), [shard for shard in range(shards) if shard not in replies])
