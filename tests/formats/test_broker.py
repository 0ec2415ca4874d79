"""One fleet through a real broker, in every format."""

import json

import pytest

from streamkm.formats.settings import FORMATS
from streamkm.pipeline import Pipeline, PipelineSettings
from streamkm.records import Decoded, Feed, Step
from streamkm.simulate.encode import AVRO_ID, AVRO_SCHEMA, encode
from streamkm.simulate.fleet import Fleet
from tests.fixtures_kafka import create, produce, read, until
from tests.formats.registry import serving

STEPS = 640
HOSTILE = [
    b"",
    b"\xff\xfe",
    b"[" * 500_000,
    b"\0\0\0\0\x63",
    b'{"entity":"\\ud800"}',
    b'm a="' + b"x" * 500_000,
]


def gist(alert):
    causes = [(cause["metric"], cause["value"]) for cause in alert.get("causes", [])]
    return alert["time"], alert["entity"], alert["kind"], alert["state"], alert["incident"], causes


@pytest.fixture(scope="module")
def fleet():
    """The samples, and the alerts that they give with no format or broker in between."""
    samples = Fleet(4).advance(STEPS)
    outcome = Pipeline(PipelineSettings()).advance(Step([Feed("fleet", Decoded(samples), True)], final=True))
    alerts = sorted(gist(json.loads(alert.encode())) for alert in outcome.alerts)
    assert {"opened", "resolved"} <= {alert[3] for alert in alerts}
    # A live daemon holds the last buckets for stragglers, so a few calm steps must follow the last alert.
    assert max(alert.time.timestamp() for alert in outcome.alerts) < samples.time[-1] - 5 * 60
    return samples, alerts


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_the_same_incidents_keyed_or_not(format, fleet, broker, topic, daemon):
    samples, expected = fleet
    messages = list(encode(samples, format))
    middle = len(messages) // 2
    messages[middle:middle] = [(b"hostile", payload) for payload in HOSTILE]
    topics = {f"{topic}-keyed": messages, f"{topic}-unkeyed": [(None, payload) for _, payload in messages]}

    with serving({f"/schemas/ids/{AVRO_ID}": {"schema": AVRO_SCHEMA}}) as registry:
        env = {"STREAMKM_INPUT__REGISTRY__URL": registry.url} if format == "avro" else {}
        running = {}
        for name, records in topics.items():
            create(broker, name, partitions=3)
            produce(broker, name, records)
            where = "--bootstrap-servers", broker, "--topic", name, "--alerts-topic", f"{name}-alerts"
            running[name] = daemon(*where, "--format", format, env=env, ready=False)

        for name, process in running.items():
            process.wait_ready()
            until(lambda name=name: len(read(broker, f"{name}-alerts")) >= len(expected))
            assert process.stop() == 0
            assert (
                sorted(gist(json.loads(record.value)) for record in read(broker, f"{name}-alerts"))
                == expected
            )
