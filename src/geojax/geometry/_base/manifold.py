"""Riemannian manifolds: metric spaces with tangent vectors."""

import abc
import math
from typing import Any, ClassVar

from geojax._core.backend import Array, matmul, xp
from geojax._core.inputs import as_count
from geojax._core.jobs import require_memory
from geojax._core.precision import precise
from geojax._core.random import as_key, draw_normal
from geojax._numerics.elementary import compute_norm, get_epsilon, safe_sqrt
from geojax.geometry._base.descent import MeanTerms, find_mean, generate_jitter
from geojax.geometry._base.operation import operation
from geojax.geometry._base.space import MetricSpace


class Manifold(MetricSpace):
    """A Riemannian manifold. Tangent vectors are stored in the shape of a point.

    A subclass is a frozen dataclass that gives `shape`, `dim`, `belongs`, `project`, `exp`, `log`,
    `transport`, `to_coordinates` and `from_coordinates` in plain JAX, broadcasting over leading
    axes. The rest is derived, and can be overridden where a closed form is faster.

    Attributes
    ----------
    shape : tuple of int
        The shape of one point.
    dim : int
        The dimension of the manifold.

    Examples
    --------
    >>> from geojax.geometry import Euclidean
    >>> M = Euclidean(2)
    >>> isinstance(M, Manifold), M.geodesic([0, 0], [2, 4], 0.5).tolist()
    (True, [1.0, 2.0])
    """

    @property
    @abc.abstractmethod
    def dim(self) -> int:
        """The dimension of the manifold."""

    @abc.abstractmethod
    @operation("vector")
    def project(self, x: Array) -> Array:
        """Return a point of the manifold close to any array of a point's shape.

        Parameters
        ----------
        x : array_like, shape (..., *shape)

        Returns
        -------
        array, shape (..., *shape)
        """

    @abc.abstractmethod
    @operation("point", "vector")
    def exp(self, p: Array, v: Array) -> Array:
        """Follow the geodesic that leaves `p` with velocity `v` for unit time.

        Parameters
        ----------
        p, v : array_like, shape (..., *shape)

        Returns
        -------
        array, shape (..., *shape)
        """

    @abc.abstractmethod
    @operation("point", "point")
    def log(self, p: Array, q: Array) -> Array:
        """Return the velocity at `p` of a shortest geodesic that reaches `q` in unit time.

        Parameters
        ----------
        p, q : array_like, shape (..., *shape)

        Returns
        -------
        array, shape (..., *shape)
        """

    @abc.abstractmethod
    @operation("point", "point", "vector")
    def transport(self, p: Array, q: Array, v: Array) -> Array:
        """Carry a tangent vector from `p` to `q` along the geodesic, by parallel transport.

        Parameters
        ----------
        p, q, v : array_like, shape (..., *shape)

        Returns
        -------
        array, shape (..., *shape)
        """

    @abc.abstractmethod
    @operation("point", "vector")
    def to_coordinates(self, p: Array, v: Array) -> Array:
        """Express a tangent vector at `p` in a basis that is orthonormal in the metric.

        Parameters
        ----------
        p, v : array_like, shape (..., *shape)

        Returns
        -------
        array, shape (..., dim)
        """

    @abc.abstractmethod
    @operation("point", "coordinates")
    def from_coordinates(self, p: Array, c: Array) -> Array:
        """Return the tangent vector at `p` with the given orthonormal coordinates.

        Parameters
        ----------
        p : array_like, shape (..., *shape)
        c : array_like, shape (..., dim)

        Returns
        -------
        array, shape (..., *shape)
        """

    @operation("point", "vector", "vector")
    def metric(self, p: Array, u: Array, v: Array) -> Array:
        """Return the inner product of two tangent vectors at `p`.

        Parameters
        ----------
        p, u, v : array_like, shape (..., *shape)

        Returns
        -------
        array, shape (...)
        """
        return xp.sum(self.to_coordinates(p, u) * self.to_coordinates(p, v), axis=-1)

    @operation("point", "vector")
    def norm(self, p: Array, v: Array) -> Array:
        """Return the length of a tangent vector at `p`.

        Parameters
        ----------
        p, v : array_like, shape (..., *shape)

        Returns
        -------
        array, shape (...)
        """
        return compute_norm(self.to_coordinates(p, v))

    @operation("point", "point", "scalar")
    def geodesic(self, p: Array, q: Array, t: Array) -> Array:
        """Return the point a fraction `t` of the way from `p` to `q`.

        Parameters
        ----------
        p, q : array_like, shape (..., *shape)
        t : array_like, shape (...)
            Broadcasts with the leading axes; values outside [0, 1] extrapolate.

        Returns
        -------
        array, shape (..., *shape)
        """
        return self.exp(p, t.reshape(t.shape + (1,) * len(self.shape)) * self.log(p, q))

    def squared_dist(self, p: Array, q: Array) -> Array:
        v = self.log(p, q)
        return self.metric(p, v, v)

    def dist(self, p: Array, q: Array) -> Array:
        return safe_sqrt(self.squared_dist(p, q))

    @precise
    def random_point(self, key: Any, sample_shape: Any = (), dtype: Any = float) -> Array:
        """Draw points, for tests and examples.

        Parameters
        ----------
        key : int or JAX key
        sample_shape : int or tuple of int
        dtype : dtype
            By default float64, or float32 when traced with JAX's 64-bit mode off.

        Returns
        -------
        array, shape (*sample_shape, *shape)
        """
        batch = tuple(sample_shape) if xp.iterable(sample_shape) else (sample_shape,)
        shape = (*(as_count(size, "sample_shape", at_least=0) for size in batch), *self.shape)
        require_memory(
            64 * math.prod(shape), f"{math.prod(batch):,} points of {self}", "Lower sample_shape."
        )
        return self.from_noise(draw_normal(as_key(key), shape, dtype))

    @operation("vector")
    def from_noise(self, x: Array) -> Array:
        """Map standard normal arrays to points; `random_point` draws through this."""
        return self.project(x)

    # What follows is for code that builds on a manifold, and for subclasses to override.

    convexity_radius: ClassVar[float] = 0.0
    """A mean with all the data this close is the only one; infinite without positive curvature."""

    @operation("point", "point")
    def log_coordinates(self, p: Array, q: Array) -> Array:
        """Return ``to_coordinates(p, log(p, q))``, which many spaces have a shorter way to."""
        return self.to_coordinates(p, self.log(p, q))

    def find_mean(self, X: Array, weights: Array, start: Array | None = None) -> Any:
        return find_mean(self, X, weights, start)

    def mean_start(self, X: Array, weights: Array) -> Array:
        """Return a first guess of the mean."""
        return X[xp.argmax(weights)]

    def prepare_mean(self, X: Array) -> Any:
        """Do the work that `mean_terms` needs once per sample."""
        return X

    def mean_terms(self, p: Array, A: Any, weights: Array) -> MeanTerms:
        """Return the cost at `p` and its gradient, given ``A = prepare_mean(X)``."""
        C = self.log_coordinates(p, A)
        squares = xp.sum(C * C, axis=-1)
        rounding = xp.abs(p) * generate_jitter(p.size, 0, p.dtype).reshape(p.shape)
        scale = self.norm(p, rounding) + matmul(xp.abs(weights), xp.sqrt(squares))
        return MeanTerms(matmul(weights, squares), matmul(weights, C), 4 * get_epsilon(p) * scale)

    def is_lowest_mean(self, p: Array, X: Array, weights: Array) -> Array:
        """Tell whether the local minimum `p` is certainly the global one."""
        return xp.all((self.dist(p, X) < self.convexity_radius) | (weights == 0))
