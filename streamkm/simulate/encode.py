"""Samples to messages, as each collector would write them."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from math import isnan
from typing import Any, NamedTuple

import fastavro
import msgspec
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from streamkm.formats.settings import Format
from streamkm.rows import Samples

AVRO_SCHEMA = json.dumps(
    {
        "type": "record",
        "name": "streamkm.Vector",
        "fields": [
            {"name": "entity", "type": "string"},
            {"name": "timestamp", "type": {"type": "long", "logicalType": "timestamp-millis"}},
            {"name": "metrics", "type": {"type": "map", "values": "double"}},
        ],
    }
)
AVRO_ID = 1
"""The id under which a registry must hold `AVRO_SCHEMA` for these messages to be read."""

_PARSED_SCHEMA = fastavro.parse_schema(json.loads(AVRO_SCHEMA))


class _Vector(NamedTuple):
    entity: str
    time: float
    metrics: dict[str, float]

    @property
    def seconds(self) -> float:
        return int(self.time) if self.time.is_integer() else self.time

    @property
    def nanoseconds(self) -> int:
        return round(self.time * 1e6) * 1000


def encode(samples: Samples, format: Format) -> Iterator[tuple[bytes, bytes]]:
    """The key and payload of each message. Every series is written as a gauge with no tags."""
    write = _WRITERS[format]
    names = [series.name for series in samples.metric.values]
    for row, time in enumerate(samples.time.tolist()):
        cells = samples.cells(row)
        pairs = zip(samples.metric.codes[cells].tolist(), samples.value[cells].tolist(), strict=True)
        vector = _Vector(samples.entity[row], time, {names[code]: v for code, v in pairs if not isnan(v)})
        for payload in write(vector):
            yield vector.entity.encode(), payload


def _json(vector: _Vector) -> Iterator[bytes]:
    yield msgspec.json.encode(
        {"entity": vector.entity, "timestamp": vector.seconds, "metrics": vector.metrics}
    )


def _measurements(vector: _Vector) -> dict[str, dict[str, float]]:
    """Telegraf's grouping: `cpu.idle` is a field of `cpu`, and `load` is the `value` of `load`."""
    groups: dict[str, dict[str, float]] = defaultdict(dict)
    for name, value in vector.metrics.items():
        measurement, _, field = name.partition(".")
        groups[measurement][field or "value"] = value
    return groups


def _influx(vector: _Vector) -> Iterator[bytes]:
    def escaped(name: str) -> str:
        return re.sub(r"([,= ])", r"\\\1", name)

    for name, fields in _measurements(vector).items():
        values = ",".join(f"{escaped(field)}={value}" for field, value in fields.items())
        yield f"{escaped(name)},host={escaped(vector.entity)} {values} {vector.nanoseconds}\n".encode()


def _telegraf_json(vector: _Vector) -> Iterator[bytes]:
    for name, fields in _measurements(vector).items():
        tags = {"host": vector.entity}
        yield msgspec.json.encode({"fields": fields, "name": name, "tags": tags, "timestamp": vector.seconds})


def _prometheus_json(vector: _Vector) -> Iterator[bytes]:
    time = datetime.fromtimestamp(vector.time, UTC)
    for name, value in vector.metrics.items():
        labels = {"__name__": name, "instance": vector.entity}
        yield msgspec.json.encode({"labels": labels, "name": name, "timestamp": time, "value": str(value)})


def _otlp(vector: _Vector) -> Iterator[bytes]:
    export = MetricsData()
    source = export.resource_metrics.add()
    source.resource.attributes.add(key="host.name").value.string_value = vector.entity
    metrics = source.scope_metrics.add().metrics
    for name, value in vector.metrics.items():
        metrics.add(name=name).gauge.data_points.add(time_unix_nano=vector.nanoseconds, as_double=value)
    yield export.SerializeToString()


def _otlp_json(vector: _Vector) -> Iterator[bytes]:
    time = str(vector.nanoseconds)
    metrics = [
        {"name": name, "gauge": {"dataPoints": [{"timeUnixNano": time, "asDouble": value}]}}
        for name, value in vector.metrics.items()
    ]
    resource = {"attributes": [{"key": "host.name", "value": {"stringValue": vector.entity}}]}
    source = {"resource": resource, "scopeMetrics": [{"metrics": metrics}]}
    yield msgspec.json.encode({"resourceMetrics": [source]})


def _avro(vector: _Vector) -> Iterator[bytes]:
    body = io.BytesIO()
    record: dict[str, Any] = {"entity": vector.entity, "metrics": vector.metrics}
    fastavro.schemaless_writer(body, _PARSED_SCHEMA, record | {"timestamp": round(vector.time * 1e3)})
    yield b"\0" + AVRO_ID.to_bytes(4) + body.getvalue()


_WRITERS: dict[Format, Callable[[_Vector], Iterator[bytes]]] = {
    "json": _json,
    "influx": _influx,
    "telegraf-json": _telegraf_json,
    "prometheus-json": _prometheus_json,
    "otlp": _otlp,
    "otlp-json": _otlp_json,
    "avro": _avro,
}
