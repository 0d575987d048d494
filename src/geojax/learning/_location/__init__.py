"""The mean, the median and their uncertainty."""

from geojax.learning._location.mean import FrechetMean, frechet_mean
from geojax.learning._location.mean_region import MeanRegion, mean_confidence_region
from geojax.learning._location.median import GeometricMedian, geometric_median
from geojax.learning._location.outliers import Outliers, detect_outliers

__all__ = [
    "FrechetMean",
    "GeometricMedian",
    "MeanRegion",
    "Outliers",
    "detect_outliers",
    "frechet_mean",
    "geometric_median",
    "mean_confidence_region",
]
