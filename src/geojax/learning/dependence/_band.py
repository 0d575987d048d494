"""Confidence bands for the local distance correlation."""

import math
from typing import Any, NamedTuple

import numpy as np

from geojax._core.backend import Array, is_tracing
from geojax._core.batching import map_batches
from geojax._core.inputs import as_count, as_level, as_option
from geojax._core.jobs import require_memory
from geojax._core.precision import precise
from geojax._core.random import as_key, draw_uniform
from geojax._core.results import static
from geojax.learning import _calibration as calibration
from geojax.learning._common.distances import Distances, read_block
from geojax.learning._resampling.design import Design
from geojax.learning._resampling.schemes import draw_local_bootstrap, require_resample_memory
from geojax.learning.dependence._conditioning.data import ConditionalData
from geojax.learning.dependence._conditioning.kernel import (
    compute_kernel_weights,
    count_effective_clusters,
)
from geojax.learning.dependence._correlation import Located
from geojax.learning.dependence._statistics.covariance import (
    estimate_dependence,
    sum_within_clusters,
)

_MAX_SQUARED_CORRELATION = 1 - 1e-12
_WEIGHTS_PER_BATCH = 2**17
_CLUSTER_PAIR_COUNT = 400


class _Limits(NamedTuple):
    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    rank: int | None = None


class CorrelationBand(Located):
    """The result of `local_correlation_band`, on the scale of the squared correlation.

    Attributes
    ----------
    at : array or dict of arrays
        The m locations, in the form that z had.
    estimate, lower, upper : array, shape (m,)
        All between 0 and 1. The band is [0, 1] where `supported` is false.
    bandwidth, effective_size, supported, is_adjusted, is_balanced, rank, z_name
        As in `LocalCorrelation`.
    level : float
    method : str

    Examples
    --------
    >>> import numpy as np
    >>> x, y, z = np.random.default_rng(0).normal(size=(3, 300))
    >>> local_correlation_band(x, y, z, key=0, at=[-1, 0, 1]).lower.tolist()
    [0.0, 0.0, 0.0]
    """

    estimate: Array
    lower: Array
    upper: Array
    level: float = static()
    method: str = static()

    def _summary(self) -> dict[str, Any]:
        return {"level": self.level, "method": self.method} | super()._summary()

    def _table(self) -> dict[str, Any]:
        return self._build_table("estimate", "lower", "upper")


@precise
def local_correlation_band(
    x: Any,
    y: Any,
    z: Any,
    *,
    key: Any,
    level: float = 0.95,
    n_resamples: int = 999,
    at: Any = None,
    bandwidth: Any = None,
    kernel: str = "gaussian",
    method: str = "simultaneous",
    along: str | int | None = None,
    clusters: Any = None,
    strata: Any = None,
    x_space: Any = None,
    y_space: Any = None,
    z_space: Any = None,
) -> CorrelationBand:
    """Bound the squared local distance correlation at all locations at once.

    Parameters
    ----------
    x, y, z, at, bandwidth, kernel, along, strata, x_space, y_space, z_space
        As in `local_distance_correlation`.
    clusters : array_like, shape (n,), optional
        Labels of dependent rows, such as subjects, of which there must be at least 8. The variance
        is then estimated from whole clusters.
    key : int or JAX key
    level : float
        The probability that the band holds the whole curve.
    n_resamples : int
    method : {"simultaneous", "quantile"}
        The default surrounds the bias-corrected estimate. It is built on Fisher's scale from the
        infinitesimal jackknife and the simulated maximum over locations, and is widened for the
        bias that smoothing and trends in `z` could add.

        ``"quantile"`` is the published band, for reproducing it: the plug-in estimate, with
        quantiles of a local bootstrap of whole rows, and Scott's bandwidth by default. It keeps
        the plug-in's bias, so it does not cover a true correlation near 0.

    Returns
    -------
    CorrelationBand

    Examples
    --------
    >>> import numpy as np
    >>> x, noise, z = np.random.default_rng(0).normal(size=(3, 300))
    >>> y = np.where(z > 0, x + noise / 2, noise)
    >>> band = local_correlation_band(x, y, z, key=0, at=[-1, 1])
    >>> (band.lower > 0).tolist()
    [False, True]
    """
    is_published = as_option(method, "method", ("simultaneous", "quantile")) == "quantile"
    key, level = as_key(key), as_level(level)
    n_resamples = as_count(n_resamples, "n_resamples", at_least=math.ceil(0.999 / (1 - level)) - 1)
    if is_tracing():
        raise TypeError(
            "local_correlation_band requires concrete arrays and cannot run under jax.jit, "
            "jax.vmap or jax.grad. Call it outside them."
        )
    if is_published and not (clusters is None and strata is None):
        raise ValueError(
            "method='quantile' resamples independent rows, and takes no clusters or strata. "
            "Use the default method."
        )
    bandwidth = "scott" if is_published and bandwidth is None else bandwidth
    design = {"along": along, "clusters": clusters, "strata": strata}
    spaces = x_space, y_space, z_space
    data = ConditionalData(
        (x, y, z), spaces, at, bandwidth, kernel, **design, product_kernel=is_published
    )
    if not len(data.at):
        raise ValueError("at is empty, and a band needs a location. Leave it out for a grid.")
    require_resample_memory(n_resamples, 64 * len(data.at))
    compute_limits = _compute_quantile_limits if is_published else _compute_simultaneous_limits
    limits, fields = compute_limits(data, key, level, n_resamples), Located.collect_fields(data)
    fields["is_balanced"] &= not is_published
    return CorrelationBand(
        **fields,
        estimate=np.clip(limits.estimate, 0, 1).astype(data.dtype),
        lower=np.where(fields["supported"], limits.lower, 0).astype(data.dtype),
        upper=np.where(fields["supported"], limits.upper, 1).astype(data.dtype),
        level=level,
        method=method,
        rank=limits.rank,
    )


def _compute_simultaneous_limits(
    data: ConditionalData, key: Array, level: float, n_resamples: int
) -> _Limits:
    """Invert the law that ``R + v`` is the square of a normal variable with variance ``v``.

    That is how the corrected squared correlation R behaves from independence, where it is a
    centred chi-squared, to strong dependence, where Fisher's transformation fixes its variance.
    """
    w, size, supported = data.balanced_weights
    fit = data.fit_locally(w, with_influence=True)
    squared = np.asarray(fit.estimates.corrected_correlation_squared)
    positive = np.clip(squared, 0, _MAX_SQUARED_CORRELATION)
    variance = (fit.influence * sum_within_clusters(fit.influence, data.clusters)).sum(axis=0)
    variance, unit_count = np.maximum(variance, 0) / (1 - positive) ** 2, size
    if data.clusters is not None:
        unit_count = count_effective_clusters(w, data.clusters)
        variance = variance * unit_count / np.maximum(unit_count - calibration.BAND_CLUSTER_DF, 1)
        share = math.prod(_estimate_cluster_correlation(d, data.design) for d in data.distances)
        size = 1 / (share / unit_count + (1 - share) / size)
    v = variance / (4 * (positive + 1 / size))
    v = np.minimum(np.maximum(v, calibration.MIN_BAND_VARIANCE / size), 1)
    # Student's quantile allows for the noise in v.
    maximum = _simulate_maximum(key, w * supported, level, n_resamples)
    half_width = np.sqrt(v) * _convert_to_student(maximum, np.maximum(unit_count, 4))

    def transform(squares: Array) -> np.ndarray:
        shifted = squares + v * (1 - np.maximum(squares, 0))
        return np.arctanh(np.sqrt(np.clip(shifted, 0, _MAX_SQUARED_CORRELATION)))

    # Smoothing moves the estimate in the direction in which doubling the bandwidth moves it.
    smoother = data.fit_locally(data.compute_weights(2.0)[1].values).estimates
    center = transform(squared)
    change = center - transform(smoother.corrected_correlation_squared)
    bias = calibration.SMOOTHING_BIAS_SHARE * np.stack([-change, change])
    factors = np.array(calibration.TREND_BIAS_FACTORS)[:, None]
    trend = np.arcsinh(factors * data.estimate_trend_correlation())
    trend = trend - calibration.TREND_BIAS_SLACK * np.sqrt(v)
    below, above = half_width + np.maximum(bias, 0) + np.maximum(trend, 0)
    lower, upper = np.tanh([np.maximum(center - below, 0), center + above]) ** 2
    return _Limits(squared, np.minimum(lower, positive), np.maximum(upper, squared), fit.rank)


def _estimate_cluster_correlation(sample: Distances, design: Design) -> float:
    """Return the intraclass correlation that mean distances within and between clusters imply."""
    clusters = design.clusters[design.order]
    starts = np.flatnonzero(clusters[1:] == clusters[:-1])
    starts = starts[:: 1 + len(starts) // _CLUSTER_PAIR_COUNT]
    is_between = clusters[starts, None] != clusters[starts]
    if not is_between.any():
        return 1.0
    D = np.asarray(read_block(sample, design.order[starts], design.order[starts + 1]))
    within, between = np.diag(D).mean(), D[is_between].mean()
    return 1 - (within / between) ** 2 if between > within else 0.0


def _convert_to_student(quantile: float, df: np.ndarray) -> np.ndarray:
    """Approximate Student's quantile from the normal one, which saves importing SciPy."""
    return np.sqrt(df * np.expm1(quantile**2 * (df - 1.5) / (df - 1) ** 2))


def _simulate_maximum(key: Array, w: np.ndarray, level: float, n_resamples: int) -> float:
    """Return a quantile of the largest of normal variables that are correlated as `w` is."""
    unit = w / np.maximum(np.linalg.norm(w, axis=0), np.finfo(w.dtype).tiny)
    values, vectors = np.linalg.eigh(unit.T @ unit)
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    radii, angles = np.asarray(draw_uniform(key, (2, n_resamples, len(root))))
    normals = np.sqrt(-2 * np.log1p(-radii)) * np.cos(2 * np.pi * angles)  # Box-Muller
    maxima = abs(normals @ root).max(axis=1)
    return float(np.sort(maxima)[math.ceil(level * (n_resamples - 1))])


def _compute_quantile_limits(
    data: ConditionalData, key: Array, level: float, n_resamples: int
) -> _Limits:
    """Redraw whole rows, which multiplies each row's weight by the times it was drawn."""
    n, w = data.n, data.weights.values
    require_memory(
        8 * n * (10 * n + 8 * n_resamples),
        f"The local bootstrap of {n:,} rows with {n_resamples:,} resamples",
        "Use the default method, whose memory grows only with n, or fewer resamples.",
    )
    neighbors = np.asarray(compute_kernel_weights(data.centers, data.centers)[0].values)
    draws = np.asarray(draw_local_bootstrap(key, neighbors, data.order, n_resamples))

    def estimate_batch(draws: np.ndarray) -> np.ndarray:
        counts = np.stack([np.bincount(rows, minlength=n) for rows in draws], axis=1)
        weights = (counts[:, :, None] * w[:, None]).reshape(n, -1)
        weights = weights / np.maximum(weights.sum(axis=0), np.finfo(w.dtype).tiny)
        return estimate_dependence(*data.distances, weights).correlation.reshape(len(draws), -1)

    size = min(n_resamples, max(1, _WEIGHTS_PER_BATCH // w.size))
    squares = map_batches(estimate_batch, draws, size, "Resampling") ** 2
    limits = np.quantile(squares, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return _Limits(estimate_dependence(*data.distances, w).correlation ** 2, *limits)
