"""Products of different spaces."""

import dataclasses
import functools
import math
import operator
from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_traced, xp
from geojax._core.inputs import as_array, as_floats, as_positive
from geojax._core.precision import precise
from geojax._numerics.solvers import SolverResult
from geojax.geometry._base.manifold import Manifold
from geojax.geometry._base.operation import get_batch_shape
from geojax.geometry._base.space import MetricSpace, SquaresFirst


def require_factor(space: Any, name: str) -> None:
    """Refuse what is not a space whose points are arrays of their own."""
    if not isinstance(space, MetricSpace):
        raise TypeError(f"{name} must be a space, such as Sphere(3), not {space!r}.")
    if space.sample_ndim != 1 + len(space.shape):
        raise TypeError(
            f"{name} is {space}, which has no points to combine. Combine the distance matrices "
            "yourself, as the root of the sum of their squares."
        )


def _unpack_factors(factors: tuple[Any, ...]) -> tuple[Any, ...]:
    listed = len(factors) == 1 and isinstance(factors[0], list | tuple)
    return tuple(factors[0]) if listed else factors


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class Product(SquaresFirst):
    """Several spaces side by side, such as a shape with a size, or a tensor with a direction.

    The squared distance is the weighted sum of the factors' squared distances. A point is one
    vector: the factors' points, flattened and put end to end. `join` makes points and tangent
    vectors, and `split` takes them apart.

    If every factor is a `Manifold`, so is the product. It then acts factor by factor, and is at
    its cut locus where any factor is. Otherwise it has distances only.

    Parameters
    ----------
    *factors : MetricSpace
        Any spaces but `Precomputed`, or one list of them. The labels of a `Discrete` factor must
        be numbers or booleans.
    weights : sequence of float, optional
        A positive number for each factor, by default 1. The inverse of each factor's Fréchet
        variance makes all count equally, whatever their units.

    Examples
    --------
    >>> from geojax.geometry import Euclidean, Sphere
    >>> M = Product(Sphere(3), Euclidean(1), weights=(1, 4))
    >>> X = M.join([[0, 0, 1], [0, 0, 1]], [2, 5])
    >>> X.shape, float(M.dist(X[0], X[1]))
    ((2, 4), 6.0)
    >>> [part.tolist() for part in M.split(M.geodesic(X[0], X[1], 0.5))]
    [[0.0, 0.0, 1.0], [3.5]]
    """

    factors: tuple[Any, ...]
    weights: tuple[float, ...]

    def __new__(cls, *factors: Any, weights: Any = None) -> Any:
        is_manifold = factors and all(
            isinstance(factor, Manifold) for factor in _unpack_factors(factors)
        )
        return super().__new__(_ProductManifold if is_manifold and cls is Product else cls)

    def __init__(self, *factors: Any, weights: Any = None) -> None:
        factors = _unpack_factors(factors)
        if not factors:
            raise ValueError("Product needs factors, as in Product(Sphere(3), Euclidean(1)).")
        for i, factor in enumerate(factors):
            require_factor(factor, f"Factor {i}")
        weights = as_positive([1] * len(factors) if weights is None else weights, "weights")
        if is_traced(weights) or weights.shape != (len(factors),):
            raise ValueError(
                f"weights must be {len(factors)} fixed numbers, one for each factor, not {weights}."
            )
        object.__setattr__(self, "factors", factors)
        object.__setattr__(self, "weights", tuple(weights.tolist()))
        object.__setattr__(self, "shape", (sum(math.prod(M.shape) for M in factors),))
        object.__setattr__(self, "concurrent_tiles", all(M.concurrent_tiles for M in factors))

    @property
    def _is_user_defined(self) -> bool:
        return any(M._is_user_defined for M in self.factors)

    def _require_unchanged(self) -> None:
        for M in self.factors:
            M._require_unchanged()

    @property
    def tile_size(self) -> int:
        return min(M.tile_size for M in self.factors)

    def __repr__(self) -> str:
        weights = f", weights={self.weights}" if set(self.weights) != {1} else ""
        return f"Product({', '.join(map(repr, self.factors))}{weights})"

    @precise
    def join(self, *parts: Any) -> Array:
        """Put one array for each factor together, as points or tangent vectors of the product.

        Parameters
        ----------
        *parts : array_like, shape (..., *factor.shape)
            Equally many of each, or a single one. For a factor of shape (1,), such as
            ``Euclidean(1)``, that last axis may be left out.

        Returns
        -------
        array, shape (..., *shape)
        """
        if len(parts) != len(self.factors):
            raise ValueError(
                f"{self} has {len(self.factors)} factors, but join got {len(parts)} arrays. "
                "Pass one array for each, as separate arguments."
            )
        arrays, batches = [], []
        for i, (M, part) in enumerate(zip(self.factors, parts, strict=True)):
            name = f"parts[{i}]"
            if M.shape == () and as_array(part, name).dtype.kind in "OSUT":
                raise TypeError(
                    f"{name} holds text, but the points of a product are numbers. Number the "
                    "labels once for all your data, as np.unique(..., return_inverse=True) does."
                )
            x = as_floats(part, name, finite=False)
            arrays.append(x[..., None] if M.shape == (1,) != x.shape[-1:] else x)
            batches.append(get_batch_shape(M, arrays[-1], name, M.shape))
        if len(set(batches) - {()}) > 1:
            raise ValueError(
                f"The parts have the leading axes {', '.join(map(str, batches))}. "
                "Pass equally many of each, or a single one."
            )
        return _join_parts(self, arrays)

    @precise
    def split(self, x: Any) -> tuple[Array, ...]:
        """Take points or tangent vectors of the product apart.

        Parameters
        ----------
        x : array_like, shape (..., *shape)

        Returns
        -------
        tuple of arrays, shape (..., *factor.shape)
        """
        x = as_floats(x, "x", finite=False)
        batch = get_batch_shape(self, x, "x", self.shape)
        pieces = _split_last_axis(x, [math.prod(M.shape) for M in self.factors])
        return tuple(x.reshape(batch + M.shape) for M, x in zip(self.factors, pieces, strict=True))

    def _map_factors(self, method: str, *arrays: Array) -> list[Any]:
        """Call a method of every factor on its parts of the arrays."""
        rows = zip(self.factors, *map(self.split, arrays), strict=True)
        return [getattr(M, method)(*parts) for M, *parts in rows]

    def _sum_weighted(self, terms: Any) -> Array:
        return sum(weight * term for weight, term in zip(self.weights, terms, strict=True))

    def belongs(self, p: Array) -> Array:
        return functools.reduce(operator.and_, self._map_factors("belongs", p))

    def explain(self, p: np.ndarray) -> str:
        i = int(np.argmin(self._map_factors("belongs", p)))
        return f"in factor {i}, {self.factors[i]}, {self.factors[i].explain(self.split(p)[i])}"

    def squared_dist(self, p: Array, q: Array) -> Array:
        return self._sum_weighted(self._map_factors("squared_dist", p, q)).astype(p.dtype)

    def prepare(self, X: Array) -> Any:
        return self._map_factors("prepare", X)

    def block_squared_dist(self, A: Any, B: Any) -> Array:
        rows = zip(self.factors, A, B, strict=True)
        return self._sum_weighted(M.block_squared_dist(a, b) for M, a, b in rows)

    def find_mean(self, X: Array, weights: Array, start: Array | None = None) -> Any:
        starts = [None] * len(self.factors) if start is None else self.split(start)
        rows = zip(self.factors, self.split(X), starts, strict=True)
        means = [M.find_mean(x, weights, first) for M, x, first in rows]
        points, variances, converged, n_iter = zip(*means, strict=True)
        steps = xp.stack(n_iter).max()
        return SolverResult(
            _join_parts(self, points),
            self._sum_weighted(variances),
            xp.stack(converged).all(),
            steps,
        )


class _ProductManifold(Product, Manifold):
    @property
    def dim(self) -> int:
        return sum(M.dim for M in self.factors)

    def _concatenate_scaled(self, coordinates: list[Array]) -> Array:
        rows = zip(self.weights, coordinates, strict=True)
        return xp.concatenate([weight**0.5 * c for weight, c in rows], axis=-1)

    def project(self, x: Array) -> Array:
        return _join_parts(self, self._map_factors("project", x))

    def from_noise(self, x: Array) -> Array:
        return _join_parts(self, self._map_factors("from_noise", x))

    def exp(self, p: Array, v: Array) -> Array:
        return _join_parts(self, self._map_factors("exp", p, v))

    def log(self, p: Array, q: Array) -> Array:
        return _join_parts(self, self._map_factors("log", p, q))

    def transport(self, p: Array, q: Array, v: Array) -> Array:
        return _join_parts(self, self._map_factors("transport", p, q, v))

    def log_coordinates(self, p: Array, q: Array) -> Array:
        return self._concatenate_scaled(self._map_factors("log_coordinates", p, q))

    def to_coordinates(self, p: Array, v: Array) -> Array:
        return self._concatenate_scaled(self._map_factors("to_coordinates", p, v))

    def from_coordinates(self, p: Array, c: Array) -> Array:
        pieces = _split_last_axis(c, [M.dim for M in self.factors])
        rows = zip(self.factors, self.weights, self.split(p), pieces, strict=True)
        return _join_parts(self, [M.from_coordinates(x, c / w**0.5) for M, w, x, c in rows])


def _split_last_axis(x: Array, sizes: list[int]) -> list[Array]:
    return [x[..., end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)]


@backend.jit(static_argnums=0)
def _join_parts(space: Product, parts: Any) -> Array:
    rows = [
        x.reshape(*x.shape[: x.ndim - len(M.shape)], math.prod(M.shape))
        for M, x in zip(space.factors, parts, strict=True)
    ]
    batch = np.broadcast_shapes(*(x.shape[:-1] for x in rows))
    return xp.concatenate([xp.broadcast_to(x, (*batch, x.shape[-1])) for x in rows], axis=-1)
