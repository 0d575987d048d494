"""K-medoids, which needs only distances."""

from typing import Any

import numpy as np

from geojax._core.inputs import as_labels
from geojax._core.jobs import track_progress
from geojax._core.precision import precise
from geojax.geometry import Discrete, Precomputed
from geojax.geometry._internal import compute_pairwise_distances
from geojax.learning._clustering.result import Clustering, order_clusters, renumber_labels
from geojax.learning._clustering.seeding import as_clustering_sample, choose_seeds
from geojax.learning._common.models import get_column_names

_MAX_BLOCK_ELEMENTS = 2**16  # the distances of one block of candidates stay in the cache
_MIN_RELATIVE_GAIN = 1e-12  # a smaller decrease of the inertia may be rounding error


@precise
def fit_kmedoids(M: Any, X: Any, n_clusters: int, *, key: Any, n_init: int = 10) -> Clustering:
    """Choose samples as centres, so that the sum of distances to the nearest centre is small.

    Distances are not squared, so outliers have less influence than in `fit_kmeans`. Each restart
    is seeded by k-means++, and swaps medoids with other samples until no swap lowers the sum, as
    in PAM; the best is kept. Time and memory are quadratic in n. The fit cannot run under a JAX
    transformation.

    Parameters
    ----------
    M : MetricSpace or None
        With `Precomputed`, X is a distance matrix. None means rows of numbers, or labels.
    X : array_like, shape (n, *M.shape)
    n_clusters : int
        At most the number of distinct points.
    key : int or JAX key
    n_init : int
        The number of restarts.

    Returns
    -------
    Clustering

    Examples
    --------
    >>> fit = fit_kmedoids(None, [0, 1, 5, 20, 21, 22], 2, key=0)
    >>> fit.medoid_indices.tolist(), float(fit.inertia), fit.predict([3, 30]).tolist()
    ([1, 4], 7.0, [0, 1])
    """
    M, points = as_clustering_sample(M, X, n_clusters)
    is_precomputed = isinstance(M, Precomputed)
    D = points if is_precomputed else np.asarray(compute_pairwise_distances(M, points))
    seeds = choose_seeds(lambda rows: D[rows], len(D), n_clusters, n_init, key)
    local_minima: set[frozenset[int]] = set()
    restarts = [
        _swap_medoids(D, rows, local_minima) for rows in track_progress(list(seeds), "K-medoids")
    ]
    medoids = min(restarts, key=lambda rows: D[rows].min(axis=0).sum(dtype=float))
    labels = _assign_medoids(D, medoids)
    medoids, labels = medoids[order_clusters(labels)].astype(np.int32), renumber_labels(labels)
    return Clustering(
        M,
        (as_labels(X, "X") if isinstance(M, Discrete) else points)[medoids],
        labels,
        D[medoids].min(axis=0).sum(),
        np.bincount(labels).astype(np.int32),
        medoids,
        None if is_precomputed else get_column_names(X),
    )


def _assign_medoids(D: np.ndarray, medoids: np.ndarray) -> np.ndarray:
    labels = D[medoids].argmin(axis=0)
    labels[medoids] = np.arange(len(medoids))
    return labels


def _swap_medoids(
    D: np.ndarray, medoids: np.ndarray, local_minima: set[frozenset[int]]
) -> np.ndarray:
    """Swap until the medoids are a local minimum, and add that to the known `local_minima`.

    One pass over a candidate's distances gives its gain against every medoid, and the best swap
    in each block of candidates is made at once, as in FasterPAM (Schubert and Rousseeuw, 2021).
    """
    n, medoids = len(D), medoids.copy()
    block_size = max(1, _MAX_BLOCK_ELEMENTS // n)
    starts = np.arange(0, n, block_size)
    while frozenset(medoids.tolist()) not in local_minima:
        distances = np.vstack([D[medoids], np.full(n, np.inf)])
        nearest, second_nearest = np.partition(distances, 1, axis=0)[:2]
        membership = (_assign_medoids(D, medoids)[:, None] == np.arange(len(medoids))).astype(float)
        inertia = nearest.sum()
        for count, start in enumerate(starts, 1):
            block = D[start : start + block_size]
            after_adding = np.minimum(block, nearest)
            removal_costs = (np.minimum(block, second_nearest) - after_adding) @ membership
            after_swap = after_adding.sum(axis=1, keepdims=True) + removal_costs
            row, cluster = np.unravel_index(after_swap.argmin(), after_swap.shape)
            if after_swap[row, cluster] < (1 - _MIN_RELATIVE_GAIN) * inertia:
                medoids[cluster], starts = start + row, np.roll(starts, -count)
                break
        else:
            local_minima.add(frozenset(medoids.tolist()))
    return medoids
