"""Combine files into one sample: their agreement, missing points, frames and scales."""

import collections
import dataclasses
import itertools
import re
from typing import Any, TypeVar

import numpy as np

from geojax._core.inputs import as_count
from geojax.io._landmarks import LandmarkSet
from geojax.io._missing import (
    as_missing_codes,
    find_coded_landmarks,
    find_coded_points,
    warn_caller,
)

_MAX_LISTED_NAMES = 5
_MAX_INSPECTED_SPECIMENS = 50
_MAX_RATIO_TO_UNIT_SCALE = 2  # SCALE=1 is a calibration only if another scale is this close to it


@dataclasses.dataclass
class Source:
    """The specimens of one file or table, as they are stored."""

    landmarks: np.ndarray
    ids: list[str]
    name: str = ""
    labels: tuple[str, ...] = ()
    fields: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    scales: np.ndarray | None = None
    curves: list[list[np.ndarray]] | None = None
    outlines: list[list[np.ndarray]] | None = None
    unit: str = ""
    is_lps: bool = False


R = TypeVar("R", bound=LandmarkSet)


def as_dimension(value: Any) -> int | None:
    """Convert the optional number of coordinates per landmark."""
    if value is not None and as_count(value, "dimension", at_least=2) > 3:
        raise ValueError(f"dimension must be 2 or 3, but it is {value}.")
    return None if value is None else int(value)


def format_names(names: list[str]) -> str:
    """List the first few names, and count the rest."""
    excess = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (f" and {excess} more" if excess > 0 else "")


def combine_sources(
    sources: list[Source],
    result_type: type[R],
    *,
    missing: Any,
    scale: bool | None = None,
    check_labels: bool = True,
) -> R:
    """Join sources that agree, and apply their missing-value codes, frames and scales."""
    if len(sources) > 1:
        _require_agreement(sources, check_labels)
    counts = [len(source.ids) for source in sources]
    names = [source.name for source in sources for _ in source.ids]
    ids = [name for source in sources for name in source.ids]
    landmarks = np.concatenate([source.landmarks for source in sources])
    curves = [x for s in sources for x in s.curves or [[] for _ in s.ids]]
    outlines = [x for s in sources for x in s.outlines or [[] for _ in s.ids]]
    _replace_missing(landmarks, [curves, outlines], as_missing_codes(missing), names, ids)
    if any(source.is_lps for source in sources):
        landmarks[np.repeat([source.is_lps for source in sources], counts), :, :2] *= -1
    scales, factors = _choose_scales(sources, scale)
    k = landmarks.shape[1]
    with np.errstate(all="ignore"):
        centered = landmarks - np.einsum("nkd->nd", landmarks)[:, None] / k
        sizes = np.sqrt(np.einsum("nkd,nkd->n", centered, centered)) if k else scales * np.nan
        is_scaled = scale is not False and not np.isnan(scales).all()
        if is_scaled:
            sizes *= factors
            is_scaled = _can_apply_scales(landmarks, scales, names, ids)
        if is_scaled:
            landmarks *= factors[:, None, None]
            for traces, factor in zip(curves + outlines, factors.tolist() * 2, strict=True):
                traces[:] = [points * factor for points in traces]
    _warn_about_repeated_ids(ids)
    return result_type(
        landmarks=landmarks,
        sizes=sizes,
        ids=np.array(ids, str),
        scales=scales,
        scaled=is_scaled,
        curves=curves,
        outlines=outlines,
        fields=_combine_fields(sources),
        labels=next((source.labels for source in sources if source.labels), ()),
    )


def _normalize_labels(labels: tuple[str, ...]) -> tuple[str, ...]:
    """Reduce 3D Slicer's automatic labels, "<name of the list>-<number>", to their numbers."""
    matches = [re.fullmatch(r"(.*[-_])(\d+)", label) for label in labels]
    if all(matches) and len({match[1] for match in matches if match}) == 1:
        return tuple(match[2].lstrip("0") for match in matches if match)
    return tuple(label.strip().lower() for label in labels)


def _require_agreement(sources: list[Source], check_labels: bool) -> None:
    shapes = [(s, "{} landmarks in {} dimensions".format(*s.landmarks.shape[1:])) for s in sources]
    units = [(s, f"the unit {s.unit!r}") for s in sources if s.unit]
    for values in (shapes, units):
        if outliers := _find_outliers(values):
            expected_source, expected, others = outliers
            details = format_names([f"{source.name} has {value}" for source, value in others])
            raise ValueError(
                f"The files disagree: {expected_source.name} has {expected}, but {details}. "
                "Correct those files or leave them out."
            )
    labels = [(s, _normalize_labels(s.labels)) for s in sources if any(s.labels)]
    if check_labels and (outliers := _find_outliers(labels)):
        expected_source, expected, others = outliers
        source, found = others[0]
        index = next(i for i, (a, b) in enumerate(zip(expected, found, strict=True)) if a != b)
        raise ValueError(
            f"The landmark labels of {format_names([s.name for s, _ in others])} differ from those "
            f"of {expected_source.name}: landmark {index + 1} is {source.labels[index]!r} in "
            f"{source.name}, not {expected_source.labels[index]!r}. Correct the labels or their "
            "order, or pass check_labels=False if the landmarks correspond by position."
        )


def _find_outliers(values: list[tuple[Source, Any]]) -> Any:
    """Return a source with the most common value, that value, and the pairs that differ."""
    counts = collections.Counter(value for _, value in values)
    if len(counts) < 2:
        return None
    mode = counts.most_common(1)[0][0]
    return next(s for s, x in values if x == mode), mode, [x for x in values if x[1] != mode]


def _describe_specimen(index: int, names: list[str], ids: list[str]) -> str:
    number = index - names.index(names[index]) + 1
    return f"specimen {number}{f' ({ids[index]!r})' if ids[index] else ''} of {names[index]}"


def _replace_missing(
    landmarks: np.ndarray,
    trace_lists: list[list[list[np.ndarray]]],
    codes: np.ndarray,
    names: list[str],
    ids: list[str],
) -> None:
    """Set to NaN, in place, every point that holds a code or lacks a coordinate."""
    is_coded = find_coded_landmarks(landmarks, codes)
    coded = [(i, landmarks[i, j].tolist()) for i, j in np.argwhere(is_coded)[:1].tolist()]
    count = is_coded.sum()
    if count or np.isnan(landmarks).any():
        landmarks[is_coded | np.isnan(landmarks).any(axis=-1)] = np.nan
    traces = [(i, x) for part in trace_lists for i, xs in enumerate(part) for x in xs]
    if traces:
        points = np.concatenate([x for _, x in traces])
        is_coded, is_blank = find_coded_points(points, codes), np.isnan(points).any(axis=-1)
        count, start = count + is_coded.sum(), 0
        for i, x in traces if (is_coded | is_blank).any() else ():
            rows, start = slice(start, start + len(x)), start + len(x)
            coded += [(i, point) for point in x[is_coded[rows]][:1].tolist()]
            x[is_coded[rows] | is_blank[rows]] = np.nan
    if count:
        warn_caller(
            f"{count} point(s) marked as missing are now NaN; the first is {tuple(coded[0][1])} in "
            f"{_describe_specimen(coded[0][0], names, ids)}. Select specimens with .complete, or "
            "pass missing=() if these are real coordinates."
        )


def _choose_scales(sources: list[Source], scale: bool | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each specimen's scale, and the factor that its coordinates need; NaN if unknown."""
    scales = np.concatenate(
        [[np.nan] * len(s.ids) if s.scales is None else s.scales for s in sources]
    )
    others = scales[(scales != 1) & ~np.isnan(scales)]
    if others.size and np.abs(np.log(others)).min() > np.log(_MAX_RATIO_TO_UNIT_SCALE):
        scales[scales == 1] = np.nan  # what digitisers write before a calibration
    flags = [scale is None and _is_already_scaled(source) for source in sources]
    if not any(flags):
        return scales, scales
    names = [source.name for source in itertools.compress(sources, flags)]
    warn_caller(
        f"The coordinates of {format_names(names)} are whole multiples of SCALE, so they are taken "
        "to be scaled already. Pass scale=True to multiply them again."
    )
    is_scaled = np.repeat(flags, [len(source.ids) for source in sources])
    return scales, np.where(is_scaled & ~np.isnan(scales), 1, scales)


def _is_already_scaled(source: Source) -> bool:
    """Tell whether most specimens lie on a grid of step SCALE, and on no grid of pixels."""
    if source.scales is None or source.landmarks.shape[1] < 4:
        return False
    rows = np.flatnonzero(~np.isnan(source.scales))[:_MAX_INSPECTED_SPECIMENS]
    if not rows.size:
        return False

    def is_on_grid(steps: np.ndarray, tolerance: float) -> np.ndarray:
        return np.asarray(~(np.abs(steps - steps.round()) > tolerance).any(axis=(1, 2)))

    with np.errstate(all="ignore"):
        offsets, scales = np.diff(source.landmarks[rows], axis=1), source.scales[rows, None, None]
        pixels = offsets / scales
        # A scale such as 0.001 divides any coordinate with three decimals.
        is_scaled = is_on_grid(pixels, 0.1) & ~is_on_grid(1 / scales, 1e-6)
        is_scaled &= ~is_on_grid(300 * offsets, 1e-3) & (np.abs(pixels) > 20).any(axis=(1, 2))
    return bool(is_scaled.mean() > 0.5)


def _can_apply_scales(
    landmarks: np.ndarray, scales: np.ndarray, names: list[str], ids: list[str]
) -> bool:
    """Tell whether every specimen that has coordinates has a scale, and warn if not."""
    lacks_scale = np.isnan(scales)
    if landmarks.size and lacks_scale.any():
        lacks_scale &= ~np.isnan(landmarks).all(axis=(1, 2))
    if lacks_scale.any():
        warn_caller(
            f"{lacks_scale.sum()} of {len(scales)} specimens have no SCALE, or an uncalibrated one "
            f"of 0 or 1; the first is {_describe_specimen(int(lacks_scale.argmax()), names, ids)}. "
            "So no coordinates are multiplied. Shapes are unaffected; .sizes is NaN for these "
            "specimens. If the coordinates are already in one unit, pass scale=False."
        )
    return not lacks_scale.any()


def _warn_about_repeated_ids(ids: list[str]) -> None:
    if repeated := [repr(x) for x, count in collections.Counter(ids).items() if x and count > 1]:
        warn_caller(
            f"{len(repeated)} ID(s) are repeated: {format_names(repeated)}. Matching a table by "
            ".ids would give different specimens the same row. Make the IDs unique, or match by a "
            "column of .fields."
        )


def _combine_fields(sources: list[Source]) -> dict[str, np.ndarray]:
    keys = dict.fromkeys(key for source in sources for key in source.fields)
    return {k: np.concatenate([s.fields.get(k, [""] * len(s.ids)) for s in sources]) for k in keys}
