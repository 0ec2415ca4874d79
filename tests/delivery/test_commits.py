"""Exactly once: every step of a commit may fail, and every replica may die."""

import weakref
from contextlib import closing
from dataclasses import replace
from itertools import count

import pytest
from kafka.admin import MemberToRemove
from kafka.errors import CommitFailedError, KafkaConnectionError, KafkaError
from kafka.net.compat import KafkaNetClient
from kafka.structs import ConsumerGroupMetadata

from streamkm.alerts import Mode, Reply
from streamkm.kafka import output
from streamkm.kafka.checkpoints import Checkpoint
from streamkm.kafka.group import Group
from streamkm.kafka.layout import Layout
from streamkm.kafka.ledger import Ledger
from streamkm.kafka.writer import Writer
from streamkm.pipeline import Pipeline
from streamkm.records import Step
from tests.fixtures_kafka import create, produce, until

KEYED = {"keyed_by_entity": True}

# The call that each numbered step of `Ledger._transact` makes, and how many like it come first.
STEPS = [
    (Writer, "begin", 0),
    *((Writer, "send", earlier) for earlier in range(4)),
    (Writer, "flush", 0),
    (Writer, "mark", 0),
    (Writer, "commit", 0),
]


@pytest.fixture
def warm(rig):
    create(rig.broker, rig.topic, 2)
    rig.send(390)
    return rig


def test_each_step_of_a_commit_may_fail_once_it_has_been_sent(warm, monkeypatch):
    """Each time the transaction holds alerts, a page, parts and a manifest. The last one does commit."""
    rig, transact, pending = warm, Ledger._transact, []

    def failing(ledger, output, page, parts, seal):
        if not (pending and output):
            return transact(ledger, output, page, parts, seal)
        assert page and parts and seal
        _, name, earlier = pending.pop()
        real, calls = getattr(ledger._writer, name), count()

        def fail(*arguments):
            real(*arguments)
            if next(calls) == earlier:
                ledger._writer._producer.flush()
                raise KafkaError(f"{name} failed")

        setattr(ledger._writer, name, fail)
        return transact(ledger, output, page, parts, seal)

    def record(ledger, *step, real=Ledger.record):
        ledger.checkpoint = (
            ledger.checkpoint
            or (step[2] and Checkpoint(ledger.pipeline, ledger._store, ledger._page))
            or None
        )
        real(ledger, *step)

    monkeypatch.setattr(Ledger, "_transact", failing)
    monkeypatch.setattr(Ledger, "record", record)
    monkeypatch.setattr("streamkm.kafka.shards._CALM_SECONDS", 0)
    replica = rig.start()
    rig.settle()
    for step in STEPS:
        pending.append(step)
        rig.send(50)
        rig.settle()
        assert not pending
    replica.until(lambda: replica.vitals.faults == {"commit_failed": len(STEPS)})
    assert rig.alerts() == rig.replay()


@pytest.mark.parametrize("keyed", [False, True])
def test_a_kill_in_mid_incident_with_or_without_a_checkpoint_changes_nothing(warm, keyed):
    rig = warm
    rig.settings = {"input": {"keyed_by_entity": keyed}}
    for steps, end in (14, "kill"), (50, "stop"), (50, "kill"), (100, "kill"):
        replica = rig.start()
        rig.send(steps)
        rig.settle()
        assert any(pipeline.open_alerts() for pipeline in replica.attached.values())
        assert not replica.vitals.faults
        getattr(replica, end)()
    assert sum(replica.rows for replica in rig.replicas) == len(rig.sent)
    assert rig.alerts() == rig.replay()


def test_a_standby_is_ready_and_disturbs_nothing_until_it_takes_over(warm):
    rig = warm
    owner = rig.start().ready()
    pipeline = owner.attached[0]
    standby = rig.start().ready()
    rig.send(100)
    rig.settle()
    assert (owner.attached, standby.attached) == ({0: pipeline}, {})
    owner.kill()
    rig.send(100)
    rig.settle()
    assert rig.alerts() == rig.replay()


def test_scaling_out_moves_one_shard_with_a_checkpoint_and_leaves_the_other_alone(warm):
    rig = warm
    rig.settings = {"input": KEYED}
    first = rig.start().ready()
    rig.settle()
    pipelines = dict(first.attached)
    second = rig.start()
    while not second.attached:
        rig.send(10)
    [kept], [moved] = first.attached, second.attached
    assert first.attached[kept] is pipelines[kept]
    assert {shard for shard, key in rig.state() if key.startswith("manifest/")} == {moved}
    rig.send(100)
    rig.settle()
    assert not first.vitals.faults
    assert rig.alerts() == rig.replay()


def test_a_replica_whose_shard_was_claimed_writes_nothing_and_restores(warm):
    rig = warm
    replica = rig.start()
    rig.settle()
    stale = weakref.ref(replica.attached[0].models)
    with closing(Writer(rig.config().kafka, rig.names.transactional_id(0), 30)) as usurper:
        usurper.fence()
    rig.send(100)
    rig.settle()
    assert replica.vitals.faults == {"fenced": 1}
    assert stale() is None  # or a restore would need twice the memory
    assert rig.alerts() == rig.replay()


def test_an_outdated_lease_is_refused_and_the_commit_repeated_without_a_restore(warm, monkeypatch):
    rig, lease, refusals = warm, Group.lease, []

    def outdated(group, shard):
        membership = lease(group, shard)
        return (
            membership._replace(generation_id=membership.generation_id + refusals.pop())
            if refusals
            else membership
        )

    monkeypatch.setattr(Group, "lease", outdated)
    replica = rig.start()
    rig.settle()
    refusals += [1, 1]
    rig.send(100)
    rig.settle()
    assert not refusals and not replica.vitals.faults
    assert rig.alerts() == rig.replay()


def test_a_coordinator_that_cannot_be_reached_for_a_moment_costs_no_restore(warm, monkeypatch):
    rig, await_ready, refusals = warm, KafkaNetClient.await_ready, []

    def flaky(client, *arguments, **options):
        if refusals:
            raise refusals.pop()
        return await_ready(client, *arguments, **options)

    monkeypatch.setattr(KafkaNetClient, "await_ready", flaky)
    replica = rig.start()
    rig.settle()
    refusals.append(KafkaConnectionError("refused"))
    rig.send(10)
    rig.settle()
    assert not refusals and not replica.vitals.faults


def test_the_broker_takes_offsets_from_a_writer_with_no_generation_so_none_is_ever_offered(warm):
    rig = warm
    replica = rig.start()
    rig.settle()
    group, source = replica.transport._group, f"{rig.topic}/0"
    with closing(Writer(rig.config().kafka, f"{rig.topic}-outsider", 30)) as outsider:
        outsider.fence()
        outsider.begin()
        with pytest.raises(CommitFailedError):
            outsider.mark({source: 1}, group.lease(0)._replace(member_id="evicted"))
        outsider.abort()
        outsider.begin()
        outsider.mark({source: 1}, ConsumerGroupMetadata(rig.names.group))
        outsider.commit()
    until(lambda: rig.committed()[source] == 1)

    with rig.admin() as admin:
        admin.remove_group_members(rig.names.group, [MemberToRemove(member_id=group.lease(0).member_id)])
    rig.send(100)
    rig.settle()
    assert rig.alerts() == rig.replay()


def test_a_reply_that_is_too_large_for_the_broker_is_shortened(rig):
    mode = Mode(
        id=1, name="mode-1", share=1, standing="learned", centre={f"{n:2000}": 0 for n in range(1000)}
    )
    reply = Reply(command="c", shard=0, applied=True, known=True, message="has 1 mode", modes=[mode])
    outcome = replace(Pipeline(config := rig.config()).advance(Step()), replies=[reply])
    [record] = output.records(outcome, [], Layout(config.kafka, config.input, config.output, config.delivery))
    assert len(record.value) < 1000
    assert Reply.model_validate_json(record.value).modes[0].name == "mode-1"


def test_a_command_is_obeyed_and_answered_once_by_each_shard_across_restarts(warm):
    rig = warm
    rig.settings = {"input": KEYED}
    rig.start()
    rig.settle()
    muted = rig.command("mute", "web-1", duration=3600)
    produce(rig.broker, rig.names.control, [(None, b"not a command")])
    until(lambda: len(rig.values(rig.names.replies)) == 2)
    rig.replicas[-1].kill()
    lifted = rig.command("mute", "web-1", duration=0)
    rig.start()
    until(lambda: len(rig.values(rig.names.replies)) >= 4)
    rig.replicas[-1].stop()

    replica = rig.start().ready()
    replica.stop()
    replies = [(one["command"], one["shard"], one["applied"]) for one in rig.values(rig.names.replies)]
    assert sorted(replies) == sorted(
        (command, shard, True) for command in (muted, lifted) for shard in (0, 1)
    )
