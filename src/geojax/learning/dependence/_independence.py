"""The test of independence."""

from typing import Any

import numpy as np

from geojax._core.backend import Array, is_traced, is_tracing, xp
from geojax._core.inputs import as_count, require_common_length
from geojax._core.precision import precise
from geojax._core.random import as_key
from geojax._core.results import Result, static
from geojax.geometry import Discrete, Precomputed
from geojax.geometry._internal import as_sample
from geojax.learning import _calibration as calibration
from geojax.learning._common.distances import build_distances, get_result_dtype
from geojax.learning._resampling.design import Design, as_design
from geojax.learning._resampling.order import compute_canonical_order, get_sort_keys
from geojax.learning._resampling.pvalues import compute_pvalues
from geojax.learning._resampling.schemes import require_resample_memory
from geojax.learning._resampling.sharding import as_mesh
from geojax.learning._resampling.sums import compute_signed_root
from geojax.learning.dependence._conditional import conditional_independence_test
from geojax.learning.dependence._conditioning.data import MIN_SAMPLE_COUNT
from geojax.learning.dependence._statistics.marginal import DensePair, LowRankPair


class IndependenceTest(Result):
    """The result of `independence_test`.

    Attributes
    ----------
    effect_size : array, shape ()
        The bias-corrected squared distance correlation: about 0 under independence, and at most 1.
    pvalue : array, shape ()
    approximate_pvalue : array, shape ()
        Equal to `pvalue` unless that rests on few resamples. It is then estimated from the tail of
        the null distribution, and can be below ``1 / (n_resamples + 1)``.
    statistic : array, shape ()
        For permutations, the plug-in distance correlation (of cluster means, with clusters), with
        the sign of the covariance. It is well above 0 under independence, so it is no effect size.
    null_distribution : array, shape (n_resamples,)
    n_resamples : int
    method : str
        ``"permutation"``, or ``"residual"`` if both variables vary within clusters.
    rank : array of int, shape (), or None
        The larger number of features of x and y above 2,048 rows; None where all pairs are used.

    Examples
    --------
    >>> test = independence_test(range(25), range(25), key=0, n_resamples=99)
    >>> round(float(test.effect_size), 6), float(test.pvalue)
    (1.0, 0.01)
    """

    statistic: Array
    pvalue: Array
    null_distribution: Array
    effect_size: Array = None
    approximate_pvalue: Array = None
    rank: Array = None
    method: str = static(default="permutation")

    @property
    def n_resamples(self) -> int:
        """The number of resamples."""
        return self.null_distribution.shape[-1]

    def _summary(self) -> dict[str, Any]:
        first = "statistic" if self.effect_size is None else "effect_size"
        names = (first, "pvalue", "approximate_pvalue", "n_resamples", "method", "rank")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def to_frame(self, backend: str = "pandas") -> Any:
        """Return the printed fields and `statistic` as one row of a data frame of `backend`."""
        import narwhals

        frame = narwhals.from_native(super().to_frame(backend))
        statistic = narwhals.new_series("statistic", [self.statistic.tolist()], backend=backend)  # type: ignore[arg-type]
        return frame.with_columns(statistic).to_native()


@precise
def independence_test(
    x: Any,
    y: Any,
    *,
    key: Any,
    n_resamples: int = 999,
    clusters: Any = None,
    strata: Any = None,
    x_space: Any = None,
    y_space: Any = None,
    mesh: Any = None,
) -> IndependenceTest:
    """Test whether `x` and `y` are independent, by permuting rows.

    On spheres, tori, shapes, subspaces and rotations the test uses the chordal distance, since the
    geodesic one cannot detect some kinds of dependence. Above 2,048 rows, time and memory are
    linear in n. Without `clusters` it works under `jax.jit` and `jax.vmap`.

    Parameters
    ----------
    x, y : array_like, shapes (n, *x_space.shape) and (n, *y_space.shape)
    key : int or JAX key
    n_resamples : int
        The smallest possible p-value is ``1 / (n_resamples + 1)``.
    clusters : array_like, shape (n,), optional
        Labels of dependent rows, such as subjects; at least 8, of any sizes. A variable that is
        constant within clusters is permuted between them. If both vary within clusters, the
        residual method of `conditional_independence_test` flips the signs of whole clusters.
    strata : array_like, shape (n,), optional
        Labels, such as sites, that no permutation crosses. The test is then of independence within
        strata, and each stratum's mean is removed.
    x_space, y_space : MetricSpace, optional
        By default Euclidean for numbers, and Discrete for strings, booleans and categories.
    mesh : jax.sharding.Mesh, optional
        Devices to split the work across. The result does not depend on it.

    Returns
    -------
    IndependenceTest

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(-1, 1, 60)
    >>> float(independence_test(x, x**2, key=0).pvalue)
    0.001
    """
    key, n_resamples, mesh = as_key(key), as_count(n_resamples, "n_resamples"), as_mesh(mesh)
    samples = as_sample(x, "x", x_space, "x_space"), as_sample(y, "y", y_space, "y_space")
    (x_space, x), (y_space, y) = samples
    n = require_common_length({"x": x, "y": y}, at_least=MIN_SAMPLE_COUNT)
    require_resample_memory(n_resamples, 64)
    sort_keys = get_sort_keys(*samples[::-1])
    design = as_design(n, clusters, strata, sort_keys)
    if design.has_clusters and design.cluster_count == n:  # every row is independent after all
        design = as_design(n, None, strata, sort_keys)
    if design.has_clusters and is_tracing():
        raise TypeError(
            "With clusters, independence_test chooses its method from concrete arrays and cannot "
            "run under jax.jit or jax.vmap. Call it outside them."
        )
    _require_variation_within_strata(samples, design)
    is_constant = [
        not design.has_clusters or _is_constant_within(sample, design.clusters)
        for sample in samples
    ]
    pair = _build_pair(samples if is_constant[0] else samples[::-1], design, mesh)
    if any(is_constant):
        squares = pair.permute(key, n_resamples, mesh)
        pvalue = compute_pvalues(squares[0], squares[1:], abs(squares).max())
        approximate = pair.approximate_pvalue(key, squares, pvalue)
        roots, method = compute_signed_root(squares), "permutation"
        values = [roots[0], pvalue, roots[1:], approximate]
    else:
        options = {"key": key, "n_resamples": n_resamples, "clusters": clusters, "mesh": mesh}
        spaces = {"x_space": x_space, "y_space": y_space, "z_space": Discrete()}
        method = "residual"
        test = conditional_independence_test(
            x, y, design.strata, at=(), method=method, **options, **spaces
        )
        values = [test.statistic, test.pvalue, test.null_distribution, test.approximate_pvalue]
    values.insert(3, pair.estimate_effect_size())
    dtype = get_result_dtype(x, y)
    fields: Any = [xp.asarray(value, dtype) for value in values] + [pair.rank, method]
    return IndependenceTest(*fields)


def _build_pair(samples: Any, design: Design, mesh: Any) -> DensePair | LowRankPair:
    if len(design.order) <= calibration.MAX_DENSE_TEST_SIZE:
        return DensePair([build_distances(*sample, for_test=True) for sample in samples], design)
    distances = [build_distances(*sample, for_test=True, stored=False) for sample in samples]
    orders = [compute_canonical_order([], get_sort_keys(sample)) for sample in samples]
    return LowRankPair(distances, orders, design, mesh)


def _is_constant_within(sample: tuple[Any, Array], groups: Array) -> bool:
    space, X = sample[0], np.asarray(sample[1])
    _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
    if isinstance(space, Precomputed):
        return not X[np.arange(len(X)), first[codes]].any()
    return bool((X[first[codes]] == X).all())


def _require_variation_within_strata(samples: Any, design: Design) -> None:
    if not design.has_strata or is_traced(design.strata):
        return
    for name, sample in zip("xy", samples, strict=True):
        if not is_traced(sample[1]) and _is_constant_within(sample, design.strata):
            raise ValueError(
                f"{name} is constant within each of the strata, so no permutation changes it and "
                "this design cannot be tested. If the rows of a stratum are repeats of one "
                "subject, pass those labels as clusters."
            )
