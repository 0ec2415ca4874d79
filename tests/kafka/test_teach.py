"""Each command, from the command line to a daemon on a real broker, with kills in between."""

import json
import re
import signal
from contextlib import closing

import numpy as np
import pytest
from kafka import KafkaAdminClient

from streamkm.alerts import Mode, Reply
from streamkm.cli import main
from streamkm.kafka import control
from tests.broker import free_port
from tests.fixtures_kafka import create, produce, read, until

START = 1_767_225_600
HOSTS = ("db-1", "web-1")  # on shards 0 and 1, where there are two


class Deployment:
    def __init__(self, broker, topic, daemon, capsys, keyed):
        self.broker, self.topic, self._daemon, self._capsys = broker, topic, daemon, capsys
        self._flags = "--bootstrap-servers", broker, "--topic", topic, "--alerts-topic", f"{topic}-alerts"
        self._env = {"STREAMKM_INPUT__KEYED_BY_ENTITY": str(keyed), "STREAMKM_DELIVERY__SESSION_TIMEOUT": "6"}
        self._random, self._row = np.random.default_rng(1), 0
        # With one partition to a shard no row is held back, so the offsets tell which alerts are out.
        self._partitions = len(HOSTS) if keyed else 1
        create(broker, topic, self._partitions)

    def start(self):
        self.running = self._daemon(*self._flags, env=self._env)

    def say(self, *words, timeout=120):
        try:
            status = main([*map(str, words), *self._flags, "--timeout", str(timeout)])
        except SystemExit as exit:
            status = exit.code
        return status, "".join(self._capsys.readouterr())

    def modes(self, entity):
        status, output = self.say("mode", "list", entity)
        assert status == 0, output
        _, header, *rows = map(str.split, output.splitlines())
        return [dict(zip(header, row, strict=True)) for row in rows]

    def send(self, rows, **levels):
        """Rows a minute apart, for both hosts."""
        messages = []
        for row in range(self._row, self._row + rows):
            for host in HOSTS:
                means = {"cpu": 50, "disk": 50, "net": 50} | levels
                metrics = {name: self._random.normal(mean, 2) for name, mean in means.items()}
                message = {"entity": host, "timestamp": START + 60 * row, "metrics": metrics}
                messages.append((host.encode(), json.dumps(message).encode()))
        for partition in range(self._partitions):
            produce(self.broker, self.topic, messages[partition :: self._partitions], partition)
        self._row += rows

    def feed(self, rows):
        self.send(rows)
        until(lambda: sum(committed(self.broker, self.topic)) == self._row * len(HOSTS))

    def outage(self, **levels):
        """The alerts that open incidents on a few such rows, by entity."""
        seen = len(self.opened())
        self.send(6, **levels)
        self.feed(60)
        return {alert["entity"]: alert for alert in self.opened()[seen:]}

    def opened(self):
        alerts = [json.loads(record.value) for record in read(self.broker, f"{self.topic}-alerts")]
        return [alert for alert in alerts if (alert["kind"], alert["state"]) == ("anomaly", "opened")]


def committed(broker, topic):
    with closing(KafkaAdminClient(bootstrap_servers=broker)) as admin:
        offsets = admin.list_group_offsets(topic)[topic]
    return [entry.offset for partition, entry in offsets.items() if partition.topic == topic]


@pytest.fixture
def deploy(broker, topic, daemon, capsys, monkeypatch):
    monkeypatch.setenv("STREAMKM_DELIVERY__NAME", topic)
    monkeypatch.setenv("STREAMKM_DELIVERY__COMMIT_INTERVAL", "0.1")
    return lambda keyed=False: Deployment(broker, topic, daemon, capsys, keyed)


def test_what_is_taught_holds_through_a_kill(deploy):
    site = deploy()
    site.start()
    site.send(600)
    backup, disk_full = site.outage(net=120)["db-1"], site.outage(disk=120)["db-1"]

    assert site.say("mode", "accept", backup["incident"], "--name", "backup")[0] == 0
    assert site.say("mode", "reject", disk_full["incident"], "--name", "disk-full")[0] == 0
    commonest = site.modes("web-1")[0]["id"]
    confirmation = f"mode {commonest} of web-1 is now called 'steady'\n"
    assert site.say("mode", "name", "web-1", commonest, "steady") == (0, confirmation)

    site.running.stop(signal.SIGKILL)
    site.start()
    modes = {mode["name"]: mode for mode in site.modes("db-1")}
    assert {"backup", "disk-full"} <= modes.keys(), modes
    assert (modes["backup"]["standing"], modes["disk-full"]["standing"]) == ("accepted", "rejected")
    assert float(modes["backup"]["net"]) == pytest.approx(120, abs=10)
    assert "db-1" not in site.outage(net=120)
    again = site.outage(disk=120)
    assert (again["db-1"]["mode"]["name"], again["db-1"]["repeats"]) == ("disk-full", disk_full["incident"])
    assert "steady" in [mode["name"] for mode in site.modes("web-1")]


def test_shards_apply_each_command_once_even_if_it_had_to_wait(broker, topic, deploy):
    site = deploy(keyed=True)
    status, output = site.say("mode", "list", "db-1")
    assert status == 1
    assert "no daemon has run under the name" in output
    site.start()
    site.feed(600)
    produce(broker, f"{topic}-control", [(b"key", b"junk"), (b"key", None)])

    status, output = site.say("mute", "web-*", "--for", "2h")
    assert status == 0
    assert re.search("shard 0: .*: 0", output)
    assert re.search("shard 1: .*: 1", output)
    for words, reason in [
        (("list", "nobody"), "no entity is called 'nobody'"),
        (("accept", "nothing"), "'nothing' is no"),
        (("name", "web-1", 999, "name"), "web-1 has no mode 999"),
    ]:
        status, output = site.say("mode", *words)
        assert status == 1
        assert reason in output

    assert site.running.stop() == 0
    status, output = site.say("mode", "reset", "db-1", timeout=0.2)
    assert status == 3
    assert "stays queued" in output
    site.start()
    assert "still warming up" in site.say("mode", "list", "db-1")[1]
    assert not site.outage(cpu=120)  # one is muted, and the other knows nothing
    site.feed(400)

    first = site.running
    site.start()
    until(lambda: "shard restored" in site.running.log())  # one shard moves by a rebalance, one after a kill
    first.stop(signal.SIGKILL)
    assert site.say("mute", "web-*", "--for", "0")[0] == 0
    assert site.outage(cpu=120).keys() == set(HOSTS)  # so the reset did not happen again
    replies = [json.loads(record.value) for record in read(broker, f"{topic}-replies")]
    assert len({(reply["command"], reply["shard"]) for reply in replies}) == len(replies) == 7 * 2


def test_a_wide_table_turns_and_hostile_names_stay_text(monkeypatch, capsys):
    centre = {f"metric_{number:02}": 1000.0 * number for number in range(20)}
    modes = [
        Mode(id=1, name="rare\x1b[2J", share=0.1, standing="accepted", centre={"new\nline": 0.5}),
        Mode(id=2, name="usual", share=0.9, standing="learned", centre=centre),
    ]
    reply = Reply(command="id", shard=0, applied=True, known=True, message="two modes", modes=modes)
    monkeypatch.setattr(control, "send", lambda *_: control.Answers([reply], []))
    assert main(["mode", "list", "web-1"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert lines[1:3] == [["id", "2", "1"], ["name", "usual", r"rare\x1b[2J"]]
    assert lines[-2:] == [["metric_19", "19000", "-"], [r"new\nline", "-", "0.5"]]


def test_a_command_past_the_limits_is_refused_before_it_is_sent(capsys):
    assert main(["mute", "*", "--for", "900w", "--bootstrap-servers", f"127.0.0.1:{free_port()}"]) == 1
    assert "the duration is not valid" in capsys.readouterr().err
