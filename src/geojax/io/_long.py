"""Landmark configurations from long tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from geojax._core.inputs import as_labels, require_common_length
from geojax.io._landmarks import LandmarkSet
from geojax.io._missing import MISSING_CODES, warn_caller
from geojax.io._sources import Source, combine_sources
from geojax.io._tables import (
    convert_column,
    find_numbered_columns,
    require_no_summary_label,
    require_no_summary_rows,
    require_no_summary_values,
    split_columns,
    split_words,
    stack_columns,
)

_AXIS_WORDS = frozenset(
    ["coord", "coordinate", "pos", "position", "raw", "lm", "landmark", "mm", "cm", "um", "px"]
)


def from_long(
    table: Any,
    *,
    specimen: str,
    landmark: str,
    coordinates: Sequence[str] | None = None,
    missing: float | Sequence[float] = MISSING_CODES,
) -> LandmarkSet:
    """Turn a table with one row per landmark into specimens.

    Specimens come in their order of first appearance. Numbered landmarks come by number, and named
    ones in the order of the first specimen that has the most. A landmark without a row is NaN.

    Parameters
    ----------
    table : data frame
    specimen, landmark : str
        The columns, or pandas index levels, that identify each row.
    coordinates : sequence of str, optional
        The two or three coordinate columns. By default those named x, y and, if present, z.
    missing : float or sequence of float
        Missing-value codes, as in `read_landmarks`.

    Returns
    -------
    LandmarkSet
        Its `fields` hold the other columns that are constant within every specimen.

    Examples
    --------
    >>> table = {"wing": list("aabb"), "point": [1, 2, 2, 1], "x": [0, 3, 6, 1], "y": [1, 2, 5, 1]}
    >>> wings = from_long(table, specimen="wing", landmark="point")
    >>> wings.ids.tolist(), wings.landmarks[1].tolist()
    (['a', 'b'], [[1.0, 1.0], [6.0, 5.0]])
    """
    if (columns := split_columns(table)) is None:
        raise TypeError(f"table must be a data frame or a dict of columns, not {type(table)}.")
    if hasattr(type(table), "iloc"):
        levels = [name for name in table.index.names if name is not None]
        columns = {str(name): table.index.get_level_values(name) for name in levels} | columns
    keys = [
        _find_column(columns, specimen, "specimen"),
        _find_column(columns, landmark, "landmark"),
    ]
    if coordinates is None:
        axes = _find_axis_columns([label for label in columns if label not in keys])
    else:
        axes = [_find_column(columns, label, "coordinates") for label in coordinates]
    if len(axes) not in (2, 3):
        raise ValueError(f"coordinates must name 2 or 3 columns, not {coordinates!r}.")
    points = np.asarray(stack_columns(columns, axes, "table"), float)
    require_no_summary_rows(table, columns, points)
    if np.isinf(points).any():
        raise ValueError(f"Row {np.argwhere(np.isinf(points))[0, 0]} of table is infinite. Fix it.")
    (ids, rows), (labels, indices) = (_encode_labels(columns[key], key) for key in keys)
    require_common_length({keys[0]: rows, keys[1]: indices, axes[0]: points})
    _require_grid(ids, rows, labels, indices)
    order = _order_landmarks(labels, rows, indices)
    landmarks = np.full((len(ids), len(labels), len(axes)), np.nan)
    landmarks[rows, np.argsort(order)[indices]] = points
    require_no_summary_label(ids)
    require_no_summary_values(landmarks.reshape(len(ids), -1), include_means=True)
    if (is_blank := np.isnan(landmarks).any(axis=-1)).any():
        warn_caller(
            f"{is_blank.sum()} landmark(s) have no row in table or a blank coordinate, and are NaN "
            f"in the result; the first is in specimen {str(ids[is_blank.any(axis=1)][0])!r}."
        )
    others = {label: x for label, x in columns.items() if label not in (*keys, *axes)}
    source = Source(
        name="table",
        landmarks=landmarks,
        ids=ids.tolist(),
        labels=tuple(labels[order].tolist()),
        fields=_collect_fields(others, rows),
    )
    return combine_sources([source], LandmarkSet, missing=missing)


def _find_column(columns: dict[str, Any], label: Any, argument: str) -> str:
    matches = [x for x in columns if x.strip().lower() == str(label).strip().lower()]
    if str(label) not in columns and len(matches) != 1:
        raise ValueError(
            f"{argument} names {label!r}, but the columns of table are {list(columns)[:12]}. Check "
            "the name, and the separator and header row that the table was read with."
        )
    return str(label) if str(label) in columns else matches[0]


def _find_axis_columns(labels: list[str]) -> list[str]:
    words = {x: [word for word in split_words(x) if word not in _AXIS_WORDS] for x in labels}
    x, y, z = ([label for label in labels if words[label] == [axis]] for axis in "xyz")
    if len(x) != 1 or len(y) != 1 or len(z) > 1:
        raise ValueError(
            f"table must have one column each for x, y and perhaps z, but has {x + y + z} among "
            f"{labels[:12]}. Name them with coordinates=."
        )
    return x + y + z


def _encode_labels(column: Any, label: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct labels as text, by first appearance, and each row's index among them."""
    cells = as_labels(column, f"table[{label!r}]")
    if cells.dtype.kind == "f" and (cells == cells.round()).all():
        cells = cells.astype(np.int64)
    names, first_rows, codes = np.unique(
        np.strings.strip(cells.astype(str)), return_index=True, return_inverse=True
    )
    spellings: dict[str, str] = {}
    for name in names.tolist():
        if (other := spellings.setdefault(name.lower(), name)) != name and _is_split(
            codes, names, name, other
        ):
            raise ValueError(f"table[{label!r}] has both {other!r} and {name!r}. Use one spelling.")
    order = np.argsort(first_rows)
    return names[order], np.argsort(order)[codes]


def _is_split(codes: np.ndarray, names: np.ndarray, *spellings: str) -> bool:
    """Tell whether two spellings together have no more rows than one label should."""
    counts = np.bincount(codes)
    return bool(counts[np.searchsorted(names, spellings)].sum() <= counts.max())


def _require_grid(
    ids: np.ndarray, rows: np.ndarray, labels: np.ndarray, indices: np.ndarray
) -> None:
    cells, counts = np.unique(rows * len(labels) + indices, return_counts=True)
    if counts.max() > 1:
        row, index = divmod(cells[counts.argmax()], len(labels))
        raise ValueError(
            f"table has {counts.max()} rows for landmark {str(labels[index])!r} of specimen "
            f"{str(ids[row])!r}. Remove the duplicates, or give each replicate its own ID."
        )
    counts = np.bincount(indices)
    if 2 * counts.min() < len(ids):
        raise ValueError(
            f"Only {counts.min()} of the {len(ids)} specimens in table have the landmark "
            f"{str(labels[counts.argmin()])!r}. Correct its label or remove it, or add blank rows "
            "for the specimens that lack it."
        )


def _order_landmarks(labels: np.ndarray, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
    names = labels.tolist()
    if all(name.isdecimal() for name in names):
        return np.argsort([int(name) for name in names])
    for family in find_numbered_columns(names).values():
        if len(family) == len(names):
            positions = {name: index for index, name in enumerate(names)}
            return np.array([positions[name] for name in family])
    fullest = indices[rows == np.bincount(rows).argmax()]
    return np.array(list(dict.fromkeys([*fullest.tolist(), *range(len(names))])))


def _collect_fields(columns: dict[str, Any], rows: np.ndarray) -> dict[str, np.ndarray]:
    first_rows, fields = np.unique(rows, return_index=True)[1], {}
    for label, column in columns.items():
        cells = convert_column(column)
        expected = cells[first_rows][rows]
        if ((cells == expected) | ((cells != cells) & (expected != expected))).all():
            fields[label] = cells[first_rows]
    return fields
