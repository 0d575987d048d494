"""Estimation of missing landmarks."""

from typing import Any

import numpy as np

from geojax._core.backend import Array
from geojax._core.precision import precise
from geojax.morphometrics._inputs import as_specimens
from geojax.morphometrics._procrustes import compute_tangent_coordinates, normalize_landmarks
from geojax.morphometrics._spline import compute_merge_weights, require_spline_source, solve_spline

# geomorph's stopping rule for the mean shape. Iterating further moves an estimate by about 1e-7 of
# the specimen's size.
_COST_TOLERANCE = 1e-4


@precise
def estimate_missing_landmarks(X: Any) -> Array:
    """Fill in missing landmarks by a thin-plate spline from the mean shape to each specimen.

    The mean is that of the complete specimens, superimposed and weighted by centroid size, as in
    geomorph's ``estimate.missing``. Estimates are closer to the mean than real landmarks are, so
    fill in each species or other distinct group separately where it has complete specimens.
    Landmarks that coincide in the mean act as one.

    Parameters
    ----------
    X : array_like, shape (n, k, 2) or (n, k, 3)
        A landmark is missing if any of its coordinates is NaN. One specimen must be complete.

    Returns
    -------
    array, of the shape of X
        Each specimen in its own frame, with its other landmarks unchanged.

    Examples
    --------
    >>> from math import nan
    >>> X = [[[0, 0], [1, 0], [1, 1], [0, 1]], [[5, 5], [7, 5], [nan, nan], [5, 8]]]
    >>> estimate_missing_landmarks(X)[1, 2].round(6).tolist()
    [7.0, 8.0]
    """
    X = as_specimens(X, "X", allow_missing=True)
    is_missing = np.isnan(X).any(axis=2)
    is_complete = ~is_missing.any(axis=1)
    if not is_complete.any():
        raise ValueError(
            "No specimen of X is complete, so there is no mean shape to estimate from. Remove "
            f"the landmarks that are most often missing, such as {is_missing.sum(0).argmax()}."
        )
    # Substituting a complete specimen for the others keeps the indices in error messages.
    as_specimens(np.where(is_complete[:, None, None], X, X[is_complete.argmax()]), "X")
    sizes = normalize_landmarks(X[is_complete])[2]
    reference = (compute_tangent_coordinates(X[is_complete], _COST_TOLERANCE) * sizes).mean(axis=0)

    filled = X.copy()
    patterns, pattern_indices = np.unique(is_missing[~is_complete], axis=0, return_inverse=True)
    for i, pattern in enumerate(patterns):
        specimens = np.flatnonzero(~is_complete)[pattern_indices.ravel() == i]
        present = np.flatnonzero(~pattern)
        weights = compute_merge_weights(reference[present])
        source = weights @ reference[present]
        require_spline_source(source, f"the mean shape that X[{specimens[0]}] also has")
        for specimen in specimens:
            spline = solve_spline(source, weights @ X[specimen, present])
            filled[specimen, pattern] = spline.transform(reference[pattern])
    return filled
