"""The analysis of variance of a linear model."""

from typing import Any

import numpy as np

from geojax._core.backend import Array
from geojax._core.jobs import track_progress
from geojax._core.results import Result, static
from geojax.learning._regression.linear.design_matrix import DesignMatrix, normalize_columns
from geojax.learning._regression.linear.inner_products import InnerProducts
from geojax.learning._regression.linear.wild_bootstrap import WildBootstrap


class AnovaTable(Result):
    """The result of `LinearModel.compute_anova`, with one entry per term, in order.

    Attributes
    ----------
    terms : tuple of str
    df : array of int, shape (k,)
        The number of columns of each term.
    sums_of_squares : array, shape (k,)
        In squared units of distance. Only those of type I add up to the model's.
    r_squared : array, shape (k,)
        Each sum of squares over `total_sum_of_squares`.
    statistics : array, shape (k,)
        The classical pseudo-F: the term's mean square over the residual one.
    pvalues : array, shape (k,)
        From a robust version of that statistic, so they need not follow its order.
    residual_df : int
    residual_sum_of_squares, total_sum_of_squares : float
    ss_type : int
    n_resamples : int

    Examples
    --------
    >>> from geojax.geometry import Euclidean
    >>> from geojax.learning import fit_linear_model
    >>> model = fit_linear_model(Euclidean(1), [1, 2, 3, 5, 6, 7], "g", {"g": list("aaabbb")})
    >>> table = model.compute_anova(key=0)
    >>> table.terms, table.sums_of_squares.round(6).tolist(), table.residual_df
    (('g',), [24.0], 4)
    """

    terms: tuple[str, ...] = static()
    df: Array
    sums_of_squares: Array
    r_squared: Array
    statistics: Array
    pvalues: Array
    residual_df: int = static()
    residual_sum_of_squares: Array
    total_sum_of_squares: Array
    ss_type: int = static()
    n_resamples: int = static()
    _max_printed_rows = 200

    def _summary(self) -> dict[str, Any]:
        names = ("ss_type", "n_resamples", "residual_df", "residual_sum_of_squares")
        return {name: getattr(self, name) for name in (*names, "total_sum_of_squares")}

    def _table(self) -> dict[str, Any]:
        names = ("terms", "df", "sums_of_squares", "r_squared", "statistics", "pvalues")
        return {name: getattr(self, name) for name in names}


def select_reduced_columns(design: DesignMatrix, index: int, ss_type: int) -> np.ndarray:
    """Return a mask of the columns that the term at `index` is adjusted for."""
    if ss_type == 1:
        return design.column_terms < index
    term = design.terms[index]
    excluded = [i for i, other in enumerate(design.terms) if other.contains(term)]
    return ~np.isin(design.column_terms, excluded if ss_type == 2 else index)


def orthonormalize_columns(*blocks: np.ndarray) -> np.ndarray:
    """Orthonormalise independent columns in order."""
    return np.linalg.qr(normalize_columns(np.hstack(blocks))[0])[0]


def compute_residual_sum_of_squares(responses: InnerProducts, columns: np.ndarray) -> float:
    """Return the sum of squares that independent `columns` leave."""
    return float(responses.project_out(orthonormalize_columns(columns)).get_diagonal().sum())


def build_anova_table(
    design: DesignMatrix, responses: InnerProducts, test: WildBootstrap, terms: Any, ss_type: int
) -> AnovaTable:
    """Compute the rows of the terms with the given indices."""
    X, names = design.centered, tuple(design.terms[index].name for index in terms)
    masks = [(design.column_terms == i, select_reduced_columns(design, i, ss_type)) for i in terms]
    labels = [f"The term {name}" for name in names]
    hypotheses = [
        test.find_nested_hypothesis(*pair, label) for pair, label in zip(masks, labels, strict=True)
    ]
    pvalues = [
        test.compute_pvalue(hypotheses[i], labels[i])
        for i in track_progress(range(len(names)), "Terms")
    ]
    sums = np.array(
        [
            responses.compute_sum_of_squares(
                orthonormalize_columns(X[:, reduced], X[:, added])[:, reduced.sum() :]
            )
            for added, reduced in masks
        ]
    )
    df, residual_df = np.array([added.sum() for added, _ in masks]), len(X) - X.shape[1]
    total, residual = responses.get_diagonal().sum(), compute_residual_sum_of_squares(responses, X)
    return AnovaTable(
        names,
        df,
        sums,
        sums / total,
        compute_f_statistics(sums, df, residual, residual_df, test.rounding_level),
        np.array(pvalues),
        residual_df,
        np.float64(residual),
        total,
        ss_type,
        test.flips.n_resamples,
    )


def compute_f_statistics(
    sums: Array, df: Array, residual: float, residual_df: int, rounding_level: float
) -> np.ndarray:
    """Return ratios of mean squares. An exact fit gives infinity, or 0 where a sum is 0."""
    if abs(residual) <= rounding_level:
        return np.where(sums > rounding_level, np.inf, 0)
    return sums / df / (residual / residual_df)
