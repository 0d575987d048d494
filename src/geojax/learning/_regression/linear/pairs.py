"""Adjusted means and slopes of the levels of a term, and their comparison in pairs."""

import itertools
from typing import Any

import numpy as np

from geojax._core.backend import Array
from geojax._core.jobs import track_progress
from geojax._core.results import Result, static
from geojax.learning._regression.linear.coding import Term
from geojax.learning._regression.linear.design_matrix import DesignMatrix, normalize_columns
from geojax.learning._regression.linear.inner_products import InnerProducts
from geojax.learning._regression.linear.wild_bootstrap import WildBootstrap
from geojax.learning._resampling.pvalues import adjust_max_t, compute_null_maxima, standardize
from geojax.learning._resampling.schemes import require_resample_memory


class AdjustedMeans(Result):
    """The result of `LinearModel.compute_adjusted_means`.

    Attributes
    ----------
    term : str
    labels : tuple of str
        The level of each point, and its value of any covariate in the term.
    points : array, shape (k, *space.shape)

    Examples
    --------
    >>> from geojax.geometry import Euclidean
    >>> from geojax.learning import fit_linear_model
    >>> model = fit_linear_model(Euclidean(1), [1, 3, 5, 7], "g", {"g": list("aabb")})
    >>> means = model.compute_adjusted_means("g")
    >>> means.labels, means.points.round(6).tolist()
    (('a', 'b'), [[2.0], [6.0]])
    """

    term: str = static()
    labels: tuple[str, ...] = static()
    points: Array

    def _summary(self) -> dict[str, Any]:
        return {"term": self.term, "points": self.points}

    def _table(self) -> dict[str, Any]:
        return {"labels": self.labels}


class PairComparisons(Result):
    """The result of `LinearModel.compare_pairs`, with one entry per pair of levels.

    Attributes
    ----------
    term : str
    first, second : tuple of str
        The two levels of each pair.
    distances : array, shape (k,)
        Between the adjusted means, or between the slopes, in the tangent space of the fit.
    angles : array, shape (k,), or None
        Between the slopes, in radians; None for means.
    statistics : array, shape (k,)
        Each squared distance over a robust estimate of its expectation under the null.
    unadjusted_pvalues : array, shape (k,)
    pvalues : array, shape (k,)
        Adjusted for all the pairs, by max-T.
    n_resamples : int

    Examples
    --------
    >>> from geojax.geometry import Euclidean
    >>> from geojax.learning import fit_linear_model
    >>> model = fit_linear_model(Euclidean(1), [1, 2, 4, 5, 8, 9], "g", {"g": list("aabbcc")})
    >>> pairs = model.compare_pairs("g", key=0)
    >>> pairs.first, pairs.second, pairs.distances.round(6).tolist()
    (('a', 'a', 'b'), ('b', 'c', 'c'), [3.0, 7.0, 4.0])
    """

    term: str = static()
    first: tuple[str, ...] = static()
    second: tuple[str, ...] = static()
    distances: Array
    angles: Array
    statistics: Array
    unadjusted_pvalues: Array
    pvalues: Array
    n_resamples: int = static()
    _max_printed_rows = 200

    def _summary(self) -> dict[str, Any]:
        return {"term": self.term, "n_resamples": self.n_resamples}

    def _table(self) -> dict[str, Any]:
        names = ("first", "second", "distances", "angles", "statistics", "unadjusted_pvalues")
        columns = {name: getattr(self, name) for name in (*names, "pvalues")}
        return {name: column for name, column in columns.items() if column is not None}


def list_levels(term: Term) -> list[tuple[list[str], dict[str, Any]]]:
    """Return the labels of each cell of `term`, and its level indices by factor."""
    return [
        (
            [str(factor.levels[i]) for factor, i in zip(term.categorical, cell, strict=True)],
            {factor.name: i for factor, i in zip(term.categorical, cell, strict=True)},
        )
        for cell in term.cells
    ]


def build_mean_rows(design: DesignMatrix, term: Term) -> tuple[tuple[str, ...], np.ndarray]:
    """Return a label and a design row for each cell of `term`, at both ends of its covariates."""
    choices = [list_levels(term)]
    for factor in term.numeric:
        (name, scale), values = design.get_covariate(factor), design.values[factor.name]
        ends = scale.argmin(), scale.argmax()
        choices.append([([f"{name} = {scale[i]:.4g}"], {factor.name: values[i]}) for i in ends])
    labels, rows = [], []
    for choice in itertools.product(*choices):
        labels.append(", ".join(part for parts, _ in choice for part in parts))
        rows.append(design.build_adjusted_row({k: x for _, d in choice for k, x in d.items()}))
    return tuple(labels), np.array(rows)


def build_slope_rows(design: DesignMatrix, term: Term) -> tuple[tuple[str, ...], np.ndarray]:
    """Return a label for each cell of `term`, and the weights that give its slope."""
    factor = term.numeric[0]
    if len(term.numeric) > 1 or len(factor.column_names) > 1:
        raise ValueError(
            f"term is {term.name!r}, which has several slopes for each level. Pass a factor, or "
            "its interaction with one linear covariate."
        )
    mean, step = design.means[factor.name], np.ptp(design.values[factor.name])
    levels = list_levels(term)
    low, high = (
        np.array([design.build_adjusted_row(cell | {factor.name: x}) for _, cell in levels])
        for x in (mean, mean + step)
    )
    return tuple(", ".join(parts) for parts, _ in levels), (high - low) / step


def compute_row_weights(design: DesignMatrix, rows: np.ndarray) -> np.ndarray:
    """Return the weights of the n responses in the least-squares value of each row, (n, k)."""
    columns, scales = normalize_columns(design.centered)
    Q, R = np.linalg.qr(columns)
    return Q @ np.linalg.solve(R.T, (rows / scales).T)


def build_pair_comparisons(
    design: DesignMatrix, responses: InnerProducts, test: WildBootstrap, term: Term
) -> PairComparisons:
    """Compare the adjusted means of a factor's levels, or their slopes on a covariate."""
    if not term.categorical:
        raise ValueError(
            f"term is {term.name!r}, which has no levels. Pass a factor; write integer labels as "
            "C(column) in the formula."
        )
    labels, rows = (build_slope_rows if term.numeric else build_mean_rows)(design, term)
    first, second = np.triu_indices(len(labels), 1)
    require_resample_memory(test.flips.n_resamples, 40 * len(first))
    results = []
    for i, j in track_progress(list(zip(first, second, strict=True)), "Pairs"):
        name = f"The difference between {labels[i]} and {labels[j]}"
        results.append(test.resample(test.find_contrast_hypothesis(rows[i] - rows[j], name), name))
    statistics, null, pvalues = map(np.array, zip(*results, strict=True))
    weights = compute_row_weights(design, rows)
    differences = weights[:, first] - weights[:, second]
    squares = np.array([responses.compute_sum_of_squares(x[:, None]) for x in differences.T])
    angles = None
    if term.numeric:
        products = weights.T @ responses.multiply(weights)
        lengths = np.sqrt(np.maximum(products.diagonal(), np.finfo(float).tiny))
        angles = np.arccos(
            np.clip(products[first, second] / lengths[first] / lengths[second], -1, 1)
        )
    return PairComparisons(
        term.name,
        tuple(labels[i] for i in first),
        tuple(labels[j] for j in second),
        np.sqrt(np.maximum(squares, 0)),
        angles,
        statistics,
        pvalues,
        _adjust_pvalues(statistics, null.T, pvalues),
        test.flips.n_resamples,
    )


def _adjust_pvalues(statistics: np.ndarray, null: np.ndarray, pvalues: np.ndarray) -> np.ndarray:
    """Apply max-T to `null` of shape (B, k), after putting the pairs on one scale."""
    # Where a lower bound raised the p-value, the statistic becomes the resample of that rank.
    ranks = np.rint(pvalues * (len(null) + 1)).astype(int) - 1
    ordered = np.vstack([statistics, -np.sort(-null, axis=0)])
    statistics = np.minimum(statistics, ordered[ranks, np.arange(len(ranks))])
    # The logarithm keeps the long tail of a small group from dominating the maximum.
    scores = standardize(np.log1p(np.vstack([statistics, null])), np.ones(len(ranks)))
    return adjust_max_t(scores[0], compute_null_maxima(scores[1:]), pvalues)
