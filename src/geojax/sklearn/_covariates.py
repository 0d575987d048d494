"""The covariates whose effects `Recenter` preserves."""

import dataclasses
from typing import Any, Self

import numpy as np

from geojax._core.inputs import (
    as_floats,
    as_labels,
    get_named_columns,
    get_series_name,
    is_categorical,
)

_MIN_WITHIN_GROUP_SHARE = 1e-6  # of a column's norm that the groups and earlier columns must leave


def _select_columns(covariates: Any, names: Any, n: int) -> dict[str, Any]:
    """Return the columns `names`, or all, of a frame, a dict, a series or an array of n rows."""
    columns = get_named_columns(covariates)
    if columns is None and np.ndim(covariates) == 2:
        columns = {str(i): column for i, column in enumerate(as_floats(covariates, "covariates").T)}
    elif columns is None:
        columns = {get_series_name(covariates, "0"): covariates}
    names = columns if names is None else [names] if isinstance(names, str) else map(str, names)
    selected = {}
    for name in names:
        if name not in columns:
            raise ValueError(f"covariates has no column {name!r}, only {', '.join(columns)}.")
        if np.shape(columns[name]) != (n,):
            raise ValueError(
                f"covariates[{name!r}] has shape {np.shape(columns[name])}, but X has {n} rows."
            )
        selected[name] = columns[name]
    return selected


@dataclasses.dataclass(frozen=True)
class CovariateEncoder:
    """Maps named columns to a design matrix: numbers as they are, and categories as indicators."""

    levels: dict[str, list[Any] | None]
    """The categories of each column at fit time, or None for numbers."""

    @classmethod
    def fit(cls, covariates: Any, names: Any, n: int) -> Self:
        """Record the columns `names` of `covariates`, which has n rows."""
        levels: dict[str, list[Any] | None] = {}
        if covariates is None and names is not None:
            raise ValueError(f"preserve is {names!r}, so pass covariates= with those columns.")
        for name, column in (
            {} if covariates is None else _select_columns(covariates, names, n)
        ).items():
            label = f"covariates[{name!r}]"
            has_levels = is_categorical(column, label)
            levels[name] = np.unique(as_labels(column, label)).tolist() if has_levels else None
        return cls(levels)

    def transform(self, covariates: Any, n: int) -> np.ndarray:
        """Return the design matrix, shape (n, p), without an intercept."""
        blocks = [np.empty((n, 0))]
        if not self.levels:
            return blocks[0]
        if covariates is None:
            raise ValueError(
                f"Preserving {', '.join(self.levels)} in new groups or with equalize_dispersion "
                "needs their values. Pass covariates= to transform."
            )
        for name, column in _select_columns(covariates, self.levels, n).items():
            label, levels = f"covariates[{name!r}]", self.levels[name]
            if levels is None:
                blocks.append(np.asarray(as_floats(column, label))[:, None])
                continue
            values = as_labels(column, label).astype(object)
            indicators = values[:, None] == np.array(levels, object)
            if not indicators.any(axis=1).all():
                row = indicators.any(axis=1).argmin()
                raise ValueError(
                    f"{label}[{row}] is {values[row]!r}, which did not occur in fit, so its effect "
                    "is unknown. Fit on rows with every category."
                )
            blocks.append(indicators[:, 1:])
        return np.hstack(blocks)

    def solve(
        self, design: np.ndarray, within_design: np.ndarray, responses: np.ndarray
    ) -> np.ndarray:
        """Regress `responses` on `within_design`, the deviations of `design` from group means."""
        norms = np.linalg.norm(design - design[0], axis=0)
        norms[norms == 0] = np.inf
        orthonormal, triangular = np.linalg.qr(within_design / norms)
        if (is_confounded := np.abs(np.diag(triangular)) < _MIN_WITHIN_GROUP_SHARE).any():
            counts = [1 if levels is None else len(levels) - 1 for levels in self.levels.values()]
            name = str(np.repeat(list(self.levels), counts)[is_confounded.argmax()])
            raise ValueError(
                f"covariates[{name!r}] is determined by groups and the covariates before it, so "
                "its effect cannot be separated from theirs. Leave it out of preserve."
            )
        return np.linalg.solve(triangular, orthonormal.T @ responses) / norms[:, None]
