"""scikit-learn estimators for stacks of matrices, shapes or other points.

They need the ``sklearn`` extra. Each takes a `space`; None means rows of numbers.
"""

from geojax.sklearn._kmeans import KMeans
from geojax.sklearn._predictors import KernelRegressor, NearestMean
from geojax.sklearn._recenter import Recenter
from geojax.sklearn._transformers import PGA, TangentFeatures

__all__ = ["PGA", "KMeans", "KernelRegressor", "NearestMean", "Recenter", "TangentFeatures"]
