"""Metric spaces: all that distance-based statistics need."""

import abc
import dataclasses
import math
from typing import Any

import jax
import numpy as np

from geojax._core.backend import Array, xp
from geojax._core.precision import precise
from geojax._numerics.elementary import safe_sqrt
from geojax.geometry._base.blocks import map_pairs
from geojax.geometry._base.immutability import require_unchanged
from geojax.geometry._base.operation import (
    as_unchecked_floats,
    get_batch_shape,
    operation,
    require_points,
)
from geojax.geometry._base.pairwise import compute_pairwise_distances

STORAGE_TOLERANCE = 1e-4
"""The relative error up to which a stored point is taken to meet a constraint, in any dtype."""


class MetricSpace(abc.ABC):
    """A set of points with a distance.

    A subclass is a frozen dataclass that gives `shape`, `dist` and `belongs` in plain JAX,
    broadcasting over leading axes. Conversion, checks, the precision rule and compilation are
    added to its methods, and it becomes a static pytree.

    Attributes
    ----------
    shape : tuple of int
        The shape of one point.

    Examples
    --------
    >>> import dataclasses
    >>> import jax.numpy as jnp
    >>> @dataclasses.dataclass(frozen=True)
    ... class CityBlocks(MetricSpace):
    ...     shape = (2,)
    ...
    ...     def dist(self, p, q):
    ...         return jnp.abs(p - q).sum(-1)
    >>> CityBlocks().pairwise_dist([[0, 0], [1, 2]]).tolist()
    [[0.0, 3.0], [3.0, 0.0]]
    """

    shape: tuple[int, ...]

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_static(cls)
        for name, method in list(vars(cls).items()):
            inherited = getattr(super(cls, cls), name, None)
            if hasattr(inherited, "roles") and not hasattr(method, "roles"):
                method.__doc__ = method.__doc__ or inherited.__doc__
                setattr(cls, name, operation(*inherited.roles)(method))  # type: ignore[union-attr]

    @property
    def _is_user_defined(self) -> bool:
        """Whether the methods are written in plain JAX, and so cannot run on NumPy."""
        return not type(self).__module__.startswith("geojax.geometry.")

    def _require_unchanged(self) -> None:
        if self._is_user_defined:
            require_unchanged(self)

    def __repr__(self) -> str:
        fields: Any = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        return f"{type(self).__name__}({', '.join(repr(getattr(self, f.name)) for f in fields)})"

    @abc.abstractmethod
    @operation("point", "point")
    def dist(self, p: Array, q: Array) -> Array:
        """Return the distance between points.

        Parameters
        ----------
        p, q : array_like, shape (..., *shape)

        Returns
        -------
        array, shape (...)
        """

    @operation("point", "point")
    def squared_dist(self, p: Array, q: Array) -> Array:
        """Return the squared distance, which stays differentiable where points coincide.

        Parameters
        ----------
        p, q : array_like, shape (..., *shape)

        Returns
        -------
        array, shape (...)
        """
        return self.dist(p, q) ** 2

    @operation("candidate")
    def belongs(self, p: Array) -> Array:
        """Tell which arrays are points of the space, to within rounding.

        Parameters
        ----------
        p : array_like, shape (..., *shape)

        Returns
        -------
        array of bool, shape (...)
        """
        return xp.isfinite(p).all(axis=tuple(range(-len(self.shape), 0)))

    @precise
    def pairwise_dist(self, X: Any, Y: Any = None) -> Array:
        """Return the distances between all pairs of points.

        Parameters
        ----------
        X : array_like, shape (..., n, *shape)
        Y : array_like, shape (..., m, *shape), optional
            Without it the pairs are those within `X`, and the result is exactly symmetric with a
            zero diagonal.

        Returns
        -------
        array, shape (..., n, m)
        """
        samples = self.convert({"X": X} if Y is None else {"X": X, "Y": Y})
        return compute_pairwise_distances(
            self, *(self.check_sample(x, name) for name, x in samples.items())
        )

    # What follows is for code that builds on a space, and for subclasses to override.

    concurrent_tiles = False
    """Whether `block_dist` may run on several threads, as it may without batched LAPACK calls."""

    @property
    def _numpy_tile_seconds(self) -> float:
        """The processor time that tiles take on NumPy before compiling them is likely to pay."""
        return 2.5

    @property
    def tile_size(self) -> int:
        """The side of the tiles of `pairwise_dist`; one should take well under a second."""
        size = math.prod(self.shape)
        return 400 if self.concurrent_tiles else max(8, min(512, 2048 // math.isqrt(size)))

    @property
    def sample_ndim(self) -> int:
        """The number of axes of one sample."""
        return 1 + len(self.shape)

    def convert(self, points: dict[str, Any]) -> dict[str, Array]:
        """Convert the named arguments of one call to arrays, without checking their values."""
        return {name: as_unchecked_floats(x, name) for name, x in points.items()}

    def check_sample(self, X: Array, name: str) -> Array:
        """Return a converted sample, shape (..., n, *shape), after refusing any bad point."""
        if not get_batch_shape(self, X, name, self.shape):
            raise ValueError(f"{name} is a single point of {self}. Pass a stack of points.")
        require_points(self, X, name)
        return X

    def check_queries(self, X: Array, name: str, sample: Array) -> Array:
        """Do the same for new points whose distances to a checked `sample` are needed."""
        return self.check_sample(X, name)

    def explain(self, p: np.ndarray) -> str:
        """Say why one finite array fails `belongs`, and what to do about it."""
        return "it fails belongs(). Check how it was made."

    def prepare(self, X: Array) -> Any:
        """Do the work that distances need once per point, such as a matrix logarithm.

        The result is a pytree of arrays whose first axis runs over the n points of `X`, so that
        any slice or gather of it is prepared too. Like the two methods below, this is unchecked.
        """
        return X

    def block_dist(self, A: Any, B: Any) -> Array:
        """Return the (a, b) distances between two prepared blocks of a few hundred points."""
        return map_pairs(self.dist, A, B)

    def block_squared_dist(self, A: Any, B: Any) -> Array:
        """Return the squares of `block_dist`."""
        return self.block_dist(A, B) ** 2

    def find_mean(self, X: Array, weights: Array, start: Array | None = None) -> Any:
        """Return the Fréchet mean, its variance, whether it converged, and the number of steps.

        The weights sum to 1 and may be negative. From a `start`, a local minimum will do.
        """
        raise TypeError(f"{self} has no mean. Use a Manifold, such as Euclidean or Sphere.")


class SquaresFirst(MetricSpace):
    """A space that gives `squared_dist` and `block_squared_dist`, whose roots are its distances."""

    def dist(self, p: Array, q: Array) -> Array:
        return safe_sqrt(self.squared_dist(p, q))

    def block_dist(self, A: Any, B: Any) -> Array:
        return safe_sqrt(self.block_squared_dist(A, B))

    def block_squared_dist(self, A: Any, B: Any) -> Array:
        return map_pairs(self.squared_dist, A, B)
