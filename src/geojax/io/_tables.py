"""The columns of data frames, and the rows and columns that spreadsheets add to them."""

import collections
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from geojax._core.backend import Array, is_traced, xp
from geojax._core.inputs import (
    as_floats,
    get_named_columns,
    require_common_length,
    require_finite,
)
from geojax.io._missing import find_isolated_codes

DUPLICATE_SUFFIX = re.compile(r"(?:\.|_duplicated_)\d+$")
"""What pandas, R and polars append to a repeated header."""

_SUMMARY_LABEL = re.compile(
    r"(?:(?:grand|overall|column)[ _]?)?"
    r"(?:(?:sub-?)?totals?|totale|sum|summe|gesamt|mean|average|avg|median|mittelwert|moyenne"
    r"|promedio|consensus|std|st(?:andard|d)?[ ._]*dev(?:iation)?)(?: ?\(.*\))?[:.]?",
    re.IGNORECASE,
)
_MAX_SUMMARY_ROWS = 8
_MAX_COMPARED_COLUMNS = 64
_MAX_COINCIDENCE_PROBABILITY = 1e-6
_MIN_COUNTER_LENGTH = 10


def split_columns(table: Any) -> dict[str, Any] | None:
    """Return a frame's columns by label, numbering repeated labels as pandas does; else None."""
    is_pandas, is_arrow = (hasattr(type(table), name) for name in ("iloc", "column_names"))
    if (is_pandas and table.ndim == 2) or is_arrow:
        counts: collections.Counter[str] = collections.Counter()
        labels = []
        for parts in table.columns if is_pandas else table.column_names:
            label = "_".join(map(str, parts)) if isinstance(parts, tuple) else str(parts)
            labels.append(f"{label}.{counts[label]}" if counts[label] else label)
            counts[label] += 1
        table = table.set_axis(labels, axis=1) if is_pandas else table.rename_columns(labels)
    return get_named_columns(table)


def split_words(label: str) -> list[str]:
    """Split a label such as ``sampleTime (ms)`` into lower-case words."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).lower())


def find_numbered_columns(labels: Iterable[str]) -> dict[str, list[str]]:
    """Return, by lower-case prefix, each family of consecutive labels such as V1, V2, V3."""
    families = collections.defaultdict(list)
    for label in labels:
        if match := re.fullmatch(r"(\D*?)[ ._]*(\d{1,9})", label.strip()):
            families[match[1].lower()].append((int(match[2]), label))
    return {
        prefix: [label for _, label in sorted(family)]
        for prefix, family in families.items()
        if (np.diff(sorted(number for number, _ in family)) == 1).all()
    }


def convert_column(column: Any) -> Array:
    """Convert a column to an array of any dtype, with NaN for its missing values."""
    if is_traced(column):
        return column
    if isinstance(column, np.ma.MaskedArray):
        column = column.tolist()
    array = np.asarray(column)
    if array.dtype != object or array.ndim != 1:
        return array
    cells = [np.nan if x is None or type(x).__name__ == "NAType" else x for x in array.tolist()]
    return np.array(cells, None if all(isinstance(x, int | float) for x in cells) else object)


def stack_columns(columns: Mapping[str, Any], labels: list[str], name: str) -> Array:
    """Return the selected columns as floats, shape (n, len(labels)), with NaN where missing."""
    selected = set(labels)
    for label in columns.keys() - selected:
        if (original := DUPLICATE_SUFFIX.sub("", label)) in selected:
            raise ValueError(
                f"{name} has the header {original!r} twice; the second was read as {label!r}. "
                "Rename or remove one of these columns."
            )
    arrays = {}
    for label in labels:
        column_name, array = f"{name}[{label!r}]", convert_column(columns[label])
        if array.dtype.kind in "OU":
            _require_numeric_cells(array, column_name)
        arrays[column_name] = as_floats(array, column_name, finite=False)
    require_common_length(arrays)
    return xp.stack(list(arrays.values()), axis=1)


def _require_numeric_cells(cells: np.ndarray, name: str) -> None:
    texts = [(row, cell) for row, cell in enumerate(cells.ravel().tolist()) if type(cell) is str]
    if texts:
        number = re.compile(r"\s*[-+]?\d*\.?\d+(?:e[-+]?\d+)?\s*", re.IGNORECASE)
        row, cell = next((x for x in texts if not number.fullmatch(x[1])), texts[0])
        raise TypeError(
            f"{name} must hold real numbers, but row {row} holds the text {cell!r}. Check the "
            "decimal mark, header row and missing-value marks that the table was read with."
        )


def require_measured_values(values: Array, labels: list[str], name: str) -> None:
    """Refuse NaN, infinity and codes such as -999 in the labelled columns of `values`."""
    if is_traced(values):
        return
    for index in np.flatnonzero(~np.isfinite(values).all(axis=0))[:1]:
        require_finite(values[:, index], f"{name}[{labels[index]!r}]")
    for index in np.flatnonzero(find_isolated_codes(values).any(axis=0))[:1]:
        row = find_isolated_codes(values)[:, index].argmax()
        raise ValueError(
            f"{name}[{labels[index]!r}] is {values[row, index]:g} in row {row}, which is a "
            "missing-value code far from the other values. Remove that row, or impute it."
        )


def is_counter(values: np.ndarray) -> bool:
    """Tell whether a vector advances by one step, as times and row numbers do, even in cycles."""
    if len(values) < _MIN_COUNTER_LENGTH:
        return False
    steps = np.diff(values)
    step = np.median(steps)
    return bool(step != 0 and np.mean(np.abs(steps - step) <= 1e-2 * abs(step)) >= 0.8)


def require_no_summary_rows(table: Any, columns: Mapping[str, Any], values: Array) -> None:
    """Refuse a frame with a row of totals or means, found by its label or by its `values`."""
    if is_traced(values):
        return
    labelled = list(columns.values())
    if hasattr(type(table), "iloc"):
        labelled += [table.index.get_level_values(i) for i in range(table.index.nlevels)]
    for column in labelled:
        if getattr(getattr(column, "dtype", None), "kind", "O") not in "biuf":
            require_no_summary_label(convert_column(column))
    require_no_summary_values(values, include_means=True)


def require_no_summary_label(cells: np.ndarray) -> None:
    """Refuse a label such as "Total", unless several rows have it, as they have a category."""
    if cells.dtype.kind not in "OU":
        return
    texts = [cell if type(cell) is str else "" for cell in cells.ravel().tolist()]
    for text, count in collections.Counter(texts).items():
        is_subtotal = text.strip().lower().startswith("sub")
        if _SUMMARY_LABEL.fullmatch(text.strip()) and (count == 1 < len(texts) or is_subtotal):
            raise ValueError(
                f"Row {texts.index(text)} is labelled {text!r}, so it summarises other rows and "
                "is no observation. Remove it, or rename it if it is one."
            )


def require_no_summary_values(values: np.ndarray, *, include_means: bool) -> None:
    """Refuse a row that equals the sum, or the mean, of other rows in every column.

    The last few rows are compared with the rows above them. The first row, and the row that is
    closest to half the total, are compared with all the others.
    """
    values = np.asarray(values[:, :_MAX_COMPARED_COLUMNS], float)
    if not np.isfinite(values).all():
        values = values[:, np.isfinite(values).all(axis=0)]
    n = len(values)
    if n < 3 or not values.size:
        return
    totals = values.sum(axis=0)
    trailing = np.arange(n - 1, max(1, n - 1 - _MAX_SUMMARY_ROWS), -1)
    rows = np.array([*trailing, 0, (np.abs(values - totals / 2) @ np.ones(len(totals))).argmin()])
    sums = totals - np.concatenate([values[trailing].cumsum(axis=0), values[rows[-2:]]])
    counts = np.array([*trailing, n - 1, n - 1])
    max_error = np.ptp(values[rows], axis=0).max() / 4  # skips most rows before the exact test
    for kind, expected in [("sum", sums), ("mean", sums / counts[:, None])][: 1 + include_means]:
        for i in np.flatnonzero(np.abs(values[rows] - expected).max(axis=1) <= max_error):
            others = values[: rows[i]] if i < len(trailing) else np.delete(values, rows[i], axis=0)
            if _matches_summary(values[rows[i]], expected[i], others):
                raise ValueError(
                    f"Row {rows[i]} is the {kind} of other rows in every column, so it is no "
                    "observation. Remove it."
                )


def _matches_summary(row: np.ndarray, expected: np.ndarray, others: np.ndarray) -> bool:
    """Tell whether `row` is `expected` after rounding, more closely than chance would give."""
    errors = np.abs(row - expected)
    if (errors > 0.5 + 1e-5 * np.abs(expected)).any():
        return False
    decimals = next((p for p in range(12) if (row.round(p) == row).all()), 12)
    spreads = others.std(axis=0)
    tolerances = 0.5 * 10.0**-decimals + 1e-5 * (np.abs(expected) + spreads)
    varies = spreads > 1e-9 * np.abs(expected)
    if (errors > tolerances).any() or varies.sum() < 2 or not row.any():
        return False
    # Few small integers can agree exactly by chance, so exactness counts only in larger tables.
    is_exact = (errors <= 1e-9 * (np.abs(expected) + spreads)).all() and others.size >= 16
    distances = np.maximum(spreads, np.abs(expected - others.mean(axis=0)))[varies]
    probability = np.minimum(1, 2 * tolerances[varies] / distances).prod()
    return bool(is_exact or probability < _MAX_COINCIDENCE_PROBABILITY)
