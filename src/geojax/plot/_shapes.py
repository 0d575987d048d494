"""Shapes: a sample, and its means along a covariate."""

from typing import Any

import numpy as np

from geojax._core.inputs import as_floats, as_positive
from geojax._core.precision import precise
from geojax.geometry import KendallShape, align_landmarks
from geojax.geometry._internal import as_sample
from geojax.learning import frechet_mean
from geojax.plot._canvas import (
    Axes,
    SampleStyles,
    add_legend,
    compute_category_masks,
    get_axes,
    get_palette,
    require_sample_length,
    set_equal_aspect,
    split_label_and_values,
)
from geojax.plot._landmarks import (
    choose_magnification,
    compute_projection,
    compute_row_scale,
    draw_landmark_numbers,
    draw_shape,
    format_row_axes,
    label_magnification,
    rotate_to_digitized_orientation,
)

_MIN_NEIGHBORS = 3


@precise
def shapes(
    landmarks: Any,
    *,
    color: Any = None,
    links: Any = None,
    magnification: float | str = "auto",
    rotation: float = 0,
    view: Any = None,
    numbers: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw shapes aligned to their Fréchet mean, with the mean on top.

    Parameters
    ----------
    landmarks : array_like, shape (n, k, 2) or (n, k, 3)
        In any position, size and rotation.
    color : array_like of shape (n,), or a matplotlib colour, optional
        Categories get a legend and a marker at each group's average; numbers get a colour bar.
    links : sequence of sequences of int, optional
        Chains of landmarks to join, counting from 0. ``[[*range(k), 0]]`` is a closed outline.
    magnification : float or "auto"
        The factor for differences from the mean. "auto" brings the largest up to about a tenth of
        the shape's extent. The factor is stated on the figure.
    rotation : float
        Degrees anticlockwise. At 0, planar shapes face as they were digitised, on average.
    view : (elevation, azimuth), optional
        For 3-D shapes, the direction of the orthographic projection, in degrees. By default the
        two longest principal axes of the mean lie in the page; (90, 0) shows the first and third.
    numbers : bool
        Write each landmark's index.
    ax : matplotlib.axes.Axes, optional
        Ordinary axes, also for 3-D shapes.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from geojax.datasets import load_trilobites
    >>> heads = load_trilobites()
    >>> ax = shapes(heads.landmarks, color=heads.period, links=heads.links, numbers=True)
    """
    M, X = _as_shapes(landmarks)
    mean = rotate_to_digitized_orientation(frechet_mean(M, X).point, X)
    projection = compute_projection(mean, rotation, view)
    displacements = np.asarray(align_landmarks(X, mean)) - mean
    factor = choose_magnification(mean, displacements, magnification)
    points, mean = (mean + factor * displacements) @ projection, mean @ projection

    ax = get_axes(ax, (5.6, 4.4))
    styles = SampleStyles.from_color(color, len(X), ax, marker_cycle="o")
    styles.scatter(ax, points, s=np.clip(3000 / len(X), 3, 14), alpha=0.5)
    draw_shape(ax, mean, links, color="0.1")
    group_sizes = np.linspace(6.5, 4.5, len(styles.group_masks))
    for mask, size in zip(styles.group_masks, group_sizes, strict=True):
        style = {"color": styles.rgba[mask][0], "markeredgecolor": "white", "markersize": size}
        ax.plot(*points[mask].mean(axis=0).T, "o", markeredgewidth=0.6, zorder=1.5, **style)
    size = 2.5 if styles.group_masks or len(mean) > 50 else 4.5
    ax.plot(*mean.T, "o", markersize=size, markerfacecolor="white", color="0.1")
    if numbers:
        draw_landmark_numbers(ax, mean)
    label_magnification(ax, factor)
    set_equal_aspect(ax)
    ax.set_axis_off()
    return ax


@precise
def shape_trajectories(
    landmarks: Any,
    z: Any,
    groups: Any = None,
    *,
    at: Any = None,
    bandwidth: float | None = None,
    links: Any = None,
    magnification: float | str = "auto",
    rotation: float = 0,
    view: Any = None,
    numbers: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw each group's mean shape at several values of a covariate, overlaid above that value.

    A mean is the Fréchet mean with Gaussian weights in `z`. It is drawn only where the group has
    at least three specimens within one bandwidth; the legend names any group that has them nowhere.
    Later groups have thinner lines and smaller markers, so that equal means remain visible.

    Parameters
    ----------
    landmarks : array_like, shape (n, k, 2) or (n, k, 3)
    z : array_like, shape (n,)
        Such as age or size.
    groups : array_like, shape (n,), optional
    at : array_like, shape (m,), optional
        By default four values, from the 10th to the 90th percentile of `z`, and the median of any
        group that is over one bandwidth away from them.
    bandwidth : float, optional
        The standard deviation of the weights. By default half that of `z`.
    links, magnification, rotation, view, numbers
        As for `shapes`. Differences from the mean of all specimens are magnified.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from geojax.datasets import load_trilobites
    >>> heads = load_trilobites()
    >>> ax = shape_trajectories(heads.landmarks, np.log(heads.size), heads.period)
    """
    M, X = _as_shapes(landmarks)
    (xlabel, z), (title, groups) = split_label_and_values(z, "z"), split_label_and_values(groups)
    z = require_sample_length(np.asarray(as_floats(z, "z")), "z", len(X))
    if not np.ptp(z):
        raise ValueError("z is constant, so there is no trajectory. Use plot.shapes instead.")
    bandwidth = float(z.std() / 2 if bandwidth is None else as_positive(bandwidth, "bandwidth"))
    by_label = compute_category_masks([""] * len(X) if groups is None else groups, "groups", len(X))
    masks = np.array([*by_label.values()])
    at = np.unique(_choose_locations(z, masks, bandwidth) if at is None else as_floats(at, "at"))
    offsets = np.abs(z - at[:, None]) / bandwidth
    supported = masks.astype(int) @ (offsets <= 1).T >= _MIN_NEIGHBORS
    if not supported.any():
        raise ValueError(
            f"No group has {_MIN_NEIGHBORS} specimens within the bandwidth, {bandwidth:.3g}, of "
            "any value of at. Increase bandwidth, or check that at is in the units of z."
        )

    overall = rotate_to_digitized_orientation(frechet_mean(M, X).point, X)
    projection = compute_projection(overall, rotation, view)
    group_indices, location_indices = np.nonzero(supported)
    weights = np.exp(-(offsets[location_indices] ** 2) / 2) * masks[group_indices]
    means = [frechet_mean(M, X, weights=row).point for row in weights]
    displacements = np.asarray(align_landmarks(np.array(means), overall)) - overall
    factor = choose_magnification(overall, displacements, magnification)
    row = (overall + factor * displacements) @ projection
    row = compute_row_scale(at, row) * row + np.outer(at[location_indices], [1, 0])[:, None]

    ax = get_axes(ax, (8, 3))
    widths = np.linspace(min(3.2, 0.5 + 0.8 * len(masks)), 1, len(masks))
    for index, (label, color) in enumerate(zip(by_label, get_palette(len(masks)), strict=True)):
        style = {
            "color": color,
            "linewidth": widths[index],
            "markersize": 0.8 + 1.9 * widths[index],
        }
        for count, shape in enumerate(row[group_indices == index]):
            draw_shape(ax, shape, links, label=None if count else label, **style)
        if not supported[index].any():
            ax.plot([], [], " ", label=f"{label} (too few specimens)")
    if numbers:
        draw_landmark_numbers(ax, row[0])
    label_magnification(ax, factor)
    format_row_axes(ax, at, xlabel)
    add_legend(ax, title, outside=True)
    return ax


def _choose_locations(z: np.ndarray, masks: np.ndarray, bandwidth: float) -> np.ndarray:
    """Return evenly spaced values of `z`, and one more for each group that is far from them."""
    at = np.linspace(np.quantile(z, 0.1), np.quantile(z, 0.9), 4)
    for values in (z[mask] for mask in masks if mask.sum() >= _MIN_NEIGHBORS):
        is_supported = (np.abs(values - at[:, None]) <= bandwidth).sum(1).max() >= _MIN_NEIGHBORS
        if not is_supported and np.abs(at - np.median(values)).min() > bandwidth:
            at = np.append(at, np.median(values))
    return at


def _as_shapes(landmarks: Any) -> tuple[KendallShape, np.ndarray]:
    X = np.asarray(as_floats(landmarks, "landmarks"))
    if X.ndim != 3 or X.shape[2] not in (2, 3):
        raise ValueError(
            f"landmarks has shape {X.shape}, but (n, k, 2) or (n, k, 3) is required. "
            "Convert a wide table with geojax.io.from_wide."
        )
    M = KendallShape(X.shape[1:])
    return M, np.asarray(as_sample(X, "landmarks", M, "")[1])
