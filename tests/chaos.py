"""Kill, freeze and scale the daemon on a real broker, then compare its alerts with a replay.

`python -m tests.chaos [--short] [--seed N]`. The seed fixes the data and the order and timing of faults.
Two deployments, one in each shard mode, read one topic, which is written to throughout.
"""

import argparse
import json
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from kafka import KafkaProducer
from kafka.admin import ConfigResource

from streamkm import cli, logs
from streamkm.kafka import checkpoints
from streamkm.kafka.background import background
from streamkm.simulate.encode import encode
from streamkm.simulate.fleet import Fleet
from tests.broker import Broker, missing
from tests.delivery.rig import Rig, stories
from tests.fixtures_kafka import create, read, until

TOPIC, PARTITIONS = "metrics", 3
BROKER = {"group.min.session.timeout.ms": 500, "log.cleaner.backoff.ms": 500}
COMPACTION = {"segment.ms": "1000", "delete.retention.ms": "2000", "min.cleanable.dirty.ratio": "0.01"}
DELIVERY = {
    "session_timeout": 2,
    "transaction_timeout": 8,
    "commit_interval": 0.3,
    "checkpoint_interval": 1.5,
}
# A thawed replica meets the fence, or first a deadline that passed while it was frozen.
DROPPED = "a shard has gone to another replica", "a shard failed, and will be restored"
PHASES = {
    "checkpoint": ("checkpoint begun", "checkpoint written"),
    "restore": ("restoring a shard", "shard restored"),
}

# Daemons are forked from a process that has loaded the kernels, which saves seconds at every start.
FORK = multiprocessing.get_context("forkserver")
FORK.set_forkserver_preload(["tests.delivery.warm"])


def serve(config, log):
    os.dup2(os.open(log, os.O_WRONLY), 2)
    checkpoints._TRANSACTION_BYTES = 50_000  # so that this small fleet's checkpoints span many transactions
    logs.RateLimit.filter = lambda *_: True  # the log tells when to strike
    sys.exit(cli.main(["run", "--config", str(config)]))


class Daemon:
    def __init__(self, config, log):
        log.touch()
        self._log, self.events = log, []
        self._read = 0
        self.process = FORK.Process(target=serve, args=(config, log), daemon=True)
        self.process.start()

    def count(self, message):
        """How often it has logged this."""
        with self._log.open("rb") as file:
            file.seek(self._read)
            lines = file.read().rpartition(b"\n")[0].splitlines()
        self._read += sum(len(line) + 1 for line in lines)
        self.events += [json.loads(line) for line in lines if line.startswith(b"{")]
        return sum(event["message"] == message for event in self.events)

    def within(self, phase):
        return self.count(PHASES[phase][0]) > self.count(PHASES[phase][1])

    def signal(self, number):
        assert self.process.is_alive(), f"a daemon ended by itself:\n{self._log.read_text()[-3000:]}"
        os.kill(self.process.pid, number)

    def end(self, number):
        self.signal(number)
        self.process.join(120)
        assert number == signal.SIGKILL or self.process.exitcode == 0, self._log.read_text()[-3000:]


class Deployment(Rig):
    """Its methods named for faults each leave one replica running."""

    def __init__(self, broker, folder, keyed, luck, tally):
        self.label, self.shards = ("keyed", PARTITIONS) if keyed else ("single", 1)
        settings = {
            "input": {"keyed_by_entity": keyed},
            "output": {"alerts_topic": f"alerts-{self.label}"},
            "delivery": DELIVERY,
        }
        super().__init__(broker, TOPIC, settings)
        local = {"listen": "127.0.0.1:0"}
        edges = {
            "kafka": {"bootstrap_servers": broker},
            "telemetry": local,
            "status": local,
            "log": {"level": "debug"},
        }
        self._file, self._luck, self._tally = folder / f"{self.label}.yaml", luck, tally
        self._file.write_text(json.dumps(settings | edges))
        self.daemons, self.commands = [], []
        self.owner = self.launch()

    def launch(self):
        self.daemons.append(Daemon(self._file, self._file.with_suffix(f".{len(self.daemons)}.log")))
        return self.daemons[-1]

    def progress(self):
        """Send a command, and wait until every partition has moved on."""
        before = self.committed()
        self.commands.append(self.command("list", "web-1"))
        until(
            lambda: sum(at > before.get(source, 0) for source, at in self.committed().items()) == PARTITIONS
        )

    def kill(self, phase=None):
        if phase == "restore":
            self.owner.end(signal.SIGKILL)
            self._tally["SIGKILL"] += 1
            self.owner = self.launch()
        if phase:
            deadline = time.monotonic() + 120
            while not self.owner.within(phase) and time.monotonic() < deadline:
                time.sleep(0.002)
        time.sleep(self._luck.uniform(0, {"checkpoint": 0.05, "restore": 0.15, None: 1.5}[phase]))
        self.owner.end(signal.SIGKILL)
        self._tally.update(["SIGKILL", *(f"in mid-{name}" for name in PHASES if self.owner.within(name))])
        self.owner = self.launch()

    def freeze(self):
        frozen = self.owner
        time.sleep(self._luck.uniform(0, 1))
        frozen.signal(signal.SIGSTOP)
        self.owner = self.launch()
        until(lambda: self.owner.count("shard restored") >= self.shards)
        self.progress()
        before = sum(map(frozen.count, DROPPED))
        frozen.signal(signal.SIGCONT)
        until(lambda: sum(map(frozen.count, DROPPED)) > before)
        self.progress()
        frozen.end(signal.SIGTERM)
        self._tally["SIGSTOP past the session timeout"] += 1

    def scale(self):
        replicas = [self.owner, self.launch(), self.launch()]
        for newcomer in replicas[1:]:
            until(lambda: newcomer.count("shard restored" if self.shards > 1 else "standing by"))  # noqa: B023
        self.owner = replicas.pop()
        for leaver in replicas:
            self.progress()
            leaver.end(signal.SIGTERM)
        self._tally["1 to 3 to 1 replicas"] += 1

    def compact(self):
        with self.admin() as admin:
            admin.alter_configs([ConfigResource("topic", self.names.state, COMPACTION)])

    def compacted(self):
        """Whether the broker has removed each partition's first record."""
        records = read(self.broker, self.names.state)
        return not any(record.key == b"journal/0#0" and record.value for record in records)

    def verify(self, expected):
        until(lambda: self.committed() == self.ends())
        until(lambda: len(self.values(self.names.replies)) >= len(self.commands) * self.shards)
        with suppress(AssertionError):  # The last rows are scored a step after they are read.
            until(lambda: self.alerts() == expected, 20)
        self.owner.end(signal.SIGTERM)
        alerts = self.alerts()
        wrong = [entity for entity in {*alerts, *expected} if alerts.get(entity) != expected.get(entity)]
        assert not wrong, (
            f"{self.label}: {wrong[0]} has\n{alerts.get(wrong[0])}\nnot\n{expected.get(wrong[0])}"
        )
        replies = Counter((reply["command"], reply["shard"]) for reply in self.values(self.names.replies))
        assert replies == {(command, shard): 1 for command in self.commands for shard in range(self.shards)}
        assert not self.values(self.names.dead_letters)
        for daemon in self.daemons:
            daemon.count("")
            assert not (errors := [event for event in daemon.events if event["level"] == "error"]), errors


class Load:
    """Writes the fleet in transactions. Some hold wild values, and are aborted."""

    def __init__(self, broker, seed):
        self._broker, self._luck = broker, random.Random(seed)
        self._fleet = Fleet(entities=30, metrics=6, seed=seed)
        self.sent, self.aborted = [], 0

    def __enter__(self):
        self._rest = threading.Event()
        self._writing = background(self._write)

    def __exit__(self, *_):
        self._rest.set()
        self._writing.result()

    def _write(self):
        options = {"transactional_id": "load", "linger_ms": 10, "retry_backoff_ms": 20}
        with closing(KafkaProducer(bootstrap_servers=self._broker, **options)) as producer:
            producer.init_transactions()
            while not self._rest.wait(0.2):
                messages = list(encode(self._fleet.advance(4 if self.sent else 400), "json"))
                if self._luck.random() < 0.2:
                    self._send(
                        producer, [(key, text.replace(b'"cpu":', b'"cpu":99')) for key, text in messages]
                    )
                    producer.abort_transaction()
                    self.aborted += 1
                self._send(producer, messages)
                producer.commit_transaction()
                self.sent += [payload for _, payload in messages]

    def _send(self, producer, messages):
        producer.begin_transaction()
        for key, payload in messages:
            producer.send(TOPIC, payload, key)
        producer.flush()


def chaos(folder, seed, kills):
    """Return a count of what the deployments have survived, or raise `AssertionError`."""
    luck, tally = random.Random(seed), Counter()
    with Broker(folder / "kafka", properties=BROKER) as broker:
        create(broker.address, TOPIC, PARTITIONS)
        load = Load(broker.address, seed)
        deployments = [Deployment(broker.address, folder, keyed, luck, tally) for keyed in (False, True)]
        try:
            _harass(broker, load, deployments, luck, kills)
            tally.update({"broker restart": 1, "aborted input transactions": load.aborted})
            (folder / "input.jsonl").write_bytes(b"\n".join(load.sent))
            assert cli.main(["replay", f"{folder}/input.jsonl", "--alerts", f"{folder}/alerts.jsonl"]) == 0
            expected = (folder / "alerts.jsonl").read_text().splitlines()
            for deployment in deployments:
                deployment.verify(stories(expected))
        finally:
            for daemon in (daemon for deployment in deployments for daemon in deployment.daemons):
                daemon.process.kill()
    return tally + Counter({"messages": len(load.sent), "alerts": len(expected)})


def _harass(broker, load, deployments, luck, kills):
    """Of each four kills, one is aimed at a checkpoint and one at the restore after another."""
    phases = [None, "checkpoint", "restore"] * (kills // 4) + [None] * (kills % 4)
    faults = [(deployments[number % 2], "kill", phase) for number, phase in enumerate(phases)]
    faults += [(deployment, fault) for deployment in deployments for fault in ("freeze", "scale")]
    luck.shuffle(faults)
    with load:
        for deployment in deployments:
            until(lambda: deployment.owner.count("shard restored"), 600)  # noqa: B023
            deployment.progress()
            deployment.compact()
        _inflict(faults[::2])
    print("restarting the broker", flush=True)
    broker.restart()  # A lone broker that is killed may itself break a transaction, by losing its markers.
    with load:
        for deployment in deployments:
            deployment.progress()
            until(deployment.compacted)
        _inflict(faults[1::2])


def _inflict(faults):
    for deployment, fault, *details in faults:
        print(deployment.label, fault, *filter(None, details), flush=True)
        getattr(deployment, fault)(*details)
        deployment.progress()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="4 kills in place of 50")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if reason := missing():
        sys.exit(reason)
    folder = Path(tempfile.mkdtemp(prefix="streamkm-chaos-"))
    print(f"Logs are in {folder}, and stay there if the run fails.")
    tally = chaos(folder, options.seed, 4 if options.short else 50)
    print(
        "Both alert topics equal the replay, after:",
        *(f"{n:8} {what}" for what, n in tally.items()),
        sep="\n",
    )
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
