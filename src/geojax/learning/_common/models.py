"""What fitted models share: copying and rescaling their data, and converting new points."""

from typing import Any

import numpy as np

from geojax._core.backend import Array, is_traced, xp
from geojax._core.inputs import (
    as_array,
    as_floats,
    get_named_columns,
    get_series_name,
    is_categorical,
)
from geojax._numerics.elementary import floor_power_of_two
from geojax.geometry import Euclidean, Manifold, MetricSpace
from geojax.geometry._internal import as_sample, require_space, to_chart

_TYPICAL_ROW_COUNT = 32
_MAX_OUTLIER_RATIO = 2.0**20


def copy_if_mutable(x: Array) -> Array:
    """Return an array that the caller cannot change afterwards."""
    return np.array(x) if isinstance(x, np.ndarray) else x


def get_column_names(X: Any) -> tuple[str, ...] | None:
    """Return the names of a data frame's columns or of one series, or None for anything else."""
    if (name := get_series_name(X)) is not None:
        return (name,)
    columns = get_named_columns(X)
    return None if columns is None else tuple(columns)


def select_columns(X: Any, names: tuple[str, ...] | None, name: str) -> Any:
    """Take from a data frame the columns that a model was fitted to, in their first order."""
    if names is None or (columns := get_named_columns(X)) is None:
        return X
    if missing := [label for label in names if label not in columns]:
        raise ValueError(
            f"{name} has no column {missing[0]!r}. The model was fitted to {', '.join(names)}."
        )
    return {label: columns[label] for label in names}


def as_queries(
    space: MetricSpace, X: Array, name: str, sample: Array = None
) -> tuple[Array, tuple[int, ...]]:
    """Check converted new points; return them along one axis, and the leading axes they had."""
    if space == Euclidean(1) and X.ndim < 2:
        X = X[..., None]
    single = X.ndim == space.sample_ndim - 1
    X = space.check_queries(X[None] if single else X, name, sample)
    batch = X.shape[: X.ndim - space.sample_ndim + 1]
    return X.reshape(int(np.prod(batch)), *X.shape[len(batch) :]), () if single else batch


def as_numbers(x: Any, name: str, remedy: str, *, finite: bool = True) -> Array:
    """Convert numbers or booleans, refusing categories even if they are written as numbers."""
    columns = {f"{name}[{label!r}]": c for label, c in (get_named_columns(x) or {}).items()}
    for label, column in (columns or {name: x}).items():
        if is_categorical(column, label) and as_array(column, label).dtype != bool:
            raise TypeError(f"{label} holds categories, not numbers. {remedy}")
    return as_floats(x, name, finite=finite)


def as_response(y: Any, space: Any, space_name: str) -> tuple[Manifold, Array, tuple[int, ...]]:
    """Return the space, the checked responses, and the shape of one as the caller wrote it."""
    if space is not None:
        require_space(space, space_name, Manifold)
    y = as_numbers(y, "y", "Regress one indicator column per category.", finite=False)
    space, points = as_sample(y, "y", space, space_name)
    return space, points, y.shape[1:]


def choose_unit(x: Array) -> Array:
    """Return a power of two near the largest magnitude in `x`; squares of x / unit are in range.

    A gross outlier is left to overflow, since the other rows would underflow without an error.
    """
    largest, rows = xp.abs(x).max(), x[:: -(-len(x) // _TYPICAL_ROW_COUNT)]
    typical = xp.sort(xp.abs(rows).reshape(len(rows), -1).max(axis=1))[len(rows) // 2]
    is_outlier = (typical > 0) & (largest / _MAX_OUTLIER_RATIO > typical)
    return floor_power_of_two(xp.where(is_outlier, typical, xp.where(largest > 0, largest, 1)))


def to_unit_chart(M: Manifold, X: Array) -> tuple[Manifold, Array, Array]:
    """Return what `to_chart` does, with Euclidean coordinates divided by a unit, and that unit."""
    M, X = to_chart(M, X)
    if not isinstance(M, Euclidean):
        return M, X, np.ones((), X.dtype)
    unit = choose_unit(X)
    return M, X / unit, unit


def require_defined(space: MetricSpace, values: Array, what: str) -> None:
    """Refuse NaN in `values` that were computed from checked points of a user-defined space."""
    if space._is_user_defined and not is_traced(values) and np.isnan(values).any():
        raise ValueError(
            f"{what} is NaN, because a method of {space} returned NaN for valid points. Correct "
            "its dist, log or exp, for example by clipping the argument of a root or an arccosine."
        )
