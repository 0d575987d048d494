"""Screening many features against one variable."""

from typing import Any

import numpy as np

from geojax._core.backend import Array, is_tracing
from geojax._core.inputs import as_count, as_labels, as_option, require_common_length
from geojax._core.jobs import require_memory
from geojax._core.precision import precise
from geojax._core.random import as_key
from geojax._core.results import Result, static
from geojax.geometry._internal import as_sample
from geojax.learning._calibration import MAX_DENSE_SCREENING_SIZE
from geojax.learning._common.distances import get_result_dtype
from geojax.learning._resampling.pvalues import adjust_max_t, compute_pvalues
from geojax.learning._resampling.schemes import require_resample_memory
from geojax.learning._resampling.sharding import as_mesh
from geojax.learning.dependence._conditioning.covariates import as_covariates
from geojax.learning.dependence._statistics.enhancement import as_edges, enhance_scores
from geojax.learning.dependence._statistics.feature_large_sample import (
    adjust_holm,
    run_single_tests,
)
from geojax.learning.dependence._statistics.feature_response import build_response
from geojax.learning.dependence._statistics.feature_tests import run_feature_tests
from geojax.learning.dependence._statistics.features import as_features

_MIN_SAMPLE_COUNT = 4
_MATRIX_COPIES = 20  # of n × n float64, at the peak
_FRAME_NAMES = {
    "names": "feature",
    "statistics": "statistic",
    "pvalues": "pvalue",
    "adjusted_pvalues": "adjusted_pvalue",
    "approximate_pvalues": "approximate_pvalue",
    "fdr_pvalues": "fdr_pvalue",
    "effect_sizes": "effect_size",
    "directions": "direction",
}


class Screening(Result):
    """The result of `screen_features`. It prints the smallest p-values first.

    Attributes
    ----------
    pvalues : array, shape (n_features,)
        Unadjusted, and at least ``1 / (n_resamples + 1)``.
    adjusted_pvalues : array, shape (n_features,)
        These control the family-wise error rate, by the largest standardised statistic of each
        resample or, with `adjacency`, its largest enhanced score. Above 4,000 rows without
        `adjacency`, by Holm's correction of `approximate_pvalues`.
    approximate_pvalues : array, shape (n_features,)
        Unadjusted, and not limited by `n_resamples`. Small ones are counted on up to two million
        further resamples; below 1e-5 they are extrapolated, and give an order of magnitude.
    effect_sizes : array, shape (n_features,)
        The bias-corrected distance correlation, of the residuals if there are covariates. It is a
        signed root: a negative value means no dependence, not a negative slope.
    statistics : array, shape (n_features,)
        The plug-in distance correlation without z and strata, and otherwise `effect_sizes`.
    slopes : array, shape (n_features, ...), or None
        Each feature's least-squares change per unit of y, adjusted for z; for SPD matrices, that of
        the matrix logarithm. Two labels count as 0 and 1 in sorted order, and a feature with more
        has 0. None unless y is a number or has two labels, and for other curved spaces.
    directions : array, shape (n_features,), or None
        The sign of each slope; for SPD matrices, that of the log determinant. None for vectors.
    enhanced_scores : array, shape (n_features,), or None
        With `adjacency`, the threshold-free cluster enhancement.
    names : tuple of str, or None
    method : {"permutation", "residual"}
    n_features : int

    Examples
    --------
    >>> import numpy as np
    >>> y = np.arange(40)
    >>> screen = screen_features({"constant": 0 * y, "opposite": -y}, y, key=0)
    >>> screen.to_frame()[["feature", "adjusted_pvalue", "direction"]]
        feature  adjusted_pvalue  direction
    0  constant            1.000        0.0
    1  opposite            0.001       -1.0
    """

    statistics: Array
    pvalues: Array
    adjusted_pvalues: Array
    names: tuple[str, ...] | None = static()
    approximate_pvalues: Array | None = None
    effect_sizes: Array | None = None
    slopes: Array | None = None
    directions: Array | None = None
    enhanced_scores: Array | None = None
    method: str = static(default="permutation")

    @property
    def n_features(self) -> int:
        """The number of features."""
        return len(self.pvalues)

    def fdr_pvalues(self, method: str = "bh") -> np.ndarray:
        """Adjust `approximate_pvalues` to control the false discovery rate; shape (n_features,).

        Parameters
        ----------
        method : {"bh", "by"}
            Benjamini-Hochberg, or Benjamini-Yekutieli, which is valid under any dependence
            between features.
        """
        pvalues, ranks = self._get_finest_pvalues(), np.arange(self.n_features, 0, -1)
        is_by = as_option(str(method).lower(), "method", ("bh", "by")) == "by"
        order = np.argsort(-pvalues)
        scaled = pvalues[order] * len(ranks) / ranks * ((1 / ranks).sum() if is_by else 1)
        return np.minimum.accumulate(scaled.clip(max=1))[np.argsort(order)]

    def _get_finest_pvalues(self) -> np.ndarray:
        is_missing = self.approximate_pvalues is None
        return np.asarray(self.pvalues if is_missing else self.approximate_pvalues, float)

    def _summary(self) -> dict[str, Any]:
        return {"n_features": self.n_features, "method": self.method}

    def to_frame(self, backend: str = "pandas") -> Any:
        """Return one row per feature, in their given order, with `fdr_pvalues` as ``fdr_pvalue``.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}
            The library that makes the frame; it must be installed.
        """
        import narwhals

        columns = self._get_columns()
        frame = {_FRAME_NAMES[name]: values for name, values in columns.items()}
        return narwhals.from_dict(frame, backend=backend).to_native()  # type: ignore[arg-type]

    def _get_columns(self) -> dict[str, Any]:
        columns = {name: getattr(self, name) for name in _FRAME_NAMES}
        columns["names"] = self.names or np.arange(self.n_features)
        columns["fdr_pvalues"] = self.fdr_pvalues()
        return {name: np.asarray(values) for name, values in columns.items() if values is not None}

    def _table(self) -> dict[str, Any]:
        columns = self._get_columns()
        size = "statistics" if self.effect_sizes is None else "effect_sizes"
        order = np.lexsort((-columns[size], self._get_finest_pvalues(), columns["pvalues"]))
        shown = "names", size, "directions", "pvalues", "adjusted_pvalues", "fdr_pvalues"
        return {name: columns[name][order] for name in shown if name in columns}


@precise
def screen_features(
    features: Any,
    y: Any,
    z: Any = None,
    *,
    key: Any,
    n_resamples: int = 999,
    clusters: Any = None,
    strata: Any = None,
    adjacency: Any = None,
    names: Any = None,
    feature_space: Any = None,
    y_space: Any = None,
    z_space: Any = None,
    mesh: Any = None,
) -> Screening:
    """Test each of many features against `y`, with or without covariates, on shared resamples.

    Without clusters or numeric covariates, y is permuted within categories and the tests are exact.
    Otherwise z is regressed out and residuals change sign, as in `conditional_independence_test`.

    Above 4,000 rows, unless `adjacency` is given, memory is linear in n: each feature gets the
    p-values and effect size of `independence_test` or, with z, `conditional_independence_test`.

    Parameters
    ----------
    features : array_like, shape (n, n_features, *feature_space.shape), data frame or dict
        A memory-mapped array, or the result of `geojax.io.read_tensor_images`, is read in blocks.
        Columns may mix numbers and categories.
    y : array_like, shape (n, *y_space.shape)
    z : array_like, data frame or dict of columns, optional
        As in `conditional_independence_test`.
    key : int or JAX key
    n_resamples : int
        The smallest possible adjusted p-value is ``1 / (n_resamples + 1)``.
    clusters : array_like, shape (n,), optional
        Labels of dependent rows, such as the subject of repeated scans.
    strata : array_like, shape (n,), optional
        Labels of blocks, such as sites or matched sets, within which rows are compared.
    adjacency : array_like or sparse matrix, optional
        Applies threshold-free cluster enhancement to the adjusted p-values. Either a matrix of
        shape (n_features, n_features) that is nonzero for neighbours, or a mask of any dimension
        whose nonzero entries are the features in the order of ``volume[mask]``; voxels that share
        a face are then neighbours.
    names : sequence of str, optional
        One per feature. By default the columns of a data frame or dict.
    feature_space, y_space, z_space : MetricSpace, optional
        By default Euclidean for numbers, and Discrete for strings, booleans and categories.
    mesh : jax.sharding.Mesh, optional
        Devices to split the features across. The result does not depend on it.

    Returns
    -------
    Screening

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> age = rng.uniform(50, 90, 150)
    >>> features = 0.1 * age[:, None] + rng.normal(size=(150, 20))
    >>> y = features[:, 3] + rng.normal(size=150)
    >>> np.flatnonzero(screen_features(features, y, age, key=0).adjusted_pvalues < 0.05)
    array([3])
    """
    if is_tracing():
        raise TypeError("screen_features reads its features in blocks, so call it outside jit.")
    key, n_resamples, mesh = as_key(key), as_count(n_resamples, "n_resamples"), as_mesh(mesh)
    groups, columns = as_features(features, feature_space)
    y_space, y = as_sample(y, "y", y_space, "y_space")
    covariates = None if z is None else as_covariates(z, z_space)
    arrays = {"features": groups[0].array, "y": y} | (
        {} if covariates is None else {"z": covariates.strata}
    )
    n = require_common_length(arrays, at_least=_MIN_SAMPLE_COUNT)
    count = sum(len(group.indices) for group in groups)
    names = columns if names is None else _as_names(names, count)
    edges = None if adjacency is None else as_edges(adjacency, count, names)
    require_resample_memory(n_resamples, 256 + (0 if edges is None else 4 * count))
    dtype = get_result_dtype(y, *(group.read_checked(slice(1)) for group in groups))

    is_dense = n <= MAX_DENSE_SCREENING_SIZE or edges is not None
    all_scores = None if edges is None else np.empty((1 + n_resamples, count), np.float32)
    if is_dense:
        require_memory(
            8 * _MATRIX_COPIES * n * n,
            f"Screening {n:,} samples",
            f"Memory is linear in n above {MAX_DENSE_SCREENING_SIZE:,} samples without adjacency.",
        )
        response = build_response(
            key, groups, (y_space, y), covariates, clusters, strata, n_resamples
        )
        outputs = [run_feature_tests(group, response, mesh, all_scores) for group in groups]
        parts, method = [part for part, _ in outputs], response.null.method
    else:
        options = {"key": key, "n_resamples": n_resamples, "mesh": mesh}
        options |= {"clusters": clusters, "strata": strata}
        z_options = {"z": z, "z_space": z_space}
        parts, method = run_single_tests(groups, (y_space, y), covariates, z_options, options)
    positions = np.argsort(np.concatenate([group.indices for group in groups]))

    def gather_field(name: str) -> Any:
        values = [getattr(part, name) for part in parts]
        is_uniform = len({np.shape(value)[1:] for value in values}) == 1
        is_defined = is_uniform and all(value is not None for value in values)
        return np.concatenate(values)[positions] if is_defined else None

    pvalues, enhanced, slopes = gather_field("pvalues"), None, gather_field("slopes")
    if not is_dense:
        adjusted = np.maximum(adjust_holm(gather_field("approximate_pvalues")), pvalues)
    elif edges is None or all_scores is None:
        null_maxima = np.max([maxima for _, maxima in outputs], axis=0)
        adjusted = adjust_max_t(gather_field("scores"), null_maxima, pvalues)
    else:
        enhanced, null_maxima = enhance_scores(all_scores, edges)
        adjusted = compute_pvalues(enhanced, null_maxima)
    squares = gather_field("correlations").T.clip(-1, 1)
    plug_in, effect_sizes = np.sign(squares) * np.sqrt(abs(squares))
    fields = {
        "statistics": plug_in if z is None and strata is None else effect_sizes,
        "pvalues": pvalues,
        "adjusted_pvalues": adjusted,
        "approximate_pvalues": gather_field("approximate_pvalues"),
        "effect_sizes": effect_sizes,
        "slopes": slopes,
        "directions": _compute_directions(slopes),
        "enhanced_scores": enhanced,
    }
    fields = {name: value.astype(dtype) for name, value in fields.items() if value is not None}
    return Screening(**fields, names=names, method=method)


def _as_names(names: Any, count: int) -> tuple[str, ...]:
    labels = as_labels(names, "names")
    if labels.shape != (count,):
        raise ValueError(f"names has shape {labels.shape}. Pass one for each of {count} features.")
    return tuple(map(str, labels.tolist()))


def _compute_directions(slopes: Array | None) -> Array | None:
    if slopes is None or slopes.ndim == 2:
        return None
    return np.sign(slopes if slopes.ndim == 1 else np.trace(slopes, axis1=1, axis2=2))
