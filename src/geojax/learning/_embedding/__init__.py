"""Low-dimensional coordinates for a sample."""

from geojax.learning._embedding.mds import MultidimensionalScaling, compute_mds
from geojax.learning._embedding.pga import PrincipalGeodesics, principal_geodesic_analysis

__all__ = [
    "MultidimensionalScaling",
    "PrincipalGeodesics",
    "compute_mds",
    "principal_geodesic_analysis",
]
