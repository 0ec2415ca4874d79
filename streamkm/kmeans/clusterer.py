"""What both estimators do alike: scikit-learn's conventions, seeding, and using fitted centroids."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamkm.arrays import Codes
from streamkm.kmeans import checks
from streamkm.kmeans.checks import InputError, NotFittedError
from streamkm.kmeans.dataset import Dataset
from streamkm.kmeans.distance import Reals
from streamkm.kmeans.seeding import trials


@dataclass(eq=False)
class Clusterer(ABC):
    n_clusters: int = 8
    _: KW_ONLY
    init: ArrayLike | Callable[..., ArrayLike] = "k-means++"
    n_init: int | Literal["auto"] = "auto"
    max_iter: int = 300
    tol: float = 1e-4
    verbose: int = 0
    random_state: int | np.random.RandomState | np.random.Generator | None = None

    @abstractmethod
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the centroids of X, shaped (rows, features). `y` is ignored, and X is never changed."""

    def fit_predict(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Codes:
        self.fit(X, y, sample_weight)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def fit_transform(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Reals:
        return self.fit(X, y, sample_weight).transform(X)

    def predict(self, X: ArrayLike) -> Codes:
        """The index of each row's nearest centroid."""
        data, centroids = self._fitted(X)
        return data.labels(centroids)

    def transform(self, X: ArrayLike) -> Reals:
        """The distance from each row to each centroid."""
        data, centroids = self._fitted(X)
        return data.distances(centroids)

    def score(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the inertia of X, so that higher is better."""
        data, centroids = self._fitted(X, sample_weight)
        return -data.inertia(centroids)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        for name in params:
            checks.choice("A parameter's name", name, *self.get_params())
        vars(self).update(params)
        return self

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{cluster}" for cluster in range(len(self._centroids()))], object)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags  # only scikit-learn calls this

        return Tags("clusterer", TargetTags(False), TransformerTags(["float64", "float32"]))

    def _training(self, X: ArrayLike, sample_weight: ArrayLike | None) -> Dataset:
        points = checks.matrix(X)
        if len(points) < checks.integer("n_clusters", self.n_clusters):
            raise InputError(f"n_samples={len(points)} should be >= n_clusters={self.n_clusters}.")
        return Dataset(points, checks.weights(sample_weight, len(points)))

    def _tolerance(self, data: Dataset) -> float:
        return checks.number("tol", self.tol) and float(self.tol) * data.variance()

    @property
    def _given(self) -> bool:
        return not isinstance(self.init, str) and not callable(self.init)

    def _restarts(self, auto: int) -> int:
        if self.n_init == "auto":
            return 1 if self._given or self.init == "k-means++" else auto
        return min(checks.integer("n_init", self.n_init), 1 if self._given else self.n_init)

    def _seeds(self, data: Dataset, random: np.random.RandomState) -> Reals:
        """Draws in scikit-learn's order, so that one `random_state` gives both the same seeds."""
        clusters = int(self.n_clusters)
        if callable(self.init):
            return self._adopted(self.init(data.points, clusters, random_state=random), data)
        if self._given:
            return self._adopted(self.init, data)
        checks.choice("init, unless an array or a function,", self.init, "k-means++", "random")
        if self.init == "random":
            odds = data.weights / data.weights.sum()
            scarce = bool(np.count_nonzero(odds) < clusters)
            return data.points[random.choice(len(odds), clusters, replace=scarce, p=odds)]
        draws = np.full((clusters, trials(clusters)), random.uniform())
        draws[1:] = random.uniform(size=draws[1:].shape)
        return data.plus_plus(draws)

    def _adopted(self, seeds: Any, data: Dataset) -> Reals:
        centroids, shape = checks.matrix(seeds, "init"), (self.n_clusters, data.points.shape[1])
        if centroids.shape != shape:
            raise InputError(f"init must have shape (n_clusters, features) = {shape}, got {centroids.shape}.")
        return centroids.astype(data.points.dtype)

    def _keep(self, X: ArrayLike, centroids: Reals) -> None:
        """Replace all that an earlier fit left."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.cluster_centers_ = centroids
        self.n_features_in_: int = centroids.shape[1]
        if names := _feature_names(X):
            self.feature_names_in_ = np.array(names, object)

    def _label(self, labels: Codes, inertia: float) -> None:
        self.labels_, self.inertia_ = labels, inertia

    def _centroids(self) -> Reals:
        if not hasattr(self, "cluster_centers_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self.cluster_centers_

    def _fitted(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> tuple[Dataset, Reals]:
        """New data and the centroids, in a type that holds both."""
        centroids, points = self._centroids(), checks.matrix(X)
        if points.shape[1] != centroids.shape[1]:
            raise InputError(
                f"X has {points.shape[1]} features, but {type(self).__name__} is expecting"
                f" {centroids.shape[1]} features as input."
            )
        names, known = _feature_names(X), list(getattr(self, "feature_names_in_", ()))
        if names and known and names != known:
            raise InputError(f"The feature names must be those of the fit, in order: {known}, got {names}.")
        dtype = np.promote_types(points.dtype, centroids.dtype)
        data = Dataset(points.astype(dtype, copy=False), checks.weights(sample_weight, len(points)))
        return data, np.require(centroids, dtype, ["C", "W"])


def _feature_names(X: ArrayLike) -> list[str]:
    names = list(getattr(X, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else []
