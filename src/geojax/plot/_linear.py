"""Linear models: allometry, residuals, and the scores of groups."""

from typing import Any

import numpy as np

from geojax._core.precision import precise
from geojax.learning._common.gower import compute_principal_coordinates
from geojax.learning._regression.linear.anova import orthonormalize_columns
from geojax.learning._regression.linear.coding import Term
from geojax.learning._regression.linear.design_matrix import DesignMatrix
from geojax.learning._regression.linear.pairs import compute_row_weights, list_levels
from geojax.plot._canvas import (
    REFERENCE_LINE_COLOR,
    Axes,
    SampleStyles,
    escape_label,
    get_axes,
    require_result,
)
from geojax.plot._embedding import embedding

_CURVE_POINT_COUNT = 60
_NUMBERED_RESIDUAL_COUNT = 3


@precise
def allometry(model: Any, covariate: str, by: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the regression score against a covariate, with the fitted curve of each group.

    The score is the projection of a response on the direction in which the fit changes from the
    smallest covariate to the largest. The other terms are removed from it. That direction is
    estimated from the same data, so in many dimensions even noise shows a trend: read the ANOVA
    table for the evidence.

    Parameters
    ----------
    model : LinearModel
    covariate : str
        A numeric term, such as ``"log(size)"``. It may be a spline.
    by : str, optional
        A factor, whose levels get a colour and a curve each.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from geojax.geometry import Euclidean
    >>> from geojax.learning import fit_linear_model
    >>> data = {"size": [1, 2, 4, 1, 3, 5], "sex": list("FFFMMM")}
    >>> model = fit_linear_model(Euclidean(1), [0, 1, 3, 1, 3, 4], "log(size) + sex", data)
    >>> allometry(model, "log(size)", by="sex").get_xlabel()
    'log(size)'
    """
    design, coordinates = _read_model(model)
    term = design.find_term(covariate, "covariate")
    if term.categorical or len(term.numeric) > 1:
        raise ValueError(f"covariate is {term.name!r}. Pass one numeric term, and a factor as by.")
    name, x = design.get_covariate(term.numeric[0])
    # Terms such as x and I(x**2) vary together along the curve.
    linked = [
        factor.name
        for factor in design.factors.values()
        if not factor.levels and factor.variables == term.numeric[0].variables
    ]

    def build_rows(rows: Any, fixed: dict[str, Any]) -> np.ndarray:
        values = ({k: design.values[k][row] for k in linked} for row in rows)
        return np.array([design.build_adjusted_row(fixed | numbers) for numbers in values])

    change = np.diff(build_rows([x.argmin(), x.argmax()], {}), axis=0)
    direction = compute_row_weights(design, change)[:, 0] @ coordinates
    scores = coordinates @ direction / (np.linalg.norm(direction) or 1)
    coefficients = scores @ compute_row_weights(design, np.eye(len(change[0])))
    scores = scores - design.centered @ coefficients
    groups = term if by is None else _find_factor(design, by, "by")
    cells = groups.find_cells(design.values, len(x))
    ax = get_axes(ax)
    styles = SampleStyles.from_color(None if by is None else _label_rows(groups, cells), len(x), ax)
    for cell, (_, fixed) in enumerate(list_levels(groups)):
        rows = np.flatnonzero(cells == cell)
        rows = rows[np.argsort(x[rows])]
        ticks = np.linspace(x[rows[0]], x[rows[-1]], _CURVE_POINT_COUNT)
        knots = rows[np.unique(np.searchsorted(x[rows], ticks).clip(max=len(rows) - 1))]
        curve = build_rows(knots, fixed) @ coefficients
        scores[rows] += np.interp(x[rows], x[knots], curve)
        ax.plot(x[knots], curve, color=styles.rgba[rows[0]], linewidth=1.8, zorder=3)
    styles.scatter(ax, np.column_stack([x, scores]), alpha=0.55)
    ax.set(xlabel=escape_label(name), ylabel="Regression score")
    return ax


@precise
def residuals(model: Any, *, color: Any = None, ax: Axes | None = None) -> Axes:
    """Draw the length of each residual against the first principal component of the fitted values.

    A trend shows unequal spread, which the tests allow. The three largest residuals get their row
    numbers, counted from 0, and a line marks the root mean square.

    Parameters
    ----------
    model : LinearModel
    color : array_like of shape (n,), or a matplotlib colour, optional
        Categories get a legend, and numbers a colour bar.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from geojax.geometry import Euclidean
    >>> from geojax.learning import fit_linear_model
    >>> model = fit_linear_model(Euclidean(1), [0, 1, 9, 3, 4], "x", {"x": range(5)})
    >>> residuals(model).texts[0].get_text()
    '2'
    """
    design, coordinates = _read_model(model)
    basis = orthonormalize_columns(design.centered)
    fitted = basis @ (basis.T @ coordinates)
    lengths = np.linalg.norm(coordinates - fitted, axis=1)
    points = np.column_stack([_compute_principal_scores(fitted)[:, 0], lengths])
    ax = get_axes(ax)
    SampleStyles.from_color(color, len(points), ax).scatter(ax, points)
    ax.axhline(np.mean(lengths**2) ** 0.5, color=REFERENCE_LINE_COLOR, linewidth=0.8, zorder=0)
    for row in np.argsort(-lengths)[:_NUMBERED_RESIDUAL_COUNT]:
        ax.annotate(str(row), points[row], (4, 2), textcoords="offset points", fontsize="small")
    ax.set(xlabel="Fitted value (first principal component)", ylabel="Residual distance")
    ax.set_ylim(bottom=0)
    return ax


@precise
def group_scores(
    model: Any, term: str, *, level: float | None = 0.9, ax: Axes | None = None
) -> Axes:
    """Draw the groups of a factor on two principal components, after removing the other terms.

    The axes follow the total variation, and are not chosen to separate the groups.

    Parameters
    ----------
    model : LinearModel
    term : str
        A factor, or an interaction of factors.
    level : float or None
        The probability within each group's ellipse, as for `embedding`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from geojax.geometry import Euclidean
    >>> from geojax.learning import fit_linear_model
    >>> Y = [[0, 0], [1, 0], [0, 1], [5, 1], [6, 1], [5, 0]]
    >>> model = fit_linear_model(Euclidean(2), Y, "g", {"g": list("aaabbb")})
    >>> group_scores(model, "g").get_xlabel()
    'PC 1 (...%)'
    """
    design, coordinates = _read_model(model)
    groups = _find_factor(design, term, "term")
    rows = design.build_effect_rows([other for other in design.terms if not groups.contains(other)])
    coefficients = compute_row_weights(design, np.eye(rows.shape[1])).T @ coordinates
    scores = _compute_principal_scores(coordinates - rows @ coefficients)
    if scores.shape[1] < 2:
        raise ValueError("model has a response of one dimension, and group_scores needs two.")
    ratios = scores.var(axis=0) / (scores.var(axis=0).sum() or 1)
    columns = {f"PC {i + 1} ({ratios[i]:.1%})": scores[:, i] for i in range(2)}
    color = _label_rows(groups, groups.find_cells(design.values, len(scores)))
    return embedding(columns, color=color, level=level, ax=ax)


def _read_model(model: Any) -> tuple[DesignMatrix, np.ndarray]:
    """Return the design, and the tangent coordinates or the real principal coordinates."""
    require_result(model, "model", "design_matrix", "fit_linear_model")
    if not model.distance_based:
        return model._build_design(), np.asarray(model.coordinates)
    coordinates, eigenvalues = compute_principal_coordinates(np.asarray(model.gower_matrix))
    return model._build_design(), np.asarray(coordinates)[:, np.asarray(eigenvalues) > 0]


def _find_factor(design: DesignMatrix, name: str, argument: str) -> Term:
    term = design.find_term(name, argument)
    if term.numeric:
        raise ValueError(f"{argument} is {term.name!r}, which has a covariate. Pass a factor.")
    return term


def _label_rows(term: Term, cells: np.ndarray) -> dict[str, Any]:
    """Return a named categorical column, whose legend follows the order of the model's levels."""
    import pandas as pd  # a dependency of formulaic

    labels = [", ".join(parts) for parts, _ in list_levels(term)]
    return {term.name: pd.Series(pd.Categorical.from_codes(cells, labels))}


def _compute_principal_scores(coordinates: np.ndarray) -> np.ndarray:
    vectors, lengths, _ = np.linalg.svd(coordinates - coordinates.mean(axis=0), full_matrices=False)
    return vectors * lengths * np.where(np.sum(vectors**3, axis=0) < 0, -1, 1)
