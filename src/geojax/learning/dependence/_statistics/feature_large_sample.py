"""Screening in memory linear in n: one single test per feature, and Holm's correction."""

from typing import Any

import numpy as np

from geojax._core.backend import Array
from geojax._core.jobs import track_progress
from geojax.geometry import Discrete, MetricSpace
from geojax.learning import _calibration as calibration
from geojax.learning._resampling.design import as_design
from geojax.learning._resampling.order import get_sort_keys
from geojax.learning.dependence._conditional import conditional_independence_test
from geojax.learning.dependence._conditioning.covariates import Covariates, as_covariates
from geojax.learning.dependence._conditioning.design import Projection
from geojax.learning.dependence._independence import independence_test
from geojax.learning.dependence._statistics.feature_kernels import compute_slopes, prepare_features
from geojax.learning.dependence._statistics.feature_response import (
    MIN_UNEXPLAINED_SHARE,
    build_contrast,
    require_variation,
)
from geojax.learning.dependence._statistics.feature_tests import FeatureResults
from geojax.learning.dependence._statistics.features import FeatureGroup
from geojax.learning.dependence._statistics.residual_coordinates import embed_sample
from geojax.learning.dependence._statistics.residual_features import measure_unexplained
from geojax.learning.dependence._statistics.residual_regression import regress_samples


def adjust_holm(pvalues: np.ndarray) -> np.ndarray:
    """Return step-down Bonferroni p-values, which are valid under any dependence."""
    order = np.argsort(pvalues)
    scaled = pvalues[order] * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled.clip(max=1))[np.argsort(order)]


def _has_residuals(space: MetricSpace, x: Array, order: Array, projection: Projection) -> bool:
    """Return whether `x` varies by more than its rounding error once z is projected out."""
    epsilon = float(np.finfo(x.dtype if x.dtype.kind == "f" else float).eps)
    floor = max(calibration.MIN_UNEXPLAINED_EPSILONS * epsilon**2, MIN_UNEXPLAINED_SHARE)
    return bool(measure_unexplained(embed_sample(space, x, order), projection) > floor)


def run_single_tests(
    groups: list[FeatureGroup],
    y: tuple[MetricSpace, Array],
    covariates: Covariates | None,
    z_options: dict[str, Any],
    options: dict[str, Any],
) -> tuple[list[FeatureResults], str]:
    """Return one result per feature, in the order of `groups`, and the name of the method.

    `z_options` holds z and z_space as given, and `options` the arguments that both tests take.
    """
    n, is_conditional = len(y[1]), covariates is not None or options["strata"] is not None
    design = as_design(n, options["clusters"], options["strata"], get_sort_keys(y))
    z = as_covariates(np.zeros(n, int), Discrete()) if covariates is None else covariates
    rows, _, fit = regress_samples([y], z, design, None, None)
    require_variation(fit.unexplained[0] > MIN_UNEXPLAINED_SHARE or not is_conditional)
    order, projection = rows.order, fit.projection
    contrast = build_contrast(y, order, lambda v: projection.project_out(v[:, None])[:, 0])
    methods = set()

    def test_feature(space: MetricSpace, x: Array) -> FeatureResults:
        slopes = None
        if contrast is not None:
            points = x[order][None]
            slopes = compute_slopes(space, prepare_features(space, points), points, contrast)
        if not _has_residuals(space, x, order, projection):
            return FeatureResults(None, np.zeros((1, 2)), np.ones(1), np.ones(1), None, slopes)
        arguments = {"x": x, "y": y[1], "x_space": space, "y_space": y[0]} | options
        test: Any
        if covariates is None:
            test = independence_test(**arguments)
        else:
            test = conditional_independence_test(**arguments, **z_options, at=())
        methods.add(test.method)
        is_correlation = not is_conditional and options["clusters"] is None
        plug_in = test.statistic * abs(test.statistic) if is_correlation else test.effect_size
        pvalues = np.array([[test.pvalue], [test.approximate_pvalue]], float)
        correlations = np.array([[plug_in, test.effect_size]], float)
        return FeatureResults(None, correlations, pvalues[0], pvalues[1], None, slopes)

    parts = []
    for group in groups:
        for column in track_progress(range(len(group.indices)), "Screening"):
            x = group.read_checked(slice(column, column + 1))[:, 0]
            try:
                parts.append(test_feature(group.space, x))
            except ValueError as error:
                name = f"features[:, {group.indices[column]}]"
                raise ValueError(f"The test with {name} as x failed. {error}") from error
    return parts, "residual" if "residual" in methods else "permutation"
