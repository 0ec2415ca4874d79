from dataclasses import replace

import numpy as np
import pytest

from streamkm.rows import Labels, Samples
from tests.streams import SERIES, START, alerts, interleaved, minutes, noise, pipeline, step, timeline


def round_of(names, time, seed):
    values = np.random.default_rng(seed).normal(50, 2, (len(names), len(SERIES)))
    return Samples.dense(Labels.of(names), np.full(len(names), time), SERIES, values)


def test_one_off_names_cost_steady_entities_nothing():
    crowded, alone = pipeline(entities={"limit": 20_000}), pipeline()
    steady = [f"web-{i}" for i in range(100)]
    dropped = 0
    for minute, time in enumerate(minutes(400)):
        rows = round_of(steady, time, minute)
        strangers = round_of([f"job-{minute}-{i}" for i in range(500)], time, 0)
        outcome = crowded.advance(step(Samples.join([rows, strangers])))
        dropped += outcome.dropped["entity_cap"]
        expected = alone.advance(step(rows)).scores.score
        np.testing.assert_array_equal(outcome.scores.score[:100], expected)
        assert not [alert for alert in outcome.alerts if alert.kind == "silence"]
    assert np.isfinite(expected).all() and dropped
    assert len(crowded.entities.names) == 20_000
    assert not any(name.startswith("job-0-") for name in crowded.entities.slots)


def test_past_the_limit_those_that_came_first_finish_warming_up():
    pipe, names = pipeline(entities={"limit": 900}), [f"sensor-{i}" for i in range(1000)]
    for hour in range(260):
        outcome = pipe.advance(step(round_of(names, START + 3600 * hour, hour)))
        assert outcome.dropped["entity_cap"] == 100
    assert np.isfinite(outcome.scores.score).sum() == 900


def test_a_new_pod_is_scored_at_once_by_its_service_s_model_and_has_its_own_incidents():
    rows = interleaved(noise("pod-1", minutes(1100)), noise("pod-2", minutes(1000, 1100), faults=[[0, 1, 2]]))
    rows = replace(rows, model=Labels.of(["service=shop"] * len(rows)))
    events = timeline(alerts(pipeline(input={"model_by": "service"}), rows))
    assert [event[:3] for event in events] == [
        ("pod-2", "anomaly", "opened"),
        ("pod-2", "anomaly", "resolved"),
    ]
    assert events[0][3] == 1000


@pytest.mark.parametrize("cuts", [[], [1000, 1100]])
def test_a_shared_model_goes_with_its_last_entity_however_rows_are_split(cuts):
    rows = interleaved(noise("other", minutes(800)), noise("pod", [*minutes(400), *minutes(799, 800)]))
    rows = replace(rows, model=Labels(rows.entity.codes, ["service=a", "service=b"]))
    pipe = pipeline(input={"model_by": "service"}, entities={"retire_after": "2h"})
    outcomes = [pipe.advance(step(rows.take(part))) for part in np.split(np.arange(len(rows)), cuts)]
    assert np.isfinite(outcomes[0].scores.score[799]) and np.isnan(outcomes[-1].scores.score[-1])
