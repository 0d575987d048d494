"""Orthonormal bases of a few vectors and of their complement, by Householder reflections."""

from geojax._core import backend
from geojax._core.backend import Array, xp
from geojax._numerics.elementary import floor_power_of_two, get_epsilon


def to_complement(normals: Array, V: Array) -> Array:
    """Express the columns of V (..., n, c) in a basis orthogonal to `normals` (..., n, k)."""
    return _apply_reflections(_compute_householder_vectors(normals), V, reverse=False)[
        ..., normals.shape[-1] :, :
    ]


def from_complement(normals: Array, C: Array) -> Array:
    """Return the vectors (..., n, c) that have the coordinates C (..., n - k, c)."""
    padded = xp.pad(C, [(0, 0)] * (C.ndim - 2) + [(normals.shape[-1], 0), (0, 0)])
    return _apply_reflections(_compute_householder_vectors(normals), padded, reverse=True)


def orthonormalize(X: Array) -> tuple[Array, Array]:
    """Return the Q of X = Q R, and the diagonal of R relative to each column's largest entry."""
    X = X / floor_power_of_two(xp.abs(X).max(-2, keepdims=True))
    Q = _apply_reflections(
        _compute_householder_vectors(X),
        xp.eye(X.shape[-2], X.shape[-1], dtype=X.dtype),
        reverse=True,
    )
    r_diagonal = xp.sum(Q * X, axis=-2)
    return xp.where(r_diagonal[..., None, :] < 0, -Q, Q), xp.abs(r_diagonal)


def _apply_reflection(householder_vector: Array, V: Array) -> Array:
    return V - 2 * householder_vector[..., None] * xp.sum(
        householder_vector[..., None] * V, axis=-2, keepdims=True
    )


def _compute_householder_vectors(normals: Array) -> Array:
    """Return the k Householder vectors that take the normals to the first k axes."""
    n, k = normals.shape[-2:]
    rows = xp.arange(n)

    def eliminate_column(A: Array, j: Array) -> tuple[Array, Array]:
        x = xp.where(rows >= j, A[..., j], 0)
        length = xp.sqrt(xp.sum(x * x, axis=-1) + get_epsilon(x) ** 4)
        householder_vector = x + (rows == j) * xp.where(x[..., j] < 0, -length, length)[..., None]
        householder_vector = householder_vector / xp.linalg.norm(
            householder_vector, axis=-1, keepdims=True
        )
        return _apply_reflection(householder_vector, A), householder_vector

    return backend.scan(eliminate_column, normals, xp.arange(k))[1]


def _apply_reflections(householder_vectors: Array, V: Array, *, reverse: bool) -> Array:
    V = xp.broadcast_arrays(householder_vectors[0, ..., None], V)[1]
    return backend.scan(
        lambda V, m: (_apply_reflection(m, V), None), V, householder_vectors, reverse=reverse
    )[0]
