"""The command, as a user runs it."""

import csv
import gzip
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamkm.cli import main
from streamkm.files import delimited
from streamkm.files.messages import framed
from streamkm.formats.settings import FORMATS
from streamkm.simulate.encode import encode
from streamkm.simulate.fleet import Fleet
from streamkm.sweep import SENSITIVITIES
from tests.files.reading import T0, listed
from tests.fixtures_kafka import create, produce

FLEET = Fleet(entities=3, metrics=6)
SAMPLES = FLEET.advance(1200)
ROWS = [{"timestamp": int(time), "entity": entity, **values} for time, entity, values in listed(SAMPLES)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(rows, name="in.csv"):
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return name


def replay(*arguments):
    """The lines of the scores file, and the alerts."""
    assert main(["replay", *arguments, "--scores", "scores.csv", "--alerts", "alerts.jsonl"]) == 0
    alerts = [json.loads(line) for line in Path("alerts.jsonl").read_text().splitlines()]
    return Path("scores.csv").read_text().splitlines(), alerts


def opened(alerts, kind="anomaly"):
    return [(a["entity"], a["time"]) for a in alerts if (a["kind"], a["state"]) == (kind, "opened")]


def figures(text):
    return {name: float(value) for name, value in re.findall(r"(?m)^([a-z_1]+) +([\d.]+)$", text)}


def in_fault(row):
    return any(f.entity == row["entity"] and f.start <= row["timestamp"] <= f.end for f in FLEET.faults)


@pytest.fixture
def clean():
    return replay(save(ROWS, "clean.csv"))


def test_the_scores_file_has_a_row_for_each_vector(clean):
    lines, alerts = clean
    assert lines[0] == "timestamp,entity,score,threshold,anomalous"
    assert re.fullmatch(r"2026-01-01T00:00:00Z,web-1,,[\d.]*,0", lines[1])
    rows = list(csv.DictReader(lines))
    assert [row["entity"] for row in rows] == [row["entity"] for row in ROWS]
    for row in rows[900:]:
        assert row["anomalous"] == str(int(float(row["score"]) > float(row["threshold"])))
    flagged = {(row["entity"], row["timestamp"]) for row in rows if row["anomalous"] == "1"}
    assert opened(alerts)
    assert flagged >= set(opened(alerts))


def test_fractions_of_a_second_are_kept():
    lines, _ = replay(save([{"time": T0 + offset, "x": 1} for offset in (0.25, 10, 20.000001)]))
    assert [line[17:].split(",")[0] for line in lines[1:]] == ["00.25Z", "10Z", "20.000001Z"]


def test_the_summary_shows_incidents_unless_a_file_takes_them(clean, capsys):
    capsys.readouterr()
    main(["replay", "clean.csv"])
    shown = capsys.readouterr().out
    assert clean[1][0]["summary"] in shown
    assert "3,600 from 3 entities" in shown
    replay("clean.csv")
    assert clean[1][0]["summary"] not in capsys.readouterr().out


def test_parquet_json_lines_and_small_blocks_give_the_same_result(clean, monkeypatch):
    pq.write_table(pa.Table.from_pylist(ROWS), "in.parquet", row_group_size=1000)
    assert replay("in.parquet") == clean
    Path("in.gz").write_bytes(gzip.compress(b"".join(framed(m, "json") for _, m in encode(SAMPLES, "json"))))
    assert replay("in.gz") == clean
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 5000)
    assert replay("clean.csv", "--format", "csv") == clean


@pytest.mark.parametrize("format", [each for each in FORMATS if each not in ("json", "avro")])
def test_each_collector_format_gives_the_same_incidents(format, clean):
    Path("in").write_bytes(b"".join(framed(message, format) for _, message in encode(SAMPLES, format)))
    assert opened(replay("in", "--format", format)[1]) == opened(clean[1])


def test_long_form_gives_the_wide_result(clean):
    long = [
        {"Time": row["timestamp"], "host": row["entity"], "metric": name, "value": row[name]}
        for name in FLEET.metrics
        for row in ROWS
    ]
    lines, alerts = replay(save(long))
    assert (sorted(lines), alerts) == (sorted(clean[0]), clean[1])


@pytest.mark.parametrize("rows", [sorted(ROWS, key=lambda row: row["entity"]), ROWS[::-1]])
def test_any_order_gives_the_result_of_time_order(rows, clean, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 20_000)
    lines, alerts = replay(save(rows))
    assert (sorted(lines), alerts) == (sorted(clean[0]), clean[1])


@pytest.mark.parametrize("wrong", [0, T0 - 86400 * 30, T0 + 86400 * 365, 4102444800])
def test_one_wrong_clock_changes_nothing_else(wrong, clean, capsys):
    assert replay(save([*ROWS[:1500], ROWS[1500] | {"timestamp": wrong}, *ROWS[1500:]])) == clean
    assert "a wrong clock" in capsys.readouterr().out


def test_the_report_holds_the_sweep_and_the_figures(clean):
    save([row | {"label": int(in_fault(row))} for row in ROWS])
    assert replay("in.csv", "--label-column", "label", "--report", "report.html") == clean
    page = Path("report.html").read_text()
    assert page.count('"incidents_per_week"') >= len(SENSITIVITIES) <= page.count('"recall"')


def test_a_pipe_may_hold_disordered_parquet(clean):
    pq.write_table(pa.Table.from_pylist(ROWS[::-1]), "in.parquet")
    command = [sys.executable, "-m", "streamkm", "replay", "-", "--scores", "-"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    data = Path("in.parquet").read_bytes()
    done = subprocess.run(command, input=data, capture_output=True, check=True, env=environment)
    assert sorted(done.stdout.decode().splitlines()) == sorted(clean[0])
    assert done.stderr.startswith(b"2026-01-01")


def test_hostile_names_stay_text(capsys):
    names = ["=1+1", "@SUM(A1)", "a;=2", 'q"u,o', "e\x1b[2J\nx", "-7", "café"]
    lines, _ = replay(save([{"time": T0, "host": name, "\x1b]0;x": "text", "x": 1} for name in names]))
    written = [row["entity"] for row in csv.DictReader(lines)]
    assert written == ["'=1+1", "'@SUM(A1)", "a;'=2", 'q"u,o', r"e\x1b[2J\nx", "-7", "café"]
    assert "\x1b" not in capsys.readouterr().out


def test_no_output_overwrites_an_input_or_another_output(capsys):
    before = Path(save(ROWS[:9])).read_bytes()
    Path("soft.csv").symlink_to("in.csv")
    Path("hard.csv").hardlink_to("in.csv")
    for outputs in "--scores ./in.csv", "--alerts soft.csv", "--report hard.csv", "--scores a --alerts ./a":
        assert main(["replay", "in.csv", *outputs.split()]) == 1
        assert "would overwrite" in capsys.readouterr().err
    assert Path("in.csv").read_bytes() == before


def test_a_failed_run_leaves_earlier_outputs_alone(clean, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 5000)
    Path("cut.gz").write_bytes(gzip.compress(Path("clean.csv").read_bytes() + b"\n" * 3_000_000)[:-20])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(["replay", "cut.gz", "--scores", "scores.csv", "--alerts", "new.jsonl"]) == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_label_column_and_outage_windows_give_the_same_figures(clean, capsys):
    assert (
        replay(save([row | {"down": int(in_fault(row))} for row in ROWS]), "--label-column", "down") == clean
    )
    labelled = figures(capsys.readouterr().out)
    assert labelled["outages"] == labelled["caught"] == len(FLEET.faults) > 0
    faults = [
        {"Host": f.entity, "Start": f.start, "End": f.end, "causes": " ".join(f.metrics)}
        for f in FLEET.faults
    ]
    replay("clean.csv", "--outages", save(faults, "outages.csv"))
    assert figures(capsys.readouterr().out) == labelled | {"cause_precision": 1}


def test_the_budget_picks_the_highest_sensitivity_that_keeps_to_it(capsys):
    weeks = 1199 * 60 / (7 * 86400)
    budget = (len(FLEET.faults) - 0.5) / weeks
    result = replay(save(ROWS), "--budget", str(budget))
    [chosen] = re.findall(r"detector.sensitivity: (\S+)", capsys.readouterr().out)
    assert result == replay("in.csv", "--sensitivity", chosen)
    higher = next(each for each in SENSITIVITIES if each > float(chosen))
    assert (
        len(opened(result[1]))
        <= budget * weeks
        < len(opened(replay("in.csv", "--sensitivity", str(higher))[1]))
    )


def test_a_time_range_of_a_file():
    lines, _ = replay(save(ROWS), "--since", "2026-01-01 01:00", "--until", "2026-01-01T02:00Z")
    assert (lines[1][:20], len(lines)) == ("2026-01-01T01:00:00Z", 1 + 60 * 3)


def test_a_topic_gives_the_files_result(broker, topic, clean):
    create(broker, topic, 3)
    produce(broker, topic, encode(SAMPLES, "json"))
    lines, alerts = replay("--topic", topic, "--bootstrap-servers", broker)
    assert (sorted(lines), alerts) == (sorted(clean[0]), clean[1])
    hour = "--since", "2026-01-01T01:00Z", "--until", "2026-01-01T02:00Z"
    lines, _ = replay("--topic", topic, "--bootstrap-servers", broker, *hour)
    assert sorted(lines) == sorted(replay("clean.csv", *hour)[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Name a file"),
        ("none.csv", "Cannot read none.csv"),
        ("in.csv --scores none/out.csv", "Cannot write none/out.csv"),
        ("in.csv --scores .", "folder"),
        ("in.csv --timezone Mars/Base", "Mars/Base"),
        ("in.csv --since soon", "--since 'soon'"),
        ("in.csv --since 2030-01-01", "Nothing in in.csv lies between"),
        ("in.csv --budget 5", "needs more data"),
        ("in.csv --outages in.csv", "start and end"),
    ],
)
def test_a_mistake_is_named(arguments, message, capsys):
    save(ROWS[:9])
    assert main(["replay", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
