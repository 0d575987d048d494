"""Small numerical tools, and elementary functions whose derivatives survive singular points."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_tracing, stop_gradient, xp


def get_epsilon(x: Array) -> float:
    """Return the machine epsilon of `x`, which is float32 or float64."""
    return 2.0**-52 if x.dtype.itemsize == 8 else 2.0**-23


def safe_sqrt(x: Array) -> Array:
    """Return the square root, with value and derivative 0 wherever x <= 0."""
    if not is_tracing():
        return np.sqrt(np.maximum(x, 0))
    vanishes = x <= 0
    return xp.where(vanishes, 0, xp.sqrt(xp.where(vanishes, 1, x)))


def dot(u: Array, v: Array) -> Array:
    """Return inner products along the last axis, which is kept with length 1."""
    if not is_tracing():
        return np.einsum("...i,...i->...", u, v)[..., None]
    if u.shape[-1] > 4:
        return xp.sum(u * v, axis=-1, keepdims=True)
    return sum(u[..., i : i + 1] * v[..., i : i + 1] for i in range(u.shape[-1]))


def floor_power_of_two(x: Array) -> Array:
    """Return the power of two at or just below a positive `x`. Dividing by it is exact."""
    info = xp.finfo(x.dtype)
    bits = backend.bitcast(stop_gradient(x), f"int{info.bits}")
    power = backend.bitcast(bits >> info.nmant << info.nmant, x.dtype)
    return xp.minimum(xp.maximum(power, info.tiny), 1 / info.tiny)


def compute_norm(x: Array) -> Array:
    """Return Euclidean norms along the last axis, even if their squares overflow or underflow."""
    scale = floor_power_of_two(xp.abs(x).max(-1, keepdims=True))
    x = x / scale
    return (scale * safe_sqrt(dot(x, x)))[..., 0]


def with_derivative_of(smooth: Callable[..., Any], fast: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function with the value of `fast` and the derivatives of the equivalent `smooth`.

    Neither may close over traced values. `smooth` is not even traced until it is needed.
    """
    if not is_tracing():
        return fast
    function = jax.custom_jvp(fast)

    @function.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return function(*primals), jax.jvp(smooth, primals, tangents)[1]

    return function


@backend.custom_jvp
def zero_where(condition: Array, value: Array) -> Array:
    """Remove the rounding from a `value` that is known to vanish, keeping its derivative."""
    return xp.where(condition, 0, value)


zero_where.defjvps(None, lambda tangent, *_: tangent)


def zero_where_equal(p: Array, q: Array, ndim: int, value: Array) -> Array:
    """Do the same wherever the points `p` and `q`, of `ndim` axes each, are equal."""
    equal = (p == q).all(tuple(range(-ndim, 0)))
    equal = equal.reshape(equal.shape + (1,) * (value.ndim - equal.ndim))
    return zero_where(equal, value)


def _sum_odd_series(x: Array, bound: float, sign: int) -> Array:
    """Sum x ± x³/3 + x⁵/5 ± ... for |x| <= bound: atanh with sign 1, and atan with sign -1."""
    n = math.ceil(math.log(8 * get_epsilon(x)) / math.log(bound**2))
    square, total = sign * x * x, 1 / (2 * n + 1)
    for k in range(n - 1, 0, -1):
        total = total * square + 1 / (2 * k + 1)
    return x + x * square * total


def log_sum(one: Array | float, x: Array) -> Array:
    """Return log(one + x) for a positive sum, keeping the digits of a small x where `one` is 1.

    On a CPU, XLA calls the C library for one float64 logarithm at a time. This arithmetic is
    vectorised instead, with an error of two units in the last place. It is not differentiable.
    """
    if not is_tracing():
        return np.where(one == 1, np.log1p(x), np.log(one + x))
    info, total = xp.finfo(x.dtype), one + x
    bits = backend.bitcast(total * 2**0.5, f"int{info.bits}")
    exponent = (bits >> info.nmant) - (info.maxexp - 1)
    whole = backend.bitcast(total, bits.dtype)
    mantissa = backend.bitcast(whole - (exponent << info.nmant), x.dtype)
    excess = xp.where((exponent == 0) & (one == 1), x, mantissa - 1)
    rest = 2 * _sum_odd_series(excess / (2 + excess), 0.1716, 1)
    logarithm = exponent.astype("int32").astype(x.dtype) * math.log(2) + rest
    return xp.where(total < xp.inf, logarithm, total)


def _upper_arctan2(y: Array, x: Array) -> Array:
    low, high = xp.minimum(y, xp.abs(x)), xp.maximum(y, xp.abs(x))
    wide = low > 0.4142 * high
    ratio = xp.where(wide, low - high, low) / xp.where(wide, low + high, high)
    angle = _sum_odd_series(ratio, 0.4143, -1)
    angle = xp.where(wide, angle + math.pi / 4, angle)
    angle = xp.where(y > xp.abs(x), math.pi / 2 - angle, angle)
    return xp.where(x < 0, math.pi - angle, angle)


def arctan2(y: Array, x: Array) -> Array:
    """Return the angle of (x, y) for y >= 0, not both zero; compiled, it is vectorised."""
    if not is_tracing():
        return np.arctan2(y, x)
    return with_derivative_of(xp.arctan2, _upper_arctan2)(y, x)


def _build_ratio_function(name: str, *series: float) -> Callable[[Array], Array]:
    """Return the map from x² to f(x) / x for the ufunc f called `name`; near 0 it sums `series`."""

    def ratio(square: Array) -> Array:
        small = square < get_epsilon(square) ** (1 / len(series))
        x = xp.sqrt(xp.where(small, 1, square))
        near = xp.polyval(xp.array(series[::-1], square.dtype), xp.where(small, square, 0))
        return xp.where(small, near, getattr(xp, name)(x) / x)

    return ratio


sinh_ratio = _build_ratio_function("sinh", 1, 1 / 6, 1 / 120, 1 / 5040)


arcsinh_ratio = _build_ratio_function("arcsinh", 1, -1 / 6, 3 / 40, -5 / 112)


def flatten_matrices(x: Array) -> Array:
    """Join the last two axes."""
    return x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1])
