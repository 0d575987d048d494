"""Two-block partial least squares, and a permutation test of its first pair of axes."""

from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, matmul, xp
from geojax._core.batching import choose_batch_size, map_batches
from geojax._core.inputs import as_count, require_common_length
from geojax._core.precision import precise
from geojax._core.random import as_key
from geojax._core.results import Result
from geojax._numerics.elementary import compute_norm, get_epsilon
from geojax._numerics.linalg.lapack import call_lapack
from geojax.learning._resampling.design import Design, as_design
from geojax.learning._resampling.order import get_sort_keys
from geojax.learning._resampling.pvalues import compute_pvalues
from geojax.learning._resampling.schemes import Scheme, draw_permutations, require_resample_memory
from geojax.morphometrics._inputs import as_concrete_floats, as_specimens
from geojax.morphometrics._procrustes import compute_tangent_coordinates

_RANK_TOLERANCE = 8  # in machine epsilons of the norm of a block


class TwoBlockPLS(Result):
    """Pairs of axes along which two blocks covary most; see `fit_two_block_pls`.

    The number of pairs, r, is the smaller of the two blocks' ranks.

    Attributes
    ----------
    singular_values : array, shape (r,)
        The covariance of each pair of scores (divided by n - 1), in descending order.
    squared_covariance_ratio : array, shape (r,)
        Each squared singular value's share of their sum.
    correlations : array, shape (r,)
        The correlation of each pair of scores.
    x_scores, y_scores : array, shape (n, r)
    x_weights, y_weights : array, shape (r, ...)
        Orthonormal axes, each with the shape of one sample of its block.
    x_mean, y_mean : array, with the shape of one sample
    statistic : float
        ``correlations[0]``; with `strata`, that of the blocks centred within each stratum.
    pvalue : float or None
        None if no `key` was given.
    null_distribution : array of shape (n_resamples,), or None

    Examples
    --------
    >>> pls = fit_two_block_pls([[0, 1], [1, 0], [2, 2], [3, 5]], [0, 1, 2, 4])
    >>> pls.x_scores.shape, round(float(pls.statistic), 3)
    ((4, 1), 0.958)
    """

    singular_values: Array
    squared_covariance_ratio: Array
    correlations: Array
    x_scores: Array
    y_scores: Array
    x_weights: Array
    y_weights: Array
    x_mean: Array
    y_mean: Array
    statistic: Array
    pvalue: Array | None = None
    null_distribution: Array | None = None

    def _summary(self) -> dict[str, Any]:
        tested = {} if self.pvalue is None else {"pvalue": self.pvalue}
        return {"statistic": self.statistic} | tested

    def _table(self) -> dict[str, Any]:
        names = ("singular_values", "squared_covariance_ratio", "correlations")
        return {name: getattr(self, name) for name in names}


@precise
def fit_two_block_pls(
    X: Any,
    Y: Any,
    *,
    key: Any = None,
    n_resamples: int = 999,
    clusters: Any = None,
    strata: Any = None,
) -> TwoBlockPLS:
    """Find the linear combinations of two blocks that covary most, and test their correlation.

    This is the singular value decomposition of the cross-covariance matrix. The correlation of
    the first scores is high by chance when the blocks have many columns: judge it by `pvalue`.

    Parameters
    ----------
    X, Y : array_like, shape (n,), (n, p), (n, k, 2) or (n, k, 3)
        A block of landmarks is superimposed on its own by `compute_procrustes_coordinates`; to
        keep an alignment, pass it flattened to (n, p). Columns are centred and not scaled, so
        standardise those that differ in their units.
    key : int or JAX random key, optional
        Runs the permutation test of independence between the blocks.
    n_resamples : int
    clusters : array_like, shape (n,), optional
        Labels of dependent rows. If one block is constant within clusters, its values are
        permuted between them. Otherwise clusters of equal size are exchanged, and the rows are
        permuted within each.
    strata : array_like, shape (n,), optional
        Labels that a permutation never crosses. The test is then of covariation within strata.

    Returns
    -------
    TwoBlockPLS

    Examples
    --------
    >>> from geojax.datasets import load_trilobites
    >>> heads = load_trilobites()
    >>> glabella, suture = heads.curves[:, :12], heads.curves[:, 12:32]
    >>> float(fit_two_block_pls(glabella, suture, key=0, n_resamples=99).pvalue)
    0.01
    """
    inputs = {"X": _as_block(X, "X"), "Y": _as_block(Y, "Y")}
    n = require_common_length(inputs, at_least=3)
    n_resamples = as_count(n_resamples, "n_resamples")
    if key is None and (clusters is not None or strata is not None):
        raise ValueError("clusters and strata apply to the permutation test. Pass key=0 to run it.")
    x, y = (_Block(values, name) for name, values in inputs.items())
    left, values, right = np.linalg.svd(x.coordinates.T @ y.coordinates, full_matrices=False)
    # The largest score of X is made positive, whatever the row order and the orientation.
    scores = x.coordinates @ left
    signs = np.sign(np.take_along_axis(scores, np.abs(scores).argmax(axis=0)[None], axis=0))
    left, right = left * signs, right.T * signs
    x_scores, y_scores = x.coordinates @ left, y.coordinates @ right
    correlations = values / compute_norm(x_scores.T) / compute_norm(y_scores.T)
    fields = {
        "singular_values": values * x.scale * y.scale / (n - 1),
        "squared_covariance_ratio": values**2 / (np.sum(values**2) or 1),
        "correlations": correlations,
        "x_scores": x_scores * x.scale,
        "y_scores": y_scores * y.scale,
        "x_weights": np.tensordot(left.T, x.axes, 1),
        "y_weights": np.tensordot(right.T, y.axes, 1),
        "x_mean": x.mean,
        "y_mean": y.mean,
        "statistic": correlations[0],
    }
    if key is not None:
        require_resample_memory(n_resamples, 32)
        sort_keys = get_sort_keys(*((None, values) for values in inputs.values()))
        design = as_design(n, clusters, strata, sort_keys)
        fields |= _run_permutation_test(x, y, design, as_key(key), n_resamples)
    dtype = np.result_type(*inputs.values())
    return TwoBlockPLS(**{name: np.asarray(x, dtype) for name, x in fields.items()})


def _as_block(values: Any, name: str) -> np.ndarray:
    array = as_concrete_floats(values, name)
    if array.ndim > 2:
        return as_specimens(array, name)
    return array[:, None] if array.ndim == 1 else array


class _Block:
    """A block as ``mean + scale * coordinates @ axes``, with full-rank `coordinates` of norm 1."""

    def __init__(self, values: np.ndarray, name: str) -> None:
        self.values, self.name = values, name
        data = compute_tangent_coordinates(values) if values.ndim == 3 else values.astype(float)
        self.mean = data.mean(axis=0)
        centered = (data - self.mean).reshape(len(data), -1)
        _, singular_values, axes = np.linalg.svd(centered, full_matrices=False)
        # Rounding in float32 input is kept as data, since a small column may be measured well.
        is_kept = singular_values > _RANK_TOLERANCE * get_epsilon(data) * compute_norm(data.ravel())
        if not is_kept.any():
            raise ValueError(f"{name} is the same in every sample, so it covaries with nothing.")
        self.scale = compute_norm(singular_values)
        self.coordinates = centered @ axes[is_kept].T / self.scale
        self.axes = axes[is_kept].reshape(-1, *self.mean.shape)


def _run_permutation_test(
    x: _Block, y: _Block, design: Design, key: Array, n_resamples: int
) -> dict[str, Array]:
    for block in (x, y):
        first_rows = np.unique(design.strata, return_index=True)[1]
        if (block.values == block.values[first_rows[design.strata]]).all():
            raise ValueError(
                f"{block.name} is constant within every stratum, so no permutation changes it. "
                "Omit strata, or pass coarser labels."
            )
    # The narrower block is permuted, unless only the other is constant within clusters.
    is_constant = {b.name: design.is_constant_within_clusters(b.values) for b in (x, y)}
    permuted, fixed = sorted((y, x), key=lambda b: (~is_constant[b.name], b.coordinates.shape[1]))
    scheme: Scheme = "between" if is_constant[permuted.name] else "blocks"
    strata = design.strata, np.bincount(design.strata)
    blocks = _center_within_strata(fixed.coordinates, *strata), permuted.coordinates

    def compute_null(indices: Array) -> Array:
        sources = draw_permutations(key, indices, design, scheme)
        return _compute_first_correlations(*blocks, sources, *strata)

    n, width = blocks[1].shape
    statistic = _compute_first_correlations(*blocks, np.arange(n)[None], *strata)[0]
    batch_size = choose_batch_size(n_resamples, 4 * n * width)
    null = map_batches(compute_null, np.arange(n_resamples), batch_size, "Permutations")
    pvalue = compute_pvalues(statistic, null)
    return {"statistic": statistic, "pvalue": pvalue, "null_distribution": null}


def _center_within_strata(values: Array, strata: Array, sizes: Array) -> Array:
    sums = backend.add_at(xp.zeros((len(sizes), values.shape[1]), values.dtype), strata, values)
    return values - (sums / sizes[:, None])[strata]


@backend.jit(compile_seconds=30)
def _compute_first_correlations(
    fixed: Array, permuted: Array, sources: Array, strata: Array, sizes: Array
) -> Array:
    """Return the correlation of the first scores for each row of `sources`, shape (batch, n)."""
    resamples = permuted[sources]
    products = matmul(fixed.T, resamples)
    right = call_lapack("eigh", matmul(products.mT, products))[1][..., -1:]
    first = matmul(fixed, matmul(products, right)[..., 0].T)
    second = _center_within_strata(matmul(resamples, right)[..., 0].T, strata, sizes)
    norms = compute_norm(first.T) * compute_norm(second.T)
    return xp.sum(first * second, axis=0) / xp.where(norms > 0, norms, 1)
