"""Consumers, producers and admin clients, secured as the settings say.

Each raises `UnavailableError` if no broker answers, and `UserError` if TLS or SASL fails.
"""

import importlib.util
import logging
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.net.sasl.oauth import AbstractTokenProvider
from pydantic import SecretStr

from streamkm.errors import UnavailableError, UserError
from streamkm.kafka import network
from streamkm.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)

_DENIED = {
    errors.TopicAuthorizationFailedError: "a topic",
    errors.GroupAuthorizationFailedError: "the consumer group, which needs Read",
    errors.TransactionalIdAuthorizationFailedError: "the transactional id, which needs Write",
}


def consumer(settings: KafkaSettings, **options: Any) -> KafkaConsumer:
    """Reads committed records. It commits nothing, creates no topic and resets no offset by itself."""
    defaults = {
        "isolation_level": "read_committed",
        "enable_auto_commit": False,
        "auto_offset_reset": "none",
        "metrics_enabled": False,
        "fetch_max_wait_ms": 100,
        "fetch_max_bytes": 16 << 20,
        "max_partition_fetch_bytes": 4 << 20,
    }
    return KafkaConsumer(**connection(settings) | defaults | options)


def producer(settings: KafkaSettings, **options: Any) -> KafkaProducer:
    return KafkaProducer(**connection(settings) | {"metrics_enabled": False} | options)


def admin(settings: KafkaSettings, **options: Any) -> KafkaAdminClient:
    return KafkaAdminClient(**connection(settings) | options)


def ask(admin: KafkaAdminClient, request: object) -> object:
    """Send any broker a request that the client has no method for. Return the class of its error."""
    return errors.for_code(admin._manager.run(admin._manager.send, request).error_code)


def wait(settings: KafkaSettings, stop: threading.Event) -> bool:
    """Wait until a broker answers. False if `stop` came first."""
    while not stop.is_set():
        try:
            admin(settings, bootstrap_timeout_ms=5000).close()
            return True
        except UnavailableError as error:
            log.warning("waiting for a broker", extra={"error": str(error)})
            stop.wait(1)
    return False


@contextmanager
def explained() -> Iterator[None]:
    """Turn a refusal by the broker's ACLs into a `UserError`. Other errors pass."""
    try:
        yield
    except errors.KafkaError as error:
        # The client wraps errors that arise on its own threads.
        for cause in error, error.__cause__, *error.args:
            if isinstance(cause, errors.AuthorizationError):
                raise UserError(
                    f"Kafka's ACLs deny access to {_DENIED.get(type(cause), 'the cluster')} ({cause}). "
                    "`streamkm check` lists the missing ACLs."
                ) from None
        raise


@contextmanager
def reported() -> Iterator[None]:
    """For work that does not retry: every failure of the client becomes a `UserError`."""
    try:
        with explained():
            yield
    except errors.RetriableError as error:
        raise UnavailableError(
            f"Kafka did not answer ({error}): check that each broker is up, and can be reached from here "
            "at the address that it advertises"
        ) from None
    except errors.KafkaError as error:
        raise UserError(f"Kafka refused a request: {error}") from None


def source(partition: TopicPartition) -> str:
    return f"{partition.topic}/{partition.partition}"


def partition(source: str) -> TopicPartition:
    topic, number = source.split("/")
    return TopicPartition(topic, int(number))


def connection(settings: KafkaSettings) -> dict[str, Any]:
    """The options that all clients share. This reads the files that the settings name, and nothing else."""
    # Below this level the client logs its passwords and every byte that it sends.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    options: dict[str, Any] = {
        "bootstrap_servers": list(settings.bootstrap_servers),
        "client_id": "streamkm",
        "kafka_client": network.client,
        "bootstrap_timeout_ms": 10_000,
        "reconnect_backoff_max_ms": 1000,
        "security_protocol": settings.protocol,
    }
    if "SSL" in settings.protocol:
        options |= _tls(settings)
    if "SASL" in settings.protocol:
        options |= _sasl(settings)
    return options


def _tls(settings: KafkaSettings) -> dict[str, Any]:
    # The client loads the files for each connection, and so follows their renewal. This is only a trial.
    password = _secret(settings.ssl_key_password, settings.ssl_key_password_file)
    authority, certificate, key = settings.ssl_ca_file, settings.ssl_certificate_file, settings.ssl_key_file
    trial = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if authority:
            trial.load_verify_locations(authority)
    except OSError as error:
        raise UserError(f"kafka.ssl_ca_file: {authority} is not a readable PEM file ({error})") from None
    try:
        if certificate:
            trial.load_cert_chain(certificate, key, password)
    except OSError as error:
        raise UserError(
            f"kafka.ssl_certificate_file: {certificate} and its key in {key or certificate} must be readable "
            f"PEM files that match, and an encrypted key needs its kafka.ssl_key_password ({error})"
        ) from None
    return {
        "ssl_cafile": authority,
        "ssl_certfile": certificate,
        "ssl_keyfile": key,
        "ssl_password": password,
        "ssl_check_hostname": settings.verify_hostname,
    }


def _sasl(settings: KafkaSettings) -> dict[str, Any]:
    if settings.sasl_mechanism == "AWS_MSK_IAM" and not importlib.util.find_spec("botocore"):
        raise UserError("AWS_MSK_IAM needs botocore: install streamkm with its `msk` extra")
    return {
        "sasl_mechanism": settings.sasl_mechanism,
        "sasl_plain_username": settings.sasl_username,
        "sasl_plain_password": _secret(settings.sasl_password, settings.sasl_password_file),
        "sasl_oauth_token_provider": settings.sasl_token_file and _TokenFile(settings.sasl_token_file),
    }


class _TokenFile(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, path: Path) -> None:
        self._path = path
        self.token()

    def token(self) -> str:
        return _secret(None, self._path)


def _secret(value: SecretStr | None, path: Path | None) -> str:
    if not path:
        return value.get_secret_value() if value else ""
    try:
        return path.read_text("utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise UserError(f"cannot read the secret in {path}: {error.strerror}") from None
    except UnicodeError:
        raise UserError(f"cannot read the secret in {path}: it is not UTF-8 text") from None
