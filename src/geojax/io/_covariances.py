"""Covariance matrices from time series."""

import math
from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_traced, matmul, xp
from geojax._core.inputs import as_option, format_subscript, require_finite
from geojax._core.jobs import require_memory, track_progress
from geojax._core.precision import precise
from geojax._numerics.elementary import get_epsilon
from geojax._numerics.linalg.factorizations import get_diagonal
from geojax.io._channels import as_channels_by_times
from geojax.io._missing import warn_caller
from geojax.io._shrinkage import as_shrinkage, compute_target_variances, shrink_matrices
from geojax.io._tables import split_columns

_RULES = ("auto", "ledoit-wolf", "oas")
_CACHE_BLOCK_ELEMENTS = 2**17


@precise
def covariances(series: Any, *, shrinkage: Any = "auto", time_axis: int | None = None) -> Array:
    """Estimate the covariance between the channels of each time series.

    With ``S`` the covariance about the channel means, divided by the number of times ``n``, the
    estimate is ``(1 - a) S + a T``. Shrinkage ``a > 0`` makes it positive definite even with an
    average reference or fewer times than channels.

    Parameters
    ----------
    series : array_like of shape (..., d, n), data frame, or list of either
        A data frame has a column per channel and no others: a time, an index or an identifier is
        an error. The series in a list may differ in length.
    shrinkage : {"auto", "ledoit-wolf", "oas"} or float in [0, 1]
        ``"auto"`` does not depend on the channels' units. It takes ``T = diag(S)``, and for ``a``
        Ledoit and Wolf's value for the standardised channels, but at most ``d / (n + d)``.
        The others take ``T = tr(S) I / d`` as scikit-learn and pyRiemann do, which needs channels
        of similar variance; a number is ``a``, so 0 gives ``S``. A rule is static under jit.
    time_axis : {-1, -2}, optional
        By default time is last, and an array with more channels than times is refused as probably
        transposed.

    Returns
    -------
    array, shape (..., d, d)

    References
    ----------
    Ledoit and Wolf (2004), Journal of Multivariate Analysis 88. Chen, Wiesel, Eldar and Hero
    (2010), IEEE Transactions on Signal Processing 58.

    Examples
    --------
    >>> trials = np.random.default_rng(0).normal(size=(20, 8, 250))
    >>> covariances(trials).shape
    (20, 8, 8)
    """
    rule = as_option(shrinkage, "shrinkage", _RULES) if isinstance(shrinkage, str) else None
    amount = 0.0 if rule else as_shrinkage(shrinkage)
    if time_axis not in (None, -1, -2):
        raise ValueError(f"time_axis must be -1 or -2, not {time_axis!r}.")
    is_list = isinstance(series, list | tuple) and any(
        isinstance(x, dict) or len(getattr(x, "shape", ())) == 2 for x in series
    )
    if not is_list:
        x = as_channels_by_times(series, "series", time_axis)
        return _estimate_and_validate(x, "series", amount, rule)
    parts = [as_channels_by_times(x, f"series[{i}]", time_axis) for i, x in enumerate(series)]
    channels = [
        list(split_columns(x) or ()) or part.shape[:-1]
        for x, part in zip(series, parts, strict=True)
    ]
    for i, found in enumerate(channels):
        if found != channels[0]:
            raise ValueError(
                f"series[{i}] has channels {found}, and series[0] has {channels[0]}. Give every "
                "series the same channels in the same order, and check time_axis."
            )
    return xp.stack(
        [_estimate_and_validate(x, f"series[{i}]", amount, rule) for i, x in enumerate(parts)]
    )


def _estimate_and_validate(x: Array, name: str, amount: Array, rule: str | None) -> Array:
    *batch, d, n = x.shape
    require_memory(
        3 * x.dtype.itemsize * math.prod(batch) * d * d,
        f"Covariances of {d:,} channels",
        "Check time_axis, or pass fewer series at a time.",
    )
    if isinstance(x, np.ndarray) and not backend.is_tracing():
        # BLAS has a symmetric product and XLA has none, so compiling gains nothing here.
        flat, step = x.reshape(-1, d, n), max(1, _CACHE_BLOCK_ELEMENTS // (d * n))
        starts = track_progress(range(0, len(flat), step), "Estimating covariances")
        with np.errstate(all="ignore"):
            blocks = [_estimate_covariances(flat[i : i + step], amount, rule) for i in starts]
        estimates, variances = (np.concatenate(part) for part in zip(*blocks, strict=True))
        estimates = estimates.reshape(*batch, d, d)
    else:
        estimates, variances = _estimate_on_device(x, amount, rule)
    if not is_traced(variances):
        _require_variance(x, np.asarray(variances).reshape(*batch, d), name, rule)
    return estimates


def _require_variance(x: Array, variances: np.ndarray, name: str, rule: str | None) -> None:
    is_invalid = ~(np.isfinite(variances).all(axis=-1) & variances.any(axis=-1))
    if is_invalid.any():
        require_finite(x, name)
        raise ValueError(
            f"{format_subscript(name, np.argwhere(is_invalid)[0])} is constant in every channel, "
            f"or too extreme for {x.dtype} to hold its covariance. Remove or rescale that series."
        )
    if rule == "auto" and not variances.all():
        *index, channel = np.argwhere(variances == 0)[0]
        warn_caller(
            f"Channel {channel} of {format_subscript(name, index)} is constant, so shrinkage alone "
            "sets its variance, and that value will dominate distances. Drop the channel."
        )


def _estimate_covariances(x: Array, amount: Array, rule: str | None) -> tuple[Array, Array]:
    """Return the shrunk covariances, and the variances before shrinkage."""
    d, n = x.shape[-2:]
    centered = x - x[..., :1]  # makes a constant channel exactly zero
    centered -= centered.mean(axis=-1, keepdims=True)
    sample = matmul(centered, centered.mT) / n
    target = "diagonal" if rule == "auto" else "identity"
    if rule is not None:
        amount = _estimate_shrinkage(centered, sample, rule, target)
    if rule == "auto":
        # The upper bound is the weight of d prior observations. Without it, a strong correlation
        # among many weak ones is pulled far towards zero.
        amount = xp.clip(amount, get_epsilon(x) ** 0.5, d / (n + d))
    return shrink_matrices(sample, amount, target), get_diagonal(sample)


def _estimate_shrinkage(centered: Array, sample: Array, rule: str, target: str) -> Array:
    """Return the ratio of the sampling error to the squared distance from the target.

    On NumPy this overwrites `centered`, since a temporary of that size doubles the time.
    """
    d, n = centered.shape[-2:]
    # In units of the target's variances, fourth powers cannot underflow.
    precisions = 1 / compute_target_variances(sample, target)[..., None, :]
    scales = xp.sqrt(precisions)
    residual = sample * scales * scales.mT - xp.eye(d, dtype=sample.dtype)
    distance = xp.einsum("...ij,...ij->...", residual, residual)[..., None, None]
    squared_norm = distance + d
    if rule == "oas":
        error = (squared_norm + d * d) / (n + 1)
    else:
        centered *= centered
        norms = matmul(precisions * xp.ones(d, sample.dtype), centered)
        error = xp.maximum((norms**2).mean(axis=-1, keepdims=True) - squared_norm, 0) / n
    is_partial = error < distance
    return xp.where(is_partial, error / xp.where(is_partial, distance, 1), 1)


_estimate_on_device = backend.jit(_estimate_covariances, static_argnums=2)
