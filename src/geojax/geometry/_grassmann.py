"""Linear subspaces."""

import dataclasses
import functools

import numpy as np

from geojax._core.backend import Array, einsum, matmul, tensordot, xp
from geojax._core.inputs import as_count
from geojax._numerics.elementary import get_epsilon, with_derivative_of, zero_where_equal
from geojax._numerics.linalg.complement import from_complement, orthonormalize, to_complement
from geojax._numerics.linalg.factorizations import cholesky, eigh, invert_lower, symmetrize
from geojax._numerics.linalg.polar import polar
from geojax._numerics.linalg.series import angles_over_sines, compute_matrix_exponential
from geojax._numerics.linalg.svd import singular_values, svd
from geojax.geometry._base.blocks import get_cancellation_threshold, map_pairs, refine_distances
from geojax.geometry._base.descent import MeanTerms
from geojax.geometry._base.manifold import Manifold
from geojax.geometry._base.space import SquaresFirst
from geojax.geometry._formulas.great_circles import angle_over_sine, compute_squared_angle_from


def _compute_basis(X: Array) -> Array:
    return orthonormalize(X)[0]


def _project_orthogonal(P: Array, V: Array) -> Array:
    """Return the part of V that is orthogonal to the orthonormal columns of P."""
    return V - matmul(P, matmul(P.mT, V))


def _log(P: Array, Q: Array) -> Array:
    overlap = matmul(P.mT, Q)
    rotation = polar(overlap).mT
    return matmul(
        _project_orthogonal(P, Q - P),
        matmul(rotation, angles_over_sines(matmul(overlap, rotation))),
    )


def _squared_dist(P: Array, Q: Array) -> Array:
    return xp.sum(_log(P, Q) ** 2, axis=(-2, -1))


def _compute_squared_distances(A: Array, B: Array) -> Array:
    """Return all pairs from the cosines of the angles, but close pairs from their sines."""
    cosines = singular_values(einsum("ani,bnj->abij", A, B))
    D = sum(compute_squared_angle_from(c, (1 - c) * (1 + c)) for c in xp.unstack(cosines, axis=-1))
    return refine_distances(D, get_cancellation_threshold(D) * A.shape[-1] > D, _squared_dist, A, B)


def _compute_left_svd(stack: Array) -> tuple[Array, Array]:
    """Return the left singular vectors and squared values of n x k matrices put side by side."""
    columns = xp.moveaxis(stack, 0, 1).reshape(stack.shape[1], -1)
    wide = columns.shape[1] > columns.shape[0]
    U, values, _ = svd(matmul(columns, columns.T) if wide else columns, ordered=True)
    return U, values if wide else values**2


@dataclasses.dataclass(frozen=True, repr=False)
class Grassmann(Manifold, SquaresFirst):
    """The k-dimensional subspaces of R^n, with the root sum of squared principal angles.

    A point is any n x k matrix whose columns are a basis of the subspace. A tangent vector at `p`
    is a velocity of the orthonormal basis ``project(p)``, orthogonal to the subspace; of any other
    matrix, the orthogonal part is meant.

    ``Grassmann((3, 1))`` holds axes, such as fibre directions, for which x and -x are the same.

    At the cut locus a principal angle is pi / 2, and can be closed by turning either way: `log`
    and `transport` take one of those shortest geodesics, always the same for the same arrays.

    Parameters
    ----------
    shape : (int, int)
        (n, k), with 1 <= k < n.

    Examples
    --------
    >>> round(float(Grassmann((2, 1)).dist([[1], [0]], [[0], [3]])), 6)
    1.570796
    """

    shape: tuple[int, int]

    convexity_radius = np.pi / 4
    concurrent_tiles = True

    def __post_init__(self) -> None:
        if np.shape(self.shape) != (2,):
            raise ValueError(f"shape must be (n, k), for k columns of length n, not {self.shape}.")
        n, k = (as_count(size, "each size in shape") for size in self.shape)
        if k >= n:
            raise ValueError(
                f"shape must be (n, k) with k < n, not {(n, k)}. Put the basis in the columns."
            )
        object.__setattr__(self, "shape", (n, k))

    @property
    def dim(self) -> int:
        n, k = self.shape
        return (n - k) * k

    @property
    def tile_size(self) -> int:
        return max(4, 384 // self.shape[1])

    def belongs(self, p: Array) -> Array:
        return xp.all(orthonormalize(p)[1] > get_epsilon(p) ** 0.5, axis=-1)

    def explain(self, p: np.ndarray) -> str:
        return (
            f"its columns are zero or linearly dependent, so they span fewer than {p.shape[1]} "
            "dimensions. Pass a basis of the subspace, or lower k."
        )

    def project(self, x: Array) -> Array:
        """Return the orthonormal basis that Gram-Schmidt gives. The columns must be independent."""
        Q, r_diagonal = orthonormalize(x)
        return xp.where((r_diagonal > 4 * get_epsilon(x)).all(-1)[..., None, None], Q, np.nan)

    def exp(self, p: Array, v: Array) -> Array:
        k = self.shape[1]
        P = _compute_basis(p)
        V = _project_orthogonal(P, v)
        squares = matmul(V.mT, V)
        zero = xp.zeros_like(squares)
        flow = compute_matrix_exponential(
            xp.block([[zero, -squares], [zero + xp.eye(k, dtype=V.dtype), zero]])
        )
        return matmul(P, flow[..., :k, :k]) + matmul(V, flow[..., k:, :k])

    def log(self, p: Array, q: Array) -> Array:
        return zero_where_equal(p, q, 2, _log(_compute_basis(p), _compute_basis(q)))

    def transport(self, p: Array, q: Array, v: Array) -> Array:
        P, Q = _compute_basis(p), _compute_basis(q)
        rotation, V = polar(matmul(Q.mT, P)), _project_orthogonal(P, v)
        bisector = P + matmul(Q, rotation)
        reflector = matmul(bisector, invert_lower(cholesky(symmetrize(matmul(P.mT, bisector)))).mT)
        return matmul(V - matmul(reflector, matmul(reflector.mT, V)), rotation.mT)

    def squared_dist(self, p: Array, q: Array) -> Array:
        return xp.sum(self.log(p, q) ** 2, axis=(-2, -1))

    def to_coordinates(self, p: Array, v: Array) -> Array:
        C = to_complement(_compute_basis(p), v)
        return C.reshape(*C.shape[:-2], self.dim)

    def from_coordinates(self, p: Array, c: Array) -> Array:
        n, k = self.shape
        return from_complement(_compute_basis(p), c.reshape(*c.shape[:-1], n - k, k))

    def prepare(self, X: Array) -> Array:
        return _compute_basis(X)

    def block_squared_dist(self, A: Array, B: Array) -> Array:
        smooth = functools.partial(map_pairs, _squared_dist)
        return with_derivative_of(smooth, _compute_squared_distances)(A, B)

    def mean_start(self, X: Array, weights: Array) -> Array:
        """Return the subspace whose projector is closest to the mean projector."""
        bases = _compute_basis(X) * xp.sqrt(xp.maximum(weights, 0))[:, None, None]
        return _compute_left_svd(bases)[0][:, : self.shape[1]]

    def prepare_mean(self, X: Array) -> Array:
        return _compute_basis(X)

    def mean_terms(self, p: Array, A: Array, weights: Array) -> MeanTerms:
        logs = _log(_compute_basis(p), A)
        squares = xp.sum(logs**2, axis=(1, 2))
        negative_gradient = self.to_coordinates(p, tensordot(weights, logs))
        gradient_tolerance = (
            4 * get_epsilon(p) * (xp.abs(weights) @ (self.shape[1] ** 0.5 + xp.sqrt(squares)))
        )
        return MeanTerms(weights @ squares, negative_gradient, gradient_tolerance)

    def is_lowest_mean(self, p: Array, X: Array, weights: Array) -> Array:
        """Tell whether `p` also minimises a lower bound of the cost that touches it at `p`.

        θ² is convex in cos² θ, so there is such a bound that is linear in the projector. It is
        least on the leading eigenvectors of a matrix, which has one block in `p` and one across.
        """
        P, Q = _compute_basis(p), _compute_basis(X)
        U, cosines, V = svd(matmul(P.T, Q))
        slopes = weights[:, None] * angle_over_sine(cosines, (1 - cosines) * (1 + cosines))
        inside = einsum("nik,nk,njk->ij", U, slopes * cosines, U)
        scales = xp.sqrt(xp.abs(slopes) / xp.maximum(cosines, get_epsilon(p)))
        outside = _compute_left_svd(matmul(_project_orthogonal(P, Q), V) * scales[:, None])[1][0]
        return (eigh(inside)[0].min() > outside) & (weights >= 0).all()
