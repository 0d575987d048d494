"""Regress z out of several variables, on one basis that serves them all."""

import functools
from typing import NamedTuple

from geojax._core.backend import Array, xp
from geojax._core.threads import map_tasks
from geojax.learning import _calibration as calibration
from geojax.learning.dependence._conditioning.design import (
    Projection,
    compute_principal_axes,
)
from geojax.learning.dependence._conditioning.regressor_design import (
    BaseDesign,
    Layout,
    add_category_codes,
    build_linear_design,
)
from geojax.learning.dependence._conditioning.regressor_search import RegressorSearch
from geojax.learning.dependence._conditioning.regressors import (
    Block,
    Columns,
    build_pair_ridges,
    build_steps,
    build_unscanned_curves,
    find_curvature_indices,
    has_scanned_curves,
    multiply_rows,
    transform_columns,
)
from geojax.learning.dependence._statistics.residual_features import (
    Features,
    build_features,
    compute_min_radius,
    measure_unexplained,
    rotate_to_components,
    shrink_outliers,
)


class ResidualFit(NamedTuple):
    """The result of `fit_residuals`. `unexplained` is the residual share of each variance."""

    projection: Projection
    base: BaseDesign
    features: list[Features]
    unexplained: Array


def _compute_fitted_indices(samples: list[Array], projection: Projection) -> Array:
    """Return the first principal component of each sample's fitted values, as columns."""
    fits = [sample - projection.project_out(sample) for sample in samples]
    fits = [fit - fit.mean(axis=0) for fit in fits]
    return xp.stack([fit @ compute_principal_axes(fit)[1][:, 0] for fit in fits], axis=1)


def _build_indices(
    base: BaseDesign, samples: list[Array], projection: Projection, residuals: Array | None = None
) -> Columns:
    """Return the fitted indices, and those along which (n, r) `residuals` curve.

    A single covariate has none, since they would be functions of it.
    """
    z = base.columns.standardized
    if len(z) + len(base.factors) < 2 and base.projection.levels is None:
        return transform_columns(z[:0].T)
    indices = _compute_fitted_indices(samples, projection)
    if residuals is not None and 1 < len(z) <= calibration.MAX_SMOOTH_COVARIATES:
        indices = xp.hstack([indices, find_curvature_indices(base.columns, residuals)])
    return transform_columns(indices)


def _build_pilot_blocks(base: BaseDesign, indices: Columns, residuals: Array) -> list[Block]:
    """Return the candidates that the linear fit suggests: steps, and curves along indices."""
    p, blocks = len(base.columns.standardized), []
    if 0 < p <= calibration.MAX_RADIAL_COVARIATES:
        blocks.append(build_steps(base.columns, residuals))
    if 1 < p <= calibration.MAX_SMOOTH_COVARIATES:
        blocks += build_pair_ridges(base.columns, residuals)
    if len(indices.standardized):
        blocks += build_unscanned_curves(indices, *calibration.INDEX_CURVE_SIZES)
    return blocks


def _build_link_blocks(base: BaseDesign, indices: Columns) -> list[Block]:
    """Return functions of the fitted values, as a link function or a changing slope needs."""
    z = base.columns.standardized
    if not len(indices.standardized):
        return []
    modifiers = [z, *base.codes] if 0 < len(z) <= calibration.MAX_RADIAL_COVARIATES else []
    modifiers += [f for f in base.factors if len(f) <= calibration.MAX_INDICATOR_COUNT]
    products = [multiply_rows(fit[None], m) for fit in indices.standardized for m in modifiers]
    curves = build_unscanned_curves(indices, *calibration.INDEX_CURVE_SIZES)
    return [*curves, *map(Block.as_group, products)]


def fit_residuals(
    samples: list[Array],
    numeric: Array,
    categories: tuple[Array, ...],
    layout: Layout,
    basis_size: int | None = None,
) -> ResidualFit:
    """Regress the (n, r) coordinates in `samples` on z, whose rows `arrange_rows` has sorted.

    A first round selects the regressors that the coordinates need. Nonlinear features are built
    from its residuals, since those of the raw coordinates would be steep functions of z. A second
    round selects what the features need too. At most `basis_size` regressors are added in all.
    """
    n, base = len(numeric), build_linear_design(numeric, categories, layout)
    radii = map_tasks(compute_min_radius, samples, size=n)

    def shrink_all(starts: list[Array], projection: Projection, multiple: float) -> list[Array]:
        shrink = functools.partial(shrink_outliers, projection, multiple)
        return map_tasks(shrink, samples, starts, radii, size=n)

    def compute_components(values: list[Array], projection: Projection) -> list[Array]:
        return [rotate_to_components(projection.project_out(value)) for value in values]

    def truncate_all(values: list[Array]) -> list[Array]:
        return [value[:, : calibration.SELECTION_RANK] for value in values]

    pilots = shrink_all(samples, base.projection, calibration.PILOT_OUTLIER_RADIUS)
    responses = truncate_all(compute_components(pilots, base.projection))
    base = add_category_codes(base, responses, layout)
    search, is_large = RegressorSearch(base, categories, layout, basis_size), has_scanned_curves(n)

    responses = truncate_all(compute_components(pilots, base.projection))
    leading = xp.concatenate([components[:, :1] for components in responses], axis=1)
    indices = _build_indices(base, pilots, base.projection, leading)
    search.add_candidates(base.dictionary + _build_pilot_blocks(base, indices, leading))
    base = base._replace(dictionary=[])
    if is_large:
        # The first component holds the trend. Pooled with the rest, its remainder would be hidden.
        scanned = [part for r in responses for part in (r[:, :1], r[:, 1:]) if part.size]
        search.add_indices(Columns(*(rows[: len(samples)] for rows in indices)))
        search.scan_terms(scanned, calibration.CURVE_SCAN)
        # Curves along the indices of curvature would hide an interaction, so they enter with it.
        search.add_indices(Columns(*(rows[len(samples) :] for rows in indices)))
        search.scan_terms(scanned, calibration.SURFACE_SCAN)
        search.select_candidates(responses)
        search.scan_terms(scanned, calibration.MEAN_SCAN)
    else:
        search.select_candidates(responses)
        search.scan_terms(responses, calibration.PAIR_SCAN)

    robust = shrink_all(pilots, search.projection, calibration.OUTLIER_RADIUS)
    build = functools.partial(build_features, search.projection)
    features = map_tasks(build, samples, robust, size=n)
    linear, nonlinear = [f.linear for f in features], [f.nonlinear for f in features]
    indices = _build_indices(base, robust, search.projection)
    search.add_candidates(_build_link_blocks(base, indices))
    if is_large:
        search.add_radial_candidates()
    search.select_candidates(truncate_all(linear + nonlinear))
    if is_large:
        spreads = [values[:, : calibration.SCANNED_NONLINEAR_RANK] for values in nonlinear]
        search.add_indices(indices)
        search.scan_terms(scanned + spreads, calibration.FEATURE_SCAN)

    projection = search.projection
    pairs = zip(compute_components(linear, projection), nonlinear, strict=True)
    unexplained = [measure_unexplained(shrunk, projection) for shrunk in robust]
    features = [Features(a, projection.project_out(b)) for a, b in pairs]
    return ResidualFit(projection, base, features, xp.stack(unexplained))
