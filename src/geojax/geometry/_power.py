"""Many copies of one space."""

import dataclasses
from typing import Any

import jax
import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_tracing, xp
from geojax._core.inputs import as_count
from geojax._numerics.elementary import flatten_matrices
from geojax._numerics.solvers import SolverResult
from geojax.geometry._base.blocks import compute_squared_euclidean
from geojax.geometry._base.flat import FlatManifold
from geojax.geometry._base.manifold import Manifold
from geojax.geometry._base.space import SquaresFirst
from geojax.geometry._product import require_factor


@dataclasses.dataclass(frozen=True, repr=False)
class Power(SquaresFirst):
    """A row of `count` points of one space, such as the tensors along a fibre tract.

    The squared distance is the sum of the squared distances at each position. If `space` is a
    `Manifold`, so is its power. It then acts position by position, and is at its cut locus where
    any position is. The time to compile does not grow with `count`.

    Parameters
    ----------
    space : MetricSpace
        Any space but `Precomputed`. The labels of `Discrete` must be numbers or booleans.
    count : int
        Points have shape (count, *space.shape).

    Examples
    --------
    >>> from geojax.geometry import SPDLogEuclidean
    >>> tracts = Power(SPDLogEuclidean(3), 100)
    >>> tracts.shape, tracts.dim
    ((100, 3, 3), 600)
    >>> tracts.pairwise_dist(tracts.random_point(0, 5)).shape
    (5, 5)
    """

    space: Any
    count: int

    def __new__(cls, space: Any = None, count: Any = None) -> Any:
        is_manifold = isinstance(space, Manifold) and cls is Power
        return super().__new__(_PowerManifold if is_manifold else cls)

    def __post_init__(self) -> None:
        require_factor(self.space, "space")
        object.__setattr__(self, "count", as_count(self.count, "count"))
        object.__setattr__(self, "shape", (self.count, *self.space.shape))
        object.__setattr__(self, "concurrent_tiles", self.space.concurrent_tiles)

    @property
    def _is_user_defined(self) -> bool:
        return self.space._is_user_defined

    def _require_unchanged(self) -> None:
        self.space._require_unchanged()

    @property
    def tile_size(self) -> int:
        return max(4, int(self.space.tile_size / max(1, self.count / 64) ** 0.5))

    def __repr__(self) -> str:
        return f"Power({self.space}, {self.count})"

    def belongs(self, p: Array) -> Array:
        return self.space.belongs(p).all(-1)

    def explain(self, p: np.ndarray) -> str:
        i = np.argmin(self.space.belongs(p))
        return f"at position {i}, {self.space.explain(p[i])}"

    def squared_dist(self, p: Array, q: Array) -> Array:
        return self.space.squared_dist(p, q).sum(-1).astype(p.dtype)

    def prepare(self, X: Array) -> Any:
        if isinstance(self.space, FlatManifold):
            return flatten_matrices(self.space.chart(X))
        A = self.space.prepare(X.reshape(len(X) * self.count, *self.space.shape))
        return jax.tree.map(lambda a: a.reshape(len(X), self.count, *a.shape[1:]), A)

    def block_squared_dist(self, A: Any, B: Any) -> Array:
        if isinstance(self.space, FlatManifold):
            return compute_squared_euclidean(A, B)

        def add_position(total: Array, pair: Any) -> tuple[Array, None]:
            return total + self.space.block_squared_dist(*pair), None

        pairs = jax.tree.map(lambda a: a.swapaxes(0, 1), (A, B))
        total: Array = 0
        if is_tracing():
            first = jax.tree.map(lambda a: a[0], pairs)
            total = xp.zeros_like(jax.eval_shape(self.space.block_squared_dist, *first))
        return backend.scan(add_position, total, pairs)[0]

    def find_mean(self, X: Array, weights: Array, start: Array | None = None) -> Any:
        find_means = backend.vmap(self.space.find_mean, (1, None, 0))
        point, variance, converged, n_iter = find_means(X, weights, start)
        return SolverResult(point, variance.sum(), converged.all(), n_iter.max())


class _PowerManifold(Power, Manifold):
    @property
    def dim(self) -> int:
        return self.count * self.space.dim

    def project(self, x: Array) -> Array:
        return self.space.project(x)

    def from_noise(self, x: Array) -> Array:
        return self.space.from_noise(x)

    def exp(self, p: Array, v: Array) -> Array:
        return self.space.exp(p, v)

    def log(self, p: Array, q: Array) -> Array:
        return self.space.log(p, q)

    def transport(self, p: Array, q: Array, v: Array) -> Array:
        return self.space.transport(p, q, v)

    def log_coordinates(self, p: Array, q: Array) -> Array:
        return flatten_matrices(self.space.log_coordinates(p, q))

    def to_coordinates(self, p: Array, v: Array) -> Array:
        return flatten_matrices(self.space.to_coordinates(p, v))

    def from_coordinates(self, p: Array, c: Array) -> Array:
        return self.space.from_coordinates(p, c.reshape(*c.shape[:-1], self.count, self.space.dim))
