import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamkm import Detector
from tests.streams import minutes

NAMES = ["cpu", "memory", "rps"]


def fleet(rows=600, seed=0):
    values = np.random.default_rng(seed).normal(50, 2, (3 * rows, 3))
    return np.tile(["a", "b", "c"], rows), minutes(rows).repeat(3), values


@given(st.integers(0, 100), st.lists(st.integers(0, 1800), max_size=6))
def test_any_split_and_interleaving_gives_the_same_scores(seed, cuts):
    entities, times, values = fleet(seed=seed)
    expected = Detector(NAMES).process(entities, times, values)
    order = np.argsort(np.random.default_rng(seed).exponential([1, 2, 30], (600, 3)).cumsum(axis=0).ravel())
    detector = Detector(NAMES)
    pieces = [detector.process(entities[i], times[i], values[i]) for i in np.split(order, sorted(cuts))]
    np.testing.assert_array_equal(np.concatenate([piece.score for piece in pieces]), expected.score[order])
    assert np.isfinite(expected.score[3 * 256 :]).all()


def test_inputs_of_other_types_give_the_same_scores_and_are_untouched():
    entities, times, values = fleet()
    values = values.round()
    values[1000] = [np.nan, np.inf, 1e308]
    expected = Detector(NAMES).process(entities, times, before := values.copy()).score
    np.testing.assert_array_equal(before, values)
    values.flags.writeable = times.flags.writeable = False
    for arguments in [
        (entities, times, values),
        (entities.astype(object), times.astype(np.int64), np.asfortranarray(values)),
        (entities.astype("S"), times.astype("datetime64[s]").astype("datetime64[ns]"), values),
        (entities.tolist(), times.tolist(), values.tolist()),
    ]:
        np.testing.assert_array_equal(Detector(NAMES).process(*arguments).score, expected)


def test_rows_that_are_left_out_keep_their_place():
    entities, times, values = fleet()
    times[1500] -= 120
    result = Detector(NAMES, max_entities=2).process(entities, times, values)
    unscored = 900 + np.flatnonzero(np.isnan(result.score[900:]))
    assert set(unscored) == {1500, *range(902, 1800, 3)}
    assert result.anomalous.dtype == bool and not result.anomalous[unscored].any()


def test_a_counter_that_rises_and_is_reset_gives_no_alert():
    random = np.random.default_rng(0)
    total = random.poisson(600, 5000).cumsum()
    total[3000:] -= total[2999]
    values = np.c_[random.normal(50, 2, 5000), total]
    assert not Detector(["cpu", "requests_total"]).process(["a"] * 5000, minutes(5000), values).alerts


def test_a_fixed_threshold_flags_exactly_the_rows_beyond_it():
    result = Detector(NAMES, threshold=2).process(*fleet())
    assert result.anomalous.any() and (result.anomalous == (result.distance > 2)).all()


def test_modes_are_in_the_metrics_own_units():
    detector = Detector(NAMES)
    detector.process(*fleet())
    assert sum(mode.share * mode.centre["cpu"] for mode in detector.modes("b")) == pytest.approx(50, abs=1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((["a"], [1.7e9], [[1, 2]]), r"values \(n, 3\), not \(1,\), \(1,\) and \(1, 2\)"),
        ((["a"], [np.nan], [[1, 2, 3]]), "row 0 has nan"),
        ((["a"], [1.7e12], [[1, 2, 3]]), "epoch seconds"),
        (([""], [1.7e9], [[1, 2, 3]]), "empty entity name"),
    ],
)
def test_bad_input_names_its_cause(arguments, words):
    with pytest.raises(ValueError, match=words):
        Detector(NAMES).process(*arguments)


@pytest.mark.parametrize("names", [[], "cpu", ["a", "a"]])
def test_metric_names_must_be_distinct(names):
    with pytest.raises(ValueError, match="distinct"):
        Detector(names)
