"""Resampling of curves at equal steps of arc length."""

from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_traced, xp
from geojax._core.inputs import as_count, as_floats, format_subscript
from geojax._core.jobs import require_memory
from geojax._core.precision import precise
from geojax._numerics.elementary import compute_norm


@precise
def resample_curve(points: Any, point_count: int, *, closed: bool = False) -> Array:
    """Return points at equal steps of arc length along the polyline through `points`.

    Parameters
    ----------
    points : array_like, shape (..., m, 2) or (..., m, 3)
        One curve, or a stack of them. A list of curves may differ in their numbers of points.
    point_count : int
        At least 2. Static under jit.
    closed : bool
        Join the last point to the first, which is returned once. An open curve keeps both ends.
        Static under jit.

    Returns
    -------
    array, shape (..., point_count, 2) or (..., point_count, 3)

    Examples
    --------
    >>> resample_curve([[0, 0], [3, 0], [3, 1]], 3).tolist()
    [[0.0, 0.0], [2.0, 0.0], [3.0, 1.0]]
    """
    point_count = as_count(point_count, "point_count", at_least=2)
    if not isinstance(points, list | tuple) or not points or np.ndim(points[0]) != 2:
        return _resample_checked(points, "points", point_count, bool(closed))
    curves = [
        _resample_checked(curve, f"points[{i}]", point_count, bool(closed))
        for i, curve in enumerate(points)
    ]
    for i, curve in enumerate(curves):
        if curve.shape != curves[0].shape:
            raise ValueError(f"points[{i}] and points[0] differ in their number of coordinates.")
    return xp.stack(curves)


def _resample_checked(points: Any, name: str, point_count: int, closed: bool) -> Array:
    points = as_floats(points, name)
    if points.ndim < 2 or points.shape[-1] not in (2, 3) or points.shape[-2] < 2 or not points.size:
        raise ValueError(
            f"{name} has shape {points.shape}, but a curve needs (..., m, 2) or (..., m, 3) with "
            "m at least 2."
        )
    if not is_traced(points):
        is_constant = np.asarray(points == points[..., :1, :]).all(axis=(-2, -1))
        for index in np.argwhere(is_constant)[:1]:
            raise ValueError(
                f"All points of {format_subscript(name, index)} coincide, so that curve has no "
                "length. Remove it."
            )
    n_bytes = 32 * points[..., 0, :].size * point_count
    require_memory(n_bytes, f"Resampling to {point_count:,} points", "Lower point_count.")
    curves = _interpolate_curves(points.reshape(-1, *points.shape[-2:]), point_count, closed)
    return curves.reshape(*points.shape[:-2], point_count, -1)


@backend.jit(static_argnums=(1, 2), compile_seconds=3)
def _interpolate_curves(curves: Array, point_count: int, closed: bool) -> Array:
    curves = xp.concatenate([curves, curves[:, :1]], axis=1) if closed else curves
    lengths = xp.pad(compute_norm(xp.diff(curves, axis=1)).cumsum(axis=1), ((0, 0), (1, 0)))
    fractions = xp.linspace(0, 1, point_count, endpoint=not closed, dtype=curves.dtype)

    def interpolate(knots: Array, vertices: Array) -> Array:
        return xp.stack([xp.interp(fractions, knots, column) for column in vertices.T], axis=1)

    return backend.vmap(interpolate)(lengths / lengths[:, -1:], curves).astype(curves.dtype)
