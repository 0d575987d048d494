"""Curves and surfaces at the resolution that the data need, found by a scan of the residuals.

The bias that a missed trend leaves in the statistic grows as the root of n, so no fixed list of
candidates is enough. A term is a set of one to three axes, and its regressors are products of one
cosine along each. Residuals are summed on a grid, whose cosine transform shows, after one pass over
the rows, how many frequencies the term needs along each axis.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from geojax._core.backend import Array, is_tracing, sum_segments, while_loop, xp
from geojax._core.batching import map_chunks
from geojax.learning import _calibration as calibration
from geojax.learning.dependence._conditioning.design import (
    ClusterRuns,
    Projection,
    divide_or_zero,
)
from geojax.learning.dependence._conditioning.regressor_selection import (
    Limits,
    count_pairs_per_row,
    estimate_cluster_correlation,
)
from geojax.learning.dependence._conditioning.regressors import Columns, build_cosines

_MAX_ORDER = 3
_MAX_CHUNK_ELEMENTS = 2**15  # terms times rows that are summed at once
_PENALTY_GROWTH = 1.5  # per attempt, while the regressors are too many

Cutoffs = dict[int, Array]
"""For each order d, the highest frequencies that have entered, shape (terms, d)."""


class Axes(NamedTuple):
    """q covariates: (q, n) `positions` in [0, 1], and (q,) `level_counts` of distinct values."""

    positions: Array
    level_counts: Array

    @classmethod
    def from_levels(cls, levels: Array, dtype: np.dtype) -> "Axes":
        """Space the (q, n) `levels` of categorical columns evenly."""
        counts = levels.max(axis=1) + 1
        return cls((levels.astype(dtype) + 0.5) / counts[:, None].astype(dtype), counts)

    @classmethod
    def from_columns(cls, columns: Columns) -> "Axes":
        """Stretch the tails of numeric columns, or space their values evenly if they are few."""
        even, counts = cls.from_levels(columns.levels, columns.positions.dtype)
        stretched = columns.positions / 2 + xp.arccos(1 - 2 * columns.positions) / (2 * np.pi)
        is_discrete = counts[:, None] <= calibration.MAX_INDICATOR_COUNT
        return cls(xp.where(is_discrete, even, stretched), counts)

    def join(self, other: "Axes") -> "Axes":
        """Append the axes of `other`."""
        return Axes(*map(xp.concatenate, zip(self, other, strict=True)))


class _Spectra(NamedTuple):
    """T terms of d axes, with F frequencies along each.

    Attributes
    ----------
    term_count : the number of competing terms, which leaves out those of indices
    terms : (T, d) indices of axes
    limits : (T, d) the highest frequencies that may enter
    previous : (T, d) the highest that have entered
    excess : (T, F, ..., F) squared coefficients, in standard deviations above their null mean
    """

    term_count: int
    terms: np.ndarray
    limits: Array
    previous: Array
    excess: Array

    def list_frequencies(self) -> np.ndarray:
        """Return the frequencies of one term's coefficients, shape (F ** d, d)."""
        shape = self.excess.shape[1:]
        return 1 + np.indices(shape, np.int32).reshape(len(shape), -1).T

    def mask_new(self, cutoffs: Array) -> Array:
        """Tell which coefficients (T, d) `cutoffs` add to the previous ones, shape (T, F ** d)."""
        frequencies = self.list_frequencies().T[:, None]
        is_inside = (frequencies <= cutoffs.T[..., None]).all(axis=0)
        return is_inside & (frequencies > self.previous.T[..., None]).any(axis=0)


def _compute_excess(
    axes: Axes, terms: np.ndarray, size: int, residuals: list[Array], runs: ClusterRuns | None
) -> Array:
    """Return `_Spectra.excess` on grids of `size` bins per axis, pooled over the `residuals`."""
    (n, _), order, dtype = residuals[0].shape, terms.shape[1], residuals[0].dtype
    counts = xp.minimum(axes.level_counts[: terms.max() + 1], size).astype(dtype)[:, None]
    bins = xp.minimum(axes.positions[: len(counts)] * counts, counts - 1).astype(int)
    frequencies = np.arange(1, 2 * size // 3 + 1, dtype=dtype)[:, None]
    angles = np.pi * frequencies * np.arange(0.5, size, dtype=dtype) / counts[:, None]
    transforms = xp.cos(angles) * (2 / counts[:, None]) ** 0.5
    rows = [row for values in residuals for row in values.T]

    # Each response's summed squares get mean 0 and variance 1 under the null.
    covariances = [values.T @ values / n for values in residuals]
    scales = divide_or_zero(1, xp.stack([2 * (c * c).sum() for c in covariances]) ** 0.5)
    scales = scales / xp.maximum((scales > 0).sum(dtype=dtype), 1) ** 0.5
    null_mean = scales @ xp.stack([xp.trace(c) for c in covariances])
    weights = scales / _estimate_design_effects(axes, terms, residuals, runs)
    weights = xp.repeat(weights, np.array([values.shape[1] for values in residuals]), axis=1)

    def scan_terms(chunk: tuple[Array, Array]) -> Array:
        terms, weights = chunk
        cells = xp.arange(len(terms))[:, None]
        for axis in terms.T:
            cells = cells * size + bins[axis]
        table = sum_segments([xp.ones(n, dtype), *rows], cells, len(terms) * size**order)
        table = table.reshape(len(table), len(terms), -1)
        # Dividing by the root of its count gives every occupied cell the same variance.
        spectra = divide_or_zero(table[1:], table[0] ** 0.5)
        for axis in terms.T:
            spectra = (transforms[axis] @ spectra.reshape(len(rows), len(terms), size, -1)).mT
        occupancy = (table[0] > 0).sum(axis=1, dtype=dtype) / counts[terms, 0].prod(axis=1)
        return xp.einsum("tr,rtij->tij", weights / occupancy[:, None], spectra**2)

    squares = map_chunks(scan_terms, (terms, weights), _MAX_CHUNK_ELEMENTS / n)
    return squares.reshape(-1, *[len(frequencies)] * order) - null_mean


def _estimate_design_effects(
    axes: Axes, terms: np.ndarray, residuals: list[Array], runs: ClusterRuns | None
) -> Array:
    """Return the factor, (T, responses), by which clusters inflate a term's chance squares."""
    if runs is None:
        return np.ones((len(terms), len(residuals)), residuals[0].dtype)
    centered = axes.positions - axes.positions.mean(axis=1, keepdims=True)
    of_axes = xp.stack([estimate_cluster_correlation(row[:, None], runs) for row in centered])
    of_residuals = xp.stack([estimate_cluster_correlation(values, runs) for values in residuals])
    return 1 + count_pairs_per_row(runs) * of_axes[terms].prod(axis=1)[:, None] * of_residuals


def _compute_min_cutoff(order: int, n: int) -> int:
    return round(calibration.MIN_CUTOFF_FACTORS[order - 1] * n**0.2)


def _choose_cutoffs(spectra: _Spectra, penalty: Array, threshold: float, n: int) -> Array:
    """Return the highest frequencies, (T, d), that maximise each term's penalised excess."""
    is_new = spectra.mask_new(spectra.limits).reshape(spectra.excess.shape)
    gains = xp.where(is_new, spectra.excess - penalty, 0)
    for axis in range(1, gains.ndim):
        gains = xp.cumsum(gains, axis)
    gains = gains.reshape(len(gains), -1)
    best = xp.take(spectra.list_frequencies(), gains.argmax(axis=1), axis=0)
    # The tail of a spectrum is too weak to be detected, so further frequencies enter too.
    cutoffs = best + best // calibration.CUTOFF_MARGIN_DIVISOR + 1
    cutoffs = xp.minimum(xp.maximum(cutoffs, _compute_min_cutoff(best.shape[1], n)), spectra.limits)
    threshold = max(
        threshold, calibration.THRESHOLD_PER_LOG_TERM_COUNT * math.log(spectra.term_count)
    )
    return xp.maximum(cutoffs * (gains.max(axis=1, keepdims=True) > threshold), spectra.previous)


def _add_margins(spectra: list[_Spectra], cutoffs: list[Array]) -> list[Array]:
    """Raise each term's cutoffs to those of the terms that contain it.

    Cosines are not centred on the data, so their products span a surface only with its margins.
    """
    cutoffs = list(cutoffs)
    for i in reversed(range(len(spectra) - 1)):
        lower, higher = spectra[i], spectra[i + 1]
        order = lower.terms.shape[1]
        for axes in map(list, itertools.combinations(range(order + 1), order)):
            is_margin = (lower.terms[:, None] == higher.terms[:, axes]).all(axis=2, keepdims=True)
            required = (is_margin * cutoffs[i + 1][:, np.array(axes)]).max(axis=1)
            cutoffs[i] = xp.maximum(cutoffs[i], xp.minimum(required, lower.limits))
    return cutoffs


def _build_regressors(
    positions: Array, spectra: list[_Spectra], cutoffs: list[Array], max_count: int
) -> Array:
    """Return the products of cosines that `cutoffs` add, as rows; a trace pads them with zeros."""
    tables = []  # for each coefficient, its axes and its frequencies along them
    for s in spectra:
        table = np.stack(np.broadcast_arrays(s.terms[:, None], s.list_frequencies()), axis=2)
        table = table.reshape(-1, *table.shape[2:])
        tables.append(np.pad(table, ((0, 0), (0, 0), (0, _MAX_ORDER - table.shape[2]))))
    table = np.concatenate([*tables, 0 * tables[0][:1]])
    mask = xp.concatenate([s.mask_new(c).ravel() for s, c in zip(spectra, cutoffs, strict=True)])
    options = {"size": min(max_count, len(mask)), "fill_value": len(mask)} if is_tracing() else {}
    axes, frequencies = xp.take(table, xp.flatnonzero(mask, **options), axis=0).swapaxes(0, 1)
    result = (frequencies[:, :1] > 0) * xp.ones(positions.shape[1], positions.dtype)
    if is_tracing():
        for i in range(max(s.terms.shape[1] for s in spectra)):
            result = result * xp.cos(np.pi * frequencies[:, i, None] * positions[axes[:, i]])
        return result
    for axis in np.unique(axes[frequencies > 0]):
        rows, slots = np.nonzero((axes == axis) & (frequencies > 0))
        cosines = build_cosines(positions[axis], frequencies[rows, slots].max())
        for row, frequency in zip(rows, frequencies[rows, slots], strict=True):
            result[row] *= cosines[frequency - 1]
    return result


def extend_by_scan(
    projection: Projection,
    axes: Axes,
    covariate_count: int,
    responses: list[Array],
    rule: calibration.ScanRule,
    previous: Cutoffs,
    limits: Limits,
) -> tuple[Projection, Cutoffs]:
    """Extend `projection` by the terms that explain `responses`, each of shape (n, r).

    Only the first `covariate_count` axes interact.
    """
    n, max_count = len(projection.basis), min(limits.max_count, rule.max_count)
    counts = {d: covariate_count if d > 1 else len(axes.positions) for d in rule.orders}
    counts = {d: q for d, q in counts.items() if d <= q <= calibration.MAX_AXIS_COUNTS[d - 1]}
    if not counts or max_count < 1:
        return projection, previous
    residuals, spectra = [projection.project_out(values) for values in responses], []
    for order, count in counts.items():
        terms = np.array(list(itertools.combinations(range(count), order)), np.int32)
        size = int((n / calibration.MIN_ROWS_PER_CELL) ** (1 / order))
        size = min(size, calibration.MAX_GRID_SIZES[order - 1])
        excess = _compute_excess(axes, terms, size, residuals, limits.runs)
        limit = min(excess.shape[1], _compute_min_cutoff(order, n) if rule.is_coarse else size)
        entered = previous.get(order, terms[:0])
        entered = xp.concatenate([entered, 0 * terms[len(entered) :]])
        highest = xp.minimum(axes.level_counts - 1, limit)[terms]
        spectra.append(_Spectra(math.comb(covariate_count, order), terms, highest, entered, excess))

    room = xp.clip(limits.max_rank - projection.compute_rank() + 0.5, 0, max_count)
    threshold = max(rule.threshold, calibration.NEGLIGIBLE_EVIDENCE * n**0.5)

    def apply_penalty(penalty: Array) -> tuple[Array, list[Array]]:
        cutoffs = [_choose_cutoffs(s, penalty, threshold, n) for s in spectra]
        return penalty, _add_margins(spectra, cutoffs)

    def count_new(cutoffs: list[Array]) -> Array:
        pairs = zip(spectra, cutoffs, strict=True)
        return sum((c.prod(axis=1) - s.previous.prod(axis=1)).sum() for s, c in pairs)

    _, cutoffs = while_loop(
        lambda state: count_new(state[1]) > room,
        lambda state: apply_penalty(_PENALTY_GROWTH * state[0]),
        apply_penalty(xp.asarray(calibration.SCAN_PENALTY, residuals[0].dtype)),
    )
    if not is_tracing():
        projection.require_extension_memory(count_new(cutoffs))
    if is_tracing() or count_new(cutoffs):
        regressors = _build_regressors(axes.positions, spectra, cutoffs, max_count)
        projection = projection.extend(regressors.T)
    return projection, previous | dict(zip(counts, cutoffs, strict=True))
