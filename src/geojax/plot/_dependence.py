"""Tests of dependence: curves along a covariate, and null distributions."""

from typing import Any

import numpy as np

from geojax._core.inputs import as_level, get_named_columns
from geojax.plot._canvas import (
    ACCENT_COLOR,
    REFERENCE_LINE_COLOR,
    Axes,
    add_legend,
    compute_category_masks,
    escape_label,
    get_axes,
    get_palette,
    require_result,
)

_DEFAULT_LEVEL = 0.05
_MIN_UNMARKED_COUNT = 12  # a curve through fewer locations shows each as a point


def correlation_curve(
    result: Any, band: Any = None, *, pvalues: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw the local distance correlation along a covariate, with its band and -log10 p.

    The curve is the bias-corrected squared correlation, which is about 0 under independence.
    Locations that the data do not support are left blank. Where the result has a curve for each
    category, each gets its own colour.

    Parameters
    ----------
    result
        From `conditional_independence_test`, `local_distance_correlation` or
        `local_correlation_band`, along one numeric column of `z`.
    band : optional
        From `local_correlation_band`. Its estimate is then the curve that is drawn.
    pvalues : bool
        For a test, add `pvalue_curve` in a panel below, which shares the space of `ax`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
        That of the curve. The panel of p-values is then ``ax.figure.axes[-1]``.

    Examples
    --------
    >>> from geojax.learning import conditional_independence_test
    >>> x, noise, z = np.random.default_rng(0).normal(size=(3, 100))
    >>> ax = correlation_curve(conditional_independence_test(x, x * z + noise, z, key=0))
    """
    require_result(
        getattr(result, "curve", result), "result", "at", "a local or conditional method"
    )
    if band is None and hasattr(result, "lower"):
        band = result
    if band is not None:
        require_result(band, "band", "lower", "local_correlation_band")
    curve = getattr(result, "curve", result) if band is None else band
    estimate = curve.corrected_correlation_squared if band is None else band.estimate
    columns = [estimate] if band is None else [estimate, band.lower, band.upper]
    name, lines = _split_lines(curve, columns)
    has_pvalues = pvalues and hasattr(result, "adjusted_pvalues")

    ax = get_axes(ax, (6.4, 4.8 if has_pvalues else 3.8))
    ax.axhline(0, color="0.85", linewidth=0.8, zorder=0)
    for label, color in zip(lines, get_palette(len(lines)), strict=True):
        at, values, *limits = lines[label]
        ax.plot(at, values, color=color, marker=_choose_marker(values), markersize=3.5, label=label)
        if limits:
            ax.fill_between(at, *limits, color=color, alpha=0.18, linewidth=0)
    flags = {"adjusted": curve.is_adjusted, "class-balanced": curve.is_balanced}
    notes = ", ".join(note for note, applies in flags.items() if applies)
    ax.set(xlabel=name, ylabel="Squared distance correlation" + (f"\n({notes})" if notes else ""))
    add_legend(ax)
    if has_pvalues:
        _draw_pvalues(_add_panel_below(ax), result, _DEFAULT_LEVEL)
    return ax


def _add_panel_below(ax: Axes) -> Axes:
    """Give the lower part of the space of `ax` to new axes with the same x axis."""
    if (cell := ax.get_subplotspec()) is None:
        left, bottom, width, height = ax.get_position().bounds
        ax.set_position((left, bottom + 0.4 * height, width, 0.6 * height))
        panel = ax.figure.add_axes((left, bottom, width, 0.33 * height), sharex=ax)
    else:
        grid = cell.subgridspec(2, 1, height_ratios=(2, 1.1))
        ax.set_subplotspec(grid[0])
        panel = ax.figure.add_subplot(grid[1], sharex=ax)
    for side, spine in ax.spines.items():
        panel.spines[side].set_visible(spine.get_visible())
    ax.tick_params(labelbottom=False)
    ax.xaxis.label.set_visible(False)
    ax.figure.align_ylabels([ax, panel])
    return panel


def _choose_marker(values: np.ndarray) -> str:
    return "o" if np.isfinite(values).sum() < _MIN_UNMARKED_COUNT else ""


def pvalue_curve(test: Any, *, level: float = 0.05, ax: Axes | None = None) -> Axes:
    """Draw -log10 of the adjusted p-values along a covariate, over a line at `level`.

    The adjusted p-values hold the family-wise error rate, so the whole curve can be read at once.

    Parameters
    ----------
    test
        From `conditional_independence_test`, along one numeric column of `z`.
    level : float
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from geojax.learning import conditional_independence_test
    >>> x, noise, z = np.random.default_rng(0).normal(size=(3, 100))
    >>> ax = pvalue_curve(conditional_independence_test(x, x * z + noise, z, key=0))
    """
    require_result(test, "test", "adjusted_pvalues", "conditional_independence_test")
    ax = get_axes(ax, (6.4, 3.0))
    _draw_pvalues(ax, test, as_level(level))
    add_legend(ax)
    return ax


def _draw_pvalues(ax: Axes, test: Any, level: float) -> None:
    name, lines = _split_lines(test.curve, [-np.log10(np.asarray(test.adjusted_pvalues))])
    for (label, line), color in zip(lines.items(), get_palette(len(lines)), strict=True):
        ax.plot(*line, color=color, marker=_choose_marker(line[1]), markersize=3.5, label=label)
    height = -np.log10(level)
    ax.axhline(height, color=REFERENCE_LINE_COLOR, linewidth=0.8, linestyle=":")
    ax.annotate(
        f"p = {level:g}",
        (1, height),
        xycoords=ax.get_yaxis_transform(),
        xytext=(-3, 2),
        textcoords="offset points",
        horizontalalignment="right",
        color="0.4",
        fontsize="small",
    )
    top = max(height, np.log10(np.size(test.null_distribution) + 1))
    ax.set(xlabel=name, ylabel=r"$-\log_{10}$ adjusted $p$", ylim=(-0.04 * top, 1.12 * top))


def _split_lines(curve: Any, values: list[Any]) -> tuple[str, dict[str, np.ndarray]]:
    """Return the covariate's name, and by category the sorted locations and values at them."""
    supported = np.asarray(curve.supported)
    if not supported.any() or supported.ndim != 1:
        raise ValueError(
            "The result has no single curve with supported locations. Leave out at=, or choose "
            "locations among the values of z."
        )
    named = get_named_columns(curve.at) or {curve.z_name or "z": curve.at}
    columns = {name: np.asarray(column) for name, column in named.items()}
    numeric = [k for k, v in columns.items() if v.dtype.kind == "f"]
    varying = [k for k in numeric if np.ptp(columns[k])] or numeric[:1]
    if len(varying) != 1 or columns[varying[0]].size != supported.size:
        raise ValueError(
            "A curve needs locations that vary in exactly one numeric column of z. Name it in "
            "along when you compute the result, or look at result.to_frame()."
        )
    at = columns[varying[0]].ravel()
    others = [v.astype(str) for k, v in columns.items() if k not in numeric]
    labels = [", ".join(row) for row in zip(*others, strict=True)] or [""] * len(at)
    order = np.argsort(at)
    table = np.array([at, *np.where(supported, np.asarray(values), np.nan)])[:, order]
    masks = compute_category_masks(np.array(labels), "at", len(at))
    return escape_label(varying[0]), {label: table[:, mask[order]] for label, mask in masks.items()}


def null_distribution(test: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of the resampled statistics, and mark the observed one.

    Parameters
    ----------
    test
        Any result with `statistic`, `pvalue` and `null_distribution`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from geojax.learning import independence_test
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 100))
    >>> ax = null_distribution(independence_test(x, x**2 + noise, key=0))
    """
    require_result(test, "test", "null_distribution", "a test")
    null = np.asarray(test.null_distribution)
    if null.ndim != 1:
        raise ValueError(f"test holds null distributions of shape {null.shape}. Pass one test.")
    statistic = float(test.statistic)
    ax = get_axes(ax, (5.6, 3.6))
    span = (min(null.min(), statistic), max(null.max(), statistic))
    bins = int(np.clip(25 * np.ptp(span) / (np.ptp(null) or np.inf), 25, 150))
    ax.hist(null, bins, range=span, color="0.7", label=f"{len(null):,} resamples")
    label = f"observed, p = {float(test.pvalue):.3g}"
    ax.axvline(statistic, ymax=0.8, color=ACCENT_COLOR, label=label)
    ax.set(xlabel="Statistic", ylabel="Count", ylim=(0, 1.25 * ax.get_ylim()[1]))
    ax.legend(frameon=False, loc="upper right")
    return ax
