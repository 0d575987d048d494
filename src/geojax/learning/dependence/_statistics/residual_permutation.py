"""The exact conditional test: permute one variable among the rows that have equal z.

It compares the same residual features as the residual test. Those of each variable are computed
without reference to the other, so a permutation of the data only permutes them.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_tracing, xp
from geojax._core.batching import choose_batch_size, map_batches
from geojax.geometry import MetricSpace
from geojax.learning import _calibration as calibration
from geojax.learning._resampling.design import as_design
from geojax.learning._resampling.order import compute_canonical_order, get_sort_keys
from geojax.learning._resampling.pvalues import compute_pvalues
from geojax.learning._resampling.schemes import draw_permutations, require_resample_memory
from geojax.learning._resampling.sharding import map_across_devices
from geojax.learning.dependence._conditioning.design import Projection, divide_or_zero
from geojax.learning.dependence._conditioning.regressors import build_indicators
from geojax.learning.dependence._statistics.feature_tail import (
    count_feature_tail,
    plan_feature_tail,
)
from geojax.learning.dependence._statistics.residual_coordinates import embed_sample
from geojax.learning.dependence._statistics.residual_features import (
    Features,
    build_features,
    compute_min_radius,
    measure_unexplained,
    shrink_outliers,
)
from geojax.learning.dependence._statistics.residual_forms import convert_to_scores
from geojax.learning.dependence._statistics.residual_statistics import (
    Family,
    Outcome,
    compute_effect_size,
    count_features,
    list_families,
    select_features,
)
from geojax.learning.dependence._statistics.tail import (
    extrapolate_pvalue,
    needs_tail_count,
)


def _build_cell_features(
    space: MetricSpace, X: Array, cells: np.ndarray
) -> tuple[Features, int, Array]:
    """Return the features of a sample, its number of coordinates and its unexplained variance."""
    order = compute_canonical_order([cells], get_sort_keys((space, X)))
    coordinates = embed_sample(space, X, order)
    projection = Projection(coordinates[:, :0], xp.take(cells, order))
    radius = compute_min_radius(coordinates)
    robust = shrink_outliers(
        projection, calibration.OUTLIER_RADIUS, coordinates, coordinates, radius
    )
    linear, nonlinear = build_features(projection, coordinates, robust)
    inverse = xp.argsort(order)
    features = Features(linear[inverse], projection.project_out(nonlinear)[inverse])
    return features, coordinates.shape[1], measure_unexplained(robust, projection)


def _compute_moments(a: Array, b: Array, projection: Projection) -> tuple[Array, Array]:
    """Return the means of k statistics over permutations, and approximate degrees of freedom."""
    squares = (projection.correct_leverage(b) ** 2).sum(axis=1, keepdims=True)
    variances = squares - projection.project_out(squares)

    def compute_df(gram: Array) -> Array:
        return divide_or_zero(xp.einsum("...ii", gram) ** 2, (gram * gram).sum(axis=(-2, -1)))

    df = compute_df(a @ a.mT) * compute_df(b.T @ b)
    return ((a * a) @ variances).sum(axis=(1, 2)), xp.maximum(df, 1)


@backend.jit(static_argnums=2, compile_seconds=5)
def _sum_permuted(sources: Array, pairs: list[tuple[Array, Array]], mesh: Any) -> Array:
    """Return ``|a[k] @ b[s]|²`` for each row s of `sources`, and each k of each pair (a, b)."""

    def sum_shard(sources: Array, pairs: list[tuple[Array, Array]]) -> Array:
        sums = []
        for a, b in pairs:
            permuted = xp.take(b, sources.T, axis=0).reshape(len(b), -1)
            products = a.reshape(-1, len(b)) @ permuted
            products = products.reshape(*a.shape[:2], len(sources), b.shape[1])
            sums.append(xp.einsum("kasb,kasb->sk", products, products))
        return xp.hstack(sums)

    return map_across_devices(mesh, sum_shard, sources, pairs)


def run_permutation_test(
    key: Array,
    samples: Sequence[tuple[MetricSpace, Array]],
    cells: np.ndarray,
    labels: list[np.ndarray],
    local_weights: Array,
    n_resamples: int,
    mesh: Any,
) -> Outcome:
    """Test x and y within `cells`, the codes of equal z. `labels` are z's columns, as codes."""
    n, m = local_weights.shape
    require_resample_memory(n_resamples, 48 * (m + len(labels) + 4))
    design = as_design(n, None, cells, get_sort_keys(*samples, (None, cells)))
    with np.errstate(all="ignore"):
        results = [_build_cell_features(space, X, cells) for space, X in samples]
    unexplained = xp.stack([result[2] for result in results])
    results.sort(key=lambda result: result[1])
    features, widths = [result[0] for result in results], (results[0][1], results[1][1])
    dtype = features[0].linear.dtype
    projection = Projection(xp.zeros((n, 0), dtype), cells)
    counts = [min(int(c.max()) + 1, calibration.MAX_MODIFIER_LEVELS + 1) for c in labels]
    factors = [build_indicators(c, k, dtype) for c, k in zip(labels, counts, strict=True)]
    families = list_families(xp.zeros((0, n), dtype), factors)
    local = [Family(calibration.LOCAL, local_weights.T[:, None].astype(dtype))] if m else []

    pairs = []
    for family in families + local:
        a, b = (select_features(f, family.rule, widths, side) for side, f in enumerate(features))
        weights = xp.ones((1, 1, n), dtype) if family.weights is None else family.weights
        pairs.append(((weights[:, :, None] * a.T).reshape(len(weights), -1, n), b))
    moments = [_compute_moments(a, b, projection) for a, b in pairs]
    means, df = map(xp.concatenate, zip(*moments, strict=True))

    def sum_batch(indices: Array) -> Array:
        sources = xp.where(
            indices[:, None] < 0, np.arange(n), draw_permutations(key, indices, design)
        )
        return _sum_permuted(sources, pairs, mesh)

    size = choose_batch_size(n_resamples + 1, n * sum(b.shape[1] for _, b in pairs))
    sums = map_batches(sum_batch, np.arange(-1, n_resamples), size, "Resampling")
    log_shares, k = np.array([family.log_share for family in families], dtype), len(families)

    def compute_scores(sums: Array, columns: slice) -> Array:
        ratios = divide_or_zero(sums, means[columns])
        return convert_to_scores((ratios - 1) * (df[columns] / 2) ** 0.5, df[columns])

    def compute_maxima(sums: Array) -> Array:
        return (compute_scores(sums, slice(k)) + log_shares).max(axis=1)

    maxima = compute_maxima(sums[:, :k])
    approximate = pvalue = compute_pvalues(maxima[0], maxima[1:])
    is_needed = needs_tail_count(pvalue, n_resamples)
    if is_tracing() or is_needed:
        columns, plan = [(a[0].T, b) for a, b in pairs[:k]], plan_feature_tail(design)
        if plan is None:
            counted = extrapolate_pvalue(maxima[0], maxima[1:])
        else:
            counted = count_feature_tail(key, columns, plan, compute_maxima, maxima[0], is_needed)
        approximate = xp.where(is_needed, counted, pvalue)
    return Outcome(
        maxima,
        compute_scores(sums[:, k:], slice(k, None)),
        pvalue,
        approximate,
        compute_effect_size(features, widths, projection, None),
        count_features(features),
        unexplained,
    )


def require_permutable_cells(cells: np.ndarray, min_fraction: float) -> None:
    """Refuse cells that leave under `min_fraction` of the rows free, or too few arrangements."""
    sizes = np.bincount(cells)
    free, n = int(sizes[sizes > 1].sum()), len(cells)
    log_count = sum(map(math.lgamma, sizes[sizes > 1] + 1))
    if free < min_fraction * n or log_count < math.log(calibration.MIN_PERMUTATION_COUNT):
        raise ValueError(
            f"The data cannot support a permutation test: it is valid only among rows with equal "
            f"z, and {free} of the {n} rows have an equal row. For numeric z or many categories "
            "use method='residual', and remove any column of z that identifies single rows."
        )
