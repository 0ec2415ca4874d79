import copy
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from streamkm.kmeans.estimators import KMeans, MiniBatchKMeans
from tests.kmeans import naive

X = naive.blobs()
WEIGHTS = np.random.default_rng(1).uniform(0.1, 3, len(X))
both = pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])


def assert_alike(ours, theirs, tolerance=1e-9):
    assert ours.cluster_centers_.dtype == theirs.cluster_centers_.dtype
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=tolerance)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=tolerance)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-9)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"init": X[:9], "tol": 0},
        {"init": X[:9], "tol": 0.01},
        {"init": X[:9], "max_iter": 2},
        {"init": np.r_[X[:8], [[99] * 5]]},
        {"init": "random"},
        {"init": lambda points, count, random_state: random_state.permutation(points)[:count], "n_init": 2},
        {"n_init": 4, "algorithm": "elkan"},
    ],
)
def test_kmeans_agrees_with_scikit_learn(options, dtype, tolerance, weights):
    points = X.astype(dtype)
    ours, theirs = (
        kind(9, random_state=3, **options).fit(points, sample_weight=weights)
        for kind in (KMeans, cluster.KMeans)
    )
    assert_alike(ours, theirs, tolerance)
    assert ours.n_iter_ == theirs.n_iter_
    assert_array_equal(ours.predict(points[::7]), theirs.predict(points[::7]))
    assert_allclose(ours.transform(points), theirs.transform(points), atol=1000 * tolerance)
    assert ours.score(points, None, weights) == pytest.approx(
        theirs.score(points, None, weights), rel=tolerance
    )


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("options", [{}, {"init": "random"}, {"tol": 0.001}, {"reassignment_ratio": 0.3}])
def test_minibatch_fit_without_a_floor_agrees_with_scikit_learn(options, weights):
    options = {"n_clusters": 9, "batch_size": 64, "random_state": 2, **options}
    ours = MiniBatchKMeans(min_learning_rate=0, **options).fit(X, sample_weight=weights)
    theirs = cluster.MiniBatchKMeans(**options).fit(X, sample_weight=weights)
    assert_alike(ours, theirs)
    assert (ours.n_steps_, ours.n_iter_) == (theirs.n_steps_, theirs.n_iter_)


@pytest.mark.parametrize(("columns", "clusters"), [(5, 6), (256, 32)], ids=["plain", "bounded"])
def test_partial_fit_agrees_with_scikit_learn_until_the_floor(columns, clusters):
    ours, theirs = (kind(clusters, random_state=0) for kind in (MiniBatchKMeans, cluster.MiniBatchKMeans))
    batches = np.split(naive.blobs(columns=columns, clusters=clusters), 4)
    for batch, weights in zip(batches, np.split(WEIGHTS, 4), strict=True):
        assert_alike(ours.partial_fit(batch, None, weights), theirs.partial_fit(batch, None, weights))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("spread", [0, 1, 5])
def test_elkan_gives_lloyds_result_exactly(spread, dtype):
    points = np.round(naive.blobs(3000, 4, 40, spread), 1).astype(dtype)
    lloyd, elkan = (
        KMeans(40, n_init=2, tol=0, random_state=0, algorithm=name) for name in ("lloyd", "elkan")
    )
    assert_array_equal(lloyd.fit_predict(points), elkan.fit_predict(points))
    assert_array_equal(lloyd.cluster_centers_, elkan.cluster_centers_)
    assert (lloyd.inertia_, lloyd.n_iter_) == (elkan.inertia_, elkan.n_iter_)


def test_plus_plus_needs_fewer_iterations_than_random_seeds_and_ends_lower():
    points = naive.blobs(2000, 8, 16)
    means = {}
    for init in "k-means++", "random":
        fits = [KMeans(16, init=init, n_init=1, random_state=seed).fit(points) for seed in range(20)]
        means[init] = np.mean([(fit.n_iter_, fit.inertia_) for fit in fits], axis=0)
    assert (means["k-means++"] < 0.7 * means["random"]).all()


def test_more_restarts_are_never_worse():
    inertia = [KMeans(6, init="random", n_init=runs, random_state=1).fit(X).inertia_ for runs in range(1, 12)]
    assert inertia == sorted(inertia, reverse=True)
    assert inertia[-1] < inertia[0]


def test_a_weight_counts_as_repeats():
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    weighted = KMeans(6, init=X[:6], tol=0).fit(X, sample_weight=counts)
    repeated = KMeans(6, init=X[:6], tol=0).fit(X.repeat(counts, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)


@both
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_weightless_rows_attract_no_centroid(kind, init):
    points, weights = np.r_[X, X + 1000], np.repeat([1, 0], len(X))
    assert kind(30, init=init, random_state=0).fit(points, None, weights).cluster_centers_.max() < 100


@pytest.mark.parametrize("weight", [1e-6, 1, 1e6])
def test_the_learning_rate_decays_to_a_floor_whatever_the_unit_of_weight(weight):
    model = MiniBatchKMeans(1).partial_fit(np.zeros((99, 1)), sample_weight=weight)
    assert model.partial_fit([[1]], sample_weight=weight).cluster_centers_[0, 0] == pytest.approx(1 / 100)
    model.partial_fit(np.zeros((100_000, 1)), sample_weight=weight)
    assert model.partial_fit([[1]], sample_weight=weight).cluster_centers_[0, 0] == pytest.approx(0.001)
    model.partial_fit(np.full((10_000, 1), 5), sample_weight=weight)
    assert model.cluster_centers_[0, 0] == pytest.approx(5, abs=0.001)


@both
@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [("f4", 1, 1e5), ("f8", 1, 1e12), ("f4", 1e-30, 0), ("f4", 1e30, 0), ("f8", 1e-90, 0), ("f8", 1e90, 0)],
)
def test_units_and_offsets_change_nothing(kind, dtype, scale, offset):
    points = naive.blobs(spread=10)
    plain, moved = kind(6, random_state=0).fit(points), kind(6, random_state=0)
    assert_array_equal(moved.fit_predict((points * scale + offset).astype(dtype)), plain.labels_)
    assert moved.inertia_ / scale**2 == pytest.approx(plain.inertia_, rel=0.01)


def test_fewer_distinct_rows_than_clusters():
    with pytest.warns(UserWarning, match="Found 3 distinct clusters"):
        model = KMeans(8, random_state=0).fit(np.tile(X[:3], (20, 1)))
    assert model.inertia_ == 0
    assert np.isfinite(model.cluster_centers_).all()


@both
def test_input_is_untouched_and_any_layout_will_do(kind):
    whole = np.round(X * 10)
    frozen = whole.copy()
    frozen.flags.writeable = False
    seeds = whole[:6].copy()
    expected = kind(6, init=seeds, random_state=0).fit(whole).cluster_centers_
    for form in frozen, np.asfortranarray(whole), whole.tolist(), whole.astype(int), whole.astype(">f8"):
        assert_array_equal(kind(6, init=seeds, random_state=0).fit(form).cluster_centers_, expected)
    assert_array_equal(whole, frozen)
    assert_array_equal(seeds, frozen[:6])


@both
def test_float32_centroids_serve_float64_rows_and_the_reverse(kind):
    for fit, use in ("f4", "f8"), ("f8", "f4"):
        model = kind(6, random_state=0).fit(X.astype(fit))
        assert_array_equal(model.predict(X.astype(use)), model.labels_)


def test_a_copy_goes_on_alike_and_earlier_centroids_stay_as_they_were():
    model = MiniBatchKMeans(6, random_state=0).partial_fit(X[:300])
    twin, earlier = copy.deepcopy(model), model.cluster_centers_
    model.partial_fit(X[300:])
    assert_array_equal(earlier, twin.cluster_centers_)
    assert_alike(twin.partial_fit(X[300:]), model)


def test_without_compute_labels():
    model = MiniBatchKMeans(6, random_state=0).fit(X[:100]).set_params(compute_labels=False)
    assert_array_equal(model.fit_predict(X), model.predict(X))
    assert model.inertia_ == pytest.approx(-model.score(X), rel=0.1)


@both
def test_it_works_in_scikit_learns_tools(kind):
    assert kind().get_params().items() >= getattr(cluster, kind.__name__)().get_params().items()
    pipeline = make_pipeline(StandardScaler(), clone(kind(3, random_state=0)))
    name = kind.__name__.lower()
    search = GridSearchCV(pipeline, {f"{name}__n_clusters": [2, 6]}, cv=2).fit(X)
    assert search.transform(X).shape == (len(X), 6)
    assert search.best_estimator_.get_feature_names_out()[-1] == f"{name}5"
    assert_array_equal(pipeline.fit_transform(X).argmin(axis=1), pipeline.predict(X))


def test_named_columns_must_keep_their_order():
    class Frame(list):
        columns = ("cpu", "load")

    frame = Frame([[1, 2], [3, 4]])
    model = KMeans(2).fit(frame)
    frame.columns = "load", "cpu"
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame)


def test_scikit_learn_is_not_needed():
    code = "import sys, streamkm.kmeans.estimators; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@both
@pytest.mark.parametrize(
    ("options", "points", "weights", "message"),
    [
        ({}, [[1, 2], [3, np.nan]], None, r"X\[1, 1\] is nan"),
        ({}, [[1, -np.inf], [3, 4]], None, r"X\[0, 1\] is -inf"),
        ({}, [[1e308], [1]], None, "beyond 1e"),
        ({}, [1, 2, 3], None, "2D array"),
        ({}, np.empty((0, 3)), None, "at least one row"),
        ({}, [["a"], ["b"]], None, "real numbers"),
        ({}, [[1, 2], [3]], None, "real numbers"),
        ({}, X + 1j, None, "real numbers"),
        ({}, sparse.csr_array(X), None, "sparse"),
        ({}, np.ma.masked_less(X, 0), None, "masked"),
        ({}, X[:1], None, "n_samples=1 should be >= n_clusters=2"),
        ({}, X, [1, 2], "one weight a row"),
        ({}, X, -WEIGHTS, "negative"),
        ({}, X, 0, "zero"),
        ({"n_clusters": 0}, X, None, "n_clusters must be an integer of at least 1, got 0"),
        ({"n_clusters": 2.5}, X, None, "n_clusters must be an integer"),
        ({"max_iter": 0}, X, None, "max_iter"),
        ({"n_init": "many"}, X, None, "n_init"),
        ({"tol": -1}, X, None, "tol must be a number"),
        ({"init": "kmeans++"}, X, None, r"'k-means\+\+' or 'random'"),
        ({"init": X[:3]}, X, None, r"init must have shape .* \(2, 5\)"),
        ({"random_state": -1}, X, None, "random_state"),
        ({"clusters": 2}, X, None, "'n_clusters' or"),
    ],
)
def test_bad_input_is_named(kind, options, points, weights, message):
    with pytest.raises(ValueError, match=message):
        kind(2).set_params(**options).fit(points, sample_weight=weights)


def test_a_refused_batch_leaves_the_model_as_it_was():
    with pytest.raises(ValueError, match="not fitted"):
        MiniBatchKMeans().predict(X)
    model = MiniBatchKMeans(6, random_state=0).partial_fit(X)
    twin = copy.deepcopy(model)
    for batch, message in (X[:, :4], "X has 4 features"), (X * np.nan, "NaN"):
        with pytest.raises(ValueError, match=message):
            model.partial_fit(batch)
    assert_alike(model.partial_fit(X), twin.partial_fit(X))
