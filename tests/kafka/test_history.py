from contextlib import closing

import pytest
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition

from streamkm.errors import UnavailableError, UserError
from streamkm.kafka import history, produce
from streamkm.kafka.settings import KafkaSettings
from tests.fixtures_kafka import create, read

START = 1_700_000_000


@pytest.fixture
def kafka(broker):
    return KafkaSettings(bootstrap_servers=broker)


@pytest.fixture
def filled(broker, topic):
    """Partitions 0 and 1 hold 30 messages a second apart, and partition 2 holds none."""
    create(broker, topic, 3, retention_ms=-1)
    with closing(KafkaProducer(bootstrap_servers=broker, linger_ms=20)) as producer:
        for row in range(60):
            producer.send(
                topic, b"%d" % (row // 2), partition=row % 2, timestamp_ms=(START + row // 2) * 1000
            )
    return [f"{topic}/{number}" for number in range(3)]


def numbers(messages):
    return [int(messages[row]) for row in range(len(messages))]


def test_a_time_range_is_read_to_its_end(kafka, topic, filled):
    ranges = history.ranges(kafka, [topic], START + 4.5, START + 20)
    assert ranges == dict(zip(filled, [range(5, 20), range(5, 20), range(0)], strict=True))
    found = {source: [] for source in filled}
    with history.History(kafka, ranges) as past:
        feeds = past.feeds(skip={filled[0]})
        assert [(len(feed.data), feed.drained) for feed in feeds] == [(0, False), (15, True), (0, True)]
        feeds += past.feeds(skip={filled[0]})
        assert past.done
    for feed in feeds:
        found[feed.source] += numbers(feed.data)
    assert list(found.values()) == [list(range(5, 20)), list(range(5, 20)), []]


def test_take_gives_exact_ranges_across_fetches(kafka, topic):
    values = [b"%d" % row + b" " * 50_000 for row in range(200)]
    assert produce.send(kafka, topic, ((b"key", value) for value in values)) == 200
    source = f"{topic}/0"
    with history.History(kafka, {source: range(3, 199)}) as past:
        for first, stop in (3, 4), (4, 4), (4, 190), (190, 199):
            messages = past.take(source, stop)
            assert [messages[row] for row in range(len(messages))] == values[first:stop]
            assert messages.position.tolist() == list(range(first, stop))


def test_a_sample_holds_the_newest_messages(kafka, topic, filled):
    newest = list(range(18, 30))
    assert [*map(numbers, history.sample(kafka, [topic], 24).values())] == [newest, newest, []]


def test_offsets_that_aged_out_are_named(broker, kafka, topic, filled):
    with closing(KafkaAdminClient(bootstrap_servers=broker)) as admin:
        admin.delete_records({TopicPartition(topic, 0): 10})
    assert history.ranges(kafka, [topic])[filled[0]] == range(10, 30)
    past = history.History(kafka, {filled[0]: range(5, 30)})
    with past, pytest.raises(history.ExpiredError, match="/0 no longer holds offset 5"):
        past.take(filled[0], 30)


def test_a_missing_topic_is_named_and_not_created(kafka, topic):
    for _ in range(2):
        with pytest.raises(UnavailableError, match=f"no topic named {topic}"):
            history.sample(kafka, [topic], 10)


def test_a_message_that_the_broker_refuses_fails_the_send(broker, kafka, topic):
    create(broker, topic, max_message_bytes=1000)
    with pytest.raises(UserError, match="MessageSizeTooLarge"):
        produce.send(kafka, topic, [(b"key", bytes(2000))])
    assert not read(broker, topic)
