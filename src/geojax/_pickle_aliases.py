"""Module names that pickles of earlier releases import, and the modules that hold their classes."""

import sys

_CURRENT_MODULES = {
    "geojax.geometry._affine_invariant": "geojax.geometry._spd.affine_invariant",
    "geojax.geometry._bures_wasserstein": "geojax.geometry._spd.bures_wasserstein",
    "geojax.geometry._correlation": "geojax.geometry._spd.correlation",
    "geojax.geometry._kendall": "geojax.geometry._shapes.kendall",
    "geojax.geometry._log_cholesky": "geojax.geometry._spd.log_cholesky",
    "geojax.geometry._manifold": "geojax.geometry._base.manifold",
    "geojax.geometry._space": "geojax.geometry._base.space",
    "geojax.learning._bandwidth": "geojax.learning._regression.bandwidth",
    "geojax.learning._geodesic_regression": "geojax.learning._regression.geodesic",
    "geojax.learning._kernel_regression": "geojax.learning._regression.kernel",
    "geojax.learning._mean": "geojax.learning._location.mean",
    "geojax.learning._mean_region": "geojax.learning._location.mean_region",
    "geojax.learning._median": "geojax.learning._location.median",
    "geojax.learning._pga": "geojax.learning._embedding.pga",
}


def register_aliases() -> None:
    """Make each stored module name resolve, once the current modules are imported."""
    sys.modules.update({old: sys.modules[new] for old, new in _CURRENT_MODULES.items()})
