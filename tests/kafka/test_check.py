import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from kafka import KafkaAdminClient

from streamkm.cli import main
from streamkm.kafka import topics
from streamkm.simulate.encode import AVRO_SCHEMA, encode
from streamkm.simulate.fleet import Fleet
from tests.broker import Broker, free_port, missing
from tests.fixtures_kafka import create, produce, until


@pytest.fixture
def check(broker, topic, capsys, monkeypatch):
    def run(*flags, **settings):
        for key, value in settings.items():
            monkeypatch.setenv(f"STREAMKM_{key.upper()}", value)
        where = ["--bootstrap-servers", broker, "--topic", topic, "--alerts-topic", f"{topic}-alerts"]
        return main(["check", *where, *flags]), "".join(capsys.readouterr())

    return run


@pytest.fixture
def fill(broker, topic):
    def send(format="json", extra=()):
        create(broker, topic, 2)
        produce(broker, topic, [*encode(Fleet(entities=4).advance(5), format), *extra])

    return send


@pytest.fixture
def service():
    """Answers as a Schema Registry and as an Alertmanager, and notes what is posted."""
    posted = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            schema = AVRO_SCHEMA if isinstance(AVRO_SCHEMA, str) else json.dumps(AVRO_SCHEMA)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps({"schema": schema}).encode())

        def do_POST(self):
            posted.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"127.0.0.1:{server.server_port}", posted
        server.shutdown()


def test_a_good_set_up_passes_and_nothing_changes(broker, topic, check, fill):
    fill(extra=[(b"key", b"junk")])
    status, output = check()
    assert status == 0
    assert "20 of the newest 21 decode as json" in output
    assert "entities among them: 4" in output
    assert f"`run` will create {topic}-alerts" in output
    with closing(KafkaAdminClient(bootstrap_servers=broker)) as admin:
        made = [*admin.list_topics(), *(group["group_id"] for group in admin.list_groups())]
    assert [name for name in made if topic in name] == [topic]


def test_a_wrong_format_gets_the_right_one(check, fill):
    fill("influx")
    status, output = check()
    assert status == 1
    assert "try --format influx" in output
    assert check("--format", "influx")[0] == 0


def test_a_missing_topic_fails_and_an_empty_one_passes(broker, topic, check):
    status, output = check()
    assert status == 1
    assert f"FAILED  topics: there is no topic named {topic}" in output
    create(broker, topic)
    status, output = check()
    assert status == 0
    assert "the format was not tried" in output


def test_messages_without_keys_contradict_keyed_by_entity(check, fill):
    fill(extra=[(None, b'{"entity": "web-1", "metrics": {"cpu": 1}}')])
    status, output = check(input__keyed_by_entity="true")
    assert status == 1
    assert "some messages have no key" in output


def test_offline_needs_no_broker_but_reads_the_files(check, tmp_path):
    nowhere = "--bootstrap-servers", f"127.0.0.1:{free_port()}"
    assert check(*nowhere, "--offline", "--listen", "127.0.0.1:1", "--sensitivity", "2")[0] == 0
    status, output = check(*nowhere)
    assert status == 1
    assert "FAILED  Kafka" in output
    status, output = check("--offline", kafka__ssl_ca_file=str(tmp_path / "absent.pem"))
    assert status == 1
    assert "kafka.ssl_ca_file" in output


def test_the_registry_and_alertmanager_are_tried(check, fill, service):
    fill("avro")
    (address, posted), dead = service, f"127.0.0.1:{free_port()}"

    def at(host):
        urls = {"input__registry__url": f"http://{host}", "alertmanager__urls": f"http://me:hidden@{host}"}
        return check("--format", "avro", **urls)

    status, output = at(address)
    assert (status, posted) == (0, [b"[]"])
    assert "20 of the newest 20 decode as avro" in output
    status, output = at(dead)
    assert status == 1
    assert "the check failed: Schema Registry, Alertmanager" in output
    assert "hidden" not in output


def test_a_lone_broker_that_cannot_hold_transactions_fails(check, topic, tmp_path, monkeypatch):
    if reason := missing():
        pytest.skip(reason)
    monkeypatch.setattr(topics, "_COORDINATOR_SECONDS", 0.2)
    with Broker(tmp_path, properties={"transaction.state.log.replication.factor": 3}) as lone:
        create(lone.address, topic)
        until(lambda: "transaction.state.log.replication" in check("--bootstrap-servers", lone.address)[1])
        assert check("--bootstrap-servers", lone.address)[0] == 1


def test_an_unreachable_advertised_address_is_named(secured, check):
    status, output = check("--bootstrap-servers", secured.addresses["ASTRAY"])
    assert status == 1
    assert "the address that it advertises" in output
