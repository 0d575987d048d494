"""The base of every result: a frozen pytree that prints well and converts to a table."""

import dataclasses
import html
from typing import Any, ClassVar, dataclass_transform

import jax
import numpy as np

from geojax._core.backend import is_traced


def static(**options: Any) -> Any:
    """Declare a field that is not an array: a size, an option or labels. It must be hashable."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static,))
class PyTree:
    """A frozen dataclass that JAX can flatten. Subclasses list their fields.

    The class is part of the tree structure's own data. With `register_dataclass` it is not, and
    `jit` can then run one result's compiled code for another with the same fields.
    """

    def __init_subclass__(cls) -> None:
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls))  # type: ignore[arg-type]
        static_names = [field.name for field in fields if field.metadata.get("static")]
        array_names = [field.name for field in fields if field.name not in static_names]

        def flatten(result: PyTree) -> tuple[list[Any], Any]:
            leaves = [
                (jax.tree_util.GetAttrKey(name), getattr(result, name)) for name in array_names
            ]
            return leaves, (cls, *(getattr(result, name) for name in static_names))

        def unflatten(data: Any, leaves: Any) -> PyTree:
            return cls(**dict(zip(static_names + array_names, (*data[1:], *leaves), strict=True)))

        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)


class Result(PyTree):
    """What a public function returns. Subclasses describe themselves in `_summary` and `_table`."""

    _max_printed_rows: ClassVar[int] = 12

    def __getstate__(self) -> dict[str, Any]:
        # A pickled JAX array loses its 64 bits when it is opened with 64-bit mode off.
        return jax.device_get(vars(self))

    def _summary(self) -> dict[str, Any]:
        """Return the headline values by name. They may be batched or traced: do not convert."""
        return {}

    def _table(self) -> dict[str, Any]:
        """Return columns of equal length by name, if the result has rows."""
        return {}

    def to_frame(self, backend: str = "pandas") -> Any:
        """Return the result's rows, or its summary as one row, as a data frame.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}
            The library that makes the frame; it must be installed.
        """
        import narwhals

        columns: dict[str, Any] = {name: np.asarray(x) for name, x in self._table().items()}
        columns = columns or {name: [_to_builtin(x)] for name, x in self._summary().items()}
        return narwhals.from_dict(columns, backend=backend).to_native()  # type: ignore[arg-type]

    def _format_cells(self) -> tuple[dict[str, str], list[list[str]]]:
        """Format the summary, and the table unless a transformation has batched it."""
        leaves = jax.tree.leaves(self)
        if any(is_traced(x) or not (hasattr(x, "__array__") or np.isscalar(x)) for x in leaves):
            return {}, []
        summary = {name: _format_value(value) for name, value in self._summary().items()}
        table = {name: np.asarray(column) for name, column in self._table().items()}
        if not table or any(column.ndim != 1 or not column.size for column in table.values()):
            return summary, []
        n, half = len(next(iter(table.values()))), self._max_printed_rows // 2
        shown = (
            range(n) if n <= self._max_printed_rows else [*range(half), None, *range(n - half, n)]
        )
        rows = [
            ["..." if i is None else _format_value(c[i]) for c in table.values()] for i in shown
        ]
        return summary, [list(table), *rows]

    def __repr__(self) -> str:
        summary, rows = self._format_cells()
        width = max(map(len, summary), default=0)
        lines = [type(self).__name__, *(f"  {k:<{width}}  {v}" for k, v in summary.items())]
        if rows:
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            lines += ["", *("  " + "  ".join(map(str.rjust, row, widths)) for row in rows)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        summary, rows = self._format_cells()

        def format_row(tag: str, texts: list[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        tables = [[format_row("th", [k]) + format_row("td", [v]) for k, v in summary.items()]]
        tables.append([format_row("td" if i else "th", row) for i, row in enumerate(rows)])
        body = "".join(
            f'<table class="dataframe"><tr>{"</tr><tr>".join(t)}</tr></table>' for t in tables if t
        )
        return f"<div><strong>{type(self).__name__}</strong>{body}</div>"


def _to_builtin(value: Any) -> Any:
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    return value if isinstance(value, int | float | None) else str(value)


def _format_value(value: Any) -> str:
    if not (hasattr(value, "__array__") or isinstance(value, float)):
        return str(value)
    array = np.asarray(value)
    if array.size > 6:
        return f"array of shape {array.shape}"
    if array.ndim:
        return f"[{', '.join(map(_format_value, array))}]"
    return f"{array:.4g}" if array.dtype.kind == "f" else str(array)
