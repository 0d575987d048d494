"""What all the features of a screening share: the order of rows, the regression on z, and y."""

from collections.abc import Callable
from typing import Any

import numpy as np

from geojax._core.backend import Array, matmul, xp
from geojax._core.results import PyTree, static
from geojax.geometry import Discrete, Euclidean, MetricSpace
from geojax.geometry._internal import FlatManifold
from geojax.learning import _calibration as calibration
from geojax.learning._common.distances import build_distances
from geojax.learning._resampling.design import Design, as_design
from geojax.learning._resampling.order import get_sort_keys
from geojax.learning.dependence._conditioning.covariates import Covariates
from geojax.learning.dependence._conditioning.design import Projection, divide_or_zero
from geojax.learning.dependence._conditioning.regressor_design import ArrangedRows, arrange_rows
from geojax.learning.dependence._statistics.feature_kernels import (
    center_distances,
    convert_distances_to_kernels,
    prepare_features,
)
from geojax.learning.dependence._statistics.feature_nulls import (
    Permutations,
    SignFlips,
    build_permutations,
    build_sign_flips,
)
from geojax.learning.dependence._statistics.features import FeatureGroup, rank_rows
from geojax.learning.dependence._statistics.residual_coordinates import embed_sample
from geojax.learning.dependence._statistics.residual_fit import fit_residuals

MIN_UNEXPLAINED_SHARE = 1e-20  # of the variance of y; less is rounding error
_MAX_SAMPLED_ELEMENTS = 2**21


class Response(PyTree):
    """Everything that a block of features is compared with. Rows are in the given `order`.

    Attributes
    ----------
    basis : (n, k)
        Orthonormal functions of z, the constant included.
    kernel : (n, n)
        The kernel of y, for effect sizes.
    dependent_entries
        The flat indices of the pairs of rows within a cluster, the diagonal included.
    contrast : (n,) or None
        The weights that give a feature's slope on y, if y is a number or has two labels.
    """

    order: Array
    basis: Array
    kernel: Array
    dependent_entries: Array
    contrast: Array | None
    null: Permutations | SignFlips
    n_resamples: int = static()

    def compute_covariances(self, kernels: Array, others: Array) -> Array:
        """Return plug-in and bias-corrected inner products of (F, n, n) kernels, shape (F, 2)."""
        n = len(self.basis)
        a, b = kernels.reshape(-1, 1, n * n), others.reshape(-1, n * n, 1)
        plug_in = matmul(a, b)[:, 0, 0]
        a, b = (xp.take(x.reshape(len(x), -1), self.dependent_entries, axis=1) for x in (a, b))
        dependent = (a * b).sum(axis=1)
        corrected = plug_in - dependent
        if len(self.dependent_entries) == n:  # these terms complete the U-centring
            corrected = corrected + (a.sum(1) * b.sum(1) / (n - 1) - 2 * dependent) / (n - 2)
        return xp.stack([plug_in, corrected], axis=1)


def build_response(
    key: Array,
    groups: list[FeatureGroup],
    y: tuple[MetricSpace, Array],
    z: Covariates | None,
    clusters: Any,
    strata: Any,
    n_resamples: int,
) -> Response:
    """Choose the null from the design: permutations where they are exact, or else sign flips."""
    n = len(y[1])
    labels = [] if z is None else list(z.labels.values())
    if strata is not None:
        labels.append(as_design(n, None, strata).strata)
    codes = [np.unique(column, return_inverse=True)[1] for column in labels]
    cells = np.unique(np.column_stack([np.zeros(n, int), *codes]), axis=0, return_inverse=True)[1]
    numeric = np.zeros((n, 0)) if z is None else np.asarray(z.points, float)
    samples = [y, (z.space, numeric)] if z is not None and numeric.size else [y]
    ranks = rank_rows(groups, [*get_sort_keys(*samples), cells])
    design = as_design(n, clusters, None, [ranks])
    if z is not None and z.space is not None:
        width = calibration.MAX_SMOOTH_COVARIATES
        numeric = embed_sample(z.space, z.points, design.order, width)[np.argsort(design.order)]

    order, has_cells = design.order, len(labels) < 2 or 2 * (cells.max() + 1) <= n
    null: Permutations | SignFlips
    if clusters is None and not numeric.size and has_cells:
        cells = cells[order]
        basis = _build_indicator_basis(cells)
        kernel, units = _compute_kernel(y, order, basis), np.arange(n)
        require_variation(kernel.any() or not labels)
        weights = _blend_with_pooled(cells[:, None] == cells)
        null = build_permutations(
            key, center_distances(-kernel * weights, basis), cells, n_resamples
        )
    else:
        rows = arrange_rows(numeric, labels, order, None if clusters is None else design.clusters)
        order, units = rows.order, _number_clusters(design, rows.order)
        projection, basis, matrix = _fit_covariates(groups, y, rows)
        kernel = _compute_kernel(y, order, basis)
        null = build_sign_flips(key, matrix, units, projection, rows.layout.runs, n_resamples)
    dependent_entries = np.flatnonzero(units[:, None] == units)
    contrast = build_contrast(y, order, lambda values: values - basis @ (basis.T @ values))
    return Response(order, basis, kernel, dependent_entries, contrast, null, n_resamples)


def _number_clusters(design: Design, order: np.ndarray) -> np.ndarray:
    return np.r_[0, np.cumsum(np.diff(design.clusters[order]) != 0)]


def require_variation(has_variation: Any) -> None:
    """Refuse a y that z or the strata determine."""
    if not has_variation:
        raise ValueError(
            "y is constant within each category of z or strata, or is an exact function of z, so "
            "its dependence on the features given z cannot be tested. Remove the covariate that "
            "determines y; if that is the subject, pass it as clusters instead."
        )


def _build_indicator_basis(levels: np.ndarray) -> np.ndarray:
    values, counts = np.unique(levels, return_counts=True)
    return (levels[:, None] == values) / np.sqrt(counts)


def _blend_with_pooled(similarities: np.ndarray) -> np.ndarray:
    share = calibration.SCREENING_POOLED_SHARE
    return share + (1 - share) * similarities


def _compute_kernel(y: tuple[MetricSpace, Array], order: Array, basis: Array) -> np.ndarray:
    distances = np.asarray(build_distances(*y, for_test=True, stored=True).data)
    return convert_distances_to_kernels(distances[order[:, None], order][None], basis)[0]


def build_contrast(
    y: tuple[MetricSpace, Array], order: Array, project_out: Callable[[Array], Array]
) -> Array | None:
    """Return the weights of a slope on y, or None. `project_out` removes z from a vector."""
    space, values = y[0], np.asarray(y[1], float)[order]
    if space != Euclidean(1) and not (isinstance(space, Discrete) and values.max() == 1):
        return None
    residuals = project_out(values.ravel() - values.flat[0])
    unit = abs(residuals).max() or 1
    return divide_or_zero(residuals / unit, ((residuals / unit) ** 2).sum()) / unit


def _compute_feature_components(groups: list[FeatureGroup], order: np.ndarray) -> np.ndarray:
    """Return the leading principal components of evenly spaced, standardised features."""
    n, columns = len(order), []
    for group in groups:
        is_flat = isinstance(group.space, FlatManifold)
        count = calibration.SCREENING_SAMPLE_COUNT // (1 if is_flat else 4)
        count = max(1, min(count, _MAX_SAMPLED_ELEMENTS // int(n * np.prod(group.space.shape))))
        step = -(-len(group.indices) // count)
        points = group.read_checked(slice(None, None, step)).swapaxes(0, 1)
        if is_flat:
            coordinates = np.asarray(prepare_features(group.space, points))[:, order]
            columns += [_standardize_coordinates(values) for values in coordinates]
        else:
            samples = (embed_sample(group.space, X, order, 8) for X in points)
            columns += [_standardize_coordinates(np.asarray(values)) for values in samples]
    stacked = np.hstack(columns)
    is_wide = stacked.shape[1] > n
    values, vectors = np.linalg.eigh(stacked @ stacked.T if is_wide else stacked.T @ stacked)
    components = vectors * np.sqrt(values.clip(0)) if is_wide else stacked @ vectors
    return components[:, ::-1][:, : min(n // 4 + 1, 2 * calibration.SELECTION_RANK)]


def _standardize_coordinates(values: np.ndarray) -> np.ndarray:
    values = values / (abs(values).max() or 1)
    values = values - values.mean(axis=0)
    norm = np.linalg.norm(values)
    return values / norm if norm > len(values) * np.finfo(float).eps else 0 * values


def _fit_covariates(
    groups: list[FeatureGroup], y: tuple[MetricSpace, Array], rows: ArrangedRows
) -> tuple[Projection, np.ndarray, np.ndarray]:
    """Select the regressors that y or the features need; return them and y's weighted kernel."""
    coordinates = embed_sample(*y, rows.order)
    samples = [coordinates, _compute_feature_components(groups, rows.order)]
    fit = fit_residuals(samples, rows.numeric, rows.categories, rows.layout)
    is_conditional = rows.numeric.size or rows.categories
    require_variation(fit.unexplained[0] > MIN_UNEXPLAINED_SHARE or not is_conditional)
    levels = fit.projection.levels
    indicators = _build_indicator_basis(np.zeros(len(coordinates)) if levels is None else levels)
    basis = np.hstack([indicators, fit.projection.basis])

    positions = fit.base.columns.positions
    positions = divide_or_zero(positions, positions.std(axis=1, keepdims=True))
    norms = (positions**2).sum(axis=0)
    squares = (norms[:, None] + norms - 2 * positions.T @ positions) / max(len(positions), 1)
    similarities = np.exp(-squares / (2 * calibration.SCREENING_BANDWIDTH**2))
    for column in rows.categories:
        similarities *= column[:, None] == column
    linear, nonlinear = fit.features[0]
    features = np.hstack([linear, calibration.EFFECT.scale * nonlinear])
    matrix = center_distances(-features @ features.T * _blend_with_pooled(similarities), basis)
    return fit.projection, basis, matrix
