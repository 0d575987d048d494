"""The distance that tests use: one of strong negative type, where the space has a natural one.

A distance covariance in a geodesic distance on a compact space can vanish under dependence: arc
length cannot detect that a direction's axis matters. The chord in a Euclidean embedding can, and it
agrees with the geodesic distance to second order for nearby points.
"""

import dataclasses
from typing import Any

from geojax._core.backend import Array, einsum, xp
from geojax._numerics.elementary import get_epsilon, safe_sqrt
from geojax.geometry import (
    ChordalSphere,
    Euclidean,
    FullProcrustes,
    Grassmann,
    KendallShape,
    MetricSpace,
    Power,
    Product,
    SpecialOrthogonal,
    Sphere,
    Torus,
)

_CANCELLATION_ULPS = 64


@dataclasses.dataclass(frozen=True, repr=False)
class _Chordal(MetricSpace):
    """The points of a torus or a rotation group, at the distance of their embedding."""

    space: Any
    concurrent_tiles = True
    _is_user_defined = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", self.space.shape)

    def dist(self, p: Array, q: Array) -> Array:
        raise NotImplementedError("Tests use only block_dist.")

    def prepare(self, X: Array) -> Any:
        if isinstance(self.space, Torus):
            return xp.concatenate([xp.cos(X), xp.sin(X)], axis=1)
        return X.reshape(len(X), -1) * 0.5**0.5

    def block_squared_dist(self, A: Any, B: Any) -> Array:
        return Euclidean(A.shape[1]).block_squared_dist(A, B)

    def block_dist(self, A: Any, B: Any) -> Array:
        return safe_sqrt(self.block_squared_dist(A, B))


class _ChordalGrassmann(_Chordal):
    """Subspaces at the root sum of squared sines of their principal angles."""

    def prepare(self, X: Array) -> Any:
        return self.space.project(X)

    def block_squared_dist(self, A: Any, B: Any) -> Array:
        k = A.shape[-1]
        squares = k - sum((einsum("an,bnj->abj", A[..., i], B) ** 2).sum(-1) for i in range(k))
        return xp.where(squares < _CANCELLATION_ULPS * k * get_epsilon(A), 0, squares)


def get_test_space(space: MetricSpace) -> MetricSpace:
    """Return a space with the same points, whose `prepare` and `block_dist` give the chord.

    Spaces with no such embedding that keeps their symmetries, such as `SPDAffineInvariant`, and
    user-defined ones are returned as they are.
    """
    if isinstance(space, Product):
        return Product([get_test_space(M) for M in space.factors], weights=space.weights)
    if isinstance(space, Power):
        return Power(get_test_space(space.space), space.count)
    if space._is_user_defined:
        return space
    if isinstance(space, Sphere):
        return ChordalSphere(space.d)
    if isinstance(space, KendallShape):
        return FullProcrustes(space.shape)
    if isinstance(space, Grassmann):
        return _ChordalGrassmann(space)
    return _Chordal(space) if isinstance(space, Torus | SpecialOrthogonal) else space
