"""Bandwidth rules, and the dependence that trends in z induce inside a kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np

from geojax._core.backend import Array, canonicalize_dtype, convert_if_concrete, stop_gradient, xp
from geojax._core.inputs import as_positive, get_named_columns
from geojax._numerics.elementary import safe_sqrt
from geojax.learning import _calibration as calibration
from geojax.learning._common.distances import Distances, read_block
from geojax.learning.dependence._conditioning.covariates import Covariates
from geojax.learning.dependence._conditioning.kernel import (
    KernelCenters,
    compute_kernel_weights,
    compute_squared_distances,
)
from geojax.learning.dependence._statistics.covariance import estimate_dependence

_TREND_PROBE_COUNT = 12
_TREND_SAMPLE_SIZE = 400
_SEARCH_PROBE_COUNT = 48
_SEARCHED_WIDTHS = 2 ** np.linspace(-2, 1, 10)
_MAX_TREND_CORRELATION = 0.999


def as_bandwidth(bandwidth: Any, z: Covariates) -> Array:
    """Check a bandwidth that is given in numbers."""
    names = z.numeric_names
    if (given := get_named_columns(bandwidth)) is not None:
        if set(given) != set(names):
            raise ValueError(
                f"bandwidth names {list(given)}, but the kernel is on the columns {names}. "
                "Pass one number for each of those."
            )
        bandwidth = [given[name] for name in names]
    bandwidth = as_positive(bandwidth, "bandwidth")
    if bandwidth.shape not in ((), (z.dim if z.space is None else 1,)):
        each = f", or one for each of z's {z.dim} numeric columns" * (z.dim > 1 and not z.space)
        raise ValueError(f"bandwidth has shape {bandwidth.shape}. Pass one number{each}.")
    return convert_if_concrete(bandwidth).astype(canonicalize_dtype(float))


def _select_probes(order: Array, count: int) -> Array:
    return order[np.linspace(0, len(order) - 1, count + 2)[1:-1].astype(int)]


def estimate_trend_strength(
    samples: tuple[Distances, Distances],
    scott: KernelCenters,
    order: Array,
    at: KernelCenters | None = None,
) -> Array:
    """Estimate the correlation that trends in z induce between x and y inside Scott's kernel.

    A variable whose trend explains a share s of its variance in the kernel has the odds
    s / (1 - s), which grow with the square of the bandwidth. The result is the geometric mean of
    the two variables' odds, and s is read from each one's local distance correlation with z. It
    is an average over z, or one value for each location in `at`.
    """
    n, count = len(order), min(len(order), _TREND_SAMPLE_SIZE)
    rows, width = order[np.arange(count) * n // count], (n / count) ** (1 / (scott.dim + 4))
    z = stop_gradient(scott.take(rows).widen(width))
    probes = z.take(_select_probes(np.arange(count), _TREND_PROBE_COUNT))
    w, _, supported = compute_kernel_weights(probes if at is None else at.widen(width), z)[0]
    squares = compute_squared_distances(z, z)
    covariates = Distances(safe_sqrt(xp.where(xp.isfinite(squares), squares, 0)))
    odds = []
    for sample in stop_gradient(samples):
        fit = estimate_dependence(Distances(read_block(sample, rows, rows)), covariates, w)
        shares = xp.minimum(fit.corrected_correlation_squared, _MAX_TREND_CORRELATION)
        odds.append(calibration.TREND_ODDS_FACTOR * shares / (1 - shares))
    products = odds[0] * odds[1] * supported
    if at is None:
        products = products.sum() / xp.maximum(supported.sum(), 1)
    return safe_sqrt(products * scott.dim) / width**2


def _compute_probe_weights(scott: KernelCenters, order: Array, count: int, width: float) -> Any:
    centers = stop_gradient(scott.widen(width))
    weights = compute_kernel_weights(centers.take(_select_probes(order, count)), centers)[0]
    return convert_if_concrete(weights.values), xp.median(weights.effective_size)


def choose_default_width(trend_strength: Array, scott: KernelCenters, order: Array) -> Array:
    """Return the multiple of Scott's bandwidth at which trends bias a local correlation little."""
    size, dim = _compute_probe_weights(scott, order, _TREND_PROBE_COUNT, 1.0)[1], scott.dim
    # The effective size grows like width**dim, and a standard error falls with its root.
    excess = xp.maximum(trend_strength * size**0.5 / calibration.MAX_TREND_BIAS, 1)
    narrowest = (calibration.MIN_MEDIAN_EFFECTIVE_SIZE / size) ** (1 / dim)
    return xp.minimum(1, xp.maximum(excess ** (-1 / (2 + dim / 2)), narrowest))


def minimize_covariance(
    compute_covariances: Callable[[Array], Array], scott: KernelCenters, order: Array
) -> float:
    """Return the multiple of Scott's bandwidth with the smallest mean local covariance."""
    covariances = {}
    for width in _SEARCHED_WIDTHS.tolist():
        w, size = _compute_probe_weights(scott, order, _SEARCH_PROBE_COUNT, width)
        if size >= calibration.MIN_MEDIAN_EFFECTIVE_SIZE or width == _SEARCHED_WIDTHS[-1]:
            covariances[width] = compute_covariances(w).mean()
    return min(covariances, key=covariances.__getitem__)
