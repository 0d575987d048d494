"""The shapes that a deformation figure compares, and the layout of its panels."""

from typing import Any, NamedTuple

import numpy as np

from geojax._core.inputs import as_floats
from geojax.geometry import KendallShape, align_landmarks
from geojax.geometry._internal import as_sample
from geojax.plot._canvas import Axes, escape_label, get_axes, set_equal_aspect
from geojax.plot._embedding import as_component_index, get_labeled_coordinates
from geojax.plot._landmarks import label_magnification

_MAX_PANEL_COUNT = 36
_PANEL_GAP = 0.12  # as a share of the longer side of a panel
_MAX_FIGURE_WIDTH = 9.0  # inches
_MAX_PANEL_INCHES = 4.0


class Comparison(NamedTuple):
    """A centred unit-size shape, (k, d), and the displacements to m others, (m, k, d)."""

    reference: np.ndarray
    displacements: np.ndarray
    labels: list[str]
    title: str


def build_comparison(
    source: Any, target: Any, component: int | None, deviations: Any, term: str | None
) -> Comparison:
    """Superimpose the shapes that the arguments of `deformation_grid` select. Text is escaped."""
    is_pga, is_model = hasattr(source, "components"), hasattr(source, "compute_adjusted_means")
    for name, value, is_valid, required in [
        ("target", target, not (is_pga or is_model), "a shape; pass component= or term= instead"),
        ("component", component, is_pga, "the result of principal_geodesic_analysis"),
        ("term", term, is_model, "the result of fit_linear_model"),
    ]:
        if value is not None and not is_valid:
            raise TypeError(f"{name} applies only when source is {required}.")
    if (is_pga or is_model) and not isinstance(source.space, KendallShape):
        raise ValueError(f"source was fitted in {source.space}. Fit it in KendallShape.")

    if is_pga:
        index = as_component_index(
            0 if component is None else component, "component", source.n_components
        )
        title = get_labeled_coordinates(source)[1][index]
        steps = np.asarray(as_floats(deviations, "deviations")).ravel()
        labels = [f"{x:+g} SD".replace("-", "\N{MINUS SIGN}") if x else "Mean" for x in steps]
        start, ends = source.mean, source.mode(index, steps)
    elif is_model:
        if source.distance_based:
            raise ValueError("source has no fitted shapes. Fit it with distance_based=False.")
        if term is None:
            raise TypeError(f"Pass term=, one of {', '.join(map(repr, source.terms))}.")
        means = source.compute_adjusted_means(term)
        title, labels = escape_label(term), [escape_label(label) for label in means.labels]
        # The mean of the sample would add the imbalance of the other terms to every panel.
        ends = np.asarray(align_landmarks(means.points, source.mean))
        start = ends.mean(axis=0)
    elif target is None:
        raise TypeError("Pass two shapes as source and target, or a fitted model as source.")
    else:
        start, end = _as_shape(source, "source"), _as_shape(target, "target")
        if start.shape != end.shape:
            raise ValueError(f"target has shape {end.shape}, but source has {start.shape}.")
        title, labels, ends = "", [""], end[None]
    if not 0 < len(labels) <= _MAX_PANEL_COUNT:
        raise ValueError(
            f"{'deviations' if is_pga else 'term'} gives {len(labels)} shapes, and a figure holds "
            f"1 to {_MAX_PANEL_COUNT}. Pass two of them as source and target."
        )
    reference = np.asarray(align_landmarks(start, start))
    displacements = np.asarray(align_landmarks(ends, reference)) - reference
    return Comparison(reference, displacements, labels, title)


def _as_shape(landmarks: Any, name: str) -> np.ndarray:
    shape = np.asarray(as_floats(landmarks, name))
    if shape.ndim != 2 or shape.shape[1] not in (2, 3):
        raise ValueError(
            f"{name} has shape {shape.shape}, but one shape, (k, 2) or (k, 3), is needed. For a "
            "group of specimens pass its mean, frechet_mean(M, X).point."
        )
    return np.asarray(as_sample(shape[None], name, KendallShape(shape.shape), "")[1][0])


def place_panels(
    ax: Axes | None, points: np.ndarray, labels: list[str], title: str, factor: float
) -> tuple[Axes, np.ndarray]:
    """Lay out and label m panels that contain `points`, shape (m, count, 2), on one axes.

    State the magnification `factor`, and return the axes and each panel's offset, shape (m, 2).
    """
    lower, upper = points.min(axis=(0, 1)), points.max(axis=(0, 1))
    gap = _PANEL_GAP * (upper - lower).max()
    pitch = upper - lower + gap * np.array([1, 1.5])
    max_columns = int(np.clip(4 * pitch[1] / pitch[0], 3, 6))
    row_count = -(-len(points) // max_columns)
    column_count = -(-len(points) // row_count)
    rows, columns = np.divmod(np.arange(len(points)), column_count)
    offsets = pitch * np.column_stack([columns, -rows])
    extent = pitch * [column_count, row_count]
    inches = extent * min(_MAX_PANEL_INCHES / pitch.max(), _MAX_FIGURE_WIDTH / extent[0])
    ax = get_axes(ax, (max(inches[0], 3.6), inches[1] + 0.6))
    for label, offset in zip(labels, offsets, strict=True):
        anchor = offset + np.array([(lower[0] + upper[0]) / 2, lower[1]])
        ax.annotate(label, anchor, (0, -5), textcoords="offset points", ha="center", va="top")
    margins = gap * np.array([[-0.4, -1.0 if any(labels) else -0.4], [0.4, 1.0]])
    ax.update_datalim(
        np.array([lower + offsets.min(axis=0), upper + offsets.max(axis=0)]) + margins
    )
    label_magnification(ax, factor)
    ax.margins(0)
    ax.set_title(title, loc="left")
    set_equal_aspect(ax)
    ax.set_axis_off()
    return ax, offsets
