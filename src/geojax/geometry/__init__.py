"""Spaces that data lives in."""

from geojax.geometry._base.manifold import Manifold
from geojax.geometry._base.space import MetricSpace
from geojax.geometry._discrete import Discrete
from geojax.geometry._euclidean import Euclidean
from geojax.geometry._grassmann import Grassmann
from geojax.geometry._hyperbolic import Hyperbolic
from geojax.geometry._power import Power
from geojax.geometry._precomputed import Precomputed
from geojax.geometry._product import Product
from geojax.geometry._rotations.special_orthogonal import SpecialOrthogonal
from geojax.geometry._shapes.kendall import FullProcrustes, KendallShape
from geojax.geometry._shapes.landmarks import align_landmarks, centroid_size
from geojax.geometry._spd.affine_invariant import SPDAffineInvariant
from geojax.geometry._spd.bures_wasserstein import SPDBuresWasserstein
from geojax.geometry._spd.correlation import Correlation
from geojax.geometry._spd.log_cholesky import SPDLogCholesky
from geojax.geometry._spd.log_euclidean import SPDLogEuclidean
from geojax.geometry._sphere import ChordalSphere, Sphere
from geojax.geometry._torus import Torus

__all__ = [
    "ChordalSphere",
    "Correlation",
    "Discrete",
    "Euclidean",
    "FullProcrustes",
    "Grassmann",
    "Hyperbolic",
    "KendallShape",
    "Manifold",
    "MetricSpace",
    "Power",
    "Precomputed",
    "Product",
    "SPDAffineInvariant",
    "SPDBuresWasserstein",
    "SPDLogCholesky",
    "SPDLogEuclidean",
    "SpecialOrthogonal",
    "Sphere",
    "Torus",
    "align_landmarks",
    "centroid_size",
]
