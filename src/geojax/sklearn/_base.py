"""What the estimators share: scikit-learn's input protocol, for points of a space."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from geojax._core.alignment import require_aligned
from geojax.geometry import Discrete, Euclidean, Precomputed
from geojax.geometry._internal import require_space


class SpaceEstimator(BaseEstimator):
    """An estimator whose rows are points of `space`."""

    space: Any

    def _validate_arrays(self, *data: Any, **options: Any) -> Any:
        # The space checks the values, because its errors name the sample.
        return validate_data(
            self,
            *data,
            dtype=None if isinstance(self.space, Discrete) else [np.float64, np.float32],
            allow_nd=self.space is not None,
            ensure_all_finite=False,
            **options,
        )

    def _convert_training_data(self, kind: type, X: Any, *y: Any, **options: Any) -> Any:
        """Convert the arguments of `fit`, and set `space_` to a space of the given kind."""
        require_aligned({"X": X, "y": y[0] if y else None})
        data = self._validate_arrays(X, *y, **options)
        self.space_ = Euclidean(self.n_features_in_) if self.space is None else self.space
        require_space(self.space_, "space", kind)
        return data

    def _convert_queries(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._validate_arrays(X, reset=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self.space, Precomputed)
        if len(getattr(self.space, "shape", ())) > 1:
            tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        if tags.transformer_tags is not None:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
