"""Messages come out of a file whole, however they lie in it."""

import gzip
import io
import json

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from streamkm.errors import UserError
from streamkm.files import messages
from streamkm.formats.settings import InputSettings
from tests.files.reading import T0, read

SENT = [{"entity": "a", "timestamp": T0 + i, "metrics": {"cpu": i + 0.5}} for i in range(3)]
LINES = "".join(json.dumps(message) + "\n" for message in SENT)
ROWS = [(T0 + i, "a", {"cpu": i + 0.5}) for i in range(3)]


def otlp(second):
    data = MetricsData()
    resource = data.resource_metrics.add()
    resource.resource.attributes.add(key="host.name").value.string_value = "a"
    gauge = resource.scope_metrics.add().metrics.add(name="cpu").gauge
    gauge.data_points.add(time_unix_nano=(T0 + second) * 10**9, as_double=second + 0.5)
    return data.SerializeToString()


SAME = {
    "lines": LINES,
    "gzip": gzip.compress(LINES.encode()),
    "windows": "\ufeff" + LINES.replace("\n", "\r\n"),
    "cr": LINES.replace("\n", "\r"),
    "blank lines": "\n" + LINES.replace("\n", "\n \n\n").rstrip(),
    "array": json.dumps(SENT),
    "indented array": json.dumps(SENT, indent=2),
    "indented": "\n".join(json.dumps(message, indent=2) for message in SENT),
}


@pytest.mark.parametrize("block", [16, 1 << 20])
@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_json_in_any_layout(content, block, monkeypatch):
    monkeypatch.setattr(messages, "BLOCK_BYTES", block if content != SAME["cr"] else 100)
    rows, findings = read(content)
    assert (rows, findings.rejected.count) == (ROWS, 0)


def test_rejects_are_counted_and_the_first_few_named():
    rows, findings = read("\n" + LINES + "junk\n" * 8)
    assert (rows, findings.rejected.count) == (ROWS, 8)
    assert [example.split(":")[0] for example in findings.rejected.examples] == [
        f"line {n}" for n in range(5, 10)
    ]


def test_an_endless_line_is_refused_without_being_kept(monkeypatch):
    monkeypatch.setattr(messages, "BLOCK_BYTES", 100)
    batches = list(messages.lines(io.BytesIO(b"x" * 100_000 + b"\nok\n"), 200))
    assert 200 < len(batches[0][0]) < 400
    assert (batches[-1][-1], batches[-1].position[-1]) == (b"ok", 2)


def test_a_broken_document_is_named_by_line():
    with pytest.raises(UserError, match="line 9"):
        read(json.dumps(SENT, indent=2).replace("1.5", "1.5.", 1))


def test_otlp_in_frames_or_alone():
    settings = InputSettings(format="otlp")
    assert read(b"".join(messages.framed(otlp(i), "otlp") for i in range(3)), settings)[0] == ROWS
    assert read(otlp(0), settings)[0] == ROWS[:1]


def container():
    types = {"entity": "string", "timestamp": "long", "metrics": {"type": "map", "values": "double"}}
    schema = {"type": "record", "name": "Row", "fields": [{"name": n, "type": t} for n, t in types.items()]}
    fastavro.writer(file := io.BytesIO(), schema, SENT)
    return file.getvalue()


@pytest.mark.parametrize("format", ["json", "avro"])
def test_an_avro_container_needs_no_registry(format):
    assert read(container(), InputSettings(format=format))[0] == ROWS


def parquet():
    pq.write_table(pa.Table.from_pylist(SENT), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("content", "format"),
    [
        (container(), "avro"),
        (parquet(), "json"),
        (SAME["gzip"], "json"),
        (SAME["indented array"].encode(), "json"),
        (messages.framed(otlp(0), "otlp") * 2, "otlp"),
    ],
    ids=["avro", "parquet", "gzip", "array", "frames"],
)
def test_a_damaged_file_gives_rows_or_a_message(content, format):
    random, refused = np.random.default_rng(0), 0
    for _ in range(150):
        damaged = bytearray(content)
        damaged[random.integers(4, len(content))] = random.integers(256)
        try:
            rows, findings = read(bytes(damaged), InputSettings(format=format))
            assert rows
            refused += findings.rejected.count
        except UserError:
            refused += 1
    assert refused


@pytest.mark.parametrize(
    ("content", "format"),
    [
        (f"cpu,host=a busy=1,idle=2 {T0}000000000\n" * 3, "influx"),
        (messages.framed(otlp(0), "otlp"), "otlp"),
        (otlp(0), "otlp"),
    ],
)
def test_the_format_that_would_decode_is_suggested(content, format):
    with pytest.raises(UserError, match=f"--format {format}\\."):
        read(content)


def test_a_label_is_no_metric_wherever_it_lies():
    beside = json.dumps(SENT[0] | {"label": 1})
    among = json.dumps(SENT[0] | {"metrics": {"label": 1, "cpu": 0.5}})
    for content in beside, among:
        assert read(content)[0] == ROWS[:1]
        rows, findings = read(content, label_column="label")
        assert (rows, findings.marks[0].truth.tolist()) == (ROWS[:1], [1])


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([b"", b" ", b"a", b" b", b"c d\r", b"\r", b"e" * 20])), st.integers(3, 30))
def test_lines_match_a_plain_split(lines, block):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(messages, "BLOCK_BYTES", block)
        batches = list(messages.lines(io.BytesIO(b"\n".join([b"", *lines])), 100))
    found = [(batch.position[i], batch[i]) for batch in batches for i in range(len(batch))]
    assert found == [(n, line.removesuffix(b"\r")) for n, line in enumerate(lines, 2) if line.strip()]
