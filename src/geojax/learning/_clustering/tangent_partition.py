"""Many k-means iterations for the cost of one, in the tangent spaces at the current centres.

If centre c moves by the tangent vector v, its distance to x becomes about ``|log(c, x) - v|``.
That holds to first order in v, and exactly in a flat space. So once each point has logarithms at
its two nearest centres, points can change clusters and centres can move by vector arithmetic.
"""

from typing import NamedTuple

import numpy as np

_MAX_ITERATIONS = 300
_MIN_RELATIVE_GAIN = 1e-12  # of a single move; a smaller gain may be rounding error


class TangentPartition(NamedTuple):
    """The result of `optimize_tangent_partition`."""

    steps: np.ndarray
    """The move of each centre in its tangent space, shape (k, dim)."""
    labels: np.ndarray
    inertia: float
    """The inertia that the linear approximation predicts after those moves."""


def optimize_tangent_partition(
    logs: np.ndarray, candidates: np.ndarray, n_clusters: int
) -> TangentPartition:
    """Minimise the approximate inertia, starting with each point in its first candidate cluster.

    `candidates`, shape (2, n), holds two clusters for each point, and `logs`, shape (2, n, dim),
    the point's logarithms at their centres. No cluster is empty at the start, and none is emptied.
    Where Lloyd's rule moves no point, Hartigan's rule moves one, which escapes many local minima.
    """
    n = candidates.shape[1]
    # Row i of these arrays is point i in its first candidate, and row n + i in its second.
    logs, clusters = logs.reshape(2 * n, -1).astype(float), candidates.ravel()
    squared_norms = np.einsum("ij,ij->i", logs, logs)
    product_index = clusters * (2 * n) + np.arange(2 * n)
    current, alternative = np.arange(n), np.arange(n, 2 * n)

    def sum_by_cluster(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        membership = clusters[rows] == np.arange(n_clusters)[:, None]
        return membership.astype(float) @ logs[rows], membership.sum(axis=1)

    sums, sizes = sum_by_cluster(current)
    for _ in range(_MAX_ITERATIONS):
        steps = sums / sizes[:, None]
        products = (2 * steps @ logs.T).take(product_index)
        costs = squared_norms - products + np.einsum("ij,ij->i", steps, steps).take(clusters)
        current_costs, alternative_costs = costs.take(current), costs.take(alternative)
        moved = np.flatnonzero(alternative_costs < current_costs)
        if not len(moved):
            removal_factors = np.where(sizes > 1, sizes / np.maximum(sizes - 1, 1), 0)
            gains = removal_factors.take(clusters.take(current)) * current_costs
            gains -= (sizes / (sizes + 1)).take(clusters.take(alternative)) * alternative_costs
            moved = gains.argmax(keepdims=True)
            if gains[moved] <= _MIN_RELATIVE_GAIN * squared_norms[current[moved]]:
                break
        added, added_sizes = sum_by_cluster(alternative[moved])
        removed, removed_sizes = sum_by_cluster(current[moved])
        if not (sizes + added_sizes - removed_sizes).all():
            break
        sums, sizes = sums + added - removed, sizes + added_sizes - removed_sizes
        current[moved], alternative[moved] = alternative[moved], current[moved]
    steps, labels = sums / sizes[:, None], clusters[current]
    return TangentPartition(steps, labels, float(np.sum((logs[current] - steps[labels]) ** 2)))
