"""Score tests of the slopes of a geodesic regression, in which no resample is refitted."""

import functools
import warnings
from typing import NamedTuple

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_tracing, matmul, xp
from geojax._core.batching import choose_batch_size, map_batches
from geojax._core.jobs import track_progress
from geojax._numerics.elementary import get_epsilon
from geojax._numerics.solvers import SolverResult
from geojax.geometry import Euclidean
from geojax.learning._calibration import MIN_WINDING_EVIDENCE
from geojax.learning._regression.geodesic_fit import (
    GeodesicProblem,
    build_constant_geodesic,
    compute_residual_scores,
    transform_slopes,
)
from geojax.learning._regression.geodesic_search import (
    compute_criterion,
    descend_from,
    has_remote_residuals,
)
from geojax.learning._regression.linear.wild_bootstrap import resample_nested_test
from geojax.learning._resampling.design import Design
from geojax.learning._resampling.pvalues import compute_pvalues
from geojax.learning._resampling.schemes import draw_permutations


class GeodesicTests(NamedTuple):
    """The test of all covariates together, and one p-value for each given the others."""

    statistic: Array = None
    null_distribution: Array = None
    pvalue: Array = None
    pvalues: Array = None


def run_slope_tests(
    problem: GeodesicProblem,
    fit: SolverResult,
    T: Array,
    R: Array,
    design: Design,
    key: Array,
    n_resamples: int,
    names: list[str],
) -> GeodesicTests:
    """Test the fit to the covariates ``T @ R``. A traced call has no test of each covariate."""
    constant = fit._replace(point=build_constant_geodesic(problem.mean, 1), cost=problem.variance)
    linearize = functools.partial(_linearize_responses, problem, design, fit, T)
    responses = linearize(constant, T[:, :1], problem.tangents)

    def run_nested_test(responses: Array, others: Array, added: Array, name: str) -> tuple:
        return resample_nested_test(
            responses,
            np.column_stack([np.ones(len(T)), others]),
            np.asarray(added),
            key,
            n_resamples,
            clusters=design.clusters if design.has_clusters else None,
            strata=design.strata if design.has_strata else None,
            name=name,
        )

    if design.has_clusters:
        statistic, null, pvalue = run_nested_test(responses, T[:, :0], T, "X")
    else:
        statistic, null = _permute_covariates(responses, T, design, key, n_resamples)
        pvalue = compute_pvalues(statistic, null)
    if is_tracing():
        return GeodesicTests(statistic, null, pvalue)
    T, X, pvalues = np.asarray(T), np.asarray(matmul(T, R)), np.full(len(names), np.nan)
    for j in track_progress(range(len(names)), "Testing covariates"):
        others = np.linalg.qr(np.delete(X, j, axis=1)).Q * len(T) ** 0.5
        if len(names) > 1 and not isinstance(problem.space, Euclidean):
            start = transform_slopes(fit.point, others.T @ T / len(T))
            reduced_fit = descend_from(problem, others, start)
            residuals = compute_residual_scores(problem, reduced_fit.point, others)
            responses = linearize(reduced_fit, others, residuals)
        try:
            pvalues[j] = run_nested_test(responses, others, X[:, [j]], names[j])[2]
        except ValueError as error:  # the other tests and the fit are still valid
            warnings.warn(f"pvalues[{j}] is NaN. {error}", stacklevel=4)
    return GeodesicTests(*(np.asarray(x, T.dtype) for x in (statistic, null, pvalue, pvalues)))


def _linearize_responses(
    problem: GeodesicProblem,
    design: Design,
    fit: SolverResult,
    T: Array,
    reduced_fit: SolverResult,
    reduced_T: Array,
    residuals: Array,
) -> Array:
    """Return the (n, dim) responses of a linear model that stands for the geodesic one.

    They are the `residuals` of `reduced_fit`, which gives a score test. Those that wind round the
    space hide a trend from that test, so given strong evidence they are unwrapped along `fit`.
    """
    M = problem.space
    residuals = xp.where(reduced_fit.cost > (64 * problem.rounding_error) ** 2, residuals, 0)
    if M.convexity_radius == np.inf:
        return residuals
    reduced, full = (
        compute_criterion(problem, f.point, f.cost, design.cluster_count)
        for f in (reduced_fit, fit)
    )
    # No reduced model is worse than the constant one, whose criterion is 0.
    is_winding = xp.minimum(reduced, 0) - full > MIN_WINDING_EVIDENCE
    is_winding = is_winding & has_remote_residuals(problem, reduced_T, reduced_fit.point)

    def unwrap_responses() -> Array:
        trend = matmul(T, M.to_coordinates(fit.point[0], fit.point[1:]))
        return trend + compute_residual_scores(problem, fit.point, T)

    return backend.cond(is_winding, unwrap_responses, lambda: residuals)


def _center_within_strata(values: Array, design: Design) -> Array:
    """Subtract each stratum's mean, and set to zero what is only rounding."""
    labels = xp.searchsorted(xp.sort(design.strata), design.strata)
    sums = backend.add_at(xp.zeros_like(values), labels, values)
    counts = backend.add_at(xp.zeros((len(values), 1), values.dtype), labels, 1)
    centered = values - sums[labels] / counts[labels]
    is_constant = xp.abs(centered).max() <= get_epsilon(values) ** (2 / 3) * xp.abs(values).max()
    return xp.where(is_constant, 0, centered)


@backend.jit(compile_seconds=3)
def _standardize_blocks(responses: Array, T: Array, design: Design) -> tuple[Array, Array]:
    """Return responses of unit norm and an orthonormal basis of `T`, centred within strata."""
    Y = _center_within_strata(responses, design)
    if Y.shape[1] > len(Y):
        Y = xp.linalg.qr(Y.T, mode="r").T
    U, singular_values, _ = xp.linalg.svd(_center_within_strata(T, design), full_matrices=False)
    norm = xp.linalg.norm(Y)
    is_kept = singular_values > (get_epsilon(T) * len(T)) ** 0.5
    return Y / xp.where(norm > 0, norm, 1), U * is_kept


@backend.jit(compile_seconds=3)
def _compute_explained_shares(Y: Array, basis: Array, sources: Array) -> Array:
    """Return the share of `Y` that `basis` explains when its rows are each row of `sources`."""
    products = matmul(basis.T[:, sources].reshape(-1, len(Y)), Y)
    return (products * products).reshape(basis.shape[1], len(sources), -1).sum(axis=(0, 2))


def _permute_covariates(
    responses: Array, T: Array, design: Design, key: Array, n_resamples: int
) -> tuple[Array, Array]:
    """Return the linear R² within strata, and its values under permutations of the rows of `T`."""
    compute_shares = functools.partial(
        _compute_explained_shares, *_standardize_blocks(responses, T, design)
    )
    null = map_batches(
        lambda indices: compute_shares(draw_permutations(key, indices, design)),
        np.arange(n_resamples, dtype=np.int32),
        choose_batch_size(n_resamples, T.size),
        "Permuting",
    )
    return compute_shares(np.arange(len(T), dtype=np.int32)[None])[0], null
