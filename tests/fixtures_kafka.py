"""What integration tests share: a real broker, topics on it, and the daemon as a subprocess."""

import os
import signal
import subprocess
import sys
import time
import urllib.request
import uuid
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

from tests.broker import Broker, free_port, missing

STREAMKM = [sys.executable, "-m", "streamkm"]


def until(condition, timeout=120):
    """Wait for `condition()` to be true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.1)
    return value


def create(broker, topic, partitions=1, **configs):
    """Create a topic; `configs` are its settings, with `_` for `.`."""
    configs = {key.replace("_", "."): str(value) for key, value in configs.items()}
    layout = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
    with closing(KafkaAdminClient(bootstrap_servers=broker)) as admin:
        admin.create_topics({topic: layout}, wait_for_metadata=True)


def produce(broker, topic, messages, partition=None, **options):
    """Send (key, value) pairs, and wait until the broker has them."""
    options = {"linger_ms": 20, "batch_size": 1 << 17, **options}
    with closing(KafkaProducer(bootstrap_servers=broker, **options)) as producer:
        sent = [producer.send(topic, value, key, partition=partition) for key, value in messages]
        producer.flush()
        for future in sent:
            future.get()


def read(broker, topic):
    """Every committed record that the topic holds now; none if it does not exist."""
    options = {"isolation_level": "read_committed", "allow_auto_create_topics": False}
    with closing(KafkaConsumer(bootstrap_servers=broker, fetch_max_wait_ms=50, **options)) as consumer:
        partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
        if not partitions:
            return []
        consumer.assign(partitions)
        consumer.seek_to_beginning()
        ends, records = consumer.end_offsets(partitions), []
        while any(consumer.position(partition) < end for partition, end in ends.items()):
            for batch in consumer.poll(100, max_records=100_000).values():
                records += batch
        return records


def streamkm(*arguments, env=None):
    """Run a command to its end."""
    command, env = [*STREAMKM, *map(str, arguments)], {**os.environ, **(env or {})}
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)


class Daemon:
    """`streamkm run` with these arguments, listening on free ports."""

    def __init__(self, log_path, *arguments, env=None):
        listen, status = (f"127.0.0.1:{free_port()}" for _ in range(2))
        self.url, self.status_url, self._log_path = f"http://{listen}", f"http://{status}", log_path
        command = [*STREAMKM, "run", "--listen", listen, *map(str, arguments)]
        env = {**os.environ, "STREAMKM_STATUS__LISTEN": status, **(env or {})}
        with log_path.open("w") as log:
            self.process = subprocess.Popen(command, env=env, stdout=log, stderr=log)

    def log(self):
        return self._log_path.read_text()

    def get(self, path):
        """The body at `path`, or None if the answer is not a success."""
        try:
            with urllib.request.urlopen(self.url + path, timeout=30) as response:
                return response.read().decode()
        except OSError:
            return None

    def metrics(self):
        return self.get("/metrics")

    def wait_ready(self, timeout=300):
        def ready():
            assert self.process.poll() is None, f"the daemon ended:\n{self.log()}"
            return self.get("/readyz") is not None

        until(ready, timeout)

    def stop(self, how=signal.SIGTERM):
        """Return the exit status."""
        self.process.send_signal(how)
        return self.process.wait(120)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """A broker's address: $STREAMKM_TEST_BROKER, or else one that runs for this session."""
    if address := os.environ.get("STREAMKM_TEST_BROKER"):
        yield address
        return
    if reason := missing():
        pytest.skip(reason)
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running.address


@pytest.fixture
def topic():
    """A name that no topic has yet."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def daemon(tmp_path):
    """Start daemons, which are killed when the test ends. A failed test shows their logs."""
    started = []

    def start(*arguments, env=None, ready=True):
        started.append(Daemon(tmp_path / f"daemon-{len(started)}.log", *arguments, env=env))
        if ready:
            started[-1].wait_ready()
        return started[-1]

    yield start
    for running in started:
        running.stop(signal.SIGKILL)
        print(running.log()[-5000:])
