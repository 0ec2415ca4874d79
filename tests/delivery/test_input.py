"""What the daemon makes of the input that it finds."""

import base64
import json
import time
from datetime import datetime

import pytest
from kafka import TopicPartition

from streamkm.errors import UnavailableError, UserError
from streamkm.formats.decoder import Decoder
from streamkm.kafka import layout
from streamkm.simulate.encode import encode
from tests.fixtures_kafka import create, produce, read, until

KEYED = {"keyed_by_entity": True}


def test_it_waits_for_its_topic_and_does_not_create_it(rig):
    replica = rig.start()
    replica.until(lambda: f"no topic named {rig.topic}" in replica.vitals.unready)
    create(rig.broker, rig.topic)
    replica.ready()


def test_what_was_there_at_the_first_start_is_backfill_even_after_a_restart(rig, monkeypatch):
    monkeypatch.setattr("streamkm.kafka.feeder._STEP_MESSAGES", 100)
    create(rig.broker, rig.topic)
    rig.send(630)
    boundary = rig.fleet.time
    first = rig.start()
    first.observe = lambda outcome: outcome.alerts and 1 / 0
    assert isinstance(first.ended.exception(120), ZeroDivisionError)
    assert 0 < sum(rig.committed().values()) < len(rig.sent)

    rig.send(200)
    rig.start()
    rig.settle()
    alerts = rig.values(rig.names.alerts)
    assert {alert["backfill"] for alert in alerts} == {True, False}
    for alert in alerts:
        assert alert["backfill"] == (datetime.fromisoformat(alert["time"]).timestamp() < boundary)
    assert rig.alerts() == rig.replay()


def test_a_wrong_format_commits_nothing_and_the_right_one_then_reads_it_all(rig):
    create(rig.broker, rig.topic)
    rig.send(20, "influx")
    wrong = rig.start()
    wrong.until(lambda: "try --format influx" in wrong.vitals.unready)
    wrong.stop()
    assert (rig.committed(), rig.state(), rig.values(rig.names.dead_letters)) == ({}, {}, [])

    right = rig.start(input={"format": "influx"}).ready()
    rig.settle()
    assert right.rows > 0

    right.stop()
    reached = rig.committed()
    rig.send(20, "influx")
    wrong = rig.start()
    wrong.until(lambda: "try --format influx" in wrong.vitals.unready)
    wrong.stop()
    assert (rig.committed(), rig.values(rig.names.dead_letters)) == (reached, [])


@pytest.mark.parametrize("payloads", [False, True])
def test_bad_messages_at_the_head_wait_for_a_good_one_and_then_become_dead_letters(rig, payloads):
    create(rig.broker, rig.topic)
    produce(rig.broker, rig.topic, [(None, b"password=hunter2"), (None, b"\xff" * 900_000)])
    replica = rig.start(output={"dead_letter_payload": payloads})
    replica.until(lambda: "no message decodes" in replica.vitals.unready)
    rig.send(2)
    rig.settle()
    replica.ready()

    letters = rig.values(rig.names.dead_letters)
    assert [(one["topic"], one["partition"], one["offset"]) for one in letters] == [
        (rig.topic, 0, n) for n in (0, 1)
    ]
    assert all(letter["reason"] for letter in letters)
    assert "hunter2" not in json.dumps(letters)
    assert base64.b64decode(letters[0].get("payload", "")) == (b"password=hunter2" if payloads else b"")
    assert replica.rows == 24


def test_once_a_format_has_worked_a_restart_does_not_hold_back_dead_letters(rig):
    create(rig.broker, rig.topic)
    rig.send(2)
    rig.start()
    rig.settle()
    rig.replicas[0].stop()
    produce(rig.broker, rig.topic, [(None, b"?")])
    rig.start().ready()
    rig.settle()
    assert [letter["offset"] for letter in rig.values(rig.names.dead_letters)] == [24]


def test_a_registry_outage_is_retried_and_nothing_is_skipped(rig, monkeypatch):
    create(rig.broker, rig.topic)
    rig.send(300)
    replica = rig.start()
    rig.settle()

    def unavailable(*_):
        raise UnavailableError("the registry is down")

    with monkeypatch.context() as patch:
        patch.setattr(Decoder, "decode", unavailable)
        rig.send(200)
        replica.until(lambda: replica.vitals.unready == "the registry is down")
        assert replica.vitals.faults["registry_unavailable"]
    rig.settle()
    replica.ready()
    assert (rig.alerts(), rig.values(rig.names.dead_letters)) == (rig.replay(), [])
    assert replica.rows == len(rig.sent)


def test_messages_that_aged_out_unread_are_reported_and_the_rest_is_read(rig):
    create(rig.broker, rig.topic)
    rig.send(10)
    rig.start()
    rig.settle()
    rig.replicas[0].stop()
    rig.send(10)
    with rig.admin() as admin:
        admin.delete_records({TopicPartition(rig.topic, 0): 180})
    replica = rig.start()
    rig.settle()
    assert (replica.vitals.faults["offsets_expired"], replica.rows) == (1, 60)


def test_an_input_topic_that_is_made_anew_and_narrower_is_read_from_its_start(rig, monkeypatch):
    monkeypatch.setattr(layout, "REFRESH_SECONDS", 0.5)
    create(rig.broker, rig.topic, 2)
    rig.send(10)
    replica = rig.start(delivery={"transaction_timeout": 3})
    rig.settle()
    with rig.admin() as admin:
        admin.delete_topics([rig.topic])
        until(lambda: rig.topic not in admin.list_topics())
    create(rig.broker, rig.topic)
    rig.send(3)
    replica.until(lambda: rig.committed().get(f"{rig.topic}/0") == 3 * 12)
    assert replica.vitals.faults["offsets_expired"]


@pytest.mark.parametrize("keyed", [False, True])
def test_a_partition_that_is_added_later_is_read(rig, monkeypatch, keyed):
    monkeypatch.setattr(layout, "REFRESH_SECONDS", 0.5)
    monkeypatch.setattr("streamkm.kafka.group.REFRESH_SECONDS", 0.5)
    create(rig.broker, rig.topic)
    rig.send(5)
    replica = rig.start(input={"keyed_by_entity": keyed})
    rig.settle()
    with rig.admin() as admin:
        admin.create_partitions({rig.topic: 2})
    replica.until(lambda: replica.vitals.faults["partitions_added"] == 1)
    rig.send(5)
    rig.settle()
    assert rig.committed()[f"{rig.topic}/1"] > 0
    assert (replica.rows, len(replica.attached)) == (120, 1 + keyed)


def test_records_that_contradict_their_keying_are_reported(rig, monkeypatch):
    monkeypatch.setattr("streamkm.kafka.keying._COMPARE_SECONDS", 0)
    create(rig.broker, rig.topic, 2)
    rig.send(2)
    replica = rig.start(input=KEYED).ready()
    rig.settle()
    assert not replica.vitals.faults
    payloads = [(None, payload) for _, payload in encode(rig.fleet.advance(1), "json")]
    produce(rig.broker, rig.topic, payloads, partition=0)
    replica.until(lambda: replica.vitals.faults["split_entity"])
    assert replica.vitals.faults["unkeyed_record"] == 12


def test_an_entity_that_is_split_between_replicas_is_reported(rig, monkeypatch):
    monkeypatch.setattr("streamkm.kafka.keying._COMPARE_SECONDS", 0)
    monkeypatch.setattr("streamkm.kafka.keying._SAMPLE_SECONDS", 0.5)
    create(rig.broker, rig.topic, 2)
    replicas = [rig.start(input=KEYED) for _ in range(2)]
    until(lambda: all(len(replica.attached) == 1 for replica in replicas))
    for partition in 0, 1:
        produce(rig.broker, rig.topic, encode(rig.fleet.advance(1), "json"), partition=partition)
    until(lambda: all(replica.vitals.faults["split_entity"] for replica in replicas))


def test_settings_that_would_split_a_model_are_refused(rig):
    with pytest.raises((UserError, ValueError), match="model_by"):
        rig.start(input=KEYED | {"model_by": "service"})
    create(rig.broker, rig.topic, 2)
    create(rig.broker, f"{rig.topic}-more", 3)
    uneven = rig.start(input=KEYED | {"topics": [rig.topic, f"{rig.topic}-more"]})
    assert "same number of partitions" in str(uneven.ended.exception(120))


def test_an_idle_daemon_writes_nothing(rig):
    create(rig.broker, rig.topic)
    rig.send(2)
    replica = rig.start()
    rig.settle()
    written, ticks = len(read(rig.broker, rig.names.state)), []
    replica.observe = lambda _: ticks.append(time.monotonic())
    replica.until(lambda: len(ticks) >= 3)
    assert ticks[2] - ticks[0] >= 1.9
    assert len(read(rig.broker, rig.names.state)) == written
