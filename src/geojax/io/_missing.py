"""Numbers that stand for missing values."""

import inspect
import warnings
from typing import Any

import numpy as np

from geojax._core.inputs import as_floats

MISSING_CODES = (-1, -99, -999, -9999, -99999, 999, 9999, 99999)

_MIN_ISOLATED_CODE = 99  # in magnitude; a lone -1 is an ordinary coordinate
_MIN_ZERO_FREE_VALUES = 100  # fewer values can lack a zero by chance


def warn_caller(message: str) -> None:
    """Warn at the innermost line outside geojax."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("geojax."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def as_missing_codes(missing: Any) -> np.ndarray:
    """Convert the argument `missing` to a vector."""
    return np.asarray(as_floats(missing, "missing")).ravel()


def find_isolated_codes(values: np.ndarray, codes: Any = MISSING_CODES) -> np.ndarray:
    """Mark the values that equal a code and lie far outside the range of all the others."""
    is_code = np.isin(values, [code for code in codes if abs(code) >= _MIN_ISOLATED_CODE])
    if not is_code.any() or not (others := values[~is_code & np.isfinite(values)]).size:
        return is_code
    margin = np.ptp(others) / 2
    return is_code & ((values < others.min() - margin) | (values > others.max() + margin))


def find_coded_points(points: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Mark the points, shape (..., dimension), that hold a missing-value code."""
    is_code = np.isin(points, codes)
    if not is_code.any():
        return is_code[..., 0]
    is_uniform = is_code[..., 0] & (points == points[..., :1]).all(axis=-1)
    return np.asarray(is_uniform | find_isolated_codes(points, codes).any(axis=-1))


def find_coded_landmarks(landmarks: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Mark the missing points of a sample, shape (n, k, dimension), counting zero as a code.

    The origin is a code in a specimen that lies wholly there. It is one elsewhere if no other
    coordinate is zero, and most specimens have that landmark away from the origin.
    """
    is_coded, is_zero = find_coded_points(landmarks, codes), landmarks == 0
    if not codes.size or not is_zero.any():
        return is_coded
    at_origin = is_zero.all(axis=-1)
    if landmarks.shape[1] > 1:
        is_coded |= at_origin.all(axis=1, keepdims=True)
    if landmarks.size >= _MIN_ZERO_FREE_VALUES and not is_zero[~at_origin].any():
        is_coded |= at_origin & (at_origin.mean(axis=0) < 0.5)
    return is_coded
