"""TPS files: ``KEY=value`` lines, some of which announce rows of coordinates."""

import bisect
import collections
import dataclasses
import functools
import itertools
import math
import re
from typing import NamedTuple

import numpy as np

from geojax.io._missing import warn_caller
from geojax.io._sources import Source
from geojax.io._text import (
    NOT_AVAILABLE,
    PADDING,
    parse_number,
    parse_points,
    shorten_text,
    split_numbers,
)

SIGNATURE = re.compile(r'^[ \t"\ufeff]*LM3?[ \t]*=', re.IGNORECASE | re.MULTILINE)

_COUNT = re.compile(r"([0-9]+)(?:[\s;,]+(.*))?")
_TRACE_KEYS = ("CURVES", "OUTLINES")
_ENCODED_OUTLINE_KEYS = ("CHAIN", "RADII", "RADIIXY")
_STRUCTURE_KEYS = frozenset({"POINTS", *_TRACE_KEYS, *_ENCODED_OUTLINE_KEYS})


class _Entry(NamedTuple):
    """A keyword line, by its index, and the rows of coordinates under it."""

    line: int
    key: str
    value: str
    start: int
    stop: int

    def __str__(self) -> str:
        return f"{self.key}={shorten_text(self.value)}"


@dataclasses.dataclass(slots=True)
class _Specimen:
    """One record. Its landmarks, curves and outlines are runs of the file's rows of coordinates."""

    number: int
    header: _Entry
    fields: dict[str, str]
    traces: dict[str, list[slice]]
    label: str = ""
    scale: float = math.nan

    @property
    def name(self) -> str:
        return self.fields.get("ID") or self.label or self.fields.get("IMAGE", "")

    def locate(self, line: int) -> str:
        return f"line {line + 1}, specimen {self.number}" + (
            f" ({self.name!r})" if self.name else ""
        )

    def build_error(self, line: int, problem: str) -> ValueError:
        return ValueError(f"{self.locate(line)}: {problem}")


def parse_tps(text: str, dimension: int | None = None) -> Source:
    """Parse a TPS file. The file gives its own dimension."""
    # Stripping white space alone is several times faster.
    is_padded = any(mark in text for mark in PADDING if not mark.isspace())
    padding = PADDING if is_padded else None
    lines = [line.strip(padding) for line in text.split("\n")]
    if "#" in text:
        lines = ["" if x[:1] == "#" and not NOT_AVAILABLE.match(x) else x for x in lines]
    entries, rows = _scan_lines(lines)
    starts = [i for i, entry in enumerate(entries) if entry.key in ("LM", "LM3")]
    if not starts:
        raise ValueError(
            "no line starts with LM= or LM3=, so this is not a TPS file, or it needs encoding=. "
            "For a table of coordinates use from_wide."
        )
    if stray_lines := [i for i in range(entries[starts[0]].line) if lines[i]]:
        raise ValueError(
            f"line {stray_lines[0] + 1} comes before specimen 1. A TPS file starts with LM= or "
            "LM3=: delete the line, or put # in front of it."
        )
    specimens = [
        _parse_specimen(number, entries[start:stop], lines)
        for number, (start, stop) in enumerate(itertools.pairwise([*starts, len(entries)]), 1)
    ]

    def locate_row(row: int) -> str:
        entry = entries[bisect.bisect_right([entry.stop for entry in entries], row)]
        owner = next(s for s in reversed(specimens) if s.header.line <= entry.line)
        return owner.locate(_find_row_line(lines, entry, row - entry.start))

    # Some programs write three columns under LM=, so the first row can overrule it.
    is_3d = entries[0].key == "LM3" or (rows and len(split_numbers(rows[0])) == 3)
    points = parse_points(rows, 3 if is_3d else 2, locate_row)
    indices = np.add.outer(
        [s.header.start for s in specimens], np.arange(_count_landmarks(specimens))
    )
    if encoded := [entry for entry in entries if entry.key in _ENCODED_OUTLINE_KEYS]:
        warn_caller(
            f"{len(encoded)} outline(s) stored as {encoded[0].key}= are left out; the first is at "
            f"line {encoded[0].line + 1}. Save them as POINTS= to read them."
        )
    keys = dict.fromkeys(key for s in specimens for key in s.fields if key not in ("ID", "SCALE"))
    curves, outlines = (
        [[points[x] for x in s.traces[key]] if key in s.traces else [] for s in specimens]
        for key in _TRACE_KEYS
    )
    return Source(
        landmarks=points.take(indices, axis=0),
        ids=[specimen.name for specimen in specimens],
        fields={key.lower(): np.array([s.fields.get(key, "") for s in specimens]) for key in keys},
        scales=np.array([specimen.scale for specimen in specimens]),
        curves=curves,
        outlines=outlines,
    )


@functools.lru_cache(64)
def _parse_key(text: str) -> str | None:
    key = text.strip().upper()
    return key if re.fullmatch(r"[A-Z][A-Z0-9_]*", key) else None


def _scan_lines(lines: list[str]) -> tuple[list[_Entry], list[str]]:
    """Sort the lines into keyword entries and rows of coordinates."""
    pairs = [(i, line.partition("=")) for i, line in enumerate(lines) if "=" in line]
    keywords = [(i, key, parts[2]) for i, parts in pairs if (key := _parse_key(parts[0]))]
    next_lines = [*(keyword[0] for keyword in keywords), len(lines)][1:]
    entries, rows = [], list[str]()
    for (line, keyword, value), next_line in zip(keywords, next_lines, strict=True):
        start = len(rows)
        if next_line > line + 1 and keyword not in _ENCODED_OUTLINE_KEYS:
            rows += filter(None, lines[line + 1 : next_line])
        entries.append(_Entry(line, keyword, value.strip(PADDING), start, len(rows)))
    return entries, rows


def _find_row_line(lines: list[str], entry: _Entry, offset: int) -> int:
    return [i for i in range(entry.line + 1, len(lines)) if lines[i]][offset]


def _parse_specimen(number: int, entries: list[_Entry], lines: list[str]) -> _Specimen:
    header, *body = entries
    specimen = _Specimen(number, header, {}, {})
    # Names come last in a record, and are read first so that errors can use them.
    for entry in body:
        if entry.key not in _STRUCTURE_KEYS:
            _read_field(specimen, entry)
    if header.value != str(header.stop - header.start):
        specimen.label = (match[2] or "") if (match := _COUNT.fullmatch(header.value)) else ""
        _require_count(specimen, header, header.stop - header.start, "rows of coordinates")
    if len(body) == len(specimen.fields) and entries[-1].stop == header.stop:
        return specimen
    for entry, traces in _group_traces(specimen, body):
        if entry.stop > entry.start:
            raise specimen.build_error(
                _find_row_line(lines, entry, 0),
                f"this line follows {entry}, which takes no coordinates. "
                "Restore the LM= or POINTS= line above it, or delete it.",
            )
        if entry.key in _TRACE_KEYS:
            _require_count(specimen, entry, len(traces), "POINTS= lines")
            for trace in traces:
                if trace.key == "POINTS":
                    _require_count(specimen, trace, trace.stop - trace.start, "rows")
                    specimen.traces.setdefault(entry.key, []).append(slice(trace.start, trace.stop))
    return specimen


def _group_traces(specimen: _Specimen, entries: list[_Entry]) -> list[tuple[_Entry, list[_Entry]]]:
    """Pair each entry with the curves or outlines that it announces."""
    groups: list[tuple[_Entry, list[_Entry]]] = []
    for entry in entries:
        is_trace = entry.key == "POINTS" or entry.key in _ENCODED_OUTLINE_KEYS
        if is_trace and groups and groups[-1][0].key in _TRACE_KEYS:
            groups[-1][1].append(entry)
        elif entry.key == "POINTS":
            raise specimen.build_error(
                entry.line, f"{entry} needs a CURVES= or OUTLINES= line above it."
            )
        else:
            groups.append((entry, []))
    return groups


def _read_field(specimen: _Specimen, entry: _Entry) -> None:
    earlier = specimen.fields.setdefault(entry.key, entry.value)
    if earlier != entry.value:
        if entry.key in ("ID", "IMAGE", "SCALE"):
            raise specimen.build_error(
                entry.line,
                f"{entry} contradicts {entry.key}={shorten_text(earlier)}. "
                "Delete one, or restore the LM= line between them.",
            )
        specimen.fields[entry.key] += "\n" + entry.value
    if entry.key == "SCALE" and NOT_AVAILABLE.sub("", entry.value):
        try:
            specimen.scale = parse_number(entry.value.replace(",", ".")) or math.nan
        except ValueError:
            specimen.scale = math.inf
        if specimen.scale < 0 or math.isinf(specimen.scale):
            raise specimen.build_error(
                entry.line, f"{entry} is not a positive number. Correct it, or delete the line."
            )


def _require_count(specimen: _Specimen, entry: _Entry, found: int, what: str) -> None:
    """Compare a count with what follows it. Counts are never used to allocate."""
    match = _COUNT.fullmatch(entry.value)
    if not match:
        raise specimen.build_error(entry.line, f"{entry} does not give a whole number of {what}.")
    if match[1].lstrip("0") != str(found).lstrip("0"):
        raise specimen.build_error(
            entry.line,
            f"{entry} does not match the {found} {what} under it. "
            "Correct the count, or look for a lost, doubled or stray line.",
        )


def _count_landmarks(specimens: list[_Specimen]) -> int:
    counts = [specimen.header.stop - specimen.header.start for specimen in specimens]
    mode, frequency = collections.Counter(counts).most_common(1)[0]
    for specimen, count in zip(specimens, counts, strict=True):
        if count != mode:
            raise specimen.build_error(
                specimen.header.line,
                f"it has {count} landmarks, while {frequency} of the {len(counts)} specimens have "
                f"{mode}. Write NA for a missing landmark's coordinates, or remove the specimen.",
            )
    return mode
