"""The ACLs in docs/security.md suffice, and each of them is needed."""

import json
import os
import re
from pathlib import Path

import pytest

from streamkm.cli import main
from streamkm.config import resolve
from streamkm.errors import UserError
from streamkm.kafka import history, topics
from streamkm.kafka.produce import send
from streamkm.kafka.settings import DeliverySettings, OutputSettings
from streamkm.simulate.encode import encode
from streamkm.simulate.fleet import Fleet
from tests.fixtures_kafka import create, produce, read, until
from tests.kafka.secured import PASSWORD


def documented(heading):
    page = (Path(__file__).parents[2] / "docs" / "security.md").read_text()
    section = page.partition(f"### {heading}\n")[2].partition("\n#")[0]
    rows = re.findall(r"^\| ([a-z ]+) \| `(.+)` \| (.+) \|$", section, re.MULTILINE)
    return [
        (operation, kind, name) for kind, name, operations in rows for operation in operations.split(", ")
    ]


@pytest.fixture
def login(secured, monkeypatch):
    def become(user, password=PASSWORD):
        settings = {
            "KAFKA__BOOTSTRAP_SERVERS": secured.addresses["SASL"],
            "KAFKA__SSL_CA_FILE": str(secured.folder / "authority.pem"),
            "KAFKA__SASL_MECHANISM": "PLAIN",
            "KAFKA__SASL_USERNAME": user,
            "KAFKA__SASL_PASSWORD": password,
            "DELIVERY__NAME": "NAME",
            "LOG__LEVEL": "debug",
        }
        for key, value in settings.items():
            monkeypatch.setenv(f"STREAMKM_{key}", value)

    return become


def test_exactly_the_documented_acls_are_needed(secured, login, daemon, capsys):
    grants, teaching = documented("The daemon"), documented("People who teach")
    assert (len(grants), len(teaching)) == (15, 2)
    create(secured.address, "metrics")
    produce(secured.address, "metrics", [*encode(Fleet(entities=2).advance(450), "json"), (b"key", b"junk")])
    secured.allow("streamkm", *grants)
    secured.allow("operator", *teaching)

    def each_is_missed(user, some, *command):
        login(user)
        for operation, kind, name in some:
            secured.revoke(user, (operation, kind, name))
            assert main(command) == 1
            assert f"{operation} on {kind} {name.replace('*', '0')}\n" in "".join(capsys.readouterr())
            secured.allow(user, (operation, kind, name))

    each_is_missed("streamkm", [grant for grant in grants if grant[0] == "Create"], "check")
    assert main(["check"]) == 0

    running = daemon()
    alerts = until(lambda: read(secured.address, "streamkm-alerts"))
    assert json.loads(alerts[0].value)["state"] == "opened"
    until(lambda: read(secured.address, "streamkm-alerts-dead-letters"))
    login("operator")
    assert main(["mute", "web-*", "--for", "1h"]) == 0
    assert running.stop() == 0

    login("streamkm")
    restarted = daemon()
    login("operator")
    assert main(["mute", "web-*", "--for", "0"]) == 0
    assert restarted.stop() == 0
    log = running.log() + restarted.log()
    assert '"level": "error"' not in log
    assert PASSWORD[2:] not in log

    each_is_missed("streamkm", [grant for grant in grants if grant[0] != "Create"], "check")
    each_is_missed("operator", teaching, "mode", "reset", "web-1")

    login("streamkm")
    secured.revoke("streamkm", ("Read", "group", "NAME"))
    refused = daemon(ready=False)
    assert refused.process.wait(120) == 1
    assert "Read on group NAME" in refused.log()


def test_other_commands_and_a_growing_input_need_what_is_documented(secured, login, topic):
    login("operator")
    kafka = resolve(None, os.environ, {}).kafka
    secured.allow("operator", ("Create", "topic", topic), ("Write", "topic", topic))
    assert send(kafka, topic, [(b"key", b"value")]) == 1
    with pytest.raises(UserError, match=f"ACLs deny access to a topic .*{topic}"):
        history.sample(kafka, [topic], 10)
    secured.allow("operator", ("Read", "topic", topic))
    assert len(history.sample(kafka, [topic], 10)[f"{topic}/0"]) == 1

    names = topics.Names.of([topic], OutputSettings(alerts_topic=f"{topic}-a"), DeliverySettings(name=topic))
    secured.allow(
        "operator", *[(each, "topic", f"{topic}-*") for each in ("Create", "Write", "DescribeConfigs")]
    )
    topics.ensure(kafka, names, 1, None)
    with pytest.raises(UserError, match=f"Alter on topic {names.state}"):
        topics.ensure(kafka, names, 2, None)
    secured.allow("operator", ("Alter", "topic", names.state), ("Alter", "topic", names.replies))
    topics.ensure(kafka, names, 2, None)
    assert len(topics.partitions(kafka, [names.state, names.replies])) == 4


def test_the_daemon_exits_on_a_wrong_password(login, daemon):
    login("streamkm", "wrong-secret")
    refused = daemon(ready=False)
    assert refused.process.wait(120) == 1
    assert "refused the credentials" in refused.log()
    assert "wrong-secret" not in refused.log()
    assert "Traceback" not in refused.log()
