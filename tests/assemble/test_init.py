import json
import re
import zlib

import numpy as np
import pytest

from streamkm.cli import main
from streamkm.config import resolve
from streamkm.files.messages import framed
from streamkm.formats.decoder import Decoder
from streamkm.records import Messages
from streamkm.simulate.encode import encode
from streamkm.simulate.fleet import Fleet
from tests.fixtures_kafka import create, produce

START = 1767225600


@pytest.fixture
def init(tmp_path):
    """Run the command, and give the config's text and what it loads as."""

    def run(*arguments, lines=None):
        if lines is not None:
            (tmp_path / "input").write_text("\n".join(lines), encoding="utf-8")
            arguments = (tmp_path / "input", *arguments)
        output = tmp_path / "streamkm.yaml"
        assert main(["init", *map(str, arguments), "--output", str(output)]) == 0
        return output.read_text(encoding="utf-8"), resolve(output, {}, {})

    return run


def uncommented(tmp_path, text):
    (tmp_path / "edited.yaml").write_text(text.replace("  # - ", "    - "), encoding="utf-8")
    return resolve(tmp_path / "edited.yaml", {}, {})


@pytest.mark.parametrize(
    "format", ["json", "influx", "telegraf-json", "otlp", "otlp-json", "prometheus-json"]
)
def test_the_format_entities_and_interval_are_found(init, tmp_path, format):
    payloads = [payload for _, payload in encode(Fleet(entities=3, step=15).advance(40), format)]
    (tmp_path / "fleet").write_bytes(b"".join(framed(payload, format) for payload in payloads))
    text, config = init(tmp_path / "fleet")
    assert (config.input.format, len(config.input.entity_tags)) == (format, 1)
    assert config.assemble.interval == (None if format == "json" else 15)
    assert "15s" in text
    assert "Entities in the sample: 3. Series in each: about 8." in text
    assert re.search(r"Memory estimate: \d+ MB", text)
    assert not Decoder(config.input).decode(Messages.of(payloads)).rejects


def test_suggestions_are_comments_that_load_once_uncommented(init, tmp_path):
    random, lines = np.random.default_rng(0), []
    for step in range(60):
        time = (START + 10 * step) * 10**9
        lines.append(f"net,url=a bytes_recv={step * 99}i {time}")
        lines.append(f"app,url=a served={step % 40 * 7},load={random.random()},uptime={step} {time}")
        lines.append(f"shop,url=a orders_total={random.poisson(50)} {time}")
        lines += [f"cpu,url=a,cpu=cpu{core} idle={random.random()} {time}" for core in range(8)]
    text, config = init(lines=lines)
    assert config.input.entity_tags == ("url",)
    assert (config.assemble.counters, config.assemble.gauges) == ((), ("shop.orders_total",))
    assert "watched as rates: net.bytes_recv" in text
    assert "names them: app.uptime" in text
    edited = uncommented(tmp_path, text).assemble
    assert edited.counters == ("app.served",)
    assert [(rule.over, rule.metrics) for rule in edited.aggregate] == [(("cpu",), ("cpu.*",))]


def test_tags_that_vary_together_are_aggregated_by_one_rule(init, tmp_path):
    lines = [f"disk,host=a,device=sd{n},path=/mnt/{n} used=1 {int(START)}" for n in range(9)]
    rules = uncommented(tmp_path, init(lines=lines)[0]).assemble.aggregate
    assert [(rule.over, rule.metrics) for rule in rules] == [(("device", "path"), ("disk.*",))]


@pytest.mark.parametrize(
    "name", ["no", "1e3", "a: b # c", 'x"\nlog: {level: bad}', "é\u2028😀\x1b[2J", "a, b"]
)
def test_names_stay_text(init, tmp_path, name):
    rows = [
        {"entity": "a", "timestamp": START + n, "metrics": {name: n, f"{name}_total": n}} for n in range(20)
    ]
    text, config = init("--topic", "null", lines=map(json.dumps, rows))
    assert config.input.topics == ("null",)
    assert uncommented(tmp_path, text).assemble.counters == (name,)
    assert all(line.isprintable() for line in text.split("\n"))


@pytest.mark.parametrize(
    ("document", "metric"),
    [
        ('{"device":"HOST","site":"north","seen_at":TIME000,"rpm":7}', "rpm"),
        ('{"schema":{"type":"struct"},"payload":{"host":"HOST","ts":TIME000,"cpu":7}}', "cpu"),
        (
            '{"name":"load1","namespace":"host","tags":{"host":"HOST"},"timestamp":TIME,"gauge":{"value":7}}',
            "host.load1",
        ),
        ('{"metric":"load1","host":"HOST","time":TIME,"value":7}', "load1"),
        (
            '{"@timestamp":TIME,"host":{"name":"HOST"},"metricset":{"name":"load","period":10},"system":{"load":{"1":7}}}',
            "system.load.1",
        ),
    ],
    ids=["flat", "connect", "vector", "sample", "metricbeat"],
)
def test_other_shapes_of_json_get_a_mapping(init, document, metric):
    lines = [
        document.replace("HOST", host).replace("TIME", str(START + 10 * step))
        for step in range(9)
        for host in "ab"
    ]
    _, config = init(lines=lines)
    samples = Decoder(config.input).decode(Messages.of([lines[-1].encode()])).samples
    assert (samples.entity[0], samples.time[0], samples.value.tolist()) == ("b", START + 80, [7])
    assert samples.metric[0][:2] == (metric, ())


def test_a_table_gives_its_entity_column(init):
    text, config = init(lines=["Time,Host,cpu", *(f"{START + 300 * n},web,{n % 3}" for n in range(9))])
    assert config.input.entity_tags == ("Host",)
    assert "300s" in text


def test_an_existing_file_is_kept_unless_forced(init, tmp_path, capsys):
    text, _ = init(lines=["cpu,host=a idle=1 1767225600000000000"])
    output = tmp_path / "streamkm.yaml"
    output.write_text("mine")
    assert main(["init", str(tmp_path / "input"), "--output", str(output)]) == 1
    assert "--force" in capsys.readouterr().err
    assert output.read_text() == "mine"
    assert init(tmp_path / "input", "--force")[0] == text


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("cpu,host=a idle=1 1767225600000000000", ["--format", "otlp-json"], "try --format influx"),
        ("hello there", [], "could be read"),
        ("", [], "no messages"),
    ],
)
def test_unreadable_input_writes_nothing_and_says_why(tmp_path, capsys, content, flags, message):
    (tmp_path / "input").write_text(content)
    assert main(["init", str(tmp_path / "input"), "--output", str(tmp_path / "out"), *flags]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_secrets_are_not_copied(init, monkeypatch):
    monkeypatch.setenv("STREAMKM_INPUT__REGISTRY__PASSWORD", "hunter2")
    monkeypatch.setenv("STREAMKM_INPUT__MODEL_BY", "service")
    text, config = init(lines=["cpu,host=a idle=1 1767225600000000000"])
    assert "hunter2" not in text
    assert config.input.model_by == ("service",)


@pytest.mark.parametrize("keys", ["entity", "none", "other"])
def test_a_topic_is_keyed_only_if_its_entities_keep_to_a_partition(init, broker, topic, keys):
    create(broker, topic, 3)
    rekey = {
        "entity": lambda key, _: key,
        "none": lambda *_: None,
        "other": lambda _, payload: b"%d" % zlib.crc32(payload),
    }
    messages = encode(Fleet(entities=12).advance(30), "influx")
    produce(broker, topic, [(rekey[keys](key, payload), payload) for key, payload in messages])
    _, config = init("--bootstrap-servers", broker, "--topic", topic)
    assert config.input.keyed_by_entity == (keys == "entity")
    assert (config.input.topics, config.input.format, config.assemble.interval) == ((topic,), "influx", 60)
    assert config.kafka.bootstrap_servers == (broker,)
