"""Principal component analysis of tangent coordinates, with reproducible signs."""

import functools
from typing import Any, NamedTuple

from geojax._core import backend
from geojax._core.backend import Array, matmul, xp
from geojax._numerics.elementary import get_epsilon
from geojax.geometry import Manifold
from geojax.learning._common.models import choose_unit
from geojax.learning._location.spread import compute_distortion


class TangentMoments(NamedTuple):
    """The logarithms of a sample in multiples of `unit`, and the smaller of their Gram matrices."""

    tangents: Array
    unit: Array
    products: Array
    distortion: Array


def _center_rows(tangents: Array) -> Array:
    shifted = tangents - tangents[0]  # equal samples then give exactly zero
    return shifted - shifted.mean(axis=0)


@backend.jit(compile_seconds=2)
def compute_tangent_moments(M: Manifold, mean: Array, X: Array) -> TangentMoments:
    """Map a checked sample to the tangent space at `mean`."""
    tangents = M.log_coordinates(mean, X)
    unit = choose_unit(tangents)
    C = _center_rows(tangents / unit)
    products = matmul(C, C.T) if len(X) < M.dim else matmul(C.T, C)
    return TangentMoments(tangents / unit, unit, products, compute_distortion(M, X, tangents))


@backend.jit(static_argnums=3, compile_seconds=5)
def compute_principal_axes(
    M: Manifold, mean: Array, moments: TangentMoments, count: int
) -> tuple[Array, Array, Array, Array]:
    """Return `count` components, the scores, their variances, and their shares of the total."""
    tangents, unit, products, _ = moments
    values, axes = _compute_leading_eigenpairs(products, count)
    if len(tangents) < M.dim:
        # QR normalises the axes, and supplies orthogonal ones where the variance is zero.
        axes = xp.linalg.qr(matmul(_center_rows(tangents).T, axes)).Q
    components, scores = M.from_coordinates(mean, axes.T), matmul(tangents, axes)
    signs = _choose_signs(components, scores)
    values, total = xp.maximum(values, 0), xp.trace(products)
    variances = values / (len(tangents) - 1) * unit * unit
    shares = values / xp.where(total > 0, total, 1)
    return (components.T * signs).T, scores * (signs * unit), variances, shares


def _choose_signs(components: Array, scores: Array) -> Array:
    """Skew the scores to the right; if they are symmetric, make the largest loading positive."""
    tolerance = get_epsilon(scores) ** 0.5
    scaled = scores / xp.abs(scores).max(axis=0)
    cubes = scaled * scaled * scaled
    skewness = cubes.sum(axis=0)
    loadings = components.reshape(len(components), -1)
    is_largest = xp.abs(loadings) >= (1 - tolerance) * xp.abs(loadings).max(axis=1, keepdims=True)
    loading = xp.take_along_axis(loadings, is_largest.argmax(axis=1)[:, None], axis=1)[:, 0]
    is_skewed = xp.abs(skewness) > tolerance * xp.abs(cubes).sum(axis=0)
    return xp.where(xp.where(is_skewed, skewness, loading) < 0, -1, 1).astype(scores.dtype)


@functools.partial(backend.custom_jvp, nondiff_argnums=(1,))
def _compute_leading_eigenpairs(S: Array, count: int) -> tuple[Array, Array]:
    """Return the largest eigenvalues and their vectors, differentiable even if others are tied."""
    values, vectors = xp.linalg.eigh(S)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


@_compute_leading_eigenpairs.defjvp
def _differentiate_leading_eigenpairs(count: int, primals: Any, tangents: Any) -> Any:
    values, vectors = _compute_leading_eigenpairs(primals[0], len(primals[0]))
    change = matmul(vectors.T, matmul(tangents[0], vectors[:, :count]))
    gaps = values[:count] - values[:, None]
    is_tied = gaps == 0
    rotation = change * xp.where(is_tied, 0, 1 / xp.where(is_tied, 1, gaps))
    return (values[:count], vectors[:, :count]), (xp.diagonal(change), matmul(vectors, rotation))
