"""Procrustes superimposition, and the size that it removes."""

from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_traced, stop_gradient, xp
from geojax._core.inputs import as_floats, require_common_length
from geojax._core.precision import precise
from geojax.geometry._base.operation import require_points
from geojax.geometry._shapes.kendall import KendallShape
from geojax.geometry._shapes.preshapes import (
    center_landmarks,
    compute_frobenius_product,
    to_preshape,
)


def _as_landmarks(X: Any, name: str) -> Array:
    X = as_floats(X, name)
    if X.ndim < 2 or X.shape[-1] not in (2, 3):
        raise ValueError(
            f"{name} has shape {X.shape}, but landmarks need (..., k, 2) or (..., k, 3): the "
            "specimens first, then the landmarks, then their coordinates."
        )
    return X


@precise
def centroid_size(X: Any) -> Array:
    """Return the root of the summed squared distances from landmarks to their centroid.

    Parameters
    ----------
    X : array_like, shape (..., k, 2) or (..., k, 3)

    Returns
    -------
    array, shape (...)

    Examples
    --------
    >>> round(float(centroid_size([[1, 1], [1, -1], [-1, 1], [-1, -1]])), 4)
    2.8284
    """
    return _compute_centroid_size(_as_landmarks(X, "X"))


@backend.jit
def _compute_centroid_size(X: Array) -> Array:
    # Unlike a sum of squares, this product neither overflows nor underflows.
    sizes = compute_frobenius_product(
        center_landmarks(X), xp.nan_to_num(stop_gradient(to_preshape(X)))
    )
    return sizes[..., 0, 0]


@precise
def align_landmarks(X: Any, reference: Any = None, *, keep_size: bool = False) -> Array:
    """Superimpose specimens: centre them, scale them to unit size and rotate them to a reference.

    Nothing is reflected. The statistics of `KendallShape` take raw landmarks, so this is for
    plots and for export.

    Parameters
    ----------
    X : array_like, shape (n, k, 2) or (n, k, 3)
        With a `reference`, any leading axes.
    reference : array_like, shape (k, 2) or (k, 3), optional
        By default the Fréchet mean shape, turned to face the first specimen.
    keep_size : bool
        Leave each specimen its centroid size. Static under jit.

    Returns
    -------
    array, of the shape of X

    Examples
    --------
    >>> triangle = [[0, 0], [2, 0], [1, 3]]
    >>> turned = [[5, 5], [5, 9], [-1, 7]]
    >>> aligned = align_landmarks([triangle, turned], keep_size=True)
    >>> (aligned[1].round(6) + 0).tolist()
    [[-2.0, -2.0], [2.0, -2.0], [0.0, 4.0]]
    """
    X = _as_landmarks(X, "X")
    M = KendallShape(X.shape[-2:])
    require_points(M, X, "X")
    if reference is None:
        if X.ndim != 3:
            raise ValueError(f"X has shape {X.shape}. Pass (n, k, {X.shape[-1]}), or a reference.")
        n = require_common_length({"X": X})
        reference, converged = _compute_mean_shape(M, X, np.full(n, 1 / n, X.dtype))
        if not is_traced(converged) and not converged:
            raise RuntimeError("The mean shape did not converge. Pass a reference to align to.")
    else:
        reference = _as_landmarks(reference, "reference")
        if reference.shape != M.shape:
            raise ValueError(f"reference has shape {reference.shape}, but X needs {M.shape}.")
        require_points(M, reference, "reference")
    return _superimpose(M, X, reference, bool(keep_size))


@backend.jit(compile_seconds=3)
def _compute_mean_shape(M: KendallShape, X: Array, weights: Array) -> tuple[Array, Array]:
    mean, _, converged, _ = M.find_mean(X, weights)
    return _superimpose(M, mean, X[0], False), converged


@backend.jit(static_argnums=3)
def _superimpose(M: KendallShape, X: Array, reference: Array, keep_size: bool) -> Array:
    aligned = M._align_pair(reference.astype(X.dtype), X)[1].reshape(X.shape)
    return aligned * _compute_centroid_size(X)[..., None, None] if keep_size else aligned
