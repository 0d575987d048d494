"""The choice among the methods of the conditional test, and what each of them requires."""

import numpy as np

from geojax._core.backend import Array, is_traced, xp
from geojax.learning import _calibration as calibration
from geojax.learning._resampling.pvalues import compute_pvalues, standardize
from geojax.learning.dependence._conditioning.data import ConditionalData
from geojax.learning.dependence._statistics.local_bootstrap import compute_bootstrap_covariances
from geojax.learning.dependence._statistics.residual import estimate_effect_size, run_residual_test
from geojax.learning.dependence._statistics.residual_permutation import (
    require_permutable_cells,
    run_permutation_test,
)
from geojax.learning.dependence._statistics.residual_regression import find_cells, list_labels
from geojax.learning.dependence._statistics.residual_statistics import Outcome
from geojax.learning.dependence._statistics.tail import extrapolate_pvalue


def _find_cells(data: ConditionalData) -> np.ndarray:
    """Return codes that are equal for rows with equal z and strata."""
    points = [np.reshape(data.z.points, (data.n, -1))] if data.z.points.size else []
    return find_cells(list_labels(data.z, data.design) + points)


def choose_method(method: str, data: ConditionalData) -> str:
    """Resolve "auto" from z, the clusters and n, and refuse a method that the design rules out."""
    has_clusters, z = data.design.has_clusters, data.z
    if method == "auto":
        is_categorical = z.space is None and not z.dim
        if has_clusters or not is_categorical or data.n > calibration.MAX_PERMUTED_ROWS:
            return "residual"
        # Many crossed categories leave few rows together, and an additive model serves better.
        is_sparse = (
            len(list_labels(data.z, data.design)) > 1 and 2 * _find_cells(data).max() >= data.n
        )
        return "residual" if is_sparse else "permutation"
    if method != "residual" and has_clusters:
        raise ValueError(
            f"method={method!r} resamples single rows, which is not valid with clusters. "
            "Use method='residual'."
        )
    if method != "residual" and data.basis_size is not None:
        raise ValueError(f"basis_size has no meaning for method={method!r}. Leave it out.")
    if method == "bootstrap" and data.is_adjusted:
        raise ValueError(
            "method='bootstrap' smooths over all of z, so it takes neither along nor strata, and "
            "at needs every column. Pass strata as a column of z, or use method='residual'."
        )
    if method == "permutation" and z.points.size and is_traced(z.points):
        raise TypeError(
            "method='permutation' groups rows with equal z, so z cannot be traced. Pass it from "
            "outside the function given to jax.jit or jax.vmap, or use method='residual'."
        )
    return method


def _run_bootstrap(data: ConditionalData, key: Array, n_resamples: int) -> Outcome:
    sums, unit = compute_bootstrap_covariances(data, key, n_resamples, data.mesh)
    scale, overall = abs(sums).max(axis=0), sums[:, 0]
    return Outcome(
        unit * overall,
        standardize(sums[:, 1:], scale[1:]),
        compute_pvalues(overall[0], overall[1:], scale[0]),
        extrapolate_pvalue(overall[0], overall[1:]),
        estimate_effect_size(data.regression),
        None,
        None,
    )


def _require_variation(outcome: Outcome, data: ConditionalData) -> Outcome:
    """Refuse a variable that z determines, or in a trace give it a p-value of NaN."""
    epsilons = [np.finfo(X.dtype if X.dtype.kind == "f" else float).eps for _, X in data.samples]
    floors = calibration.MIN_UNEXPLAINED_EPSILONS * np.array(epsilons, float) ** 2
    floors = np.maximum(floors, np.finfo(outcome.unexplained.dtype).eps ** 1.25)
    is_varying = outcome.unexplained > floors
    if is_traced(is_varying):
        return outcome._replace(pvalue=xp.where(is_varying.all(), outcome.pvalue, np.nan))
    if not is_varying.all():
        name = "y" if is_varying[0] else "x"
        raise ValueError(
            f"The data cannot support a conditional test: {name} is constant, or z determines it "
            f"(it may be constant within each category), so no variation in {name} is left to "
            f"test. Remove from z and strata the column that determines {name}. If that column "
            "identifies subjects, pass it as clusters instead."
        )
    return outcome


def run_method(method: str, data: ConditionalData, key: Array, n_resamples: int) -> Outcome:
    """Run the test that `choose_method` returned."""
    if method == "bootstrap":
        return _run_bootstrap(data, key, n_resamples)
    samples, weights, mesh = data.samples, data.weights.values, data.mesh
    if method == "residual":
        outcome = run_residual_test(key, data.regression, weights, n_resamples, mesh)
    else:
        cells = _find_cells(data)
        require_permutable_cells(cells, calibration.MIN_TIED_FRACTION * bool(data.z.points.size))
        labels = list_labels(data.z, data.design) + [cells] * bool(data.z.points.size)
        outcome = run_permutation_test(key, samples, cells, labels, weights, n_resamples, mesh)
    return _require_variation(outcome, data)
