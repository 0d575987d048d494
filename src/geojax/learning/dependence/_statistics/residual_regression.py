"""The regression of x and y on z that the residual test and the adjusted curve share."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_traced, is_tracing
from geojax._core.inputs import as_labels
from geojax._core.jobs import get_accelerator_memory, require_memory, track_elapsed_time
from geojax.geometry import MetricSpace
from geojax.learning import _calibration as calibration
from geojax.learning._resampling.design import Design
from geojax.learning._resampling.sharding import gather_rows, split_rows
from geojax.learning.dependence._conditioning.covariates import Covariates
from geojax.learning.dependence._conditioning.regressor_design import (
    ArrangedRows,
    Layout,
    arrange_rows,
)
from geojax.learning.dependence._statistics.residual_coordinates import (
    embed_covariates,
    embed_sample,
)
from geojax.learning.dependence._statistics.residual_fit import ResidualFit, fit_residuals

_MIN_SHARDED_ROWS = 2**14  # with fewer, NumPy finishes before a mesh would start
_MIN_ACCELERATED_ROWS = 2**19  # with fewer, NumPy takes seconds and compiling about a minute
_BASE_COLUMN_COUNT = 200  # arrays of n numbers at the peak, before the scans add to them
_COMPILED_COLUMN_COUNT = 4000  # the same with fixed shapes, which hold every possible regressor
_COLUMNS_PER_COVARIATE = 50


class Regression(NamedTuple):
    """The coordinates of x and y and their fit, all with their rows in ``rows.order``."""

    rows: ArrangedRows
    coordinates: list[Array]
    fit: ResidualFit


def _is_compiled(n: int, mesh: Any) -> bool:
    if mesh is not None:
        return n >= _MIN_SHARDED_ROWS
    return _MIN_ACCELERATED_ROWS <= n <= get_accelerator_memory() / (8 * _COMPILED_COLUMN_COUNT)


def dispatch_by_size(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """Wrap ``function(arrays, options)`` to take (arrays, options, row count, mesh).

    It is compiled for a trace, and for many rows on an accelerator or a mesh. On one CPU its work
    is BLAS calls whose shapes adapt to the data, which XLA's fixed shapes would make slower.
    """
    compiled = backend.jit(
        lambda arrays, options, mesh: gather_rows(
            mesh, function(split_rows(mesh, arrays), options)
        ),
        static_argnums=(1, 2),
    )

    def dispatch(arrays: Any, options: Any, n: int, mesh: Any) -> Any:
        if _is_compiled(n, mesh):
            return compiled(arrays, options, mesh)
        if is_tracing():
            return compiled(arrays, options, None)
        with np.errstate(all="ignore"):
            return function(arrays, options)

    return dispatch


@dispatch_by_size
def _fit_regression(arrays: Any, options: tuple[Layout, int | None]) -> ResidualFit:
    samples, numeric, categories = arrays
    return fit_residuals(samples, numeric, categories, *options)


def list_labels(z: Covariates, design: Design) -> list[np.ndarray]:
    """Return the codes of each categorical column of z, and of the strata."""
    if is_traced(design.strata):
        raise TypeError(
            "strata determine array shapes, so they cannot be traced. Pass them as a NumPy array "
            "from outside the function given to jax.jit or jax.vmap."
        )
    columns = [*z.labels.values(), *[design.strata] * design.has_strata]
    return [np.unique(column, return_inverse=True)[1] for column in columns]


def label_cluster_column(z: Covariates, clusters: Any) -> Covariates:
    """Add `clusters` to the categories of z if a numeric column of z holds the same numbers.

    Any other column that is constant within clusters, such as age, must not absorb them.
    """
    if clusters is None or z.space is not None or is_traced(z.points):
        return z
    labels = as_labels(clusters, "clusters")
    if labels.dtype.kind not in "iuf" or not (labels == np.asarray(z.points).T).all(axis=1).any():
        return z
    return dataclasses.replace(z, labels=z.labels | {"": labels})


def find_cells(columns: list[np.ndarray]) -> np.ndarray:
    """Return codes that are equal for the rows that are equal in all the `columns`."""
    table = np.column_stack(columns) + 0.0  # the sum turns -0.0 into 0.0
    return np.unique(table, axis=0, return_inverse=True)[1].ravel().astype(np.int32)


def regress_samples(
    samples: Sequence[tuple[MetricSpace, Array]],
    z: Covariates,
    design: Design,
    basis_size: int | None,
    mesh: Any,
) -> Regression:
    """Regress the (space, sample) pairs on `z` and on the design's strata."""
    labels, numeric = list_labels(z, design), embed_covariates(z.space, z.points, design.order)
    n, p = numeric.shape
    if len(labels) > 2 and not p:  # interactions of two factors are candidates anyway
        cells = find_cells(labels)
        labels += [cells] * bool(cells.max() < calibration.CODE_FRACTION * design.cluster_count)
    rows = arrange_rows(
        numeric, labels, design.order, design.labels if design.has_clusters else None
    )
    counts = rows.layout.level_counts
    term_count = p + sum(counts) - max(counts, default=0)
    smooth_count = _COLUMNS_PER_COVARIATE * min(p, calibration.MAX_SMOOTH_COVARIATES)
    column_count = _BASE_COLUMN_COUNT
    if mesh is not None and _is_compiled(n, mesh):
        sharers = len(mesh.local_devices) if backend.is_cpu_backend() else 1  # of one memory
        column_count = _COMPILED_COLUMN_COUNT * sharers // mesh.size
    require_memory(
        8 * (n * (column_count + smooth_count + 8 * term_count) + 48 * term_count**2),
        f"A regression of {n:,} rows on {term_count:,} covariates and categories",
        "Use fewer rows, or fewer columns or categories in z.",
    )
    coordinates = [embed_sample(space, X, rows.order) for space, X in samples]
    with track_elapsed_time("Regressing on z"):
        fit = _fit_regression(
            (coordinates, rows.numeric, rows.categories), (rows.layout, basis_size), n, mesh
        )
    return Regression(rows, coordinates, fit)
