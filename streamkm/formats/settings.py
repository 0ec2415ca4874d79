"""What the input topics hold, and how to read it."""

from pathlib import Path
from typing import Literal, get_args
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from streamkm.settings import Duration, Section, Texts

Format = Literal["json", "influx", "telegraf-json", "otlp", "otlp-json", "prometheus-json", "avro"]
FORMATS: tuple[Format, ...] = get_args(Format)


class MappingSettings(Section):
    """Where things lie in a `json` or `avro` message, by dotted path."""

    timestamp: Texts = Field(
        ("timestamp", "@timestamp", "time", "ts"),
        description="Paths of the time; the first one present counts. With none, the record's time does.",
    )
    metrics: Texts = Field(
        (),
        description="Paths of the values. `a.b` takes that field, or all below it, under their full paths; "
        "`a.*` takes all below `a`, named without it. By default `metrics.*`, or else the top-level fields.",
    )
    name: Texts = Field(
        (), description="Where a message is one sample: paths of the parts of its name, joined by dots."
    )
    tags: Texts = Field((), description="Paths of fields, or objects of fields, that tell series apart.")
    counters: Texts = Field((), description="Those paths of `metrics` whose values are running totals.")
    delta_when: dict[str, str] = Field(
        {}, description="Paths and values that mark a message's counters as amounts since the last message."
    )
    partial: bool = Field(
        False,
        description="A message holds only some of an entity's metrics, so messages are joined into time "
        "buckets. `name` and `tags` imply it.",
    )


class RegistrySettings(Section):
    """The Schema Registry that `avro` needs."""

    url: str | None = Field(None, description="Its base address, such as https://registry:8081.")
    username: str | None = Field(None, description="For basic authentication.")
    password: SecretStr | None = Field(None, description="With no username, this is sent as a bearer token.")
    password_file: Path | None = Field(None, description="A file that holds the password.")
    ca_file: Path | None = Field(None, description="Certificates to trust in place of the system's.")
    timeout: Duration = Field(3.0, gt=0, description="How long to wait for an answer before trying again.")

    @field_validator("url")
    @classmethod
    def _is_plain_http(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if "@" in url or "?" in url:
            raise ValueError("leave credentials out of the address: set username and password instead")
        if not url.startswith(("http://", "https://")) or not urlsplit(url).hostname:
            raise ValueError("write an address such as https://registry:8081")
        return url.rstrip("/")


class LimitSettings(Section):
    """A message past any of these is refused."""

    message_bytes: int = Field(4 << 20, ge=1, le=1 << 28, description="The size of a message.")
    values: int = Field(65_536, ge=1, description="The values in a message.")
    nesting: int = Field(32, ge=16, le=128, description="The depth of objects and arrays in a message.")
    name_length: int = Field(256, ge=16, description="The characters in the name of an entity or a model.")
    series_length: int = Field(2048, ge=16, description="The characters in a metric's name and tags.")


class InputSettings(Section):
    topics: Texts = Field(("metrics",), min_length=1, description="The topics to read.")
    format: Format = Field("json", description="How messages are written.")
    keyed_by_entity: bool = Field(
        False, description="Each entity stays on one partition, so replicas may share out the partitions."
    )
    entity_tags: Texts = Field(
        (),
        description="Tags (in `json` and `avro`, paths) whose values, joined by `/`, name the entity. "
        "By default the first present of the format's usual ones, such as `host`, `host.name` or `instance`.",
    )
    default_entity: str | None = Field(
        None, min_length=1, description="The entity of samples that have none of those tags."
    )
    model_by: Texts = Field(
        (), description="Entities with the same values of these tags share a model, but not their incidents."
    )
    ignore_tags: Texts = Field(
        (
            *("cloud.*", "os.*", "telemetry.*", "k8s.*.uid", "k8s.pod.start_time"),
            *("host.arch", "host.cpu.*", "host.id", "host.image.*", "host.ip", "host.mac", "host.type"),
            *("process.command*", "process.executable.path", "process.runtime.*", "service.version"),
        ),
        description="Patterns of tags that only describe a source, and so stay out of metric names.",
    )
    mapping: MappingSettings = Field(default_factory=MappingSettings)
    registry: RegistrySettings = Field(default_factory=RegistrySettings)
    limits: LimitSettings = Field(default_factory=LimitSettings)

    @property
    def mapped(self) -> bool:
        """Whether `mapping` applies to the format."""
        return self.format in ("json", "avro")

    @property
    def whole(self) -> bool:
        """Whether a message is a whole vector, which keeps its own time and is not joined to others."""
        return self.mapped and not (self.mapping.partial or self.mapping.name or self.mapping.tags)
