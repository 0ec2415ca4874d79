"""The Alertmanager output, heard by a real Alertmanager, or by a recorder where the requests matter."""

import base64
import json
import socket
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import ValidationError

from streamkm import alertmanager
from streamkm.alertmanager import Alertmanager
from streamkm.alerts import Alert, Cause
from streamkm.listener import listening
from streamkm.records import Feed, Messages, Step, Vitals
from streamkm.settings import Address
from streamkm.telemetry.settings import AlertmanagerSettings
from tests.deploy.programs import AlertmanagerServer, run
from tests.fixtures_kafka import until

DAY = 86400


def event(incident, state="opened", age=0, **fields):
    moment = datetime.fromtimestamp(time.time() - age, UTC)
    usual = {"kind": "anomaly", "entity": "web-1", "severity": "warning", "summary": f"{incident} is {state}"}
    return Alert(id=state, incident=incident, state=state, time=moment, since=moment, **(usual | fields))


def outcome(*alerts, age=0, drained=True, shard=0):
    """A step whose rows are `age` seconds old; a tick, if that is None."""
    step = Step([Feed("metrics/0", Messages.of([]), drained)], time.time(), shard=shard)
    times = np.array([] if age is None else [time.time() - age])
    return SimpleNamespace(step=step, alerts=alerts, vectors=SimpleNamespace(time=times))


def restored(*alerts):
    return SimpleNamespace(open_alerts=lambda: list(alerts))


def output(*urls, vitals=None, **settings):
    return Alertmanager(AlertmanagerSettings(urls=urls, **settings), vitals or Vitals())


def incidents(alerts):
    return sorted(alert["labels"]["incident"] for alert in alerts)


def moment(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture
def server(tmp_path):
    return AlertmanagerServer(tmp_path)


@contextmanager
def recorder(status="200 OK", headers=()):
    heard = SimpleNamespace(requests=[], alerts=[])

    def app(request, start_response):
        heard.alerts += json.loads(request["wsgi.input"].read(int(request["CONTENT_LENGTH"])))
        heard.requests.append(request)
        start_response(status, list(headers))
        return []

    with listening(Address("127.0.0.1", 0), app) as address:
        heard.address, heard.url = address, f"http://{address}"
        yield heard


def test_an_incident_is_one_alert_from_its_opening_to_its_end(server):
    name = 'wéb "1"\\\n<b>'
    causes = [
        Cause(metric="disk_wait", value=92, expected=10.3, share=0.8),
        Cause(metric="success", value=99.96, expected=99.99, share=0.2),
    ]
    settings = {"labels": {"team": "sre"}, "status_url": "https://status.example/"}
    with server.running(), output(server.url, **settings) as observer:
        observer.observe(outcome(event("a", entity=name, causes=causes, score=4, threshold=3)))
        (first,) = until(server.firing)
        assert first["labels"] == {
            "alertname": "StreamkmAnomaly",
            "entity": name,
            "incident": "a",
            "severity": "warning",
            "team": "sre",
        }
        assert first["annotations"]["description"].splitlines() == [
            "disk_wait is 92 (expected 10.3)",
            "success is 99.96 (expected 99.99)",
        ]
        assert first["generatorURL"].startswith("https://status.example/#")

        observer.observe(outcome(event("a", "updated", entity=name, severity="critical")))
        until(lambda: server.firing()[0]["annotations"]["current_severity"] == "critical")
        assert [alert["labels"] for alert in server.firing()] == [first["labels"]]

        observer.observe(outcome(event("a", "resolved", entity=name, kind="new_normal", severity="info")))
        until(lambda: not server.firing(), timeout=50)  # sooner than a re-send, or an expiry


def test_severities_can_be_routed_apart(server):
    with server.running(), output(server.url, severities="warning, critical") as observer:
        observer.observe(outcome(event("mild", severity="info"), event("a")))
        assert incidents(until(server.firing)) == ["a"]
        observer.observe(outcome(event("a", "updated", severity="critical")))
        until(lambda: len(server.firing()) == 2)
        assert {alert["labels"]["severity"] for alert in server.firing()} == {"warning", "critical"}
        observer.observe(outcome(event("a", "resolved", severity="critical")))
        until(lambda: not server.firing(), timeout=50)


def test_a_wrong_clock_neither_hides_nor_spoils_an_alert(server):
    with server.running(), output(server.url) as observer:
        observer.observe(outcome(event("ahead", age=-DAY), event("behind", age=DAY)))
        assert incidents(until(server.firing)) == ["ahead", "behind"]


def test_an_outage_or_a_restart_of_alertmanager_loses_no_firing_alert(server):
    vitals = Vitals()
    with output(server.url, vitals=vitals, resend_interval=0.5) as observer:
        observer.observe(outcome(*(event(f"{number:04}") for number in range(1200))))
        until(lambda: vitals.faults["alertmanager"])
        observer.observe(outcome(*(event(f"{number:04}", "resolved") for number in range(600))))
        for _ in range(2):  # it keeps no alerts over a restart
            with server.running():
                until(lambda: incidents(server.firing()) == [f"{number:04}" for number in range(600, 1200)])


def test_a_replica_that_hangs_holds_up_neither_the_loop_nor_another(monkeypatch):
    monkeypatch.setattr(alertmanager, "_TIMEOUT", 3600)
    with (
        socket.create_server(("127.0.0.1", 0)) as hung,
        recorder() as healthy,
        output(f"http://127.0.0.1:{hung.getsockname()[1]}", healthy.url) as observer,
    ):
        observer.observe(outcome(event("a")))
        with hung.accept()[0]:
            observer.observe(outcome(event("b")))
            until(lambda: "b" in incidents(healthy.alerts))


def test_open_alerts_are_renewed_and_resolved_ones_are_let_go():
    with recorder() as heard, output(heard.url, resend_interval=0.2) as observer:
        observer.observe(outcome(event("open"), event("over")))
        observer.observe(outcome(event("over", "resolved")))
        until(lambda: incidents(heard.alerts[-3:]) == ["open"] * 3)
    first, *_, last = (alert for alert in heard.alerts if alert["labels"]["incident"] == "open")
    assert last["startsAt"] == first["startsAt"] and moment(last["endsAt"]) > moment(first["endsAt"])


def test_a_backlog_pages_only_for_what_is_still_open_at_its_end():
    with recorder() as heard, output(heard.url) as observer:
        observer.observe(outcome(event("over", age=DAY), event("lasting", age=DAY), age=DAY, drained=False))
        observer.observe(outcome(age=0, shard=1))  # another shard's progress says nothing of this one's
        observer.observe(outcome(age=DAY / 2, drained=True))  # the consumer overtook a producer of old data
        observer.observe(outcome(event("over", "resolved", age=DAY / 2), age=DAY / 2, drained=False))
        observer.observe(outcome(age=20, drained=False))  # a busy stream may never be drained
    assert set(incidents(heard.alerts)) == {"lasting"}
    assert moment(heard.alerts[-1]["endsAt"]) > time.time()


@pytest.mark.parametrize(("drained", "posted"), [(True, {"a"}), (False, set())])
def test_an_incident_in_old_rows_is_posted_once_the_topic_has_nothing_newer(monkeypatch, drained, posted):
    monkeypatch.setattr(alertmanager, "_SETTLE", 0)
    with recorder() as heard, output(heard.url) as observer:
        observer.observe(outcome(event("a", age=DAY), age=DAY, drained=drained))
    assert set(incidents(heard.alerts)) == posted


@pytest.mark.parametrize(("speed", "posted"), [(1, {"a"}), (60, set())])
def test_a_late_stream_pages_but_a_producer_that_catches_up_does_not(monkeypatch, speed, posted):
    start = time.time()
    with recorder() as heard, output(heard.url) as observer:
        observer.observe(outcome(event("a", age=DAY), age=DAY))
        for passed in range(1, 60):
            monkeypatch.setattr(time, "time", lambda now=start + passed: now)
            observer.observe(outcome(age=DAY - (speed - 1) * passed))
    assert set(incidents(heard.alerts)) == posted


def test_the_next_owner_of_a_shard_renews_and_resolves_its_alerts(server):
    with server.running():
        with output(server.url) as first:
            first.observe(outcome(event("a"), event("b")))
            before = until(server.firing)
            first.detach(0)
        assert server.firing() == before
        with output(server.url) as second:
            second.attach(0, restored(event("a", "updated", severity="critical"), event("b")))
            second.observe(outcome(event("b", "resolved"), age=DAY, drained=False))
            second.observe(outcome(age=None))
        until(lambda: [alert["annotations"]["summary"] for alert in server.firing()] == ["a is updated"])


def test_a_shard_that_has_left_is_not_renewed():
    with recorder() as heard, output(heard.url, resend_interval=0.2) as observer:
        observer.observe(outcome(event("stays"), shard=1))
        observer.observe(outcome(event("leaves")))
        observer.detach(0)
        until(lambda: incidents(heard.alerts[-3:]) == ["stays"] * 3)


@pytest.mark.parametrize("status", ["401 Unauthorized", "302 Found"])
def test_credentials_go_in_a_header_and_nowhere_else(status, caplog):
    with recorder() as elsewhere, recorder(status, [("Location", elsewhere.url)]) as heard:
        url = f"http://me:hunter%2F2@{heard.address}/prefix/?key=hunter3"
        with output(url) as observer:
            observer.observe(outcome(event("a")))
    request = heard.requests[0]
    assert (request["PATH_INFO"], request["QUERY_STRING"]) == ("/prefix/api/v2/alerts", "key=hunter3")
    assert request["HTTP_AUTHORIZATION"] == f"Basic {base64.b64encode(b'me:hunter/2').decode()}"
    assert not elsewhere.requests
    said = repr([vars(record) for record in caplog.records])
    assert str(heard.address) in said and status[:3] in said
    assert "hunter" not in said + repr(AlertmanagerSettings(urls=url))


def test_a_token_is_read_anew(tmp_path):
    token = tmp_path / "token"
    token.write_text("first\n")
    with recorder() as heard, output(heard.url, token_file=token) as observer:
        observer.observe(outcome(event("a")))
        until(lambda: heard.requests)
        token.write_text("second\n")
    tokens = [request["HTTP_AUTHORIZATION"] for request in heard.requests]
    assert (tokens[0], tokens[-1]) == ("Bearer first", "Bearer second")


def test_https_is_verified(server, tmp_path):
    key, certificate, web = tmp_path / "key", tmp_path / "certificate", tmp_path / "web.json"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    run(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-keyout",
        key,
        "-out",
        certificate,
        *subject,
    )
    web.write_text(json.dumps({"tls_server_config": {"cert_file": str(certificate), "key_file": str(key)}}))
    url = f"https://{server.address}"
    with server.running(f"--web.config.file={web}"):
        alertmanager.Replica(url, AlertmanagerSettings(ca_file=certificate)).post([])
        with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
            alertmanager.Replica(url, AlertmanagerSettings()).post([])


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"urls": "me:hunter2@alerts:9093"}, "'http' or 'https'"),
        ({"urls": "http://me:2/hunter2@alerts"}, "%2F"),
        ({"labels": {"entity": "x"}}, "sets entity itself"),
        ({"labels": {"my-team": "x"}}, "pattern"),
    ],
)
def test_a_mistake_in_the_settings_is_named(settings, complaint):
    with pytest.raises(ValidationError, match=complaint) as error:
        AlertmanagerSettings(**settings)
    assert "hunter2" not in str(error.value)
