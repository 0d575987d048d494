"""Nyström features of a distance, in time and memory linear in the number of rows.

The features F of a sample satisfy ``distance[i, j] ≈ |F[i] - F[j]|²``, so a distance covariance is
proportional to the squared norm of the covariance matrix between two sets of features. They need
only distances to a few pivot rows, and so exist in every space.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, convert_if_concrete, is_tracing, stop_gradient, xp
from geojax._core.batching import map_batches
from geojax._numerics.elementary import get_epsilon, safe_sqrt
from geojax.learning import _calibration as calibration
from geojax.learning._common.distances import Distances, read_block, require_finite_distances
from geojax.learning._resampling.sharding import map_across_devices
from geojax.learning.dependence._statistics.covariance import (
    Estimates,
    Triple,
    differentiate_correlation,
    normalize_covariance,
    restore_units,
)

_MAX_SMALL_RANK = 10  # the features that the smaller of PIVOT_COUNTS resolves
_EXTREME_PIVOT_COUNT = 8  # chosen by farthest-first traversal, so that a rare class has one
_TRAINING_COUNT = 768
_BATCH_ELEMENTS = 2**17
_MIN_RELATIVE_WEIGHT = 1e-4


class Features(NamedTuple):
    """Values of shape (n, r). In a trace r is MAX_RANK, and the columns past `rank` are zero."""

    values: Array
    rank: Array


def _find_extreme_rows(sample: Distances, start: Array) -> Array:
    rows, nearest, chosen = np.arange(len(sample), dtype=np.int32), np.inf, [start]
    for _ in range(_EXTREME_PIVOT_COUNT):
        nearest = xp.minimum(nearest, read_block(sample, rows, xp.stack(chosen[-1:]))[:, 0])
        chosen.append(nearest.argmax().astype(np.int32))
    return xp.stack(chosen[1:])


def _fit_projection(D: Array) -> tuple[Array, Array, Array]:
    """Fit features to the distances from training rows to pivots, which are the first of them.

    Returns the matrix that maps such distances to features, the rank, and the rank that
    RETAINED_VARIANCE alone requires.
    """
    count, tolerance = D.shape[1], get_epsilon(D) ** 0.5
    centering = xp.eye(count, dtype=D.dtype) - 1 / count
    values, vectors = xp.linalg.eigh(-centering @ D[:count] @ centering / 2)
    # A distance that is not of negative type has negative eigenvalues, which set the noise level.
    is_kept = values > xp.maximum(tolerance * values[-1], -values[0])
    projection = centering @ vectors * is_kept / xp.sqrt(xp.where(is_kept, values, 1)) / 2
    features = (D - D.mean(axis=0)) @ projection
    values, vectors = (x[..., ::-1] for x in xp.linalg.eigh(features.T @ features))
    energy = xp.cumsum(values**2)
    required = 1 + (energy < calibration.RETAINED_VARIANCE * energy[-1]).sum()
    rank = xp.clip(required, calibration.MIN_RANK, calibration.MAX_RANK)
    rank = xp.minimum(rank, (values > tolerance * values[0]).sum())
    projection = (projection @ vectors * (np.arange(count) < rank))[:, : calibration.MAX_RANK]
    return projection, rank.astype(np.int32), required


@backend.jit(static_argnums=3, compile_seconds=3)
def _project_rows(
    sample: Distances, pivots: Array, projection: Array, mesh: Any, rows: Array
) -> Array:
    def project(rows: Array, sample: Distances, pivots: Array, projection: Array) -> Array:
        return sample.block(rows, pivots) @ projection

    return map_across_devices(mesh, project, rows, sample, pivots, projection)


def compute_features(sample: Distances, candidates: Array, mesh: Any = None) -> Features:
    """Return uncentred features of all rows, fitted to the pseudo-random rows `candidates`."""
    sample, candidates = stop_gradient(sample), candidates[:_TRAINING_COUNT]
    training = xp.concatenate([_find_extreme_rows(sample, candidates[0]), candidates])

    def fit(count: int) -> tuple[Array, Array, Array]:
        D = convert_if_concrete(read_block(sample, training, training[:count]))
        require_finite_distances(D, sample)
        return _fit_projection(D)

    projection, rank, required = fit(calibration.PIVOT_COUNTS[0])
    if is_tracing():
        large, large_rank, _ = fit(calibration.PIVOT_COUNTS[1])
        padding = [(0, a - b) for a, b in zip(large.shape, projection.shape, strict=True)]
        is_small = required <= _MAX_SMALL_RANK
        projection = xp.where(is_small, xp.pad(projection, padding), large)
        rank = xp.where(is_small, rank, large_rank)
    else:
        if required > _MAX_SMALL_RANK:
            projection, rank, _ = fit(calibration.PIVOT_COUNTS[1])
        projection = projection[:, : max(rank, 1)]
    project = functools.partial(
        _project_rows, sample, training[: len(projection)], projection, mesh
    )
    rows = np.arange(len(sample), dtype=np.int32)
    values = map_batches(project, rows, _BATCH_ELEMENTS // len(projection), "Features")
    require_finite_distances(values, sample)
    return Features(values, rank)


def sum_cluster_products(F: Array, G: Array, clusters: Array | None) -> Array:
    """Return the sum over clusters c of ``|F[c].T @ G[c]|²``. `clusters` must be concrete."""
    if clusters is None:
        return xp.einsum("ij,ij->i", F, F) @ xp.einsum("ij,ij->i", G, G)
    sizes, total = np.bincount(clusters)[clusters], 0.0
    order = np.lexsort((clusters, sizes))
    for size, start, count in zip(
        *np.unique(sizes[order], return_index=True, return_counts=True), strict=True
    ):
        f, g = (M[order[start : start + count].reshape(-1, size)] for M in (F, G))
        is_small = size**2 < F.shape[1] * G.shape[1]
        total += (f @ f.mT * (g @ g.mT) if is_small else (f.mT @ g) ** 2).sum()
    return total


def _sum_cluster_norms(F: Array, clusters: Array | None) -> Array:
    return sum_cluster_products(F, np.ones((len(F), 1)), clusters)


class LocalFit(NamedTuple):
    """Estimates under (n, m) weights, `compute_influence` if it was asked for, and the rank."""

    estimates: Estimates
    influence: Array | None
    rank: int | None


def _estimate_from_features(
    F: Array, G: Array, w: Array, clusters: Array | None
) -> tuple[Triple, Triple, Triple]:
    """Return the plug-in and corrected covariances, and their derivatives in the weights."""
    F, G = F - w @ F, G - w @ G
    outside = max(1 - _sum_cluster_norms(w[:, None], clusters), np.finfo(float).eps)
    terms = []
    for first, second in ((F, G), (F, F), (G, G)):
        weighted = w[:, None] * first
        C = weighted.T @ second
        within = sum_cluster_products(weighted, second, clusters)
        # Centring makes the mean over pairs in different clusters negative; remove its product.
        traces = [_sum_cluster_norms(w[:, None] * M, clusters) for M in (first, second)]
        corrected = (C * C).sum() - within - traces[0] * traces[1] / outside
        terms.append(((C * C).sum(), corrected, 2 * np.einsum("ij,ij->i", first @ C, second)))
    return tuple(zip(*terms, strict=True))  # type: ignore[return-value]


def estimate_low_rank(
    x: Distances, y: Distances, w: Array, order: Array, clusters: Array | None = None
) -> LocalFit:
    """Approximate `estimate_dependence` and `compute_influence`, for concrete data.

    Each location has its own features, since rows that are close in z may fill only a small part of
    the range of x. `order` is a canonical order of the rows.
    """
    results, influence, rank = [], np.zeros_like(w), 0
    quantiles = np.arange(1, _TRAINING_COUNT + 1) * (5**0.5 - 1) / 2 % 1  # any prefix is uniform
    for k, column in enumerate(w.T):
        rows = order[column[order] > _MIN_RELATIVE_WEIGHT * column.max()]
        weights = column[rows] / column[rows].sum()
        candidates = np.searchsorted(np.cumsum(weights), quantiles).astype(np.int32)
        F, G = (compute_features(d.take(rows), candidates) for d in (x, y))
        plug_in, corrected, changes = _estimate_from_features(
            F.values, G.values, weights, None if clusters is None else clusters[rows]
        )
        covariance = restore_units(4 * plug_in[0], x, y)
        correlation = safe_sqrt(normalize_covariance(plug_in))
        results.append((covariance, correlation, normalize_covariance(corrected)))
        influence[rows, k] = weights * differentiate_correlation(plug_in, changes)
        rank = max(rank, int(F.rank), int(G.rank))
    return LocalFit(Estimates(*np.transpose(results)), influence, rank)
