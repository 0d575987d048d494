"""The covariates and the sampling design of a geodesic regression."""

from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_traced, is_tracing, xp
from geojax._core.inputs import as_codes, require_common_length
from geojax._numerics.elementary import floor_power_of_two, get_epsilon
from geojax.learning._common.models import as_numbers
from geojax.learning._resampling.design import Design, as_design
from geojax.learning._resampling.order import get_sort_keys


def as_covariates(X: Any) -> Array:
    """Convert numeric covariates to shape (n, p)."""
    X = as_numbers(X, "X", "Code them as indicator columns, leaving one category out.")
    if X.ndim not in (1, 2) or X.shape[1:] == (0,):
        raise ValueError(
            f"X has shape {X.shape}, but covariates need (n,) or (n, p). The points of the "
            "manifold go in y."
        )
    return X[:, None] if X.ndim == 1 else X


@backend.jit(static_argnums=1)
def whiten_covariates(X: Array, dtype: Any) -> tuple[Array, Array, Array, Array]:
    """Write X as ``center + (T @ R) * units``; the columns of T are uncorrelated, of variance 1."""
    shifted = X - X[0]  # a constant column then gives exactly zero
    units = floor_power_of_two(xp.abs(shifted).max(axis=0))
    Q, R = xp.linalg.qr((shifted - shifted.mean(axis=0)) / units)
    root = len(X) ** 0.5
    return X[0] + shifted.mean(axis=0), (Q * root).astype(dtype), (R / root).astype(dtype), units


def format_column_names(count: int, columns: tuple[str, ...] | None) -> list[str]:
    """Return how messages refer to each of the `count` columns of X."""
    if columns:
        return [f"X[{name!r}]" for name in columns]
    return [f"X[:, {j}]" for j in range(count)] if count > 1 else ["X"]


def require_full_rank(X: Array, R: Array, names: list[str]) -> None:
    """Refuse a column of `X` that is constant or a combination of the others."""
    if is_traced(R):
        return
    # The diagonal of R is the spread that a column has beyond what those before it explain.
    R = np.abs(np.asarray(R))
    is_redundant = np.diag(R) <= get_epsilon(X) ** (2 / 3) * R.max(axis=0)
    if is_redundant.any():
        j = int(is_redundant.argmax())
        cause = "a combination of the columns before it" if R[:, j].any() else "constant"
        raise ValueError(
            f"{names[j]} is {cause}, so it has no slope of its own. Remove that column."
        )


def as_test_design(
    X: Array, y: Array, key: Any, groups: Any, clusters: Any, strata: Any
) -> Design | None:
    """Check the labels for a test. Without a key there is no test, and the result is None."""
    labels = {"groups": groups, "clusters": clusters, "strata": strata}
    names = [name for name, value in labels.items() if value is not None]
    if key is None:
        if names:
            raise ValueError(f"{names[0]} affects only the tests. Pass a key too, such as key=0.")
        return None
    if groups is not None and strata is not None:
        raise ValueError("groups and strata have the same meaning here. Pass only strata.")
    if clusters is not None and is_tracing():
        raise TypeError(
            "A test with clusters needs concrete arrays, and cannot run under jax.jit, jax.vmap or "
            "jax.grad. Call geodesic_regression outside them, or without key and clusters."
        )
    name = "strata" if groups is None else "groups"
    codes = None if labels[name] is None else as_codes(labels[name], name)
    if codes is not None:
        require_common_length({"X": X, name: codes})
    design = as_design(len(X), clusters, codes, get_sort_keys((None, X), (None, y)))
    if codes is not None and not is_traced(codes) and not is_traced(X):
        first = np.unique(codes, return_index=True)[1]
        if (np.asarray(X) == np.asarray(X)[first[codes]]).all():
            raise ValueError(
                f"X is constant within each of the {name}, so permuting within them changes "
                "nothing. To compare subjects with each other, pass their labels as clusters."
            )
    return design
