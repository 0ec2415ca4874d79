import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamkm.alerts import Cause
from streamkm.incidents import runs, wording
from streamkm.records import Scores
from tests.streams import alerts, minutes, noise, pipeline, step, timeline


def test_an_outage_is_one_incident_that_says_why():
    events = alerts(pipeline(), noise("web-1", minutes(1200), faults=[slice(1000, 1030)]))
    assert [(alert.kind, alert.state) for alert in events if alert.state != "updated"] == [
        ("anomaly", "opened"),
        ("anomaly", "resolved"),
    ]
    assert len({alert.incident for alert in events}) == 1
    assert len({alert.id for alert in events}) == len(events) <= 3
    opened = json.loads(events[0].encode())
    assert (opened["version"], opened["entity"], opened["time"]) == (1, "web-1", "2026-01-01T16:40:00Z")
    assert opened["score"] > opened["threshold"] and opened["distance"] > 10
    cause = opened["causes"][0]
    assert (cause["metric"], cause["value"], cause["expected"]) == (
        "disk_wait",
        pytest.approx(90, abs=8),
        pytest.approx(50, abs=6),
    )
    assert opened["summary"].startswith("web-1: disk_wait is ")
    assert opened["mode"]["name"] == f"mode-{opened['mode']['id']}"


def test_two_spikes_with_a_normal_row_between_are_one_incident():
    outcome = pipeline().advance(step(noise("a", minutes(1200), faults=[[1000, 1002]])))
    assert outcome.scores.anomalous[[1000, 1002]].all()
    assert [event[2] for event in timeline(outcome.alerts)] == ["opened", "resolved"]


def test_a_clock_that_goes_back_adds_nothing_to_an_incidents_length():
    pipe = pipeline()
    alerts(pipe, noise("a", minutes(3000), faults=[slice(2995, None)]))
    ended, *_ = (alert for alert in alerts(pipe, noise("a", minutes(100))) if alert.state == "resolved")
    assert ended.summary == "a is back to normal after 0s"


def test_a_lasting_shift_ends_as_a_new_normal():
    opened, ended = timeline(alerts(pipeline(), noise("a", minutes(4000), faults=[slice(2000, None)])))
    assert (opened[1:], ended[1:3]) == (("anomaly", "opened", 2000), ("new_normal", "resolved"))
    assert 4 * 60 <= ended[3] - opened[3] <= 24 * 60


def test_an_incident_is_updated_when_it_becomes_critical():
    rows = noise("a", minutes(1100), faults=[slice(1000, 1030)])
    rows.value.reshape(-1, 4)[1015:1030, 2] += 1e6
    first = alerts(pipeline(), rows)[0]
    settings = {"critical_ratio": 1.6 * first.score / first.threshold}
    events = [alert for alert in alerts(pipeline(incidents=settings), rows) if alert.state != "resolved"]
    assert (events[0].severity, events[-1].severity) == ("warning", "critical")
    assert events[-1].causes[0].metric == "errors"
    assert len(events) <= 3


def test_a_summary_is_one_line_whatever_the_name():
    name = "a\n\x1b[2Jb"
    alert = alerts(pipeline(), noise(name, minutes(1010), faults=[[1000]]))[0]
    assert alert.entity == name and alert.summary.isprintable()


@given(st.lists(st.sampled_from([0.5, 0.5, 0.5, 0.5, 1.5, 3.0]), max_size=80))
def test_every_anomalous_row_lies_in_a_run_that_ends_after_three_normal_rows(score):
    count, score = len(score), np.array(score, float)
    anomalous, ones, no, codes = score > 1, np.ones(count), np.zeros(count, bool), np.zeros(count, np.int32)
    scores = Scores(score, ones, anomalous, ones, codes, no, ones, ones)
    marks = runs.mark(np.zeros(1, runs.RUN), codes, np.arange(count, dtype=float), scores, ~no, 3, 0.0)
    inside = np.array([False, *(anomalous[max(row - 2, 0) : row + 1].any() for row in range(count))])
    assert ((marks & runs.OPENED) > 0).tolist() == (inside[1:] & ~inside[:-1]).tolist()
    assert ((marks & runs.CALM) > 0).tolist() == (~inside[1:] & inside[:-1]).tolist()


@pytest.mark.parametrize(
    ("value", "expected", "words"),
    [
        (92.04, 10.34, "92 (expected 10.3)"),
        (99.96012, 99.99004, "99.96 (expected 99.99)"),
        (1e12 + 90.4, 1e12 + 50.2, "1.00000000009e+12 (expected 1.00000000005e+12)"),
        (3, 0, "3 (expected 0)"),
    ],
)
def test_a_summary_has_the_digits_that_show_the_difference(value, expected, words):
    cause = Cause(metric="x", value=value, expected=expected, share=1)
    assert wording.anomaly("a", [cause], None) == f"a: x is {words}"


def test_an_outage_that_is_muted_is_not_said_to_be_over():
    pipe = pipeline(mutes=[{"start": "16:45", "duration": "1h"}])
    ended = alerts(pipe, noise("a", minutes(1030), faults=[slice(1000, None)]))[-1]
    assert ended.state == "resolved" and ended.summary.startswith("a is muted")
