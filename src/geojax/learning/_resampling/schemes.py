"""Random draws for every resampling method.

A resample is identified by its index, so splitting `indices` into batches changes no draw. Draws
refer to rows as they were given, and follow the rows if those are reordered.
"""

from typing import Any, Literal

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_tracing, xp
from geojax._core.jobs import require_memory
from geojax._core.random import draw_bits, draw_integers, draw_uniform, fold_in, split_key
from geojax.learning._resampling.design import Design

Scheme = Literal["within", "between", "blocks"]

_WORD_BITS = 32
_MAX_PACKED_COUNT = 2**16  # a block, a random word and a position then fit 64 bits


def require_resample_memory(n_resamples: int, bytes_per_resample: float) -> None:
    """Refuse a number of resamples whose stored values cannot fit."""
    require_memory(
        n_resamples * bytes_per_resample, f"{n_resamples:,} resamples", "Lower n_resamples."
    )


def permute_within_blocks(keys: Array, blocks: Array) -> Array:
    """Draw one permutation per key, shape (len(keys), n), within runs of the sorted `blocks`."""
    n = len(blocks)
    bits = draw_bits(keys, (n,))
    if is_tracing() or n > _MAX_PACKED_COUNT:
        return xp.lexsort((bits, xp.broadcast_to(blocks, bits.shape))).astype(np.int32)
    # The same order from one vectorised sort, which is ten times faster.
    tags = _find_run_starts(blocks).astype(np.uint64) << 48 | np.arange(n, dtype=np.uint64)
    packed = np.asarray(bits, np.uint64) << 16 | tags
    packed.sort(axis=-1)
    return packed.astype(np.uint16).astype(np.int32)


def _find_run_starts(blocks: Array) -> Array:
    return xp.searchsorted(blocks, blocks)


def draw_permutations(
    key: Array, indices: Array, design: Design, scheme: Scheme = "blocks"
) -> Array:
    """Draw source rows, shape (len(indices), n): resample b of `values` is ``values[sources[b]]``.

    No row leaves its stratum. Without clusters every scheme permutes the rows freely otherwise.

    - "within" permutes the rows of each cluster, and so tests only effects within clusters.
    - "between" is for `values` that are constant within clusters. Each cluster takes the value of
      another of any size, so a row of the result is not itself a permutation.
    - "blocks" exchanges whole clusters of equal size, and permutes within them. Where few
      clusters share a size it has little power between clusters: use `draw_signs` then.
    """
    keys, order = fold_in(key, indices), xp.asarray(design.order)
    if not design.has_clusters:
        return order[permute_within_blocks(keys, design.cluster_strata)][:, design.clusters]
    if scheme == "between":
        donors = permute_within_blocks(keys, design.cluster_strata)
        return design.first_rows[donors][:, design.clusters]
    keys, starts = split_key(keys), xp.asarray(design.cluster_starts)
    clusters, strata = xp.take(design.clusters, order), xp.take(design.strata, order)
    changes = (clusters != xp.roll(clusters, 1)) | (strata != xp.roll(strata, 1))
    positions = permute_within_blocks(keys[:, 0], xp.cumsum(changes))
    if scheme == "blocks":
        donors = permute_within_blocks(keys[:, 1], design.cluster_types)
        positions = positions + (starts[donors] - starts)[:, clusters]
    return order[positions][:, xp.argsort(order)]


def draw_signs(key: Array, clusters: Array, n_resamples: int, dtype: Any) -> Array:
    """Draw +1 or -1, shape (len(clusters), n_resamples). Equal cluster numbers get equal rows.

    Pass ``design.clusters[rows]`` for any block of rows, or a range for the clusters themselves.
    """
    words = draw_bits(fold_in(key, clusters), (-(-n_resamples // _WORD_BITS),))
    octets = backend.bitcast(words, np.uint8).reshape(len(words), -1)
    bits = xp.unpackbits(octets, axis=1, count=n_resamples)
    return (1 - 2 * bits.astype(np.int8)).astype(dtype)


def draw_bootstrap_weights(key: Array, indices: Array, design: Design, dtype: Any) -> Array:
    """Draw how often each row occurs in a bootstrap sample, shape (len(indices), n).

    With clusters or strata, m - 1 of the m clusters in each stratum are drawn and their counts
    multiplied by m / (m - 1), which makes variances unbiased for small m (Rao and Wu, 1988). Rows
    of the result then have unequal sums. Check the design with `require_bootstrap_strata`.
    """
    keys, count = fold_in(key, indices), design.cluster_count
    if design.has_clusters or design.has_strata:
        starts = _find_run_starts(design.cluster_strata)
        sizes = xp.searchsorted(design.cluster_strata, design.cluster_strata, "right") - starts
        draws = starts + (draw_bits(keys, (count,)) % sizes.astype(np.uint32)).astype(np.int32)
        increments = xp.where(
            xp.arange(count) > starts, sizes / xp.maximum(sizes - 1, 1), sizes < 2
        )
    else:
        draws, increments = draw_integers(keys, (count,), count), xp.ones(count)
    flat = (draws + count * xp.arange(len(keys))[:, None]).ravel()
    counts = backend.add_at(
        xp.zeros(draws.size, dtype), flat, xp.tile(increments.astype(dtype), len(keys))
    )
    return counts.reshape(draws.shape)[:, design.clusters]


def require_bootstrap_strata(design: Design) -> None:
    """Refuse a stratum with one cluster, whose variance a bootstrap would take to be zero."""
    if design.has_strata and not is_tracing():
        _, first, sizes = np.unique(design.cluster_strata, return_index=True, return_counts=True)
        if sizes.min() < 2:
            unit = "cluster" if design.has_clusters else "row"
            raise ValueError(
                f"The stratum of sample {design.first_rows[first[sizes.argmin()]]} has one {unit}, "
                "and a bootstrap needs at least 2 in each. Merge it with a similar one in strata."
            )


def draw_local_bootstrap(key: Array, weights: Array, order: Array, n_resamples: int) -> Array:
    """Draw source rows, shape (n_resamples, n), those of column i from ``weights[:, i]``."""
    order = xp.asarray(order)
    cumulative = xp.cumsum(xp.asarray(weights)[order[:, None], order].T, axis=1)
    uniform = draw_uniform(key, (len(weights), n_resamples), np.float32).astype(weights.dtype)
    positions = backend.vmap(xp.searchsorted)(cumulative, (1 - uniform) * cumulative[:, -1:])
    return order[positions][xp.argsort(order)].T.astype(np.int32)
