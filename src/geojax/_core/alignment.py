"""Rows are matched by position, so pandas indexes that contradict the positions are refused."""

import inspect
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

# Arguments whose rows are not the rows of the sample.
_UNMATCHED_ARGUMENTS = frozenset({"at", "bandwidth", "bandwidths", "adjacency", "reference"})


def require_aligned_arguments(function: Callable[..., Any], args: Any, kwargs: Any) -> None:
    """Apply `require_aligned` to the arguments of one call of `function`."""
    if "pandas" in sys.modules and any(
        any(_find_pandas_objects("", x)) for x in (*args, *kwargs.values())
    ):
        arguments = inspect.signature(function).bind(*args, **kwargs).arguments
        if function.__name__ == "pairwise_dist":  # X and Y are separate samples
            for name, x in arguments.items():
                require_aligned({name: x})
        else:
            require_aligned({k: x for k, x in arguments.items() if k not in _UNMATCHED_ARGUMENTS})


def require_aligned(arguments: Mapping[str, Any]) -> None:
    """Refuse named arguments of equal length whose pandas indexes put a label in different rows."""
    if "pandas" not in sys.modules:
        return
    indexes = {}
    for name, x in (item for pair in arguments.items() for item in _find_pandas_objects(*pair)):
        indexes[name] = x.index
        if x.ndim == 2 and len(x.index) == len(x.columns):
            _require_matching_axes(name, x)
    for pair in itertools.combinations(indexes.items(), 2):
        _require_matching_indexes(*pair[0], *pair[1])


def _find_pandas_objects(name: str, x: Any) -> Iterator[tuple[str, Any]]:
    pandas = sys.modules["pandas"]
    if isinstance(x, pandas.Series | pandas.DataFrame):
        yield name, x
    elif isinstance(x, Mapping):
        for label, column in x.items():
            yield from _find_pandas_objects(f"{name}[{label!r}]", column)
    elif isinstance(x, tuple):
        for position, part in enumerate(x):
            yield from _find_pandas_objects(f"{name}[{position}]", part)


def _require_matching_axes(name: str, frame: Any) -> None:
    rows, columns = (list(map(str, axis)) for axis in frame.axes)
    if rows != columns and sorted(rows) == sorted(columns):
        raise ValueError(
            f"{name} has the same labels on its rows and columns, in different orders. Reorder its "
            f"columns to follow its index, as {name}.loc[labels, labels] does."
        )


def _require_matching_indexes(name: str, index: Any, other_name: str, other: Any) -> None:
    if len(index) != len(other) or index.equals(other):
        return
    # Identifiers are compared as text, since one table may hold 7 where another holds "7".
    first, second = (labels.to_flat_index().map(str) for labels in (index, other))
    in_first, in_second = first.isin(second), second.isin(first)
    misplaced = (in_first | in_second) & (first != second)
    # A default index beside that of a filtered frame numbers the rows, and identifies none.
    is_default = any(list(labels) == list(range(len(labels))) for labels in (index, other))
    if not misplaced.any() or (is_default and first[in_first].equals(second[in_second])):
        return
    row = int(misplaced.argmax())
    raise ValueError(
        f"The pandas indexes of {name} and {other_name} share labels but disagree on their order: "
        f"row {row} is {first[row]} in {name} and {second[row]} in {other_name}. Rows are "
        "matched by position. Align them with .loc[] or .sort_index(), or pass .to_numpy() if "
        "the positions are right."
    )
