"""Thin-plate splines in two and three dimensions."""

from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_traced, matmul, xp
from geojax._core.batching import map_chunks
from geojax._core.inputs import as_floats
from geojax._core.jobs import require_memory
from geojax._core.precision import precise
from geojax._core.results import Result
from geojax._numerics.elementary import compute_norm, get_epsilon, safe_sqrt

_MAX_KERNEL_ELEMENTS = 2**18  # of one chunk of `transform`
_MERGE_TOLERANCE = 1e-4  # as a share of the largest distance between landmarks


class ThinPlateSpline(Result):
    """A smooth map of the plane or of space; see `fit_thin_plate_spline`.

    Attributes
    ----------
    source, target : array, shape (k, d)
    coefficients : array, shape (k + 1 + d, d)
        Of the k kernels, the constant and the d coordinates, for a `source` that is centred and
        scaled to unit centroid size.
    bending_energy : float
        ``trace(target.T @ bending_matrix @ target)``. It is zero only for an affine map.
    bending_matrix : array, shape (k, k)
        Positive semidefinite, and a function of `source` alone.

    Examples
    --------
    >>> square = [[0, 0], [1, 0], [1, 1], [0, 1]]
    >>> fit_thin_plate_spline(square, [[0, 0], [1, 0], [2, 2], [0, 1]])
    ThinPlateSpline
      source          array of shape (4, 2)
      bending_energy  0.7213
    """

    source: Array
    target: Array
    coefficients: Array
    bending_energy: Array
    bending_matrix: Array

    @precise
    def transform(self, points: Any) -> Array:
        """Map points from the frame of `source` to that of `target`.

        Parameters
        ----------
        points : array_like, shape (..., d)

        Returns
        -------
        array, shape (..., d)
        """
        points, dimension = as_floats(points, "points"), self.source.shape[-1]
        if points.shape[-1:] != (dimension,):
            raise ValueError(
                f"points has shape {points.shape}, but the spline needs (..., {dimension})."
            )
        return _evaluate_spline(self.source, self.coefficients, points)

    def _summary(self) -> dict[str, Any]:
        return {"source": self.source, "bending_energy": self.bending_energy}


@precise
def fit_thin_plate_spline(source: Any, target: Any) -> ThinPlateSpline:
    """Return the map of least bending energy that takes `source` exactly to `target`.

    The kernel is r² log r in two dimensions and -r in three, with no constant factor. The fit and
    its `transform` work under ``jax.jit``, ``jax.vmap`` and ``jax.grad``.

    Parameters
    ----------
    source : array_like, shape (k, 2) or (k, 3)
        Distinct landmarks, not all on one line in 2-D or on one plane in 3-D.
    target : array_like, of the shape of `source`

    Returns
    -------
    ThinPlateSpline

    Examples
    --------
    >>> square = [[0, 0], [1, 0], [1, 1], [0, 1]]
    >>> spline = fit_thin_plate_spline(square, [[0, 0], [1, 0], [2, 2], [0, 1]])
    >>> spline.transform([0.5, 0.5]).round(6).tolist()
    [0.75, 0.75]
    """
    source, target = as_floats(source, "source"), as_floats(target, "target")
    if source.ndim != 2 or source.shape[1] not in (2, 3) or target.shape != source.shape:
        raise ValueError(
            f"source has shape {source.shape} and target {target.shape}. Pass the same k "
            "landmarks in both, with shape (k, 2) or (k, 3)."
        )
    if not is_traced(source):
        require_spline_source(np.asarray(source), "source")
    return solve_spline(source, target)


def require_spline_source(source: np.ndarray, name: str) -> None:
    """Refuse landmarks whose spline system is singular."""
    count, dimension = source.shape
    require_memory(48 * count**2, f"A spline of {count:,} landmarks", "Use fewer landmarks.")
    tolerance = get_epsilon(source) ** 0.5
    extents = np.linalg.svdvals(source - source.mean(axis=0)) if count > dimension else [0]
    if extents[-1] <= tolerance * extents[0]:
        raise ValueError(
            f"A thin-plate spline needs at least {dimension + 1} landmarks that are not on one "
            f"{'line' if dimension == 2 else 'plane'}, and the {count} of {name} do not qualify. "
            + ("Add landmarks." if dimension == 2 else "Pass planar data with 2 coordinates.")
        )
    unit = _normalize_points(source, source)
    coincide = _compute_squared_distances(unit, unit) <= tolerance**2 / count
    for first, second in np.argwhere(np.triu(coincide, 1))[:1]:
        raise ValueError(
            f"Landmarks {first} and {second} of {name} coincide, so no thin-plate spline is "
            "defined. Remove one of them."
        )


def compute_merge_weights(shape: np.ndarray, tolerance: float = _MERGE_TOLERANCE) -> np.ndarray:
    """Return weights, shape (m, k), that average each set of coincident landmarks of `shape`.

    A spline between the averages is the least-squares fit where no interpolating one exists.
    """
    require_memory(48 * len(shape) ** 2, f"A spline of {len(shape):,} landmarks", "Use fewer.")
    if not len(shape):
        return np.zeros((0, 0))
    unit = shape / np.abs(shape).max()
    squares = _compute_squared_distances(unit, unit)
    groups = (squares <= tolerance**2 * squares.max()).argmax(axis=1)
    is_member = np.unique(groups)[:, None] == groups
    return is_member / is_member.sum(axis=1, keepdims=True)


def _compute_size(source: Array) -> Array:
    return compute_norm((source - source.mean(axis=0)).ravel())


def _normalize_points(points: Array, source: Array) -> Array:
    return (points - source.mean(axis=0)) / _compute_size(source)


def _compute_squared_distances(points: Array, source: Array) -> Array:
    return sum((points[:, None, i] - source[:, i]) ** 2 for i in range(source.shape[1]))


def _evaluate_basis(source: Array, points: Array) -> Array:
    """Return the kernels, the constant and the coordinates at `points`, shape (m, k + 1 + d)."""
    points = _normalize_points(points, source)
    squares = _compute_squared_distances(points, _normalize_points(source, source))
    if source.shape[1] == 2:
        kernels = squares * xp.log(xp.where(squares > 0, squares, 1)) / 2
    else:
        kernels = -safe_sqrt(squares)
    return xp.concatenate([kernels, xp.ones_like(points[:, :1]), points], axis=1)


@backend.jit(compile_seconds=30)
def solve_spline(source: Array, target: Array) -> ThinPlateSpline:
    """Fit a spline to checked landmarks."""
    count, dimension = source.shape
    source = source.astype(xp.result_type(source, target))
    basis = _evaluate_basis(source, source)
    constraints = xp.pad(basis[:, count:].T, ((0, 0), (0, dimension + 1)))
    system = xp.concatenate([basis, constraints])
    centroid, identity = target.mean(axis=0), xp.eye(len(system), count + 1, dtype=source.dtype)
    centered = target - centroid
    # Multiplying the inverse by `target` would lose the interpolation of nearby landmarks.
    right_sides = [xp.pad(centered, ((0, dimension + 1), (0, 0))), identity[:, :count]]
    solution = xp.linalg.solve(system, xp.concatenate(right_sides, axis=1))
    coefficients, inverse = solution[:, :dimension], solution[:count, dimension:]
    size = _compute_size(source)
    energy = xp.sum(coefficients[:count] / size * (centered / size)) * size ** (dimension - 2)
    matrix = (inverse + inverse.T) / 2 / size / size ** (3 - dimension)
    coefficients = coefficients + identity[:, count:] * centroid
    return ThinPlateSpline(source, target, coefficients, xp.maximum(energy, 0), matrix)


@backend.jit(compile_seconds=3)
def _evaluate_spline(source: Array, coefficients: Array, points: Array) -> Array:
    def evaluate_chunk(chunk: Array) -> Array:
        return matmul(_evaluate_basis(source, chunk), coefficients)

    rows = points.reshape(-1, source.shape[1])
    return map_chunks(evaluate_chunk, rows, _MAX_KERNEL_ELEMENTS / len(source)).reshape(
        points.shape
    )
