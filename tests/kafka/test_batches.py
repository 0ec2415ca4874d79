"""The seam against the client's own `poll`, on a real broker."""

import random
from contextlib import closing

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import OffsetOutOfRangeError

from streamkm.kafka import batches, clients
from streamkm.kafka.compression import ENOUGH, LIMIT
from streamkm.kafka.settings import KafkaSettings
from tests.fixtures_kafka import create, produce, until


@pytest.fixture
def reading(broker, topic):
    opened = []

    def start(offset=0, partitions=1, **options):
        consumer = clients.consumer(KafkaSettings(bootstrap_servers=broker), **options)
        opened.append(consumer)
        reader = batches.BatchReader(consumer)
        consumer.assign([TopicPartition(topic, number) for number in range(partitions)])
        for partition in consumer.assignment():
            consumer.seek(partition, offset)
        return consumer, reader

    yield start
    for consumer in opened:
        consumer.close()


def drain(reader, partitions=1):
    found, latest = [], {}

    def drained():
        for batch in reader.poll(1):
            assert batch.source not in latest or batch.first == latest[batch.source].next
            found.append(batch)
            latest[batch.source] = batch
        return sum(batch.next >= batch.end for batch in latest.values()) == partitions

    while not drained():
        pass
    return found


def rows(found):
    return [
        (int(part.position[row]), round(part.time[row] * 1000), bool(part.keyed[row]), part[row])
        for part in (batch.messages for batch in found)
        for row in range(len(part))
    ]


def polled(broker, topic, offset):
    """What an untouched consumer reads, and where it stops."""
    partition, records = TopicPartition(topic, 0), []
    options = {"isolation_level": "read_committed", "fetch_max_wait_ms": 50}
    with closing(KafkaConsumer(bootstrap_servers=broker, **options)) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, offset)
        end = consumer.end_offsets([partition])[partition]
        while consumer.position(partition) < end:
            records += consumer.poll(100).get(partition, [])
    return [(r.offset, r.timestamp, r.key is not None, r.value) for r in records if r.value is not None], end


def send(producer, topic, rng, count):
    for _ in range(count):
        key, value = (rng.choice([None, b"", rng.randbytes(rng.randrange(40)) * 9]) for _ in range(2))
        headers = [("trace", rng.randbytes(5))] * rng.randrange(3)
        stamp = 1_700_000_000_000 + rng.randrange(10**9)
        producer.send(topic, value, b"k" if key is value is None else key, headers, timestamp_ms=stamp)
    producer.flush()


@pytest.mark.parametrize("codec", [None, "gzip", "snappy", "lz4", "zstd"])
def test_agrees_with_poll(broker, topic, reading, codec):
    create(
        broker,
        topic,
        retention_ms=-1,
        message_timestamp_type="LogAppendTime" if codec == "lz4" else "CreateTime",
    )
    rng, options = (
        random.Random(1),
        {"bootstrap_servers": broker, "compression_type": codec, "linger_ms": 500},
    )
    with (
        closing(KafkaProducer(**options)) as plain,
        closing(KafkaProducer(**options, transactional_id=f"{topic}-a")) as one,
        closing(KafkaProducer(**options, transactional_id=f"{topic}-b")) as other,
    ):
        one.init_transactions()
        other.init_transactions()
        for first_commits in True, False, False:
            one.begin_transaction()
            other.begin_transaction()
            for producer in plain, one, other, plain, other, one:
                send(producer, topic, rng, rng.choice([1, 20]))
            (one if first_commits else other).commit_transaction()
            (other if first_commits else one).abort_transaction()
        send(plain, topic, rng, 5)
        last = plain.send(topic, b"last")
        plain.flush()
    until(lambda: polled(broker, topic, 0)[1] > last.get().offset)

    everything, end = polled(broker, topic, 0)
    assert 50 < len(everything) < end - 50
    # Small fetches cut off their last batch, and most of these offsets lie inside a batch.
    for offset, size in (0, 1 << 20), (0, 1500), (7, 1 << 20), (end // 2, 3000), (end - 1, 100):
        consumer, reader = reading(offset, max_partition_fetch_bytes=size)
        found = drain(reader)
        assert rows(found) == [row for row in everything if row[0] >= offset]
        assert found[-1].next == consumer.position(TopicPartition(topic, 0)) == end


def test_an_open_transaction_holds_the_end_back(broker, topic, reading):
    create(broker, topic)
    produce(broker, topic, [(None, b"settled")])
    with closing(KafkaProducer(bootstrap_servers=broker, transactional_id=topic)) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(topic, b"open").get()
        _, reader = reading()
        assert drain(reader)[-1].end == 1
        producer.commit_transaction()
    assert until(lambda: rows(reader.poll(1)))[0][3] == b"open"


def test_pause_and_seek_still_work(broker, topic, reading):
    create(broker, topic, 2)
    for number in 0, 1:
        produce(broker, topic, [(None, b"%d" % row) for row in range(10)], partition=number)
    consumer, reader = reading(partitions=2)
    second = TopicPartition(topic, 1)
    consumer.pause(second)
    assert {batch.source for batch in drain(reader)} == {f"{topic}/0"}
    consumer.seek(second, 8)
    consumer.resume(second)
    assert [row[3] for row in until(lambda: rows(reader.poll(1)))] == [b"8", b"9"]


def test_an_offset_out_of_range_is_raised(broker, topic, reading):
    create(broker, topic)
    with pytest.raises(OffsetOutOfRangeError):
        drain(reading(5)[1])


def test_a_bomb_is_reported_and_large_fetches_come_in_parts(broker, topic, reading):
    create(broker, topic)
    values = [b"before", bytes(LIMIT + 1), *[bytes(ENOUGH // 2)] * 3, b"after"]
    options = {"compression_type": "zstd", "max_request_size": 1 << 30, "batch_size": 1}
    produce(broker, topic, [(None, value) for value in values], **options)
    found = drain(reading()[1])
    assert [row[0] for row in rows(found)] == [0, 2, 3, 4, 5]
    assert [(report.position, report.reason) for batch in found for report in batch.damaged] == [
        (1, "corrupt_batch")
    ]
    assert max(len(batch.messages) for batch in found) == 2


def test_damage_on_the_way_is_fetched_again(broker, topic, reading, monkeypatch):
    create(broker, topic)
    produce(broker, topic, [(None, b"intact")])
    split, spoiled = batches.split, [b"broken"]

    def once_spoiled(data, *rest):
        return split(data.replace(b"intact", spoiled.pop()) if data and spoiled else data, *rest)

    monkeypatch.setattr(batches, "split", once_spoiled)
    found = drain(reading()[1])
    assert not spoiled
    assert [row[3] for row in rows(found)] == [b"intact"]
    assert not any(batch.damaged for batch in found)


def test_damage_on_the_brokers_disk_is_reported_and_skipped(secured, topic):
    create(secured.address, topic)
    for value in b"before", b"intact", b"after":
        produce(secured.address, topic, [(None, value)])
    with next((secured.folder / "data" / f"{topic}-0").glob("*.log")).open("r+b") as segment:
        segment.seek(segment.read().index(b"intact"))
        segment.write(b"broken")
    with clients.consumer(KafkaSettings(bootstrap_servers=secured.address)) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        consumer.seek(TopicPartition(topic, 0), 0)
        found = drain(batches.BatchReader(consumer))
    assert [row[3] for row in rows(found)] == [b"before", b"after"]
    (report,) = [report for batch in found for report in batch.damaged]
    assert report.detail == "the record batch from offset 1 to 1 fails its checksum"
