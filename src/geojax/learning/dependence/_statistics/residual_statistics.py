"""The statistics of a conditional test: which features each compares, under which weights on z."""

import math
from typing import NamedTuple

import numpy as np

from geojax._core.backend import Array, xp
from geojax.learning import _calibration as calibration
from geojax.learning.dependence._conditioning.design import (
    ClusterRuns,
    Projection,
    divide_or_zero,
)
from geojax.learning.dependence._conditioning.regressors import (
    build_cosines,
    multiply_subsets,
)
from geojax.learning.dependence._statistics.residual_features import Features
from geojax.learning.dependence._statistics.residual_forms import merge_clusters, sum_products


class Family(NamedTuple):
    """k statistics of one kind.

    Attributes
    ----------
    rule : the features that they compare
    weights : (k, m, n) functions of z, over m of which each statistic sums; None for a constant
    log_share : the log of each one's share of the significance level
    """

    rule: calibration.FeatureRule
    weights: Array | None
    log_share: float = 0.0


class Outcome(NamedTuple):
    """What every method returns. Scores have the data in row 0, and then one row per resample."""

    scores: Array
    local_scores: Array
    pvalue: Array
    approximate_pvalue: Array
    effect_size: Array
    rank: Array
    unexplained: Array


def split_ranks(x_rank: int, y_rank: int, max_product: int) -> tuple[int, int]:
    """Lower the larger of two ranks until their product is at most `max_product`."""
    smaller = min(x_rank, y_rank, math.isqrt(max_product))
    larger = max_product // smaller
    return (smaller, min(y_rank, larger)) if x_rank <= y_rank else (min(x_rank, larger), smaller)


def select_features(
    features: Features, rule: calibration.FeatureRule, widths: tuple[int, int], side: int
) -> Array:
    """Return the columns that `rule` takes from variable `side` of two with those `widths`."""
    rank = split_ranks(*widths, rule.max_linear_products)[side]
    nonlinear = rule.scale * features.nonlinear[:, : rule.nonlinear_rank]
    return xp.concatenate([features.linear[:, :rank], nonlinear], axis=1)


def list_families(positions: Array, factors: list[Array]) -> list[Family]:
    """List the global statistics, from the (p, n) `positions` and the indicators of categories."""
    p, kinds = len(positions), [("linear", None), ("nonlinear", None)]
    if 0 < p <= calibration.MAX_SMOOTH_COVARIATES:
        trends = positions - positions.mean(axis=1, keepdims=True)
        trends = divide_or_zero(trends, trends.std(axis=1, keepdims=True))
        level = xp.full_like(trends, calibration.MONOTONE_INTERCEPT)
        kinds.append(("monotone", xp.stack([level, trends], axis=1)))
    if 0 < p <= calibration.MAX_ROUGH_COVARIATES:
        spectrum = np.array(calibration.OSCILLATION_SPECTRUM, positions.dtype)
        waves = xp.concatenate(
            [xp.ones_like(trends)[None], build_cosines(positions, len(spectrum) - 1)]
        )
        kinds.append(("oscillating", waves.swapaxes(0, 1) * spectrum[:, None]))
    if 1 < p <= calibration.MAX_CUBIC_COVARIATES:
        kinds.append(("interaction", multiply_subsets(trends, 2)[None]))
    kinds += [
        ("monotone", f[None]) for f in factors if 1 < len(f) <= calibration.MAX_MODIFIER_LEVELS
    ]

    families = []
    for kind, weights in kinds:
        count = sum(1 if w is None else len(w) for other, w in kinds if other == kind)
        rule, share = calibration.STATISTICS[kind]
        if kind == "oscillating":
            share /= p
        families.append(Family(rule, weights, math.log(share / count)))
    return families


def count_features(features: list[Features]) -> Array:
    """Return the larger number of features that two variables have."""
    return xp.stack([(xp.hstack(f) != 0).any(axis=0).sum() for f in features]).max()


def compute_effect_size(
    features: list[Features],
    widths: tuple[int, int],
    projection: Projection,
    runs: ClusterRuns | None,
) -> Array:
    """Return the RV coefficient of the features of x and y, with the bias of each sum removed."""
    x, y = (select_features(f, calibration.EFFECT, widths, i) for i, f in enumerate(features))
    corrected = projection.correct_leverage(xp.hstack([x, y]), runs)
    x_corrected, y_corrected = corrected[:, : x.shape[1]], corrected[:, x.shape[1] :]
    units = merge_clusters(runs or ((len(x), 1),))

    def compute_covariance(a: Array, b: Array, b_corrected: Array) -> Array:
        return ((a.T @ b) ** 2).sum() - (sum_products(a, b_corrected, units) ** 2).sum()

    variances = xp.stack(
        [compute_covariance(x, x, x_corrected), compute_covariance(y, y, y_corrected)]
    )
    scale = xp.maximum(variances, 0).prod() ** 0.5
    return xp.clip(divide_or_zero(compute_covariance(x, y, y_corrected), scale), -1, 1)
