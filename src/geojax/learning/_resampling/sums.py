"""Sums of a resampled matrix against fixed target matrices.

A statistic that is linear in the resampled matrix folds everything else into its target, and a
resample then costs one gather and one product.
"""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from geojax._core import backend
from geojax._core.backend import Array, is_tracing, xp
from geojax._core.batching import map_chunks
from geojax.learning._common.distances import split_into_tiles, sum_over_tile_pairs
from geojax.learning._resampling.sharding import map_across_devices

_TILE_SIZE = 128
_NUMPY_ELEMENTS = 2**16  # the indices and the values stay in the level-2 cache
_STORED_ELEMENTS = 2**21
_FUSED_ELEMENTS = 2**23  # bounds memory on a backend that does not fuse
_MIN_ACCUMULATORS = 4  # XLA does not fuse a lone sum with its gather, which is ten times slower


def gather_block(matrix: Array, rows: Array, columns: Array) -> Array:
    """Return ``matrix[rows][:, columns]``, broadcasting over the leading axes of the indices."""
    dtype = np.uint32 if is_tracing() else np.intp
    index = (rows.astype(dtype) * matrix.shape[1])[..., None] + columns.astype(dtype)[..., None, :]
    if is_tracing():
        return xp.ravel(matrix).at[index].get(mode="promise_in_bounds")
    return np.take(matrix, index, mode="clip")


def _split_rows(x: Array, count: int) -> list[Array]:
    """Split the first axis evenly, padding it with zeros."""
    return xp.split(xp.pad(x, [(0, -len(x) % count)] + [(0, 0)] * (x.ndim - 1)), count)


def _sum_fused(
    matrix: Array, sources: tuple[Array, Array], powers: list[int], targets: list[Array]
) -> Array:
    """Sum powers of a resampled block against `targets`. XLA then never stores the block."""
    if not is_tracing():
        block = gather_block(matrix, *sources).reshape(len(sources[0]), -1)
        terms = zip(powers, targets, strict=True)
        return np.stack([(block if k == 1 else block**k) @ t.ravel() for k, t in terms], axis=1)
    count = -(-_MIN_ACCUMULATORS // len(targets))

    def sum_resample(rows: Array, columns: Array) -> Array:
        blocks = [gather_block(matrix, part, columns) for part in _split_rows(rows, count)]
        terms = [
            block**power * part
            for power, target in zip(powers, targets, strict=True)
            for block, part in zip(blocks, _split_rows(target, count), strict=True)
        ]
        zeros = [np.zeros((), matrix.dtype)] * len(terms)
        sums = jax.lax.reduce(terms, zeros, lambda *s: jax.tree.map(xp.add, *s), (0, 1))
        return xp.stack(sums).reshape(-1, count).sum(axis=1)

    return jax.vmap(sum_resample)(*sources)


def sum_resampled_block(
    matrix: Array,
    sources: tuple[Array, Array],
    fused_targets: list[tuple[int, Array]],
    matmul_targets: Array,
    mesh: Mesh | None,
) -> Array:
    """Inside `jit`, sum a resampled block against targets of its shape.

    `sources` holds the rows and the columns of `matrix` that form the block in each resample. Each
    of a few `fused_targets` comes with a power of the block. `matmul_targets` is a stack of any
    length. The result has shape (resamples, all targets).
    """
    powers, targets = ([pair[i] for pair in fused_targets] for i in range(2))
    size = sources[0].shape[1] * sources[1].shape[1]

    def sum_shard(sources: Any, matrix: Array, targets: Any, stacked: Array) -> Array:
        def multiply(sources: tuple[Array, Array]) -> Array:
            return gather_block(matrix, *sources).reshape(-1, size) @ stacked.reshape(-1, size).T

        # Without a loop around it, XLA would recompute the targets for every resample.
        limits = min(_FUSED_ELEMENTS // size, -(-len(sources[0]) // 2)), _STORED_ELEMENTS // size
        limits = limits if is_tracing() else (_NUMPY_ELEMENTS // size, 4 * _NUMPY_ELEMENTS // size)
        sums = []
        if targets:
            sums += [
                map_chunks(lambda s: _sum_fused(matrix, s, powers, targets), sources, limits[0])
            ]
        if len(stacked):
            sums += [map_chunks(multiply, sources, limits[1])]
        return xp.hstack(sums)

    return map_across_devices(mesh, sum_shard, sources, matrix, targets, matmul_targets)


@backend.jit(static_argnums=3)
def _sum_tile(matrix: Array, targets: Array, sources: Any, mesh: Any) -> Array:
    if len(targets) > _MIN_ACCUMULATORS:
        return sum_resampled_block(matrix, sources, [], targets, mesh)
    return sum_resampled_block(matrix, sources, [(1, t) for t in targets], targets[:0], mesh)


def sum_resampled_matrix(matrix: Array, targets: Array, sources: Array, mesh: Any) -> Array:
    """Return ``sum(targets[t] * matrix[s][:, s])`` for each row s of `sources`, shape (len, T).

    `matrix` and the T `targets` are symmetric and n × n. Rows may move anywhere, and may repeat.
    """
    n = sources.shape[1]
    indices = split_into_tiles(n, _TILE_SIZE)

    def sum_pair(pair: Array) -> Array:
        i, j = xp.asarray(indices)[pair]
        factors = xp.where(pair[0] == pair[1], 1, 2) * ((i < n)[:, None] & (j < n))
        i, j = i % n, j % n
        tile = xp.asarray(targets)[:, i[:, None], j] * factors.astype(targets.dtype)
        return _sum_tile(matrix, tile, tuple(xp.take(sources, k, axis=1) for k in (i, j)), mesh)

    return sum_over_tile_pairs(sum_pair, len(indices), "Resampling")


def compute_signed_root(squares: Array) -> Array:
    """Return the root of a squared correlation, keeping its sign."""
    return xp.sign(squares) * xp.sqrt(xp.minimum(abs(squares), 1))
