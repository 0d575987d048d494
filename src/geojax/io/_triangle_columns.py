"""Find the entries of a symmetric matrix among the labels of a table."""

import collections
import re
from typing import Any

from geojax.io._layouts import get_entry_indices

Entries = list[tuple[tuple[Any, Any], str]]
"""Pairs of variables, each with the label of its column."""

_INDEXED_LABELS = [
    re.compile(pattern)
    for pattern in (
        r"(\D*)(\d{1,9})\D+(\d{1,9})(\D*)",  # c1_2, cov[1,2], roi1_roi2
        r"(\D*)(\d)(\d)(\D*)",  # s12
        r"(.*?)([xyz])([xyz])([\W_].*|)",  # Dxy, Dxy_mean
    )
]
_DIGIT_PAIR_STYLE = 1


def find_entry_columns(labels: list[str], order: str, diagonal: bool) -> list[str] | None:
    """Return the labels of the entries as `order` stores them, or None if no labels name any."""
    matrices = _find_variance_entries(labels) or _find_indexed_entries(labels)
    matrices = matrices or _find_paired_entries(labels)
    selected = [_sort_entries(*matrix, order, diagonal) for matrix in matrices]
    if len(selected) > 1:
        raise ValueError(
            f"table has several matrices, starting at {[x[0] for x in selected]}. Select one."
        )
    return selected[0] if selected else None


def _sort_entries(variables: list[Any], entries: Entries, order: str, diagonal: bool) -> list[str]:
    index = {variable: i for i, variable in enumerate(variables)}
    labels = {tuple(sorted((index[a], index[b]))): label for (a, b), label in entries}
    d, diagonal_count = len(variables), sum(i == j for i, j in labels)
    expected_count = d * (d + 1 if diagonal else d - 1) // 2
    if len(entries) == len(labels) == expected_count and diagonal_count == d * diagonal:
        indices = (x.tolist() for x in get_entry_indices(order, d, diagonal))
        return [labels[pair] for pair in zip(*indices, strict=True)]
    remedy = "Add or remove columns, or pass an array to take them by position."
    if diagonal != bool(diagonal_count):
        remedy = (
            f"They {'lack' if diagonal else 'hold'} the diagonal: pass diagonal={not diagonal}."
        )
    raise ValueError(
        f"The {len(entries)} columns of table named like {entries[0][1]!r} are not one triangle "
        f"{'with' if diagonal else 'without'} its diagonal, which has {expected_count} entries. "
        + remedy
    )


def _find_indexed_entries(labels: list[str]) -> list[tuple[list[Any], Entries]]:
    groups: dict[tuple[int, str, str], Entries] = collections.defaultdict(list)
    names = {label: label.strip().lower() for label in labels}
    for label, name in names.items():
        for style, pattern in enumerate(_INDEXED_LABELS):
            if match := pattern.fullmatch(name):
                a, b = (int(i) if i.isdecimal() else i for i in match.group(2, 3))
                groups[style, match[1], match[4]].append(((a, b), label))
                break
    # Two digits number the columns where they follow V9, or run V01, V02, V03.
    known_names = set(names.values())
    matrices = []
    for (style, prefix, suffix), entries in groups.items():
        variables = sorted({variable for pair, _ in entries for variable in pair})
        is_counter = style == _DIGIT_PAIR_STYLE and (
            not known_names.isdisjoint([f"{prefix}9{suffix}", f"{prefix}09{suffix}"])
            or (len({a for (a, _), _ in entries}) == 1 and len(entries) > 2)
        )
        if (len(entries) > 1 or len(labels) == 1) and not is_counter:
            matrices.append((variables, entries))
    return matrices


def _find_variance_entries(labels: list[str]) -> list[tuple[list[Any], Entries]]:
    """Find labels such as var_a, var_b and cov_ab or cov(a, b)."""

    def find_subjects(keyword: str) -> dict[str, str]:
        matches = {x: re.fullmatch(rf"{keyword}[\W_]+(.+)", x.strip().lower()) for x in labels}
        return {x: re.sub(r"[\W_]", "", match[1]) for x, match in matches.items() if match}

    variances, covariances = find_subjects("var(?:iance)?"), find_subjects("cov(?:ariance)?")
    variables = list(dict.fromkeys(variances.values()))
    if not variances or not covariances or len(variables) ** 2 > 4 * len(labels):
        return []
    pairs = {a + b: (a, b) for a in variables for b in variables}
    entries = [((a, a), label) for label, a in variances.items()]
    entries += [(pairs[x], label) for label, x in covariances.items() if x in pairs]
    return [(variables, entries)]


def _find_paired_entries(labels: list[str]) -> list[tuple[list[Any], Entries]]:
    """Find labels such as PCC-mPFC, whose variables come in their order of appearance."""
    for separator in ("__", "--", "~", "|", ":", "-", "_", "."):
        parts = {label: [x.strip() for x in label.lower().split(separator)] for label in labels}
        entries = [((x[0], x[1]), label) for label, x in parts.items() if len(x) == 2]
        counts = collections.Counter(name for pair, _ in entries for name in pair)
        entries = [
            (pair, label) for pair, label in entries if min(map(counts.__getitem__, pair)) > 1
        ]
        variables = list(dict.fromkeys(name for pair, _ in entries for name in pair))
        if len(entries) >= max(3, len(variables) * (len(variables) - 1) // 2):
            return [(variables, entries)]
    return []
