"""`streamkm run` at its defaults on the real broker: rate, latency, start-up and awkward producers."""

import json
import os
import signal
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

import numpy as np
from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks import peers
from benchmarks.measure import Result, every_core
from benchmarks.traffic import Message, Topic, client, messages, topic
from streamkm.simulate.fleet import Fleet
from tests.fixtures_kafka import Daemon, until

ENTITIES, METRICS = 1000, 16
WARM, TIMED, VARIANT = 600, 1024, 200  # steps
LIVE_SECONDS = 6
RATE = "messages/CPU s"


def run() -> Iterator[Result]:
    fleet, river = Fleet(ENTITIES, METRICS), _river()
    with topic() as source:
        with running(source) as daemon:
            _rate(daemon, source, messages(fleet, WARM))
            rate = _rate(daemon, source, messages(fleet, TIMED))
            work = f"Daemon, JSON, {ENTITIES:,} entities x {METRICS} metrics"
            yield Result(work, RATE, rate, "confluent-kafka, River per entity (20 entities)", river, 15)
            fleet_kmeans = source.consume(peers.FleetKMeans(fleet.metrics).consume, 100_000, 1_000_000)
            yield Result(work, RATE, rate, "confluent-kafka, msgspec, one MiniBatchKMeans", fleet_kmeans, 1)
            for variant, figure in _variants(daemon, source, fleet):
                yield Result(f"Daemon, {variant}", RATE, figure, "the daemon, as above", rate)
            yield _latency(source, fleet, rate / 2)
            wait(daemon, source)
        source.stage(messages(fleet, 1))()
        start = time.monotonic()
        with running(source) as daemon:
            wait(daemon, source)
            work = f"Warm start, to the first commit, with {ENTITIES:,} models to restore"
            yield Result(work, "wall s", time.monotonic() - start, target=3, lower_is_better=True)


@contextmanager
def running(source: Topic, **env: str) -> Iterator[Daemon]:
    options = "--bootstrap-servers", os.environ["STREAMKM_TEST_BROKER"], "--topic", source.name
    with tempfile.TemporaryDirectory() as folder:
        env["STREAMKM_DELIVERY__NAME"] = source.name
        daemon = Daemon(Path(folder, "log"), *options, "--alerts-topic", f"{source.name}-alerts", env=env)
        try:
            with every_core():  # the daemon keeps to the one that it inherited
                yield daemon
            daemon.stop()
        finally:
            daemon.stop(signal.SIGKILL)


def wait(daemon: Daemon, source: Topic) -> None:
    """Until the daemon has committed all that the topic holds."""
    with closing(Consumer(client(group_id=source.name, isolation_level="read_uncommitted"))) as group:
        ends = [group.get_watermark_offsets(partition)[1] for partition in source.partitions]
        deadline = time.monotonic() + 600
        # A transaction's marker takes the last offset.
        while any(
            at.offset < end - 1 for at, end in zip(group.committed(source.partitions), ends, strict=True)
        ):
            if daemon.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The daemon did not catch up:\n{daemon.log()}")
            time.sleep(0.02)


def _rate(daemon: Daemon, source: Topic, batch: Sequence[Message], **producer: object) -> float:
    """Over all of the daemon's threads, until it has committed the batch and answered a scrape."""
    release = source.stage(batch, **producer)
    daemon.wait_ready()
    clock = ~daemon.process.pid << 3 | 2  # as clock_getcpuclockid gives it
    before, start = _vectors(daemon), time.clock_gettime(clock)
    release()
    wait(daemon, source)
    until(lambda: _vectors(daemon) - before == len(batch))  # the last rows may wait a moment for stragglers
    return len(batch) / (time.clock_gettime(clock) - start)


def _vectors(daemon: Daemon) -> float:
    return float(daemon.metrics().partition("\nstreamkm_vectors_total ")[2].split()[0])


def _variants(daemon: Daemon, source: Topic, fleet: Fleet) -> Iterator[tuple[str, float]]:
    yield "a record to a batch", _rate(daemon, source, messages(fleet, VARIANT // 4), batch_num_messages=1)
    for codec in "lz4", "zstd", "gzip":
        yield f"{codec} batches", _rate(daemon, source, messages(fleet, VARIANT), compression_type=codec)
    yield "full-precision floats", _rate(daemon, source, messages(fleet, VARIANT, precise=True))
    yield "shuffled keys", _rate(daemon, source, messages(fleet, VARIANT, shuffled=True))


def _river() -> float:
    """Few entities are its best case, as their trees stay in the cache; 1,000 would take minutes to warm."""
    with topic() as source:
        source.stage(messages(Fleet(20, METRICS), 2500))()
        return source.consume(peers.River().consume, 25_000, 25_000)


def _latency(source: Topic, fleet: Fleet, rate: float) -> Result:
    """From handing a row to the producer, to reading the alert that it caused, once committed."""
    first, steps = fleet.time, int(rate * LIVE_SECONDS / ENTITIES)
    batch, sent, heard = messages(fleet, steps), [], []
    producer = Producer(client(linger_ms=20, queue_buffering_max_messages=0, delivery_report_only_error=True))
    consumer = Consumer(client(group_id=f"{source.name}-reader", fetch_wait_max_ms=10))
    consumer.assign([TopicPartition(f"{source.name}-alerts", 0, 0)])

    def produce() -> None:
        start = time.monotonic()
        for step in range(steps):
            sent.append(
                start + step * ENTITIES / rate
            )  # when it was due, so a slow producer counts against us
            time.sleep(max(0, sent[-1] - time.monotonic()))
            source.send(producer, batch[step * ENTITIES : (step + 1) * ENTITIES])
            producer.poll(0)
        producer.flush()

    with closing(consumer), ThreadPoolExecutor(1) as pool:
        producing = pool.submit(produce)
        while (message := consumer.poll(2)) is not None or not producing.done():
            if message is not None:
                heard.append((time.monotonic(), json.loads(message.value())))
        producing.result()
    rows = [
        (at, round((datetime.fromisoformat(alert["time"]).timestamp() - first) / fleet.step))
        for at, alert in heard
    ]
    delays = [at - sent[step] for at, step in rows if step >= 0]
    work = f"Produce to committed alert, p99 of {len(delays)}, at {rate:,.0f} messages a second"
    return Result(work, "wall s", float(np.percentile(delays, 99)), target=1, lower_is_better=True)
