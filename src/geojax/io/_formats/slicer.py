"""3D Slicer's point lists: .fcsv and .mrk.json."""

import csv
import json
import re
from typing import Any

import numpy as np

from geojax.io._sources import Source
from geojax.io._tables import require_no_summary_label, require_no_summary_values
from geojax.io._text import PADDING, parse_points, shorten_text, split_lines

FCSV_SIGNATURE = re.compile(r"# *(?:Markups fiducial file|Fiducial List file)", re.IGNORECASE)
JSON_SIGNATURE = re.compile(r'"markups"\s*:|markups-schema')

_COLUMNS = [
    "id",
    "x",
    "y",
    "z",
    "ow",
    "ox",
    "oy",
    "oz",
    "vis",
    "sel",
    "lock",
    "label",
    "desc",
    "associatednodeid",
]
_SLICER_3_COLUMNS = ["label", "x", "y", "z", "sel", "vis"]
_FLAG_COLUMNS = ("vis", "sel", "lock")
_UNPLACED_STATUS_CODES = ("0", "1", "3")  # undefined, preview and missing; 2 is defined


def _is_lps(coordinate_system: Any) -> bool:
    name = str(coordinate_system).strip().upper()
    if name not in ("RAS", "0", "LPS", "1"):
        raise ValueError(
            f"the coordinate system is {shorten_text(name)!r}. Save the points in RAS or LPS."
        )
    return name in ("LPS", "1")


def parse_fcsv(text: str, dimension: int | None = None) -> Source:
    """Parse a fiducial list, which is one specimen in three dimensions."""
    settings, rows = _split_fcsv(text)
    if not rows:
        raise ValueError("the file has no points. Place the landmarks, or leave the file out.")
    default_columns = _SLICER_3_COLUMNS if len(rows[0][1]) <= len(_SLICER_3_COLUMNS) else _COLUMNS
    columns = re.findall(r"\w+", settings.get("columns", "").lower()) or default_columns
    if not {"x", "y", "z"} <= set(columns):
        raise ValueError("the line '# columns = ' lacks x, y or z. Restore it.")
    axes = [columns.index(axis) for axis in "xyz"]
    label_index = columns.index("label") if "label" in columns else None
    min_width = max(max(axes) + 1, min(max(len(x) for _, x in rows), (label_index or 0) + 1))
    flag_indices = [i for i, name in enumerate(columns) if name in _FLAG_COLUMNS]
    uses_flags = any(cells[i] for _, cells in rows for i in flag_indices if i < len(cells))
    coordinates, labels = [], []
    for number, cells in rows:
        has_flags = any(cell for i, cell in enumerate(cells) if i in flag_indices)
        if len(cells) < min_width or (uses_flags and not has_flags) or not any(cells[1:]):
            raise ValueError(
                f"line {number} lacks fields that a point has. Complete it, or delete it if it is "
                "a title or a total."
            )
        _require_unshifted_fields(number, cells, columns)
        # Slicer 5 appends the placement status and another flag, without naming them.
        is_unplaced = (
            len(cells) > len(columns) + 1 and cells[len(columns)] in _UNPLACED_STATUS_CODES
        )
        coordinates.append(" ".join("NA" if is_unplaced else cells[i] or "NA" for i in axes))
        labels.append(
            cells[label_index] if label_index is not None and label_index < min_width else ""
        )
    points = parse_points(coordinates, 3, lambda row: f"line {rows[row][0]}")
    require_no_summary_label(np.array([cells[0] for _, cells in rows]))
    require_no_summary_values(points, include_means=False)
    if settings.get("numpoints", str(len(rows))) != str(len(rows)):
        raise ValueError(
            f"the file has {len(rows)} points, which contradicts its numPoints. Fix it."
        )
    is_lps = _is_lps(settings.get("coordinatesystem", "RAS"))
    return Source(points[None], [""], labels=tuple(labels) * any(labels), is_lps=is_lps)


def _split_fcsv(text: str) -> tuple[dict[str, str], list[tuple[int, list[str]]]]:
    """Return the ``# key = value`` settings, and the other lines as numbered rows of fields."""
    settings: dict[str, str] = {}
    lines: list[tuple[int, str]] = []
    for number, line in split_lines(text, " \xa0\ufeff\x1a"):
        stripped = line.strip(PADDING)
        if stripped.startswith("#"):
            key, _, value = stripped[1:].partition("=")
            key, value = key.strip().lower(), value.strip(PADDING)
            if key in settings and key == "coordinatesystem":
                raise ValueError(f"line {number} starts a second list. Save each list separately.")
            settings[key] = value
        elif re.search(r"(?i)^\w*\W+x\W+y\W+z\b", stripped) and not lines:
            settings["columns"] = stripped
        elif stripped:
            lines.append((number, line))
    rows = []
    for number, line in lines:
        delimiter = next(
            (x for x in "\t;" if line.count(x) >= 3 and line.find(x) < (line + ",").find(",")), ","
        )
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise ValueError(f"line {number} is not a row of fields: {error}.") from None
        rows.append((number, [cell.strip() for cell in cells]))
    return settings, rows


def _require_unshifted_fields(number: int, cells: list[str], columns: list[str]) -> None:
    """Refuse a row whose flags are not 0 or 1, as when decimal commas split its numbers."""
    flags = {name: x for name, x in zip(columns, cells, strict=False) if name in _FLAG_COLUMNS}
    is_valid = all(re.fullmatch(r"(?i)|[01](?:[.,]0*)?|true|false", x) for x in flags.values())
    if not is_valid or (len(cells) > len(columns) + 2 and any(cells[len(columns) + 2 :])):
        raise ValueError(
            f"line {number}: the fields do not match the line '# columns = '. Look for an "
            "unquoted comma in a number or a label."
        )


def parse_markups_json(text: str, dimension: int | None = None) -> Source:
    """Parse a markups file. Its point lists and curves, in order, make one specimen."""
    try:
        document = json.loads(text.lstrip("\ufeff"))
    except RecursionError:
        raise ValueError("the JSON is nested too deeply to be a markups file.") from None
    except json.JSONDecodeError as error:
        raise ValueError(
            f"line {error.lineno} is not valid JSON ({error.msg}). Save it again from 3D Slicer."
        ) from None
    points: list[list[float]] = []
    labels, frames, units = [], set(), set()
    for markup in _get_objects(document, "markups"):
        frames.add(_is_lps(markup.get("coordinateSystem", "LPS")))
        unit = markup.get("coordinateUnits") or ""
        units.add(str(unit[0] if isinstance(unit, list) else unit))
        for point in _get_objects(markup, "controlPoints"):
            points.append(_get_position(point, len(points) + 1))
            labels.append(str(point.get("label") or ""))
    if not points:
        raise ValueError("the file has no points. Place the landmarks, or leave the file out.")
    if len(frames) > 1 or len(units) > 1:
        raise ValueError("its markups differ in coordinate system or unit. Save them separately.")
    names = tuple(labels) * any(labels)
    return Source(np.array([points]), [""], labels=names, unit=units.pop(), is_lps=frames.pop())


def _get_objects(parent: Any, key: str) -> list[dict[str, Any]]:
    objects = parent.get(key) if isinstance(parent, dict) else None
    if not isinstance(objects, list) or not all(isinstance(x, dict) for x in objects):
        raise ValueError(f"{key!r} is not a list of objects, so this is no 3D Slicer markups file.")
    return objects


def _get_position(point: dict[str, Any], number: int) -> list[float]:
    position, status = point.get("position"), str(point.get("positionStatus") or "defined").lower()
    if status not in ("defined", "undefined", "preview", "missing"):
        raise ValueError(f"control point {number} has the unknown status {shorten_text(status)!r}.")
    if status != "defined" or position in (None, "", []):
        return [np.nan] * 3
    if not (
        isinstance(position, list)
        and len(position) == 3
        and all(x is None or (type(x) in (int, float) and not abs(x) > 1e308) for x in position)
    ):
        raise ValueError(
            f"the position of control point {number} is {shorten_text(str(position))}, not three "
            "finite numbers. Correct it."
        )
    return [np.nan if x is None else float(x) for x in position]
