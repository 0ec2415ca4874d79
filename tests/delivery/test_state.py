"""The state topic: what is kept there, and what a new owner makes of it."""

import struct
from contextlib import closing
from threading import Event

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka import TopicPartition

from streamkm.kafka import checkpoints, clients, journal
from streamkm.kafka.journal import Manifest, Page, Progress
from streamkm.kafka.store import Store
from streamkm.pipeline import Pipeline
from streamkm.snapshot import StateError
from tests.delivery.rig import stories
from tests.fixtures_kafka import create, produce, read, until


@pytest.fixture
def stopped(rig):
    """A deployment that has stopped in mid-incident, with a checkpoint."""
    create(rig.broker, rig.topic, 2)
    rig.send(454)
    replica = rig.start()
    rig.settle()
    assert replica.attached[0].open_alerts()
    replica.stop()
    return rig


def parts(rig):
    return {key: value for (_, key), value in rig.state().items() if key.startswith("part/")}


def test_values_of_any_size_come_back_whole_and_deleted_ones_do_not(rig):
    create(rig.broker, rig.topic, cleanup_policy="compact")
    values = {"part/0/0": b"a" * 2_500_000, "journal/0": b"b" * 1_500_000, "part/0/1": b"c", "part/1/0": b"d"}
    store = Store(rig.topic, 0)
    records = [record for name, value in values.items() for record in store.put(name, value)]
    records += store.keep(lambda name: name != "part/0/1")
    produce(rig.broker, rig.topic, [(record.key, record.value) for record in records])

    store = Store(rig.topic, 0)
    with closing(clients.consumer(rig.config().kafka)) as consumer:
        assert store.scan(consumer) == {"journal/0": values["journal/0"]}
        names = ["part/0/0", "part/1/0"]
        assert dict(store.stream(consumer, names)) == {name: values[name] for name in names}
        with pytest.raises(StateError, match="part/0/1 is missing"):
            list(store.stream(consumer, ["part/0/1"]))


@given(st.integers(0, 5), st.integers(2, 5), st.data())
def test_a_journal_with_a_hole_is_damaged(first, count, data):
    numbers = range(first, first + count)
    stored = {journal.page_name(n): journal.encode(Page([], Progress(False, {"t/0": n}))) for n in numbers}
    stored[journal.manifest_name(first)] = journal.encode(Manifest(["part/0/0"]))
    _, pages, following = journal.decode(stored)
    assert ([page.progress.offsets["t/0"] for page in pages], following) == (list(numbers), numbers.stop)
    hole = journal.page_name(data.draw(st.sampled_from(numbers[:-1])))
    del stored[hole]
    with pytest.raises(StateError, match=f"{hole} is missing"):
        journal.decode(stored)


def test_a_checkpoint_deletes_what_it_replaces_and_does_not_rewrite_unchanged_models(stopped):
    rig, before = stopped, parts(stopped)
    replica = rig.start().ready()
    replica.stop()
    after = parts(rig)
    assert len(after.keys() - before.keys()) == len(before.keys() - after.keys()) == 1
    assert 0 < replica.vitals.checkpoint_bytes < sum(map(len, after.values())) / 4
    assert sorted(key.partition("/")[0] for _, key in rig.state() if key not in after) == [
        "journal",
        "manifest",
    ]


def test_steps_go_on_during_a_checkpoint_and_an_unfinished_one_is_cleared_away(stopped, monkeypatch):
    rig, before = stopped, parts(stopped)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.Checkpoint, "sent", False)
        replica = rig.start(delivery={"checkpoint_interval": 0.1})
        until(lambda: parts(rig).keys() > before.keys())
        rig.send(100)
        rig.settle()
        replica.kill()
    unfinished = parts(rig).keys() - before.keys()

    monkeypatch.setattr(checkpoints, "_TRANSACTION_BYTES", 1)
    monkeypatch.setattr(checkpoints, "_BACKLOG_BYTES", 1)
    for _ in range(2):
        replica = rig.start(delivery={"checkpoint_interval": 0.1})
        rig.send(100)
        rig.settle()
        replica.stop()
        assert not replica.vitals.faults
    assert not unfinished & parts(rig).keys()
    assert rig.alerts() == rig.replay()


def test_during_a_long_restore_a_replica_is_alive_unready_and_takes_part_in_rebalances(stopped, monkeypatch):
    rig, restore, proceed = stopped, Pipeline.restore, Event()
    monkeypatch.setattr(Pipeline, "restore", lambda *given: proceed.wait(120) and restore(*given))
    owner = rig.start()
    owner.until(lambda: owner.vitals.unready == "restoring shard 0")
    beat, standby = owner.vitals.beat, rig.start().ready()
    owner.until(lambda: owner.vitals.beat > beat and owner.vitals.rebalances > 1)
    proceed.set()
    owner.ready()
    assert (list(owner.attached), standby.attached, owner.vitals.faults) == ([0], {}, {})


def test_damaged_or_newer_state_is_an_error_and_is_left_untouched(stopped):
    rig = stopped
    whole = {key: value for (_, key), value in rig.state().items()}
    part, manifest = (next(key for key in whole if key.startswith(kind)) for kind in ("part", "manifest"))
    newer = whole[manifest][:8] + struct.pack(">I", 99) + whole[manifest][12:]
    for key, value, complaint in [
        (part, whole[part][:-9], "damaged"),
        (part, None, "is missing"),
        (manifest, newer, "format version 99"),
    ]:
        produce(rig.broker, rig.names.state, [(key.encode(), value)])
        written = len(read(rig.broker, rig.names.state))
        error = rig.start().ended.exception(120)
        assert isinstance(error, StateError)
        assert complaint in str(error) and rig.names.state in str(error)
        assert len(read(rig.broker, rig.names.state)) == written


@pytest.mark.parametrize("running", [False, True])
def test_a_deleted_state_topic_is_learned_again_from_the_input_without_repeating_alerts(
    stopped, monkeypatch, running
):
    rig = stopped
    monkeypatch.setattr("streamkm.kafka.layout.REFRESH_SECONDS", 0.5)
    replica = rig.start().ready() if running else None
    with rig.admin() as admin:
        admin.delete_topics([rig.names.state])
    rig.send(100)
    replica = replica or rig.start()
    rig.settle()
    assert replica.vitals.faults["state_lost"] == 1
    replica.kill()
    rig.send(100)
    rig.start()
    rig.settle()
    assert not rig.replicas[-1].vitals.faults
    assert rig.alerts() == rig.replay()


def test_the_two_shard_modes_never_run_at_once_and_a_change_repeats_no_alert(stopped):
    rig = stopped
    single = rig.start().ready()
    keyed = rig.start(input={"keyed_by_entity": True})
    keyed.until(lambda: "another input.keyed_by_entity" in keyed.vitals.unready)
    single.stop()
    rig.send(100)
    rig.settle()
    assert keyed.vitals.faults["state_lost"] == 2
    keyed.stop()
    rig.send(100)
    rig.start()
    rig.settle()
    assert rig.alerts() == rig.replay()


@pytest.mark.parametrize("cause", ["expiry", "settings"])
def test_where_the_journal_cannot_be_rerun_the_committed_incidents_stand(stopped, cause):
    rig = stopped
    rig.send(50)
    first = rig.start()
    rig.settle()
    incidents = [alert.incident for alert in first.attached[0].open_alerts()]
    first.kill()
    if cause == "expiry":
        with rig.admin() as admin:
            admin.delete_records({TopicPartition(rig.topic, number): -1 for number in (0, 1)})
    second = rig.start(
        detector={"sensitivity": 0.1, "threshold": 1000} if cause == "settings" else {}
    ).ready()
    assert second.vitals.faults == {"gap": 1}
    assert [alert.incident for alert in second.attached[0].open_alerts()] == incidents != []

    rig.send(40)
    rig.settle()
    alerts = rig.values(rig.names.alerts)
    assert len({alert["id"] for alert in alerts}) == len(alerts)
    assert {one["incident"] for one in alerts if one["state"] == "resolved"} == {
        one["incident"] for one in alerts
    }


def test_a_restore_does_not_stop_short_at_an_open_transaction(stopped):
    rig = stopped
    replica = rig.start().ready()
    with closing(clients.producer(rig.config().kafka, transactional_id=rig.topic)) as other:
        other.init_transactions()
        other.begin_transaction()
        other.send(rig.names.state, b"stray", b"stray#0").get()
        rig.send(100)
        rig.settle()
        assert replica.alerts
        replica.kill()
        replica = rig.start()
        replica.until(lambda: replica.vitals.faults["restore_failed"])
        assert not replica.attached
        other.abort_transaction()
    rig.send(30)
    rig.settle()
    assert rig.alerts() == rig.replay()


def test_a_settings_change_keeps_the_models(stopped):
    rig = stopped
    replica = rig.start(detector={"sensitivity": 1.1})
    rig.send(60)
    rig.settle()
    assert not replica.vitals.faults
    assert any(alert.state == "opened" for alert in replica.alerts)


def test_two_deployments_on_one_input_do_not_collide(stopped):
    rig, other = stopped, f"{stopped.topic}-other"
    rig.start()
    second = rig.start(output={"alerts_topic": other})
    rig.send(100)
    rig.settle()
    second.until(lambda: second.rows == len(rig.sent))
    assert not any(replica.vitals.faults for replica in rig.replicas)
    assert stories(record.value for record in read(rig.broker, other)) == rig.alerts() == rig.replay()
