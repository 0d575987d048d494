"""Candidate regressors: the functions of z among which the residual test selects."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from geojax._core.backend import Array, is_tracing, set_at, vmap, xp
from geojax._core.threads import map_tasks
from geojax.learning import _calibration as calibration
from geojax.learning.dependence._conditioning.design import (
    compute_principal_axes,
    divide_or_zero,
    keep_columns,
    sum_squares,
)


class Columns(NamedTuple):
    """Numeric covariates in the forms that regressors are built from, each of shape (p, n).

    Attributes
    ----------
    standardized : mean 0 and variance 1
    clipped : a linear map to [0, 1], with far outliers clipped
    positions : the mean of `clipped` and the rank in [0, 1], which spaces the rows almost evenly
    levels : the index of each value among the distinct values of its column
    order : the rows in ascending order of value
    """

    standardized: Array
    clipped: Array
    positions: Array
    levels: Array
    order: Array


class Block(NamedTuple):
    """Candidates, shape (count, n), and the sizes of the leading groups that may enter together."""

    values: Array
    group_sizes: tuple[int, ...] = ()

    @classmethod
    def as_group(cls, values: Array) -> "Block":
        """Let all the candidates enter together."""
        return cls(values, (len(values),))

    @classmethod
    def as_series(cls, values: Array, first_size: int = 3) -> "Block":
        """Let candidates that are ordered from smooth to rough enter in growing groups."""
        sizes = {min(len(values), round(first_size * 1.5**i)) for i in range(16)}
        return cls(values, tuple(sorted(sizes)))


def has_scanned_curves(n: int) -> bool:
    """Tell whether n rows get their curves from `extend_by_scan`, and not from candidates."""
    return n > calibration.MAX_UNSCANNED_CURVE_ROWS


def _count_levels(levels: Array) -> Array:
    return xp.bincount(levels, **{"length": len(levels)} if is_tracing() else {})


def _transform_column(column: Array) -> Columns:
    n, order = len(column), xp.argsort(column, stable=is_tracing())
    ordered = column[order]
    low, high = ordered[n // 4], ordered[~(n // 4)]
    margin = xp.where(high > low, calibration.FENCE_IQRS * (high - low), np.inf)
    low, high = xp.maximum(low - margin, ordered[0]), xp.minimum(high + margin, ordered[-1])
    clipped = xp.minimum(xp.maximum(divide_or_zero(column - low, high - low), 0), 1)
    is_new = xp.concatenate([xp.zeros(1, bool), ordered[1:] != ordered[:-1]])
    levels = set_at(xp.zeros(n, int), order, xp.cumsum(is_new))
    counts = _count_levels(levels)
    ranks = (xp.cumsum(counts) - counts / 2).astype(column.dtype)[levels] / n
    shifted = divide_or_zero(column - ordered[n // 2], ordered[-1] - ordered[0])
    shifted = shifted - shifted.sum() / n
    standardized = divide_or_zero(shifted, (shifted @ shifted / n) ** 0.5)
    return Columns(standardized, clipped, (clipped + ranks) / 2, levels, order)


def _map_columns(function: Callable[..., Any], *arrays: Array) -> Any:
    """Apply `function`, which returns a tuple, to each of the p rows of (p, n) `arrays`."""
    if is_tracing():
        return vmap(function)(*arrays)
    results = map_tasks(function, *arrays, size=arrays[0].shape[1])
    return map(np.stack, zip(*results, strict=True))


def transform_columns(numeric: Array) -> Columns:
    """Transform the columns of an (n, p) matrix. Units and offsets do not affect the result."""
    if not numeric.shape[1]:
        return Columns(*[numeric.T] * 3, *[numeric.T.astype(np.int32)] * 2)
    return Columns(*_map_columns(_transform_column, xp.asarray(numeric.T).copy()))


def build_indicators(levels: Array, level_count: int, dtype: np.dtype) -> Array:
    """Return the indicators of a factor, shape (level_count, n)."""
    return (xp.arange(level_count)[:, None] == levels).astype(dtype)


def build_cosines(positions: Array, count: int) -> Array:
    """Return ``cos(k * pi * positions)`` for k from 1 to `count`, on a new first axis."""
    if is_tracing():
        frequencies = np.pi * xp.arange(1, count + 1, dtype=positions.dtype)
        return xp.cos(frequencies.reshape(-1, *[1] * positions.ndim) * positions)
    result = np.empty((count + 1, *positions.shape), positions.dtype)
    result[0], result[1] = 1, np.cos(np.pi * positions)
    doubled = 2 * result[1]
    for k in range(2, count + 1):  # Chebyshev's recurrence is ten times as fast as NumPy's cosine
        np.subtract(doubled * result[k - 1], result[k - 2], out=result[k])
    return result[1:]


def multiply_rows(a: Array, b: Array) -> Array:
    """Return the elementwise product of every row of `a` with every row of `b`."""
    return (a[:, None] * b).reshape(len(a) * len(b), a.shape[1])


def multiply_subsets(rows: Array, degree: int) -> Array:
    """Return the elementwise product of every `degree` distinct rows."""
    subsets = np.array(list(itertools.combinations(range(len(rows)), degree)))
    return math.prod(rows[index] for index in subsets.T)


def build_powers(columns: Columns) -> list[Block]:
    """Return squares and cubes, which fit the tails of a curve, and the positions."""
    z = columns.standardized
    return [Block(z * z), Block(z * z * z), Block(columns.positions)]


def build_curves(columns: Columns, frequency_count: int, knot_count: int) -> list[Block]:
    """Return functions of each column: powers and cosines, and kinks at knots."""
    z, clipped, positions = columns[:3]
    cosines = build_cosines(positions, frequency_count).swapaxes(0, 1)
    knots = xp.linspace(0, 1, knot_count + 2, dtype=z.dtype)[1:-1, None, None]
    kinks = xp.maximum(clipped - knots, 0).reshape(knot_count * len(z), z.shape[1])
    return [*map(Block.as_series, cosines), *build_powers(columns), Block(kinks)]


def build_unscanned_curves(columns: Columns, frequency_count: int, knot_count: int) -> list[Block]:
    """Return `build_curves`, or only the powers if a scan of these columns supplies the rest."""
    if has_scanned_curves(columns.positions.shape[1]):
        return build_powers(columns)
    return build_curves(columns, frequency_count, knot_count)


def build_radial_functions(columns: Columns) -> list[Block]:
    """Return multiquadrics around some rows, combined so that the smoothest come first."""
    p, n = columns.clipped.shape
    if not 1 < p <= calibration.MAX_RADIAL_COVARIATES:
        return []
    points = divide_or_zero(columns.clipped, columns.clipped.std(axis=1, keepdims=True))
    count = min(n // 4, calibration.MAX_RADIAL_COUNT)
    rows, norms = np.arange(count) * n // count, sum_squares(points, 0)
    values = xp.sqrt((norms[rows] + p / 2)[:, None] + norms - 2 * points[:, rows].T @ points)
    sample = values[:, :: max(1, n // (8 * count))].T
    axes = compute_principal_axes(sample - sample.mean(axis=0))[1]
    return [Block.as_series(axes.T @ values, 3 * p)]


def _build_surfaces(columns: Columns) -> list[Block]:
    """Return functions of several columns."""
    z = columns.standardized
    p, n = z.shape
    blocks = [Block.as_group(multiply_subsets(z, 2)), Block.as_group(z * z)]
    if p <= calibration.MAX_CUBIC_COVARIATES:
        first, second = np.nonzero(~np.eye(p, dtype=bool))
        cubes = [z[first] ** 2 * z[second], multiply_subsets(z, 3) if p > 2 else z[:0]]
        blocks.append(Block.as_group(xp.concatenate(cubes)))
    return blocks if has_scanned_curves(n) else blocks + build_radial_functions(columns)


def _build_interactions(columns: Columns, factors: list[Array]) -> list[Block]:
    """Return products of a factor with another or with a numeric column, the smallest first."""
    pairs = list(itertools.combinations(factors, 2))
    pairs += [(factor, z[None]) for factor in factors for z in columns.standardized]
    if factors and len(columns.positions) <= calibration.MAX_ROUGH_COVARIATES:
        curves = build_cosines(columns.positions, 4).swapaxes(0, 1)
        pairs += [(factor, curve) for factor in factors for curve in curves]
    blocks, budget = [], calibration.MAX_INTERACTION_COUNT
    for a, b in sorted(pairs, key=lambda pair: len(pair[0]) * len(pair[1])):
        if (budget := budget - len(a) * len(b)) >= 0:
            blocks.append(Block.as_group(multiply_rows(a, b)))
    return blocks


def build_dictionary(columns: Columns, factors: list[Array]) -> list[Block]:
    """Return the candidates that depend on z alone. `factors` holds indicators of categories."""
    z = columns.standardized
    p, n = z.shape
    blocks = _build_interactions(columns, factors)
    if p > calibration.MAX_SMOOTH_COVARIATES:
        blocks += [Block(z * z), Block(columns.positions)]
    elif p:
        frequency_count = min(n // 3, max(4, calibration.FREQUENCY_BUDGET // p))
        knot_count = min(n // 8, calibration.KNOT_BUDGET // p)
        blocks += build_unscanned_curves(columns, frequency_count, knot_count)
        blocks += _build_surfaces(columns) if p > 1 else []
    return blocks


def build_steps(columns: Columns, responses: Array) -> Block:
    """Return steps at the largest jump of (n, r) `responses` in each quarter of each column."""
    n = len(responses)
    width, responses = max(2, n // 16), xp.asarray(responses.T).copy()

    def find_knots(order: Array, levels: Array) -> tuple[Array]:
        # Tied rows share the sum at the end of their run, so that their order does not matter.
        levels = xp.take(levels, order)
        ends = xp.take(xp.cumsum(_count_levels(levels)), levels) - 1
        sums = xp.take(xp.cumsum(xp.take(responses, order, axis=1), axis=1), ends, axis=1)
        before, after = (xp.take(sums, ends + i, axis=1, mode="clip") for i in (-width, width))
        quarters = sum_squares(2 * sums - before - after, 0)[: n - n % 4].reshape(4, -1)
        return (levels[xp.argmax(quarters, axis=1) + np.arange(4) * (n // 4)],)

    (knots,) = _map_columns(find_knots, columns.order, columns.levels)
    steps = columns.levels[:, None] > knots[..., None]
    return Block(steps.reshape(-1, n).astype(responses.dtype))


def find_curvature_indices(columns: Columns, responses: Array) -> Array:
    """Return up to two linear combinations of z, as columns, along which `responses` curve most.

    These are the principal Hessian directions of Li (1992), pooled over the responses, which have
    variance 1. A direction that chance would give is left out.
    """
    z = columns.clipped - columns.clipped.mean(axis=1, keepdims=True)
    z = divide_or_zero(z, z.std(axis=1, keepdims=True))
    p, n = z.shape
    # Correlated columns would have large Hessians by chance, so they are whitened.
    variances, axes = compute_principal_axes(z.T)
    z = divide_or_zero(axes, xp.where(variances > 1, variances / n, 0) ** 0.5).T @ z
    hessians = xp.concatenate([(z * response) @ z.T for response in responses.T])
    values, axes = compute_principal_axes(hessians)
    chance = len(hessians) ** 0.5 + p**0.5 + calibration.CURVATURE_MARGIN
    return z.T @ keep_columns(axes[:, :2], values[:2] > n * chance**2)


def build_pair_ridges(columns: Columns, responses: Array) -> list[Block]:
    """Return functions of the sum and the difference of the pairs of columns that interact most.

    A product fits only the smooth part of a maximum or of an absolute difference. A pair whose
    product explains the (n, r) `responses`, of variance 1, no better than chance gives nothing.
    """
    z = columns.clipped - columns.clipped.mean(axis=1, keepdims=True)
    z = divide_or_zero(z, z.std(axis=1, keepdims=True))
    first, second = np.triu_indices(len(z), 1)
    gains = xp.stack([((z * r) @ z.T)[first, second] ** 2 for r in responses.T]).sum(axis=0)
    best = xp.argsort(-gains)[: calibration.MAX_RIDGE_PAIR_COUNT]
    threshold = 2 * math.log(len(first)) + calibration.RIDGE_PAIR_MARGIN
    is_kept = gains[best] > z.shape[1] * threshold
    a, b = (keep_columns(z[xp.take(index, best)].T, is_kept).T for index in (first, second))
    if not len(a):
        return []
    ridges = xp.concatenate([a + b, a - b])
    # The signed terms turn and shift a kink that the columns' estimated scales have misplaced.
    signs, across = xp.sign(ridges), xp.concatenate([a - b, a + b])
    kinks = xp.concatenate([signs * ridges, signs * across, signs])
    curves = build_curves(transform_columns(ridges.T), *calibration.INDEX_CURVE_SIZES)
    return [Block(kinks), *curves]
