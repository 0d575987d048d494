"""The descent to a mean of planar shapes, by matrix products.

Landmarks are flattened, and read as complex vectors. A sample's logarithm at p is a complex
multiple of its offset from p, less the part along p. So no logarithm is stored, and many weighted
means of one sample, as in a regression, share each product.
"""

from typing import NamedTuple

from geojax._core.backend import Array, matmul, xp
from geojax._numerics.elementary import dot, flatten_matrices, get_epsilon
from geojax.geometry._base.descent import MeanTerms, add_newton_step, convert_vectors
from geojax.geometry._formulas.great_circles import angle_over_sine
from geojax.geometry._shapes.planar import (
    align_preshape,
    project_shape_tangent,
    rotate_right_angle,
    to_coordinates,
    to_polar,
)


class _PreparedSample(NamedTuple):
    """Preshapes as their differences from the first, so that alike ones keep their digits."""

    reference: Array
    differences: Array
    squares: Array


def prepare_mean(A: Array) -> _PreparedSample:
    """Prepare preshapes, shape (n, k, 2)."""
    differences = flatten_matrices(align_preshape(A[0], A) - A[0])
    return _PreparedSample(A[0], differences, dot(differences, differences)[:, 0])


def sum_aligned(p: Array, A: Array, weights: Array) -> Array:
    """Return the weighted sum of preshapes that are each rotated onto `p`."""
    v, A = flatten_matrices(p), flatten_matrices(A)
    _, cos, sin = to_polar(matmul(v, A.T), matmul(rotate_right_angle(v), A.T))
    return (matmul(weights * cos, A) - rotate_right_angle(matmul(weights * sin, A))).reshape(
        p.shape
    )


def mean_terms(point: Array, sample: _PreparedSample, weights: Array) -> MeanTerms:
    """Return the terms of the descent at a preshape."""
    aligned = align_preshape(sample.reference, point)
    p = flatten_matrices(aligned)
    D, shift = sample.differences, p - flatten_matrices(sample.reference)

    def project_offsets(v: Array) -> Array:
        """Return the product of `v` with each sample's offset from p."""
        return matmul(v, D.T) - dot(v, shift)

    x, y = project_offsets(p), project_offsets(rotate_right_angle(p))
    cosines, cos, sin = to_polar(1 + x, y)
    magnitude = sample.squares + dot(shift, shift)
    sines = xp.maximum(magnitude - 2 * matmul(shift, D.T) - x**2 - y**2, 0)  # squared
    angle_ratio = angle_over_sine(cosines, sines)
    squares, cos, sin = angle_ratio**2 * sines, angle_ratio * cos, angle_ratio * sin

    def sum_logarithms(a: Array, b: Array) -> Array:
        """Return the sum of the logarithms, each times a + bi."""
        real, imaginary = (
            matmul(c, D) - c.sum() * shift for c in (a * cos + b * sin, b * cos - a * sin)
        )
        return flatten_matrices(
            project_shape_tangent(
                aligned, (real + rotate_right_angle(imaginary)).reshape(point.shape)
            )
        )

    # The curvature is 1, but 4 in the plane of a logarithm and its quarter turn.
    normal_curvature = xp.maximum(angle_ratio * cosines, get_epsilon(p))
    radial_curvature = weights * (1 - normal_curvature) / xp.maximum(squares, get_epsilon(p))

    def apply_hessian(v: Array) -> Array:
        x, y = project_offsets(v), project_offsets(rotate_right_angle(v))
        image = sum_logarithms(
            radial_curvature * (cos * x + sin * y), weights / normal_curvature * (cos * y - sin * x)
        )
        return matmul(weights, normal_curvature) * v + image

    def express_in_coordinates(v: Array) -> Array:
        phase = dot(p, flatten_matrices(point)), dot(rotate_right_angle(p), flatten_matrices(point))
        return to_coordinates(
            point, (phase[0] * v + phase[1] * rotate_right_angle(v)).reshape(-1, *point.shape)
        )

    gradient_tolerance = 4 * get_epsilon(p) * matmul(xp.abs(weights), 1 + xp.sqrt(squares))
    negative_gradient = sum_logarithms(weights, xp.zeros_like(weights))
    terms = add_newton_step(
        MeanTerms(matmul(weights, squares), negative_gradient, gradient_tolerance),
        apply_hessian,
        0.5,
    )
    cost_tolerance = 16 * get_epsilon(p) * matmul(xp.abs(weights), magnitude)
    return convert_vectors(terms._replace(cost_tolerance=cost_tolerance), express_in_coordinates)
