"""Helpers of every figure: axes, escaped labels, legends, and colour by a covariate."""

import dataclasses
from typing import Any

import numpy as np

from geojax._core.inputs import (
    as_floats,
    as_labels,
    get_named_columns,
    get_series_name,
    is_categorical,
)

Axes = Any
"""A ``matplotlib.axes.Axes``."""

REFERENCE_LINE_COLOR = "0.55"
ACCENT_COLOR = "C3"

_MAX_LEGEND_ENTRIES = 20
# Numbers that all lie in this set are labels, such as 0 and 1 or the indices of clusters.
_INTEGER_LABELS = np.arange(-1, 11)


def get_axes(ax: Axes | None, figure_size: tuple[float, float] | None = None) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    if ax is not None:
        if getattr(ax, "name", None) != "rectilinear":
            raise TypeError(f"ax must be one ordinary 2-D matplotlib Axes, not {ax!r}.")
        return ax
    try:
        import matplotlib.pyplot as plt
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("geojax.plot needs matplotlib: pip install matplotlib") from error
    ax = plt.figure(figsize=figure_size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def set_equal_aspect(ax: Axes) -> None:
    """Give x and y one scale. Unless the axes are shared, their box and the layout are kept."""
    shared = len(ax.get_shared_x_axes().get_siblings(ax)) > 1
    ax.set_aspect("equal", adjustable="box" if shared else "datalim")


def escape_label(text: Any) -> str:
    """Escape text, so that it is neither typeset as mathematics nor left out of a legend."""
    import matplotlib

    text = str(text)
    if matplotlib.rcParams["text.usetex"]:
        special = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"}
        return text.translate(str.maketrans(special | {c: "\\" + c for c in "#$%&_{}"}))
    if matplotlib.rcParams["text.parse_math"]:
        text = text.replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + text if text.startswith("_") else text


def split_label_and_values(column: Any, default: str = "") -> tuple[str, Any]:
    """Return the escaped name and the values of a series, or of a frame or dict of one column."""
    columns = get_named_columns(column) or {}
    if len(columns) == 1:
        ((name, values),) = columns.items()
        return escape_label(name), values
    return escape_label(get_series_name(column, default)), column


def require_sample_length(values: np.ndarray, name: str, sample_count: int) -> np.ndarray:
    """Return `values` after checking that there is one per sample."""
    if values.shape != (sample_count,):
        raise ValueError(
            f"{name} has shape {values.shape}. Pass one value for each of {sample_count} samples."
        )
    return values


def compute_category_masks(labels: Any, name: str, sample_count: int) -> dict[str, np.ndarray]:
    """Map escaped labels to masks, ordered by declared category, value or first occurrence."""
    values = require_sample_length(as_labels(labels, name), name, sample_count)
    levels = list(dict.fromkeys((values if values.dtype.kind == "U" else np.sort(values)).tolist()))
    declared = getattr(getattr(labels, "dtype", None), "categories", None)
    if np.iterable(declared) and set(levels) <= set(declared):
        levels = [label for label in declared if label in levels]
    is_whole = values.dtype.kind == "f" and all(label.is_integer() for label in levels)
    return {escape_label(int(label) if is_whole else label): values == label for label in levels}


def _has_integer_labels(color: Any) -> bool:
    return bool(np.isin(as_floats(color, "color"), _INTEGER_LABELS).all())


def get_palette(count: int) -> list[Any]:
    """Return distinct colours: the style's own, if it has enough."""
    import matplotlib

    colors = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", [])
    if count <= len(colors):
        return colors[:count]
    return list(matplotlib.colormaps["turbo"](np.linspace(0.05, 0.95, count)))


def add_legend(ax: Axes, title: str = "", *, outside: bool = False) -> None:
    """Add a legend, unless it would be empty or too long to read."""
    if 0 < len(ax.get_legend_handles_labels()[0]) <= _MAX_LEGEND_ENTRIES:
        location = {"loc": "center left", "bbox_to_anchor": (1, 0.5)} if outside else {}
        ax.legend(title=title or None, frameon=False, alignment="left", **location)


@dataclasses.dataclass(frozen=True)
class SampleStyles:
    """A colour and a marker for each sample, explained by a legend or a colour bar."""

    rgba: np.ndarray
    markers: np.ndarray
    group_masks: tuple[np.ndarray, ...] = ()
    """The samples of each category, if the colours are categories."""

    @classmethod
    def from_color(
        cls, color: Any, sample_count: int, ax: Axes, marker_cycle: str = "os^Dv"
    ) -> "SampleStyles":
        """Map `color` to one style per sample, and add the legend or colour bar."""
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import to_rgba

        title, color = split_label_and_values(color)
        rgba, markers = np.empty((sample_count, 4)), np.full(sample_count, "o")
        if color is None or isinstance(color, str):
            rgba[:] = to_rgba(color or "C0")
        elif is_categorical(color, "color") or _has_integer_labels(color):
            groups = compute_category_masks(color, "color", sample_count)
            for i, (label, group_color) in enumerate(
                zip(groups, get_palette(len(groups)), strict=True)
            ):
                marker = marker_cycle[i % len(marker_cycle)]
                rgba[groups[label]], markers[groups[label]] = to_rgba(group_color), marker
                ax.plot([], [], marker, color=group_color, label=label)
            add_legend(ax, title, outside=True)
            return cls(rgba, markers, tuple(groups.values()))
        else:
            values = require_sample_length(
                np.asarray(as_floats(color, "color")), "color", sample_count
            )
            scale = ScalarMappable()
            scale.set_array(values)
            scale.autoscale()
            ax.figure.colorbar(scale, ax=ax, label=title, shrink=0.8)
            rgba = scale.to_rgba(values)
        return cls(rgba, markers)

    def scatter(self, ax: Axes, points: np.ndarray, hollow: Any = False, **style: Any) -> None:
        """Draw points of shape (n, 2), or several for each sample with shape (n, k, 2)."""
        points = points.reshape(len(points), -1, 2)
        hollow = np.broadcast_to(hollow, len(points))[:, None]
        faces, edges = np.where(hollow, 0, self.rgba), np.where(hollow, self.rgba, 0)
        faces[:, 3] *= style.pop("alpha", 0.85)
        style = {"s": np.clip(6000 / len(points), 4, 26), "linewidths": 0.9} | style
        # Draw the most frequent marker first, so that it does not hide the others.
        markers, counts = np.unique(self.markers, return_counts=True)
        for marker in markers[np.argsort(-counts)]:
            rows = np.flatnonzero(self.markers == marker)
            if len(markers) < len(self.group_masks):  # interleave the groups that share a marker
                rows = np.random.default_rng(0).permutation(rows)
            face, edge = (c[rows].repeat(points.shape[1], axis=0) for c in (faces, edges))
            xy = points[rows].reshape(-1, 2).T
            ax.scatter(*xy, marker=str(marker), facecolors=face, edgecolors=edge, **style)


def require_result(result: Any, name: str, field: str, producer: str) -> None:
    """Raise TypeError unless `result` has `field`, as the results of `producer` do."""
    if not hasattr(result, field):
        raise TypeError(f"{name} must be the result of {producer}, not {type(result).__name__}.")
