import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from streamkm.kmeans import distance, minibatch, seeding
from streamkm.kmeans.bounds import Bounds
from streamkm.kmeans.dataset import Dataset
from streamkm.kmeans.lloyd import lloyd, new_tally, update
from tests.kmeans import naive

seeded = settings(max_examples=60, derandomize=True, deadline=None)
DTYPES = np.float32, np.float64


@st.composite
def grids(draw):
    """Points and centroids on a small grid, where arithmetic is exact and ties abound."""
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    columns, dtype = draw(st.integers(1, 70)), draw(st.sampled_from(DTYPES))
    counts = draw(st.integers(1, 100)), draw(st.integers(1, 40))
    return [random.integers(-2, 3, (count, columns)).astype(dtype) for count in counts]


@st.composite
def clouds(draw):
    """Points, their weights (some zero), and a number of clusters."""
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    points = random.normal(size=(draw(st.integers(40, 150)), draw(st.integers(1, 20))))
    weights = random.exponential(size=len(points)) * (random.random(len(points)) < 0.9)
    return points, weights, draw(st.integers(1, 9))


def fitted(points, weights, seeds, max_iter=100, tolerance=0.0):
    centroids = np.array(seeds, points.dtype)
    return centroids, lloyd(points, distance.pack(points), weights, centroids, max_iter, tolerance)


@seeded
@given(grids())
def test_assign_gives_the_first_nearest_centroid_and_the_two_least_distances(grid):
    points, centroids = grid
    panels = distance.pack(points)
    labels = np.empty(len(panels) * panels.shape[2], np.int32)
    least = np.empty((2, len(labels)), points.dtype)
    distance.assign(panels, centroids, labels, least, 0, len(panels))
    expected = np.sort(np.c_[naive.squared_distances(points, centroids), np.full(len(points), np.inf)])
    assert_array_equal(labels[: len(points)], naive.labels(points, centroids))
    assert_array_equal(least.T[: len(points)], expected[:, :2])


@seeded
@given(grids())
def test_every_way_to_measure_agrees_with_its_twin(grid):
    points, centroids = grid
    data, expected = Dataset(points, np.arange(len(points), dtype=float)), naive.squared_distances(*grid)
    assert_allclose(data.distances(centroids), np.sqrt(expected), rtol=1e-6)
    assert_array_equal(data.labels(centroids), expected.argmin(axis=1))
    assert data.inertia(centroids) == naive.inertia(points, data.weights, centroids)
    assert data.variance() == pytest.approx(points.var(axis=0).mean(), rel=1e-5)


@seeded
@given(grids(), st.integers(0, 1000))
def test_bounds_change_no_label_however_the_centroids_move(grid, seed):
    points, centroids = grid
    bounds, random = Bounds(points, distance.pack(points)), np.random.default_rng(seed)
    for length in 0, 0.125, 0.125, 4, 0, 0.25, 0.125:
        centroids += length * random.integers(-1, 2, centroids.shape) * (random.random(centroids.shape) < 0.1)
        labels = bounds.labels(centroids, lambda task, count: task(0, count))
        assert_array_equal(labels, naive.labels(points, centroids))


def test_bounds_spare_most_points_once_centroids_settle():
    points, counts = naive.blobs(2000), []
    centroids, _ = fitted(points, np.ones(2000), points[:6])
    bounds = Bounds(points, distance.pack(points))
    for moved in centroids, centroids + 1e-4:
        bounds.labels(moved, lambda task, count: (counts.append(count), task(0, count)))
    assert counts[-1] < 20


@seeded
@given(clouds(), st.integers(0, 2**63 - 1))
def test_plus_plus_agrees_with_its_twin(cloud, seed):
    points, weights, clusters = cloud
    points, weights = np.round(points * 64), np.ceil(weights)  # exact, so that rivals tie alike
    draws, seeds = seeding.uniforms(seed, clusters), np.empty((clusters, points.shape[1]))
    assert seeding.plus_plus(points, distance.pack(points), weights, draws, seeds) == clusters
    assert_array_equal(seeds, naive.plus_plus(points, weights, draws))
    assert_array_equal(seeds, Dataset(points, weights).plus_plus(draws))


def test_plus_plus_counts_distinct_seeds_and_ignores_weightless_points():
    points = np.array([[1.0], [2.0], [3.0]] * 5 + [[99.0]])
    weights, seeds = np.r_[np.ones(15), 0], np.empty((8, 1))
    assert seeding.plus_plus(points, distance.pack(points), weights, seeding.uniforms(1, 8), seeds) == 3
    assert set(seeds[:3, 0]) == set(seeds[:, 0]) == {1, 2, 3}


def test_uniforms_are_splitmix64():
    assert seeding.uniforms(0, 1).tolist() == [
        [(0xE220A8397B1DCDAF >> 11) / 2**53, (0x6E789E6AA1B965F4 >> 11) / 2**53]
    ]


@seeded
@given(clouds(), st.sampled_from([1, 30]))
def test_lloyd_agrees_with_its_twin_and_inertia_never_rises(cloud, scatter):
    points, weights, clusters = cloud
    seeds = expected = points[:clusters] * scatter  # scattered seeds leave clusters empty
    previous = naive.inertia(points, weights, seeds)
    for iterations in range(1, 8):
        expected = naive.update(points, weights, expected)
        centroids, fit = fitted(points, weights, seeds, iterations)
        assert_allclose(centroids, expected, atol=1e-10)
        assert_array_equal(fit.labels, naive.labels(points, centroids))
        assert weights @ fit.distances <= previous * (1 + 1e-12)
        previous = weights @ fit.distances


@pytest.mark.parametrize("dtype", DTYPES)
def test_four_points_by_hand(dtype):
    points = np.array([[0, 0], [0.5, 0], [0.5, 1], [1, 1]], dtype)
    centroids, fit = fitted(points, np.array([3.0, 1, 1, 3]), [[0, 0], [1, 1]])
    assert centroids.tolist() == [[0.125, 0], [0.875, 1]]
    assert (fit.labels.tolist(), fit.iterations) == ([0, 0, 1, 1], 2)


def test_an_empty_cluster_is_reseeded_at_the_farthest_point():
    centroids, _ = fitted(np.array([[0.0], [1], [2], [9]]), np.ones(4), [[1], [1000]], max_iter=1)
    assert centroids.tolist() == [[1], [9]]


def test_a_heavy_point_leaves_no_trace_in_the_cluster_that_it_left():
    points, weights = np.array([[0.1], [0.3], [10], [11]]), np.array([1, 1, 1e20, 1e20])
    tally, centroids = new_tally(points, points[:2]), points[:2].copy()
    for labels in [0, 0, 0, 1], [0, 0, 1, 1]:
        update(points, weights, np.array(labels, np.int32), centroids, tally)
    assert_allclose(centroids, [[0.2], [10.5]])


@seeded
@given(clouds(), st.sampled_from([0, 0.05, 1]), st.sampled_from(DTYPES))
def test_step_agrees_with_its_twin(cloud, floor, dtype):
    points, weights, clusters = cloud
    points = points.astype(dtype)
    centroids, counts = points[:clusters].astype(float), np.arange(clusters, dtype=float)
    expected = naive.step(points, weights, centroids, counts, floor)
    minibatch.step(
        points, weights, naive.labels(points, centroids).astype(np.int32), centroids, counts, floor
    )
    assert_allclose(centroids, expected[0], atol=1e-12)
    assert_allclose(counts, expected[1])
