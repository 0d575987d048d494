"""Great circles through unit vectors, shared by the sphere and by shape spaces.

Vectors lie along the last axis. Every function is accurate for close and for opposite points,
and smooth where points coincide.
"""

from collections.abc import Callable

from geojax._core.backend import Array, matmul, stop_gradient, xp
from geojax._numerics.elementary import arctan2, dot, floor_power_of_two, get_epsilon, safe_sqrt
from geojax.geometry._base.descent import MeanTerms, add_newton_step, convert_vectors


def renormalize(x: Array) -> Array:
    """Normalise vectors of moderate length, keeping every bit of those that are unit already."""
    length = xp.sqrt(dot(x, x))
    rounding = xp.where(xp.abs(length - 1) <= 2 * get_epsilon(x), length - 1, 0)
    return x / (length - stop_gradient(rounding))


def normalize(x: Array) -> Array:
    """Normalise vectors of any length."""
    return renormalize(x / floor_power_of_two(xp.abs(x).max(-1, keepdims=True)))


def project_tangent(p: Array, v: Array) -> Array:
    """Return the part of `v` that is orthogonal to `p`."""
    return v - dot(p, v) * p


def decompose_along(p: Array, q: Array) -> tuple[Array, Array]:
    """Return the cosine of the angle from `p` to `q`, and the part of `q` orthogonal to `p`."""
    cosine = dot(p, q)
    return cosine, project_tangent(p, q - xp.where(cosine < 0, -p, p))


def angle_over_sine(cosine: Array, sine_squared: Array) -> Array:
    """Return θ / sin θ, taking a vanishing sine as 1 at θ = π."""
    s = sine_squared
    close = (s < get_epsilon(s) ** (1 / 3)) & (cosine > 0)
    vanishes = close | (s == 0)
    sine = xp.sqrt(xp.where(vanishes, 1, s))
    ratio = xp.where(vanishes, xp.pi, arctan2(sine, cosine) / sine)
    return xp.where(close, 1 + s * (1 / 6 + s * (3 / 40 + s * (5 / 112))), ratio)


def compute_squared_angle_from(cosine: Array, sine_squared: Array) -> Array:
    """Return θ² for θ in [0, π]."""
    opposite = (sine_squared == 0) & (cosine < 0)
    return angle_over_sine(cosine, sine_squared) ** 2 * xp.where(opposite, 1, sine_squared)


def compute_squared_angle(p: Array, q: Array) -> Array:
    """Return the squared angle between unit vectors."""
    cosine, orthogonal = decompose_along(p, q)
    return compute_squared_angle_from(cosine, dot(orthogonal, orthogonal))[..., 0]


def log(p: Array, q: Array) -> Array:
    """Return the velocity of the shorter arc, or at -p of the arc towards `_choose_tangent`."""
    cosine, orthogonal = decompose_along(p, q)
    opposite = (cosine < 0) & (dot(orthogonal, orthogonal) <= get_epsilon(p) ** 2)
    # Near -p the rounding left along p is magnified with the rest, so it is removed once more.
    orthogonal = project_tangent(p, orthogonal)
    v = angle_over_sine(cosine, dot(orthogonal, orthogonal)) * orthogonal
    return xp.where(opposite, xp.pi * _choose_tangent(p), v)


def _choose_tangent(p: Array) -> Array:
    """Return the unit tangent towards the first coordinate axis that is furthest from ±p."""
    axis = xp.argmin(xp.abs(p), axis=-1, keepdims=True) == xp.arange(p.shape[-1])
    return renormalize(project_tangent(p, axis.astype(p.dtype)))


def _compute_cos_and_sinc(squared: Array) -> tuple[Array, Array]:
    """Return cos θ and sin θ / θ as smooth functions of θ²."""
    small = squared < get_epsilon(squared) ** (1 / 3)
    angle = safe_sqrt(xp.where(small, 1, squared))
    cos = xp.where(small, 1 - squared / 2 * (1 - squared / 12), xp.cos(angle))
    return cos, xp.where(small, 1 - squared / 6 * (1 - squared / 20), xp.sin(angle) / angle)


def exp(p: Array, v: Array) -> Array:
    """Follow the great circle with the tangent velocity `v`."""
    cos, sinc = _compute_cos_and_sinc(dot(v, v))
    return renormalize(cos * p + sinc * v)


def compute_transport_shift(p: Array, velocity: Array) -> Array:
    """Return the s for which transport along `velocity` takes v to ``v - (velocity · v) s``."""
    cos, sinc = _compute_cos_and_sinc(dot(velocity, velocity) / 4)
    return sinc * (cos * p + sinc / 2 * velocity)


def choose_pole_sign(first: Array) -> Array:
    """Choose ±e₀, whichever a point with this first coordinate is safely not opposite to.

    The choice switches at a value that symmetric data does not take, as it would take 0.
    """
    return xp.where(first < -0.4321, -1, 1).astype(first.dtype)


def to_coordinates(p: Array, v: Array) -> Array:
    """Express the tangent part of `v` in the basis of a reflection that takes `p` to an axis."""
    sign = choose_pole_sign(p[..., :1])
    return v[..., 1:] - (dot(p, v) + sign * v[..., :1]) / (1 + sign * p[..., :1]) * p[..., 1:]


def from_coordinates(p: Array, c: Array) -> Array:
    """Invert `to_coordinates`."""
    sign, parallel = choose_pole_sign(p[..., :1]), dot(p[..., 1:], c)
    return xp.concatenate(
        [-sign * parallel, c - parallel / (1 + sign * p[..., :1]) * p[..., 1:]], -1
    )


def linearize_mean_cost(logs: Array, weights: Array) -> tuple[MeanTerms, Callable[[Array], Array]]:
    """Return the cost and gradient, and the Hessian, from the sample's logarithms at a point."""
    squares = dot(logs, logs)[:, 0]
    angles = xp.sqrt(xp.maximum(squares, get_epsilon(logs)))
    curvatures = angles / xp.tan(angles)  # of half a squared distance, normal to its geodesic

    def apply_hessian(v: Array) -> Array:
        radial = matmul(weights * (1 - curvatures) / angles**2 * matmul(logs, v), logs)
        return matmul(weights, curvatures) * v + radial

    tolerance = 4 * get_epsilon(logs) * matmul(xp.abs(weights), 1 + angles)
    return MeanTerms(matmul(weights, squares), matmul(weights, logs), tolerance), apply_hessian


def mean_terms(logs: Array, weights: Array, to_coordinates: Callable[[Array], Array]) -> MeanTerms:
    """Return the terms of the descent to a mean on the sphere."""
    return convert_vectors(
        add_newton_step(*linearize_mean_cost(logs, weights), 0.5), to_coordinates
    )


def is_lowest_mean(angles: Array, weights: Array) -> Array:
    """Tell whether a stationary point at these angles from the sample is the global minimum.

    θ² is convex in cos θ, so the cost lies above its tangent plane in those cosines. That plane is
    lowest at the point itself when Σ w θ cot θ is positive.
    """
    curvatures = xp.where(angles > 0, angles / xp.tan(xp.minimum(angles, 3.141592)), 1)
    return (matmul(weights, curvatures) > 0) & (weights >= 0).all()
