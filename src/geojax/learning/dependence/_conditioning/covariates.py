"""Covariates, and the locations among them where local results are reported."""

import dataclasses
import numbers
from typing import Any

import numpy as np

from geojax._core.backend import Array, convert_if_concrete, is_traced, xp
from geojax._core.inputs import (
    as_array,
    as_floats,
    as_labels,
    get_named_columns,
    get_series_name,
    is_categorical,
    require_common_length,
)
from geojax.geometry import Discrete, Euclidean, MetricSpace
from geojax.geometry._internal import as_sample

_GRID_SIZE = 24
_GRID_QUANTILES = (0.05, 0.95)
_MAX_LOCATION_COUNT = 48
_MAX_SEPARATE_CURVES = 2
_MAX_CODE_COUNT = 20  # a numeric column with no more distinct values may hold category codes


@dataclasses.dataclass(frozen=True)
class Covariates:
    """Rows of z, split into a part that matches exactly and a part that is smoothed over.

    Attributes
    ----------
    points : array, shape (n, r), or a sample of `space`
    space : MetricSpace or None
        None for numeric columns, each of which has its own bandwidth.
    labels : dict of arrays, shape (n,)
        The categorical columns.
    strata : array of int, shape (n,)
        Numbers the combinations of categories.
    columns : tuple of str, or None
        The names of all columns, if z had any.
    name : str or None
        The name of a z that is one unlabelled column, such as that of a Series.
    """

    points: Array
    space: MetricSpace | None
    labels: dict[str, np.ndarray]
    strata: np.ndarray
    columns: tuple[str, ...] | None
    name: str | None = None

    def __len__(self) -> int:
        return len(self.strata)

    @property
    def dim(self) -> int:
        """The number of dimensions that are smoothed over."""
        return self.points.shape[1] if self.space is None else getattr(self.space, "dim", 1)

    @property
    def numeric_names(self) -> list[str]:
        """The names of the numeric columns, if z had names."""
        return [name for name in self.columns or () if name not in self.labels]

    def select_column(self, index: int) -> "Covariates":
        """Keep one numeric column, and no categories."""
        columns = None if self.columns is None else (self.numeric_names[index],)
        name = f"z[:, {index}]" if self.dim > 1 and columns is None else self.name
        strata = np.zeros(len(self), np.int32)
        return Covariates(self.points[:, index : index + 1], None, {}, strata, columns, name)

    def take(self, rows: Array) -> "Covariates":
        """Select rows. Traced indices may only choose among the rows of one stratum."""
        points = xp.asarray(self.points)[rows]
        rows = np.zeros(len(rows), int) if is_traced(rows) else rows
        labels = {label: column[rows] for label, column in self.labels.items()}
        return dataclasses.replace(self, points=points, labels=labels, strata=self.strata[rows])


def as_covariates(z: Any, z_space: Any) -> Covariates:
    """Convert and check z."""
    if z_space is not None and not isinstance(z_space, Euclidean | Discrete):
        space, points = as_sample(z, "z", z_space, "z_space")
        return Covariates(points, space, {}, np.zeros(len(points), np.int32), None)
    if isinstance(z_space, Euclidean):
        as_sample(z, "z", z_space, "z_space")
    columns = get_named_columns(z)
    categorical = [
        label
        for label, column in ({"z": z} if columns is None else columns).items()
        if isinstance(z_space, Discrete)
        or (z_space is None and is_categorical(column, _format_column_name("z", label, columns)))
    ]
    points, labels = _split_columns(z, "z", categorical)
    strata: Array = np.zeros(len(points), np.int32)
    for column in labels.values():
        codes = np.unique(column, return_inverse=True)[1]
        strata = np.unique(strata * np.int64(len(codes)) + codes, return_inverse=True)[1]
    names = None if columns is None else tuple(columns)
    return Covariates(points, None, labels, strata.astype(np.int32), names, get_series_name(z))


def _format_column_name(name: str, label: str, columns: Any) -> str:
    return name if columns is None else f"{name}[{label!r}]"


def _split_columns(
    z: Any, name: str, categorical: list[str]
) -> tuple[Array, dict[str, np.ndarray]]:
    """Return the numeric columns as an (n, r) array, and those named in `categorical` as labels."""
    columns = get_named_columns(z)
    arrays = {}
    for label, column in ({"z": z} if columns is None else columns).items():
        where = _format_column_name(name, label, columns)
        if label in categorical and is_traced(column):
            raise TypeError(f"{where} holds categories, which cannot be traced. Close over them.")
        array = (as_labels if label in categorical else as_floats)(column, where)
        if array.ndim > (1 if label in categorical or columns else 2):
            raise ValueError(
                f"{where} has shape {array.shape}. Pass numbers of shape (n,) or (n, r), a data "
                "frame or dict of columns, or points together with z_space."
            )
        arrays[label] = array
    if not arrays:
        raise ValueError(f"{name} has no columns. Without covariates, use independence_test.")
    n = require_common_length(
        {_format_column_name(name, k, columns): v for k, v in arrays.items()}, at_least=0
    )
    numeric = [array for label, array in arrays.items() if label not in categorical]
    numeric = [convert_if_concrete(array) for array in numeric] or [np.zeros((n, 0), np.float32)]
    points = (xp if any(map(is_traced, numeric)) else np).column_stack(numeric)
    return points, {label: arrays[label] for label in categorical}


def choose_curve_column(z: Covariates, along: Any, at: Any, bandwidth: Any) -> int | None:
    """Return the numeric column of z that the curve follows, or None for a kernel on all of z."""
    names, given = z.numeric_names, get_named_columns(at)
    if along is None and given is not None and len(given) == 1 and set(given) <= set(names):
        along = None if len(z.columns or ()) == 1 else next(iter(given))
    if along is not None:
        if isinstance(along, str) and along == z.name and z.dim == 1:
            along = 0
        index = _find_column(z, along)
        return index if z.dim > 1 or z.labels else None
    has_bandwidths = get_named_columns(bandwidth) is not None or np.size(bandwidth) > 1
    if z.space is not None or at is not None or not z.dim or (z.dim > 1 and has_bandwidths):
        return None
    if z.dim == 1:
        return 0 if z.strata.max() >= _MAX_SEPARATE_CURVES else None
    if is_traced(z.points):
        return 0
    counts = [min(len(np.unique(column)), _MAX_CODE_COUNT + 1) for column in z.points.T]
    return int(np.argmax(counts))


def _find_column(z: Covariates, along: Any) -> int:
    names, count = z.numeric_names, z.dim if z.space is None else 0
    is_index = isinstance(along, numbers.Integral) and not isinstance(along, bool)
    if (isinstance(along, str) or is_index) and str(along) in names:
        return names.index(str(along))
    if is_index and z.columns is None and 0 <= along < count:
        return int(along)
    choices: Any = names or list(range(count))
    remedy = f"Pass one of {choices}." if choices else "This z has none, so leave along out."
    raise ValueError(f"along is {along!r}, which is not a numeric column of z. {remedy}")


def as_locations(at: Any, z: Covariates, order: Array) -> Covariates:
    """Convert and check `at`; `order` sorts the rows of z, and serves the default."""
    if at is None:
        return _choose_default_locations(z, order)
    if isinstance(at, tuple | list) and not at:
        return z.take(np.zeros(0, int))
    if z.space is not None:
        points = z.space.convert({"at": at})["at"]
        points = points[None] if points.ndim < z.space.sample_ndim else points
        points = z.space.check_queries(points, "at", z.points)
        return dataclasses.replace(z, points=points, strata=np.zeros(len(points), np.int32))
    points, labels = _split_columns(_match_columns(at, z), "at", list(z.labels))
    if points.shape[1] != z.dim:
        raise ValueError(
            f"at has shape {points.shape}, but z has {z.dim} numeric columns. Pass (m, {z.dim})."
        )
    strata = np.zeros(len(points), np.int32)
    if labels:
        known = dict(zip(zip(*z.labels.values(), strict=True), z.strata, strict=True))
        for i, row in enumerate(zip(*labels.values(), strict=True)):
            if row not in known:
                raise ValueError(
                    f"Location {i} of at has the categories {', '.join(map(str, row))}, which no "
                    "row of z has. Remove it, or check its spelling."
                )
            strata[i] = known[row]
    return dataclasses.replace(z, points=points, labels=labels, strata=strata)


def _match_columns(at: Any, z: Covariates) -> Any:
    """Give `at` the columns of z in their order, with single values repeated."""
    given = get_named_columns(at)
    if given is None:
        if z.labels and z.columns is not None:
            if len(z.columns) == 1:
                return _match_columns({z.columns[0]: at}, z)
            raise ValueError(f"at must be a dict or data frame with z's columns, {z.columns}.")
        at = as_array(at, "at")
        return at[None] if at.ndim < (2 if z.dim > 1 else 1) else at
    if z.columns is not None:
        if set(given) != set(z.columns):
            raise ValueError(
                f"at has the columns {tuple(given)}, but needs {z.columns}. Pass one numeric "
                "column for a curve along it, or, without along, every column of z."
            )
        given = {label: given[label] for label in z.columns}
    arrays = {label: as_array(column, f"at[{label!r}]") for label, column in given.items()}
    m = max((len(array) for array in arrays.values() if array.ndim), default=1)
    return {k: v if v.ndim else xp.full(m, v) for k, v in arrays.items()}


def _choose_default_locations(z: Covariates, order: Array) -> Covariates:
    """Choose a grid per stratum for one numeric column, and otherwise evenly spaced rows."""
    _, firsts, sizes = np.unique(z.strata, return_index=True, return_counts=True)
    largest = np.sort(np.argsort(-sizes, kind="stable")[:_MAX_LOCATION_COUNT])
    if z.space is not None or z.dim > 1:
        return z.take(
            order[np.linspace(0, len(z) - 1, 2 * min(_GRID_SIZE, len(z)) + 1)[1::2].astype(int)]
        )
    if z.dim == 0:
        return z.take(firsts[largest])
    size = min(_GRID_SIZE, _MAX_LOCATION_COUNT // len(largest))
    steps = np.linspace(0, 1, size) if size > 1 else np.array([0.5])
    grids = []
    for stratum in largest:
        low, high = compute_quantiles(z.points[z.strata == stratum, 0], _GRID_QUANTILES)
        grids.append((low + (high - low) * steps).astype(low.dtype))
    points = xp.concatenate(grids)[:, None]
    return dataclasses.replace(z.take(np.repeat(firsts[largest], size)), points=points)


def compute_quantiles(values: Array, levels: tuple[float, ...]) -> list[Array]:
    """Return quantiles along the first axis. `numpy.quantile` is ten times slower here."""
    ordered, last = xp.sort(values, axis=0), len(values) - 1
    pairs = [divmod(level * last, 1) for level in levels]
    return [
        ordered[int(i)] + t * (ordered[min(int(i) + 1, last)] - ordered[int(i)]) for i, t in pairs
    ]
