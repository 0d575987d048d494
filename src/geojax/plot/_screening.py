"""Maps of a screening result: over landmarks, over the edges of a network, and over an image."""

import math
from typing import Any

import numpy as np

from geojax._core.inputs import as_array, as_floats, as_labels, as_level
from geojax.plot._canvas import (
    REFERENCE_LINE_COLOR,
    Axes,
    escape_label,
    get_axes,
    require_result,
    set_equal_aspect,
)
from geojax.plot._landmarks import compute_projection, draw_landmark_numbers, draw_shape

_ARROW_LENGTH = 0.12  # of the shape's extent, for the largest slope
_DEFAULT_SLICE_COUNT = 6
_MAX_TICK_LABELS = 40


def _find_significant(screen: Any, level: float) -> np.ndarray:
    require_result(screen, "screen", "fdr_pvalues", "screen_features")
    return np.asarray(screen.adjusted_pvalues) <= as_level(level)


def _choose_colors(screen: Any) -> tuple[np.ndarray, dict[str, Any], str]:
    """Return effect sizes, signed if each feature is one number, with their scale and its label."""
    sizes = screen.statistics if screen.effect_sizes is None else screen.effect_sizes
    sizes = np.maximum(np.asarray(sizes), 0)
    limit = sizes.max() or 1
    if screen.slopes is None or np.ndim(screen.slopes) > 1:
        return sizes, {"cmap": "viridis", "vmin": 0, "vmax": limit}, "Effect size"
    scale = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
    return sizes * np.asarray(screen.directions), scale, "Effect size × direction"


def _label_significant(ax: Axes, marking: str, is_significant: np.ndarray, level: float) -> None:
    count = f"{is_significant.sum():,} of {len(is_significant):,}"
    ax.set_title(f"{marking}: adjusted p ≤ {level:g} ({count})", loc="left", size="medium")


def screening_landmarks(
    screen: Any,
    reference: Any,
    *,
    level: float = 0.05,
    links: Any = None,
    rotation: float = 0.0,
    view: Any = None,
    numbers: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Colour each landmark by its effect size, and enlarge and outline the significant ones.

    If the features were the landmarks' coordinates, arrows show the direction and relative size of
    the significant slopes.

    Parameters
    ----------
    screen : Screening
        With one feature per landmark.
    reference : array_like, shape (k, 2) or (k, 3)
        The shape to draw, in the frame of the features; usually their mean.
    level : float
        The family-wise error rate.
    links, rotation, view, numbers
        As in `shapes`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from geojax.learning import screen_features
    >>> screen = screen_features(np.arange(20)[:, None] ** [0, 1, 2], np.arange(20), key=0)
    >>> ax = screening_landmarks(screen, [[0, 0], [1, 0], [0, 1]], links=[[0, 1, 2, 0]])
    """
    is_significant = _find_significant(screen, level)
    reference, k = np.asarray(as_floats(reference, "reference")), len(is_significant)
    if reference.shape not in ((k, 2), (k, 3)):
        raise ValueError(
            f"reference has shape {reference.shape}, but screen has {k} features. Pass one "
            f"landmark per feature, with shape ({k}, 2) or ({k}, 3)."
        )
    projection, ax = compute_projection(reference, rotation, view), get_axes(ax)
    points = reference @ projection
    draw_shape(ax, points, links, color=REFERENCE_LINE_COLOR, zorder=1)
    values, scale, label = _choose_colors(screen)
    style = {"s": np.where(is_significant, 110, 36), "linewidths": 0.4 + 1.1 * is_significant}
    dots = ax.scatter(*points.T, c=values, edgecolors="black", zorder=3, **style, **scale)
    if np.shape(screen.slopes) == reference.shape and is_significant.any():
        starts, slopes = points[is_significant], np.asarray(screen.slopes)[is_significant]
        length = _ARROW_LENGTH * np.ptp(points, axis=0).max()
        arrows = slopes @ projection * length / (np.linalg.norm(slopes, axis=1).max() or 1)
        ax.quiver(*starts.T, *arrows.T, angles="xy", scale_units="xy", scale=1, width=0.005)
        ax.update_datalim(starts + arrows)
        ax.autoscale_view()
    if numbers:
        draw_landmark_numbers(ax, points)
    ax.figure.colorbar(dots, ax=ax, label=label, shrink=0.8)
    _label_significant(ax, "Large markers", is_significant, level)
    set_equal_aspect(ax)
    ax.set_axis_off()
    return ax


def screening_edges(
    screen: Any,
    labels: Any = None,
    *,
    level: float = 0.05,
    diagonal: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw the effect sizes of a network's edges as a matrix, with dots on the significant ones.

    Parameters
    ----------
    screen : Screening
        With features in the order of ``numpy.triu_indices(d, 1)``.
    labels : sequence of str, length d, optional
        The names of the regions.
    level : float
        The family-wise error rate.
    diagonal : bool
        Whether the features include the diagonal, as in ``numpy.triu_indices(d)``.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from geojax.learning import screen_features
    >>> screen = screen_features(np.arange(20)[:, None] ** [0, 1, 2], np.arange(20), key=0)
    >>> ax = screening_edges(screen, ["frontal", "parietal", "occipital"])
    """
    is_significant = _find_significant(screen, level)
    d = math.isqrt(2 * len(is_significant)) + (not diagonal)
    rows, columns = np.triu_indices(d, 0 if diagonal else 1)
    if len(rows) != len(is_significant):
        raise ValueError(
            f"screen has {len(is_significant)} features, which is not the size of the upper "
            "triangle of a matrix. Screen every edge, in the order of numpy.triu_indices."
        )
    if labels is not None and (labels := as_labels(labels, "labels")).shape != (d,):
        raise ValueError(
            f"labels has shape {labels.shape}, but with diagonal={diagonal} the {len(rows)} "
            f"features make a matrix of {d} regions. Check labels and diagonal."
        )
    ax, matrix = get_axes(ax, (5.6, 4.8)), np.full((d, d), np.nan)
    values, scale, label = _choose_colors(screen)
    matrix[rows, columns] = matrix[columns, rows] = values
    image = ax.imshow(matrix, interpolation="nearest", **scale)
    x, y = np.r_[columns, rows], np.r_[rows, columns]
    is_marked, area = np.tile(is_significant, 2), min(40, (110 / d) ** 2)
    ax.scatter(x[is_marked], y[is_marked], area, "white", edgecolors="black", linewidths=area / 60)
    if labels is None:
        ax.set(xlabel="Region", ylabel="Region")
        ax.locator_params(integer=True)
    else:
        ticks = range(0, d, -(-d // _MAX_TICK_LABELS))
        texts = [escape_label(labels[i]) for i in ticks]
        ax.set_xticks(ticks, texts, rotation=90, size="small")
        ax.set_yticks(ticks, texts, size="small")
    ax.figure.colorbar(image, ax=ax, label=label, shrink=0.8)
    _label_significant(ax, "Dots", is_significant, level)
    return ax


def screening_slices(
    screen: Any,
    mask: Any,
    *,
    level: float = 0.05,
    axis: int = 2,
    slices: Any = None,
    background: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw slices of an image, with the significant voxels coloured by their effect size.

    Slices are drawn as stored: of the two other axes the first runs right and the second up.

    Parameters
    ----------
    screen : Screening
    mask : TensorImages, or array_like of shape (x, y, z) or (x, y)
        With one nonzero voxel per feature. `TensorImages` also gives the voxels' proportions.
    level : float
        The family-wise error rate.
    axis : {0, 1, 2}
        The axis across which to slice.
    slices : sequence of int, optional
        By default up to six, evenly spaced among those that hold a significant voxel.
    background : array_like, of the mask's shape or with one value per feature, optional
        An anatomical image, drawn in grey.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from geojax.learning import screen_features
    >>> screen = screen_features(np.arange(20)[:, None] ** [0, 1, 2, 0], np.arange(20), key=0)
    >>> ax = screening_slices(screen, np.ones((2, 2, 1), bool))
    """
    is_significant = _find_significant(screen, level)
    widths = np.linalg.norm(getattr(mask, "affine", np.eye(4))[:3, :3], axis=0)
    mask = np.asarray(as_array(mask.mask if hasattr(mask, "excluded_mask") else mask, "mask")) != 0
    if mask.ndim not in (2, 3) or mask.sum() != len(is_significant):
        raise ValueError(
            f"mask has shape {mask.shape} and {mask.sum():,} nonzero voxels, but screen has "
            f"{len(is_significant):,} features. Pass the 2-D or 3-D mask of those features."
        )
    if axis not in (0, 1, 2):
        raise ValueError(f"axis must be 0, 1 or 2, not {axis!r}.")
    values, scale, label = _choose_colors(screen)
    overlay = _fill_mask(np.where(is_significant, values, np.nan), mask, axis)
    underlay = _fill_mask(np.ones(len(values)) if background is None else background, mask, axis)
    slices = _choose_slices(slices, overlay, underlay)
    column_count = len(slices) if len(slices) <= 3 else math.ceil(len(slices) ** 0.5)
    width, height = np.delete(widths, axis) * overlay.shape[:0:-1]
    gray = {"vmin": 0, "vmax": 1.15}
    if background is not None:
        gray = {"vmin": np.nanmin(underlay), "vmax": np.nanmax(underlay)}
    ax, gap = get_axes(ax, (7.2, 4.8)), 0.2 * max(width, height)
    for position, index in enumerate(slices):
        row, column = divmod(position, column_count)
        left, bottom = 1.05 * width * column, -(height + gap) * row
        extent = left, left + width, bottom, bottom + height
        placement = {"extent": extent, "origin": "lower", "interpolation": "nearest"}
        ax.imshow(underlay[index], cmap="gray", **gray, **placement)
        image = ax.imshow(overlay[index], **scale, **placement)
        if mask.ndim == 3:
            text = f"{'ijk'[axis]} = {index}"
            ax.text(left + width / 2, bottom - 0.15 * gap, text, ha="center", va="top")
    ax.set(xlim=(0, 1.05 * width * column_count), ylim=(bottom - gap, height))
    ax.figure.colorbar(image, ax=ax, label=label, shrink=0.7)
    _label_significant(ax, "Colour", is_significant, level)
    ax.set_axis_off()
    return ax


def _fill_mask(values: Any, mask: np.ndarray, axis: int) -> np.ndarray:
    """Return a volume with axes (slice, up, right), from a volume or from its masked voxels."""
    volume = values = np.asarray(as_floats(values, "background", finite=False))
    if values.shape == (mask.sum(),):
        volume = np.full(mask.shape, np.nan)
        volume[mask] = values
    elif values.shape != mask.shape:
        raise ValueError(
            f"background has shape {values.shape}. Pass {mask.shape}, or one value per feature."
        )
    return np.moveaxis(np.atleast_3d(volume), axis, 0).mT


def _choose_slices(slices: Any, overlay: np.ndarray, underlay: np.ndarray) -> np.ndarray:
    if slices is None:
        shown = overlay if np.isfinite(overlay).any() else underlay
        occupied = np.flatnonzero(np.isfinite(shown).any(axis=(1, 2)))
        count = min(_DEFAULT_SLICE_COUNT, len(occupied))
        return occupied[(2 * np.arange(count) + 1) * len(occupied) // (2 * count)]
    indices = np.atleast_1d(slices)
    is_valid = indices.ndim == 1 and indices.size and indices.dtype.kind in "iu"
    if not is_valid or indices.min() < 0 or indices.max() >= len(overlay):
        raise ValueError(f"slices must hold integers from 0 to {len(overlay) - 1}, not {slices!r}.")
    return indices
