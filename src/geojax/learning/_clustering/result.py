"""A fitted partition, which assigns new points to the nearest centre."""

from typing import Any

import numpy as np

from geojax._core.backend import Array, xp
from geojax._core.precision import precise
from geojax._core.results import Result, static
from geojax.geometry import MetricSpace, Precomputed
from geojax.geometry._internal import compute_pairwise_distances
from geojax.learning._common.models import as_queries, select_columns


class Clustering(Result):
    """The result of `fit_kmeans` or `fit_kmedoids`.

    Clusters are numbered from 0, in the order of their first rows.

    Attributes
    ----------
    space : MetricSpace
    centers : array, shape (k, *space.shape)
        Fréchet means or medoids. With `Precomputed`, the medoids' rows of the distance matrix.
    labels : array of int, shape (n,)
        The index of each sample's nearest centre.
    inertia : float
        The sum of squared distances to the nearest centre for k-means, and of distances for
        k-medoids.
    sizes : array of int, shape (k,)
        The number of samples in each cluster.
    medoid_indices : array of int, shape (k,), or None
        For k-medoids, the rows of the sample that are the centres.
    column_names : tuple of str or None
        The columns of a data frame that was fitted, which `predict` selects by name.

    Examples
    --------
    >>> from geojax.learning import fit_kmeans
    >>> fit_kmeans(None, [0, 2, 10, 11, 12], 2, key=0)
    Clustering
      space       Euclidean(1)
      n_clusters  2
      inertia     4
    <BLANKLINE>
      cluster  sizes
            0      2
            1      3
    """

    space: MetricSpace
    centers: Array
    labels: Array
    inertia: Array
    sizes: Array
    medoid_indices: Array | None = None
    column_names: tuple[str, ...] | None = static(default=None)

    @property
    def n_clusters(self) -> int:
        """The number of clusters, k."""
        return len(self.centers)

    @property
    def cluster(self) -> np.ndarray:
        """The cluster numbers, 0 to k - 1."""
        return np.arange(self.n_clusters)

    @precise
    def transform(self, X: Any) -> Array:
        """Return the distances from points to the centres.

        Parameters
        ----------
        X : array_like, shape (..., *space.shape)
            With `Precomputed`, rows of distances to the fitted sample, shape (..., n).

        Returns
        -------
        array, shape (..., k)
        """
        X = select_columns(X, self.column_names, "X")
        X, centers = self.space.convert({"X": X, "centers": self.centers}).values()
        X, batch = as_queries(self.space, X, "X", centers)
        if isinstance(self.space, Precomputed):
            distances = X[:, self.medoid_indices]
        else:
            distances = compute_pairwise_distances(self.space, X, centers)
        return distances.reshape(*batch, self.n_clusters)

    @precise
    def predict(self, X: Any) -> Array:
        """Return the index of the nearest centre.

        Parameters
        ----------
        X : array_like, shape (..., *space.shape)
            As for `transform`.

        Returns
        -------
        array of int, shape (...)
        """
        return xp.argmin(self.transform(X), axis=-1).astype(np.int32)

    def _summary(self) -> dict[str, Any]:
        return {"space": str(self.space), "n_clusters": self.n_clusters, "inertia": self.inertia}

    def _table(self) -> dict[str, Any]:
        medoids = {} if self.medoid_indices is None else {"medoid_indices": self.medoid_indices}
        return {"cluster": self.cluster, "sizes": self.sizes} | medoids


def order_clusters(labels: np.ndarray) -> np.ndarray:
    """Return the labels 0 to k - 1, all of which must occur, in the order of their first rows."""
    return np.argsort([np.argmax(labels == label) for label in range(labels.max() + 1)])


def renumber_labels(labels: np.ndarray) -> np.ndarray:
    """Renumber the clusters by `order_clusters`, so that equal partitions have equal labels."""
    return np.argsort(order_clusters(labels)).astype(np.int32)[labels]
