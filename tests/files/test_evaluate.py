"""The figures and the sweep, against their definitions written out."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from streamkm.evaluate import Judge, average_precision
from streamkm.files.findings import Marks, Outage
from streamkm.incidents.settings import MuteWindow
from streamkm.mutes import Mutes
from streamkm.pipeline import Pipeline, PipelineSettings
from streamkm.records import Decoded, Feed, Step
from streamkm.rows import Labels
from streamkm.simulate.fleet import Fleet
from streamkm.sweep import Sweep


def judge(flagged, rows=100):
    time, score = np.arange(rows) * 60.0, np.isin(np.arange(rows), list(flagged)) * 2.0
    vectors = SimpleNamespace(entity=Labels.of(["a"] * rows), time=time)
    result = Judge(1)
    scores = SimpleNamespace(score=score, threshold=np.ones(rows))
    result.observe(SimpleNamespace(vectors=vectors, scores=scores, alerts=[]))
    return result


def runs(rows, gap):
    found = []
    for row in sorted(rows):
        if found and row - found[-1][1] <= gap:
            found[-1][1] = row
        else:
            found.append([row, row])
    return found


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.sets(st.integers(0, 99), max_size=8), st.sets(st.integers(0, 99), max_size=12))
def test_alarm_figures_follow_their_definitions(labelled, flagged):
    result = judge(flagged)
    truth = np.isin(np.arange(100), list(labelled)) * 1.0
    result.label([Marks(Labels.of(["a"] * 100), np.arange(100)[::-1] * 60.0, truth[::-1])])
    near = {row for row in range(100) if any(abs(row - each) <= 5 for each in labelled)}
    outages = runs(labelled, 1)
    caught = sum(any(first - 5 <= row <= last + 5 for row in flagged) for first, last in outages)
    false = sum(near.isdisjoint(range(first, last + 1)) for first, last in runs(flagged, 10))
    figures = result.figures()
    assert (figures["outages"], figures["caught"], figures["false_alarms"]) == (len(outages), caught, false)
    assert figures["normal_flagged"] == len(flagged - near) / (100 - len(near))
    if outages:
        assert figures["alarm_f1"] == 2 * caught / (len(outages) + caught + false)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=30))
def test_average_precision_agrees_with_scikit_learn(pairs):
    truth, score = map(np.array, zip((True, 2), *pairs, strict=True))
    assert average_precision(truth, score) == pytest.approx(average_precision_score(truth, score))


def test_rows_without_a_label_are_not_judged():
    result = judge({10, 70})
    result.label([Marks(Labels.of(["a"] * 100), np.arange(100) * 60.0, np.repeat([np.nan, 0], 50))])
    assert result.figures()["false_alarms"] == 1


def test_windows_match_patterns_and_may_fall_between_rows():
    result = judge({10})
    elsewhere = [Outage("b", 3000, 3100), Outage("a", -900, -600), Outage("a", 9000, 9100)]
    result.outline([Outage("*", 590, 595), Outage("a", 4200, 4500), *elsewhere])
    figures = result.figures()
    assert (figures["outages"], figures["caught"], figures["false_alarms"]) == (2, 1, 0)


def test_the_sweep_counts_what_a_run_at_each_sensitivity_opens():
    mutes = (MuteWindow(entities="web-*", start="08:00", duration="4h"),)

    def outcomes(sensitivity):
        fleet = Fleet(entities=4)
        pipeline = Pipeline(PipelineSettings(detector={"sensitivity": sensitivity}, mutes=mutes))
        return [pipeline.advance(Step([Feed("file", Decoded(fleet.advance(300)))])) for _ in range(6)]

    sweep = Sweep(2, PipelineSettings().incidents, Mutes(mutes))
    for outcome in outcomes(2):
        sweep.observe(outcome)
    counts = {
        each: sum((a.kind, a.state) == ("anomaly", "opened") for o in outcomes(each) for a in o.alerts)
        for each in (0.02, 1, 3, 8)
    }
    assert counts == {each: sweep.incidents[each] for each in counts}
    assert len(set(counts.values())) > 2
