"""Shrinkage, which makes singular matrices positive definite."""

from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_traced, xp
from geojax._core.inputs import as_floats, as_option, format_subscript
from geojax._core.precision import precise
from geojax._numerics.linalg.factorizations import congruence, get_diagonal, symmetrize
from geojax._numerics.linalg.symmetric import compose_eigendecomposition
from geojax.geometry import SPDLogEuclidean
from geojax.io._triangles import as_symmetric

# Tensors in one unit stay below this; beyond it, 1% shrinkage changes a variance by about 10%.
_MAX_COMMON_UNIT_VARIANCE_RATIO = 20


def compute_target_variances(matrices: Array, target: str) -> Array:
    """Return the diagonal of the shrinkage target, shape (..., d), or (..., 1) if constant.

    A variable without variance has no unit of its own, so it takes the mean of all variances.
    """
    variances = get_diagonal(matrices)
    if target == "identity":
        return variances.mean(axis=-1, keepdims=True)
    return xp.where(variances > 0, variances, xp.maximum(variances, 0).mean(-1, keepdims=True))


def shrink_matrices(matrices: Array, amount: Array, target: str) -> Array:
    """Return (1 - amount) * matrices + amount * target."""
    amount, variances = (
        xp.asarray(amount, matrices.dtype),
        compute_target_variances(matrices, target),
    )
    identity = xp.eye(matrices.shape[-1], dtype=matrices.dtype)
    return (1 - amount) / 2 * (matrices + matrices.mT) + amount * variances[..., None] * identity


def as_shrinkage(value: Any) -> Array:
    """Convert an amount of shrinkage."""
    if value is None or isinstance(value, bool | str):
        raise TypeError(f"shrinkage must be a number from 0 (none) to 1, not {value!r}.")
    amount = as_floats(value, "shrinkage")
    if amount.ndim or not (is_traced(amount) or 0 <= amount <= 1):
        raise ValueError(f"shrinkage must be one number from 0 to 1, not {value!r}.")
    return amount


@precise
def regularize(
    matrices: Any, shrinkage: Any = 0.01, *, clip: bool = False, target: str | None = None
) -> Array:
    """Make singular matrices positive definite by shrinkage.

    Each matrix ``S`` becomes ``(1 - a) S + a T``. Apply it to the whole sample, not only to the
    singular matrices, so that they stay comparable.

    Parameters
    ----------
    matrices : array_like, shape (..., d, d)
        Symmetric.
    shrinkage : float in [0, 1]
        The weight ``a``. Distances between singular matrices depend on it, so report it.
    clip : bool
        First set negative eigenvalues to zero, as noisy diffusion tensors and correlations from
        incomplete data need. Static under jit.
    target : {"diagonal", "identity"}, optional
        ``"diagonal"`` takes ``T = diag(S)``: it keeps the variances, and commutes with a change of
        any variable's unit. A variance of zero counts as the mean variance. ``"identity"`` takes
        ``T = tr(S) I / d``: it keeps the eigenvectors and commutes with rotations, as tensors
        need. The default is ``"diagonal"``, or with `clip` ``"identity"``, where variances that
        differ more than 20-fold need it stated. Static under jit.

    Returns
    -------
    array, shape (..., d, d)

    Raises
    ------
    ValueError
        If a result is still not positive definite.

    Examples
    --------
    >>> regularize([[1, 10], [10, 100]], 0.25).tolist()
    [[1.0, 7.5], [7.5, 100.0]]
    """
    matrices = as_symmetric(matrices, "matrices")
    if target is None:
        target = "identity" if clip else "diagonal"
        if clip and not is_traced(matrices):
            _require_common_unit(np.asarray(matrices))
    as_option(target, "target", ("diagonal", "identity"))
    result, is_definite = _regularize_matrices(
        matrices, as_shrinkage(shrinkage), bool(clip), target
    )
    if not is_traced(is_definite) and not np.all(is_definite):
        index = np.argwhere(~np.asarray(is_definite))[0]
        low, high = np.linalg.eigvalsh(np.asarray(matrices)[tuple(index)])[[0, -1]]
        remedy = "Raise shrinkage" + ("." if clip else ", or pass clip=True if some are negative.")
        raise ValueError(
            f"{format_subscript('matrices', index)} has eigenvalues from {low:.3g} to {high:.3g}, "
            f"and shrinkage={shrinkage} does not make it positive definite. "
            + (remedy if high > 0 else "Remove it.")
        )
    return result


def _require_common_unit(matrices: np.ndarray) -> None:
    variances = np.abs(get_diagonal(matrices)).reshape(-1, matrices.shape[-1]).sum(axis=0)
    variances = variances[variances > 0]
    if variances.size and variances.max() > _MAX_COMMON_UNIT_VARIANCE_RATIO * variances.min():
        raise ValueError(
            f"The variances of matrices differ {variances.max() / variances.min():.3g}-fold, so "
            "clipping depends on their units. Pass target='diagonal' for covariances of different "
            "quantities, or target='identity' for tensors."
        )


@backend.jit(static_argnums=(2, 3))
def _regularize_matrices(
    matrices: Array, amount: Array, clip: bool, target: str
) -> tuple[Array, Array]:
    if clip and target == "identity":
        matrices = matrices - _compute_negative_part(matrices)
    elif clip:
        scales = xp.sqrt(compute_target_variances(matrices, target))
        scales = xp.where(scales > 0, scales, 1)
        correlations = matrices / scales[..., None] / scales[..., None, :]
        correlations = correlations - _compute_negative_part(correlations)
        scales = scales / xp.sqrt(xp.maximum(get_diagonal(correlations), 1))
        matrices = correlations * scales[..., None] * scales[..., None, :]
    result = shrink_matrices(matrices, amount, target)
    return result, SPDLogEuclidean(result.shape[-1]).belongs(result)


@backend.custom_jvp
def _compute_negative_part(matrices: Array) -> Array:
    values, vectors = xp.linalg.eigh(matrices)
    return compose_eigendecomposition(xp.minimum(values, 0), vectors)


@_compute_negative_part.defjvp
def _differentiate_negative_part(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Use divided differences, which unlike eigenvectors are finite at repeated eigenvalues."""
    values, vectors = xp.linalg.eigh(primals[0])
    a, b = values[..., :, None], values[..., None, :]
    slopes = (xp.minimum(a, 0) - xp.minimum(b, 0)) / xp.where(a == b, 1, a - b)
    change = xp.where(a == b, a < 0, slopes) * congruence(vectors.mT, symmetrize(tangents[0]))
    return _compute_negative_part(*primals), congruence(vectors, change)
