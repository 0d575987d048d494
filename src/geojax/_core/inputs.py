"""Turn what users pass into arrays, or say what is wrong with it.

Nothing here changes or copies the caller's data without need, and values are checked only where
they are known, which is never for a tracer.
"""

import decimal
import math
import numbers
import re
import sys
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from geojax._core.alignment import require_aligned
from geojax._core.backend import (
    Array,
    canonicalize_dtype,
    is_cpu_backend,
    is_traced,
)

_DROP_OR_IMPUTE = "Remove that row from every argument, or impute it."
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")
_MAX_NUMERIC_LABELS = 8


def format_subscript(name: str, index: Any) -> str:
    """Write an element as a user would: ``X[3]``, or ``X`` for an empty index."""
    return f"{name}[{', '.join(str(int(i)) for i in index)}]" if len(index) else name


def get_named_columns(x: Any) -> dict[str, Any] | None:
    """Split a data frame or a mapping into its columns; anything else gives None."""
    if isinstance(x, Mapping):
        require_aligned({f"column {label!r}": column for label, column in x.items()})
        return {str(label): column for label, column in x.items()}
    if not hasattr(type(x), "columns"):
        return None
    import narwhals

    if hasattr(type(x), "collect"):
        raise TypeError("A lazy data frame has no values yet. Call .collect() on it first.")
    frame = narwhals.from_native(x, eager_only=True)
    return {str(column.name): column.to_native() for column in frame.iter_columns()}


def get_series_name(x: Any, default: Any = None) -> Any:
    """Return the name of a data frame's column, or `default` for anything else."""
    name = getattr(x, "name", None)
    return default if name is None or name == "" or _as_series(x) is None else str(name)


def _as_series(x: Any) -> Any:
    """Return `x` as a narwhals series if it is a data frame's column, else None."""
    if isinstance(x, np.ndarray | jax.Array | list | tuple | range | numbers.Number | str):
        return None
    import narwhals

    if hasattr(x, "dictionary_decode"):  # an Arrow array, which narwhals reads only in chunks
        x = sys.modules["pyarrow"].chunked_array([x])
    series = narwhals.from_native(x, series_only=True, pass_through=True)
    return series if isinstance(series, narwhals.Series) else None


def _is_missing(value: Any) -> bool:
    # pandas' NA and NaT are recognised by name, since pandas is not a dependency.
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    if isinstance(value, np.datetime64 | np.timedelta64):
        return bool(np.isnat(value))
    return isinstance(value, float | np.floating) and math.isnan(value)


def _require_present(missing: np.ndarray, name: str, column: Any = None) -> None:
    if missing.any():
        index = np.argwhere(missing)[0]
        named = f" of column {column!r}" if column and repr(column) not in name else ""
        row = f" (row {index[0]}{named})" if len(index) else ""
        raise ValueError(f"{format_subscript(name, index)} is missing{row}. {_DROP_OR_IMPUTE}")


def as_array(x: Any, name: str) -> Array:
    """Convert to an array of any dtype, refusing ragged input and missing values but NaN."""
    if isinstance(x, jax.Array):
        stays_on_device = is_traced(x) or (not is_cpu_backend() and len(x.devices()) == 1)
        return x if stays_on_device else np.asarray(x)
    if isinstance(x, np.ma.MaskedArray):
        _require_present(np.ma.getmaskarray(x), name)
    if (series := _as_series(x)) is not None:
        _require_present(series.is_null().to_numpy(), name, series.name)
        x = series.to_numpy()
    try:
        array = np.asarray(x)
    except jax.errors.TracerArrayConversionError:
        return jnp.asarray(x)
    except ValueError as error:
        raise ValueError(
            f"{name} is ragged: its samples differ in shape. Give every sample the same shape."
        ) from error
    if array.dtype.kind == "U" and isinstance(x, list | tuple):
        array = np.asarray(x, dtype=object)  # NumPy would spell a NaN among strings as "nan"
    if array.dtype.kind in "mM":
        _require_present(np.isnat(array), name)
    if array.dtype == object:
        _require_present(np.vectorize(_is_missing, otypes=[bool])(array), name)
        if all(isinstance(value, np.ndarray | list) for value in array.flat) and array.size:
            return as_array(array.tolist(), name)
        decimals = any(isinstance(value, decimal.Decimal) for value in array.flat)
        array = np.asarray(array.tolist(), float if decimals else None)
    return array


def is_categorical(x: Any, name: str) -> bool:
    """Tell whether an array or a column holds strings, booleans or categories."""
    dtype = getattr(x, "dtype", getattr(x, "type", ""))  # Arrow arrays have a type
    if str(dtype).lower().startswith(("categor", "enum", "dictionary")):
        return True
    array = as_array(x, name)
    if array.dtype.kind in "UT":
        _require_text_labels(np.asarray(array), name)
    return array.dtype.kind in "bOSUT"


def _require_text_labels(text: np.ndarray, name: str) -> None:
    """Refuse measurements that were read as text: as categories they would give a wrong answer."""
    labels = np.unique(text)
    numeric = np.array([bool(_NUMBER.fullmatch(label)) for label in labels], bool)
    integral = np.strings.isdigit(labels)
    # Whole numbers alone, such as the codes of sites, are taken to be labels.
    if numeric.sum() > max(_MAX_NUMERIC_LABELS, 0.8 * len(labels)) and not integral.all():
        offending = np.isin(text, labels[~numeric] if not numeric.all() else labels[~integral])
        index = np.argwhere(offending)[0]
        raise ValueError(
            f"{name} looks like numbers read as text: {format_subscript(name, index)} is "
            f"{str(text[tuple(index)])!r}. Convert it to numbers, minding decimal commas and marks "
            "for missing values, or to a categorical type if these are labels."
        )


def require_finite(x: Array, name: str) -> None:
    """Refuse NaN and infinity, naming the first such element."""
    if is_traced(x):
        return
    finite = np.isfinite(x)
    if not finite.all():
        index = np.argwhere(~finite)[0]
        sample = f" (sample {index[0]})" if len(index) else ""
        value = np.asarray(x)[tuple(index)]
        raise ValueError(f"{format_subscript(name, index)} is {value}{sample}. {_DROP_OR_IMPUTE}")


def as_floats(x: Any, name: str, *, finite: bool = True) -> Array:
    """Convert to float32 (if it is that or narrower) or float64; a frame becomes (n, columns).

    Pass ``finite=False`` only where NaN and infinity are dealt with afterwards.
    """
    if (columns := get_named_columns(x)) is not None:
        parts = {f"{name}[{label!r}]": column for label, column in columns.items()}
        if not parts:
            raise ValueError(f"{name} has no columns.")
        arrays = {label: as_floats(column, label) for label, column in parts.items()}
        require_common_length(arrays)
        stack = jnp.stack if any(map(is_traced, arrays.values())) else np.stack
        return stack(list(arrays.values()), axis=1)
    array = as_array(x, name)
    if jnp.issubdtype(array.dtype, jnp.floating):
        dtype = np.dtype("float32" if array.dtype.itemsize <= 4 else "float64")
    elif array.dtype.kind in "biu":
        dtype = np.dtype("float64")
    else:
        kind = {"c": "complex numbers", "M": "dates", "m": "durations"}.get(array.dtype.kind)
        example = f" such as {str(array.flat[0])!r}" if kind is None and array.size else ""
        raise TypeError(
            f"{name} must hold real numbers, but it holds {kind or 'text or objects'}{example}. "
            "Convert it to numbers first."
        )
    if isinstance(array, jax.Array):
        dtype = canonicalize_dtype(dtype)
    if array.dtype != dtype:
        array = array.astype(dtype)
    if finite:
        require_finite(array, name)
    return array


def as_labels(x: Any, name: str) -> np.ndarray:
    """Convert concrete labels of any type to an array; a frame gives one label per row."""
    if (columns := get_named_columns(x)) is not None:
        parts = [as_labels(column, f"{name}[{label!r}]") for label, column in columns.items()]
        return np.array([repr(row) for row in zip(*(p.tolist() for p in parts), strict=True)])
    array = np.asarray(as_array(x, name))
    if array.dtype.kind == "f":
        require_finite(array, name)
    return array


def as_codes(x: Any, name: str) -> Array:
    """Convert labels to integers that are equal where the labels are; a tracer is kept."""
    if is_traced(x):
        return x
    labels = as_labels(x, name)
    return np.unique(labels, return_inverse=True)[1].reshape(labels.shape).astype(np.int32)


def require_common_length(arrays: Mapping[str, Array], *, at_least: int = 1) -> int:
    """Return the number of samples that all the named arrays share."""
    for name, array in arrays.items():
        if np.ndim(array) == 0:
            raise ValueError(f"{name} is a single value. Pass one value per sample.")
    lengths = {name: len(array) for name, array in arrays.items()}
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise ValueError(f"Unequal numbers of samples: {counts}. Pass one row per sample in each.")
    name, n = next(iter(lengths.items()))
    if n < at_least:
        raise ValueError(f"Too few samples: {name} has {n}, and at least {at_least} are needed.")
    return n


def as_positive(value: Any, name: str) -> Array:
    """Convert a number or an array of numbers that must be positive and finite."""
    array = as_floats(value, name, finite=False)
    if not is_traced(array):
        bad = ~(np.isfinite(array) & (np.asarray(array) > 0))
        if bad.any():
            index = np.argwhere(bad)[0]
            raise ValueError(
                f"{format_subscript(name, index)} must be positive and finite, "
                f"but it is {np.asarray(array)[tuple(index)]}."
            )
    return array


def as_count(value: Any, name: str, *, at_least: int = 1) -> int:
    """Convert a whole number that fixes a size, and so cannot be traced."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a Python integer (static under jit), not {value!r}.")
    if value < at_least:
        raise ValueError(f"{name} must be at least {at_least}, but it is {value}.")
    return int(value)


def as_level(value: Any, name: str = "level") -> float:
    """Convert a confidence level."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be a number between 0 and 1, such as 0.95, not {value!r}.")
    return float(value)


def as_option(value: Any, name: str, options: Any) -> str:
    """Check a string against the allowed ones."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value
