"""All pairs of distances, in tiles, so that little memory is needed beyond the result."""

import functools
import itertools
import math
from typing import Any

import jax
import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_cpu_backend, is_traced, is_tracing, xp
from geojax._core.batching import (
    compute_chunk_size,
    count_rows,
    map_chunks,
    take_rows,
)
from geojax._core.jobs import (
    get_accelerator_memory,
    require_memory,
    track_elapsed_time,
    track_progress,
)
from geojax._core.threads import map_in_threads, open_thread_pool

_TILES_PER_STEP = 64
_DEVICE_BYTES_PER_CPU_TILE = 2**27
_ALIGNMENT = 64  # JAX takes over a NumPy array that is aligned like this, without a copy


def compute_pairwise_distances(space: Any, X: Array, Y: Array | None = None) -> Array:
    """Return the distances between checked samples, shapes (..., n, *shape), (..., m, *shape)."""
    samples = [X] if Y is None else [X, Y]
    leading = [x.shape[: x.ndim - space.sample_ndim] for x in samples]
    try:
        batch = np.broadcast_shapes(*leading)
    except ValueError:
        raise ValueError(
            f"The axes before the samples do not broadcast: X has {leading[0]} and Y has "
            f"{leading[1]}. Pass equally many samples of each, or a single one."
        ) from None
    n, m = (x.shape[-space.sample_ndim] for x in (X, samples[-1]))
    count = math.prod(batch) * n * m
    require_memory(
        count * max(x.dtype.itemsize for x in samples),
        f"{count:,} pairwise distances",
        "Take a few rows at a time, as pairwise_dist(X[i : i + 1000], X).",
    )
    tile_size = space.tile_size * _get_tile_factor()
    if is_tracing() or n * m <= space.tile_size**2 or count == 0:
        D = _compute_in_one_program(space, batch, tile_size, *samples)
    elif is_cpu_backend():
        D = _compute_in_host_loop(space, batch, (n, m), samples)
    else:
        with track_elapsed_time("Pairwise distances"):
            D = jax.block_until_ready(_compute_in_one_program(space, batch, tile_size, *samples))
    if space._is_user_defined and not is_traced(D):
        _require_valid_distances(space, np.asarray(D))
    return D


def _require_valid_distances(space: Any, D: np.ndarray) -> None:
    if (invalid := ~(np.isfinite(D) & (D >= 0))).any():
        index = np.argwhere(invalid)[0]
        raise ValueError(
            f"The distance in {space} between samples {index[-2]} and {index[-1]} is "
            f"{D[tuple(index)]}. Correct its dist method to give a finite number that is not "
            "negative, for example by clipping the argument of a root or an arccosine."
        )


def _get_tile_factor() -> int:
    """Return how many times wider a tile is on the device than on a CPU, from its memory."""
    return max(1, math.isqrt(get_accelerator_memory() // _DEVICE_BYTES_PER_CPU_TILE))


def _prepare_samples(space: Any, *samples: Array) -> list[Any]:
    dtype = xp.result_type(*samples)
    return [space.prepare(x.astype(dtype)) for x in samples]


def _plan_tiles(
    tile_size: int, n: int, m: int, symmetric: bool
) -> tuple[tuple[int, int], np.ndarray]:
    """Return the shape of a tile, and the first row and column of each that must be computed."""

    def choose_side(count: int, limit: int) -> int:
        size = compute_chunk_size(count, limit)
        # Rounding up to four significant bits lets nearby counts share one compiled tile.
        return size if size == count else size + -size % (1 << max(0, size.bit_length() - 4))

    rows = choose_side(n, max(tile_size, tile_size**2 // max(m, 1)))
    columns = rows if symmetric else choose_side(m, tile_size**2 // min(rows, max(n, 1)))
    i, j = np.meshgrid(np.arange(0, n, rows), np.arange(0, m, columns), indexing="ij")
    return (rows, columns), np.stack([i, j], axis=-1, dtype="int32")[(i <= j) | (not symmetric)]


def _compute_tile(space: Any, shape: tuple[int, int], A: Any, B: Any, corner: Array) -> Array:
    rows, columns = (corner[k] + xp.arange(shape[k]) for k in range(2))
    return space.block_dist(take_rows(A, rows), take_rows(B, columns))


def _materialize(D: Array) -> Array:
    """Pass a square matrix through a loop, so that XLA computes each entry only once.

    It may otherwise compute the transpose afresh, with different rounding, even past a barrier.
    """
    return backend.fori_loop(0, 2, lambda _, D: D.T, D)


def _mirror_upper_triangle(D: Array) -> Array:
    upper = xp.triu(D, 1)
    return upper + upper.T


def _compute_matrix(space: Any, tile_size: int, *samples: Array) -> Array:
    prepared, symmetric = _prepare_samples(space, *samples), len(samples) == 1
    A, B = prepared[0], prepared[-1]
    n, m = count_rows(A), count_rows(B)
    shape, corners = _plan_tiles(tile_size, n, m, symmetric)
    if len(corners) == 1 or not is_tracing():
        D = space.block_dist(A, B)
        return _mirror_upper_triangle(_materialize(D)) if symmetric else D
    tile = jax.checkpoint(functools.partial(_compute_tile, space, shape))

    def write_tile(D: Array, corner: Array) -> tuple[Array, None]:
        (i, j), block = corner, tile(A, B, corner)
        if symmetric:
            block = _materialize(block)
            block = xp.where(i == j, _mirror_upper_triangle(block), block)
            D = jax.lax.dynamic_update_slice(D, block.T, (j, i))
        return jax.lax.dynamic_update_slice(D, block, (i, j)), None

    padded = xp.zeros(corners[-1] + shape, jax.eval_shape(tile, A, B, corners[0]).dtype)
    return backend.scan(write_tile, padded, corners)[0][:n, :m]


@backend.jit(static_argnums=(0, 1, 2))
def _compute_in_one_program(
    space: Any, batch: tuple[int, ...], tile_size: int, *samples: Array
) -> Array:
    shapes = [x.shape[-space.sample_ndim :] for x in samples]
    n, m = shapes[0][0], shapes[-1][0]
    if math.prod(batch) * n * m == 0:
        return xp.zeros((*batch, n, m), xp.result_type(*samples, float))
    if not batch:
        return _compute_matrix(space, tile_size, *samples)
    stacks = [
        xp.broadcast_to(x, batch + shape).reshape(-1, *shape)
        for x, shape in zip(samples, shapes, strict=True)
    ]
    matrices = backend.vmap(lambda samples: _compute_matrix(space, tile_size, *samples))
    return map_chunks(matrices, stacks, tile_size**2 // (n * m)).reshape(*batch, n, m)


_run_prepare = backend.jit(_prepare_samples, static_argnums=0)


@functools.cache
def _get_block_function(compile_seconds: float) -> Any:
    return backend.jit(
        lambda space, A, B: space.block_dist(A, B),
        static_argnums=0,
        compile_seconds=compile_seconds,
    )


def _compute_in_host_loop(
    space: Any, batch: Any, size: tuple[int, int], samples: list[Array]
) -> Array:
    """Fill the result from Python, which can show progress, be interrupted and use threads."""
    symmetric, dtype = len(samples) == 1, np.result_type(*(x.dtype for x in samples))
    shape, corners = _plan_tiles(space.tile_size, *size, symmetric)
    samples = [np.broadcast_to(x, batch + x.shape[-space.sample_ndim :]) for x in samples]

    compute_block = _get_block_function(space._numpy_tile_seconds)

    def store_tile(corner: np.ndarray) -> None:
        (i, j), matrix = corner, D[index]
        A = take_rows(prepared[0], np.arange(i, i + shape[0]))
        block = compute_block(space, A, take_rows(prepared[-1], np.arange(j, j + shape[1])))
        block = block[: size[0] - i, : size[1] - j]
        if symmetric and i == j:
            block = np.triu(block, 1)
            block = block + block.T
        elif symmetric:
            matrix[j : j + shape[1], i : i + shape[0]] = block.T
        matrix[i : i + shape[0], j : j + shape[1]] = block

    D = _allocate_aligned(batch + size, dtype if dtype.kind == "f" else np.dtype(float))
    steps = list(itertools.product(np.ndindex(batch), range(0, len(corners), _TILES_PER_STEP)))
    with open_thread_pool(space) as pool:
        for index, k in track_progress(steps, "Pairwise distances"):
            if k == 0:
                points = (x[index].astype(dtype, copy=False) for x in samples)
                prepared = [map_in_threads(_run_prepare, space, x)[0] for x in points]
            list(pool.map(store_tile, corners[k : k + _TILES_PER_STEP]))
    return D


def _allocate_aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    n_bytes = math.prod(shape) * dtype.itemsize
    buffer = np.empty(n_bytes + _ALIGNMENT, np.uint8)
    return buffer[-buffer.ctypes.data % _ALIGNMENT :][:n_bytes].view(dtype).reshape(shape)
