"""What the spaces of `d` unconstrained numbers share."""

import dataclasses

from geojax._core.backend import Array
from geojax._core.inputs import as_count
from geojax.geometry._base.manifold import Manifold


@dataclasses.dataclass(frozen=True, repr=False)
class Vectors(Manifold):
    """A manifold of dimension `d` whose points have shape (d,)."""

    d: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "d", as_count(self.d, "d"))
        object.__setattr__(self, "shape", (self.d,))

    @property
    def dim(self) -> int:
        return self.d

    def check_sample(self, X: Array, name: str) -> Array:
        return super().check_sample(X[:, None] if self.d == X.ndim == 1 else X, name)
