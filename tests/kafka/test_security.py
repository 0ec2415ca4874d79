"""TLS, SASL and ACLs, against a real secured broker."""

import base64
import json
import logging
import time

import pytest
from pydantic import ValidationError

from streamkm.errors import UnavailableError, UserError
from streamkm.kafka import clients, history, produce
from streamkm.kafka.settings import KafkaSettings
from tests.kafka.secured import KEY_PASSWORD, PASSWORD


@pytest.fixture(scope="module")
def secured(secured):
    # Windows editors add a BOM and a line end.
    (secured.folder / "password").write_text(f"{PASSWORD}\r\n", "utf-8-sig")
    (secured.folder / "token").write_text(token("streamkm"))
    (secured.folder / "expired").write_text(token("streamkm", -600))
    for user in "streamkm", "CN=client":
        secured.allow(user, ("All", "topic", "open-*"))
    return secured


def token(subject, lifetime=3600):
    """An unsigned JWT, which Kafka's OAUTHBEARER takes unless it is given a validator."""
    parts = {"alg": "none"}, {"sub": subject, "exp": time.time() + lifetime}
    return "".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts
    )


def settings(secured, listener, **given):
    given = {key: secured.folder / value if key.endswith("_file") else value for key, value in given.items()}
    return KafkaSettings(bootstrap_servers=secured.addresses[listener], **given)


TLS = {"ssl_ca_file": "authority.pem"}
CLIENT = {
    "ssl_certificate_file": "client.pem",
    "ssl_key_file": "client.key",
    "ssl_key_password": KEY_PASSWORD,
}
USER = {"sasl_username": "streamkm", "sasl_password": PASSWORD}
CLEAR = {"security_protocol": "sasl_plaintext", "sasl_mechanism": "plain", **USER}
WRONG = {"sasl_username": "streamkm", "sasl_password": "wrong-secret"}


@pytest.mark.parametrize(
    ("listener", "given"),
    [
        ("TLS", TLS),
        ("MUTUAL", TLS | CLIENT),
        ("CLEAR", CLEAR),
        ("SASL", TLS | USER | {"sasl_mechanism": "PLAIN"}),
        ("SASL", TLS | USER | {"sasl_mechanism": "SCRAM-SHA-256"}),
        (
            "SASL",
            TLS
            | {
                "sasl_mechanism": "SCRAM-SHA-512",
                "sasl_username": "streamkm",
                "sasl_password_file": "password",
            },
        ),
        ("SASL", TLS | {"sasl_mechanism": "OAUTHBEARER", "sasl_token_file": "token"}),
    ],
)
def test_messages_go_there_and_back_and_no_secret_is_logged(secured, topic, caplog, listener, given):
    caplog.set_level(logging.DEBUG)
    kafka, payloads = settings(secured, listener, **given), [b"%d" % row * 30_000 for row in range(20)]
    produce.send(kafka, f"open-{topic}", [(b"key", payload) for payload in payloads])
    (messages,) = history.sample(kafka, [f"open-{topic}"], 100).values()
    assert [messages[row] for row in range(20)] == payloads
    for secret in PASSWORD[2:], KEY_PASSWORD, (secured.folder / "token").read_text():
        assert secret not in caplog.text + repr(kafka)


@pytest.mark.parametrize(
    ("listener", "given", "advice"),
    [
        ("TLS", {}, "set kafka.security_protocol to SSL"),
        ("TLS", {"security_protocol": "SSL"}, "check kafka.ssl_ca_file"),
        ("TLS", {"ssl_ca_file": "stranger.pem"}, "check kafka.ssl_ca_file"),
        ("TLS", {"ssl_ca_file": "password"}, "not a readable PEM file"),
        ("TLS", TLS | USER | {"sasl_mechanism": "PLAIN"}, "does not use SASL"),
        ("MUTUAL", TLS, "set kafka.ssl_certificate_file"),
        (
            "MUTUAL",
            TLS | {"ssl_certificate_file": "stranger.pem", "ssl_key_file": "stranger.key"},
            "that it trusts",
        ),
        ("MUTUAL", TLS | CLIENT | {"ssl_key_password": "wrong-secret"}, "needs its kafka.ssl_key_password"),
        ("MUTUAL", TLS | CLIENT | {"ssl_key_password": None}, "needs its kafka.ssl_key_password"),
        ("SASL", TLS, "set kafka.sasl_mechanism"),
        ("CLEAR", {}, "set kafka.sasl_mechanism"),
        ("CLEAR", CLEAR | {"sasl_mechanism": "SCRAM-SHA-256"}, "does not offer this kafka.sasl_mechanism"),
        ("SASL", TLS | WRONG | {"sasl_mechanism": "PLAIN"}, "refused the credentials"),
        ("SASL", TLS | WRONG | {"sasl_mechanism": "SCRAM-SHA-512"}, "refused the credentials"),
        (
            "SASL",
            TLS | {"sasl_mechanism": "OAUTHBEARER", "sasl_token_file": "expired"},
            "refused the credentials",
        ),
        (
            "SASL",
            TLS | {"sasl_mechanism": "OAUTHBEARER", "sasl_token_file": "absent"},
            "cannot read the secret",
        ),
    ],
)
def test_a_refusal_says_what_is_missing_and_is_not_waited_out(secured, listener, given, advice):
    for make in clients.admin, clients.producer:
        with pytest.raises(UserError, match=advice) as raised:
            make(settings(secured, listener, **given))
        assert not isinstance(raised.value, UnavailableError)
        assert "wrong-secret" not in str(raised.value)


def test_tls_to_a_plain_listener_gets_a_hint(secured):
    # A proxy with no broker behind it yet looks the same, so this is worth waiting out.
    with pytest.raises(UnavailableError, match="does this listener use TLS"):
        clients.admin(settings(secured, "PLAINTEXT", **TLS))


def test_the_certificate_must_name_the_broker(secured):
    kafka = settings(secured, "TLS", **TLS)
    kafka = kafka.model_copy(
        update={"bootstrap_servers": [kafka.bootstrap_servers[0].replace("127.0.0.1", "localhost")]}
    )
    with pytest.raises(UserError, match="Hostname mismatch"):
        clients.admin(kafka)
    clients.admin(kafka.model_copy(update={"verify_hostname": False})).close()


def test_a_renewed_token_is_used(secured, tmp_path):
    (path := tmp_path / "token").write_text("first\n")
    options = clients.connection(KafkaSettings(sasl_mechanism="OAUTHBEARER", sasl_token_file=path))
    path.write_text("second\n")
    assert options["sasl_oauth_token_provider"].token() == "second"


def test_msk_iam_is_passed_through(monkeypatch):
    kafka = KafkaSettings(sasl_mechanism="AWS_MSK_IAM")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: name == "botocore")
    options = clients.connection(kafka)
    assert (options["security_protocol"], options["sasl_mechanism"]) == ("SASL_SSL", "AWS_MSK_IAM")
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    with pytest.raises(UserError, match="`msk` extra"):
        clients.connection(kafka)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (USER, "sasl_username has no effect under PLAINTEXT: set sasl_mechanism"),
        (TLS | {"security_protocol": "PLAINTEXT"}, "ssl_ca_file has no effect"),
        ({"security_protocol": "SASL_SSL"}, "needs sasl_mechanism"),
        ({"sasl_mechanism": "PLAIN", "sasl_password": PASSWORD}, "needs sasl_username"),
        (CLEAR | {"sasl_password_file": "file"}, "not both"),
        ({"sasl_mechanism": "OAUTHBEARER"}, "needs sasl_token_file"),
        ({"sasl_mechanism": "AWS_MSK_IAM", "security_protocol": "SASL_PLAINTEXT"}, "needs security_protocol"),
        ({"ssl_key_file": "file"}, "needs ssl_certificate_file"),
        ({"bootstrap_servers": f"kafka://me:{PASSWORD}@kafka:9092"}, "server 1 is not HOST:PORT"),
    ],
)
def test_settings_that_cannot_work_are_refused(given, message):
    with pytest.raises(ValidationError, match=message) as raised:
        KafkaSettings(**given)
    assert PASSWORD not in str(raised.value)
