"""The .pts files of IDAV Landmark Editor: a version, a count, and a labelled point a line."""

import re

from geojax.io._sources import Source
from geojax.io._text import parse_points, shorten_text, split_lines

SIGNATURE = re.compile(r"\A\W*Version[ \t]+1", re.IGNORECASE)

_LABELLED_ROW = re.compile(r'(?!nan?\b)([^\W\d][^\s,;"]*)[\s,;"]+(.*)', re.IGNORECASE)


def parse_pts(text: str, dimension: int | None = None) -> Source:
    """Parse one specimen in three dimensions, with the points of its curves and patches."""
    lines = split_lines(text)
    if lines and lines[0][1].lower().startswith("version"):
        del lines[0]
    (number, count), *rows = lines or [(1, "")]
    if not re.fullmatch(r"0*[1-9][0-9]{0,8}", count):
        raise ValueError(
            f"line {number}: {shorten_text(count)!r} is not a count of points. An IDAV file starts "
            "with 'Version 1.0' and that count."
        )
    if int(count) != len(rows):
        raise ValueError(
            f"line {number} announces {count} points, but {len(rows)} lines follow. Correct the "
            "count, or look for a lost, doubled or stray line."
        )
    matches = [_LABELLED_ROW.fullmatch(line) for _, line in rows]
    coordinates = [match[2] if match else row[1] for match, row in zip(matches, rows, strict=True)]
    points = parse_points(coordinates, 3, lambda row: f"line {rows[row][0]}")
    labels = tuple(match[1] if match else "" for match in matches)
    return Source(points[None], [""], labels=labels * any(labels))
