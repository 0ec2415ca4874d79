"""Scores depend on a model's own rows, in order, and on nothing else."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamkm.detector.models import Models
from streamkm.detector.settings import DetectorSettings, rescaled
from streamkm.records import Scores
from streamkm.rows import Labels, Rows
from streamkm.snapshot import pack, unpack
from tests.detector.streams import baseline, rhythm, vectors

quick = settings(max_examples=12, deadline=None, derandomize=True)
ROWS, SLOTS = 1728, np.arange(3)


def eventful(entity):
    """Rows with an outage, a lasting step, a daily job, missing values, and a metric that joins late."""
    values = np.c_[rhythm(entity, 6, 300), baseline(entity, ROWS, 14 + entity)]
    values[500:520, 0] += 90
    values[1000:, 3] += 50
    values[250::288, 5] += 60
    values[:700, 6] = values[::17, 7] = np.nan
    return vectors(values, step=300, entity=entity)


FLEET = Rows.join([eventful(entity) for entity in SLOTS])


def same(scores, others):
    for field, a, b in zip(Scores._fields, scores, others, strict=True):
        np.testing.assert_array_equal(a, b, field)


def joined(parts):
    return Scores(*map(np.concatenate, zip(*parts, strict=True)))


@pytest.fixture(scope="module")
def whole():
    scores = Models(DetectorSettings()).process(FLEET)
    assert scores.anomalous.any() and scores.new_normal.sum() >= 6
    return scores


@quick
@given(cuts=st.lists(st.integers(0, 3 * ROWS), max_size=30))
def test_any_split_into_batches(whole, cuts):
    models = Models(DetectorSettings())
    same(
        joined(models.process(FLEET.take(rows)) for rows in np.split(np.arange(3 * ROWS), sorted(cuts))),
        whole,
    )


@quick
@given(seed=st.integers(0, 1000))
def test_any_interleaving_of_entities(whole, seed):
    turns = np.random.default_rng(seed).permutation(FLEET.entity.codes)
    order = np.argsort(np.argsort(turns, kind="stable"))
    models = Models(DetectorSettings())
    scores = joined(models.process(FLEET.take(rows)) for rows in np.array_split(order, 50))
    same(Scores(*scores[:6], 0, 0), Scores(*(field[order] for field in whole[:6]), 0, 0))


@quick
@given(seed=st.integers(0, 1000))
def test_any_order_of_metrics(whole, seed):
    random = np.random.default_rng(seed)
    cells = np.lexsort(
        (random.random(len(FLEET.value)), np.repeat(np.arange(3 * ROWS), np.diff(FLEET.start)))
    )
    metric = Labels.of(FLEET.metric[cell] for cell in cells)
    scores = Models(DetectorSettings()).process(replace(FLEET, metric=metric, value=FLEET.value[cells]))
    same(scores, whole._replace(expected=whole.expected[cells], share=whole.share[cells]))


@quick
@given(cuts=st.lists(st.integers(0, 3 * ROWS), max_size=4).map(lambda cuts: sorted([*cuts, 2, 510, 1030])))
def test_saving_and_loading_at_any_row(whole, cuts):
    models, parts = Models(DetectorSettings()), []
    for rows in np.split(np.arange(3 * ROWS), cuts):
        parts.append(models.process(FLEET.take(rows)))
        old, models = models, Models(DetectorSettings())
        models.process(vectors(baseline(0, 20, 2), metrics=["x", "m3"], entity=1))  # to be overwritten
        for table, saved in ((models.by_model, old.by_model), (models.by_entity, old.by_entity)):
            assert table.load(SLOTS, unpack(pack(saved.save(SLOTS)))) is None
    same(joined(parts), whole)


def test_a_cleared_slot_starts_afresh(whole):
    models = Models(DetectorSettings())
    models.process(FLEET)
    for table in (models.by_model, models.by_entity):
        table.clear(np.arange(10))
    same(models.process(FLEET), whole)


@pytest.mark.parametrize("sensitivity", [0.05, 4])
def test_sensitivity_scales_the_threshold_and_nothing_else(whole, sensitivity):
    scores = Models(DetectorSettings(sensitivity=sensitivity)).process(FLEET)
    np.testing.assert_array_equal(scores.score, whole.score)
    np.testing.assert_array_equal(scores.threshold, rescaled(whole.threshold, 1, sensitivity))
    assert np.sign(scores.anomalous.sum() - whole.anomalous.sum()) == np.sign(sensitivity - 1)


@quick
@given(
    values=st.lists(st.floats(allow_infinity=False), min_size=2, max_size=6),
    seed=st.integers(0, 100),
    share=st.sampled_from([0.002, 0.1, 1]),
)
def test_any_finite_values_give_finite_scores(values, seed, share):
    random, rows = np.random.default_rng(seed), baseline(seed, 1200)
    rows[:, :2] = np.where(random.random((1200, 2)) < share, random.choice(values, (1200, 2)), rows[:, :2])
    scores = Models(DetectorSettings()).process(vectors(rows))
    assert np.isfinite(
        [
            scores.score[256:],
            scores.threshold[256:],
            scores.distance[256:],
        ]
    ).all()
    assert np.isfinite(scores.share).all()


def test_names_that_come_and_go_are_forgotten_and_change_nothing(whole):
    models, parts = Models(DetectorSettings()), []
    for batch, rows in enumerate(np.array_split(np.arange(3 * ROWS), 40)):
        parts.append(models.process(FLEET.take(rows)))
        passing = [f"passing-{batch}-{metric}" for metric in range(1000)]
        models.process(vectors(baseline(0, 5, 1000), metrics=passing, entity=3))
        models.by_model.clear(np.array([3]))
    same(joined(parts), whole)
    assert len(models.by_model.vocabulary) < 15_000
