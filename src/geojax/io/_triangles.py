"""Symmetric matrices from and to their upper triangles."""

import math
from typing import Any

import numpy as np

from geojax._core.backend import Array, is_traced
from geojax._core.inputs import as_floats, format_subscript
from geojax._core.precision import precise
from geojax.io._layouts import TENSOR_ORDERS, get_layout, pack_symmetric, unpack_symmetric
from geojax.io._tables import (
    find_numbered_columns,
    require_measured_values,
    require_no_summary_rows,
    require_no_summary_values,
    split_columns,
    stack_columns,
)
from geojax.io._triangle_columns import find_entry_columns

_TENSOR_ENTRY_COUNT = 6
_MAX_INSPECTED_ROWS = 8
_MIN_CONNECTOME_ENTRY_COUNT = 120  # 16 regions
_ROUNDING_TOLERANCE = 1e-4


@precise
def from_upper_triangle(table: Any, *, order: str | None = None, diagonal: bool = True) -> Array:
    """Turn rows that hold one triangle each into symmetric matrices.

    Parameters
    ----------
    table : data frame, or array_like of shape (..., entry_count)
        If a frame names its entries (``c1_2``, ``s12``, ``Dxy_mean``, ``var_a`` and ``cov_ab``,
        ``PCC-mPFC``) they may come in any order, and other columns are ignored. Arrays, and
        frames of numbered columns alone, are taken by position. Any other frame needs `order`.
    order : {"upper", "lower", "fsl", "dipy", "ants", "mrtrix", "nilearn"}, optional
        How entries are stored by position. The default is ``"upper"``, but six entries, and
        values that fit another layout better, need it stated.

        =========================  ==============================================================
        ``upper``, ``fsl``         xx, xy, xz, yy, yz, zz; `numpy.triu_indices`
        ``lower``, ``dipy``,       xx, xy, yy, xz, yz, zz; `numpy.tril_indices`, and the upper
        ``ants``                   triangle as R and MATLAB extract it
        ``mrtrix``                 xx, yy, zz, xy, xz, yz
        ``nilearn``                as ``lower``, with the diagonal divided by the square root of 2
        =========================  ==============================================================
    diagonal : bool
        False for correlations stored without their diagonal, which is set to 1.

    Returns
    -------
    array, shape (..., d, d)

    Examples
    --------
    >>> from_upper_triangle([4, 1, 9]).tolist()
    [[4.0, 1.0], [1.0, 9.0]]
    >>> from_upper_triangle({"Dxx": [4], "Dyy": [9], "Dxy": [1], "age": [30]}).tolist()
    [[[4.0, 1.0], [1.0, 9.0]]]
    >>> from_upper_triangle([7, 8, 9, 1, 2, 3], order="mrtrix").tolist()
    [[7.0, 1.0, 2.0], [1.0, 8.0, 3.0], [2.0, 3.0, 9.0]]
    >>> from_upper_triangle([0.5], diagonal=False).tolist()
    [[1.0, 0.5], [0.5, 1.0]]
    """
    layout, is_named = "upper" if order is None else order, False
    get_layout(layout)
    if (columns := split_columns(table)) is None:
        values = as_floats(table, "table")
        if values.ndim == 2 and not is_traced(values):
            require_no_summary_values(np.asarray(values), include_means=False)
    else:
        labels = find_entry_columns(list(columns), layout, diagonal)
        is_named = labels is not None
        labels = labels or _get_positional_columns(list(columns), order)
        values = stack_columns(columns, labels, "table")
        require_no_summary_rows(table, columns, values)
        require_measured_values(values, labels, "table")
    count = values.shape[-1] if values.ndim else 0
    if not count or math.isqrt(8 * count + 1) ** 2 != 8 * count + 1:
        raise ValueError(
            f"table has shape {values.shape}, but a triangle has 1, 3, 6, 10, ... entries. Pass "
            "only the columns that hold them."
        )
    if order is None and not is_named:
        _require_upper_order(values, diagonal)
    if not diagonal and not is_traced(values):
        _require_correlations(np.asarray(values))
    return unpack_symmetric(values, layout, diagonal)


def _get_positional_columns(labels: list[str], order: str | None) -> list[str]:
    for numbered in find_numbered_columns(labels).values():
        if len(numbered) == len(labels):
            return numbered
    if order is None:
        raise ValueError(
            f"The columns of table, {labels[:4]}{' ...' * (len(labels) > 4)}, do not name matrix "
            "entries as c1_2 and Dxy do. Check the separator and header row it was read with, or "
            "select the entries' columns and pass order= to take them by position."
        )
    return labels


def _require_correlations(values: np.ndarray) -> None:
    if (is_large := np.abs(values) > 1 + _ROUNDING_TOLERANCE).any():
        index = np.argwhere(is_large)[0]
        raise ValueError(
            f"diagonal=False is for correlations, but {format_subscript('table', index)} is "
            f"{values[tuple(index)]:g}. If the values are Fisher's z, apply numpy.tanh first."
        )


def _require_upper_order(values: Array, diagonal: bool) -> None:
    """Refuse entries without names that may well be stored in another layout than the default."""
    count = values.shape[-1]
    if diagonal and count == _TENSOR_ENTRY_COUNT:
        raise ValueError(
            "Programs store the six entries of a tensor in different orders. Pass "
            f"{TENSOR_ORDERS}. For the correlations of four variables, pass diagonal=False."
        )
    if is_traced(values) or not values.size:
        return
    rows = np.asarray(values).reshape(-1, count)[:_MAX_INSPECTED_ROWS].astype(float)
    matrices = unpack_symmetric(rows, "upper", diagonal)
    if _is_semidefinite(matrices).mean() > 0.5:
        return
    variances, d = np.diagonal(matrices, axis1=1, axis2=2), matrices.shape[-1]
    if d > 2 and (_is_semidefinite(unpack_symmetric(rows, "nilearn", diagonal)).all()):
        raise ValueError(
            "Read row by row, table gives matrices with negative eigenvalues; read as a lower "
            "triangle it gives none. Pass order='nilearn' for nilearn's vectors, order='lower' for "
            "an upper triangle from R or MATLAB, or order='upper' to read it row by row."
        )
    may_be_connectome = np.abs(rows).max() <= 1 or count >= _MIN_CONNECTOME_ENTRY_COUNT
    if diagonal and may_be_connectome and np.ptp(variances, axis=1).any():
        bounds = np.sqrt(np.maximum(variances, 0))
        excess = np.abs(matrices) - (1 + _ROUNDING_TOLERANCE) * bounds[:, None] * bounds[..., None]
        if (excess > 0).any(axis=(1, 2)).mean() > 0.5:
            raise ValueError(
                f"Read with a diagonal, the {count} columns of table give {d} × {d} matrices that "
                f"are no covariances. If they are the correlations of {d + 1} variables, pass "
                "diagonal=False. If they do include the diagonal, pass order='upper'."
            )


def _is_semidefinite(matrices: np.ndarray) -> np.ndarray:
    """Test matrices for negative eigenvalues beyond rounding, in any units."""
    scales = np.sqrt(np.abs(np.diagonal(matrices, axis1=1, axis2=2)))
    scales = np.where(scales > 0, scales, 1)
    eigenvalues = np.linalg.eigvalsh(matrices / scales[:, None] / scales[..., None])
    return np.asarray(eigenvalues[:, 0] >= -_ROUNDING_TOLERANCE * matrices.shape[-1])


@precise
def to_upper_triangle(matrices: Any, *, order: str = "upper", diagonal: bool = True) -> Array:
    """Return one triangle of each symmetric matrix; the inverse of `from_upper_triangle`.

    Parameters
    ----------
    matrices : array_like, shape (..., d, d)
    order : str
        See `from_upper_triangle`.
    diagonal : bool
        False leaves out the diagonal.

    Returns
    -------
    array, shape (..., d * (d + 1) / 2), or (..., d * (d - 1) / 2) without the diagonal

    Examples
    --------
    >>> to_upper_triangle([[4, 1], [1, 9]]).tolist()
    [4.0, 1.0, 9.0]
    """
    return pack_symmetric(as_symmetric(matrices, "matrices"), order, diagonal)


def as_symmetric(x: Any, name: str) -> Array:
    """Convert square matrices that are symmetric to within single-precision rounding."""
    x = as_floats(x, name)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2] or not x.shape[-1]:
        raise ValueError(
            f"{name} has shape {x.shape}, but (..., d, d) is needed. Put the samples first."
        )
    if not is_traced(x):
        concrete = np.asarray(x)
        asymmetry = np.abs(concrete - concrete.mT).max(axis=(-2, -1))
        if (is_asymmetric := asymmetry > 1e-5 * np.abs(concrete).max(axis=(-2, -1))).any():
            raise ValueError(
                f"{format_subscript(name, np.argwhere(is_asymmetric)[0])} is not symmetric. Check "
                "how it was made, or average it with its transpose."
            )
    return x
