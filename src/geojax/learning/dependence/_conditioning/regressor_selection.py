"""Forward selection of the regressors that any of several multivariate responses needs.

One basis serves all responses, so that the bias of a product of two residuals is the product of
two approximation errors (Belloni, Chernozhukov and Hansen, 2014). The selection reads each
response's fit on z alone, and never the association between responses.
"""

from typing import NamedTuple

import numpy as np

from geojax._core.backend import Array, cond, is_tracing, set_at, while_loop, xp
from geojax.learning import _calibration as calibration
from geojax.learning.dependence._conditioning.design import (
    ClusterRuns,
    Projection,
    divide_or_zero,
    get_rank_tolerance,
    sum_clusters,
    sum_squares,
)
from geojax.learning.dependence._conditioning.regressors import Block


class Candidates(NamedTuple):
    """D candidate regressors and their inner products, to which more can be added.

    Attributes
    ----------
    parts : arrays of shape (count, n), kept apart to avoid a copy
    gram : array, shape (D, D)
    groups : the start, the stop, and the stop of the range that enters with each group
    """

    parts: tuple[Array, ...] = ()
    gram: Array = None
    groups: tuple[tuple[int, int, int], ...] = ()

    def add(self, blocks: list[Block]) -> "Candidates":
        """Append blocks of candidates."""
        if not blocks:
            return self
        values, groups = xp.concatenate([block.values for block in blocks]), list(self.groups)
        start, gram = sum(map(len, self.parts)), values @ values.T
        if self.parts:
            cross = self.multiply(values.T)
            gram = xp.block([[self.gram, cross], [cross.T, gram]])
        for block in blocks:
            # A series enters with its next group too, since its tail is too weak to be detected.
            stops = [start + size for size in block.group_sizes]
            groups += [(start, *pair) for pair in zip(stops, stops[1:] + stops[-1:], strict=True)]
            start += len(block.values)
        return Candidates((*self.parts, values), gram, tuple(groups))

    def multiply(self, matrix: Array) -> Array:
        """Return the inner products with the columns of an (n, r) matrix, shape (D, r)."""
        return xp.concatenate([part @ matrix for part in self.parts])

    def take(self, indices: Array) -> Array:
        """Return some candidates as columns, with zeros for an index of -1."""
        if not is_tracing():
            rows = [row for part in self.parts for row in part]
            return np.array([rows[i] for i in indices]).T
        total, start = 0, 0
        for part in self.parts:
            is_inside = (indices >= start) & (indices < start + len(part))
            total = total + xp.take(part, indices - start, 0, mode="clip") * is_inside[:, None]
            start += len(part)
        return xp.transpose(total)


class Limits(NamedTuple):
    """One step adds at most `max_count` regressors, and none once the span has rank `max_rank`.

    The `runs` of clusters limit the evidence for each.
    """

    max_count: int
    max_rank: Array
    runs: ClusterRuns | None


class _Search(NamedTuple):
    """The inner products of D candidates and r response columns, less what is selected."""

    size: Array
    selected: Array  # (max_count,) indices of candidates
    factor: Array  # (max_count, D) rows of the pivoted Cholesky factor of the Gram matrix
    norms: Array  # (D,) squared norms
    products: Array  # (D, r)
    covariance: Array  # (r, r)
    queue: Array  # (D,) the candidates of an accepted group that have yet to enter
    has_trend: Array  # whether anything has been accepted by a clear margin


def compute_evidence(chi_squared: Array, df: Array) -> Array:
    """Return Chernoff's bound on minus the log of a chi-squared upper tail probability."""
    ratio = xp.maximum(divide_or_zero(chi_squared, df), 1)
    return df * (ratio - 1 - xp.log(ratio)) / 2


def count_pairs_per_row(runs: ClusterRuns) -> float:
    """Return the mean number of other rows in a row's cluster."""
    pair_count = sum(count * size * (size - 1) for count, size in runs)
    return pair_count / sum(count * size for count, size in runs)


def estimate_cluster_correlation(residuals: Array, runs: ClusterRuns) -> Array:
    """Return the intraclass correlation of (n, r) residuals, from 0 to 1."""
    total, between = (residuals**2).sum(), (sum_clusters(residuals, runs) ** 2).sum()
    return xp.clip(divide_or_zero(between - total, total * count_pairs_per_row(runs)), 0, 1)


def _estimate_design_effects(
    projection: Projection, candidates: Candidates, residuals: list[Array], runs: ClusterRuns
) -> Array:
    """Return the factor, (D, responses), by which clusters inflate a candidate's chance gain."""
    parts = [projection.project_out(part.T) for part in candidates.parts]
    ratios = [
        divide_or_zero(sum_squares(sum_clusters(p, runs), 0), sum_squares(p, 0)) for p in parts
    ]
    correlations = xp.stack([estimate_cluster_correlation(r, runs) for r in residuals])
    return xp.maximum(1 + (xp.concatenate(ratios)[:, None] - 1) * correlations, 1)


def _measure_redundancy(gram: Array, is_free: Array, membership: Array) -> Array:
    """Return the factor by which correlation among its members inflates a group's variance."""
    scales = divide_or_zero(is_free, xp.diagonal(gram)).astype(gram.dtype) * membership
    squares = ((scales @ gram**2) * scales).sum(axis=1)
    return xp.maximum(divide_or_zero(squares, membership @ is_free.astype(gram.dtype)), 1)


def select_regressors(
    projection: Projection,
    candidates: Candidates,
    responses: list[Array],
    limits: Limits,
) -> Projection:
    """Extend `projection` by the candidates that explain `responses`, each of shape (n, r).

    Each step takes the candidate or group with the most evidence, summed over the responses, net
    of a penalty for the number of candidates or groups.
    """
    max_count, max_rank, runs = limits
    if not candidates.parts or max_count < 1:
        return projection
    n, size, dtype = len(projection.basis), len(candidates.gram), projection.basis.dtype
    max_count = min(max_count, size, calibration.MAX_SELECTED_COUNT)
    rank = projection.compute_rank()
    coefficients = xp.hstack([projection.compute_coefficients(p.T) for p in candidates.parts])
    gram = candidates.gram - coefficients.T @ coefficients
    min_norms = get_rank_tolerance(gram) * xp.diagonal(candidates.gram)
    is_free = xp.diagonal(gram) > min_norms

    residuals = [projection.project_out(response) for response in responses]
    stacked = xp.concatenate(residuals, axis=1)
    owners = np.repeat(np.eye(len(residuals), dtype=dtype), [r.shape[1] for r in residuals], axis=0)
    same_owner, design_effects = owners @ owners.T, 1.0
    if runs is not None:
        design_effects = _estimate_design_effects(projection, candidates, residuals, runs)

    index, bounds = np.arange(size), np.array([*candidates.groups, (0, 0, 0)])
    tested, entering = ((index >= bounds[:, :1]) & (index < bounds[:, i, None]) for i in (1, 2))
    tested, entering = xp.asarray(tested.astype(dtype)), xp.asarray(entering)
    redundancy = _measure_redundancy(gram, is_free, tested)[:, None]
    group_count = ((tested * is_free).sum(axis=1) > 0).sum()
    single_threshold, group_threshold = (
        calibration.SELECTION_PENALTY * xp.log(xp.maximum(count, 1))
        for count in (is_free.sum(), group_count)
    )

    group_threshold = group_threshold + calibration.GROUP_THRESHOLD
    single_threshold, group_threshold = (
        xp.maximum(threshold, calibration.NEGLIGIBLE_EVIDENCE * n**0.5)
        for threshold in (single_threshold, group_threshold)
    )

    def queue_best(search: _Search) -> _Search:
        is_free, room = search.norms > min_norms, max_rank - rank - search.size + 0.5
        totals = xp.diagonal(search.covariance) @ owners
        df = divide_or_zero(totals**2, (search.covariance**2 * same_owner).sum(axis=0) @ owners)
        gains = search.products**2 @ owners / xp.where(is_free, search.norms, np.inf)[:, None]
        gains = gains / design_effects * divide_or_zero(df * (n - rank - search.size), totals)
        singles = compute_evidence(gains, df)
        # A chance fit to two responses at once would remove part of the dependence between them.
        singles = xp.where(search.has_trend, singles.sum(axis=1), singles.max(axis=1))
        singles = singles - single_threshold
        sizes = tested @ is_free.astype(dtype)
        groups = compute_evidence(tested @ gains / redundancy, sizes[:, None] / redundancy * df)
        groups = groups.sum(axis=1) - group_threshold
        groups = xp.where(sizes < room, groups, 0)
        single, group = _find_first_maximum(singles), _find_first_maximum(groups)
        queue = xp.where(singles[single] >= groups[group], index == single, entering[group])
        margin = xp.maximum(singles[single], groups[group])
        return search._replace(
            queue=queue & is_free & (margin > 0) & (room > 1),
            has_trend=search.has_trend | (margin > calibration.CLEAR_MARGIN),
        )

    def add_next(search: _Search) -> _Search:
        best = xp.argmax(search.queue)
        scale = search.norms[best] ** -0.5
        row = (gram[best] - search.factor[:, best] @ search.factor) * scale
        loadings = search.products[best] * scale
        norms = xp.where(index == best, 0, search.norms - row**2)
        if is_tracing():
            factor = set_at(search.factor, search.size, row)
        else:
            factor = np.concatenate([search.factor, row[None]])
        search = _Search(
            search.size + 1,
            set_at(search.selected, search.size, best.astype(np.int32)),
            factor,
            norms,
            search.products - row[:, None] * loadings,
            search.covariance - loadings[:, None] * loadings,
            search.queue & (norms > min_norms) & (rank + search.size + 1.5 < max_rank),
            search.has_trend,
        )
        return cond(search.queue.any(), lambda s: s, queue_best, search)

    search = _Search(
        xp.zeros((), np.int32),
        xp.full(max_count, -1, np.int32),
        xp.zeros((max_count if is_tracing() else 0, size), dtype),
        xp.diagonal(gram),
        candidates.multiply(stacked),
        stacked.T @ stacked,
        is_free,
        xp.zeros((), bool),
    )
    search = queue_best(search)
    search = while_loop(lambda s: s.queue.any() & (s.size < max_count), add_next, search)
    selected = search.selected if is_tracing() else search.selected[: search.size]
    return projection.extend(candidates.take(selected)) if len(selected) else projection


def _find_first_maximum(values: Array) -> Array:
    """Return the first index within rounding of the maximum, on which all backends agree."""
    largest = values.max()
    return xp.argmax(values >= largest - get_rank_tolerance(values) * xp.abs(largest))
