"""From points of a manifold to rows of numbers."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from geojax._core.inputs import as_floats
from geojax.geometry import Manifold
from geojax.learning import frechet_mean, principal_geodesic_analysis
from geojax.sklearn._base import SpaceEstimator


class TangentFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SpaceEstimator):
    """Orthonormal coordinates of each point's logarithm at the training data's Fréchet mean.

    `fit` and `transform` take X of shape (n, *space.shape); the features have shape (n, space.dim).

    Parameters
    ----------
    space : Manifold, optional

    Attributes
    ----------
    mean_ : ndarray, shape space.shape

    Examples
    --------
    >>> from geojax.geometry import SPDLogEuclidean
    >>> M = SPDLogEuclidean(2)
    >>> TangentFeatures(M).fit_transform(M.random_point(0, 10)).shape
    (10, 3)
    """

    def __init__(self, space: Manifold | None = None) -> None:
        self.space = space

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the mean; `y` is ignored."""
        X = self._convert_training_data(Manifold, X)
        self.mean_ = np.array(frechet_mean(self.space_, X).point)
        self._n_features_out = self.space_.dim
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the features of points."""
        X = self._convert_queries(X)
        return np.array(self.space_.log_coordinates(self.mean_, X))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the points that have the given features."""
        check_is_fitted(self)
        vectors = self.space_.from_coordinates(self.mean_, as_floats(X, "X"))
        return np.array(self.space_.exp(self.mean_, vectors))


class PGA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SpaceEstimator):
    """Scores of `geojax.learning.principal_geodesic_analysis`.

    `fit` and `transform` take X of shape (n, *space.shape); the scores have shape (n, k).

    Parameters
    ----------
    space : Manifold, optional
    n_components : int, float or None
        A count, a share of the variance, or all.

    Attributes
    ----------
    model_ : PrincipalGeodesics
    mean_, components_, explained_variance_, explained_variance_ratio_, n_components_
        Those of `model_`.

    Examples
    --------
    >>> from geojax.geometry import SPDLogEuclidean
    >>> M = SPDLogEuclidean(2)
    >>> PGA(M, n_components=2).fit_transform(M.random_point(0, 10)).shape
    (10, 2)
    """

    def __init__(self, space: Manifold | None = None, n_components: float | None = 2) -> None:
        self.space = space
        self.n_components = n_components

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the mean and the components; `y` is ignored."""
        X = self._convert_training_data(Manifold, X, ensure_min_samples=2)
        model = principal_geodesic_analysis(self.space_, X, n_components=self.n_components)
        for name in ("mean", "components", "explained_variance", "explained_variance_ratio"):
            setattr(self, f"{name}_", np.array(getattr(model, name)))
        self.model_ = model
        self.n_components_ = self._n_features_out = model.n_components
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return the training data's scores."""
        return np.array(self.fit(X).model_.coordinates)

    def transform(self, X: Any) -> np.ndarray:
        """Return the scores of points."""
        X = self._convert_queries(X)
        return np.array(self.model_.transform(X))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the points that have the given scores."""
        check_is_fitted(self)
        return np.array(self.model_.inverse_transform(X))
