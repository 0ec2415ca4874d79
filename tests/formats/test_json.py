import pytest

from streamkm.rows import Kind, Series
from tests.formats import corpus
from tests.formats.corpus import T0, decode, dump, example, reasons, rows, values, vector


def test_a_vector():
    cells = [(Series("cpu"), 0.41), (Series("rps"), 220)]
    assert rows(decode(vector(rps=220, cpu="0.41"))) == [("web-7", "web-7", T0, cells)]


def test_unusable_values_are_counted_and_the_rest_kept():
    bad = b'"a":NaN,"b":-Infinity,"c":null,"d":"NaN or so","e":1e308,"f":1e999,"g":[1]'
    decoded = decode(b'{"entity":"NaN","timestamp":1,"metrics":{%s,"ok":0}}' % bad)
    assert (values(decoded), decoded.missing, decoded.samples.entity[0]) == ({"ok": 0}, 7, "NaN")


@pytest.mark.parametrize(
    ("written", "name"), [('"007"', "007"), ("7", "7"), ("1.10", "1.10"), ('"\\u00e9"', "é")]
)
def test_entity_names_stay_text(written, name):
    assert (
        decode(b'{"entity":%s,"timestamp":1,"metrics":{"a":1}}' % written.encode()).samples.entity[0] == name
    )


def test_the_record_time_stands_in_for_an_absent_timestamp():
    assert list(decode(vector(timestamp=None), time=T0 + 0.5).samples.time) == [T0 + 0.5]
    assert reasons(decode(vector(timestamp=None))) == ["bad_timestamp"]
    assert reasons(decode(vector(timestamp="soon"), time=T0)) == ["bad_timestamp"]


@pytest.mark.parametrize("form", [b"[%s,%s]", b"%s\r\n%s\r\n", b"\xef\xbb\xbf%s\n\n%s"])
def test_several_vectors_in_a_message(form):
    assert [row[0] for row in rows(decode(form % (vector("a"), vector("b"))))] == ["a", "b"]


def test_a_reject_leaves_its_neighbours_in_order():
    decoded = decode(vector("a"), b"[%s,5]" % vector("x"), vector("b"))
    assert [row[0] for row in rows(decoded)] == ["a", "b"]
    assert [reject.message for reject in decoded.rejects] == [1]


SECRET = "hunter2"


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"", "no_metrics"),
        (b"hunter2", "malformed"),
        (b'"hunter2"', "malformed"),
        (b'{"entity":"hunter2\xff"}', "malformed"),
        (b'{"entity":"\\ud800","timestamp":1,"metrics":{"hunter2":1}}', "malformed"),
        (vector("", hunter2=1), "no_entity"),
        (vector(None, hunter2=1), "no_entity"),
        (vector(timestamp=SECRET), "bad_timestamp"),
        (dump({"host": SECRET, "timestamp": T0, "message": "a log line"}), "no_metrics"),
        (dump({"host": SECRET, "timestamp": T0, "metric": "cpu", "value": 1}), "no_metrics"),
        (dump({"host": SECRET, "timestamp": T0, "serial": 5, "metrics": {}}), "no_metrics"),
        (vector(SECRET * 40), "long_name"),
        (vector(**{SECRET * 300: 1}), "long_name"),
        (b"[" * 1_000_000, "too_deep"),
        (b'{"hunter2":' * 33 + b"1" + b"}" * 33, "too_deep"),
        (vector(**{f"m{index}": 1 for index in range(65_537)}), "too_large"),
        (vector(SECRET) + b" " * (4 << 20), "too_large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_give_a_reason_and_never_the_payload(payload, reason):
    decoded = decode(payload)
    assert (reasons(decoded), len(decoded.samples)) == ([reason], 0)
    assert SECRET not in decoded.rejects[0].detail


def test_brackets_in_text_are_not_nesting():
    assert values(decode(vector("[" * 100))) == {"cpu": 0.5}


def test_flat_objects_need_no_mapping():
    decoded = decode(dump({"host": "a", "ts": T0, "cpu": 1, "build": {"number": 7}}))
    assert rows(decoded) == [("a", "a", T0, [(Series("cpu"), 1)])]


def test_a_second_entity_field_does_not_enter_metric_names():
    decoded = decode(dump({"entity": "a", "host": "b", "timestamp": T0, "metrics": {"cpu": 1}}))
    assert rows(decoded) == [("a", "a", T0, [(Series("cpu"), 1)])]


def test_default_entity_and_model_by():
    nameless = dump({"timestamp": T0, "metrics": {"cpu": 1}, "labels": {"app": "shop"}})
    decoded = decode(nameless, vector("lone"), default_entity="plant", model_by="labels.app")
    assert [row[:2] for row in rows(decoded)] == [("plant", "labels.app=shop"), ("lone", "lone")]


def test_flat_example():
    decoded = decode(dump(corpus.FLAT), **example("flat"))
    assert rows(decoded)[0][:3] == ("north/pump-7", "north/pump-7", T0)
    assert values(decoded) == {"pressure": 2.4, "rpm": 1480}


def test_kafka_connect_example():
    decoded = decode(dump(corpus.CONNECT), **example("kafka-connect"))
    assert rows(decoded) == [("web-7", "web-7", T0, [(Series("cpu"), 0.31)])]


def test_metricbeat_example():
    event = {key: corpus.METRICBEAT[key] for key in ("@timestamp", "host", "event")}
    network = event | {"system": {"network": {"name": "eth0", "in": {"bytes": 9}}}}
    cpu = event | {"system": {"cpu": {"idle": {"pct": 3.0}}}}
    failed = event | {"error": {"message": "timeout"}}
    decoded = decode(dump(network), dump(cpu), dump(failed), **example("metricbeat"))
    received = Series("system.network.in.bytes", (("system.network.name", "eth0"),), Kind.COUNTER)
    assert [row[3] for row in rows(decoded)] == [[(received, 9)], [(Series("system.cpu.idle.pct"), 3)], []]
    assert rows(decoded)[0][:3] == ("web-7", "web-7", T0 + 0.412)


def test_vector_example():
    settings, messages = corpus.CASES["vector"]
    tags = (("collector", "load"),)
    assert rows(decode(*messages, **settings)) == [
        ("web-7", "web-7", T0 + 0.250123, [(Series("host.load1", tags, kind), value)])
        for kind, value in [(Kind.UNTYPED, 0.7), (Kind.COUNTER, 4), (Kind.DELTA, 4)]
    ]
