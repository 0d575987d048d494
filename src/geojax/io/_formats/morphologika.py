"""Morphologika files: sections under headings such as ``[rawpoints]``."""

import itertools
import re

import numpy as np

from geojax.io._sources import Source
from geojax.io._text import parse_points, shorten_text, split_lines

SIGNATURE = re.compile(r"\[ *(?:individuals|rawpoints) *\]", re.IGNORECASE)

_HEADING = re.compile(r"\[([a-z ]+)\][\s,;]*(.*)", re.IGNORECASE)
_COMMENT_MARKS = "'\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}"

Lines = list[tuple[int, str]]


def parse_morphologika(text: str, dimension: int | None = None) -> Source:
    """Parse a Morphologika file. The file gives its own dimension."""
    sections = _split_sections(text)
    n, k, dimension = (_get_count(sections, x) for x in ("individuals", "landmarks", "dimensions"))
    if dimension not in (2, 3):
        raise ValueError(f"[dimensions] is {dimension}, but it must be 2 or 3.")
    rows = _get_lines(sections, "rawpoints")
    if len(rows) != n * k:
        raise ValueError(
            f"[rawpoints] has {len(rows)} lines of coordinates, but {n} individuals of {k} "
            f"landmarks need {n * k}. Correct the counts, or look for a lost or stray line."
        )
    points = parse_points([x for _, x in rows], dimension, lambda row: f"line {rows[row][0]}")
    names = [line for _, line in _get_lines(sections, "names")]
    if len(names) == 1 and len(names[0].split()) == n:
        names = names[0].split()
    comments = _get_specimen_comments(sections["rawpoints"], n, k)
    if len(names) not in (0, n):
        raise ValueError(f"[names] has {len(names)} lines for {n} individuals. Write one for each.")
    if names != comments and sorted(names) == sorted(comments):
        raise ValueError(
            "[names] and [rawpoints] list the individuals in different orders. Fix one."
        )
    return Source(
        landmarks=points.reshape(n, k, dimension),
        ids=names or comments or [""] * n,
        fields=_parse_labels(sections, n) | _parse_groups(sections, n),
        scales=_parse_scales(sections, n),
    )


def _split_sections(text: str) -> dict[str, Lines]:
    sections: dict[str, Lines] = {}
    current: Lines = []  # text before the first heading is a title
    for number, line in split_lines(text):
        if line[0] == "[" and (heading := _HEADING.fullmatch(line)):
            if (name := heading[1].lower().replace(" ", "")) in sections:
                raise ValueError(f"line {number} repeats [{name}]. Save each data set separately.")
            current = sections[name] = [(number, heading[2])] if heading[2] else []
        else:
            current.append((number, line))
    return sections


def _get_lines(sections: dict[str, Lines], name: str) -> Lines:
    return [x for x in sections.get(name, []) if x[1][0] not in _COMMENT_MARKS]


def _get_count(sections: dict[str, Lines], name: str) -> int:
    text = " ".join(line for _, line in _get_lines(sections, name))
    if not re.fullmatch(r"0*[1-9][0-9]{0,8}", text):
        raise ValueError(
            f"[{name}] must be followed by one positive whole number, not {shorten_text(text)!r}."
        )
    return int(text)


def _get_specimen_comments(lines: Lines, n: int, k: int) -> list[str]:
    """Return the comment above each specimen, having checked the landmarks under each."""
    starts = [i for i, (_, line) in enumerate(lines) if line[0] in _COMMENT_MARKS]
    if len(starts) != n or starts[0] != 0:
        return []
    for start, stop in itertools.pairwise([*starts, len(lines)]):
        if stop - start - 1 != k:
            raise ValueError(
                f"line {lines[start][0]}: {shorten_text(lines[start][1])} has {stop - start - 1} "
                f"landmarks, but [landmarks] is {k}. Write NA where one is missing."
            )
    return [lines[start][1].lstrip(_COMMENT_MARKS + "# ") for start in starts]


def _split_cells(line: str) -> list[str]:
    separator = next((x for x in "\t;," if x in line), None)
    return [cell.strip(' "') for cell in line.split(separator)]


def _parse_labels(sections: dict[str, Lines], n: int) -> dict[str, np.ndarray]:
    labels = [x.lower() for _, line in _get_lines(sections, "labels") for x in _split_cells(line)]
    lines = [line for _, line in _get_lines(sections, "labelvalues")]
    rows = [
        [line] if len(labels) == 1 and len(lines) == n else _split_cells(line) for line in lines
    ]
    if not lines:
        return {}
    if len(rows) == n and any(len(row) != len(labels) for row in rows):
        return {"labelvalues": np.array(lines)}  # the cells cannot be assigned to their labels
    cells = [cell for row in rows for cell in row]
    if len(cells) != n * len(labels):
        raise ValueError(f"[labelvalues] has {len(rows)} lines for {n} individuals. Correct it.")
    return {label: np.array(cells[i :: len(labels)]) for i, label in enumerate(labels)}


def _parse_groups(sections: dict[str, Lines], n: int) -> dict[str, np.ndarray]:
    text = " ".join(line for _, line in _get_lines(sections, "groups"))
    words = re.findall(r"[^\s,;]+", text)
    if not words:
        return {}
    counts = [int(word) if re.fullmatch(r"[0-9]{1,9}", word) else 0 for word in words[1::2]]
    if len(words) % 2 or sum(counts) != n:
        raise ValueError(
            f"[groups] must be pairs of a name and a count that total {n}, not "
            f"{shorten_text(text)!r}. Correct the section or delete it."
        )
    return {"groups": np.repeat(words[::2], counts)}


def _parse_scales(sections: dict[str, Lines], n: int) -> np.ndarray | None:
    if not (lines := _get_lines(sections, "pixelspermm")):
        return None
    rows = [line.replace(",", ".") for _, line in lines]
    densities = parse_points(rows, 1, lambda row: f"line {lines[row][0]}")[:, 0]
    if len(densities) != n:
        raise ValueError(f"[pixelspermm] has {len(densities)} lines for {n} individuals. Fix it.")
    return 1 / np.where(densities > 0, densities, np.nan)
