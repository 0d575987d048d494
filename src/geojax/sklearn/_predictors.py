"""Regression and classification from points of a space."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets

from geojax._core.alignment import require_aligned
from geojax._core.precision import precise
from geojax.geometry import Discrete, Manifold, MetricSpace
from geojax.geometry._internal import as_sample
from geojax.learning import frechet_mean, kernel_regression, select_kernel_bandwidth
from geojax.learning._clustering.group_means import compute_group_means
from geojax.sklearn._base import SpaceEstimator


class KernelRegressor(MultiOutputMixin, RegressorMixin, SpaceEstimator):
    """`geojax.learning.kernel_regression`, with its bandwidth given or chosen in `fit`.

    X has shape (n, *space.shape), and y has shape (n,), (n, k) or (n, *response_space.shape).

    Parameters
    ----------
    space : MetricSpace, optional
        With `Precomputed`, X holds distances, and cross-validation splits both of its axes.
    bandwidth : float or one per numeric column, optional
        By default `select_kernel_bandwidth` finds it by leave-one-out, whatever the units of the
        columns, and leaves near-duplicate rows out together.
    response_space : Manifold, optional
    kernel : {"gaussian", "epanechnikov"}
    degree : {0, 1}

    Attributes
    ----------
    model_ : KernelRegression
    bandwidth_ : float, or ndarray with one per numeric column

    Examples
    --------
    >>> from geojax.geometry import Sphere
    >>> regressor = KernelRegressor(Sphere(2), bandwidth=0.1).fit([[1, 0], [0, 1]], [10, 20])
    >>> regressor.predict([[0.6, 0.8]]).round(3).tolist()
    [20.0]
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        space: MetricSpace | None = None,
        bandwidth: Any = None,
        *,
        response_space: Manifold | None = None,
        kernel: str = "gaussian",
        degree: int = 0,
    ) -> None:
        self.space = space
        self.bandwidth = bandwidth
        self.response_space = response_space
        self.kernel = kernel
        self.degree = degree

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Store the data. In choosing a bandwidth, rows with one label in `groups` go together."""
        if y is None:
            raise ValueError("KernelRegressor requires y to be passed, but the target y is None.")
        require_aligned({"X": X, "y": y, "groups": groups})
        X = self._convert_training_data(
            MetricSpace, X, ensure_min_samples=1 + (self.bandwidth is None)
        )
        data = self.space_, self._unwrap_labels(X), y
        options: Any = {
            name: getattr(self, name) for name in ("response_space", "kernel", "degree")
        }
        if self.bandwidth is None:
            self.model_ = select_kernel_bandwidth(*data, groups=groups, **options).model
        else:
            self.model_ = kernel_regression(*data, bandwidth=self.bandwidth, **options)
        self.bandwidth_ = np.array(self.model_.bandwidth)[()]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the mean response at each point."""
        X = self._convert_queries(X)
        return np.array(self.model_.predict(self._unwrap_labels(X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R². On a manifold it is 1 - mean squared distance / Fréchet variance."""
        require_aligned({"X": X, "y": y, "sample_weight": sample_weight})
        M = self.response_space
        if M is None:
            return super().score(X, y, sample_weight)
        fitted = self.predict(X).reshape(-1, *M.shape)
        y = precise(as_sample)(y, "y", M, "response_space")[1]
        error = np.average(M.squared_dist(fitted, y), weights=sample_weight)
        return float(1 - error / frechet_mean(M, y, weights=sample_weight).variance)

    def _unwrap_labels(self, X: np.ndarray) -> np.ndarray:
        """Labels arrive as one column, since scikit-learn needs two axes."""
        return X[:, 0] if isinstance(self.space, Discrete) and X.shape[1:] == (1,) else X


class NearestMean(ClassifierMixin, SpaceEstimator):
    """Assign each point to the class whose Fréchet mean is nearest.

    X has shape (n, *space.shape), and y holds n labels.

    Parameters
    ----------
    space : Manifold, optional

    Attributes
    ----------
    classes_ : ndarray, shape (c,)
    means_ : ndarray, shape (c, *space.shape)

    Examples
    --------
    >>> from geojax.geometry import Sphere
    >>> classifier = NearestMean(Sphere(2)).fit([[1, 0], [0, 1]], ["east", "north"])
    >>> classifier.predict([[0.6, 0.8]]).tolist()
    ['north']
    """

    def __init__(self, space: Manifold | None = None) -> None:
        self.space = space

    def fit(self, X: Any, y: Any) -> Self:
        """Find the mean of each class."""
        X, y = self._convert_training_data(Manifold, X, y)
        check_classification_targets(y)
        X = np.asarray(precise(as_sample)(X, "X", self.space_, "space")[1])
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.means_ = np.array(precise(compute_group_means)(self.space_, X, codes))
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Return minus the squared distance to each mean, or for two classes their difference."""
        scores = -(self._compute_distances(X) ** 2)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Return the class of the nearest mean."""
        indices = self._compute_distances(X).argmin(axis=1)
        return self.classes_[indices]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the points whose class is predicted correctly."""
        require_aligned({"X": X, "y": y, "sample_weight": sample_weight})
        return super().score(X, y, sample_weight)

    def _compute_distances(self, X: Any) -> np.ndarray:
        X = self._convert_queries(X)
        return np.asarray(self.space_.pairwise_dist(X, self.means_))
