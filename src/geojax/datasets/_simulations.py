"""The eight simulations of Pan, Wang, Wen, Styner and Zhu (2017)."""

import math
from typing import Any

from geojax._core import backend
from geojax._core.backend import Array, xp
from geojax._core.inputs import as_count, as_option
from geojax._core.precision import precise
from geojax._core.random import as_key, draw_normal, draw_uniform, split_key
from geojax.datasets._von_mises_fisher import draw_von_mises_fisher, require_sample_memory

SIMULATIONS = ("I.1", "I.2", "I.3", "I.4", "II.1", "II.2", "II.3", "II.4")

_ANGLE_NOISE = 0.2
_COORDINATE_COUNT = 10
_CONCENTRATION = 15.0


@precise
def simulate(name: str, n: int = 300, *, key: Any) -> tuple[Array, Array, Array]:
    """Draw two samples of directions and a covariate, as in Pan et al. (2017).

    In simulation I the directions have 3 coordinates and come from noisy angles; in II they have
    10 and come from von Mises-Fisher distributions. The manual says how the published
    description is read where it is ambiguous.

    ====  ==========================================================
    .1    x, y and z are independent
    .2    x and y both follow z, and are independent given z
    .3    x and y are dependent given z
    .4    independent given z where z < 0, and dependent where z > 0
    ====  ==========================================================

    Parameters
    ----------
    name : {"I.1", "I.2", "I.3", "I.4", "II.1", "II.2", "II.3", "II.4"}
    n : int
    key : int or JAX key

    Returns
    -------
    x, y : array, shape (n, 3) or (n, 10)
    z : array, shape (n,)

    References
    ----------
    Pan, Wang, Wen, Styner and Zhu (2017). Conditional local distance correlation for
    manifold-valued data. PMC5606211.

    Examples
    --------
    >>> x, y, z = simulate("II.4", 300, key=0)
    >>> x.shape, int((z > 0).sum())
    ((300, 10), 150)
    """
    family, case = as_option(name, "name", SIMULATIONS).split(".")
    draw = _draw_from_angles if family == "I" else _draw_from_von_mises_fisher
    n = as_count(n, "n")
    require_sample_memory(n, 3 if family == "I" else 2 * _COORDINATE_COUNT)
    return draw(as_key(key), int(case), n)


def _draw_between(key: Array, shape: tuple[int, ...], low: float, high: float) -> Array:
    return draw_uniform(key, shape) * (high - low) + low


def _draw_signed_halves(key: Array, n: int, bound: float) -> Array:
    """Draw the first half of z below 0 and the rest above."""
    return bound * xp.where(xp.arange(n) < n // 2, -1, 1) * (1 - draw_uniform(key, (n,)))


def _convert_spherical(azimuth: Array, polar: Array) -> Array:
    radius = xp.sin(polar)
    return xp.stack([radius * xp.cos(azimuth), radius * xp.sin(azimuth), xp.cos(polar)], axis=1)


@backend.jit(static_argnums=(1, 2))
def _draw_from_angles(key: Array, case: int, n: int) -> tuple[Array, Array, Array]:
    z_key, angle_key, noise_key = split_key(key, 3)
    if case == 4:
        z = _draw_signed_halves(z_key, n, math.pi - 0.5)
    else:
        z = _draw_between(z_key, (n,), math.pi / 5, 4 * math.pi / 5)
    azimuth, polar = _draw_between(angle_key, (2, 2, n), -math.pi, math.pi)
    noise = _ANGLE_NOISE * draw_normal(noise_key, (3, n))
    if case > 1:
        polar = z + noise[:2]
    is_dependent = (z > 0) & (case > 2)
    y_azimuth = xp.where(is_dependent, azimuth[0] + noise[2], azimuth[1])
    return _convert_spherical(azimuth[0], polar[0]), _convert_spherical(y_azimuth, polar[1]), z


def _normalize_vectors(x: Array) -> Array:
    return x / xp.linalg.norm(x, axis=-1, keepdims=True)


@backend.jit(static_argnums=(1, 2))
def _draw_from_von_mises_fisher(key: Array, case: int, n: int) -> tuple[Array, Array, Array]:
    z_key, mean_key, point_key, sign_key = split_key(key, 4)
    means = _normalize_vectors(draw_normal(mean_key, (2, _COORDINATE_COUNT)))
    points = draw_von_mises_fisher(point_key, xp.repeat(means, n, axis=0), _CONCENTRATION, 2 * n)
    x, y = points[:n], points[n:]
    if case == 2:
        z = _draw_between(z_key, (n,), -1, 1)
        signs = xp.where(draw_uniform(sign_key, (_COORDINATE_COUNT,)) < 0.5, 1, -1)
        shift = 7 / 24 * signs * z[:, None]
        return _normalize_vectors(x + shift), _normalize_vectors(y + shift), z
    z = _draw_signed_halves(z_key, n, 5.0) if case == 4 else 0.5 * draw_normal(z_key, (n,))
    # Two reflections make the rotation that takes one mean to the other in their plane.
    rotated = x
    for normal in (_normalize_vectors(means.sum(axis=0)), means[1]):
        rotated = rotated - 2 * xp.outer(rotated @ normal, normal)
    is_dependent = (case == 3) | ((case == 4) & (z > 0))
    return x, xp.where(is_dependent[:, None], rotated, y), z
