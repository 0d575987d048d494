"""Scatter plots of low-dimensional coordinates."""

from typing import Any

import numpy as np

from geojax._core.inputs import as_count, as_floats, as_level, get_named_columns
from geojax._core.precision import precise
from geojax.plot._canvas import (
    Axes,
    SampleStyles,
    escape_label,
    get_axes,
    require_result,
    set_equal_aspect,
)
from geojax.plot._ellipses import draw_ellipse


@precise
def embedding(
    result: Any,
    components: tuple[int, int] = (0, 1),
    *,
    color: Any = None,
    level: float | None = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Draw two coordinates of a sample to one scale, with an ellipse around each group.

    Parameters
    ----------
    result
        From `compute_mds` or `principal_geodesic_analysis`, or coordinates of shape (n, k).
    components : (int, int)
        Counted from 0; the labels count from 1.
    color : array_like of shape (n,), or a matplotlib colour, optional
        Categories get a legend and ellipses, and numbers a colour bar.
    level : float or None
        The probability within an ellipse, for a normal distribution with the group's mean and
        covariance. It shows the spread of the group, not the uncertainty of its mean. None draws
        no ellipses, and a group of fewer than three has none.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from geojax.datasets import load_trilobites
    >>> from geojax.geometry import KendallShape
    >>> from geojax.learning import compute_mds
    >>> heads = load_trilobites()
    >>> mds = compute_mds(KendallShape((16, 2)), heads.landmarks)
    >>> embedding(mds, color=heads.period).get_xlabel()
    'MDS 1 (...%)'
    """
    if np.shape(components) != (2,):
        raise ValueError(f"components must be a pair, such as (0, 1), not {components!r}.")
    coordinates, labels = get_labeled_coordinates(result)
    indices = [as_component_index(index, "components", len(labels)) for index in components]
    points = coordinates[:, indices]
    radius = None if level is None else np.sqrt(-2 * np.log1p(-as_level(level)))

    ax = get_axes(ax)
    for draw_line in (ax.axhline, ax.axvline):
        draw_line(0, color="0.88", linewidth=0.8, zorder=0)
    styles = SampleStyles.from_color(color, len(points), ax)
    styles.scatter(ax, points)
    for mask in styles.group_masks:
        if radius is not None and mask.sum() >= 3:
            covariance = radius**2 * np.cov(points[mask].T)
            draw_ellipse(ax, points[mask].mean(axis=0), covariance, styles.rgba[mask][0], 0.07)
    ax.set(xlabel=labels[indices[0]], ylabel=labels[indices[1]])
    set_equal_aspect(ax)
    ax.autoscale_view()
    return ax


def pga_scores(
    pga: Any, components: tuple[int, int] = (0, 1), *, color: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the scores on two principal geodesics, to one scale so that distances are true.

    Parameters
    ----------
    pga : PrincipalGeodesics
    components : (int, int)
        Counted from 0; the labels count from 1.
    color : array_like of shape (n,), or a matplotlib colour, optional
        Categories get a legend, and numbers a colour bar.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from geojax.geometry import Sphere
    >>> from geojax.learning import principal_geodesic_analysis
    >>> pga = principal_geodesic_analysis(Sphere(3), [[1, 0, 0], [0.8, 0.6, 0], [0.6, 0, 0.8]])
    >>> pga_scores(pga, color=["a", "a", "b"]).get_xlabel()
    'PG 1 (...%)'
    """
    require_result(pga, "pga", "components", "principal_geodesic_analysis")
    return embedding(pga, components, color=color, level=None, ax=ax)


def get_labeled_coordinates(result: Any) -> tuple[np.ndarray, list[str]]:
    """Return the coordinates of a result, an array or a frame, and an escaped label per column."""
    if hasattr(result, "explained_variance_ratio"):
        prefix = "PG" if hasattr(result, "components") else "MDS"
        ratios = np.asarray(result.explained_variance_ratio)
        labels = [f"{prefix} {index} ({ratio:.1%})" for index, ratio in enumerate(ratios, 1)]
        return np.asarray(result.coordinates), list(map(escape_label, labels))
    coordinates = np.asarray(as_floats(result, "result"))
    if coordinates.ndim != 2 or not coordinates.size:
        raise ValueError(
            f"result has shape {coordinates.shape}, but coordinates need (n, k). For points of a "
            "space, pass compute_mds(M, X)."
        )
    default_labels = (f"Coordinate {index + 1}" for index in range(coordinates.shape[1]))
    return coordinates, list(map(escape_label, get_named_columns(result) or default_labels))


def as_component_index(index: Any, name: str, component_count: int) -> int:
    """Convert the index of one of `component_count` components."""
    if as_count(index, name, at_least=0) >= component_count:
        raise ValueError(
            f"{name} asks for {index}, but the components are 0 to {component_count - 1}. "
            "Fit with a larger n_components."
        )
    return int(index)
