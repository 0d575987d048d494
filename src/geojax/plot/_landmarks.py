"""Drawing landmark configurations: projection, links, numbers and magnification."""

import numbers
from typing import Any

import numpy as np

from geojax._core.inputs import as_floats, as_positive
from geojax.plot._canvas import Axes, set_equal_aspect

# Automatic magnification brings the largest displacement up to this share of the shape's extent.
_TARGET_DISPLACEMENT = 0.1
_MAGNIFICATIONS = np.outer([1, 10, 100], [1, 2, 3, 5]).ravel()


def compute_projection(
    reference: np.ndarray, rotation: float = 0.0, view: Any = None
) -> np.ndarray:
    """Return the matrix, shape (d, 2), that maps the frame of `reference`, (k, d), to the page.

    A 3-D shape is projected orthographically. Its principal axes point right, up and towards the
    viewer, and `view` is the (elevation, azimuth) of the viewer from there, in degrees. The page
    is then rotated anticlockwise by `rotation` degrees. No shape is mirrored.
    """
    if not isinstance(rotation, numbers.Real) or not np.isfinite(float(rotation)):
        raise ValueError(f"rotation must be one angle in degrees, such as 90, not {rotation!r}.")
    cosine, sine = np.cos(np.radians(rotation)), np.sin(np.radians(rotation))
    page_rotation = np.array([[cosine, sine], [-sine, cosine]])
    if reference.shape[1] == 2:
        if view is not None:
            raise ValueError("view applies to 3-D landmarks. Use rotation for 2-D landmarks.")
        return page_rotation
    angles = np.radians(as_floats((0, 0) if view is None else view, "view"))
    if angles.shape != (2,):
        raise ValueError(f"view must be (elevation, azimuth) in degrees, not {view!r}.")
    sines, cosines = np.sin(angles), np.cos(angles)
    right = [cosines[1], 0, -sines[1]]
    up = [-sines[0] * sines[1], cosines[0], -sines[0] * cosines[1]]
    return _compute_principal_frame(reference).T @ np.transpose([right, up]) @ page_rotation


def _compute_principal_frame(shape: np.ndarray) -> np.ndarray:
    """Return the principal axes of a 3-D shape as the rows of a rotation matrix."""
    centered = shape - shape.mean(axis=0)
    first_two = np.linalg.eigh(centered.T @ centered)[1].T[:0:-1]
    first_two *= np.sign(first_two[[0, 1], np.abs(first_two).argmax(axis=1)])[:, None]
    return np.vstack([first_two, np.cross(*first_two)])


def rotate_to_digitized_orientation(mean: Any, X: np.ndarray) -> np.ndarray:
    """Rotate a centred shape, (k, d), to the average orientation of the specimens, (n, k, d)."""
    mean = np.asarray(mean)
    return mean @ _project_to_rotations(_project_to_rotations(mean.T @ X).sum(axis=0))


def _project_to_rotations(matrices: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrices)
    left[..., -1] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


def choose_magnification(
    reference: np.ndarray, displacements: np.ndarray, magnification: Any = "auto"
) -> float:
    """Return the factor for `displacements`, (..., k, d), of the landmarks of `reference`, (k, d).

    For "auto" it is the largest of 1, 2, 3, 5, 10, 20 ... 500 that moves no landmark by more than
    a tenth of the extent of `reference`, and at least 1.
    """
    if not (isinstance(magnification, str) and magnification == "auto"):
        if not isinstance(magnification, numbers.Real):
            raise ValueError(
                f"magnification must be 'auto' or a positive number, not {magnification!r}."
            )
        return float(as_positive(magnification, "magnification"))
    extent = 2 * np.linalg.norm(reference - reference.mean(axis=0), axis=1).max()
    largest = np.linalg.norm(displacements, axis=-1).max()
    if largest <= 100 * np.finfo(reference.dtype).eps * extent:  # rounding error
        return 1.0
    fits = _MAGNIFICATIONS * largest <= _TARGET_DISPLACEMENT * extent
    return float(_MAGNIFICATIONS[fits].max(initial=1))


def label_magnification(ax: Axes, factor: float) -> None:
    """State the magnification in the top right corner of `ax`."""
    text = "Differences to scale" if factor == 1 else f"Differences magnified ×{factor:g}"
    ax.text(1, 1, text, transform=ax.transAxes, ha="right", va="top", color="0.35", size="small")
    ax.margins(y=0.12)


def draw_shape(ax: Axes, shape: np.ndarray, links: Any, **style: Any) -> None:
    """Draw a projected shape, (k, 2): its `links` as lines, and unlinked landmarks as dots."""
    chains = [np.asarray(chain) for chain in (() if links is None else links)]
    for chain in chains:
        if chain.ndim != 1 or chain.dtype.kind not in "iu" or np.abs(chain).max() >= len(shape):
            raise ValueError(
                f"links holds {chain.tolist()}, but it must be a list of lists of landmarks from 0 "
                f"to {len(shape) - 1}, such as [[0, 1, 2], [3, 4]]."
            )
    points = np.vstack([shape, [np.nan, np.nan]])
    path = [i for chain in chains for i in (*chain % len(shape), len(shape))]
    if path:
        ax.plot(*points[path].T, **{"linewidth": 1.3, "solid_capstyle": "round"} | style)
        style.pop("label", None)
    unlinked = shape[np.setdiff1d(range(len(shape)), path)]
    ax.plot(*unlinked.T, **{"marker": "o", "markersize": 3} | style | {"linestyle": "none"})


def draw_landmark_numbers(ax: Axes, shape: np.ndarray) -> None:
    """Write each landmark's index, from 0 as in `links`, beside a projected shape, (k, 2)."""
    from matplotlib.patheffects import withStroke

    outline = [withStroke(linewidth=2, foreground=ax.get_facecolor())]
    angles = np.arctan2(*(shape - shape.mean(axis=0)).T[::-1])
    offsets = 9 * np.column_stack([np.cos(angles), np.sin(angles)])
    style = {"ha": "center", "va": "center", "size": "small", "path_effects": outline}
    for index, (point, offset) in enumerate(zip(shape, offsets, strict=True)):
        ax.annotate(str(index), point, offset, textcoords="offset points", **style)


def compute_row_scale(positions: np.ndarray, row: np.ndarray) -> float:
    """Return the scale at which the shapes `row`, (m, k, 2), at `positions` do not overlap."""
    gaps = np.diff(np.unique(positions))
    width = max(np.ptp(row[..., 0]), 0.1 * np.ptp(row[..., 1]))
    return 0.88 * (gaps.min() if gaps.size else 1) / width


def format_row_axes(ax: Axes, positions: np.ndarray, label: str) -> None:
    """Keep only the x axis under a row of shapes, with a tick at each of `positions`."""
    set_equal_aspect(ax)
    ax.set(xlabel=label, yticks=[])
    for digits in range(3, 17):
        texts = [f"{x:.{digits}g}".replace("-", "\N{MINUS SIGN}") for x in np.unique(positions)]
        if len(set(texts)) == len(texts):
            break
    ax.set_xticks(np.unique(positions), texts)
    ax.spines[["left", "top", "right"]].set_visible(False)
