import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from kafka import TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import KafkaTimeoutError

from streamkm.errors import UnavailableError, UserError
from streamkm.kafka import clients, topics
from streamkm.kafka.settings import DeliverySettings, KafkaSettings, OutputSettings
from tests.broker import free_port
from tests.fixtures_kafka import create


def named(*inputs, name=None, **output):
    return topics.Names.of(inputs, OutputSettings(**output), DeliverySettings(name=name))


@pytest.fixture
def kafka(broker):
    return KafkaSettings(bootstrap_servers=broker)


@pytest.fixture
def names(topic):
    return named(topic, alerts_topic=f"{topic}-alerts")


def sizes(kafka, names):
    every = [*names.inputs, names.alerts, names.dead_letters, names.state, names.control, names.replies]
    with clients.admin(kafka) as admin:
        return [*map(topics.sizes(admin, every).get, every)]


def test_deployments_differ_in_name_unless_their_topics_are_the_same():
    different = [
        named("a"),
        named("a", "b"),
        named("a-b"),
        named("a.b"),
        named("a_b"),
        named("a", alerts_topic="b"),
        named("x" * 200 + "1"),
        named("x" * 200 + "2"),
    ]
    # Kafka takes '.' and '_' for the same character when it creates a topic.
    assert len({names.state.replace(".", "_") for names in different}) == len(different)
    assert named("b", "a", "a") == named("a", "b")
    assert named("a", name="mine").transactional_id(2) == "mine-2"


def test_alerts_cannot_feed_the_input():
    with pytest.raises(UserError, match="topic metrics has two uses"):
        named("metrics", alerts_topic="metrics")


def test_replicas_create_and_widen_their_own_topics_but_never_the_input(kafka, names):
    assert len(topics.ensure(kafka, names, 2, None, dry_run=True)) == 5
    assert sizes(kafka, names) == [0, 0, 0, 0, 0, 0]
    for shards in 2, 3:
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda count: topics.ensure(kafka, names, count, None), [shards] * 3))
        assert sizes(kafka, names) == [0, 1, 1, shards, 1, shards]
    with clients.admin(kafka) as admin:
        configs = admin.describe_configs([ConfigResource("topic", names.state)])["topic"][names.state]
    assert configs["cleanup.policy"]["value"] == "compact"
    assert int(configs["segment.bytes"]["value"]) == 64 << 20


@pytest.mark.parametrize(
    ("configs", "message"),
    [
        ({}, "cleanup.policy=delete"),
        ({"cleanup_policy": "compact,delete"}, "models would expire"),
        ({"cleanup_policy": "compact", "max_message_bytes": 100_000}, "max.message.bytes"),
    ],
)
def test_a_state_topic_that_would_lose_models_is_refused(broker, kafka, names, configs, message):
    create(broker, names.state, **configs)
    with pytest.raises(UserError, match=message):
        topics.ensure(kafka, names, 1, None)


def test_clients_do_not_create_the_topics_that_they_ask_for(broker, kafka, topic):
    with clients.consumer(kafka) as consumer, closing(clients.producer(kafka, max_block_ms=500)) as producer:
        consumer.assign([TopicPartition(topic, 0)])
        consumer.seek(TopicPartition(topic, 0), 0)
        consumer.poll(300)
        with pytest.raises(KafkaTimeoutError):
            producer.send(topic, b"lost").get()
    create(broker, topic)  # fails if it exists


def test_more_replicas_than_brokers_is_explained(kafka, names):
    with pytest.raises(UserError, match=r"cannot create it: .*replication factor of 3"):
        topics.ensure(kafka, names, 1, 3)


def test_an_illegal_topic_name_is_not_waited_for(kafka):
    with pytest.raises(UserError, match="not a topic name"):
        topics.partitions(kafka, ["my metrics"])


@pytest.mark.parametrize("make", [clients.consumer, clients.producer, clients.admin])
def test_an_absent_broker_is_named_and_leaves_no_thread(make):
    before, address = set(threading.enumerate()), f"127.0.0.1:{free_port()}"
    with pytest.raises(UnavailableError, match=f"{address} cannot be reached .*ECONNREFUSED"):
        make(KafkaSettings(bootstrap_servers=address))
    assert set(threading.enumerate()) <= before


def test_one_live_bootstrap_server_is_enough(broker):
    servers = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    for _ in range(5):
        with clients.admin(KafkaSettings(bootstrap_servers=[*servers, broker])) as admin:
            assert admin.describe_cluster()["brokers"]


def test_waiting_for_a_broker_says_why_and_can_be_stopped(monkeypatch):
    stop, reasons = threading.Event(), []
    monkeypatch.setattr(clients.log, "warning", lambda _, extra: (reasons.append(extra["error"]), stop.set()))
    kafka = KafkaSettings(bootstrap_servers=f"127.0.0.1:{free_port()}")
    assert not clients.wait(kafka, stop)
    assert "cannot be reached" in reasons[0]
