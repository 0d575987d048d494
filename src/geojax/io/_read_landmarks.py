"""Read landmark files of any supported format, singly or in batches."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from geojax.io._formats import morphologika, nts, pts, slicer, tps
from geojax.io._landmarks import LandmarkSet
from geojax.io._missing import MISSING_CODES, warn_caller
from geojax.io._sources import Source, as_dimension, combine_sources, format_names
from geojax.io._text import File, get_file_name, prefix_errors, read_text


class _Format(NamedTuple):
    suffixes: tuple[str, ...]
    signature: re.Pattern[str]
    parse: Callable[[str, int | None], Source]


_FORMATS = (
    _Format((".mrk.json",), slicer.JSON_SIGNATURE, slicer.parse_markups_json),
    _Format((".fcsv",), slicer.FCSV_SIGNATURE, slicer.parse_fcsv),
    _Format((".tps",), tps.SIGNATURE, tps.parse_tps),
    _Format((".morphologika",), morphologika.SIGNATURE, morphologika.parse_morphologika),
    _Format((".pts",), pts.SIGNATURE, pts.parse_pts),
    _Format((".nts", ".dta"), nts.SIGNATURE, nts.parse_nts),
)
_FORMAT_SUFFIXES = tuple(suffix for x in _FORMATS for suffix in x.suffixes)
_GENERIC_SUFFIXES = (".txt", ".json")


def read_landmarks(
    path_or_paths: File | Iterable[File],
    *,
    dimension: int | None = None,
    scale: bool | None = None,
    missing: float | Sequence[float] = MISSING_CODES,
    check_labels: bool = True,
    encoding: str = "utf-8-sig",
) -> LandmarkSet:
    r"""Read TPS, NTS, DTA, Morphologika, 3D Slicer (.fcsv, .mrk.json) or IDAV (.pts) files.

    The suffix gives the format, or else the content does. 3D Slicer's points are returned in RAS
    coordinates, whichever system a file uses.

    Parameters
    ----------
    path_or_paths : path, open text file, directory, or list of them
        A directory's landmark files are read in the order of their names, with 2 before 10.
    dimension : {2, 3}, optional
        Coordinates per landmark, for an NTS file that does not give them. Other files must agree.
    scale : bool, optional
        Whether to multiply coordinates by ``SCALE``. By default they are multiplied, unless they
        are whole multiples of it already. If only some specimens are calibrated, no coordinates are
        multiplied, the others' `sizes` are NaN, and a warning says so.
    missing : float or sequence of float
        Missing-value codes. A point becomes NaN, with a warning, if all its coordinates equal one
        code, or if one equals a code of at least 99 in magnitude far outside the data. So does a
        specimen that is all zeros, and a rare point at the origin in data with no other zeros.
        Pass ``()`` to keep these points. ``NA``, a code that the file declares, and an unplaced
        point are always missing.
    check_labels : bool
        Require the same landmark labels in every file that has any. Letter case, and the list name
        in automatic labels such as ``F-1``, may differ.
    encoding : str
        Such as ``"cp1252"`` for accented names saved on Windows.

    Returns
    -------
    LandmarkSet

    Raises
    ------
    ValueError
        If a file is damaged, or files disagree on their landmarks. The message names them.

    Examples
    --------
    >>> from io import StringIO
    >>> file = StringIO("1 2L 6 1 -999 DIM=2\na b\n0 0 4 0 0 3\n0 0 -999 -999 0 2")
    >>> sample = read_landmarks(file)
    >>> sample.ids.tolist(), sample.landmarks.shape, sample.complete.tolist()
    (['a', 'b'], (2, 3, 2), [True, False])
    """
    dimension = as_dimension(dimension)
    is_single = isinstance(path_or_paths, str | os.PathLike) or hasattr(path_or_paths, "read")
    sources = []
    for file in [path_or_paths] if is_single else path_or_paths:  # type: ignore[union-attr]
        if isinstance(file, str | os.PathLike) and Path(file).is_dir():
            sources += _read_directory(Path(file), dimension, encoding)
        elif source := _read_file(file, dimension, encoding):  # type: ignore[arg-type]
            sources.append(source)
        else:
            raise ValueError(
                f"{get_file_name(file)} is not a TPS, NTS, DTA, Morphologika, 3D Slicer or IDAV "  # type: ignore[arg-type]
                "file, or it needs encoding=. Read a table with pandas or polars, and pass it to "
                "from_wide or from_long."
            )
    if not sources:
        raise ValueError("path_or_paths is empty. Check the pattern that listed the files.")
    if len(sources) > 1:
        for source in sources:
            source.fields["file"] = np.array([source.name] * len(source.ids))
    return combine_sources(
        sources, LandmarkSet, missing=missing, scale=scale, check_labels=check_labels
    )


def _read_file(file: File, dimension: int | None, encoding: str) -> Source | None:
    """Parse one file, or return None if its format is unknown."""
    with prefix_errors(name := get_file_name(file)):
        text = read_text(file, encoding)
        formats = [x for x in _FORMATS if name.lower().endswith(x.suffixes)]
        formats = formats or [x for x in _FORMATS if x.signature.search(text)]
        if not formats:
            return None
        source = formats[0].parse(text, dimension)
        if dimension not in (None, found := source.landmarks.shape[-1]):
            raise ValueError(f"its landmarks have {found} coordinates, but dimension={dimension}.")
    stem = re.sub(r"(?i)(?:\.mrk)?\.[^.]*$", "", Path(name).name)
    if not any(source.ids):
        count = len(source.ids)
        source.ids = [stem] if count == 1 else [f"{stem}_{i + 1}" for i in range(count)]
    source.name = name
    return source


def _read_directory(directory: Path, dimension: int | None, encoding: str) -> list[Source]:
    def get_sort_key(path: Path) -> tuple[str, str]:
        return re.sub(r"\d+", lambda match: match[0].zfill(20), path.name.lower()), path.name

    sources, skipped = [], []
    for path in sorted(directory.iterdir(), key=get_sort_key):
        name = path.name.lower()
        if name.startswith((".", "~$")) or not path.is_file():
            continue
        if name.endswith(_FORMAT_SUFFIXES + _GENERIC_SUFFIXES):
            is_empty = not name.endswith(_FORMAT_SUFFIXES) and not path.stat().st_size
            if source := None if is_empty else _read_file(path, dimension, encoding):
                sources.append(source)
            else:
                skipped.append(path)
    if not sources:
        raise ValueError(
            f"{directory} has no landmark files ({', '.join(_FORMAT_SUFFIXES)}, .txt). "
            "Subdirectories are not searched: list their files with Path.rglob."
        )
    # Notes beside .fcsv files are expected; a .txt among Morphologika files may be a damaged one.
    suffixes = {Path(source.name).suffix.lower() for source in sources}
    if names := [path.name for path in skipped if path.suffix.lower() in suffixes]:
        warn_caller(f"Skipped in {directory}, as no landmark files: {format_names(names)}.")
    return sources
