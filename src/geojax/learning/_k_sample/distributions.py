"""The energy test of equal distributions."""

import math
from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, einsum, matmul, xp
from geojax._core.batching import choose_batch_size, map_batches
from geojax._core.jobs import require_memory
from geojax._core.precision import precise
from geojax.geometry import MetricSpace
from geojax.learning._common.chordal import get_test_space
from geojax.learning._common.distances import build_distances
from geojax.learning._common.gower import center_squared_distances
from geojax.learning._k_sample.groups import GroupComparison, GroupedSample, as_grouped_sample
from geojax.learning._regression.linear.fit import require_variation
from geojax.learning._regression.linear.inner_products import InnerProducts
from geojax.learning._regression.linear.wild_bootstrap import get_keys
from geojax.learning._resampling.design import as_design
from geojax.learning._resampling.pvalues import compute_pvalues
from geojax.learning._resampling.schemes import draw_permutations, require_resample_memory


@precise
def compare_distributions(
    M: MetricSpace,
    X: Any,
    labels: Any,
    *,
    key: Any,
    n_resamples: int = 999,
    clusters: Any = None,
    strata: Any = None,
) -> GroupComparison:
    """Test whether groups differ in any way: in mean, in spread or in form.

    The statistic is the energy statistic of Székely and Rizzo. Labels are permuted, within any
    strata; clusters get random signs, which allows any cluster sizes. On a sphere, and in other
    spaces where the geodesic distance misses some differences, the p-value uses the chord.

    Parameters
    ----------
    M : MetricSpace
    X : array_like, shape (n, *M.shape)
    labels : array_like, shape (n,)
        Two or more groups, each of at least 2 samples or clusters.
    key : int or JAX key
    n_resamples : int
    clusters : array_like, shape (n,), optional
        Labels of dependent rows, such as subjects, which may have rows in several groups.
    strata : array_like, shape (n,), optional
        Labels of blocks or of matched pairs. Groups are compared only within them.

    Returns
    -------
    GroupComparison
        `statistic` is the sum, over pairs of groups of sizes m and n, of ``m n / (m + n)`` times
        their energy distance in `M`. `effect_size` is the share of the total distance that lies
        between groups.

    Examples
    --------
    >>> import numpy as np
    >>> from geojax.geometry import Euclidean
    >>> spread = np.repeat([3.0, 1.0], 50)
    >>> X = np.random.default_rng(0).normal(0, spread[:, None], (100, 2))
    >>> float(compare_distributions(Euclidean(2), X, spread, key=0).pvalue)
    0.001
    """
    sample = as_grouped_sample(M, X, labels, key, n_resamples, clusters, strata, min_size=2)
    n = len(sample.codes)
    require_memory(40 * n**2, f"The distances of {n:,} points", "Use a part of the sample.")
    embedding, unit = _embed_distances(M, sample.points, for_test=False)
    require_variation(embedding, sample.points, "X")
    sizes = np.bincount(sample.codes).astype(float)
    statistic = unit * _compute_energies(embedding.matrix, sample.codes[None], sizes)[0]
    effect_size = sample.compute_anova(embedding)[1]
    if get_test_space(M) != M:
        embedding = _embed_distances(M, sample.points, for_test=True)[0]
    if sample.clusters is None:
        pvalue = _permute_labels(sample, embedding, sizes)
    else:
        pvalue = sample.compute_pvalue(embedding)
    return GroupComparison("distributions", **sample.build_fields(statistic, pvalue, effect_size))


def _embed_distances(M: MetricSpace, X: Array, for_test: bool) -> tuple[InnerProducts, float]:
    """Return inner products whose squared distances are those of `X`, over the unit returned.

    The distributions are equal where the means in this embedding are.
    """
    distances = build_distances(M, X, for_test=for_test, stored=True)
    matrix = np.asarray(center_squared_distances(distances.data))
    return InnerProducts.from_matrix(matrix), float(distances.unit)


@backend.jit(compile_seconds=math.inf)
def _compute_energies(G: Array, codes: Array, sizes: Array) -> Array:
    """Return the statistic for each row of `codes`, shape (b, n), from centred inner products."""
    (count, n), k = codes.shape, len(sizes)
    indicators = (codes[:, None, :] == xp.arange(k - 1)[:, None]).astype(G.dtype)
    products = matmul(indicators.reshape(-1, n), G).reshape(count, k - 1, n)
    # The sum over the last group is minus that over the others.
    to_means = xp.concatenate([xp.eye(k - 1), -xp.ones((1, k - 1))]) / sizes[:, None]
    weights = 2 * sizes * sizes[:, None] / (sizes + sizes[:, None])
    form = matmul(to_means.T, xp.diag(weights.sum(axis=1)) - weights, to_means)
    return einsum("bij,ij->b", matmul(products, indicators.mT), form)


def _permute_labels(sample: GroupedSample, embedding: InnerProducts, sizes: np.ndarray) -> float:
    codes, n = sample.codes, len(sample.codes)
    design = as_design(n, None, sample.strata, get_keys(embedding, codes[:, None] + 1.0))
    strata = np.asarray(design.strata)
    if len(np.unique(strata * len(sizes) + codes)) == strata.max() + 1:
        raise ValueError(
            "labels does not vary within strata, so no permutation changes it. If the strata are "
            "subjects, pass them as clusters instead."
        )
    require_resample_memory(sample.n_resamples, 32)

    def compute_batch(indices: Array) -> Array:
        sources = draw_permutations(sample.key, indices, design)
        return _compute_energies(embedding.matrix, codes[sources], sizes)

    batch_size = choose_batch_size(sample.n_resamples, n * (len(sizes) - 1))
    null = map_batches(compute_batch, np.arange(sample.n_resamples), batch_size, "Permutations")
    observed = _compute_energies(embedding.matrix, codes[None], sizes)[0]
    return float(compute_pvalues(observed, null, embedding.get_diagonal().mean()))
