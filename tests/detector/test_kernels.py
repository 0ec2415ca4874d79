"""Kernels against their slow, obvious twins."""

import numpy as np
import pytest

from streamkm.detector.clusters import nearest
from streamkm.detector.layout import CHANGE, MODE, PLAIN, ROW
from streamkm.detector.models import Models
from streamkm.detector.pool import Pool
from streamkm.detector.scaling import decorrelate
from streamkm.detector.settings import DetectorSettings
from streamkm.detector.stream import by_slot
from streamkm.detector.tuning import FALL, KNEE, LEVEL_RATE, RISE, SHRINKAGE, SUDDEN_KNEE
from tests.detector.streams import DAY, HOUR, baseline, clock, rhythm, vectors

pytestmark = pytest.mark.parametrize("seed", range(3))


def fitted(values, step=60):
    models = Models(DetectorSettings())
    models.process(vectors(values, step=step))
    return models, models.by_model.heads[0], models.by_model.pool[0]


def unscaled(block, values):
    """For a block of four metrics."""
    return block["origin"][:4] + values[..., :4] / block["gain"][:4]


def test_nearest(seed):
    _, model, blocks = fitted(baseline(seed, 1000, 32))
    rows, random = np.zeros(2, ROW), np.random.default_rng(seed)
    rows["probe"], rows["counted"] = random.normal(size=(2, 16)), random.random((2, 16)) < 0.8
    gaps = (rows["probe"][:, None] - blocks["centroids"]) * blocks["weight"][:, PLAIN, None]
    squared = np.where(model["ids"], (gaps**2 * rows["counted"][:, None]).sum(axis=(0, 2)), np.inf)
    assert nearest(model, blocks, rows, PLAIN) == (squared.argmin(), pytest.approx(squared.min(), rel=1e-5))


def test_whitening_is_the_inverse_square_root_of_the_shrunk_correlation(seed):
    random = np.random.default_rng(seed)
    _, _, [block] = fitted(random.normal(size=(2000, 3)) @ random.normal(size=(3, 16)))
    decorrelate(block)
    scale = np.sqrt(block["covariance"].diagonal() + 0.05)
    matrix = (1 - SHRINKAGE) * block["covariance"] / np.outer(scale, scale)
    np.fill_diagonal(matrix, 1)
    values, axes = np.linalg.eigh(matrix)
    assert block["whitening"] == pytest.approx(axes / np.sqrt(values) @ axes.T, abs=0.01)


def test_moments_and_level(seed):
    values = baseline(seed, 3000) * [1, 10, 100, 1e-3]
    models, _, [block] = fitted(values)
    weights = np.arange(3000)
    mean = np.average(values, axis=0, weights=weights)
    level, changes = values[0], []
    for row in values:
        changes.append(row - level)
        level = level + LEVEL_RATE * changes[-1]
    assert unscaled(block, block["mean"]) == pytest.approx(mean, rel=1e-3)
    assert unscaled(block, models.by_entity.pool[0][0]["level"]) == pytest.approx(level, rel=1e-5)
    for held, residuals in ((block["deviation"], values - mean), (block["spread"][CHANGE], changes)):
        rms = np.sqrt(np.average(np.square(residuals), axis=0, weights=weights))
        assert held[:4] / block["gain"][:4] == pytest.approx(rms, rel=0.05)


def test_the_weekly_profile_holds_weighted_means_of_hours(seed):
    values = rhythm(seed, 3, 60)
    _, _, [block] = fitted(values)
    time = clock(len(values))
    for hour in time[0] + DAY + HOUR * np.arange(24):
        mean = np.average(values, axis=0, weights=np.maximum(1 - abs(time - hour) / HOUR, 0))
        assert unscaled(block, block["week"][int(hour / HOUR) % 168]) == pytest.approx(mean, rel=1e-4)


def test_the_score_is_a_smoothed_distance_from_the_nearest_centroid(seed):
    models, model, [block] = fitted(baseline(seed, 3000))
    block, [trail] = block.copy(), models.by_entity.pool[0].copy()
    live, before = model["ids"] > 0, models.by_entity.heads["score"][0]
    row = np.array([53, 47, 50, 52.0])
    value = np.r_[(row - block["origin"][:4]) * block["gain"][:4], np.zeros(12)]
    centroids = block["centroids"][live]
    centroid = centroids[(((value - centroids) * block["weight"][1]) ** 2).sum(axis=1).argmin()]
    mode = abs(block["whitening"] @ ((value - centroid) / block["spread"][MODE]))
    change = np.nan_to_num((value - trail["level"]) / np.maximum(block["swing"], block["spread"][CHANGE]))
    change[4:] = 0

    def softened(size, knee):
        return np.where(size > knee, 2 * np.sqrt(knee * size) - knee, size)

    sizes = 2 * softened(mode, KNEE) + softened(abs(block["whitening"] @ change), SUDDEN_KNEE)
    distance = (sizes.sum() - (sizes * (1 - 1 / block["tail"][CHANGE])).max()) / (3 * 4)
    score = models.process(vectors(row[None], 3000)).score[0]
    assert score == pytest.approx(
        before + (RISE if distance > before else FALL) * (distance - before), rel=1e-4
    )


def test_by_slot(seed):
    slots = np.random.default_rng(seed).integers(20, size=300, dtype=np.int32)
    np.testing.assert_array_equal(by_slot(slots, 25), np.argsort(slots, kind="stable"))


def test_a_pool_is_a_list_for_each_slot(seed):
    random, pool, lists = np.random.default_rng(seed), Pool(np.dtype([("x", "i8")])), [[] for _ in range(6)]
    pool.cover(6)
    for turn, (slot, length) in enumerate(random.integers(6, size=(300, 2)).tolist()):
        pool.resize(slot, length)
        lists[slot] = (lists[slot] + [0] * length)[:length]
        assert [pool[other]["x"].tolist() for other in range(6)] == lists
        pool[slot]["x"], lists[slot] = turn, [turn] * length
    assert len(pool.records) < 100
