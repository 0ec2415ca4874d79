"""`streamkm run`, as a process."""

import os
import shutil
import subprocess

import pytest

from streamkm.simulate.encode import encode
from tests.broker import free_port
from tests.delivery.rig import stories
from tests.fixtures_kafka import create, produce, streamkm, until


def test_the_alert_topic_holds_what_a_replay_gives_and_the_metrics_are_well_formed(rig, daemon, tmp_path):
    create(rig.broker, rig.topic, 3)
    flags = "--bootstrap-servers", rig.broker, "--topic", rig.topic, "--alerts-topic", rig.names.alerts
    rig.send(460)
    first = daemon(*flags)
    for codec in "gzip", "snappy", "lz4", "zstd":
        messages = list(encode(rig.fleet.advance(60), "json"))
        produce(rig.broker, rig.topic, messages, compression_type=codec)
        rig.sent += [payload for _, payload in messages]
    until(lambda: "\nstreamkm_vectors_total 8400.0" in first.metrics())
    assert first.stop() == 0
    assert rig.committed() == rig.ends()

    rig.send(200)
    second = daemon(*flags)
    until(lambda: "\nstreamkm_vectors_total 2400.0" in second.metrics())
    metrics = second.metrics()
    assert second.stop() == 0
    assert '"level": "error"' not in first.log() + second.log()

    (tmp_path / "input.jsonl").write_bytes(b"\n".join(rig.sent))
    replay = streamkm("replay", tmp_path / "input.jsonl", "--alerts", tmp_path / "alerts.jsonl")
    assert replay.returncode == 0, replay.stderr
    assert rig.alerts() == stories((tmp_path / "alerts.jsonl").read_text().splitlines())
    assert {fault.entity for fault in rig.fleet.faults} <= rig.alerts().keys()

    assert all(name in metrics for name in ("streamkm_inertia", "streamkm_cluster_size", "streamkm_drift"))
    if not shutil.which("promtool"):
        pytest.skip("promtool, of the prometheus package, is not on the PATH")
    lint = subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, capture_output=True)
    assert lint.returncode == 0, lint.stdout + lint.stderr


def test_it_waits_for_a_broker_alive_but_unready_and_stops_cleanly_meanwhile(daemon):
    waiting = daemon("--bootstrap-servers", f"127.0.0.1:{free_port()}", ready=False)
    until(lambda: "cannot be reached" in waiting.log())
    assert waiting.get("/healthz") is not None
    assert waiting.get("/readyz") is None
    assert waiting.stop() == os.EX_OK


def test_a_stop_that_outlasts_its_deadline_ends_the_process(rig, daemon):
    create(rig.broker, rig.topic)
    flags = "--bootstrap-servers", rig.broker, "--topic", rig.topic, "--alerts-topic", rig.names.alerts
    rig.send(460)
    hurried = daemon(*flags, env={"STREAMKM_DELIVERY__SHUTDOWN_TIMEOUT": "1ms"})
    until(lambda: rig.committed() == rig.ends())
    assert hurried.stop() == 1
    assert "delivery.shutdown_timeout" in hurried.log()
    assert rig.alerts() == rig.replay()
