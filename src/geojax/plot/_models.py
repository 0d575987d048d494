"""Fitted models: principal geodesics and the choice of a bandwidth."""

from typing import Any

import numpy as np

from geojax._core.inputs import as_floats
from geojax._core.precision import precise
from geojax.geometry import KendallShape, Sphere
from geojax.geometry._internal import SPDMatrices
from geojax.plot._canvas import (
    ACCENT_COLOR,
    REFERENCE_LINE_COLOR,
    Axes,
    add_legend,
    get_axes,
    require_result,
)
from geojax.plot._ellipses import ellipses
from geojax.plot._embedding import as_component_index, get_labeled_coordinates
from geojax.plot._landmarks import (
    choose_magnification,
    compute_projection,
    compute_row_scale,
    draw_landmark_numbers,
    draw_shape,
    format_row_axes,
    label_magnification,
)
from geojax.plot._sphere import sphere, sphere_geodesics


@precise
def pga_mode(
    pga: Any,
    component: int = 0,
    deviations: Any = (-2, 0, 2),
    *,
    links: Any = None,
    magnification: float | str = "auto",
    rotation: float = 0,
    view: Any = None,
    numbers: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw points along a principal geodesic: as shapes, as ellipses or on the globe.

    Parameters
    ----------
    pga : PrincipalGeodesics
        Of shapes, 2 × 2 matrices or ``Sphere(3)``. Draw others from ``pga.mode()``.
    component : int
        Counted from 0.
    deviations : array_like, shape (m,)
        Signed distances from the mean, in standard deviations of the score.
    links, magnification, rotation, numbers
        For shapes, as in `shapes`. Each is drawn over the mean, which is grey.
    view : pair of float, optional
        As in `shapes` for 3-D shapes, and as in `sphere` for directions.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from geojax.datasets import load_trilobites
    >>> from geojax.learning import principal_geodesic_analysis
    >>> heads = load_trilobites()
    >>> pga = principal_geodesic_analysis(KendallShape((16, 2)), heads.landmarks)
    >>> ax = pga_mode(pga, 0, links=heads.links)
    """
    require_result(pga, "pga", "components", "principal_geodesic_analysis")
    component = as_component_index(component, "component", pga.n_components)
    label = f"Standard deviations along {get_labeled_coordinates(pga)[1][component]}"
    deviations = np.unique(as_floats(deviations, "deviations"))
    points, M = np.asarray(pga.mode(component, deviations)), pga.space
    if not isinstance(M, KendallShape) and (magnification not in ("auto", 1) or rotation):
        raise ValueError(f"magnification and rotation apply to shapes, not to points of {M}.")
    if isinstance(M, Sphere) and M.shape == (3,):
        path = pga.mode(component, np.linspace(deviations[0], deviations[-1], 9))
        ax = sphere_geodesics(path[:-1], path[1:], view=view, ax=ax)
        return sphere(points, color="0.15", ax=ax)
    if isinstance(M, SPDMatrices) and M.shape == (2, 2):
        ax = ellipses(points, deviations, ax=ax)
    elif isinstance(M, KendallShape):
        mean = np.asarray(pga.mean)
        factor = choose_magnification(mean, points - mean, magnification)
        projection = compute_projection(mean, rotation, view)
        row = (mean + factor * (points - mean)) @ projection
        ax, scale = get_axes(ax, (6.4, 3.2)), compute_row_scale(deviations, row)
        for deviation, shape in zip(deviations, scale * row, strict=True):
            draw_shape(ax, scale * mean @ projection + [deviation, 0], links, color="0.8")
            draw_shape(ax, np.add(shape, [deviation, 0]), links, color="C0")
        if numbers:
            draw_landmark_numbers(ax, scale * row[0] + [deviations[0], 0])
        label_magnification(ax, factor)
    else:
        raise ValueError(f"pga_mode cannot draw points of {M}. Get them from pga.mode().")
    format_row_axes(ax, deviations, label)
    return ax


def cross_validation(selection: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the cross-validated error against the bandwidth, and mark the chosen one.

    Parameters
    ----------
    selection : BandwidthSelection
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from geojax.learning import select_kernel_bandwidth
    >>> ax = cross_validation(select_kernel_bandwidth(None, range(9), range(9), [1, 2, 4]))
    """
    require_result(selection, "selection", "bandwidths", "select_kernel_bandwidth")
    bandwidths, chosen = np.asarray(selection.bandwidths), np.ravel(selection.bandwidth)
    xlabel, best = "Bandwidth", chosen[0]
    if bandwidths.ndim == 2:  # each row is a multiple of the chosen one
        xlabel, best, bandwidths = "Multiple of the chosen bandwidths", 1, bandwidths[:, 0] / best
    order = np.argsort(bandwidths)
    bandwidths, scores = bandwidths[order], np.asarray(selection.scores)[order]
    label = f"chosen: {', '.join(f'{value:.3g}' for value in chosen)}"
    ax = get_axes(ax, (5.6, 3.6))
    ax.plot(bandwidths, scores, "o-", markersize=3.5)
    ax.axvline(best, color=REFERENCE_LINE_COLOR, linewidth=0.8, linestyle=":", zorder=0)
    ax.plot(best, scores.min(), "o", color=ACCENT_COLOR, label=label)
    for values, set_scale in ((bandwidths, ax.set_xscale), (scores, ax.set_yscale)):
        if values[np.isfinite(values)].max() > 10 * values.min() > 0:
            set_scale("log")
    ax.set(xlabel=xlabel, ylabel="Cross-validated error")
    add_legend(ax)
    return ax
