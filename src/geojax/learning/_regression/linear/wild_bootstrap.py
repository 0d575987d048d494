"""Tests of linear hypotheses that hold their level under unequal spread and clustering.

The statistic is the hypothesis' sum of squares N over a robust estimate D of its expectation under
the null (see `sandwich`). A resample flips the signs of the reduced model's residuals, one sign
for each cluster, and refits. Both N and D are then quadratic forms in the signs.
"""

import dataclasses
import math

import numpy as np

from geojax._core.backend import Array
from geojax.learning._calibration import (
    MAX_BOUNDED_DEGREES_OF_FREEDOM,
    MAX_STRATUM_INDICATORS,
    MAX_UNESTIMABLE_SHARE,
)
from geojax.learning._regression.linear.design_matrix import ALIASING_TOLERANCE, normalize_columns
from geojax.learning._regression.linear.inner_products import (
    InnerProducts,
    SignFlips,
    center_within,
)
from geojax.learning._regression.linear.sandwich import Sandwich, split_clusters
from geojax.learning._regression.linear.small_sample import (
    compute_f_pvalue,
    estimate_dimension,
)
from geojax.learning._resampling.design import Design, as_design
from geojax.learning._resampling.pvalues import compute_pvalues

_KEY_DECIMALS = 9


@dataclasses.dataclass(frozen=True)
class _Statistic:
    """N and D, and the forms in `basis` by which they change under sign flips of `residuals`."""

    numerator: float
    denominator: float
    min_pvalue: float
    residuals: InnerProducts
    basis: np.ndarray
    numerator_form: np.ndarray
    denominator_form: np.ndarray


class WildBootstrap:
    """The tests of one design on one sample.

    A hypothesis is a set of columns in the design's span, given by its coefficients in `basis`.
    `hessian_traces` accounts for the estimated base point of tangent coordinates: see `tangent`.
    """

    def __init__(
        self,
        responses: InnerProducts,
        columns: np.ndarray,
        key: Array,
        n_resamples: int,
        *,
        clusters: np.ndarray | None = None,
        strata: np.ndarray | None = None,
        hessian_traces: np.ndarray | None = None,
    ) -> None:
        self.design = as_design(len(columns), clusters, strata, get_keys(responses, columns))
        self.rounding_level = responses.get_rounding_level()
        units, absorbed, indicators = _plan_strata(self.design)
        columns, self.column_scales = normalize_columns(columns)
        if (absorbed >= 0).any():
            responses, columns = responses.center_within(absorbed), center_within(columns, absorbed)
            hessian_traces = None  # the constant is no longer in the span of the basis
        self.basis = find_basis(np.hstack([indicators, columns]))
        self.columns, self.indicators = self.basis.T @ columns, self.basis.T @ indicators
        self.responses, self.hessian_traces = responses, hessian_traces
        self.products = responses.multiply(self.basis)
        self.residuals = responses.project_out(self.basis, self.products)
        self.batches = split_clusters(self.basis, units)
        self.flips = SignFlips(key, units, n_resamples)

    def find_nested_hypothesis(self, added: np.ndarray, reduced: np.ndarray, name: str) -> Array:
        """Return the hypothesis that the `added` columns add nothing to the `reduced` ones."""
        known = find_basis(np.hstack([self.indicators, self.columns[:, reduced]]))
        columns = self.columns[:, added]
        hypothesis = find_basis(columns - known @ (known.T @ columns))
        if not hypothesis.shape[1]:
            raise self._describe_aliasing(name)
        return hypothesis

    def find_contrast_hypothesis(self, contrast: np.ndarray, name: str) -> np.ndarray:
        """Return the hypothesis that one weighted sum of the columns' coefficients is zero."""
        target = np.concatenate([np.zeros(self.indicators.shape[1]), contrast / self.column_scales])
        system, target = np.hstack([self.indicators, self.columns]).T, target / abs(target).max()
        solution = np.linalg.lstsq(system, target)[0]
        if np.abs(system @ solution - target).max() > ALIASING_TOLERANCE**0.5:
            raise self._describe_aliasing(name)
        return (solution / np.linalg.norm(solution))[:, None]

    def _describe_aliasing(self, name: str) -> ValueError:
        if not self.design.has_strata:
            return ValueError(f"{name} is aliased with the other covariates. Remove one of them.")
        return ValueError(
            f"{name} does not vary within strata, given the other terms, so it cannot be tested "
            "within them. If the strata are subjects, pass them as clusters instead; otherwise "
            "leave this term out of the test."
        )

    def _build_statistic(self, hypothesis: np.ndarray, name: str) -> _Statistic:
        Q = self.basis
        if (traces := self.hessian_traces) is not None:
            hypothesis = hypothesis - np.outer(
                Q.sum(axis=0), traces @ Q @ hypothesis / traces.sum()
            )
        sandwich = Sandwich(self.batches, Q @ hypothesis)
        if sandwich.unestimable_share > MAX_UNESTIMABLE_SHARE:
            unit = "cluster" if self.design.has_clusters else "sample"
            raise ValueError(
                f"{name} cannot be tested: it rests on single {unit}s that the model fits exactly, "
                f"so its variance has no estimate. Merge or remove levels that have one {unit}, "
                "and leave the labels of clusters out of the formula."
            )
        # The unestimable part is taken to vary as much as the rest.
        inflation = 1 / (1 - sandwich.unestimable_share)
        numerator = self.responses.compute_sum_of_squares(
            Q @ hypothesis, self.products @ hypothesis
        )
        denominator = inflation * sandwich.compute_trace(self.residuals)
        if denominator < -self.rounding_level:
            raise ValueError(
                f"The residual variance for {name} is negative, since the distances are far from "
                "Euclidean. Pass their square roots with Precomputed()."
            )
        numerator, denominator = (x * (x > self.rounding_level) for x in (numerator, denominator))
        products = sandwich.multiply(Q)
        df = sandwich.compute_degrees_of_freedom(Q, products)
        # With H = Q Q', D is a form in (I - H) B (I - H). Sign flips leave the term B unchanged.
        inner = Q.T @ products
        scale = np.abs(inner).max()
        basis = np.hstack([Q, find_basis((products - Q @ inner) / scale, 1e-13)])
        padded = np.eye(basis.shape[1], len(inner))
        half = padded @ (inner @ padded.T / 2 - products.T @ basis)
        complement = np.linalg.svd(hypothesis)[0][:, hypothesis.shape[1] :]
        min_pvalue, q = 0.0, hypothesis.shape[1]
        if denominator:
            min_pvalue = self._compute_min_pvalue(numerator / denominator, sandwich, q, df)
        return _Statistic(
            numerator,
            denominator,
            min_pvalue,
            self.responses.project_out(Q @ complement, self.products @ complement),
            basis,
            padded @ hypothesis @ hypothesis.T @ padded.T,
            inflation * (half + half.T),
        )

    def _compute_min_pvalue(self, statistic: float, sandwich: Sandwich, q: int, df: float) -> float:
        """Return the bound of `small_sample`, rounded up to a multiple of 1 / (B + 1)."""
        if df > MAX_BOUNDED_DEGREES_OF_FREEDOM:
            return 0.0
        dimension = estimate_dimension(
            self.residuals, self.basis, sandwich, self.flips.units, np.asarray(self.design.order)
        )
        count = self.flips.n_resamples + 1
        return math.ceil(count * compute_f_pvalue(statistic, q, df, dimension)) / count

    def compute_pvalue(self, hypothesis: np.ndarray, name: str) -> float:
        """Return the p-value. A resample reaches N / D where ``D N* - N D* >= 0``: one form."""
        s = self._build_statistic(hypothesis, name)
        if not s.numerator:
            return 1.0
        total = s.numerator + s.denominator
        form = s.denominator / total * s.numerator_form - s.numerator / total * s.denominator_form
        excess = self.flips.compute_changes(s.residuals, s.basis, form)
        return max(float(compute_pvalues(0.0, excess, total)), s.min_pvalue)

    def resample(self, hypothesis: np.ndarray, name: str) -> tuple[float, np.ndarray, float]:
        """Return N / D, its resamples and the p-value, at twice the cost of `compute_pvalue`."""
        s = self._build_statistic(hypothesis, name)
        numerators, denominators = (
            observed + self.flips.compute_changes(s.residuals, s.basis, form)
            for observed, form in (
                (s.numerator, s.numerator_form),
                (s.denominator, s.denominator_form),
            )
        )
        total = s.numerator + s.denominator or 1.0
        excess = s.denominator / total * numerators - s.numerator / total * denominators
        pvalue = max(float(compute_pvalues(0.0, excess, total)), s.min_pvalue, not s.numerator)
        floor = total * np.finfo(float).eps
        null = np.maximum(numerators, 0) / np.maximum(denominators, floor)
        return s.numerator / max(s.denominator, floor), null, float(pvalue)


def find_basis(columns: np.ndarray, tolerance: float = ALIASING_TOLERANCE / 100) -> np.ndarray:
    """Return an orthonormal basis of the span of columns whose length is about 1 at most."""
    vectors, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, lengths > tolerance]


def get_keys(responses: InnerProducts, columns: np.ndarray) -> list[np.ndarray]:
    """Return sort keys that are equal for coordinates in any basis and for their distances."""
    lengths = responses.get_diagonal()
    scale = np.abs(lengths).max() or 1.0
    products = responses.multiply(lengths[:, None] / scale)[:, 0] / len(lengths)
    keys = [lengths / scale, products / scale, *normalize_columns(columns)[0].T]
    return [key.round(_KEY_DECIMALS) for key in keys]


def _plan_strata(design: Design) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's unit of resampling, its absorbed stratum or -1, and stratum indicators.

    Small strata are absorbed by centring, which keeps the memory linear in n. Their residuals are
    then dependent, so they share a sign. The other strata join the design as unit-length columns.
    """
    clusters, strata = np.asarray(design.clusters), np.asarray(design.strata)
    n = len(clusters)
    if not design.has_strata:
        return clusters, np.full(n, -1), np.zeros((n, 0))

    def find_range(values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.full(n, n), np.zeros(n, int)
        np.minimum.at(low, groups, values)
        np.maximum.at(high, groups, values)
        return low[groups], high[groups]

    sizes = np.bincount(strata)
    first_cluster, last_cluster = find_range(clusters, strata)
    is_crossed = np.bincount(strata, np.not_equal(*find_range(strata, clusters))) > 0
    is_small = sizes <= max(2, n / MAX_STRATUM_INDICATORS)
    is_absorbed = (first_cluster == last_cluster) | (is_small & ~is_crossed)[strata]
    kept = np.unique(strata[~is_absorbed])
    indicators = (strata[:, None] == kept) / np.sqrt(sizes[kept])
    units = np.where(is_absorbed, first_cluster, clusters)
    return units, np.where(is_absorbed, strata, -1), indicators


def resample_nested_test(
    responses: Array,
    reduced_design: Array,
    added_columns: Array,
    key: Array,
    n_resamples: int,
    *,
    clusters: Array = None,
    strata: Array = None,
    name: str = "x",
) -> tuple[float, np.ndarray, float]:
    """Test `added_columns`, shape (n, q), given `reduced_design`, which includes the intercept.

    `responses` has shape (n, d). Returns the robust pseudo-F, its resamples and the p-value.
    """
    columns = np.hstack([reduced_design, added_columns], dtype=float)
    responses = np.asarray(responses, float)
    products = InnerProducts.from_coordinates(responses - responses.mean(axis=0))
    test = WildBootstrap(products, columns, key, n_resamples, clusters=clusters, strata=strata)
    is_added = np.arange(columns.shape[1]) >= reduced_design.shape[1]
    return test.resample(test.find_nested_hypothesis(is_added, ~is_added, name), name)
