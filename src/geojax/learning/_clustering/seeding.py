"""What k-means and k-medoids share: their arguments, and initial centres by k-means++."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from geojax._core.backend import is_tracing
from geojax._core.inputs import as_count, require_common_length
from geojax._core.jobs import require_memory
from geojax._core.random import as_key, draw_uniform, split_key
from geojax.geometry import MetricSpace
from geojax.geometry._internal import as_sample


def as_clustering_sample(M: Any, X: Any, n_clusters: int) -> tuple[MetricSpace, np.ndarray]:
    """Return the space and the checked sample, which must have at least `n_clusters` rows."""
    if is_tracing():
        raise TypeError(
            "fit_kmeans and fit_kmedoids require concrete arrays and cannot run under jax.jit, "
            "jax.vmap or jax.grad. Fit outside the transformation; predict can run inside it."
        )
    M, X = as_sample(X, "X", M, "M")
    n = require_common_length({"X": X})
    if as_count(n_clusters, "n_clusters") > n:
        raise ValueError(f"n_clusters is {n_clusters}, but X has n_samples={n}. Lower n_clusters.")
    return M, np.asarray(X)


def choose_seeds(
    compute_costs: Callable[[np.ndarray], np.ndarray],
    n: int,
    n_clusters: int,
    n_init: int,
    key: Any,
) -> np.ndarray:
    """Return the rows that start each restart, shape (n_init, n_clusters), by greedy k-means++.

    ``compute_costs(rows)`` gives the cost of assigning each of the n samples to each of `rows`,
    shape (len(rows), n). Each seed is the best of a few candidates, drawn with probabilities
    proportional to the current costs (Arthur and Vassilvitskii, 2007).
    """
    n_init, candidate_count = as_count(n_init, "n_init"), 2 + int(math.log(n_clusters))
    require_memory(32 * n_init * candidate_count * n, f"{n_init:,} restarts", "Lower n_init.")
    uniforms = np.asarray(
        draw_uniform(split_key(as_key(key), n_init), (n_clusters, candidate_count))
    )
    seeds = [(uniforms[:, 0, 0] * n).astype(int)]
    costs, restarts = compute_costs(seeds[0]), np.arange(n_init)
    for seed_count in range(1, n_clusters):
        costs[restarts[:, None], np.transpose(seeds)] = 0
        cumulative = np.cumsum(costs, axis=1, dtype=float)
        if not np.isfinite(cumulative[:, -1]).all():
            raise ValueError("The squared distances in X overflow. Divide X by a constant.")
        if not cumulative[:, -1].all():
            raise ValueError(
                f"n_clusters is {n_clusters}, but the number of distinct points in X is "
                f"{seed_count}. Lower n_clusters."
            )
        thresholds = uniforms[:, seed_count] * cumulative[:, -1:]
        pairs = zip(cumulative, thresholds, strict=True)
        candidates = np.array([np.searchsorted(*pair, side="right") for pair in pairs])
        trial_costs = compute_costs(candidates.ravel()).reshape(n_init, candidate_count, n)
        trial_costs = np.minimum(trial_costs, costs[:, None])
        best = trial_costs.sum(axis=2).argmin(axis=1)
        seeds.append(candidates[restarts, best])
        costs = trial_costs[restarts, best]
    return np.transpose(seeds)
