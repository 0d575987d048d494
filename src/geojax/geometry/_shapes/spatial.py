"""The action of rotations of space on preshapes, shape (..., k, 3)."""

import functools

from geojax._core.backend import Array, matmul, tensordot, xp
from geojax._numerics.elementary import dot, flatten_matrices, safe_sqrt, with_derivative_of
from geojax._numerics.linalg.complement import from_complement, orthonormalize, to_complement
from geojax._numerics.linalg.factorizations import cholesky, eigh, invert_lower, symmetrize
from geojax._numerics.linalg.polar import solve_skew
from geojax.geometry._base.blocks import map_pairs
from geojax.geometry._base.descent import MeanTerms, add_newton_step, convert_vectors
from geojax.geometry._formulas import great_circles as circles
from geojax.geometry._formulas.procrustes_blocks import compute_squared_procrustes_distances
from geojax.geometry._formulas.quotient import (
    compute_squared_procrustes_distance,
    project_horizontal,
    solve_procrustes,
    transport_along,
)
from geojax.geometry._shapes.preshapes import compute_frobenius_product, expand_rows, reduce_rows


def align_preshape(p: Array, q: Array) -> Array:
    """Rotate `q` as close to `p` as it goes."""
    return matmul(q, solve_procrustes(p, q, proper=True))


def project_shape_tangent(p: Array, v: Array) -> Array:
    """Remove from a centred `v` what only rotates or resizes `p`."""
    return project_horizontal(p, v) - compute_frobenius_product(p, v) * p


def transport(p: Array, q: Array, v: Array) -> Array:
    """Carry a horizontal vector at `p` to `q`, in the orientation that `q` has.

    That is transport along the chord, with size left free, and then the turn of the great circle.
    """
    rotation = solve_procrustes(p, q, proper=True)
    aligned = matmul(q, rotation)
    velocity = circles.log(flatten_matrices(p), flatten_matrices(aligned))
    shift = circles.compute_transport_shift(flatten_matrices(p), velocity).reshape(aligned.shape)
    moved = (
        transport_along(p, aligned - p, v)
        - compute_frobenius_product(velocity.reshape(aligned.shape), v) * shift
    )
    return matmul(moved, rotation.mT)


def _compute_normals(p: Array) -> Array:
    """Return as columns the four motions that keep the shape: growth, and three rotations."""
    p = reduce_rows(p)
    rotations = (xp.cross(axis, p) for axis in xp.eye(3, dtype=p.dtype))
    return xp.stack([flatten_matrices(p), *map(flatten_matrices, rotations)], axis=-1)


def to_coordinates(p: Array, v: Array) -> Array:
    """Express the horizontal part of `v` in an orthonormal basis."""
    return to_complement(_compute_normals(p), flatten_matrices(reduce_rows(v))[..., None])[..., 0]


def from_coordinates(p: Array, c: Array) -> Array:
    """Invert `to_coordinates`."""
    v = from_complement(_compute_normals(p), c[..., None])
    return expand_rows(v.reshape(*v.shape[:-2], p.shape[-2] - 1, 3))


def block_dist(A: Array, B: Array) -> Array:
    """Return the (a, b) shape distances between two stacks of preshapes."""
    return safe_sqrt(block_squared_dist(A, B))


def block_squared_dist(A: Array, B: Array) -> Array:
    """Return their squares."""

    def compute_without_svd(A: Array, B: Array) -> Array:
        aligned = align_preshape(A[0], xp.concatenate([A, B]))
        return compute_squared_procrustes_distances(aligned[: len(A)], aligned[len(A) :], (A, B))

    smooth = functools.partial(
        map_pairs, functools.partial(compute_squared_procrustes_distance, proper=True)
    )
    chords = with_derivative_of(smooth, compute_without_svd)(A, B)
    return circles.compute_squared_angle_from(1 - chords / 2, chords * (1 - chords / 4))


def sum_aligned(p: Array, A: Array, weights: Array) -> Array:
    """Return the weighted sum of preshapes that are each rotated onto `p`."""
    return tensordot(weights, align_preshape(p, A))


def prepare_mean(A: Array) -> Array:
    """Return the preshapes, which need nothing more."""
    return A


def mean_terms(p: Array, A: Array, weights: Array) -> MeanTerms:
    """Return the terms of the descent at a preshape.

    The Hessian is the sphere's, less a term for the rotation by which each sample follows `p`.
    """
    aligned = align_preshape(p, A)
    vector, vectors = flatten_matrices(p), flatten_matrices(aligned)
    cosines, orthogonal = circles.decompose_along(vector, vectors)
    ratios = circles.angle_over_sine(cosines, dot(orthogonal, orthogonal))
    terms, apply_sphere_hessian = circles.linearize_mean_cost(ratios * orthogonal, weights)
    columns = aligned.mT.reshape(-1, len(p))
    overlaps = matmul(columns, p).reshape(-1, 3, 3)

    def apply_hessian(v: Array) -> Array:
        products = matmul(columns, v.reshape(p.shape)).reshape(-1, 3, 3)
        rates = (weights[:, None] * ratios)[..., None] * solve_skew(
            overlaps, products - products.mT
        )
        image = apply_sphere_hessian(v).reshape(p.shape) - matmul(columns.T, rates.reshape(-1, 3))
        return flatten_matrices(project_shape_tangent(p, image))

    gradient = project_shape_tangent(p, terms.negative_gradient.reshape(p.shape))
    terms = add_newton_step(terms._replace(negative_gradient=gradient.ravel()), apply_hessian, 0.5)
    return convert_vectors(terms, lambda v: to_coordinates(p, v.reshape(-1, *p.shape)))


def is_lowest_mean(p: Array, distances: Array, weights: Array) -> Array:
    """Tell whether the sample lies within half the distance from `p` to the collinear shapes.

    Curvature grows without bound towards those, and a wider sample can have several local minima.
    """
    squares = eigh(matmul(p.T, p))[0]
    return xp.all((4 * distances**2 < squares.sum() - squares.max()) | (weights == 0))


def has_dual_certificate(p: Array, A: Array, weights: Array) -> Array:
    """Tell whether Lagrangian duality proves that the stationary preshape `p` is the global mean.

    θ² is convex in cos θ, so it suffices that the rotations which align the preshapes `A` to `p`
    maximise ‖Σ a A R‖, where a = w θ / sin θ. They do if each A'p is positive definite, and the
    eigenvalues of Σ a A (A'p)⁻¹ A' / Σ a cos θ are below 1 outside the column space of `p`.
    """
    aligned = align_preshape(p, A)
    cosines = compute_frobenius_product(p, aligned)
    slopes = weights[:, None, None] * circles.angle_over_sine(
        cosines, (1 - cosines) * (1 + cosines)
    )
    whiteners = invert_lower(cholesky(symmetrize(matmul(aligned.mT, p))))
    factors = xp.sqrt(slopes / (slopes * cosines).sum()) * matmul(whiteners, aligned.mT)
    factors = xp.where(slopes == 0, 0, factors).reshape(-1, len(p))
    basis = orthonormalize(p)[0]
    factors = factors - matmul(factors, basis, basis.T)
    gram = matmul(factors.T, factors) if len(p) < len(factors) else matmul(factors, factors.T)
    return cholesky(0.99 * xp.eye(len(gram), dtype=gram.dtype) - gram)[-1, -1] > 0
