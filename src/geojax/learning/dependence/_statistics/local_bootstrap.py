"""The local bootstrap of Pan et al. (2017): redraw each x from the rows near it in z."""

import functools
from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, xp
from geojax._core.jobs import require_memory
from geojax.learning._common.distances import build_distances, split_into_tiles, sum_over_tile_pairs
from geojax.learning._resampling.schemes import draw_local_bootstrap
from geojax.learning._resampling.sums import sum_resampled_block
from geojax.learning.dependence._conditioning.data import ConditionalData
from geojax.learning.dependence._conditioning.kernel import compute_kernel_weights

_TILE_SIZE = 128


def compute_bootstrap_covariances(
    data: ConditionalData, key: Array, n_resamples: int, mesh: Any
) -> tuple[Array, Array]:
    """Return the plug-in covariance, averaged over the sample's locations and then at `data.at`.

    The shape is (1 + n_resamples, 1 + m), with the data in the first row. The second result is the
    unit of those values.
    """
    n, w = data.n, data.weights.values
    require_memory(
        8 * (n * (10 * n + 4 * n_resamples) + 6 * n_resamples * (1 + w.shape[1])),
        f"The local bootstrap of {n:,} rows with {n_resamples:,} resamples",
        "Use the default method, whose memory is linear in n, or lower n_resamples.",
    )
    x, y = (build_distances(*sample, stored=True) for sample in data.samples)
    W = compute_kernel_weights(data.centers, data.centers)[0].values
    draws = draw_local_bootstrap(key, W, data.order, n_resamples)
    sources = xp.vstack([np.arange(n, dtype=np.int32), draws])
    target, means = _build_targets(y.data, W, w)
    indices = split_into_tiles(n, _TILE_SIZE)
    term = functools.partial(_sum_block, x.data, y.data, target, w, means, sources, indices, mesh)
    return sum_over_tile_pairs(term, len(indices), "Resampling"), x.unit * y.unit


@backend.jit(compile_seconds=10)
def _build_targets(b: Array, W: Array, w: Array) -> tuple[Array, Array]:
    """Return the matrix whose inner product with any distances is their mean covariance with `b`.

    The second result double-centres `b` under each column of `w`.
    """

    def compute_offsets(weights: Array) -> Array:
        means = b @ weights
        return means - (weights * means).sum(axis=0) / 2

    cross = (W * compute_offsets(W)) @ W.T
    return (b * (W @ W.T) - cross - cross.T) / len(b), compute_offsets(w)


@backend.jit(static_argnums=7)
def _sum_block(
    a: Array,
    b: Array,
    target: Array,
    w: Array,
    means: Array,
    sources: Array,
    indices: Array,
    mesh: Any,
    pair: Array,
) -> Array:
    n, (i, j) = len(a), indices[pair]
    counts = (xp.where(pair[0] == pair[1], 1, 2) * ((i < n)[:, None] & (j < n))).astype(a.dtype)
    i, j = i % n, j % n
    centered = b[i[:, None], j] - means[i].T[:, :, None] - means[j].T[:, None]
    local = w[i].T[:, :, None] * w[j].T[:, None] * centered
    overall = [(1, counts * target[i[:, None], j])]
    return sum_resampled_block(a, (sources[:, i], sources[:, j]), overall, counts * local, mesh)
