"""Settings of the metrics listener and of the Alertmanager output."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, FilePath, HttpUrl, Secret, StringConstraints, field_validator

from streamkm.settings import Address, Duration, Listen, Section, Texts, texts

_OWN_LABELS = {"alertname", "entity", "incident", "severity"}

_LabelName = Annotated[str, StringConstraints(pattern=r"^[a-zA-Z][a-zA-Z0-9_]*$")]
_Urls = Annotated[tuple[Secret[HttpUrl], ...], BeforeValidator(texts)]
_Severities = Annotated[tuple[Literal["info", "warning", "critical"], ...], BeforeValidator(texts)]


class TelemetrySettings(Section):
    listen: Listen = Field(
        default=Address("127.0.0.1", 9464), description="Where /metrics, /healthz and /readyz are served."
    )
    top_entities: int = Field(
        default=20,
        ge=0,
        le=1000,
        description="How many of a replica's most anomalous entities get series of their own.",
    )
    pinned: Texts = Field(
        default=(),
        description="Entities that always get series of their own: names, or patterns such as `db-*`.",
    )
    max_pinned: int = Field(
        default=200, ge=0, le=10_000, description="How many entities `pinned` may add to a replica's series."
    )
    stuck_after: Duration = Field(
        default=120.0, gt=0, description="/healthz fails once the loop has made no progress for this long."
    )


class AlertmanagerSettings(Section):
    urls: _Urls = Field(
        default=(),
        description="Every Alertmanager replica, such as `http://alertmanager-0:9093`. "
        "`user:password@` in a URL is sent as basic authentication.",
    )
    severities: _Severities = Field(
        default=("warning",),
        min_length=1,
        description="An incident gets an alert for each of these that it reaches, as its `severity` label. "
        "List `warning` and `critical` to route them apart.",
    )
    labels: dict[_LabelName, str] = Field(
        default={}, description="Labels to add to every alert, for routing."
    )
    status_url: HttpUrl | None = Field(
        default=None, description="The address at which people reach the status page; alerts link to it."
    )
    resend_interval: Duration = Field(
        default=60.0,
        gt=0,
        description="How often open incidents are posted again. An alert expires after four of these.",
    )
    token_file: FilePath | None = Field(
        default=None, description="A file that holds a bearer token. It is read for each request."
    )
    ca_file: FilePath | None = Field(
        default=None, description="Certificates to trust for https, in place of the system's."
    )

    @field_validator("urls")
    @classmethod
    def _credentials_are_escaped(cls, urls: _Urls) -> _Urls:
        # In http://user:123/word@host, the credentials would pass for a host and a port, and be logged.
        if any("@" in str(url.get_secret_value()).split("/", 3)[3] for url in urls):
            raise ValueError("write /, ? and # in a password as %2F, %3F and %23")
        return urls

    @field_validator("labels")
    @classmethod
    def _leave_own_labels(cls, labels: dict[str, str]) -> dict[str, str]:
        if taken := sorted(_OWN_LABELS & labels.keys()):
            raise ValueError(f"streamkm sets {' and '.join(taken)} itself: choose another label name")
        return labels
