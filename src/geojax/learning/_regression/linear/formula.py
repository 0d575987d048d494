"""Parse a formula with formulaic, and evaluate its factors on columns of data.

Only the formula's text and the columns that it reads are ever stored. The state of transforms such
as ``bs`` and ``center`` is recomputed from them, so a pickle holds no object of formulaic.
"""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from geojax._core.inputs import as_array, as_floats, as_labels, get_named_columns, is_categorical

_NUMPY_FUNCTIONS = ("abs", "cos", "log1p", "maximum", "minimum", "pi", "sin", "sqrt", "tan")
_MAX_EXACT_INTEGER = 2**53
_MAX_LISTED_COLUMNS = 12


@dataclasses.dataclass(frozen=True)
class Factor:
    """One evaluated expression: labels of shape (n,), or numbers of shape (n, k)."""

    name: str
    values: np.ndarray
    variables: tuple[str, ...]
    column_names: tuple[str, ...] = ()
    """One for each column of numbers; empty for labels."""
    levels: tuple[Any, ...] = ()
    """The labels that occur, in order; empty for numbers."""
    contrasts: Any = None

    def encode_labels(self, labels: np.ndarray) -> np.ndarray:
        """Return the index in `levels` of each label."""
        distinct, inverse = np.unique(labels, return_inverse=True)
        indices = {level: index for index, level in enumerate(self.levels)}
        if unknown := [label for label in distinct.tolist() if label not in indices]:
            raise ValueError(
                f"{self.name} has the level {unknown[0]!r}, which the model was not fitted to. "
                f"Use one of {', '.join(map(repr, self.levels))}."
            )
        return np.array([indices[label] for label in distinct.tolist()], np.intp)[inverse]


@dataclasses.dataclass(frozen=True)
class _Categorical:
    """The value of ``C(labels, contrasts, levels=...)`` in a formula."""

    labels: Any
    contrasts: Any = None
    levels: Any = None


class Variables(Mapping[str, np.ndarray]):
    """The columns of a table, each checked and converted when a formula first reads it."""

    def __init__(self, data: Any, categories: Mapping[str, Any] | None = None) -> None:
        if (columns := get_named_columns(data)) is None:
            raise TypeError(
                f"data must be a data frame or a dict of columns, not {type(data).__name__}."
            )
        self.columns: dict[str, Any] = columns
        self.arrays: dict[str, np.ndarray] = {}
        self.categories = dict(categories or {})
        """The level order of each column of a categorical type, empty if it declares none."""
        self.accessed: list[str] = []

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.arrays:
            self.arrays[name] = self._convert_column(name)
        self.accessed.append(name)
        return self.arrays[name]

    def _convert_column(self, name: str) -> np.ndarray:
        column, label = self.columns[name], f"data[{name!r}]"
        array = convert_objects_to_text(np.array(as_array(column, label)))
        if name not in self.categories and is_categorical(column, label):
            self.categories[name] = get_declared_levels(column)
        is_integer = array.dtype.kind in "iu" and (np.abs(array) < _MAX_EXACT_INTEGER).all()
        # Integers would overflow in powers, and narrow floats lose digits in transforms.
        return array.astype(float) if is_integer or array.dtype.kind == "f" else array


def get_declared_levels(column: Any) -> tuple[Any, ...]:
    """Return the categories of a pandas categorical or a polars enum, or else an empty tuple."""
    dtype: Any = getattr(column, "dtype", None)
    if not str(dtype).startswith(("category", "Enum")):
        return ()
    return tuple(convert_objects_to_text(np.asarray(dtype.categories)).tolist())


def convert_objects_to_text(labels: np.ndarray) -> np.ndarray:
    """Replace objects, such as the intervals of ``pandas.cut``, which a pickle must not hold."""
    return labels.astype(str) if labels.dtype == object else labels


def find_levels(labels: np.ndarray, order: Any = ()) -> tuple[Any, ...]:
    """Return the labels that occur: in `order` if it holds them all, and otherwise sorted."""
    levels = np.unique(labels).tolist()
    if (observed := set(levels)) <= set(order):
        levels = [level for level in order if level in observed]
    return tuple(int(x) if isinstance(x, float) and x.is_integer() else x for x in levels)


def parse_formula(formula: Any, name: str = "formula") -> tuple[tuple[Any, ...], ...]:
    """Return formulaic's factors for each term but the intercept, main effects first."""
    if not isinstance(formula, str):
        raise TypeError(f'{name} must be a string, such as "log(size) * sex", not {formula!r}.')
    return _parse_text(formula, name)


@functools.lru_cache(64)
def _parse_text(formula: str, name: str) -> tuple[tuple[Any, ...], ...]:
    import formulaic

    try:
        parsed = formulaic.Formula(formula)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        reason = str(error).split("\n")[0]
        raise ValueError(f"{name} {formula!r} cannot be parsed: {reason}") from error
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise ValueError(
            f"{name} {formula!r} has several parts. Pass only a right-hand side, such as "
            '"log(size) * sex": the response is Y, and a random effect is given as clusters.'
        )
    if not len(parsed) or str(parsed[0]) != "1":
        raise ValueError(
            f'{name} {formula!r} has no intercept. Remove "0 +" or "- 1": effects are measured '
            "from the mean, since a space has no origin."
        )
    return tuple(tuple(term.factors) for term in list(parsed)[1:])


def evaluate_factor(parsed: Any, variables: Variables, state: dict[str, Any], n: int) -> Factor:
    """Evaluate one parsed factor on n rows. Transforms read `state`, or fill it if it is empty."""
    name = parsed.expr
    variables.accessed = []
    value = _evaluate_expression(parsed, variables, state)
    used = tuple(dict.fromkeys(variables.accessed))
    value = getattr(value, "__wrapped__", value)  # formulaic's proxy for values with metadata
    categorical_columns = [variables.arrays[v] for v in used if v in variables.categories]
    if not isinstance(value, _Categorical | dict) and (
        np.asarray(value).dtype.kind in "bOSUT" or any(value is x for x in categorical_columns)
    ):
        value = _Categorical(value)
    if isinstance(value, _Categorical):
        return _build_categorical_factor(name, value, used, variables, n)
    if isinstance(value, dict):
        value = np.column_stack(list(value.values()))
    values = np.asarray(as_floats(value, name), float)
    _require_row_count(name, values, n, max_ndim=2)
    values = values.reshape(n, -1)
    names = [f"{name}[{i + 1}]" for i in range(values.shape[1])]
    return Factor(name, values, used, tuple(names) if len(names) > 1 else (name,))


def _evaluate_expression(parsed: Any, variables: Variables, state: dict[str, Any]) -> Any:
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.layered_mapping import LayeredMapping
    from formulaic.utils.stateful_transforms import stateful_eval

    is_lookup = parsed.eval_method.value == "lookup"
    if is_lookup and parsed.expr in variables:
        return variables[parsed.expr]
    functions = {name: getattr(np, name) for name in _NUMPY_FUNCTIONS}
    functions |= {"C": _Categorical, "Q": variables.__getitem__}
    missing = parsed.expr
    try:
        if not is_lookup:
            with np.errstate(all="ignore"):  # values that are not finite are refused afterwards
                scope = LayeredMapping(variables, functions, TRANSFORMS)
                return stateful_eval(parsed.expr, scope, None, state, None)
    except NameError as error:
        missing = error.name
    except Exception as error:
        raise ValueError(f"{parsed.expr} cannot be evaluated on data: {error}") from error
    listed = ", ".join(list(variables)[:_MAX_LISTED_COLUMNS])
    raise ValueError(
        f"The formula uses {missing!r}, which is neither a transform nor a column of data "
        f"({listed}{', ...' * (len(variables) > _MAX_LISTED_COLUMNS)}). Add it to data, or write "
        "its value into the formula."
    )


def _build_categorical_factor(
    name: str, value: _Categorical, used: tuple[str, ...], variables: Variables, n: int
) -> Factor:
    labels = as_labels(value.labels, name)
    _require_row_count(name, labels, n, max_ndim=1)
    order = variables.categories.get(used[0], ()) if len(used) == 1 else ()
    levels = find_levels(labels, order if value.levels is None else list(value.levels))
    if value.levels is not None and (unlisted := [x for x in levels if x not in value.levels]):
        raise ValueError(f"{name} omits the level {unlisted[0]!r} of data. Add it to levels.")
    return Factor(name, labels, used, levels=levels, contrasts=value.contrasts)


def _require_row_count(name: str, values: np.ndarray, n: int, max_ndim: int) -> None:
    if not 1 <= values.ndim <= max_ndim or len(values) != n:
        raise ValueError(
            f"{name} has shape {values.shape}, but Y has {n} samples. Pass one row of data for "
            "each sample."
        )
