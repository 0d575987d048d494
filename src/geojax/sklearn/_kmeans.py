"""K-means on points of a space."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import check_random_state

from geojax.geometry import MetricSpace
from geojax.learning import fit_kmeans
from geojax.sklearn._base import SpaceEstimator


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, SpaceEstimator):
    """`geojax.learning.fit_kmeans`, for X of shape (n, *space.shape).

    Parameters
    ----------
    space : Manifold, ChordalSphere or FullProcrustes, optional
    n_clusters : int
    n_init : int
        The number of restarts.
    random_state : int, numpy.random.RandomState or None
        An integer is the `key` of `fit_kmeans`.

    Attributes
    ----------
    model_ : Clustering
    cluster_centers_ : ndarray, shape (n_clusters, *space.shape)
    labels_ : ndarray, shape (n,)
    inertia_ : float
        The sum of squared distances to the nearest centre.

    Examples
    --------
    >>> from geojax.geometry import Sphere
    >>> KMeans(Sphere(2), 2, random_state=0).fit_predict([[1, 0], [0.8, 0.6], [-1, 0]]).tolist()
    [0, 0, 1]
    """

    def __init__(
        self,
        space: MetricSpace | None = None,
        n_clusters: int = 8,
        *,
        n_init: int = 10,
        random_state: Any = None,
    ) -> None:
        self.space = space
        self.n_clusters = n_clusters
        self.n_init = n_init
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters; `y` is ignored."""
        X, key = self._convert_training_data(MetricSpace, X), self.random_state
        if not isinstance(key, int | np.integer):
            key = check_random_state(key).randint(2**31 - 1)
        self.model_ = fit_kmeans(self.space_, X, self.n_clusters, key=key, n_init=self.n_init)
        self.cluster_centers_ = np.array(self.model_.centers)
        self.labels_ = np.array(self.model_.labels)
        self.inertia_ = float(self.model_.inertia)
        self._n_features_out = self.n_clusters
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the distances to the centres, shape (n, n_clusters)."""
        return self._compute_distances(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return the index of the nearest centre."""
        return self._compute_distances(X).argmin(axis=1).astype(np.int32)

    def score(self, X: Any, y: Any = None) -> float:
        """Return minus the sum of squared distances to the nearest centre; `y` is ignored."""
        return -float(np.sum(self._compute_distances(X).min(axis=1) ** 2))

    def _compute_distances(self, X: Any) -> np.ndarray:
        X = self._convert_queries(X)
        return np.array(self.model_.transform(X))
