"""Controls, metrics that come and go, shared models, health and size."""

from dataclasses import replace

import numpy as np
import pytest

from streamkm.detector.models import Models
from streamkm.detector.settings import DetectorSettings
from streamkm.rows import Labels, Rows
from tests.detector.streams import SD, baseline, clock, detect, events, names, vectors

ONE = np.array([0])


def trained(values, **settings):
    models = Models(DetectorSettings(**settings))
    models.process(vectors(values))
    return models


def flagged(scores):
    return np.flatnonzero(scores.anomalous).tolist()


def pods(values, codes, time):
    rows = Rows.dense(Labels(codes.astype(np.int32), names(codes.max() + 1)), time, names(4), values)
    return replace(rows, model=Labels(np.zeros(len(rows), np.int32), ["service"]))


def two_modes(seed, rows):
    return baseline(seed, rows, 2) + 40 * (np.arange(rows) % 100 < 30)[:, None]


def test_a_fixed_threshold_flags_exactly_the_rows_beyond_it():
    result = detect(baseline(0), threshold=2.5)
    np.testing.assert_array_equal(result.score, result.distance)
    np.testing.assert_array_equal(result.anomalous, result.distance > 2.5)
    assert 0 < result.anomalous.mean() < 0.2


def test_the_distance_is_to_the_nearest_centroid_in_standard_deviations():
    models, row = trained(baseline(0)), np.array([[50, 50, 80, 40.0]])
    centres = np.array([list(mode.centre.values()) for mode in models.modes(0)])
    distance = np.linalg.norm((row - centres) / SD, axis=1).min()
    assert models.process(vectors(row, 5000)).distance[0] == pytest.approx(distance, rel=0.05)


@pytest.mark.parametrize(
    ("rule", "alarms"),
    [
        ({"ignore": True}, []),
        ({"direction": "down"}, [3000]),
        ({"direction": "up"}, [2000, 4000]),
        ({"min_absolute": 40}, [4000]),
        ({"min_relative": 0.8}, [4000]),
        ({"min_absolute": 20, "min_relative": 0.1}, [2000, 3000, 4000]),
    ],
)
def test_rules(rule, alarms):
    values = baseline(0)
    values[[2000, 3000, 4000], 1] = 80, 20, 150
    assert events(detect(values, rules=[{"metric": "m0"}, {"metric": "m*", **rule}])) == alarms


def test_muted_rows_are_scored_and_teach_nothing():
    models = trained(baseline(0))
    before = models.modes(0)
    scores = models.process(vectors(baseline(1, 2000) + 40, 5000), learn=np.zeros(2000, bool))
    assert scores.anomalous.all() and not scores.new_normal.any()
    assert models.modes(0) == before
    assert not models.process(vectors(baseline(2, 500), 7000)).anomalous[5:].any()


def test_a_metric_joins_after_its_own_warm_up():
    values = baseline(0, 4000, 20)
    values[:2000, 4:] = np.nan
    values[2050, 0] += 12 * SD
    values[[2100, 2400], 19] += 15 * SD
    result = detect(values)
    assert np.isfinite(result.score[256:]).all()
    assert events(result) == [2050, 2400]


def test_a_metric_that_vanishes_leaves_and_frees_its_place():
    models = trained(baseline(0, 2000), max_metrics=4)
    values = baseline(1, 4000)
    values[[100, 3900], 0] += 15 * SD
    values[3800, 3] += 15 * SD
    scores = models.process(vectors(values, 2000, metrics=[*names(3), "new"]))
    assert flagged(scores) == [100, 3800, 3900]
    assert list(models.modes(0)[0].centre) == [*names(3), "new"]


def test_metrics_past_the_limit_are_left_out_and_counted():
    models = trained(baseline(0, 303, 2005))
    assert len(models.modes(0)[0].centre) == 2000
    assert models.left_out == 5 * 300


def test_a_newly_ignored_metric_leaves_and_the_rest_is_kept():
    old, models = trained(baseline(0)), Models(DetectorSettings(rules=[{"metric": "m1", "ignore": True}]))
    assert "ignores" in models.by_model.load(ONE, old.by_model.save(ONE))
    models.by_entity.load(ONE, old.by_entity.save(ONE))
    values = baseline(1, 1000)
    values[5, 1] = values[20, 2] = 90
    assert flagged(models.process(vectors(values, 5000))) in ([20], [20, 21])


def test_entities_that_share_a_model_are_scored_at_once_and_apart():
    models = Models(DetectorSettings())
    assert not flagged(models.process(pods(baseline(0, 8000), np.arange(8000) % 20, clock(400).repeat(20))))
    values, codes = baseline(1, 210), np.arange(210) % 21
    values[codes == 20, 2] += 15 * SD
    scores = models.process(pods(values, codes, clock(410)[400:].repeat(21)))
    np.testing.assert_array_equal(scores.anomalous, codes == 20)


@pytest.mark.parametrize("greatest", [30, 90])
def test_a_step_in_all_entities_moves_their_model_once(greatest):
    models, values = Models(DetectorSettings()), baseline(0, 50 * 1200)
    values[50 * 500 :, 1] += np.tile(np.random.default_rng(0).uniform(30, greatest, 50), 700)
    values[50 * 1100, 1] = 50 + 2 * greatest
    scores = models.process(pods(values, np.arange(len(values)) % 50, clock(1200).repeat(50)))
    assert scores.new_normal.any()
    assert all(40 < mode.centre["m1"] < 60 + greatest for mode in models.modes(0))
    assert np.flatnonzero(scores.anomalous[50 * 900 :])[0] == 50 * 200


def test_clusters_keep_their_ids_through_refits():
    values = np.array([[1.0, 5], [2, 9], [7, 3]])[np.random.default_rng(0).integers(3, size=6000)]
    models = trained(values[:1000])
    before, refits = {mode.id: mode.centre for mode in models.modes(0)}, models.refits
    models.process(vectors(values[1000:], 1000))
    assert models.refits >= refits + 5
    assert {mode.id: mode.centre for mode in models.modes(0)} == {
        mode: pytest.approx(centre, abs=1e-3) for mode, centre in before.items()
    }


def test_mini_batch_steps_move_centroids_between_refits():
    def middle():
        return np.mean([mode.centre["m0"] for mode in models.modes(0)])

    models = trained(baseline(0, 3000))
    refits, before = models.refits, middle()
    models.process(vectors(baseline(1, 48) + SD, 3000))
    assert models.refits == refits and middle() > before


def test_refits_are_staggered_by_name():
    models, hosts, counts = Models(DetectorSettings()), Labels.of(names(100)), []
    for row, time in enumerate(clock(1500)):
        models.process(Rows.dense(hosts, np.full(100, time), ["m"], baseline(row, 100, 1)))
        counts.append(models.refits)
    assert np.diff(counts)[100:].max() <= 15 < counts[-1] - counts[1000]


def test_health_shows_warm_up_and_drift():
    models = trained(two_modes(0, 100))
    young = models.health(np.array([0, 7]))
    assert 0.3 < young.warm[0] < 0.5 and young.warm[1] == 0 and np.isnan(young.inertia).all()
    models.process(vectors(two_modes(1, 4000), 100))
    calm = models.health(ONE)
    assert calm.warm == 1 and calm.sizes.sum() == pytest.approx(1) and calm.shift < 0.2
    models.process(vectors(two_modes(2, 300) + np.array([200, 0]), 4100))
    moved = models.health(ONE)
    assert moved.inertia > 100 * calm.inertia and moved.shift > 0.6
    models.process(vectors(two_modes(3, 100) + np.array([200, 0]), 4400))
    assert models.health(ONE).movement > 3 * calm.movement


def test_modes_are_in_the_metrics_own_units():
    modes = trained(two_modes(0, 4000)).modes(0)
    assert sum(mode.share for mode in modes if mode.centre["m0"] > 80) == pytest.approx(0.3, abs=0.03)
    assert sum(mode.share for mode in modes if mode.centre["m0"] < 60) == pytest.approx(0.7, abs=0.03)


def test_state_is_small():
    models = trained(baseline(0, 3000, 16))
    models.process(vectors(baseline(0, 1, 16), entity=1))
    for slot, limit in ((0, 48_000), (1, 2000)):
        saved = [table.save(np.array([slot])) for table in (models.by_model, models.by_entity)]
        assert sum(array.nbytes for arrays in saved for array in arrays.values()) < limit


def burst(metric, seed=1, rows=200):
    values = baseline(seed, rows)
    values[100:106, metric] += 35 * SD
    return values


def teach(models, action, values, first, *more):
    assert flagged(models.process(vectors(values, first)))[0] == 100
    row = dict(zip(names(4), values[102], strict=True))
    return action(0, 0, clock(first + 103)[-1], row, f"incident-{first}", *more)


def test_an_accepted_fault_is_quiet_and_a_rejected_one_is_named_for_ever():
    models = trained(baseline(0, 2000))
    accepted = teach(models, models.accept, burst(0), 2000)
    rejected = teach(models, models.reject, burst(1), 2200, "disk-full")
    assert not flagged(models.process(vectors(burst(0, 2, 3000), 2400)))
    lasting = baseline(3, 3000) + np.array([0, 35 * SD, 0, 0])
    scores = models.process(vectors(lasting, 5400))
    assert scores.anomalous.all() and (scores.mode == rejected).all() and not scores.new_normal.any()
    assert models.mode(0, accepted).standing == "accepted"
    mode = models.mode(0, rejected)
    assert (mode.name, mode.standing, mode.incident) == ("disk-full", "rejected", "incident-2200")


def test_rejecting_a_new_normal_unlearns_it():
    models, values = trained(baseline(0, 2000)), baseline(1, 1000) + np.array([0, 0, 30 * SD, 0])
    assert models.process(vectors(values, 2000)).new_normal.any()
    rejected = models.reject(0, 0, clock(2001)[-1], dict(zip(names(4), values[0], strict=True)), "i", None)
    scores = models.process(vectors(values, 3000))
    assert scores.anomalous[1:].all() and (scores.mode[1:] == rejected).all()


def test_a_name_survives_refits_and_a_restart():
    old = trained(two_modes(0, 2000))
    busy = next(mode.id for mode in old.modes(0) if mode.centre["m0"] > 80)
    assert old.name(0, busy, "backup") and not old.name(0, 9999, "nothing")
    old.process(vectors(baseline(1, 30_000, 2), 2000))
    models = Models(DetectorSettings())
    models.by_model.load(ONE, old.by_model.save(ONE))
    assert models.mode(0, busy).name == "backup" and models.mode(0, busy).centre["m0"] > 80


def test_a_model_can_be_taught_only_so_much():
    models = trained(baseline(0, 2000))
    taught = [models.accept(0, 0, 0, {"m0": 100.0 * 3**size}, "i") for size in range(9)]
    assert len(set(taught[:8])) == 8 and taught[8] is None
    assert trained(baseline(0, 50)).accept(0, 0, 0, {"m0": 100}, "i") is None


@pytest.mark.parametrize("unit", [1e-9, 0.01, 1, 1e30])
def test_a_metric_that_wakes_after_days_at_zero_is_watched(unit):
    values = baseline(1, 8000)
    values[7800, 0] += 20 * SD
    values[:, 0] *= unit
    values[:4000, 0] = 0
    assert events(detect(values)) == [pytest.approx(4000, abs=5), 7800]


@pytest.mark.parametrize("row", [30, 1000])
def test_a_metric_that_outgrows_its_first_units_starts_afresh(row):
    values = baseline(1, 6000)
    values[5800, 0] += 15 * SD
    values[:row, 0] *= 1e-30
    assert [opened for opened in events(detect(values)) if opened > row] == [5800]
