"""Read and write landmark files in the TPS format."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from geojax._core.inputs import as_floats, as_labels, format_subscript
from geojax.io._formats.tps import parse_tps
from geojax.io._landmarks import LandmarkSet
from geojax.io._missing import MISSING_CODES
from geojax.io._sources import combine_sources
from geojax.io._text import PADDING, File, get_file_name, prefix_errors, read_text


class TPSFile(LandmarkSet):
    r"""The `LandmarkSet` that `read_tps` returns.

    Its `ids` are ``ID``, or else the text after the landmark count, or else ``IMAGE``. Its
    `fields` hold the text of every other keyword by its lower-case name.

    Examples
    --------
    >>> from io import StringIO
    >>> tps = read_tps(StringIO("LM=2\n0 0\nNA NA\nIMAGE=wing.jpg"))
    >>> tps.complete.tolist(), tps.fields["image"].tolist()
    ([False], ['wing.jpg'])
    """


def read_tps(
    file: File,
    *,
    scale: bool | None = None,
    missing: float | Sequence[float] = MISSING_CODES,
    encoding: str = "utf-8-sig",
) -> TPSFile:
    r"""Read a TPS file of landmarks, curves and outlines in two or three dimensions.

    Keywords may be in any case and numbers may have decimal commas. Blank lines and lines that
    start with ``#`` are skipped.

    Parameters
    ----------
    file : path or open text file
    scale, missing, encoding
        See `read_landmarks`.

    Returns
    -------
    TPSFile

    Raises
    ------
    ValueError
        If the file is damaged. The message gives the line and the specimen, counting from 1.

    Examples
    --------
    >>> from io import StringIO
    >>> tps = read_tps(StringIO("LM=3\n0 0\n40,5 0\n0 30\nID=a\nSCALE=0,1"))
    >>> tps.ids.tolist(), tps.landmarks.tolist()
    (['a'], [[[0.0, 0.0], [4.05, 0.0], [0.0, 3.0]]])
    """
    with prefix_errors(name := get_file_name(file)):
        source = parse_tps(read_text(file, encoding))
    source.name = name
    return combine_sources([source], TPSFile, missing=missing, scale=scale)


def write_tps(path: str | os.PathLike[str], landmarks: Any, ids: Any = None) -> None:
    """Write specimens to a TPS file in UTF-8, with every digit, replacing any file at `path`.

    Parameters
    ----------
    path : path
    landmarks : array_like of shape (n, k, 2 or 3) or (k, 2 or 3), or LandmarkSet
        NaN is written as ``NA``. A `LandmarkSet` also supplies its IDs, curves, outlines and image
        names, and its scales unless they have been applied.
    ids : array_like, shape (n,), optional
        By default 0 to n - 1.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     write_tps(f"{directory}/wings.tps", [[[0, 0], [4, 0], [0, 3]]], ids=["a"])
    ...     read_tps(f"{directory}/wings.tps").ids.tolist()
    ['a']
    """
    sample = landmarks if isinstance(landmarks, LandmarkSet) else None
    points = np.asarray(
        as_floats(sample.landmarks if sample else landmarks, "landmarks", finite=False)
    )
    if points.ndim not in (2, 3) or points.shape[-1] not in (2, 3) or not len(points):
        raise ValueError(f"landmarks has shape {points.shape}, but (n, k, 2 or 3) is needed.")
    if np.isinf(points).any():
        name = format_subscript("landmarks", np.argwhere(np.isinf(points))[0])
        raise ValueError(f"{name} is infinite. Set it to NaN if it is missing.")
    points = points if points.ndim == 3 else points[None]
    if ids is None:
        ids = sample.ids if sample else range(len(points))
    names = _as_ids(ids, len(points))
    lines = []
    for i, specimen in enumerate(points):
        lines += _format_points("LM3" if points.shape[-1] == 3 else "LM", specimen)
        lines += [*(_format_extras(sample, i) if sample else ()), f"ID={names[i]}"]
        if sample and not sample.scaled and not np.isnan(sample.scales[i]):
            lines.append(f"SCALE={sample.scales[i].item()!r}")
    Path(path).write_text("\n".join(lines) + "\n", encoding="utf-8")


def _as_ids(ids: Any, count: int) -> list[str]:
    labels = np.atleast_1d(as_labels(ids, "ids"))
    if labels.shape != (count,):
        raise ValueError(
            f"ids has shape {labels.shape}. Pass one ID for each of {count} specimens."
        )
    names = labels.astype(str).tolist()
    for i, name in enumerate(names):
        if name != name.strip(PADDING) or len(name.splitlines()) > 1 or name.endswith("\r"):
            raise ValueError(
                f"ids[{i}] is {name!r}, which TPS cannot hold. Remove its line breaks, and the "
                "spaces, commas, semicolons and quotation marks at its ends."
            )
    return names


def _format_points(key: str, points: np.ndarray) -> list[str]:
    rows = (" ".join(map(repr, point)).replace("nan", "NA") for point in points.tolist())
    return [f"{key}={len(points)}", *rows]


def _format_extras(sample: LandmarkSet, index: int) -> list[str]:
    lines = []
    for key, traces in (("CURVES", sample.curves[index]), ("OUTLINES", sample.outlines[index])):
        if traces:
            lines.append(f"{key}={len(traces)}")
            lines += [line for points in traces for line in _format_points("POINTS", points)]
    if "image" in sample.fields and (image := str(sample.fields["image"][index])):
        lines.append(f"IMAGE={' '.join(image.splitlines())}")
    return lines
