"""Partitions of a sample into clusters."""

from geojax.learning._clustering.kmeans import fit_kmeans
from geojax.learning._clustering.kmedoids import fit_kmedoids
from geojax.learning._clustering.result import Clustering

__all__ = ["Clustering", "fit_kmeans", "fit_kmedoids"]
