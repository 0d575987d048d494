"""NTSYS matrices (.nts), and the .dta files of IDAV Landmark Editor, which share their syntax."""

import re

import numpy as np

from geojax.io._sources import Source
from geojax.io._text import (
    PADDING,
    parse_number,
    require_no_grouping,
    shorten_text,
    split_lines,
    split_numbers,
)
from geojax.io._wide_columns import find_coordinate_columns

SIGNATURE = re.compile(r"^[ \t]*1[ \t]+\d+[LBE]?[ \t]+\d+L?[ \t]+[01]\b", re.I | re.MULTILINE)

# Matrix type, rows, columns, missing-value flag. L, B and E place the labels: in a list before
# the data, at the beginning of each row, or at its end.
_HEADER = re.compile(r"1 (\d{1,9}) ?([LBE]?) (\d{1,9}) ?(L?) ([01])(?: (\S+))?", re.IGNORECASE)
_DIMENSION = re.compile(r"dim ?= ?(\d{1,9})", re.IGNORECASE)
_SEPARATORS = re.compile(r"[\s,;]+")

Lines = list[tuple[int, str]]


def parse_nts(text: str, dimension: int | None = None) -> Source:
    """Parse a matrix with a row per specimen, or with a row per landmark of one specimen."""
    lines = [x for x in split_lines(text, PADDING.replace('"', "")) if x[1][0] not in "\"'"]
    number, line = lines.pop(0) if lines else (1, "")
    line = _SEPARATORS.sub(" ", line)
    if not (header := _HEADER.fullmatch(" ".join(_DIMENSION.sub("", line).split()))):
        raise ValueError(
            f"line {number}: {shorten_text(line)!r} is not the header of an NTS matrix of "
            "coordinates, such as '1 20L 36 0 DIM=3'. A comment must start with a quotation mark."
        )
    row_count, column_count, placement = int(header[1]), int(header[3]), header[2].upper()
    if stated := _DIMENSION.search(line):
        dimension = int(stated[1])
    row_labels, column_labels, values = _parse_body(
        lines, row_count, column_count, placement, bool(header[4])
    )
    if header[5] == "1" and header[6]:
        try:
            values[values == float(header[6])] = np.nan
        except ValueError:
            if header[6].upper() != "NA":
                raise ValueError(
                    f"line {number}: the missing-value code {header[6]!r} is not a number."
                ) from None
    if column_count in (2, 3) and dimension in (None, column_count):
        return Source(values[None], [""], labels=tuple(row_labels))
    values, dimension = _order_columns(values, column_labels, dimension)
    if dimension is None:
        possible = [d for d in (2, 3) if column_count % d == 0]
        if len(possible) == 2:
            raise ValueError(
                f"line {number} has no DIM=, and {column_count} columns may hold landmarks in two "
                "or three dimensions. Pass dimension=2 or dimension=3."
            )
        dimension = (possible or [2])[0]
    if dimension not in (2, 3) or column_count % dimension:
        raise ValueError(
            f"line {number}: {column_count} column(s) do not hold landmarks in {dimension} "
            "dimensions, which must be 2 or 3. Check that the file holds coordinates."
        )
    return Source(values.reshape(row_count, -1, dimension), row_labels or [""] * row_count)


def _order_columns(
    values: np.ndarray, labels: list[str], dimension: int | None
) -> tuple[np.ndarray, int | None]:
    """Order the columns by landmark, if their labels name the axes."""
    if not any(label.lower().strip("0123456789._") == "y" for label in labels):
        return values, dimension
    # Repeated labels are numbered, as the readers of tables number them.
    if len(set(labels)) < len(labels):
        labels = [x if labels.index(x) == i else f"{x}.{i}" for i, x in enumerate(labels)]
    found = find_coordinate_columns(labels, dimension)
    positions = {label: index for index, label in enumerate(labels)}
    return values[:, [positions[label] for label in found.labels]], found.dimension


def _parse_body(
    lines: Lines, row_count: int, column_count: int, placement: str, has_column_labels: bool
) -> tuple[list[str], list[str], np.ndarray]:
    """Split the words after the header into labels and values. Line breaks are free."""
    row_label_count, column_label_count = (
        row_count * (placement == "L"),
        column_count * has_column_labels,
    )
    width = column_count + (placement in ("B", "E"))
    labels, words, numbers = _split_words(lines, row_label_count + column_label_count)
    row_labels, column_labels = labels[:row_label_count], labels[row_label_count:]
    names = [line for _, line in lines[:row_label_count]]
    if len(words) != row_count * width and names and all(map(_is_name, names)):
        # IDAV and Stratovan write one name a line, which may hold spaces.
        row_labels = names
        column_labels, words, numbers = _split_words(lines[row_label_count:], column_label_count)
    if len(words) != row_count * width or not row_count * column_count:
        raise ValueError(
            f"the header announces {row_count} rows of {width} entries, but {len(words)} entries "
            "follow the labels. Correct the header, or look for a lost, doubled or stray line, "
            "or a space in a label."
        )
    if width > column_count:
        label_slice = slice(0 if placement == "B" else column_count, None, width)
        row_labels = words[label_slice]
        del words[label_slice], numbers[label_slice]
    return row_labels, column_labels, _parse_values(words, numbers).reshape(row_count, column_count)


def _is_name(line: str) -> bool:
    return bool(re.search(r"[^\W\deE]", re.sub(r"(?i)\bnan?\b", "", line)))


def _split_words(lines: Lines, label_count: int) -> tuple[list[str], list[str], list[int]]:
    """Return the first `label_count` words, the remaining words, and the latter's line numbers."""
    labels: list[str] = []
    rows: Lines = []
    for number, line in lines:
        if len(labels) < label_count:
            parts = _SEPARATORS.split(line, maxsplit=label_count - len(labels))
            line = parts.pop() if len(parts) > label_count - len(labels) else ""
            labels += parts
        if line:
            rows.append((number, line))
    if any("," in line for _, line in rows):
        require_no_grouping([line for _, line in rows], lambda row: f"line {rows[row][0]}")
    words, numbers = [], []
    for number, line in rows:
        parts = split_numbers(line) if re.search(r"[^-+.\deE\s]|\.(?!\d)", line) else line.split()
        words += parts
        numbers += [number] * len(parts)
    return labels, words, numbers


def _parse_values(words: list[str], numbers: list[int]) -> np.ndarray:
    values = np.empty(len(words))
    for index, word in enumerate(words):
        try:
            values[index] = parse_number(word)
        except ValueError:
            values[index] = np.inf
    for index in np.flatnonzero(np.isinf(values))[:1]:
        raise ValueError(
            f"line {numbers[index]}: {shorten_text(words[index])!r} is not a finite number. Write "
            "NA where missing, and an L after a count in the header if the file lists labels."
        )
    return values
