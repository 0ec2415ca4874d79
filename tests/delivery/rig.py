"""A deployment on a real broker, with replicas that run on threads of the test's own process."""

import json
import threading
import time
import uuid
from collections import defaultdict
from contextlib import closing, suppress
from functools import partial

from kafka import KafkaAdminClient, TopicPartition
from kafka.errors import RetriableError

from streamkm import registry, runner
from streamkm.alerts import Command
from streamkm.config import Config
from streamkm.formats.decoder import Decoder
from streamkm.kafka import clients, history
from streamkm.kafka.background import background
from streamkm.kafka.gate import Gate
from streamkm.kafka.layout import Layout
from streamkm.kafka.topics import Names
from streamkm.kafka.transport import Kafka
from streamkm.pipeline import Pipeline
from streamkm.records import Feed, Messages, Step, Vitals
from streamkm.simulate.encode import encode
from streamkm.simulate.fleet import Fleet
from tests.fixtures_kafka import produce, read, until


def stories(alerts):
    """Each entity's alerts in their order, from JSON. Whether they were backfill is left out."""
    told = defaultdict(list)
    for alert in map(json.loads, alerts):
        told[alert["entity"]].append(alert | {"backfill": None})
    return dict(told)


class Replica:
    """Is its own observer."""

    def __init__(self, config):
        self.vitals, self.attached, self.alerts, self.rows = Vitals(), {}, [], 0
        self._stop, self._killed = threading.Event(), False
        layout, schemas = (
            Layout(config.kafka, config.input, config.output, config.delivery),
            registry.schemas(config.input),
        )
        gate = Gate(config.input, Decoder(config.input, schemas))
        self.transport = Kafka(layout, gate, partial(Pipeline, config, schemas), self.vitals)
        self.ended = background(self._run)

    def _run(self):
        steps = self.transport.steps

        def mortal(stop):
            with closing(steps(stop)) as living:
                for step in living:
                    if self._killed:
                        return
                    yield step

        self.transport.steps = mortal
        runner.run(self.transport, [self], self.vitals, self._stop)

    def attach(self, shard, pipeline):
        self.attached[shard] = pipeline

    def detach(self, shard):
        del self.attached[shard]

    def observe(self, outcome):
        self.alerts += outcome.alerts
        self.rows += len(outcome.vectors)

    def until(self, condition):
        """Fails at once if the replica does."""
        return until(lambda: condition() or (self.ended.done() and self.ended.result()))

    def ready(self):
        self.until(lambda: not self.vitals.unready)
        return self

    def flush(self):
        """Wait until it holds no rows back, and has committed what came of them."""

        def held():
            return any(len(pipeline._merger) for pipeline in self.transport.pipelines.values())

        self.until(lambda: self.ended.done() or not held())
        beat = self.vitals.beat
        self.until(lambda: self.ended.done() or self.vitals.beat > beat)

    def stop(self):
        self._stop.set()
        self.ended.result(120)

    def kill(self):
        """End on the spot, with no last commit and no checkpoint."""
        self._killed = True
        self.ended.exception(120)


class Rig:
    """`settings` are sections of the config, for every replica."""

    def __init__(self, broker, topic, settings=()):
        self.broker, self.topic = broker, topic
        self.settings = dict(settings)
        self.fleet, self.sent, self.replicas = Fleet(entities=12, metrics=4, step=20), [], []
        config = self.config()
        self.names = Names.of([topic], config.output, config.delivery)

    def config(self, **sections):
        merged = defaultdict(dict)
        base = {
            "kafka": {"bootstrap_servers": self.broker},
            "input": {"topics": self.topic},
            "output": {"alerts_topic": f"{self.topic}-alerts"},
            "delivery": {"commit_interval": 0, "session_timeout": 6},
        }
        for layer in base, self.settings, sections:
            for section, values in layer.items():
                merged[section] |= values
        return Config.model_validate(merged)

    def start(self, **sections):
        self.replicas.append(Replica(self.config(**sections)))
        return self.replicas[-1]

    def send(self, steps, format="json"):
        messages = list(encode(self.fleet.advance(steps), format))
        produce(self.broker, self.topic, messages)
        self.sent += [payload for _, payload in messages]

    def command(self, action, target, **details):
        command = Command(id=uuid.uuid4().hex, action=action, target=target, time=time.time(), **details)
        produce(self.broker, self.names.control, [(None, command.encode())])
        return command.id

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.broker))

    def committed(self):
        def ask():
            with suppress(RetriableError), self.admin() as admin:
                return admin.list_group_offsets(self.names.group)

        offsets = until(ask)[self.names.group]
        return {clients.source(TopicPartition(*where)): mark.offset for where, mark in offsets.items()}

    def ends(self):
        return {
            source: span.stop for source, span in history.ranges(self.config().kafka, [self.topic]).items()
        }

    def settle(self):
        """Wait until the group's offsets are at the end of the input."""
        ends = self.ends()
        self.replicas[-1].until(lambda: self.committed() == ends)
        # The merger holds the last rows of a burst until the next step.
        for replica in self.replicas:
            replica.flush()

    def values(self, topic):
        return [json.loads(record.value) for record in read(self.broker, topic)]

    def state(self):
        """The live keys of the state topic, with their values."""
        latest = {(one.partition, one.key.decode()): one.value for one in read(self.broker, self.names.state)}
        return {key: value for key, value in latest.items() if value is not None}

    def alerts(self):
        return stories(record.value for record in read(self.broker, self.names.alerts))

    def replay(self, **sections):
        """The alerts of an unbroken run over all that was sent."""
        step = Step([Feed("all", Messages.of(self.sent), drained=True)])
        alerts = Pipeline(self.config(**sections)).advance(step).alerts
        assert alerts
        return stories(alert.encode() for alert in alerts)
