"""Convert time series, refusing times, indices and identifiers among their channels."""

import re
from typing import Any

import numpy as np

from geojax._core.backend import Array, is_traced
from geojax._core.inputs import as_floats
from geojax.io._tables import (
    is_counter,
    require_measured_values,
    require_no_summary_rows,
    split_columns,
    split_words,
    stack_columns,
)

# Matched against a label's words, joined by spaces. T3 and TP9 are electrodes.
_METADATA_LABEL = re.compile(
    r"(?:(?:elapsed|sample|unix|utc|relative|rel|date|frame|row) ?)?"
    r"(?:t|time|times|timestamp|timestamps|timepoint|onset|date|index|idx|row|sample|frame|volume"
    r"|seconds?|secs?|ms|id|subject|subj|sub|participant|patient|session|run|trial|epoch|block"
    r"|condition|label|class|event|marker|trigger|stim|unnamed|zeit|temps|tiempo)"
    r"(?: ?(?:id|no|nr|num|number|index|idx|stamp|point|s|ms|us|ns|sec|seconds|min|utc|in s))?"
)
_MIN_MONOTONIC_LENGTH = 20


def as_channels_by_times(series: Any, name: str, time_axis: int | None) -> Array:
    """Convert an array or a frame to shape (..., channels, times)."""
    if (columns := split_columns(series)) is not None:
        x = _stack_channel_columns(series, columns, name).mT
    else:
        x = as_floats(series, name, finite=False)
        if x.ndim < 2 or not x.size:
            raise ValueError(f"{name} has shape {x.shape}, but (..., channels, times) is needed.")
        if time_axis is None and x.shape[-2] > x.shape[-1]:
            raise ValueError(
                f"{name} has shape {x.shape}, which reads as {x.shape[-2]} channels at only "
                f"{x.shape[-1]} times. Pass time_axis=-1 if that is right, or time_axis=-2 if not."
            )
        x = x.mT if time_axis == -2 else x
        if not is_traced(x) and x.shape[-1] >= _MIN_MONOTONIC_LENGTH:
            _require_no_ramp(np.asarray(x[(0,) * (x.ndim - 2)]), name)
    if x.shape[-1] < 3:
        raise ValueError(f"Too few times: {name} has {x.shape[-1]}, and at least 3 are needed.")
    return x


def _is_metadata_label(label: str) -> bool:
    if not label.strip() or label.lower().startswith("unnamed"):
        return True
    has_digits = any(map(str.isdigit, label))
    return not has_digits and bool(_METADATA_LABEL.fullmatch(" ".join(split_words(label))))


def _raise_metadata_error(name: str, label: str, reason: str) -> None:
    raise ValueError(
        f"The column {label!r} of {name} {reason}, so it is no channel. Drop it or make it the "
        "index, and pass each subject or trial as a separate frame. If it is a channel, pass "
        f"{name}.to_numpy() with time_axis=-2."
    )


def _stack_channel_columns(frame: Any, columns: dict[str, Any], name: str) -> Array:
    labels = list(columns)
    for label in filter(_is_metadata_label, labels):
        _raise_metadata_error(name, label, "is named like a time, an index or an identifier")
    if not labels:
        raise ValueError(f"{name} has no columns.")
    values = stack_columns(columns, labels, name)
    if is_traced(values):
        return values
    require_no_summary_rows(frame, {}, values)
    require_measured_values(values, labels, name)
    if len(values) >= _MIN_MONOTONIC_LENGTH:
        steps = np.diff(values, axis=0)
        is_monotonic = ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)) & steps.any(axis=0)
        for index, label in enumerate(labels):
            if is_monotonic[index] or is_counter(values[:1000, index]):
                _raise_metadata_error(name, label, "advances like a time or an index")
    return values


def _require_no_ramp(x: np.ndarray, name: str) -> None:
    """Refuse an array in which some channels, but not all, advance by a constant step."""
    with np.errstate(all="ignore"):
        steps = np.diff(x[:, :_MIN_MONOTONIC_LENGTH])
        starts_evenly = np.ptp(steps, axis=1) < 1e-2 * np.abs(steps[:, 0])
    if starts_evenly.all():
        return
    for index in np.flatnonzero(starts_evenly):
        if is_counter(x[index]):
            raise ValueError(
                f"Channel {index} of {name} advances by a constant step, as a time or an index "
                "does. Remove it."
            )
