"""The residual test: regress z out of x and y, and compare features of what is left.

The global statistic is the best of several, each suited to one kind of dependence. Time and memory
are linear in the number of rows.
"""

from typing import Any, NamedTuple

import numpy as np

from geojax._core.backend import Array, is_tracing, xp
from geojax._core.jobs import track_progress
from geojax.learning import _calibration as calibration
from geojax.learning._resampling.pvalues import compute_pvalues
from geojax.learning._resampling.schemes import draw_signs, require_resample_memory
from geojax.learning.dependence._conditioning.design import ClusterRuns
from geojax.learning.dependence._statistics.residual_features import Features
from geojax.learning.dependence._statistics.residual_fit import ResidualFit
from geojax.learning.dependence._statistics.residual_forms import (
    Forms,
    build_forms,
    convert_from_score,
    convert_to_scores,
    merge_clusters,
)
from geojax.learning.dependence._statistics.residual_regression import Regression, dispatch_by_size
from geojax.learning.dependence._statistics.residual_statistics import (
    Family,
    Outcome,
    compute_effect_size,
    count_features,
    list_families,
    select_features,
)
from geojax.learning.dependence._statistics.tail import (
    approximate_sign_flip_pvalue,
    needs_tail_count,
)

_MAX_WEIGHTED_ELEMENTS = 2**22  # of the weighted features that NumPy holds at once


class _Options(NamedTuple):
    runs: ClusterRuns | None
    widths: tuple[int, int]
    n_resamples: int


def _approximate_pvalue(
    key: Array, forms: list[Forms], log_shares: list[float], score: Array, pvalue: Array, count: int
) -> Array:
    """Refine a `pvalue` from `count` resamples by counting further ones."""
    if not is_tracing() and not needs_tail_count(pvalue, count):
        return pvalue
    matrices = []
    for family, log_share in zip(forms, log_shares, strict=True):
        # Each form is rescaled and shifted, so that it reaches 1 when it reaches `score`.
        thresholds = convert_from_score(score - log_share, family.df)[:, None, None]
        scales, size = xp.maximum(thresholds, 1), family.terms.shape[1]
        diagonal = (1 - thresholds / scales) / size * np.eye(size, dtype=score.dtype)
        matrices.append(family.compute_matrices() / scales + diagonal)
    one = xp.ones((), score.dtype)
    return approximate_sign_flip_pvalue(key, xp.concatenate(matrices), one, pvalue, count)


@dispatch_by_size
def _compute_outcome(arrays: tuple[Array, ResidualFit, Array], options: _Options) -> Outcome:
    key, fit, local_weights = arrays
    projection, runs, n = fit.projection, options.runs, len(local_weights)
    # Weights multiply the first variable, so that should be the one with fewer coordinates.
    step = 1 if options.widths[0] <= options.widths[1] else -1
    widths, (first, second) = (min(options.widths), max(options.widths)), fit.features[::step]
    joined, split = projection.correct_leverage(xp.hstack(second), runs), second.linear.shape[1]
    sides = (first, 0), (second, 1), (Features(joined[:, :split], joined[:, split:]), 1)
    units = merge_clusters(runs or ((n, 1),))
    unit_numbers = np.arange(sum(count for count, _ in units))
    signs = draw_signs(key, unit_numbers, options.n_resamples, np.int8).T

    def build_family(family: Family) -> Forms:
        a, b, c = (select_features(f, family.rule, widths, side) for f, side in sides)
        if (weights := family.weights) is None:
            return build_forms(a, b, c, projection, units)
        size = max(1, _MAX_WEIGHTED_ELEMENTS // (weights.shape[1] * a.size))
        size = len(weights) if is_tracing() else size
        starts = track_progress(range(0, len(weights), size), "Testing")
        parts = [build_forms(a, b, c, projection, units, weights[i : i + size]) for i in starts]
        return Forms(*map(xp.concatenate, zip(*parts, strict=True)))

    def compute_scores(forms: Forms) -> Array:
        return convert_to_scores(forms.resample(signs), forms.df)

    families = list_families(fit.base.columns.positions, fit.base.factors)
    forms, log_shares = list(map(build_family, families)), [f.log_share for f in families]
    scores = xp.hstack([compute_scores(f) + s for f, s in zip(forms, log_shares, strict=True)])
    scores = scores.max(axis=1)
    local_scores = xp.zeros((len(scores), 0), scores.dtype)
    if local_weights.shape[1]:
        local = Family(calibration.LOCAL, local_weights.T[:, None])
        local_scores = compute_scores(build_family(local))
    pvalue = compute_pvalues(scores[0], scores[1:])
    return Outcome(
        scores,
        local_scores,
        pvalue,
        _approximate_pvalue(key, forms, log_shares, scores[0], pvalue, options.n_resamples),
        compute_effect_size([first, second], widths, projection, runs),
        count_features(fit.features),
        fit.unexplained,
    )


def _get_widths(regression: Regression) -> tuple[int, int]:
    return regression.coordinates[0].shape[1], regression.coordinates[1].shape[1]


def run_residual_test(
    key: Array, regression: Regression, local_weights: Array, n_resamples: int, mesh: Any
) -> Outcome:
    """Test x and y overall and under (n, m) `local_weights`, whose rows are in the user's order."""
    rows, (n, m) = regression.rows, local_weights.shape
    statistic_count = m + 2 * min(rows.numeric.shape[1], calibration.MAX_SMOOTH_COVARIATES) + 4
    sign_count = min(n, 2 * calibration.MAX_SIGN_COUNT)
    require_resample_memory(n_resamples, 4 * sign_count + 48 * statistic_count)
    weights = xp.take(local_weights, rows.order, axis=0).astype(rows.numeric.dtype)
    options = _Options(rows.layout.runs, _get_widths(regression), n_resamples)
    return _compute_outcome((key, regression.fit, weights), options, n, mesh)


def estimate_effect_size(regression: Regression) -> Array:
    """Return the residual test's effect size alone."""
    fit, runs = regression.fit, regression.rows.layout.runs
    return compute_effect_size(fit.features, _get_widths(regression), fit.projection, runs)
