import json
import logging
import subprocess
import sys
from datetime import time
from pathlib import Path

import pytest

from streamkm import logs
from streamkm.cli import main
from streamkm.config import Config, resolve
from streamkm.errors import UserError

ROOT = Path(__file__).parents[2]


@pytest.fixture
def read(tmp_path):
    def read(text="", environment=None, **flags):
        path = tmp_path / "config.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return resolve(path, environment or {}, flags)

    return read


@pytest.mark.parametrize("path", sorted((ROOT / "config").glob("*.yaml")), ids=lambda path: path.name)
def test_each_example_loads(path):
    assert resolve(path, {}, {}).model_fields_set


def test_flags_beat_variables_which_beat_the_file(read):
    text = "input: {format: influx, topics: [a]}\noutput: {alerts_topic: file}\ndetector: {sensitivity: 2}"
    environment = {"STREAMKM_INPUT__TOPICS": "b, c", "STREAMKM_OUTPUT__ALERTS_TOPIC": "variable"}
    config = read(text, environment, alerts_topic="flag")
    assert (config.input.format, config.input.topics, config.output.alerts_topic) == (
        "influx",
        ("b", "c"),
        "flag",
    )
    assert config.detector.sensitivity == 2


def test_variables_that_kubernetes_sets_for_a_service_are_not_settings(read):
    assert read("", {"STREAMKM_PORT": "tcp://127.0.0.1:9464", "STREAMKM_SERVICE_HOST": "x"}) == Config()


def test_a_variable_may_hold_a_list_of_sections(read):
    config = read("", {"STREAMKM_DETECTOR__RULES": '[{"metric": "errors", "direction": "up"}]'})
    assert config.detector.rules[0].direction == "up"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_does_not_reinterpret_text(read, encoding):
    text = "input:\r\n  topics: [007, no, 1e5]\r\nmutes:\r\n- {start: 22:30, duration: 1h}\r\nlog:\r\n"
    config = read((text + "entities: {retire_after: null}").encode(encoding))
    assert config.input.topics == ("007", "no", "1e5")
    assert (config.mutes[0].start, config.entities.retire_after) == (time(22, 30), None)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("detector: {sensitivty: 2}", "detector.sensitivty .*did you mean detector.sensitivity?"),
        ("sensitivity: 2", "did you mean detector.sensitivity?"),
        ("zzz: 2", "the top level takes input, "),
        ("detector: {rules: [{metric: a, directon: up}]}", r"detector.rules\[0\].directon .*rules.direction"),
        ("detector: {sensitivity: high}", "detector.sensitivity .*valid number"),
        ("detector: 3", "detector .*is a section"),
        ("input: {format: xml}", "input.format .*'influx'"),
        ("incidents: {quiet_time: soon}", "incidents.quiet_time .*such as 500ms"),
        ("log: {level: info}\nlog: {format: text}", "line 2: the key `log` is given twice"),
        ("input:\n\tformat: json", "line 2"),
        ("mutes:\n- entities: *-db", "line 2: put a value that starts with . in quotes"),
        ("mutes:\n  start: 02:00", "mutes .*is a list"),
        ("- a", "must hold sections"),
        (b"a: \xff\x00", "UTF-8"),
    ],
)
def test_a_mistake_names_the_key_and_the_fix(read, text, words):
    with pytest.raises(UserError, match=words):
        read(text)


def test_a_mistake_names_its_variable_or_flag(read):
    with pytest.raises(UserError, match=r"(?s)from --format.*from STREAMKM_LOG__LEVL"):
        read("", {"STREAMKM_LOG__LEVL": "info"}, format="xml")


@pytest.mark.parametrize(
    "text",
    [
        "kafka: {sasl_pasword: hunter2}",
        "kafka:\n  sasl_password: 'hunter2\n",
        "kafka: {sasl_password: *hunter2}",
    ],
)
def test_a_mistake_does_not_show_a_secret(read, text):
    with pytest.raises(UserError) as caught:
        read(text)
    assert "hunter2" not in str(caught.value)


def test_a_missing_file_is_no_traceback(capsys):
    assert main(["check", "--offline", "--config", "absent.yaml"]) == 1
    assert "absent.yaml" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("from streamkm.cli.arguments import parser; parser().format_help()", {"numpy", "pydantic"}),
        ("from streamkm import Detector, KMeans, MiniBatchKMeans", {"kafka", "prometheus_client", "sklearn"}),
    ],
)
def test_imports_stay_light(code, absent):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    modules = set(
        subprocess.run(command, check=True, capture_output=True, text=True, cwd=ROOT).stdout.split()
    )
    assert "streamkm" in modules and not modules & absent


def test_logs_are_one_json_line_each_and_rate_limited():
    limit = logs.RateLimit(burst=2, period=60)
    times = [100, 101, 102, 103, 170]
    records = [logging.makeLogRecord({"msg": "rejected", "entity": "a\nb", "created": at}) for at in times]
    lines = [logs.Lines("json").format(record) for record in records if limit.filter(record)]
    assert [json.loads(line).get("suppressed") for line in lines] == [None, None, 2]
    assert json.loads(lines[0])["entity"] == "a\nb" and "\n" not in lines[0]
