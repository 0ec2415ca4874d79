"""Faults that users of other detectors have met, at default settings."""

import numpy as np
import pytest

from streamkm import Detector
from tests.detector.streams import DAY, HOUR, SD, baseline, clock, detect, events, names, new_normals

pytestmark = pytest.mark.parametrize("seed", range(3))
steps = pytest.mark.parametrize("step", [1, 60, 3600])


def test_fixed_metrics_add_nothing(seed):
    values = baseline(seed)
    values[4000, 1] += 12 * SD
    plain, padded = detect(values), detect(np.c_[values, np.tile([14.62, 0, 1e12], (5000, 1))])
    assert np.isfinite(padded.score[256:]).all()
    assert padded.score[256:] == pytest.approx(plain.score[256:], rel=1e-3)
    assert events(padded) == events(plain) == [4000]


@pytest.mark.parametrize(
    ("unit", "offset"), [(1e-9, 0), (1e-90, 0), (1e12, 0), (1e90, 0), (1, 1e12), (-1, -1e9)]
)
def test_units_and_offsets_change_no_alert(seed, unit, offset):
    values = baseline(seed)
    values[3000, 0] += 12 * SD
    values[4000:4030, 2] -= 12 * SD
    plain, moved = detect(values), detect(values * unit + offset)
    assert events(moved) == events(plain) == [3000, 4000]
    assert (moved.anomalous == plain.anomalous).all()


def test_a_small_step_from_a_constant_is_mild_and_a_large_one_is_not(seed):
    values = np.tile([5.0, 10, 2], (1400, 1))
    later = (1001, 1020, 1300)[seed]
    values[1000, 2], values[later, 2] = 3, 300
    result = detect(values)
    assert events(result) == [later]
    assert result.score[later] > 10 * result.score[1000] > 0


@pytest.mark.parametrize("step", [1, 10, 60, 300, 3600])
@pytest.mark.parametrize("size", [15, -15, 1e4])
def test_a_lasting_step_is_one_incident_and_then_normal(seed, step, size):
    values = baseline(seed, 5000 + max(2 * DAY // step, 2000))
    values[5000:, 1] += size * SD
    values[-300, 0] += 12 * SD
    values[-100, 1] += np.sign(size) * 15 * SD
    result = detect(values, step)
    [accepted] = new_normals(result, step)
    assert 4 * HOUR <= (accepted - 5000) * step <= DAY
    assert result.anomalous[5000:accepted].all()
    assert events(result, step)[:2] == [5000, len(values) - 300]
    assert abs(size) > 15 or events(result, step)[2:] == [len(values) - 100]


def test_a_return_to_the_old_level_is_no_incident(seed):
    values = baseline(seed, 8000)
    values[5000:5600, 1] += 15 * SD
    assert events(detect(values)) == [5000]


@steps
def test_two_spikes_with_a_row_between_are_one_incident(seed, step):
    values = baseline(seed)
    values[[4000, 4002], 1] += 10 * SD
    result = detect(values, step)
    assert result.anomalous[[4000, 4002]].all()
    assert events(result, step) == [4000]


@pytest.mark.parametrize("step", [10, 60, 300])
@pytest.mark.parametrize("metrics", [[2], [0, 1, 2, 3]])
@pytest.mark.parametrize("first", [600, 3000])
def test_an_outage_is_not_learned(seed, step, metrics, first):
    second = first + max(DAY // step, 1200)
    values = baseline(seed, second + 1200)
    for start in (first, second):
        values[start : start + 50, metrics] += 20 * SD
    detector = Detector(names(4))
    result = detector.process(["host"] * len(values), clock(len(values), step), values)
    assert result.anomalous[first : first + 50].all() and result.anomalous[second : second + 50].all()
    assert result.anomalous.sum() <= 110
    assert events(result, step) == [first, second]
    assert max(mode.centre["m2"] for mode in detector.modes("host")) < 50 + 4 * SD


@pytest.mark.parametrize("row", [0, 5, 30, 150, 400, 3000])
@pytest.mark.parametrize("absurd", [1e9, -1e90])
def test_one_absurd_value_hides_no_later_spike(seed, row, absurd):
    values = baseline(seed)
    values[row, 1] = absurd
    spike = max(row + 100, 1500)
    values[spike, 1] = 50 + 10 * SD
    result = detect(values)
    assert np.isfinite(result.score[256:]).all()
    assert events(result) == [row, spike][row < 256 :]


@pytest.mark.parametrize(("step", "rows"), [(10, 30), (60, 1), (60, 10), (300, 3), (3600, 1)])
@pytest.mark.parametrize("size", [12, 40])
def test_a_daily_burst_becomes_normal_and_stays_so(seed, step, rows, size):
    day, first = DAY // step, max(2, 600 * step // DAY)
    values = baseline(seed, (first + 25) * day)
    starts = np.arange(first, first + 25) * day + 3 * HOUR // step
    for start in starts:
        values[start : start + rows, :2] += size * SD
    result = detect(values, step)
    alarms = events(result, step)
    assert 3 <= len(alarms) <= 6
    assert alarms == starts[: len(alarms)].tolist()
    assert len(new_normals(result, step)) == 1


def test_three_distinct_vectors_make_three_modes(seed):
    values = np.array([[1.0, 5], [2, 9], [7, 3]])[np.random.default_rng(seed).integers(3, size=5000)]
    detector = Detector(names(2))
    result = detector.process(["host"] * 5000, clock(5000), values)
    assert np.isfinite(result.score[256:]).all() and not result.anomalous.any()
    centres = sorted(list(mode.centre.values()) for mode in detector.modes("host"))
    assert centres == pytest.approx(np.array([[1, 5], [2, 9], [7, 3]]), abs=1e-3)


def test_a_rare_mode_survives(seed):
    values = baseline(seed, 30_000)
    values[np.random.default_rng(seed + 100).random(len(values)) < 0.005] += 20 * SD
    values[29_000, 0] = 50 - 12 * SD
    detector = Detector(names(4))
    result = detector.process(["host"] * len(values), clock(len(values)), values)
    assert [row for row in events(result) if row > 3500] == [29_000]
    assert any(mode.centre["m0"] > 50 + 15 * SD for mode in detector.modes("host"))


@pytest.mark.parametrize("junk", [np.nan, np.inf])
def test_missing_values_are_not_zero_and_the_rest_is_scored(seed, junk):
    values = baseline(seed)
    values[np.random.default_rng(seed).random(values.shape) < 0.1] = junk
    values[3000:3500, 0] = junk
    values[3200, 1] = 50 + 12 * SD
    values[4000] = junk
    result = detect(values)
    assert events(result) == [3200]
    assert np.isnan(result.score[4000]) and np.isfinite(result.score[3200])


@steps
@pytest.mark.parametrize("start", [2345, 5000])
@pytest.mark.parametrize("rate", [0.01, -0.01, 0.05])
def test_a_creep_is_flagged_before_it_has_moved_far(seed, step, start, rate):
    values = baseline(seed, start + int(15 / abs(rate)))
    values[start:, 3] += rate * SD * np.arange(len(values) - start)
    result = detect(values, step)
    assert result.anomalous[start:].any() and not result.anomalous[:start].any()
    assert result.alerts[0].causes[0].metric == "m3"


@pytest.mark.parametrize("row", [400, 1500])
def test_one_metric_of_500_is_flagged_and_named(seed, row):
    values = baseline(seed, row + 100, 500)
    values[row, 321] += 15 * SD
    result = detect(values)
    assert events(result) == [row]
    assert result.score[row] == np.nanmax(result.score)
    cause = result.alerts[0].causes[0]
    assert (cause.metric, cause.expected) == ("m321", pytest.approx(50, abs=3 * SD))


@pytest.mark.parametrize(("metrics", "rows"), [(1, 5000), (2, 1000), (4, 5000), (4, 400), (16, 2000)])
def test_pure_noise_is_quiet(seed, metrics, rows):
    entities = 200_000 // rows
    hosts, time = np.tile(np.arange(entities), rows).astype(str), np.repeat(clock(rows), entities)
    result = Detector(names(metrics)).process(hosts, time, baseline(seed, len(time), metrics))
    assert len(events(result)) <= 2


@steps
def test_scores_start_within_256_rows(seed, step):
    values = baseline(seed, 300)
    values[256, 0] += 15 * SD
    result = detect(values, step)
    assert np.isnan(result.score[:100]).all() and np.isfinite(result.score[255:]).all()
    assert events(result, step) == [256]


def test_a_metric_that_may_only_rise(seed):
    values = baseline(seed)
    values[2000:2050, 0] = values[3000:3050, 0] = 0
    values[3020, 1] += 12 * SD
    values[4000:4010, 0] = 200
    result = detect(values, rules=[{"metric": "m0", "direction": "up"}])
    assert events(result) == [3020, 4000]
    assert [alert.causes[0].metric for alert in result.alerts if alert.state == "opened"] == ["m1", "m0"]
