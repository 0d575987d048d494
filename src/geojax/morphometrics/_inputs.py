"""Conversion and checks of landmarks and of landmark indices."""

from typing import Any

import numpy as np

from geojax._core.backend import is_traced
from geojax._core.inputs import as_floats, require_common_length
from geojax.geometry import KendallShape
from geojax.geometry._internal import as_sample


def as_concrete_floats(x: Any, name: str, *, finite: bool = True) -> np.ndarray:
    """Convert to a NumPy array of floats, refusing a tracer."""
    array = as_floats(x, name, finite=finite)
    if is_traced(array):
        raise TypeError(
            f"{name} must be a concrete array: this function cannot run under jax.jit, jax.vmap "
            "or jax.grad. Call it before the transformation."
        )
    return np.asarray(array)


def as_specimens(X: Any, name: str, *, allow_missing: bool = False) -> np.ndarray:
    """Return checked concrete landmarks, shape (n, k, 2) or (n, k, 3)."""
    array = as_concrete_floats(X, name, finite=False)
    if array.ndim != 3 or array.shape[2] not in (2, 3):
        raise ValueError(
            f"{name} has shape {array.shape}, but it must be (n, k, 2) or (n, k, 3): specimens, "
            "landmarks, coordinates. Convert a wide table with geojax.io.from_wide."
        )
    require_common_length({name: array})
    for specimen, landmark, _ in np.argwhere(np.isinf(array))[:1]:
        raise ValueError(
            f"Landmark {landmark} of {name}[{specimen}] is infinite. Set it to NaN if it is "
            "missing, and call estimate_missing_landmarks."
        )
    if allow_missing:
        return array
    for specimen, landmark, _ in np.argwhere(np.isnan(array))[:1]:
        raise ValueError(
            f"Landmark {landmark} of {name}[{specimen}] is NaN. Call estimate_missing_landmarks "
            "first, or remove that specimen."
        )
    return np.asarray(as_sample(array, name, KendallShape(array.shape[1:]), "")[1])


def as_index_rows(rows: Any, name: str, landmark_count: int, example: str) -> list[np.ndarray]:
    """Convert a non-empty sequence of sequences of landmark indices, or a table of them."""
    rows = np.asarray(rows) if hasattr(rows, "__array__") else rows
    arrays = [np.asarray(row) for row in rows] if np.iterable(rows) else []
    if not arrays or any(row.ndim != 1 or row.dtype.kind not in "iu" for row in arrays):
        raise ValueError(f"{name} must be a list of lists of integer indices, such as {example}.")
    for i, row in enumerate(arrays):
        for index in row[(row < 0) | (row >= landmark_count)][:1]:
            raise ValueError(
                f"{name}[{i}] contains {index}, but landmark indices run from 0 to "
                f"{landmark_count - 1}. Subtract 1 from indices that come from R or tpsUtil."
            )
    return [row.astype(np.intp) for row in arrays]
