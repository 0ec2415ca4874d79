"""State that any release has stored must open."""

import json
import zipfile

import pytest

from streamkm.kafka import topics
from streamkm.snapshot import VERSION
from tests.delivery.rig import Rig
from tests.delivery.sample import FOLDER, TOPIC
from tests.fixtures_kafka import create, produce, until


@pytest.fixture
def rig(broker, topic):
    deployment = Rig(broker, TOPIC, {"delivery": {"name": topic}, "output": {"alerts_topic": topic}})
    create(broker, TOPIC)
    yield deployment
    for replica in deployment.replicas:
        replica.kill()
    with deployment.admin() as admin:
        admin.delete_topics([TOPIC])


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_stored_state_gives_back_its_models_incidents_and_what_was_taught(rig, version):
    topics.ensure(rig.config().kafka, rig.names, 1, None)
    with zipfile.ZipFile(FOLDER / f"version-{version}.zip") as sample:
        messages = sample.read("input.jsonl").splitlines()
        keys = [name.removeprefix("state/") for name in sample.namelist() if name != "input.jsonl"]
        produce(rig.broker, rig.names.state, [(key.encode(), sample.read(f"state/{key}")) for key in keys])
    produce(rig.broker, TOPIC, [(None, message) for message in messages])

    replica = rig.start(incidents={"silence": False}).ready()  # the stream stopped long ago
    assert set(replica.vitals.faults) <= {"gap"}  # later code may judge the journal's rows otherwise
    assert [alert.entity for alert in replica.attached[0].open_alerts()] == ["web-1"]

    last = json.loads(messages[-1])
    wild = last | {"timestamp": last["timestamp"] + 20, "metrics": last["metrics"] | {"latency_ms": 900}}
    produce(rig.broker, TOPIC, [(None, json.dumps(wild).encode())])
    replica.until(lambda: replica.alerts)
    assert [(alert.entity, alert.causes[0].metric) for alert in replica.alerts] == [("api-1", "latency_ms")]
    assert replica.rows == 1

    rig.command("list", "api-1")
    rig.command("mute", "db-*", duration=0)
    listed, lifted = until(lambda: len(replies := rig.values(rig.names.replies)) == 2 and replies)
    assert "everyday" in [mode["name"] for mode in listed["modes"]]
    assert lifted["applied"]
