"""A fitted linear model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array
from geojax._core.inputs import as_count
from geojax._core.precision import precise
from geojax._core.random import as_key
from geojax._core.results import Result, static
from geojax.geometry import MetricSpace
from geojax.learning._regression.linear.anova import AnovaTable, build_anova_table
from geojax.learning._regression.linear.coding import Term
from geojax.learning._regression.linear.design_matrix import DesignMatrix
from geojax.learning._regression.linear.formula import Variables
from geojax.learning._regression.linear.inner_products import InnerProducts
from geojax.learning._regression.linear.pairs import (
    AdjustedMeans,
    PairComparisons,
    build_mean_rows,
    build_pair_comparisons,
    compute_row_weights,
)
from geojax.learning._regression.linear.wild_bootstrap import WildBootstrap

_compute_exponentials = backend.jit(lambda M, p, vectors: M.exp(p, vectors))


class LinearModel(Result):
    """A linear model of points on covariates; see `fit_linear_model`.

    A distance-based model has `gower_matrix`, and None for the attributes of the tangent space.

    Attributes
    ----------
    space : MetricSpace
    formula : str
    terms : tuple of str
        Main effects first, then interactions by order, each as they were written.
    column_names : tuple of str
    design_matrix : array, shape (n, p)
        With treatment contrasts, unless the formula states others.
    distance_based : bool
    n_samples, residual_df : int
    r_squared : float
        The share of the total sum of squares that the model explains.
    mean : array, shape space.shape
        The Fréchet mean, which is the base point of all tangent vectors.
    coefficients : array, shape (p, *space.shape)
        A tangent vector for each column, in float64. The intercept is relative to `mean`.
    residuals : array, shape (n, *space.shape)
        Tangent vectors; ``space.exp(mean, residuals)`` gives them as points.
    coordinates : array, shape (n, space.dim)
        The responses, in an orthonormal basis of the tangent space.
    distortion : float
        The root mean square of the relative error of distances in the tangent space.
    gower_matrix : array, shape (n, n)
        The doubly centred squared distances.

    Examples
    --------
    >>> from geojax.geometry import Euclidean
    >>> from geojax.learning import fit_linear_model
    >>> model = fit_linear_model(Euclidean(1), [0, 2, 3, 7], "x", {"x": [0, 1, 2, 3]})
    >>> model.column_names, model.coefficients.round(6).tolist()
    (('Intercept', 'x'), [[-3.3], [2.2]])
    >>> model.predict({"x": [10]}).round(6).tolist()
    [[21.7]]
    """

    space: MetricSpace = static()
    formula: str = static()
    terms: tuple[str, ...] = static()
    column_names: tuple[str, ...] = static()
    design_matrix: Array
    r_squared: Array
    variables: dict[str, Array]
    categories: tuple[tuple[str, tuple[Any, ...]], ...] = static()
    clusters: Array
    strata: Array
    mean: Array = None
    coefficients: Array = None
    residuals: Array = None
    coordinates: Array = None
    distortion: Array = None
    hessian_traces: Array = None
    gower_matrix: Array = None

    @property
    def distance_based(self) -> bool:
        """Whether the model partitions squared distances."""
        return self.gower_matrix is not None

    @property
    def n_samples(self) -> int:
        """The number of rows."""
        return len(self.design_matrix)

    @property
    def residual_df(self) -> int:
        """The number of rows less the number of columns."""
        return self.n_samples - len(self.column_names)

    @precise
    def compute_anova(
        self,
        *,
        key: Any,
        n_resamples: int = 999,
        ss_type: int = 2,
        terms: str | Sequence[str] | None = None,
    ) -> AnovaTable:
        """Partition the sum of squares, and test each term.

        A p-value comes from random signs on the residuals of the model without the term, with a
        statistic that is robust to unequal spread. It honours the model's clusters and strata.

        Parameters
        ----------
        key : int or JAX key
        n_resamples : int
            The smallest possible p-value is ``1 / (n_resamples + 1)``.
        ss_type : {1, 2, 3}
            A term is adjusted for the terms before it (1), for all that do not contain it (2), or
            for all others (3). Type III uses sum contrasts and centred covariates.
        terms : str or sequence of str, optional
            The rows to compute, by default all.

        Returns
        -------
        AnovaTable
        """
        if isinstance(ss_type, bool) or ss_type not in (1, 2, 3):
            raise ValueError(f"ss_type must be 1, 2 or 3, not {ss_type!r}.")
        design = self._build_design()
        selected = design.terms if terms is None else self._find_terms(design, terms)
        names = {term.name for term in selected}
        if not (indices := [i for i, term in enumerate(design.terms) if term.name in names]):
            raise ValueError("There is no term to test. Add one to the formula, or to terms.")
        test = self._build_test(design, key, n_resamples)
        return build_anova_table(design, self._get_responses(), test, indices, int(ss_type))

    @precise
    def compare_pairs(self, term: str, *, key: Any, n_resamples: int = 999) -> PairComparisons:
        """Compare the levels of a factor in pairs, with p-values adjusted for all the pairs.

        Parameters
        ----------
        term : str
            A factor, or an interaction of factors, compares adjusted means. An interaction with
            one covariate, such as ``"log(size):sex"``, compares slopes.
        key : int or JAX key
        n_resamples : int

        Returns
        -------
        PairComparisons
        """
        design = self._build_design()
        found, test = design.find_term(term, "term"), self._build_test(design, key, n_resamples)
        return build_pair_comparisons(design, self._get_responses(), test, found)

    @precise
    def compute_adjusted_means(self, term: str) -> AdjustedMeans:
        """Return the fitted point of each level of a term, with the other terms held fixed.

        Other covariates are at their means, and the levels of other factors have equal weights. A
        covariate of the term itself takes its smallest and its largest value.

        Parameters
        ----------
        term : str

        Returns
        -------
        AdjustedMeans
        """
        self._require_tangent_model("compute_adjusted_means")
        design = self._build_design()
        found = design.find_term(term, "term")
        labels, rows = build_mean_rows(design, found)
        vectors = np.tensordot(compute_row_weights(design, rows).T, self._get_logarithms(), 1)
        return AdjustedMeans(found.name, labels, self._map_to_points(vectors))

    @precise
    def predict(self, data: Any = None) -> Array:
        """Return the fitted points at new covariates.

        Parameters
        ----------
        data : data frame or dict, optional
            The columns that the formula uses; in a dict, a single value stands for every row.
            Transforms keep the constants of the fit. By default, the training data.

        Returns
        -------
        array, shape (m, *space.shape)
        """
        self._require_tangent_model("predict")
        rows = np.asarray(self.design_matrix)
        if data is not None:
            design = self._build_design()
            rows = design.build_rows(*design.evaluate_new_data(data), centered=False)
        return self._map_to_points(np.tensordot(rows, np.asarray(self.coefficients), 1))

    @precise
    def remove_effects(self, terms: str | Sequence[str]) -> Array:
        """Return the training points without the fitted effect of some terms.

        Each point moves to the mean of a covariate, or to the average level of a factor, and keeps
        its residual and the other effects. Interactions that contain a term are removed with it.

        Parameters
        ----------
        terms : str or sequence of str

        Returns
        -------
        array, shape (n, *space.shape)
        """
        self._require_tangent_model("remove_effects")
        design, logarithms = self._build_design(), self._get_logarithms()
        rows = design.build_effect_rows(self._find_terms(design, terms))
        weights = compute_row_weights(design, np.eye(rows.shape[1]))
        effects = np.tensordot(rows, np.tensordot(weights.T, logarithms, 1), 1)
        return self._map_to_points(logarithms - effects)

    def _build_design(self) -> DesignMatrix:
        variables = Variables(self.variables, dict(self.categories))
        design = DesignMatrix(self.formula, variables, self.n_samples)
        rows, stored = (
            design.build_rows(design.values, self.n_samples, centered=False),
            np.asarray(self.design_matrix),
        )
        if rows.shape != stored.shape or (abs(rows - stored) > 1e-8 * abs(stored).max(0)).any():
            raise RuntimeError(
                f"The formula {self.formula!r} no longer gives the design matrix of the fit. It "
                "may draw random numbers, or a transform has changed. Fit the model again."
            )
        return design

    def _find_terms(self, design: DesignMatrix, terms: str | Sequence[str]) -> list[Term]:
        names = terms if np.iterable(terms) and not isinstance(terms, str) else [terms]
        return [design.find_term(name, "terms") for name in names]

    def _get_responses(self) -> InnerProducts:
        if self.distance_based:
            return InnerProducts.from_matrix(np.asarray(self.gower_matrix))
        return InnerProducts.from_coordinates(np.asarray(self.coordinates))

    def _build_test(self, design: DesignMatrix, key: Any, n_resamples: int) -> WildBootstrap:
        return WildBootstrap(
            self._get_responses(),
            design.centered,
            as_key(key),
            as_count(n_resamples, "n_resamples"),
            clusters=self.clusters,
            strata=self.strata,
            hessian_traces=None if self.distance_based else np.asarray(self.hessian_traces),
        )

    def _require_tangent_model(self, method: str) -> None:
        if self.distance_based:
            raise TypeError(
                f"{method} returns points, which a distance-based model does not have. Fit the "
                "model on a Manifold, with distance_based=False."
            )

    def _get_logarithms(self) -> np.ndarray:
        fitted = np.tensordot(np.asarray(self.design_matrix), np.asarray(self.coefficients), 1)
        return fitted + np.asarray(self.residuals)

    def _map_to_points(self, vectors: np.ndarray) -> Array:
        points = _compute_exponentials(self.space, np.asarray(self.mean, float), vectors)
        return points.astype(self.mean.dtype)

    def _summary(self) -> dict[str, Any]:
        names = ["space", "formula", "n_samples", "residual_df", "r_squared"]
        names.append("distance_based" if self.distance_based else "distortion")
        return {name: getattr(self, name) for name in names}
