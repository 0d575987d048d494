"""Differences between shapes, as deformation grids and as displacement arrows."""

from typing import Any

import numpy as np

from geojax._core.inputs import as_count
from geojax._core.jobs import require_memory
from geojax.morphometrics import fit_thin_plate_spline
from geojax.morphometrics._spline import compute_merge_weights
from geojax.plot._canvas import ACCENT_COLOR, Axes
from geojax.plot._deformation_panels import build_comparison, place_panels
from geojax.plot._landmarks import (
    choose_magnification,
    compute_projection,
    draw_landmark_numbers,
    draw_shape,
)

_POINTS_PER_CELL = 6
_MERGE_TOLERANCE = 1e-3  # as a share of the largest distance between landmarks
_GRID_MARGIN = 0.05  # on each side, as a share of the longer side of the shape


def deformation_grid(
    source: Any,
    target: Any = None,
    *,
    component: int | None = None,
    deviations: Any = (-2, 2),
    term: str | None = None,
    cell_count: int = 20,
    links: Any = None,
    magnification: float | str = "auto",
    rotation: float = 0,
    view: Any = None,
    numbers: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw a square grid as deformed by the thin-plate spline from one shape to another.

    A fitted model gives several grids side by side, each from the mean shape, with one
    magnification. For 3-D shapes the grid starts on the plane through the centroid that faces
    the viewer. Where landmarks of `source` coincide, the grid follows their mean displacement.

    Parameters
    ----------
    source : array_like of shape (k, 2) or (k, 3), PrincipalGeodesics or LinearModel
        The undeformed shape, or a model fitted in `KendallShape`.
    target : array_like, of the shape of `source`
        The deformed shape, in any position, size and rotation. Only with a shape as `source`.
    component : int, optional
        For a principal geodesic analysis: the component, counted from 0. By default the first.
    deviations : array_like, shape (m,)
        The points along that component, in standard deviations of its score.
    term : str, optional
        For a linear model: the term whose adjusted means are drawn, each against their average.
        They are the levels of a factor, or the two ends of the range of a covariate.
    cell_count : int
        The number of cells along the longer side of the grid.
    links : sequence of sequences of int, optional
        Chains of landmarks to join, as for `shapes`.
    magnification : "auto" or float
        The factor on all displacements, which the figure states. "auto" makes small differences
        visible, but does not magnify them so far that the grid folds.
    rotation : float
        An anticlockwise rotation of the drawing, in degrees.
    view : (float, float), optional
        For 3-D shapes, the elevation and azimuth in degrees. By default the view is along the
        shortest principal axis.
    numbers : bool
        Write each landmark's index beside it.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from geojax.datasets import load_trilobites
    >>> heads = load_trilobites()
    >>> ax = deformation_grid(heads.landmarks[0], heads.landmarks[1], links=heads.links)
    """
    reference, displacements, labels, title = build_comparison(
        source, target, component, deviations, term
    )
    projection = compute_projection(reference, rotation, view)
    grid = _build_grid(reference @ projection, as_count(cell_count, "cell_count"))
    # A spline is linear in its target, so one fit serves every magnification.
    weights = compute_merge_weights(reference, _MERGE_TOLERANCE)
    splines = (fit_thin_plate_spline(weights @ reference, weights @ x) for x in displacements)
    shifts = np.array([np.asarray(s.transform(grid @ projection.T)) for s in splines]) @ projection
    factor = choose_magnification(reference, displacements, magnification)
    if magnification == "auto":
        inflated = displacements
        while factor > 1 and _is_folded(grid + factor * shifts):
            inflated = 1.25 * inflated
            factor = choose_magnification(reference, inflated)
    grids, shapes = grid + factor * shifts, (reference + factor * displacements) @ projection
    ax, offsets = place_panels(ax, grids.reshape(len(grids), -1, 2), labels, title, factor)

    from matplotlib.collections import LineCollection

    for points, shape, offset in zip(grids, shapes, offsets, strict=True):
        lines = [*points[::_POINTS_PER_CELL], *points.swapaxes(0, 1)[::_POINTS_PER_CELL]]
        segments = [line + offset for line in lines]
        ax.add_collection(LineCollection(segments, colors="0.68", linewidths=0.5, zorder=1))
        draw_shape(ax, shape + offset, links, color="0.1", markersize=0)
        ax.plot(*(shape + offset).T, "o", color="0.1", markersize=_choose_marker_size(shapes))
        if numbers:
            draw_landmark_numbers(ax, shape + offset)
    return ax


def displacement_arrows(
    source: Any,
    target: Any = None,
    *,
    component: int | None = None,
    deviations: Any = (-2, 2),
    term: str | None = None,
    links: Any = None,
    magnification: float | str = "auto",
    rotation: float = 0,
    view: Any = None,
    numbers: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw a shape with an arrow from each landmark to its position in another shape.

    Parameters
    ----------
    source, target, component, deviations, term, links, rotation, view, numbers, ax
        As for `deformation_grid`.
    magnification : "auto" or float
        The factor on the lengths of the arrows, which the figure states.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from geojax.datasets import load_trilobites
    >>> from geojax.geometry import KendallShape
    >>> from geojax.learning import principal_geodesic_analysis
    >>> heads = load_trilobites()
    >>> pga = principal_geodesic_analysis(KendallShape((16, 2)), heads.landmarks)
    >>> ax = displacement_arrows(pga, component=1, links=heads.links, numbers=True)
    """
    reference, displacements, labels, title = build_comparison(
        source, target, component, deviations, term
    )
    projection = compute_projection(reference, rotation, view)
    factor = choose_magnification(reference, displacements, magnification)
    shape, arrows = reference @ projection, factor * displacements @ projection
    extents = np.concatenate(np.broadcast_arrays(shape, shape + arrows), axis=1)
    ax, offsets = place_panels(ax, extents, labels, title, factor)
    size = _choose_marker_size(arrows)
    style = {"color": ACCENT_COLOR, "units": "inches", "width": size / 260, "zorder": 3}
    for moves, offset in zip(arrows, offsets, strict=True):
        tails = shape + offset
        draw_shape(ax, tails, links, color="0.65", markersize=0)
        ax.plot(*tails.T, "o", color="0.1", markersize=0.7 * size, zorder=4)
        ax.quiver(*tails.T, *moves.T, angles="xy", scale_units="xy", scale=1, headwidth=4, **style)
        if numbers:
            draw_landmark_numbers(ax, tails)
    return ax


def _build_grid(shape: np.ndarray, cell_count: int) -> np.ndarray:
    """Return points, shape (rows, columns, 2), on square cells that cover a projected shape."""
    n_bytes = 200 * (_POINTS_PER_CELL * cell_count) ** 2
    require_memory(n_bytes, f"A grid with cell_count={cell_count:,}", "Lower cell_count.")
    sides = np.ptp(shape, axis=0) + 2 * _GRID_MARGIN * np.ptp(shape, axis=0).max()
    cell_size = sides.max() / cell_count
    counts = np.ceil(sides / sides.max() * cell_count).astype(int)
    ticks = [np.linspace(-count / 2, count / 2, count * _POINTS_PER_CELL + 1) for count in counts]
    center = (shape.min(axis=0) + shape.max(axis=0)) / 2
    return center + cell_size * np.stack(np.meshgrid(*ticks), axis=-1)


def _is_folded(grids: np.ndarray) -> bool:
    """Tell whether any of the grids, shape (m, rows, columns, 2), reverses its orientation."""
    across, upward = np.diff(grids, axis=2)[:, :-1], np.diff(grids, axis=1)[:, :, :-1]
    return bool((across[..., 0] * upward[..., 1] <= across[..., 1] * upward[..., 0]).any())


def _choose_marker_size(shapes: np.ndarray) -> float:
    """Return a size in points that shrinks with the number of landmarks in all panels."""
    return float(np.clip(11 / shapes[..., 0].size ** 0.3, 2, 4.5))
