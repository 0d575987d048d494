"""Geometric statistics in JAX.

`geojax.geometry` holds the spaces and `geojax.learning` the statistics that work on any of them.
"""

from geojax import datasets, geometry, io, learning, morphometrics, plot
from geojax._pickle_aliases import register_aliases

__all__ = ["datasets", "geometry", "io", "learning", "morphometrics", "plot"]
__version__ = "0.1.0"

register_aliases()
