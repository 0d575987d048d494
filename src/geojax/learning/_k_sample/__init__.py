"""Comparisons of two or more groups."""

from geojax.learning._k_sample.dispersions import DispersionComparison, compare_dispersions
from geojax.learning._k_sample.distributions import compare_distributions
from geojax.learning._k_sample.groups import GroupComparison
from geojax.learning._k_sample.means import compare_means

__all__ = [
    "DispersionComparison",
    "GroupComparison",
    "compare_dispersions",
    "compare_distributions",
    "compare_means",
]
