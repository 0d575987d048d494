"""Metrics on positive definite matrices. Stored pickles import SPDLogEuclidean from here."""

from geojax.geometry._spd.log_euclidean import SPDLogEuclidean

__all__ = ["SPDLogEuclidean"]
