"""A deployment's names on the cluster, and the topics behind them."""

import hashlib
import logging
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.protocol.metadata import CoordinatorType, FindCoordinatorRequest

from streamkm.errors import UnavailableError, UserError
from streamkm.kafka import acls, clients
from streamkm.kafka.settings import DeliverySettings, KafkaSettings, OutputSettings

log = logging.getLogger(__name__)

RECORD_BYTES = 1_000_000  # the state topic takes record batches of this size, at least

_COORDINATOR_SECONDS = 10  # a new cluster makes its internal topics when they are first asked for

# Kafka never compacts the newest segment, and a restore reads all that is not compacted.
_STATE = {
    "cleanup.policy": "compact",
    "segment.bytes": str(64 << 20),
    "segment.ms": str(4 * 3600 * 1000),
    "min.cleanable.dirty.ratio": "0.1",
    "max.message.bytes": "1048588",
}


class Names(NamedTuple):
    inputs: tuple[str, ...]
    alerts: str
    dead_letters: str
    group: str
    state: str
    control: str
    replies: str

    @classmethod
    def of(cls, inputs: Sequence[str], output: OutputSettings, delivery: DeliverySettings) -> Self:
        """
        >>> Names.of(["metrics"], OutputSettings(), DeliverySettings()).state
        'streamkm-metrics-f4648ff5-state'
        """
        inputs, alerts = tuple(sorted(set(inputs))), output.alerts_topic
        digest = hashlib.sha256(" ".join([*inputs, alerts]).encode()).hexdigest()
        name = delivery.name or f"streamkm-{inputs[0][:40]}-{digest[:8]}"
        dead_letters = output.dead_letter_topic or f"{alerts}-dead-letters"
        own = f"{name}-state", f"{name}-control", f"{name}-replies"
        every = [*inputs, alerts, dead_letters, *own]
        if shared := [topic for topic in every if every.count(topic) > 1]:
            raise UserError(
                f"topic {shared[0]} has two uses: the input, alert and dead-letter topics must all differ"
            )
        return cls(inputs, alerts, dead_letters, name, *own)

    def transactional_id(self, shard: int) -> str:
        return f"{self.group}-{shard}"


def partitions(settings: KafkaSettings, topics: Sequence[str]) -> list[TopicPartition]:
    """All partitions, in order. Raises `UnavailableError` while a topic does not exist."""
    with clients.reported(), clients.admin(settings) as admin:
        counts = sizes(admin, topics)
    if absent := [topic for topic in topics if not counts[topic]]:
        raise UnavailableError(f"there is no topic named {', '.join(absent)}: check the name, or create it")
    return [TopicPartition(topic, number) for topic in sorted(counts) for number in range(counts[topic])]


def sizes(admin: KafkaAdminClient, topics: Sequence[str]) -> dict[str, int]:
    """Each topic's number of partitions; 0 if it does not exist."""
    described = admin.describe_topics(topics)
    for topic in described:
        if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
            raise UserError(
                f"Kafka's ACLs deny all access to topic {topic['name']}: `streamkm check` lists those missing"
            )
        if topic["error_code"] == errors.InvalidTopicError.errno:
            raise UserError(f"{topic['name']!r} is not a topic name: use letters, digits, '.', '_' and '-'")
    return {topic["name"]: len(topic["partitions"]) for topic in described}


def authorize(settings: KafkaSettings, names: Names, shards: int) -> None:
    """Raise a `UserError` that lists the ACLs that the daemon lacks, but for those that `ensure` needs."""
    needs = {topic: ["Read"] for topic in (*names.inputs, names.control)}
    needs |= {topic: ["Write"] for topic in (names.alerts, names.dead_letters, names.replies)}
    needs[names.state] = ["Read", "Write", "DescribeConfigs"]
    transactions = [names.transactional_id(shard) for shard in range(shards)]
    with clients.reported(), clients.admin(settings) as admin:
        acls.require(acls.on_topics(admin, needs) + acls.on_group(admin, names.group, transactions))


def ensure(
    settings: KafkaSettings, names: Names, shards: int, replication: int | None, dry_run: bool = False
) -> list[str]:
    """Verify streamkm's own topics, create or widen them as needed, and return the new ones."""
    layouts = {
        names.alerts: _layout(-1, replication),
        names.dead_letters: _layout(1, replication),
        names.state: _layout(shards, replication, _STATE),
        names.control: _layout(1, replication),
        names.replies: _layout(shards, replication),
    }
    with clients.reported(), clients.admin(settings) as admin:
        _await_coordinator(admin, CoordinatorType.GROUP, names.group, "offsets.topic")
        _await_coordinator(
            admin, CoordinatorType.TRANSACTION, names.transactional_id(0), "transaction.state.log"
        )
        counts = sizes(admin, list(layouts))
        if counts[names.state]:
            _verify_state(admin, names.state)
        absent = {topic: layout for topic, layout in layouts.items() if not counts[topic]}
        if absent:
            answer = admin.create_topics(absent, validate_only=dry_run, raise_errors=False)
            _require(answer["topics"], "create it", "Create", errors.TopicAlreadyExistsError)
        if narrow := {topic: shards for topic in (names.state, names.replies) if 0 < counts[topic] < shards}:
            answer = admin.create_partitions(narrow, validate_only=dry_run, raise_errors=False).to_dict()
            _require(
                answer["results"], f"widen it to {shards} partitions", "Alter", errors.InvalidPartitionsError
            )
        if (absent or narrow) and not dry_run:
            admin.wait_for_topics(list(layouts), 30_000)
            log.info("prepared topics", extra={"topics": [*absent, *narrow]})
    return list(absent)


def create(admin: KafkaAdminClient, topic: str) -> None:
    """Create a topic with the broker's defaults, unless it exists."""
    if not sizes(admin, [topic])[topic]:
        answer = admin.create_topics([topic], raise_errors=False)
        _require(answer["topics"], "create it", "Create", errors.TopicAlreadyExistsError)
        admin.wait_for_topics([topic], 30_000)


def _layout(count: int, replication: int | None, configs: Mapping[str, str] = {}) -> dict[str, object]:
    return {"num_partitions": count, "replication_factor": replication or -1, "configs": configs}


def _require(results: Sequence[Mapping[str, object]], action: str, operation: str, raced: type) -> None:
    """Raise unless each topic was changed as asked, by this replica or by one that `raced` it."""
    denied = errors.TopicAuthorizationFailedError.errno
    acls.require([f"{operation} on topic {row['name']}" for row in results if row["error_code"] == denied])
    for row in results:
        if (error := errors.for_code(row["error_code"])) not in (errors.NoError, raced):
            failure = UnavailableError if issubclass(error, errors.RetriableError) else UserError
            raise failure(f"topic {row['name']}: cannot {action}: {row['error_message'] or error.__name__}")


def _await_coordinator(admin: KafkaAdminClient, kind: CoordinatorType, key: str, setting: str) -> None:
    """The clients would wait for one without end, and never say why."""
    request = FindCoordinatorRequest(key=key, key_type=kind.value, max_version=3)
    deadline = time.monotonic() + _COORDINATOR_SECONDS
    while clients.ask(admin, request) is errors.CoordinatorNotAvailableError:
        if time.monotonic() > deadline:
            raise UnavailableError(
                f"Kafka has no {kind.name.lower()} coordinator: check that enough brokers are up for their "
                f"{setting}.replication.factor, which is 3 by default"
            )
        time.sleep(0.2)


def _verify_state(admin: KafkaAdminClient, topic: str) -> None:
    described = admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
    configs = {key: config["value"] for key, config in described["topic"][topic].items()}
    if not configs:
        raise UnavailableError(f"the broker does not know the settings of topic {topic} yet")
    if configs["cleanup.policy"] != "compact":
        raise UserError(
            f"topic {topic} has cleanup.policy={configs['cleanup.policy']}, under which the models would "
            "expire: set it to compact"
        )
    if int(configs["max.message.bytes"]) < RECORD_BYTES:
        raise UserError(f"topic {topic} is too small for the models: set its max.message.bytes to 1048588")
    if int(configs.get("segment.bytes", 0)) > 256 << 20:
        advice = {"topic": topic, "advice": f"set segment.bytes to {_STATE['segment.bytes']}"}
        log.warning("the state topic has large segments, which slow down restores", extra=advice)
