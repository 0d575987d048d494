"""Covariance ellipses."""

from typing import Any

import numpy as np

from geojax._core.inputs import as_floats, as_positive, get_named_columns
from geojax._core.precision import precise
from geojax.geometry import SPDLogEuclidean
from geojax.geometry._internal import as_sample
from geojax.plot._canvas import (
    Axes,
    SampleStyles,
    escape_label,
    get_axes,
    set_equal_aspect,
    split_label_and_values,
)

_MAX_SPACING_QUERIES = 256


@precise
def ellipses(
    matrices: Any,
    centers: Any = None,
    *,
    color: Any = None,
    scale: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw 2 × 2 covariance matrices as ellipses whose semi-axes are standard deviations.

    Parameters
    ----------
    matrices : array_like, shape (n, 2, 2)
        For two variables of larger matrices, pass ``X[:, :2, :2]`` or the like.
    centers : array_like, shape (n, 2) or (n,), optional
        Positions in the plane or along a line. By default the ellipses stand in a row.
    color : array_like of shape (n,), or a matplotlib colour, optional
        Categories get a legend, and numbers a colour bar.
    scale : float, optional
        The number of standard deviations. By default the largest ellipse fits the median distance
        between neighbouring centres, or it is 1 if they all coincide.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = ellipses([[[4, 0], [0, 1]], [[2, 1], [1, 2]]], color=["before", "after"])
    """
    matrices = np.asarray(as_sample(matrices, "matrices", SPDLogEuclidean(2), "")[1])
    n = len(matrices)
    axis_labels = list(map(escape_label, get_named_columns(centers) or ()))
    label, centers = split_label_and_values(centers)
    centers = np.arange(n) if centers is None else np.asarray(as_floats(centers, "centers"))
    if centers.shape not in ((n,), (n, 2)):
        raise ValueError(f"centers has shape {centers.shape}, but ({n},) or ({n}, 2) is required.")
    is_row = centers.ndim == 1
    centers = np.column_stack([centers, np.zeros(n)]) if is_row else centers
    scale = (
        _choose_scale(matrices, centers) if scale is None else float(as_positive(scale, "scale"))
    )

    ax = get_axes(ax, (6.4, 2.2) if is_row else None)
    colors = SampleStyles.from_color(color, n, ax, marker_cycle="o").rgba
    for center, matrix, rgba in zip(centers, matrices, colors, strict=True):
        draw_ellipse(ax, center, scale**2 * matrix, rgba, 0.45)
    set_equal_aspect(ax)
    ax.autoscale_view()
    if is_row:
        ax.set(yticks=[], xlabel=label)
        ax.spines[["left", "top", "right"]].set_visible(False)
    elif axis_labels:
        ax.set(xlabel=axis_labels[0], ylabel=axis_labels[1])
    return ax


def _choose_scale(matrices: np.ndarray, centers: np.ndarray) -> float:
    """Return the scale at which the largest ellipse fits the median nearest-neighbour distance."""
    distinct = np.unique(centers @ [1, 1j])
    if len(distinct) == 1:
        return 1.0
    queries = distinct[:: 1 + len(distinct) // _MAX_SPACING_QUERIES]
    spacing = np.median([np.partition(np.abs(distinct - query), 1)[1] for query in queries])
    return 0.48 * spacing / np.sqrt(np.linalg.eigvalsh(matrices).max())


def draw_ellipse(ax: Axes, center: Any, covariance: np.ndarray, rgba: Any, opacity: float) -> None:
    """Draw the contour at Mahalanobis distance 1 from `center`, filled at `opacity`."""
    from matplotlib.patches import Ellipse

    variances, directions = np.linalg.eigh(covariance)
    width, height = 2 * np.sqrt(np.maximum(variances, 0))
    angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
    style: Any = {"facecolor": (*rgba[:3], opacity), "edgecolor": rgba}
    ax.add_artist(Ellipse(center, width, height, angle=angle, **style))
    # Axes.add_patch finds these limits from Bézier segments, which takes most of its time.
    extent = np.sqrt(np.diag(covariance))
    ax.update_datalim([center - extent, center + extent])
