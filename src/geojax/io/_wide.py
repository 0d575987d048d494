"""Landmark configurations from wide tables."""

import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from geojax._core.backend import Array, is_traced
from geojax._core.inputs import as_floats, as_option, format_subscript
from geojax._core.precision import precise
from geojax.io._missing import MISSING_CODES, as_missing_codes, find_coded_landmarks, warn_caller
from geojax.io._sources import as_dimension
from geojax.io._tables import (
    is_counter,
    require_no_summary_rows,
    require_no_summary_values,
    split_columns,
    stack_columns,
)
from geojax.io._wide_columns import CoordinateColumns, find_coordinate_columns, is_covariate_name

_MAX_RELATIVE_OFFSET = 10  # of a named landmark, in radii of the other landmarks
_MIN_COMPARED_COLUMNS = 18
_MAX_INSPECTED_ROWS = 8


@precise
def from_wide(
    table: Any,
    *,
    dimension: int | None = None,
    order: str = "xyxy",
    missing: float | Sequence[float] = MISSING_CODES,
    dim: int | None = None,
) -> Array:
    """Turn a table with one row per specimen into landmark configurations.

    Parameters
    ----------
    table : data frame, or array_like of shape (..., k * dimension)
        In a data frame the coordinates are found by name (``x1``, ``X.1``, ``1_x``, ``nose_x``,
        ``Xbas``, or ``x, y`` repeated), in any order, and other columns are ignored. Numbered
        landmarks come out by number, and named ones in the table's order.
    dimension : {2, 3}, optional
        Coordinates per landmark. By default as the names say, or 2 for an array. Names without
        axes, such as ``ProcCoord1``, need it.
    order : {"xyxy", "xxyy"}
        Whether columns without axes in their names go landmark by landmark, or axis by axis.
    missing : float or sequence of float
        Missing-value codes, as in `read_landmarks`.
    dim : {2, 3}, optional
        Short for `dimension`.

    Returns
    -------
    array, shape (..., k, dimension)
        NaN, with a warning, where a landmark is blank or holds a missing-value code.

    Raises
    ------
    ValueError
        If a row holds totals or means, or a covariate is named like a landmark.

    Examples
    --------
    >>> from_wide({"id": ["a"], "x1": [0], "x2": [4], "y1": [1], "y2": [5]}).tolist()
    [[[0.0, 1.0], [4.0, 5.0]]]
    >>> from_wide([[0, 1, 2, 3, 4, 5]], dimension=3).tolist()
    [[[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]]
    """
    as_option(order, "order", ("xyxy", "xxyy"))
    if None not in (dim, dimension) and dim != dimension:
        raise ValueError(f"dim={dim} contradicts dimension={dimension}. Pass one of them.")
    dimension, labels = as_dimension(dim if dimension is None else dimension), None
    if (columns := split_columns(table)) is None:
        values = as_floats(table, "table", finite=False)
        if values.ndim == 2 and not is_traced(values):
            require_no_summary_values(np.asarray(values), include_means=False)
            if dimension is None and order == "xyxy":
                _require_planar_values(np.asarray(values))
    else:
        found = find_coordinate_columns(list(columns), dimension)
        if found.names:
            _require_landmark_names(found, list(columns))
        values, dimension = stack_columns(columns, found.labels, "table"), found.dimension
        require_no_summary_rows(table, columns, values)
        if not is_traced(values):
            _require_coordinate_values(found, values)
        labels, order = found.labels, order if found.is_flat else "xyxy"
    dimension = dimension or 2
    if values.ndim == 0 or values.shape[-1] % dimension or not values.shape[-1]:
        raise ValueError(
            f"table has shape {values.shape}, but its last axis must hold {dimension} coordinates "
            "per landmark. Leave out the other columns, or pass dimension."
        )
    flat = np.arange(values.shape[-1])
    indices = flat.reshape(-1, dimension) if order == "xyxy" else flat.reshape(dimension, -1).T
    if is_traced(values):
        return values[..., indices]
    landmarks = np.asarray(values).take(indices, axis=-1)
    _require_whole_points(landmarks, indices, labels)
    return _replace_missing(landmarks, as_missing_codes(missing))


def _raise_covariate_error(labels: list[str], reason: str) -> None:
    raise ValueError(
        f"The columns {labels} of table are named like a landmark, but {reason}, as after a merge "
        "of two tables. Drop them, or pass the coordinates as an array if they are a landmark."
    )


def _require_landmark_names(found: CoordinateColumns, all_labels: list[str]) -> None:
    positions = {label: index for index, label in enumerate(all_labels)}
    pairs = [found.labels[i : i + 2] for i in range(0, len(found.labels), found.dimension)]
    gaps = [positions[y] - positions[x] for x, y in pairs]
    is_interleaved = gaps.count(1) > max(1, len(gaps) / 2)
    for name, pair, gap in zip(found.names, pairs, gaps, strict=True):
        if is_covariate_name(name):
            _raise_covariate_error(pair, f"{name!r} is a covariate")
        if is_interleaved and gap > found.dimension:
            _raise_covariate_error(pair, "they are not adjacent")


def _require_coordinate_values(found: CoordinateColumns, values: np.ndarray) -> None:
    if found.is_flat and is_counter(values[:, 0]) and not is_counter(values[:, -1]):
        raise ValueError(f"table[{found.labels[0]!r}] numbers the rows. Drop that column.")
    if len(found.names) < 3:
        return
    points = values.reshape(len(values), -1, found.dimension)
    points = points[np.isfinite(points).all(axis=(1, 2))]
    if not len(points):
        return
    distances = np.linalg.norm(points - np.median(points, axis=1, keepdims=True), axis=-1)
    offsets = np.median(distances, axis=0).tolist()
    is_diagonal = (points[..., 0] == points[..., 1]).all(axis=0)
    for point, offset in enumerate(offsets):
        pair = found.labels[point * found.dimension :][:2]
        if is_diagonal[point] and np.ptp(points[:, point, 0]) and is_diagonal.mean() < 0.5:
            _raise_covariate_error(pair, "they are equal in every row")
        if len(offsets) > 3 and offset > _MAX_RELATIVE_OFFSET * statistics.median(offsets) > 0:
            _raise_covariate_error(pair, "their values lie far from the other landmarks")


def _require_planar_values(values: np.ndarray) -> None:
    """Refuse an array whose values group by three axes much better than by two."""
    values = values[:_MAX_INSPECTED_ROWS]
    n, count = values.shape
    if count % 6 or count < _MIN_COMPARED_COLUMNS or not n:
        return
    planar, spatial = (values.reshape(n, -1, dimension) for dimension in (2, 3))
    is_centered = [np.abs(x.mean(axis=1)).max() < 1e-4 * x.std() for x in (planar, spatial)]
    if is_centered == [False, True] or spatial.var(axis=1).mean() < planar.var(axis=1).mean() / 2:
        raise ValueError(
            f"The {count} columns of table look like {count // 3} landmarks in three dimensions. "
            "Pass dimension=3, or dimension=2 if they are planar."
        )


def _require_whole_points(
    landmarks: np.ndarray, indices: np.ndarray, labels: list[str] | None
) -> None:
    """Refuse infinity, points that lack only some coordinates, and blank rows."""
    if np.isfinite(landmarks).all():
        return
    is_blank = np.isnan(landmarks)
    is_invalid = np.isinf(landmarks) | (is_blank & ~is_blank.all(axis=-1, keepdims=True))
    if is_invalid.any():
        *row, point, axis = index = np.argwhere(is_invalid)[0]
        column = indices[point, axis]
        name = f"table[{labels[column]!r}]" if labels else format_subscript("table", [*row, column])
        raise ValueError(
            f"{name} is {landmarks[tuple(index)]}{f' in row {row[0]}' if labels else ''}. Correct "
            "it, or leave every coordinate of that landmark blank to mark it as missing."
        )
    if (is_empty := is_blank.all(axis=(-2, -1))).any():
        name = format_subscript("table", np.argwhere(is_empty)[0])
        raise ValueError(f"The row {name} has no coordinates. Remove it.")


def _replace_missing(landmarks: np.ndarray, codes: np.ndarray) -> np.ndarray:
    is_coded = find_coded_landmarks(landmarks.reshape(-1, *landmarks.shape[-2:]), codes)
    is_missing = is_coded.reshape(landmarks.shape[:-1]) | np.isnan(landmarks[..., 0])
    if is_missing.any():
        index = np.argwhere(is_missing)[0]
        warn_caller(
            f"{is_missing.sum()} landmark(s) of table are marked as missing, and are NaN in the "
            f"result; the first is {tuple(landmarks[tuple(index)].tolist())} at "
            f"{format_subscript('result', index)}. Drop those specimens, or fill them with "
            "morphometrics.estimate_missing_landmarks. Pass missing=() to keep coded coordinates."
        )
        landmarks[is_missing] = np.nan
    return landmarks
