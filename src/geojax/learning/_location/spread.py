"""How widely a sample is spread, relative to the curvature and the cut loci of its space."""

import numpy as np

from geojax._core.backend import Array, stop_gradient, xp
from geojax._numerics.elementary import compute_norm, get_epsilon
from geojax.geometry import Manifold
from geojax.geometry._internal import FlatManifold
from geojax.learning._calibration import EXTENSION_FACTOR

_MAX_LENGTH_DEFICIT = 0.01
_MAX_DISTORTION_PAIRS = 128


def find_remote_samples(M: Manifold, center: Array, X: Array, margin: Array = 1.0) -> Array:
    """Mark samples beyond a third of the way to the cut locus of `center`, divided by `margin`.

    Their geodesics stop minimising length when extended, a test that needs no knowledge of the
    space. `center` and `margin` are given once, or once for each sample.
    """
    if M.convexity_radius == xp.inf:
        return xp.zeros(len(X), bool)
    center, X = stop_gradient((center, X))
    velocities = (M.log(center, X).T * xp.asarray(EXTENSION_FACTOR * margin, X.dtype)).T
    lengths = M.norm(center, velocities)
    deficits = lengths - M.dist(center, M.exp(center, velocities))
    return ~(deficits <= _MAX_LENGTH_DEFICIT * lengths + 64 * get_epsilon(X) ** 0.75)


def is_concentrated(M: Manifold, center: Array, X: Array, margin: Array = 1.0) -> Array:
    """Tell whether `find_remote_samples` marks none, so that every weighted mean is unique."""
    return ~find_remote_samples(M, center, X, margin).any()


def compute_distortion(M: Manifold, X: Array, tangents: Array) -> Array:
    """Return the relative RMS error of distances between the tangent coordinates of `X`.

    The pairs form a lattice in the ranks of the norms, so the row order does not matter.
    """
    if isinstance(M, FlatManifold):
        return xp.zeros((), tangents.dtype)
    X, tangents = stop_gradient((X, tangents))
    order, count = xp.argsort(compute_norm(tangents)), min(len(X) - 1, _MAX_DISTORTION_PAIRS)
    ranks = np.arange(1, count + 1) * (len(X) - 1) // count
    first, second = order[ranks], order[(ranks * int(0.618 * len(X)) + 1) % len(X)]
    exact = M.dist(X[first], X[second])
    error = compute_norm(compute_norm(tangents[first] - tangents[second]) - exact)
    total = compute_norm(exact)
    return error / xp.where(total > 0, total, 1)
