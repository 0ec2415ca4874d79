"""Shapes of data that must need no tuning, and faults that must stand out in them."""

import numpy as np
import pytest

from streamkm import Detector
from streamkm.simulate.fleet import Fleet
from tests.detector.streams import DAY, HOUR, SD, baseline, clock, detect, events, names, new_normals, rhythm

pytestmark = pytest.mark.parametrize("seed", range(3))


@pytest.mark.parametrize("step", [1, 10, 60, 300, 3600])
@pytest.mark.parametrize("phase", [0, 0.2, 0.45, 0.93])
def test_a_daily_rhythm_is_quiet_from_the_start(seed, step, phase):
    values = rhythm(seed, {1: 0.5, 10: 3, 3600: 60}.get(step, 10), step, phase=phase)
    assert events(detect(values, step), step) == []


@pytest.mark.parametrize("step", [60, 300, 3600])
@pytest.mark.parametrize("weekend", [0.2, 0.6])
def test_a_weekly_rhythm_is_quiet_once_it_has_been_seen(seed, step, weekend):
    alarms = events(detect(rhythm(seed, 42, step, weekend), step), step)
    assert len(alarms) <= 2 and all(row * step < 7 * DAY for row in alarms)


@pytest.mark.parametrize("step", [10, 60, 300, 3600])
@pytest.mark.parametrize("weekend", [1, 0.3])
@pytest.mark.parametrize("metrics", [slice(None), slice(1)])
def test_night_time_load_at_noon_is_flagged(seed, step, weekend, metrics):
    today = 55 if step == 3600 else 20 if weekend < 1 else 5  # a Tuesday or a Wednesday
    values = rhythm(seed, today + 1, step, weekend)[:, metrics]
    noon, rows = (today * DAY + 11 * HOUR) // step, 2 * HOUR // step
    values[noon : noon + rows] = baseline(seed + 100, rows)[:, metrics]
    result = detect(values, step)
    assert result.anomalous[noon : noon + rows].mean() > 0.9
    assert [row for row in events(result, step) if row > noon - 3 * DAY // step] == [noon]
    assert next(a for a in reversed(result.alerts) if a.state == "opened").causes[0].expected > 70


@pytest.mark.parametrize("step", [60, 300])
def test_office_hours_become_quiet(seed, step):
    time = clock(30 * DAY // step, step)
    busy = (abs(time % DAY - 13 * HOUR) < 4 * HOUR) & ((time // DAY + 3) % 7 < 5)
    result = detect(baseline(seed, len(time)) + busy[:, None] * [40, 60, 20, 0], step)
    assert [row for row in events(result, step) if row * step > 14 * DAY] == []


@pytest.mark.parametrize("metric", [1, 3])
@pytest.mark.parametrize("day", [1.3, 5.25, 5.5])
def test_a_spike_stands_out_of_a_rhythm(seed, metric, day):
    values, row = rhythm(seed, 6, 60), int(day * 1440)
    values[row : row + 3, metric] += 15 * SD
    result = detect(values)
    assert events(result) == [row]
    assert result.alerts[0].causes[0].metric == f"m{metric}"


@pytest.mark.parametrize("metric", [1, 3])
def test_a_step_on_a_rhythm_is_one_incident(seed, metric):
    values = rhythm(seed, 12, 60)
    values[7000 + 400 * seed :, metric] += 20 * SD
    result = detect(values)
    assert events(result) == [7000 + 400 * seed]
    assert len(new_normals(result)) == 1


@pytest.mark.parametrize("metric", [1, 3])
def test_a_leak_under_a_rhythm_is_noticed(seed, metric):
    values, start = rhythm(seed, 8, 60), 7000 + 400 * seed
    values[start:, metric] += 0.01 * SD * np.arange(len(values) - start)
    assert start < events(detect(values))[0] < start + 1500


def test_a_value_that_keeps_rising_does_not_page_for_ever(seed):
    values = baseline(seed, 40_000)
    values[3000:, 0] += 0.01 * SD * np.arange(37_000)
    alarms = events(detect(values))
    assert 1 <= len(alarms) <= 4 and alarms[-1] < 15_000


def test_noise_that_grows_and_stays_becomes_normal(seed):
    values = baseline(seed, 15_000)
    values[5000:, 0] = 50 + 20 * (values[5000:, 0] - 50)
    alarms = events(detect(values))
    assert 5000 <= alarms[0] < 5005 and len(alarms) <= 2


def test_a_job_at_the_wrong_time_or_with_another_fault_is_flagged(seed):
    values = baseline(seed, 14 * 1440)
    for day in range(1, 14):
        values[day * 1440 + 180 :][:15, :2] += 25 * SD
    untimely, faulty = 11 * 1440 + 900, 12 * 1440 + 185
    values[untimely:][:15, :2] += 25 * SD
    values[faulty, 3] += 15 * SD
    result = detect(values)
    assert events(result)[-2:] == [untimely, faulty]
    assert result.alerts[-2].causes[0].metric == "m3"


SHAPES = {
    "lognormal": lambda random, rows: random.lognormal(3, 1, (rows, 3)),
    "student": lambda random, rows: random.standard_t(3, (rows, 3)),
    "exponential": lambda random, rows: random.exponential(5, (rows, 3)),
    "pareto": lambda random, rows: random.pareto(2.5, (rows, 3)),
    "sparse counts": lambda random, rows: random.poisson([0.002, 0.02, 0.3], (rows, 3)),
    "flags": lambda random, rows: random.random((rows, 3)) < [0.01, 0.5, 0.99],
    "unequal clusters": lambda random, rows: (
        np.array([0, 40, -25])[(kind := random.choice(3, (rows, 1), p=[0.85, 0.12, 0.03]))] * [1, -1, 0.5]
        + random.normal(size=(rows, 3)) * np.array([0.3, 3, 1])[kind]
    ),
    "regimes": lambda random, rows: (
        random.normal(0, 20, (3, 3))[
            np.r_[np.arange(240) // 40 % 3, np.repeat(random.integers(3, size=rows), 300)][:rows]
        ]
        + random.normal(size=(rows, 3))
    ),
    "ring": lambda random, rows: (
        np.sin(random.uniform(0, 2 * np.pi, (rows, 1)) + np.array([0, np.pi / 2]))
        + random.normal(0, 0.02, (rows, 2))
    ),
    "random walk": lambda random, rows: random.normal(size=(rows, 3)).cumsum(axis=0),
    "sawtooth": lambda random, rows: np.arange(rows)[:, None] % [37, 90, 11] + random.normal(size=(rows, 3)),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_odd_shapes_are_quiet_and_hide_no_fault_elsewhere(seed, shape):
    values = np.c_[baseline(seed, 20_000, 1), SHAPES[shape](np.random.default_rng(seed + 100), 20_000)]
    values[19_000:19_005, 0] += 15 * SD
    alarms = events(detect(values))
    assert 19_000 in alarms
    assert len(alarms) <= 7


def test_the_hole_in_a_ring_is_flagged(seed):
    values = SHAPES["ring"](np.random.default_rng(seed), 5000)
    values[4000:4005] = 0
    assert pytest.approx(events(detect(values)), abs=4) == [4000]


@pytest.mark.parametrize("others", [0, 2, 6])
def test_a_broken_relation_is_flagged(seed, others):
    random = np.random.default_rng(seed)
    load = random.normal(size=(5000, 1))
    values = np.c_[load + random.normal(0, 0.05, (5000, 2)), random.normal(size=(5000, others))]
    values[4000:4010, :2] = 1.5, -1.5
    assert pytest.approx(events(detect(values)), abs=9) == [4000]


@pytest.mark.parametrize("level", [0.3, 40])
def test_errors_where_there_never_were_any_are_flagged(seed, level):
    values = np.c_[baseline(seed), np.zeros(5000)]
    values[4000:4030, -1] = level
    assert pytest.approx(events(detect(values)), abs=10) == [4000]


def test_a_burst_of_a_sparse_count_is_flagged(seed):
    values = np.c_[baseline(seed), np.random.default_rng(seed).poisson(0.02, 5000)]
    values[4000:4005, -1] = 12
    assert events(detect(values)) == [4000]


def test_an_outage_during_warm_up_is_forgotten(seed):
    values = baseline(seed, 6000)
    values[100:130, 0] += 1000 * SD
    values[5000, 0] += 15 * SD
    assert events(detect(values)) == [5000]


def test_unlike_spikes_do_not_blind_the_model(seed):
    values, rows = baseline(seed, 8000), np.arange(1000, 8000, 350)
    values[rows, np.arange(20) % 4] += 12 * SD * np.where(np.arange(20) // 4 % 2, 1, -1)
    assert events(detect(values)) == rows.tolist()


@pytest.mark.parametrize("step", [1, 5, 10, 30, 60, 300])
def test_each_fault_of_the_simulated_fleet_is_one_incident(seed, step):
    fleet = Fleet(6, step=step, seed=seed)
    samples = fleet.advance(4000)
    hosts, values = np.tile(fleet.names, 4000), samples.value.reshape(len(samples), -1)
    alerts = Detector(fleet.metrics).process(hosts, samples.time, values).alerts
    opened = [(a.entity, a.time.timestamp(), a.causes[0].metric) for a in alerts if a.state == "opened"]
    assert opened == [(fault.entity, fault.start, fault.metrics[0]) for fault in fleet.faults]


@pytest.mark.parametrize("missing", ["rows", "one metric"])
def test_a_gap_in_a_rhythm_is_no_change(seed, missing):
    values, time = rhythm(seed, 5, 60), clock(5 * 1440)
    gap = (time - time[0]) // HOUR // 4 == 19  # from four to eight in the morning
    values[gap, 1] = np.nan
    kept = ~gap | (missing != "rows")
    assert not Detector(names(4)).process(["host"] * kept.sum(), time[kept], values[kept]).anomalous.any()


def test_a_leak_from_a_constant_is_noticed(seed):
    values = np.c_[baseline(seed), 1.2e6 + 600 * np.maximum(np.arange(5000) - 2000 - 100 * seed, 0)]
    assert 2000 < events(detect(values))[0] < 2500
