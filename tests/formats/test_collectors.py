import itertools

import numpy as np
import pytest

from streamkm.formats.decoder import Decoder
from streamkm.formats.settings import FORMATS, InputSettings
from streamkm.formats.suggest import suggest
from streamkm.records import Messages
from streamkm.rows import Kind, Series
from streamkm.simulate.encode import AVRO_SCHEMA, encode
from streamkm.simulate.fleet import Fleet
from tests.formats import corpus
from tests.formats.corpus import NS, T0, avro, decode, dump, example, reasons, rows, values


def test_telegraf_example():
    decoded = decode(*corpus.INFLUX, **example("telegraf"))
    interface, zone = (("interface", "eth0"),), (("zone", "eu,west=1"),)
    assert {row[:3] for row in rows(decoded)} == {("web-7", "web-7", T0)}
    assert [row[3] for row in rows(decoded)] == [
        [(Series("mem.used"), 7130316800), (Series("mem.used_percent"), 41.5)],
        [(Series("net.bytes_recv", interface), 90211443), (Series("net.err_in", interface), 0)],
        [
            (Series(f"job queue.{name}", zone), value)
            for name, value in [("depth", 12), ("ok", 1), ("seen", 7)]
        ],
    ]
    assert decoded.missing == 1


def test_line_protocol_as_people_write_it():
    decoded = decode(
        b'# note\r\n\r\nm,host=a a=1e-3,b=.5,c=F,d="7",e=NaN,value=5.\r\n', time=T0, format="influx"
    )
    assert values(decoded) == {"m.a": 0.001, "m.b": 0.5, "m.c": 0, "m.d": 7, "m": 5}


@pytest.mark.parametrize("line", [b"m", b"m,host a=1", b"m a=", b"m a=1,", b'm a="x', b"m a=1 x", b"m a=tru"])
def test_a_bad_line_refuses_its_message_and_is_named(line):
    (reject,) = decode(b"m a=1 1\n" + line, format="influx").rejects
    assert reject.reason == "malformed" and "line 2" in reject.detail


def test_samples_without_a_host_keep_their_tags_under_one_entity():
    decoded = decode(b"db,url=a n=1 %d" % NS, format="influx")
    assert rows(decoded) == [("default", "default", T0, [(Series("db.n", (("url", "a"),)), 1)])]


def test_samples_without_the_configured_tag_are_counted_or_refused():
    pod, node = b"m,pod=p,host=h a=1 1\n", b"m,host=h a=1,b=2 1\n"
    decoded = decode(node + pod, node, format="influx", entity_tags="pod")
    assert rows(decoded) == [("p", "p", 1, [(Series("m.a", (("host", "h"),)), 1)])]
    assert (decoded.missing, reasons(decoded)) == (2, ["no_entity"])


def test_pods_that_share_a_model_name_their_metrics_alike():
    lines = b"m,app=shop,host=n1,pod=p1 a=1 1\nm,app=shop,host=n2,pod=p2 a=1 1"
    decoded = decode(lines, format="influx", entity_tags="pod", model_by="app")
    assert rows(decoded) == [(pod, "app=shop", 1, [(Series("m.a"), 1)]) for pod in ("p1", "p2")]


def test_too_many_tags():
    tags = b"".join(b",t%d=1" % index for index in range(129))
    assert reasons(decode(b"m%s a=1 1" % tags, format="influx")) == ["too_large"]


def test_telegraf_json_gives_what_line_protocol_does():
    expected = rows(decode(corpus.INFLUX[0], format="influx"))
    for document in (corpus.TELEGRAF, {"metrics": [corpus.TELEGRAF]}):
        assert rows(decode(dump(document), format="telegraf-json")) == expected


def test_prometheus_example():
    stale = corpus.PROMETHEUS | {"value": "NaN"}
    decoded = decode(dump(corpus.PROMETHEUS), dump(stale), **example("prometheus"))
    cells = [(Series("node_load1", (("job", "node"),)), 0.7)]
    assert rows(decoded) == [("web-7:9100", "web-7:9100", T0, cells), ("web-7:9100", "web-7:9100", T0, [])]
    assert decoded.missing == 1


@pytest.mark.parametrize(("format", "write"), [("otlp", corpus.otlp), ("otlp-json", corpus.otlp_json)])
def test_opentelemetry_example(format, write):
    decoded = decode(write("a", "b"), **example("opentelemetry") | {"format": format})
    tags = (("service.name", "shop"),)
    cells = [
        (Series("fill", tags, Kind.GAUGE), 0.31),
        (Series("bytes", (("direction", "receive"), ("queue", "3"), *tags), Kind.COUNTER), 90211443),
        (Series("open", tags, Kind.GAUGE), -4),
        (Series("jobs", tags, Kind.DELTA), 5),
        (Series("calls.count", tags, Kind.DELTA), 6),
        (Series("calls.sum", tags, Kind.DELTA, "calls.count"), 1.5),
        (Series("sizes.count", tags, Kind.COUNTER), 6),
        (Series("sizes.sum", tags, Kind.COUNTER, "sizes.count"), 1.5),
        (Series("pauses.count", tags, Kind.COUNTER), 0),
        (Series("pauses.sum", tags, Kind.COUNTER, "pauses.count"), 0),
    ]
    assert rows(decoded) == [("a", "a", T0, cells), ("b", "b", T0, cells)]
    assert decoded.missing == 2


def test_hosts_stay_apart_within_a_wider_entity():
    decoded = decode(corpus.otlp("a", "b"), format="otlp", entity_tags="service.name")
    fills = [series.tags for series, _ in rows(decoded)[0][3] if series.name == "fill"]
    assert fills == [(("host.name", "a"),), (("host.name", "b"),)]


def test_avro_example():
    decoded = decode(avro(7, corpus.HOST), **example("avro"))
    assert values(decoded) == {"cost": 1.25, "cpu": 0.31, "load": 0.5, "queue": -3, "up": 1}
    assert rows(decoded)[0][:3] == ("web-7", "web-7", T0)


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"{}", "malformed"),
        (avro(7, corpus.HOST)[:-1], "malformed"),
        (avro(7, corpus.HOST) + b"\0", "malformed"),
        (b"\0\0\0\0\x63", "unknown_schema"),
        (b"\0\0\0\0\x09\x02a\xfe" + b"\xff" * 7 + b"\x7f", "too_large"),  # 2**62 nulls, which take no bytes
        (b"\0\0\0\0\x09" + b"\x02a\0\x02" * 200_000, "too_deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_avro_refusals(payload, reason):
    assert reasons(decode(payload, format="avro")) == [reason]


def _fleet(format):
    samples = Fleet(3).advance(4)
    return samples, Messages.of([payload for _, payload in encode(samples, format)])


@pytest.mark.parametrize("format", FORMATS)
def test_an_encoded_fleet_decodes_to_itself_and_is_recognised(format):
    samples, messages = _fleet(format)
    decoded = Decoder(InputSettings(format=format), lambda _: [AVRO_SCHEMA]).decode(messages)

    def table(decoded):
        return {(row[0], row[2], series.name): value for row in rows(decoded) for series, value in row[3]}

    assert table(decoded) == table(decoded._replace(samples=samples))
    assert suggest(messages) == format


@pytest.mark.parametrize(("written", "read"), list(itertools.permutations(FORMATS, 2)))
def test_nothing_decodes_under_the_wrong_format(written, read):
    _, messages = _fleet(written)
    assert len(corpus.decoder(format=read).decode(messages).rejects) == len(messages)


def test_no_suggestion_for_noise():
    noise = [b"\xff" + np.random.default_rng(seed).bytes(50) for seed in range(20)]
    assert suggest(Messages.of([*noise, b"GET /index.html 200"])) is None
    assert suggest(Messages.of([])) is None


def test_replicas_name_their_metrics_alike_over_a_rollout():
    def sample(n):
        labels = {"app": "shop", "pod": f"shop-{n}", "instance": f"10.0.0.{n}", "pod_template_hash": f"v{n}"}
        return dump({"name": "rps", "labels": labels, "timestamp": T0, "value": "1"})

    decoded = decode(sample(1), sample(2), format="prometheus-json", entity_tags="pod", model_by="app")
    assert rows(decoded) == [(f"shop-{n}", "app=shop", T0, [(Series("rps"), 1)]) for n in (1, 2)]


def test_opentelemetry_replicas_share_a_model_with_only_model_by_set():
    def source(n):
        tags = corpus.attributes(host_name=f"node-{n}", k8s_pod_name=f"shop-{n}", service_name="shop")
        return corpus.otlp_resource("") | {"resource": {"attributes": tags}}

    export = dump({"resourceMetrics": [source(1), source(2)]})
    first, second = rows(decode(export, format="otlp-json", model_by="service.name"))
    assert (first[0], second[0], first[1:]) == ("shop-1", "shop-2", second[1:])
