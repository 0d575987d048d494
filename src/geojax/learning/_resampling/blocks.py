"""Permutation sums for two variables whose rows are in the same order, sorted by stratum.

Rows are dealt at random into K blocks of equal composition, and a resample permutes the blocks.
Those permutations form a group, so the test is exact. The products of all pairs of blocks are one
matrix product, after which a resample costs K² operations whatever the number of rows. Where no
such blocks exist, or the resamples would exhaust their diversity, rows are permuted one by one.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, convert_if_concrete, is_traced, xp
from geojax._core.batching import choose_batch_size, map_batches, map_chunks
from geojax._core.random import fold_in
from geojax.learning._calibration import (
    BLOCK_COUNTS,
    MAX_BLOCK_RESAMPLES,
    MAX_FIXED_SHARE,
    MIN_BLOCKED_ROW_COUNT,
)
from geojax.learning._resampling.schemes import permute_within_blocks
from geojax.learning._resampling.sharding import map_across_devices
from geojax.learning._resampling.sums import sum_resampled_matrix

_CHUNK_ELEMENTS = 2**17
_SOURCE_ELEMENTS = 2**22


class _Blocks(NamedTuple):
    rows: Array  # (K, rows per block); each column lies in one stratum
    fixed_rows: Array
    sources: Array  # (1 + resamples, K); the first is the identity


def _draw_sources(key: Array, strata: Array, indices: Array) -> Array:
    """Draw permutations within sorted `strata`; that of index 0 is the identity."""
    sources = permute_within_blocks(fold_in(key, indices), strata)
    return xp.where(indices[:, None] == 0, xp.arange(len(strata), dtype=np.int32), sources)


def _draw_blocks(key: Array, strata: Array | None, n: int, n_resamples: int) -> _Blocks | None:
    if is_traced(strata) or n < MIN_BLOCKED_ROW_COUNT or n_resamples > MAX_BLOCK_RESAMPLES:
        return None
    strata = np.zeros(n, np.int32) if strata is None else strata
    _, starts, sizes = np.unique(strata, return_index=True, return_counts=True)
    counts = [k for k in BLOCK_COUNTS if (sizes % k).sum() <= MAX_FIXED_SHARE * n]
    if not counts:
        return None
    count = min(counts, key=lambda k: (sizes % k).sum() * len(BLOCK_COUNTS) ** 2 // n)
    is_fixed = np.arange(n) < np.repeat(starts + sizes % count, sizes)
    order = _draw_sources(key, strata, np.array([MAX_BLOCK_RESAMPLES + 1]))[0]
    sources = _draw_sources(key, np.zeros(count, np.int32), np.arange(n_resamples + 1))
    return _Blocks(order[~is_fixed].reshape(-1, count).T, order[is_fixed], sources)


def _map_resamples(function: Any, key: Array, strata: Any, n: int, n_resamples: int) -> Array:
    """Apply `function` to batches of permutations of single rows."""
    strata = np.zeros(n, np.int32) if strata is None else strata
    batch_count = -(-(n_resamples + 1) * n // _SOURCE_ELEMENTS)
    return map_batches(
        lambda indices: function(_draw_sources(key, strata, indices)),
        np.arange(n_resamples + 1, dtype=np.int32),
        -(-(n_resamples + 1) // batch_count),
        "Resampling",
    )


def sum_permuted_matrices(
    key: Array, a: Array, b: Array, strata: Array | None, n_resamples: int, mesh: Any
) -> Array:
    """Return ``sum(a * b[p][:, p])`` for symmetric matrices: the identity, then each resample p."""
    blocks = _draw_blocks(key, strata, len(a), n_resamples)
    if blocks is not None:
        return convert_if_concrete(_sum_matrix_blocks(a, b, blocks, mesh))

    def sum_batch(sources: Array) -> Array:
        return sum_resampled_matrix(b, a[None], sources, mesh)[:, 0]

    return _map_resamples(sum_batch, key, strata, len(a), n_resamples)


@backend.jit(static_argnums=3, compile_seconds=10)
def _sum_matrix_blocks(a: Array, b: Array, blocks: _Blocks, mesh: Any) -> Array:
    (count, size), rows, fixed = blocks.rows.shape, blocks.rows.ravel(), blocks.fixed_rows
    first, second = np.triu_indices(count)

    def split(M: Array) -> tuple[Array, Array, Array]:
        moving = xp.take(M, rows, axis=0)
        pairs = xp.take(moving, rows, axis=1).reshape(count, size, count, size).swapaxes(1, 2)
        border = moving[:, fixed].reshape(count, size * len(fixed))
        return pairs.reshape(count**2, size**2), border, M[fixed][:, fixed]

    (pairs, border, corner), (b_pairs, b_border, b_corner) = split(a), split(b)
    upper = pairs[first * count + second] * np.where(first == second, 1, 2)[:, None].astype(a.dtype)
    table = map_across_devices(mesh, lambda upper, other: upper @ other.T, upper, b_pairs)

    def sum_batch(sources: Array) -> Array:  # the resamples are on the last axis
        sources = sources.T
        offsets = np.arange(len(first), dtype=np.int32)[:, None] * count**2
        return xp.take(table, (sources * count)[first] + sources[second] + offsets).sum(axis=0)

    sums = map_chunks(sum_batch, blocks.sources, _CHUNK_ELEMENTS // len(first))
    borders = (border @ b_border.T)[np.arange(count), blocks.sources].sum(axis=1)
    return sums + 2 * borders + (corner * b_corner).sum()


def sum_permuted_features(
    key: Array, F: Array, G: Array, strata: Array | None, n_resamples: int, mesh: Any
) -> Array:
    """Return ``|F.T @ G[p]|²``, for the same permutations p as `sum_permuted_matrices`."""
    blocks = _draw_blocks(key, strata, len(F), n_resamples)
    if blocks is not None:
        return convert_if_concrete(_sum_feature_blocks(F, G, blocks, mesh))
    sum_batch = functools.partial(_sum_feature_rows, F, G, mesh)
    return _map_resamples(sum_batch, key, strata, len(F), n_resamples)


@backend.jit(static_argnums=3, compile_seconds=30)
def _sum_feature_blocks(F: Array, G: Array, blocks: _Blocks, mesh: Any) -> Array:
    count, size = blocks.rows.shape
    left, right = (M[blocks.rows.T].reshape(size, -1) for M in (F, G))
    table = map_across_devices(mesh, lambda left, right: left @ right, left.T, right)
    table = table.reshape(count, F.shape[1], count, G.shape[1]).swapaxes(1, 2).reshape(count**2, -1)
    constant = (F[blocks.fixed_rows].T @ G[blocks.fixed_rows]).ravel()

    def sum_batch(sources: Array) -> Array:
        products = table[np.arange(count) * count + sources].sum(axis=1) + constant
        return (products**2).sum(axis=1)

    return map_chunks(sum_batch, blocks.sources, 8 * _CHUNK_ELEMENTS // (count * len(constant)))


@backend.jit(static_argnums=2, compile_seconds=30)
def _sum_feature_rows(F: Array, G: Array, mesh: Any, sources: Array) -> Array:
    def sum_shard(sources: Array, F: Array, G: Array) -> Array:
        def sum_batch(sources: Array) -> Array:
            return ((F.T @ xp.take(G, sources, axis=0)) ** 2).sum(axis=(1, 2))

        return map_chunks(sum_batch, sources, choose_batch_size(len(sources), G.size))

    return map_across_devices(mesh, sum_shard, sources, F, G)
