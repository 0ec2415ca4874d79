"""OpenTelemetry metrics, in protobuf or JSON."""

from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError
from msgspec import UNSET, Struct, UnsetType, field
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from streamkm.formats.holes import Hole, Piece, Place, Token, varint
from streamkm.formats.points import Point, RefusalError
from streamkm.rows import Kind

STEERING = ("key", "flags", "aggregationTemporality")
"""The JSON keys whose values decide how others are read."""

_TOKENS = {
    FieldDescriptor.TYPE_DOUBLE: Token.DOUBLE,
    FieldDescriptor.TYPE_SFIXED64: Token.INT64,
    FieldDescriptor.TYPE_FIXED64: Token.UINT64,
}
_DELTA = (1, "AGGREGATION_TEMPORALITY_DELTA")
_NO_RECORDED_VALUE = 1


class _Message(Struct, rename="camel"):
    """The JSON form answers as the protobuf classes do, so that one walk reads both."""

    def HasField(self, name: str) -> bool:
        return getattr(self, name) is not UNSET


class _Value(_Message):
    string_value: Any = UNSET
    int_value: Any = UNSET
    bool_value: Any = UNSET
    double_value: Any = UNSET


class _Attribute(_Message):
    key: str = ""
    value: _Value = field(default_factory=_Value)


class _Point(_Message):
    attributes: list[_Attribute] = field(default_factory=list)
    time_unix_nano: Any = 0
    flags: int = 0
    as_double: Any = UNSET
    as_int: Any = UNSET
    count: Any = 0
    sum: Any = UNSET


class _Data(_Message):
    data_points: list[_Point] = field(default_factory=list)
    aggregation_temporality: int | str = 0
    is_monotonic: bool = False


class _Metric(_Message):
    name: str = ""
    gauge: _Data | UnsetType = UNSET
    sum: _Data | UnsetType = UNSET
    histogram: _Data | UnsetType = UNSET
    exponential_histogram: _Data | UnsetType = UNSET
    summary: _Data | UnsetType = UNSET


class _Scope(_Message):
    metrics: list[_Metric] = field(default_factory=list)


class _Resource(_Message):
    attributes: list[_Attribute] = field(default_factory=list)


class _Source(_Message):
    resource: _Resource = field(default_factory=_Resource)
    scope_metrics: list[_Scope] = field(default_factory=list)


class Export(_Message):
    resource_metrics: list[_Source]


def protobuf_points(payload: bytes) -> Iterator[Point]:
    try:
        return points([MetricsData.FromString(payload)])
    except DecodeError:
        raise RefusalError("malformed", "not an OTLP protobuf message of metrics") from None


def points(exports: Iterable[Export | MetricsData]) -> Iterator[Point]:
    for export in exports:
        for source in export.resource_metrics:
            tags = _tags(source.resource)
            for scope in source.scope_metrics:
                for metric in scope.metrics:
                    yield from _metric(metric, tags)


def _metric(metric: Any, resource: dict[str, object]) -> Iterator[Point]:
    shape = _present(metric, "gauge", "sum", "histogram", "exponential_histogram", "summary")
    if not shape:
        return
    if not metric.name:
        raise RefusalError("malformed", "an OTLP metric needs a name")
    data = getattr(metric, shape)
    if shape not in ("gauge", "summary") and data.aggregation_temporality in _DELTA:
        kind = Kind.DELTA
    else:
        kind = Kind.GAUGE if shape == "gauge" or (shape == "sum" and not data.is_monotonic) else Kind.COUNTER
    kinds = dict.fromkeys(("value", "count", "sum"), kind)

    for point in data.data_points:
        if shape in ("gauge", "sum"):
            fields = {"value": _either(point, "as_double", "as_int")}
        elif shape == "summary":  # its sum is not optional, so a sum of zero is left out
            fields = {"count": point.count, "sum": 0 if point.sum is UNSET else point.sum}
        else:
            fields = {"count": point.count, "sum": _either(point, "sum")}
        if point.flags & _NO_RECORDED_VALUE:
            fields = dict.fromkeys(fields)
        time = None if point.time_unix_nano in (0, "0") else point.time_unix_nano
        yield Point(metric.name, resource | _tags(point), time, fields, kinds, {"sum": "count"})


def _tags(holder: Any) -> dict[str, object]:
    kinds = ("string_value", "int_value", "bool_value", "double_value")
    return {attribute.key: _either(attribute.value, *kinds) for attribute in holder.attributes}


def _present(message: Any, *names: str) -> str | None:
    return next(filter(message.HasField, names), None)


def _either(message: Any, *names: str) -> object:
    return getattr(message, name) if (name := _present(message, *names)) else None


def pieces(payload: bytes) -> Iterator[Piece]:
    """A piece for each resource: protobuf messages that are joined end to end are one message."""
    at = 0
    for _, _, _, end in _fields(payload, 0, len(payload)):
        yield Piece(payload[at:end], after=Place.START)
        at = end


def holes(payload: bytes) -> Iterator[Hole]:
    return _holes(payload, 0, len(payload), MetricsData.DESCRIPTOR)


def _holes(data: bytes, at: int, stop: int, descriptor: Any) -> Iterator[Hole]:
    for number, sized, start, end in _fields(data, at, stop):
        if not (member := descriptor.fields_by_number.get(number)):
            continue
        if sized and member.message_type:
            yield from _holes(data, start, end, member.message_type)
        elif sized and member.name == "string_value":
            yield Hole(start, end, Token.SIZED)
        elif sized and (member.type in _TOKENS or member.name in ("span_id", "trace_id")):
            yield Hole(start, end, Token.OPAQUE)
        elif member.type in _TOKENS and end - start == 8:
            yield Hole(start, end, _TOKENS[member.type])


def _fields(data: bytes, at: int, stop: int) -> Iterator[tuple[int, bool, int, int]]:
    """The number of each field of a valid message, whether it states its size, and where its value lies."""
    while at < stop:
        key, start = varint(data, at)
        match key & 7:
            case 0:  # its end is given as its start, so that no varint passes for eight fixed bytes
                start = at = varint(data, start)[1]
            case 1:
                at = start + 8
            case 2:
                size, start = varint(data, start)
                at = start + size
            case 5:
                at = start + 4
            case _:
                raise RefusalError("malformed", "OTLP has no groups")
        yield key >> 3, key & 7 == 2, start, at
