"""Find the coordinates of landmarks among the labels of a wide table."""

import collections
import dataclasses
import re
from typing import Any

from geojax.io._tables import DUPLICATE_SUFFIX, find_numbered_columns, split_words

UNIT_SUFFIX = re.compile(r"(?:\s*[(\[][^()\[\]\d]*[)\]]|[._ ](?:[mcuµ]m|px|pixels?))$")

_LABEL_STYLES = {
    style: re.compile(pattern)
    for style, pattern in {
        # x1, Coord_X.1, x[1]
        "numbered prefix": r"(?P<set>.*[^a-z]|(?:raw|proc)?coord|lm|)(?P<axis>[xyz])"
        r"[._ \[(-]*(?P<point>\d{1,9})[\])]?",
        "numbered suffix": r"(?P<set>\D*)(?P<point>\d{1,9})[._ -]?(?P<axis>[xyz])",  # 1x, LM1.X
        "named suffix": r"(?P<set>)(?P<point>.+)[._ -](?P<axis>[xyz])",  # nose_x
        "named prefix": r"(?P<set>)(?P<axis>[xyz])[._ -](?P<point>.+)",  # x_nose
    }.items()
}
_JOINED_STYLES = {
    "joined prefix": re.compile(r"(?P<axis>[xyz])(?P<point>.+)"),  # Xbas
    "joined suffix": re.compile(r"(?P<point>.+)(?P<axis>[xyz])"),  # basX
}
_FLAT_PREFIXES = re.compile(r"(?:raw|proc)?[ ._]?coords?|coordinate|column|col|var|[xvf]|")
_COVARIATE_WORDS = frozenset(
    [
        "age",
        "sex",
        "gender",
        "id",
        "name",
        "label",
        "specimen",
        "subject",
        "species",
        "genus",
        "group",
        "site",
        "population",
        "treatment",
        "date",
        "year",
        "time",
        "weight",
        "mass",
        "height",
        "length",
        "size",
        "centroid",
        "scale",
        "resolution",
        "image",
        "file",
        "offset",
        "location",
        "gps",
        "utm",
        "notes",
        "comment",
    ]
)


@dataclasses.dataclass
class CoordinateColumns:
    """The labels of the coordinates, and what they say about the landmarks."""

    labels: list[str]
    dimension: int
    names: tuple[str, ...] = ()
    """The landmarks' names, unless they are numbered."""
    is_flat: bool = False
    """Whether the labels name no axes, so that they go by position."""


Points = dict[Any, dict[str, str]]
"""For each landmark, its label by axis."""


def is_covariate_name(name: str) -> bool:
    """Tell whether a name is made of words such as "age" and "scale"."""
    return bool(words := split_words(name)) and _COVARIATE_WORDS.issuperset(words)


def find_coordinate_columns(labels: list[str], dimension: int | None) -> CoordinateColumns:
    """Return the coordinates' labels, landmark by landmark."""
    if points := _group_repeated_axes(labels):
        return _order_points(points, dimension)
    sets = _group_points(labels)
    found = {key: points for key, points in sets.items() if len(points) > 1}
    if len(found) > 1:
        examples = [_get_first_label(points) for points in found.values()]
        raise ValueError(f"table has several sets of landmarks, such as {examples}. Select one.")
    if not found:
        return _find_flat_columns(labels, dimension)
    [((style, _), points)] = found.items()
    if style == "numbered prefix" and all(list(axes) == ["x"] for axes in points.values()):
        return _find_flat_columns(labels, dimension)
    _require_no_stray_landmark(labels, style, points, sets)
    return _order_points(points, dimension)


def _normalize_label(label: str) -> str:
    return UNIT_SUFFIX.sub("", label.strip().lower())


def _get_first_label(points: Points) -> str:
    return next(iter(next(iter(points.values())).values()))


def _add_label(points: Points, point: Any, axis: str, label: str) -> None:
    if (other := points.setdefault(point, {}).setdefault(axis, label)) != label:
        raise ValueError(f"table has both {other!r} and {label!r}. Keep one of them.")


def _group_repeated_axes(labels: list[str]) -> Points:
    """Group the header x, y, x, y, whose repeats a reader has renamed."""
    by_axis = collections.defaultdict(list)
    for label in labels:
        by_axis[_normalize_label(DUPLICATE_SUFFIX.sub("", label))].append(label)
    if not all(len(by_axis[axis]) > 1 for axis in "xy") or DUPLICATE_SUFFIX.search(by_axis["y"][0]):
        return {}
    points: Points = {}
    for axis in "xyz":
        for point, label in enumerate(by_axis[axis]):
            _add_label(points, point, axis, label)
    return points


def _group_points(labels: list[str]) -> dict[tuple[str, str], Points]:
    """Group labels by style and common prefix, then by landmark, then by axis."""
    sets: dict[tuple[str, str], Points] = collections.defaultdict(dict)
    names = {label: _normalize_label(label) for label in labels}
    for label, name in names.items():
        for style, pattern in _LABEL_STYLES.items():
            if match := pattern.fullmatch(name):
                point = int(match["point"]) if "numbered" in style else match["point"]
                _add_label(sets[style, match["set"]], point, match["axis"], label)
                break
        else:
            for style, pattern in _JOINED_STYLES.items():
                if match := pattern.fullmatch(name):
                    _add_label(sets[style, ""], match["point"], match["axis"], label)
    for style in _JOINED_STYLES:  # "year", "zone" and "sex" name no axes
        points = sets[style, ""]
        if sum(len(axes) > 1 for axes in points.values()) < 2:
            points.clear()
        for point, axes in list(points.items()):
            if len(axes) == 1 and (style == "joined suffix" or "x" not in axes):
                del points[point]
    if sum(not is_covariate_name(name) for name in sets["named suffix", ""]) > 1:
        # Among nose_x and chin_x, ear1_x is one more name.
        merged: Points = {}
        for label, name in names.items():
            if match := _LABEL_STYLES["named suffix"].fullmatch(name):
                _add_label(merged, match["point"], match["axis"], label)
        sets["named suffix", ""] = merged
        merged_labels = {label for axes in merged.values() for label in axes.values()}
        for (style, _), points in sets.items():
            if style == "numbered suffix" and _get_first_label(points) in merged_labels:
                points.clear()
    return sets


def _require_no_stray_landmark(
    labels: list[str], style: str, points: Points, sets: dict[tuple[str, str], Points]
) -> None:
    """Refuse a lone pair of x and y labels that may belong to the landmarks."""
    strays = [
        list(axes.values())
        for (other_style, prefix), others in sets.items()
        if others is not points and other_style.split()[1] == style.split()[1]
        for point, axes in others.items()
        if len(axes) > 1 and not is_covariate_name(f"{prefix} {point}")
    ]
    # DuckDB and others rename the repeats of x, y to x_1, y_1.
    previous = labels[: labels.index(_get_first_label(points))]
    bare = [label for label in previous[-3:] if _normalize_label(label) in ("x", "y", "z")]
    # Pandas renames the repeats of lm_x, lm_y to lm_x.1, lm_y.1.
    repeats = filter(DUPLICATE_SUFFIX.search, next(iter(points.values())).values())
    originals = [x for label in repeats if (x := DUPLICATE_SUFFIX.sub("", label)) in labels]
    if style == "numbered prefix":
        strays += [pair for pair in (bare, originals) if len(pair) > 1]
    if strays:
        raise ValueError(
            f"table has {strays[0]} beside landmarks named like {_get_first_label(points)!r}. "
            "Rename these columns in that style if they are a landmark, or else drop them."
        )


def _order_points(points: Points, dimension: int | None) -> CoordinateColumns:
    dimension = dimension or (3 if any("z" in axes for axes in points.values()) else 2)
    for axes in points.values():
        if absent := [axis for axis in "xyz"[:dimension] if axis not in axes]:
            raise ValueError(
                f"table has {next(iter(axes.values()))!r} but no {absent[0]} column for that "
                "landmark. Add it, or drop the column."
            )
    is_numbered = all(isinstance(point, int) for point in points)
    ordered = sorted(points) if is_numbered else list(points)
    labels = [points[point][axis] for point in ordered for axis in "xyz"[:dimension]]
    return CoordinateColumns(labels, dimension, () if is_numbered else tuple(ordered))


def _find_flat_columns(labels: list[str], dimension: int | None) -> CoordinateColumns:
    families = [
        family
        for prefix, family in find_numbered_columns(labels).items()
        if _FLAT_PREFIXES.fullmatch(prefix) and len(family) >= 4
    ]
    if not families:
        raise ValueError(
            f"table has no columns named like x1, y1, x2, y2; its first are {labels[:4]}. Check "
            "the separator and header row it was read with, or pass the coordinates as an array."
        )
    if len(families) > 1:
        examples = [family[0] for family in families]
        raise ValueError(f"table has several sets of landmarks, such as {examples}. Select one.")
    if dimension is None:
        raise ValueError(
            f"The columns {families[0][0]!r} to {families[0][-1]!r} of table name no axes. Pass "
            "dimension=2 or dimension=3, and order='xxyy' if they go axis by axis."
        )
    return CoordinateColumns(families[0], dimension, is_flat=True)
