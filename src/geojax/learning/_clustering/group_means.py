"""The Fréchet means of the groups of one sample."""

import numpy as np

from geojax.geometry import MetricSpace
from geojax.learning._location.mean import compute_normalized_mean, require_converged


def compute_group_means(M: MetricSpace, X: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the Fréchet mean of the checked samples with each of the labels 0 to k - 1."""
    means = []
    for label in range(labels.max() + 1):
        members = np.flatnonzero(labels == label)
        # Rows of zero weight pad the count to a power of two, so that few shapes are compiled.
        padded = np.arange(min(len(X), 1 << max(4, (len(members) - 1).bit_length())))
        weights = (padded < len(members)).astype(X.dtype)
        mean = compute_normalized_mean(M, X[members[padded % len(members)]], weights)
        require_converged(mean, M)
        means.append(mean.point)
    return np.array(means)
