"""The action of planar rotations on preshapes: centred landmarks of unit size, shape (..., k, 2).

A planar preshape is a unit vector of k complex numbers, and a rotation multiplies it by a phase.
"""

from geojax._core.backend import Array, matmul, stop_gradient, xp
from geojax._numerics.elementary import (
    dot,
    flatten_matrices,
    get_epsilon,
    safe_sqrt,
    with_derivative_of,
)
from geojax.geometry._base.blocks import (
    compute_gram_distances,
    get_cancellation_threshold,
    refine_distances,
)
from geojax.geometry._formulas import great_circles as circles
from geojax.geometry._shapes.preshapes import compute_frobenius_product, expand_rows, reduce_rows


def _multiply_by_i(p: Array) -> Array:
    """Rotate by a right angle: multiply by i."""
    return xp.concatenate([-p[..., 1:], p[..., :1]], axis=-1)


def _compute_hermitian_product(p: Array, q: Array) -> Array:
    """Return the complex product p* q, with shape (..., 1, 1)."""
    return compute_frobenius_product(p, q) + 1j * compute_frobenius_product(_multiply_by_i(p), q)


def _multiply_complex(z: Array, p: Array) -> Array:
    return z.real * p + z.imag * _multiply_by_i(p)


def to_polar(real: Array, imaginary: Array) -> tuple[Array, Array, Array]:
    """Return the modulus of complex numbers, and the cosine and sine of their arguments."""
    size = real**2 + imaginary**2
    root = xp.sqrt(xp.where(size > 0, size, 1))
    return xp.where(size > 0, root, 0), xp.where(size > 0, real / root, 1), imaginary / root


def align_preshape(p: Array, q: Array) -> Array:
    """Rotate `q` as close to `p` as it goes. Where all rotations are equally far, keep it."""
    _, cos, sin = to_polar(
        compute_frobenius_product(p, q), compute_frobenius_product(_multiply_by_i(p), q)
    )
    return cos * q - sin * _multiply_by_i(q)


def project_shape_tangent(p: Array, v: Array) -> Array:
    """Remove from a centred `v` what only rotates or resizes `p`."""
    return v - _multiply_complex(_compute_hermitian_product(p, v), p)


def transport(p: Array, q: Array, v: Array) -> Array:
    """Carry a horizontal vector at `p` to `q`, in the orientation that `q` has."""
    aligned = align_preshape(p, q)
    velocity = circles.log(flatten_matrices(p), flatten_matrices(aligned))
    shift = circles.compute_transport_shift(flatten_matrices(p), velocity).reshape(aligned.shape)
    moved = v - _multiply_complex(
        _compute_hermitian_product(velocity.reshape(aligned.shape), v), shift
    )
    return _multiply_complex(_compute_hermitian_product(aligned, q), moved)


def _compute_householder_vector(p: Array) -> tuple[Array, Array]:
    """Return u and z such that I - z u u* is unitary and takes `p` to the first axis."""
    p = reduce_rows(p)
    sign = circles.choose_pole_sign(p[..., :1, :1])
    u = p + sign * (xp.arange(2 * p.shape[-2]) == 0).reshape(-1, 2)
    return u, 1 / (1 + sign * (p[..., :1, :1] + 1j * p[..., :1, 1:]))


def to_coordinates(p: Array, v: Array) -> Array:
    """Express the horizontal part of `v` in an orthonormal basis."""
    (u, z), v = _compute_householder_vector(p), reduce_rows(v)
    return flatten_matrices(
        (v - _multiply_complex(z * _compute_hermitian_product(u, v), u))[..., 1:, :]
    )


def from_coordinates(p: Array, c: Array) -> Array:
    """Invert `to_coordinates`."""
    u, z = _compute_householder_vector(p)
    v = xp.concatenate([xp.zeros_like(c[..., :2]), c], -1).reshape(*c.shape[:-1], *u.shape[-2:])
    return expand_rows(v - _multiply_complex(z.conj() * _compute_hermitian_product(u, v), u))


def rotate_right_angle(v: Array) -> Array:
    """Rotate flattened landmarks by a right angle."""
    return flatten_matrices(_multiply_by_i(v.reshape(*v.shape[:-1], -1, 2)))


def block_dist(A: Array, B: Array) -> Array:
    """Return the (a, b) shape distances between two stacks of preshapes."""
    return safe_sqrt(block_squared_dist(A, B))


def block_squared_dist(A: Array, B: Array) -> Array:
    """Return their squares."""
    cosines, sines = with_derivative_of(
        lambda A, B: _compute_overlaps(A, B)[:2], _compute_refined_overlaps
    )(A, B)
    return circles.compute_squared_angle_from(safe_sqrt(cosines), sines)


def _compute_overlaps(A: Array, B: Array) -> tuple[Array, Array, Array]:
    """Return cos² and sin² of all the distances, and the size of the terms that cancel in sin².

    Real shapes are much alike, so the products are taken of their differences from a typical one.
    """
    reference = stop_gradient(A[0])
    A, B = (
        flatten_matrices(align_preshape(reference, A)),
        flatten_matrices(align_preshape(reference, B)),
    )
    chords, size = compute_gram_distances(A, B)
    centre = stop_gradient(A.mean(0))
    rotated, B = rotate_right_angle(A - centre), B - centre
    imaginary_parts = (
        matmul(rotated, B.T) + dot(rotated, centre) + dot(B, rotate_right_angle(centre)).T
    )
    return (
        (1 - chords / 2) ** 2 + imaginary_parts**2,
        chords * (1 - chords / 4) - imaginary_parts**2,
        size,
    )


def _compute_refined_overlaps(A: Array, B: Array) -> tuple[Array, Array]:
    def compute_exact(p: Array, B: Array) -> Array:
        orthogonal = project_shape_tangent(p, B)
        return compute_frobenius_product(orthogonal, orthogonal)[:, 0, 0]

    cosines, sines, size = _compute_overlaps(A, B)
    floor = get_cancellation_threshold(A) * size + (64 * get_epsilon(A)) ** 2
    return cosines, refine_distances(sines, sines <= floor, compute_exact, A, B)


def is_lowest_mean(p: Array, distances: Array, weights: Array) -> Array:
    """Tell whether `p` is the global mean, on the sphere of the p p*, where angles double."""
    return circles.is_lowest_mean(2 * distances, weights)
