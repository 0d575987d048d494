"""The test of conditional independence."""

from typing import Any

import numpy as np

from geojax._core.backend import Array, is_traced, xp
from geojax._core.inputs import as_count, as_option
from geojax._core.precision import precise
from geojax._core.random import as_key
from geojax._core.results import Result, static
from geojax.learning._resampling.pvalues import adjust_max_t, compute_pvalues
from geojax.learning._resampling.sharding import as_mesh
from geojax.learning.dependence._conditional_methods import choose_method, run_method
from geojax.learning.dependence._conditioning.data import ConditionalData
from geojax.learning.dependence._correlation import LocalCorrelation, build_curve

_METHODS = "auto", "residual", "permutation", "bootstrap"


class ConditionalTest(Result):
    """The result of `conditional_independence_test`.

    Attributes
    ----------
    statistic, pvalue : array, shape ()
        One test over all of z, the same whatever the locations.
    approximate_pvalue : array, shape ()
        An estimate of the p-value that is not limited by ``1 / (n_resamples + 1)``.
    effect_size : array, shape ()
        The bias-corrected squared correlation (RV coefficient) between features of what z leaves
        unexplained in x and in y. It is near 0, and may be negative, under the null. For two
        numbers with a linear relation it is a little below the squared partial correlation.
    null_distribution : array, shape (n_resamples,)
    curve : LocalCorrelation
        The strength of the dependence at each of the m locations.
    local_pvalues : array, shape (m,)
        One test per location. It is 1 where ``curve.supported`` is false.
    adjusted_pvalues : array, shape (m,)
        The same, holding the family-wise error rate over all the locations.
    method : {"residual", "permutation", "bootstrap"}
        The method that was used.
    rank : array, shape (), or None
        The larger of the numbers of features of x and of y. The bootstrap uses none.

    Examples
    --------
    >>> import numpy as np
    >>> x, noise, z = np.random.default_rng(0).normal(size=(3, 300))
    >>> test = conditional_independence_test(x, np.where(z > 0, x, noise), z, key=0, at=[-1, 1])
    >>> (test.adjusted_pvalues < 0.05).tolist()
    [False, True]
    """

    statistic: Array
    pvalue: Array
    null_distribution: Array
    curve: LocalCorrelation
    local_pvalues: Array
    adjusted_pvalues: Array
    method: str = static()
    approximate_pvalue: Array = None
    effect_size: Array = None
    rank: Array = None

    @property
    def bandwidth(self) -> Array:
        """The bandwidth of the curve and of the local tests."""
        return self.curve.bandwidth

    @property
    def n_resamples(self) -> int:
        """The size of the null distribution."""
        return self.null_distribution.shape[-1]

    def _summary(self) -> dict[str, Any]:
        names = "statistic", "pvalue", "approximate_pvalue", "effect_size", "method", "n_resamples"
        values = {name: getattr(self, name) for name in (*names, "bandwidth")}
        return {name: value for name, value in values.items() if value is not None}

    def _table(self) -> dict[str, Any]:
        if not self.local_pvalues.size:
            return {}
        tests = {"pvalue": self.local_pvalues, "adjusted_pvalue": self.adjusted_pvalues}
        return self.curve._build_table("corrected_correlation_squared") | tests


def compute_local_pvalues(scores: Array, supported: Array) -> tuple[Array, Array]:
    """Return the raw and the max-T p-values of (1 + resamples, m) scores; 1 without support."""
    scores = xp.where(supported, scores, -np.inf)
    pvalues = compute_pvalues(scores[0], scores[1:])
    return pvalues, adjust_max_t(scores[0], scores[1:].max(axis=1, initial=-np.inf), pvalues)


@precise
def conditional_independence_test(
    x: Any,
    y: Any,
    z: Any,
    *,
    key: Any,
    n_resamples: int = 999,
    method: str = "auto",
    clusters: Any = None,
    strata: Any = None,
    along: Any = None,
    at: Any = None,
    bandwidth: Any = None,
    kernel: str = "gaussian",
    basis_size: int | None = None,
    x_space: Any = None,
    y_space: Any = None,
    z_space: Any = None,
    mesh: Any = None,
) -> ConditionalTest:
    """Test whether `x` and `y` are independent once `z` is known, overall and along `z`.

    Parameters
    ----------
    x, y : array_like, shapes (n, *x_space.shape) and (n, *y_space.shape)
    z : array_like, data frame or dict of columns
        Numbers, categories, both, or points of `z_space`. Category codes may be numbers.
    key : int or JAX key
    n_resamples : int
        The smallest possible `pvalue` is ``1 / (n_resamples + 1)``.
    method : {"auto", "residual", "permutation", "bootstrap"}
        ``"residual"`` regresses `z` out of both variables and flips the signs of the residuals.
        It serves every design, in time and memory linear in n.

        ``"permutation"`` permutes rows that have equal `z`. It is exact, and refuses clusters and
        a `z` with few ties. The default uses it for up to 10,000 independent rows if `z` is only
        categories, and the residual method otherwise.

        ``"bootstrap"`` is the published local bootstrap, with the mean plug-in covariance over the
        sample's locations as its statistic, and Scott's bandwidth by default. It rejects true
        nulls far too often when `x` and `y` both follow `z` closely, and holds n × n matrices.
    clusters : array_like, shape (n,), optional
        Labels of rows that depend on each other, such as the visits of one subject. Without it,
        rows must be independent. At least 8 clusters are needed.
    strata : array_like, shape (n,), optional
        Labels, such as sites, to condition on as on a categorical column of `z`.
    along : str or int, optional
        The numeric column of `z` that the curve and the local tests follow.
    at, bandwidth, kernel : optional
        As in `local_distance_correlation`. ``at=()`` skips the work per location. They affect the
        global test only for the bootstrap.
    basis_size : int, optional
        The most regressors that the residual method adds, beyond indicators and linear terms. By
        default half the independent units up to 256, or an eighth of them up to 1,024 if more.
    x_space, y_space, z_space : MetricSpace, optional
        By default Euclidean for numbers, and Discrete for strings, booleans and categories.
    mesh : jax.sharding.Mesh, optional
        Devices to split the resamples across, or for the residual method the rows of a large
        sample. The result does not depend on it.

    Returns
    -------
    ConditionalTest

    Raises
    ------
    ValueError
        If `z` determines `x` or `y`, or `method` is not valid for the design. Under `jax.jit` and
        `jax.vmap`, where labels must be concrete, the first gives NaN instead.

    Examples
    --------
    >>> import numpy as np
    >>> e1, e2, z = np.random.default_rng(0).normal(size=(3, 200))
    >>> x, y = z + 0.3 * e1, z + 0.3 * e2
    >>> bool(conditional_independence_test(x, y, z, key=0).pvalue > 0.05)
    True
    >>> float(conditional_independence_test(x, y + 0.3 * e1, z, key=0).pvalue)
    0.001
    """
    method = as_option(method, "method", _METHODS)
    key, n_resamples, mesh = as_key(key), as_count(n_resamples, "n_resamples"), as_mesh(mesh)
    if basis_size is not None:
        basis_size = as_count(basis_size, "basis_size", at_least=0)
    is_bootstrap = method == "bootstrap"
    data = ConditionalData(
        (x, y, z),
        (x_space, y_space, z_space),
        at,
        "scott" if is_bootstrap and bandwidth is None else bandwidth,
        kernel,
        along=along,
        clusters=clusters,
        strata=strata,
        product_kernel=is_bootstrap,
        basis_size=basis_size,
        mesh=mesh,
    )
    method = choose_method(method, data)
    outcome = run_method(method, data, key, n_resamples)
    local, adjusted = compute_local_pvalues(outcome.local_scores, data.weights.supported)
    fields = {
        "statistic": outcome.scores[0],
        "pvalue": outcome.pvalue,
        "approximate_pvalue": outcome.approximate_pvalue,
        "effect_size": outcome.effect_size,
        "null_distribution": outcome.scores[1:],
        "local_pvalues": local,
        "adjusted_pvalues": adjusted,
    }
    if is_traced(outcome.pvalue):
        is_invalid = xp.isnan(outcome.pvalue)
        fields = {name: xp.where(is_invalid, np.nan, value) for name, value in fields.items()}
    fields = {name: value.astype(data.dtype) for name, value in fields.items()}
    return ConditionalTest(**fields, curve=build_curve(data), method=method, rank=outcome.rank)
