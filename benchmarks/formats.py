"""Each format, decoded and assembled, against its usual Python library decoding only."""

import io
import json
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

import fastavro
import msgspec
import numpy as np
from line_protocol_parser import parse_line
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from benchmarks.measure import Result, cpu_seconds, race
from streamkm.assemble.assembler import Assembler
from streamkm.assemble.settings import AssembleSettings
from streamkm.formats.decoder import Decoder
from streamkm.formats.settings import FORMATS, Format, InputSettings
from streamkm.records import Messages
from streamkm.roster import Roster
from streamkm.rows import Labels, Samples, Series
from streamkm.simulate.encode import AVRO_SCHEMA, encode
from streamkm.simulate.fleet import Fleet

ENTITIES, METRICS = 1000, 16
STEPS = 4  # in a batch
WARM, TIMED = 3, 7  # batches

_SCHEMA = fastavro.parse_schema(json.loads(AVRO_SCHEMA))
_MSGSPEC = "msgspec", msgspec.json.Decoder().decode
_PEERS: dict[Format, tuple[str, Callable[[bytes], object]]] = {
    "influx": ("line-protocol-parser", parse_line),
    "otlp": ("opentelemetry-proto", MetricsData.FromString),
    "avro": ("fastavro", lambda payload: fastavro.schemaless_reader(io.BytesIO(payload[5:]), _SCHEMA)),
}


def run() -> Iterator[Result]:
    fleet = Fleet(ENTITIES, METRICS)
    batches = [_in_measurements(fleet.advance(STEPS)) for _ in range(WARM + TIMED)]
    for format in FORMATS:
        yield _assembled(format, [_payloads(batch, format) for batch in batches])

    plain = _payloads(batches[0], "json")
    yield _decoded("json", plain)
    yield _decoded("json, shuffled keys", [json.dumps(_shuffled(json.loads(p))).encode() for p in plain])
    yield _decoded("json, missing keys", [json.dumps(_thinned(json.loads(p))).encode() for p in plain])
    precise = replace(batches[0], value=batches[0].value * np.pi)
    yield _decoded("json, full-precision floats", _payloads(precise, "json"))


def _assembled(format: Format, batches: list[list[bytes]]) -> Result:
    settings = InputSettings(format=format)
    decoder, roster = Decoder(settings, lambda _: [AVRO_SCHEMA]), Roster(ENTITIES)
    assembler = Assembler(AssembleSettings(), settings.whole)
    peer, read = _PEERS.get(format, _MSGSPEC)
    vectors = []

    def work(messages: Messages) -> None:
        samples = decoder.decode(messages).samples
        slots = Labels(roster.admit(samples.entity), roster.names)
        assembled = assembler.assemble(replace(samples, entity=slots, model=slots), None, False, False)
        vectors.append(len(assembled.vectors))

    times = [
        (cpu_seconds(partial(work, Messages.of(payloads))), cpu_seconds(partial(_each, read, payloads)))
        for payloads in batches
    ]
    assert vectors[WARM:] == [ENTITIES * STEPS] * TIMED
    ours, theirs = (ENTITIES * STEPS * METRICS / median(column) for column in zip(*times[WARM:], strict=True))
    return Result(f"{format}, decoded and assembled", "samples/s", ours, f"{peer}, decoding only", theirs, 1)


def _decoded(work: str, payloads: list[bytes]) -> Result:
    peer, read = _MSGSPEC
    decode = partial(Decoder(InputSettings()).decode, Messages.of(payloads))
    ours, theirs = race(decode, partial(_each, read, payloads), seconds=0.5)
    return Result(f"{work}, decoded", "messages/s", len(payloads) / ours, peer, len(payloads) / theirs)


def _each(read: Callable[[bytes], object], payloads: list[bytes]) -> None:
    for payload in payloads:
        read(payload)


def _payloads(samples: Samples, format: Format) -> list[bytes]:
    return [payload for _, payload in encode(samples, format)]


def _in_measurements(samples: Samples) -> Samples:
    """Rename the metrics so that Telegraf's formats carry eight fields a message, as its inputs do."""
    series = [Series(f"m{code // 8}.{old.name}") for code, old in enumerate(samples.metric.values)]
    return replace(samples, metric=Labels(samples.metric.codes, series))


def _thinned(vector: dict[str, Any]) -> object:
    return vector | {
        "metrics": {key: value for key, value in vector["metrics"].items() if random.random() < 0.8}
    }


def _shuffled(value: object) -> object:
    if not isinstance(value, dict):
        return value
    return {key: _shuffled(value[key]) for key in random.sample(list(value), len(value))}
