"""Settings for reaching Kafka, and for what is written there."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator, model_validator

from streamkm.settings import Duration, Section, Texts

_SERVER = re.compile(r"(?:[\w.-]+|\[[\da-fA-F:.]+\])(?::(\d{1,5}))?")


def _legal(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,230}", name):
        raise ValueError(f"{name!r} is not a Kafka name: use up to 230 letters, digits, '.', '_' and '-'")
    return name


Name = Annotated[str, AfterValidator(_legal)]
_ANY_CASE = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)
Protocol = Annotated[Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"], _ANY_CASE]
Mechanism = Annotated[
    Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"], _ANY_CASE
]


class KafkaSettings(Section):
    bootstrap_servers: Texts = Field(
        ("127.0.0.1:9092",), min_length=1, description="Brokers to contact first, each as HOST:PORT."
    )
    security_protocol: Protocol | None = Field(
        None,
        description="PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL. If unset: SASL_SSL with a SASL mechanism, "
        "else SSL with any `ssl_` setting, else PLAINTEXT.",
    )
    ssl_ca_file: Path | None = Field(
        None, description="PEM file of the authorities that sign the brokers. If unset, the system's."
    )
    ssl_certificate_file: Path | None = Field(None, description="PEM client certificate, for mutual TLS.")
    ssl_key_file: Path | None = Field(
        None, description="PEM key of the client certificate, unless that file holds it too."
    )
    ssl_key_password: SecretStr | None = Field(
        None, description="Password of that key. Give it through the environment."
    )
    ssl_key_password_file: Path | None = Field(None, description="File that holds the key's password.")
    verify_hostname: bool = Field(
        True, description="Under TLS, refuse a broker whose certificate does not name its address."
    )
    sasl_mechanism: Mechanism | None = Field(
        None, description="PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM."
    )
    sasl_username: str | None = Field(None, description="User name, for PLAIN and SCRAM.")
    sasl_password: SecretStr | None = Field(
        None, description="Password, for PLAIN and SCRAM. Give it through the environment."
    )
    sasl_password_file: Path | None = Field(None, description="File that holds that password.")
    sasl_token_file: Path | None = Field(
        None, description="File that holds the OAUTHBEARER token. It is read again for each connection."
    )

    @property
    def protocol(self) -> str:
        if self.security_protocol:
            return self.security_protocol
        return "SASL_SSL" if self.sasl_mechanism else "SSL" if self._given("ssl_") else "PLAINTEXT"

    def _given(self, prefix: str) -> list[str]:
        return [key for key, value in self if key.startswith(prefix) and value is not None]

    @field_validator("bootstrap_servers")
    @classmethod
    def _addresses(cls, servers: tuple[str, ...]) -> tuple[str, ...]:
        for number, server in enumerate(servers, 1):
            match = _SERVER.fullmatch(server)
            if not match or int(match[1] or 0) > 65535:
                # Not quoted, since a URL may hold a password.
                raise ValueError(f"server {number} is not HOST:PORT: write one such as kafka:9092")
        return servers

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        for layer in "SSL", "SASL":
            if layer not in self.protocol and (given := self._given(f"{layer.lower()}_")):
                fix = "set sasl_mechanism, or " if layer == "SASL" and not self.sasl_mechanism else ""
                raise ValueError(
                    f"{given[0]} has no effect under {self.protocol}: {fix}change security_protocol"
                )
        for secret in "sasl_password", "ssl_key_password":
            if len(self._given(secret)) > 1:
                raise ValueError(f"set {secret} or {secret}_file, not both")
        if self._given("ssl_key") and not self.ssl_certificate_file:
            raise ValueError("a client key needs ssl_certificate_file")
        match self.sasl_mechanism:
            case None if "SASL" in self.protocol:
                raise ValueError(f"{self.protocol} needs sasl_mechanism")
            case "OAUTHBEARER" if not self.sasl_token_file:
                raise ValueError("OAUTHBEARER needs sasl_token_file")
            case "AWS_MSK_IAM" if self.protocol != "SASL_SSL":
                raise ValueError("AWS_MSK_IAM needs security_protocol SASL_SSL")
            case "PLAIN" | "SCRAM-SHA-256" | "SCRAM-SHA-512":
                if not (self.sasl_username and self._given("sasl_password")):
                    raise ValueError(
                        f"{self.sasl_mechanism} needs sasl_username, and sasl_password or sasl_password_file"
                    )
        return self


class OutputSettings(Section):
    alerts_topic: Name = Field("streamkm-alerts", description="Topic for alerts, keyed by entity.")
    dead_letter_topic: Name | None = Field(
        None,
        description="Topic for reports of undecodable messages. If unset, the alert topic's name followed "
        "by `-dead-letters`.",
    )
    dead_letter_payload: bool = Field(
        False, description="Copy each undecodable message into its report. Messages may hold private data."
    )
    replication: int | None = Field(
        None,
        ge=1,
        description="Replication factor of the topics that streamkm creates. If unset, the broker's default.",
    )


class DeliverySettings(Section):
    name: Name | None = Field(
        None,
        description="The deployment's name: its consumer group, and the prefix of its own topics and "
        "transactional ids. If unset, it derives from the input and alert topics.",
    )
    session_timeout: Duration = Field(
        10.0, ge=1, description="How long a replica may be unheard before another takes over."
    )
    transaction_timeout: Duration = Field(
        30.0, ge=1, description="How long a commit may take before its shard is restored and tries again."
    )
    commit_interval: Duration = Field(
        2.0, description="How often progress is committed while there is no output. Alerts never wait for it."
    )
    checkpoint_interval: Duration = Field(
        300.0, gt=0, description="The longest time between checkpoints. The input must be kept for longer."
    )
    shutdown_timeout: Duration = Field(
        20.0, gt=0, description="How long the last checkpoint may take, at a stop or when a shard moves."
    )
