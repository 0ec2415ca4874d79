"""Takeover, a large replica, and memory under churn, with `streamkm run` on the real broker.

`make bench` has the first. `python -m benchmarks.recovery large|soak` runs the others, which take minutes.
"""

import json
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from confluent_kafka import Producer
from kafka.structs import ConsumerGroupMetadata

from benchmarks.daemon import running, wait
from benchmarks.measure import Result
from benchmarks.traffic import Topic, client, messages, topic
from streamkm.config import Config
from streamkm.kafka import topics
from streamkm.kafka.layout import Layout
from streamkm.kafka.ledger import Ledger
from streamkm.kafka.recovery import Recovery
from streamkm.pipeline import Pipeline
from streamkm.records import Decoded, Feed, Step, Vitals
from streamkm.simulate.fleet import Fleet
from tests.fixtures_kafka import Daemon, until

METRICS = 16
MATURE = 520  # steps, by when a model has its full size
lower = partial(Result, lower_is_better=True)


def run() -> Iterator[Result]:
    """The journal holds five minutes of 10-second steps, as it does just before a checkpoint."""
    fleet = Fleet(10_000, METRICS, step=10)
    with topic() as source:
        _mature(source, fleet)
        with running(source) as owner:
            owner.wait_ready()
            with running(source) as standby:
                standby.wait_ready()
                _send(source, fleet, 30)
                wait(owner, source)
                owner.stop(signal.SIGKILL)
                start = time.monotonic()
                _send(source, fleet, 1)
                wait(standby, source)
                work = "Takeover of 10,000 entities, from SIGKILL to the standby's first commit"
                yield lower(work, "wall s", time.monotonic() - start, target=30)
                yield lower(
                    "Of that, restore and rerun", "wall s", _logged(standby, "shard restored")["seconds"]
                )


def large() -> Iterator[Result]:
    """The checkpoint is taken while a backlog touches every model, which is the worst case for memory."""
    fleet = Fleet(100_000, METRICS, step=10)
    with topic() as source:
        _mature(source, fleet)
        _send(source, fleet, 5)
        with running(source, STREAMKM_DELIVERY__CHECKPOINT_INTERVAL="5") as daemon:
            daemon.wait_ready(1200)
            yield lower("100,000 entities: restore", "wall s", _logged(daemon, "shard restored")["seconds"])
            yield lower("Memory after the restore", "GB", _memory(daemon, "VmRSS"))
            _send(source, fleet, 5)
            wait(daemon, source)
            until(lambda: daemon.log().count("checkpoint written") > 1, 1200)
            checkpoint = _logged(daemon, "checkpoint written", "bytes")
            yield lower("Checkpoint of every model", "GB", checkpoint["bytes"] / 1e9)
            yield lower("Its duration, while scoring", "wall s", checkpoint["seconds"])
            yield lower("Peak memory", "GB", _memory(daemon, "VmHWM"), target=6)


def soak(lives: int = 30) -> Iterator[Result]:
    """Every 300 steps, half of 1,000 entities are replaced by new names."""
    fleet, sizes = Fleet(1000, METRICS, step=600), []
    with topic() as source, running(source, STREAMKM_DELIVERY__CHECKPOINT_INTERVAL="5") as daemon:
        for life in range(lives):
            fleet.names[500:] = [f"pod-{life}-{number}" for number in range(500)]
            _send(source, fleet, 300)
            wait(daemon, source)
            sizes.append(_memory(daemon, "VmRSS"))
    for third in range(3):
        work = f"Soak of {lives * 0.3:g} million messages and {500 * (lives + 1):,} names, third {third + 1}"
        yield lower(work, "GB at most", max(sizes[third * lives // 3 : (third + 1) * lives // 3]))


def _mature(source: Topic, fleet: Fleet) -> None:
    """Store the models as the daemon would, without sending their long past through the broker."""
    config = Config.model_validate(
        {
            "kafka": {"bootstrap_servers": os.environ["STREAMKM_TEST_BROKER"]},
            "input": {"topics": source.name},
            "output": {"alerts_topic": f"{source.name}-alerts"},
            "delivery": {"name": source.name},
        }
    )
    layout, vitals = Layout(config.kafka, config.input, config.output, config.delivery), Vitals()
    layout.shards, lease = layout.plan(), partial(ConsumerGroupMetadata, source.name)
    topics.ensure(config.kafka, layout.names, 1, None)
    claim = Recovery(0, Pipeline(config), lease, layout, vitals).claim()
    for _ in range(MATURE // 20):
        claim.pipeline.advance(Step([Feed("past", Decoded(fleet.advance(20)), drained=True)]))
    with closing(Ledger(claim._replace(behind=True), lease, layout, vitals)) as ledger:
        while not ledger.tend(leaving=True):
            pass


def _send(source: Topic, fleet: Fleet, steps: int) -> None:
    producer = Producer(client(linger_ms=20, queue_buffering_max_messages=0))
    for _ in range(steps):
        source.send(producer, messages(fleet, 1))
    producer.flush()


def _logged(daemon: Daemon, message: str, most: str = "seconds") -> dict[str, float]:
    events = [json.loads(line) for line in daemon.log().splitlines() if f'"{message}"' in line]
    return max(events, key=lambda event: event[most])


def _memory(daemon: Daemon, field: str) -> float:
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) * 1024 / 1e9


if __name__ == "__main__":
    for result in {"takeover": run, "large": large, "soak": soak}[sys.argv[1]]():
        print(f"{result.work}: {result.ours:.3g} {result.unit}", flush=True)
