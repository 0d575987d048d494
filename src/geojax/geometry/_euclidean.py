"""Vectors of numbers."""

from typing import Any

from geojax._core.backend import Array, xp
from geojax._numerics.elementary import floor_power_of_two, safe_sqrt
from geojax.geometry._base.flat import FlatManifold
from geojax.geometry._base.vectors import Vectors


class Euclidean(Vectors, FlatManifold):
    """Vectors of `d` numbers with the usual distance.

    Parameters
    ----------
    d : int
        Points have shape (d,). A sample for ``Euclidean(1)`` may also have shape (n,).

    Examples
    --------
    >>> float(Euclidean(2).dist([0, 0], [3, 4]))
    5.0
    """

    def project(self, x: Array) -> Array:
        return x

    def chart(self, p: Array) -> Array:
        return p

    def unchart(self, c: Array) -> Array:
        return c

    def to_coordinates(self, p: Array, v: Array) -> Array:
        return xp.broadcast_arrays(p, v)[1]

    def from_coordinates(self, p: Array, c: Array) -> Array:
        return xp.broadcast_arrays(p, c)[1]

    def block_dist(self, A: Any, B: Any) -> Array:
        # Squares overflow or underflow long before distances do, so remove the units first.
        scale = floor_power_of_two(xp.maximum(xp.abs(A).max(initial=0), xp.abs(B).max(initial=0)))
        return scale * safe_sqrt(self.block_squared_dist(A / scale, B / scale))
