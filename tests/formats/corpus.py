"""Messages shaped as each collector writes them, and ways to compare what comes of them."""

import io
import json
from decimal import Decimal
from pathlib import Path

import fastavro
import yaml
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from streamkm.formats.decoder import Decoder
from streamkm.formats.points import RefusalError
from streamkm.formats.settings import InputSettings
from streamkm.records import Messages

T0 = 1767225600
NS = T0 * 10**9


def example(name):
    """The input section of config/<name>.yaml."""
    return yaml.safe_load((Path(__file__).parents[2] / "config" / f"{name}.yaml").read_text())["input"]


def dump(value, **options):
    return json.dumps(value, **{"separators": (",", ":"), "ensure_ascii": False, **options}).encode()


def vector(entity="web-7", timestamp=T0, **metrics):
    return dump({"entity": entity, "timestamp": timestamp, "metrics": metrics or {"cpu": 0.5}})


def decoder(learn=True, **settings):
    return Decoder(InputSettings(**settings), schema, learn)


def decode(*payloads, time=float("nan"), **settings):
    return decoder(**settings).decode(Messages.of(payloads, time=float(time)))


def rows(decoded):
    """(entity, model, time, cells) for each row, without codes."""
    s = decoded.samples
    cells = [(s.metric[cell], value) for cell, value in enumerate(s.value.tolist())]
    return [
        (s.entity[row], s.model[row], time, cells[s.cells(row)]) for row, time in enumerate(s.time.tolist())
    ]


def values(decoded):
    assert not decoded.rejects
    return {series.name: value for *_, cells in rows(decoded) for series, value in cells}


def reasons(decoded):
    return [reject.reason for reject in decoded.rejects]


def whole(decoded):
    """All of a result, in a form that tells 0.0 from -0.0."""
    return [*map(repr, rows(decoded)), decoded.rejects, decoded.missing]


def attributes(**pairs):
    kinds = {str: "stringValue", int: "intValue", bool: "boolValue"}
    return [{"key": k.replace("_", "."), "value": {kinds[type(v)]: v}} for k, v in pairs.items()]


def otlp_resource(host):
    def points(*items):
        return {"dataPoints": [{"startTimeUnixNano": "1", "timeUnixNano": str(NS)} | item for item in items]}

    spread = {"count": "6", "sum": 1.5}
    cumulative, delta = {"aggregationTemporality": 2}, {"aggregationTemporality": 1}
    received = {"asInt": "90211443", "attributes": attributes(direction="receive", queue=3)}
    buckets = {"bucketCounts": ["3", "2", "1"], "explicitBounds": [0.1, 0.5]}
    metrics = [
        {"name": "fill", "unit": "1", "gauge": points({"asDouble": 0.31})},
        {"name": "stale", "gauge": points({"asDouble": 0.0, "flags": 1})},
        {"name": "bytes", "sum": points(received) | cumulative | {"isMonotonic": True}},
        {"name": "open", "sum": points({"asInt": "-4"}) | cumulative},
        {"name": "jobs", "sum": points({"asDouble": 5.0}) | delta | {"isMonotonic": True}},
        {"name": "calls", "histogram": points(spread | buckets) | delta},
        {"name": "sizes", "exponentialHistogram": points(spread | {"scale": 2}) | cumulative},
        {"name": "pauses", "summary": points({})},
    ]
    resource = {"attributes": attributes(host_name=host, os_type="linux", service_name="shop")}
    return {"resource": resource, "scopeMetrics": [{"scope": {"name": "demo"}, "metrics": metrics}]}


def otlp_json(*hosts, **options):
    return dump({"resourceMetrics": [otlp_resource(host) for host in hosts]}, **options)


def otlp(*hosts):
    return ParseDict(json.loads(otlp_json(*hosts)), MetricsData()).SerializeToString()


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


SCHEMAS = {
    7: record(
        "Host",
        host="string",
        ts={"type": "long", "logicalType": "timestamp-millis"},
        cpu="double",
        load="float",
        queue=["null", "int"],
        up="boolean",
        cost={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
        state={"type": "enum", "name": "State", "symbols": ["ok", "bad"]},
    ),
    8: record("Text", entity="string", timestamp="string", metrics={"type": "map", "values": "string"}),
    9: record("Chain", host="string", pad={"type": "array", "items": "null"}, next=["null", "Chain"]),
    10: record(
        "Sparse",
        host="string",
        ts=["null", "long"],
        a=["double", "null"],
        b=["null", "float"],
        c=["null", "int"],
        d=["null", "long"],
    ),
}
HOST = {"host": "web-7", "ts": T0 * 1000, "cpu": 0.31, "load": 0.5, "queue": -3, "up": True}
HOST |= {"cost": Decimal("1.25"), "state": "ok"}


def schema(id):
    if id not in SCHEMAS:
        raise RefusalError("unknown_schema", "no such schema")
    return [json.dumps(SCHEMAS[id])]


def avro(id, value):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, SCHEMAS[id], value)
    return b"\0" + id.to_bytes(4) + body.getvalue()


INFLUX = [
    b"mem,host=web-7 used_percent=41.5,used=7130316800i %d\n" % NS,
    b"net,host=web-7,interface=eth0 bytes_recv=90211443i,err_in=0i %d\n" % NS,
    b'job\\ queue,host=web-7,zone=eu\\,west\\=1 depth=12,ok=true,note="say \\"hi\\",\n C:\\\\tmp",seen=7u %d'
    % NS,
]
TELEGRAF = {"fields": {"used": 7130316800, "used_percent": 41.5}, "name": "mem", "tags": {"host": "web-7"}}
TELEGRAF |= {"timestamp": T0}
PROMETHEUS = {"labels": {"__name__": "node_load1", "instance": "web-7:9100", "job": "node"}}
PROMETHEUS |= {"name": "node_load1", "timestamp": "2026-01-01T00:00:00Z", "value": "0.7"}
VECTOR = {"name": "load1", "namespace": "host", "tags": {"host": "web-7", "collector": "load"}}
VECTOR |= {"timestamp": "2026-01-01T00:00:00.250123456Z", "kind": "absolute"}
METRICBEAT = {
    "@timestamp": "2026-01-01T00:00:00.412Z",
    "@metadata": {"beat": "metricbeat", "version": "8.6.0"},
    "host": {"name": "web-7", "ip": ["10.0.0.7"]},
    "event": {"module": "system", "duration": 98000},
    "system": {"network": {"name": "eth0", "in": {"bytes": 90211443, "errors": 0}}, "load": {"1": 0.7}},
}
CONNECT = {
    "schema": {"type": "struct", "version": 1, "fields": [{"type": "string", "field": "host"}]},
    "payload": {"host": "web-7", "ts": T0 * 1000, "cpu": 0.31},
}
FLAT = {"device": "pump-7", "site": "north", "at": T0 * 1000, "pressure": 2.4, "rpm": 1480, "firmware": 12}

CASES = {
    "json": (
        {},
        [
            vector(cpu=0.41, rps=220, wait=1e-7, gone=None),
            vector("wëb-8", "2026-01-01T01:00:00.5+01:00", cpu="0.41", note="n/a"),
            dump({"host": 17, "cpu": 0.1 + 0.2, "up": True}, indent=1) + b"\n",
            b"[%s, %s]" % (vector("a-1"), vector("a-2")),
        ],
    ),
    "subsets": (
        {},
        [dump({"host": "a", "up": True, f"m{n}": n, "cpu": 0.5}) for n in range(8)]
        + [vector(**{f"m{n}": n, f"m{n + 1}": 1}) for n in range(8)]
        + [vector(m1=1, m5=None, m7=2), dump({"m1": 1, "host": "a", "m2": 2, "up": True})],
    ),
    "flat": (example("flat") | {"model_by": ["site"]}, [dump(FLAT)]),
    "connect": (example("kafka-connect"), [dump(CONNECT)]),
    "metricbeat": (example("metricbeat"), [dump(METRICBEAT)]),
    "vector": (
        example("vector"),
        [
            dump(VECTOR | {"gauge": {"value": 0.7}}),
            dump(VECTOR | {"counter": {"value": 4.0}}),
            dump(VECTOR | {"counter": {"value": 4.0}, "kind": "incremental"}),
        ],
    ),
    "influx": (
        example("telegraf"),
        [
            *INFLUX,
            b"".join(INFLUX),
            b'up,host=a-1,os.type=x v="1.5",w="ok",x=2e3\r\n\n',
            b"# note\nm a=1,b=2",
        ],
    ),
    "telegraf-json": (
        {"format": "telegraf-json"},
        [dump(TELEGRAF) + b"\n", dump({"metrics": [TELEGRAF, TELEGRAF | {"name": "swap"}]})],
    ),
    "prometheus-json": (example("prometheus") | {"model_by": ["job"]}, [dump(PROMETHEUS)]),
    "otlp": (example("opentelemetry"), [otlp("web-7"), otlp("web-7", "web-10", "a")]),
    "otlp-json": ({"format": "otlp-json"}, [otlp_json("web-7"), otlp_json("web-7", "db-1", separators=None)]),
    "avro": (
        example("avro"),
        [
            avro(7, HOST),
            avro(7, HOST | {"queue": None}),
            avro(10, {"host": "web-7", "ts": T0, "a": 0.5, "b": None, "c": 3, "d": None}),
            avro(8, {"entity": "web-7", "timestamp": "2026-01-01T00:00:00Z", "metrics": {"cpu": "0.41"}}),
        ],
    ),
}
