"""The orders in which programs store the distinct entries of a symmetric matrix."""

import math
from typing import NamedTuple

import numpy as np

from geojax._core.backend import Array, xp
from geojax._core.inputs import as_option


class Layout(NamedTuple):
    """A storage order, and the factor that restores the stored diagonal."""

    pattern: str
    diagonal_factor: float = 1.0


LAYOUTS = {
    "upper": Layout("upper"),
    "fsl": Layout("upper"),  # xx, xy, xz, yy, yz, zz
    "lower": Layout("lower"),
    "dipy": Layout("lower"),  # xx, xy, yy, xz, yz, zz
    "ants": Layout("lower"),
    "nilearn": Layout("lower", math.sqrt(2)),
    "mrtrix": Layout("diagonal_first"),  # xx, yy, zz, xy, xz, yz
}
TENSOR_ORDERS = (
    "order='fsl' (xx, xy, xz, yy, yz, zz, as to_upper_triangle writes), order='dipy' "
    "(xx, xy, yy, xz, yz, zz), order='mrtrix' (xx, yy, zz, xy, xz, yz) or order='nilearn'"
)


def get_layout(order: str) -> Layout:
    """Look up a layout by its name, in any letter case."""
    return LAYOUTS[as_option(order.lower() if isinstance(order, str) else order, "order", LAYOUTS)]


def get_entry_indices(order: str, d: int, diagonal: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the column, with row <= column, of each stored entry."""
    pattern = get_layout(order).pattern
    rows, columns = np.triu_indices(d, 0 if diagonal else 1)
    sort_keys = {"upper": rows, "lower": columns, "diagonal_first": rows != columns}[pattern]
    indices = np.argsort(sort_keys, kind="stable")
    return rows[indices], columns[indices]


def unpack_symmetric(values: Array, order: str, diagonal: bool = True) -> Array:
    """Turn stored entries, shape (..., count), into matrices. An absent diagonal becomes 1."""
    count = values.shape[-1]
    d = math.isqrt(2 * count) + (not diagonal)
    rows, columns = get_entry_indices(order, d, diagonal)
    positions = np.zeros((d, d), np.int32)
    positions[rows, columns] = positions[columns, rows] = np.arange(count)
    matrices, factor = xp.take(values, positions, axis=-1), get_layout(order).diagonal_factor
    if diagonal and factor == 1:
        return matrices
    return xp.where(np.eye(d, dtype=bool), factor * matrices if diagonal else 1, matrices)


def pack_symmetric(matrices: Array, order: str, diagonal: bool = True) -> Array:
    """Invert `unpack_symmetric`."""
    rows, columns = get_entry_indices(order, matrices.shape[-1], diagonal)
    factors = np.where(rows == columns, get_layout(order).diagonal_factor, 1)
    return matrices[..., rows, columns] / factors.astype(matrices.dtype)
