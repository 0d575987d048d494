"""NaN from the methods of a user-defined space is an error, never a result."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

from geojax import learning
from geojax.geometry import Manifold


@dataclasses.dataclass(frozen=True)
class FaultyLine(Manifold):
    """The real line, except that distances above 0.1 are NaN, and optionally logarithms too."""

    has_faulty_log: bool = False
    shape, dim, convexity_radius = (1,), 1, np.inf

    def dist(self, p, q):
        return jnp.where(jnp.abs(q - p) > 0.1, jnp.nan, jnp.abs(q - p))[..., 0]

    def squared_dist(self, p, q):
        return self.dist(p, q) ** 2

    def log(self, p, q):
        return jnp.where(self.has_faulty_log & (q - p > 0.1), jnp.nan, q - p)

    def exp(self, p, v):
        return p + v

    def project(self, x):
        return x

    def transport(self, p, q, v):
        return v + 0 * (p + q)

    def to_coordinates(self, p, v):
        return v + 0 * p

    def from_coordinates(self, p, c):
        return c + 0 * p


M, X = FaultyLine(), np.sin(np.arange(8.0))[:, None]


@pytest.mark.parametrize(
    "call",
    [
        lambda: learning.frechet_mean(FaultyLine(True), X),
        lambda: learning.geometric_median(FaultyLine(True), X),
        lambda: learning.mean_confidence_region(M, X, key=0, n_resamples=19),
        lambda: learning.principal_geodesic_analysis(M, X, n_components=1),
        lambda: learning.kernel_regression(M, X, X, bandwidth=1).predict(X),
        lambda: learning.select_kernel_bandwidth(M, X, X),
        lambda: learning.select_kernel_bandwidth(None, range(8), X, [1], response_space=M),
        lambda: learning.geodesic_regression(M, range(8), X),
    ],
)
def test_nan_is_refused(call):
    with pytest.raises(ValueError, match=r"(?i)FaultyLine.* nan"):
        call()
