"""Points and geodesics on a globe."""

import weakref
from typing import Any

import numpy as np

from geojax._core.inputs import as_floats
from geojax._core.precision import precise
from geojax.geometry import Sphere
from geojax.geometry._internal import as_sample
from geojax.io import from_lat_lon, to_lat_lon
from geojax.plot._canvas import Axes, SampleStyles, get_axes, set_equal_aspect

# The right, up and towards-the-viewer directions of each globe that has been drawn.
_FRAMES: weakref.WeakKeyDictionary[Axes, np.ndarray] = weakref.WeakKeyDictionary()


@precise
def sphere(
    points: Any, *, color: Any = None, view: Any = None, ax: Axes | None = None, **style: Any
) -> Axes:
    """Draw points on a transparent globe: filled on the near side, and hollow on the far side.

    The projection is orthographic, with grid lines every 30°. Later calls on the same axes add to
    the same globe.

    Parameters
    ----------
    points : array_like, shape (n, 3) or (3,)
        Unit vectors.
    color : array_like of shape (n,), or a matplotlib colour, optional
        Categories get a legend, and numbers a colour bar.
    view : (latitude, longitude), optional
        The point that faces the viewer, in degrees. By default the mean direction.
    ax : matplotlib.axes.Axes, optional
        Ordinary axes, not 3-D ones.
    **style
        For ``Axes.scatter``, such as the marker size `s`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = sphere(from_lat_lon([51, 41, -34], [0, -74, 151]), view=(30, -20))
    """
    points = _as_directions(points, "points")
    ax, frame = _get_globe(ax, view, points)
    projected = points @ frame.T
    colors = SampleStyles.from_color(color, len(points), ax)
    colors.scatter(ax, projected[:, :2], hollow=projected[:, 2] < 0, **{"zorder": 3} | style)
    return ax


@precise
def sphere_geodesics(
    start: Any, end: Any, *, view: Any = None, ax: Axes | None = None, **style: Any
) -> Axes:
    """Draw shortest arcs on the globe of `sphere`, dotted on its far side.

    Parameters
    ----------
    start, end : array_like, shape (n, 3) or (3,)
        Unit vectors. For a path, pass ``path[:-1], path[1:]``.
    view : (latitude, longitude), optional
        As for `sphere`.
    ax : matplotlib.axes.Axes, optional
    **style
        For ``Axes.plot``, such as `color`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = sphere_geodesics([1, 0, 0], [[0, 1, 0], [0, 0, 1]], ax=sphere([1, 0, 0]))
    """
    start, end = _as_directions(start, "start"), _as_directions(end, "end")
    arcs = np.asarray(Sphere(3).geodesic(start[:, None], end[:, None], np.linspace(0, 1, 65)))
    ax, frame = _get_globe(ax, view, arcs.reshape(-1, 3))
    near, far = _split_by_hemisphere(arcs @ frame.T)
    (line,) = ax.plot(*near, **{"color": "0.15", "linewidth": 1.3} | style)
    ax.plot(*far, ":", color=line.get_color(), linewidth=line.get_linewidth(), alpha=0.7)
    return ax


def _as_directions(points: Any, name: str) -> np.ndarray:
    return np.asarray(as_sample(np.atleast_2d(as_floats(points, name)), name, Sphere(3), "")[1])


def _split_by_hemisphere(lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the x and y of the near and the far parts of lines, with NaN for the gaps."""
    x, y, depth = np.pad(lines, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan).reshape(-1, 3).T
    return np.where(depth >= -1e-9, [x, y], np.nan), np.where(depth < 0.02, [x, y], np.nan)


def _get_globe(ax: Axes | None, view: Any, points: np.ndarray) -> tuple[Axes, np.ndarray]:
    """Return the axes and the frame of their globe, drawing it if there is none."""
    resultant = points.sum(axis=0)
    angles = (to_lat_lon(resultant) if resultant.any() else (25, 30)) if view is None else view
    if np.shape(angles) != (2,):
        raise ValueError(f"view must be (latitude, longitude) in degrees, not {view!r}.")
    towards, right = from_lat_lon(*angles), from_lat_lon(0, angles[1] + 90)
    frame = np.array([right, np.cross(towards, right), towards])
    ax = get_axes(ax, (5.6, 4.4))
    if ax in _FRAMES and ax.has_data():
        if view is not None and not np.allclose(frame, _FRAMES[ax]):
            raise ValueError("ax already shows a globe from another view. Leave out view.")
        return ax, _FRAMES[ax]
    from matplotlib.patches import Circle

    _FRAMES[ax] = frame
    ax.add_patch(Circle((0, 0), 1, facecolor=(0.5, 0.5, 0.5, 0.06), edgecolor="0.4", linewidth=0.8))
    steps = np.linspace(-1, 1, 361)
    parallels = from_lat_lon(*np.meshgrid(np.arange(-60, 90, 30), 180 * steps, indexing="ij"))
    meridians = from_lat_lon(*np.meshgrid(90 * steps, np.arange(0, 360, 30)))
    grid = _split_by_hemisphere(np.concatenate([parallels, meridians]) @ frame.T)[0]
    ax.plot(*grid, color="0.8", linewidth=0.5, zorder=1)
    ax.margins(0.02)
    set_equal_aspect(ax)
    ax.set_axis_off()
    return ax, frame
