"""Loops over rows that bound memory, or skip work that is seldom needed."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_inside_jit, is_tracing, xp
from geojax._core.jobs import track_progress

_MAX_BATCH_SIZE = 256
_MAX_BATCH_ELEMENTS = 2**21


def count_rows(tree: Any) -> int:
    """Return the length of the first axis, which all the arrays of a pytree share."""
    return len(jax.tree.leaves(tree)[0])


def take_rows(tree: Any, index: Any) -> Any:
    """Index the first axis of every array; indices past the end repeat the last row."""
    return jax.tree.map(lambda x: xp.take(x, index, axis=0, mode="clip"), tree)


def select_tree(condition: Array, a: Any, b: Any) -> Any:
    """Select one of two pytrees by a scalar `condition`."""
    if not is_tracing():
        return a if condition else b
    return jax.tree.map(lambda x, y: xp.where(condition, x, y), a, b)


def get_row(x: Array, i: Array) -> Array:
    """Return ``x[i]`` for an i that is known to be in range, which compiles faster."""
    if not is_tracing():
        return x[i]
    return jax.lax.dynamic_index_in_dim(x, i, keepdims=False, allow_negative_indices=False)


def get_broadcast_matrix(x: Array, batch: tuple[int, ...], i: Array) -> Array:
    """Return the i-th matrix of `x`, once its leading axes are broadcast to `batch` and joined."""
    rows = np.arange(np.prod(x.shape[:-2], dtype=int), dtype=np.int32).reshape(x.shape[:-2])
    if rows.size != np.prod(batch):
        i = get_row(xp.broadcast_to(rows, batch).ravel(), i) if rows.size > 1 else 0
    return get_row(x.reshape(rows.size, *x.shape[-2:]), i)


def compute_chunk_size(n: int, limit: float) -> int:
    """Return the size of the fewest equal chunks, none over `limit`, that cover n rows."""
    chunk_count = max(1, -(-n // max(1, int(limit))))
    return max(1, -(-n // chunk_count))


def choose_batch_size(n_rows: int, elements_per_row: int) -> int:
    """Choose the rows in a batch: a power of two, so that few shapes are ever compiled."""
    limit = min(_MAX_BATCH_SIZE, max(1, _MAX_BATCH_ELEMENTS // elements_per_row))
    return min(1 << (limit.bit_length() - 1), 1 << max(n_rows - 1, 0).bit_length())


def split_indices(n: int, size: int) -> Array:
    """Return 0 to n - 1 in rows of `size`; the last row repeats n - 1 as its padding."""
    return xp.minimum(xp.arange(n + -n % size, dtype=np.int32), n - 1).reshape(-1, size)


def stack_batches(rows: Any, size: int) -> Any:
    """Split the first axis of every array in two, repeating the last row to fill the last batch."""
    return take_rows(rows, split_indices(count_rows(rows), size))


def _map_stacked_batches(function: Callable[[Any], Any], rows: Any, size: int) -> Any:
    n = count_rows(rows)
    step = backend.checkpoint(lambda index: function(take_rows(rows, index)))
    result = backend.map_rows(step, split_indices(n, size))
    return jax.tree.map(lambda x: x.reshape(len(x) * size, *x.shape[2:])[:n], result)


def map_chunks(function: Callable[[Any], Any], rows: Any, limit: float) -> Any:
    """Inside `jit`, apply a row-wise function to at most `limit` rows at a time."""
    n = count_rows(rows)
    size = compute_chunk_size(n, limit)
    return function(rows) if size >= n else _map_stacked_batches(function, rows, size)


def map_batches(function: Callable[[Any], Any], rows: Any, size: int, description: str) -> Any:
    """Apply a row-wise function under `jit` to a pytree of rows, `size` of them at a time.

    An eager call shows its progress and can be interrupted. Reverse differentiation recomputes
    each batch, and so needs no more memory than the values do.
    """
    if is_inside_jit():
        return _map_stacked_batches(function, rows, size)
    n, rows, results = count_rows(rows), jax.tree.map(np.asarray, rows), []
    for index in track_progress(split_indices(n, size), description):
        results.append(function(take_rows(rows, index)))
        jax.block_until_ready(results[-2:-1])  # the next batch is queued while this one runs
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:n], *results)


def recompute_masked_rows(values: Any, mask: Array, compute_row: Callable[[Array], Any]) -> Any:
    """Replace ``values[i]`` by ``compute_row(i)`` wherever ``mask[i]``. Not differentiable.

    Unlike a `cond`, it does no work under `vmap` when `mask` is all false.
    """
    n = len(mask)
    if not is_tracing():
        index = np.flatnonzero(mask)
        if not len(index):
            return values
        rows = backend.map_rows(compute_row, index)
        return jax.tree.map(lambda x, new: backend.set_at(x, index, new), values, rows)
    if n == 0:
        return values

    def replace_next_row(state: Any) -> Any:
        i, values = state
        i = jax.lax.while_loop(lambda i: (i < n) & ~get_row(mask, i), lambda i: i + 1, i)
        put = functools.partial(jax.lax.dynamic_update_index_in_dim, allow_negative_indices=False)
        return i + 1, jax.tree.map(lambda x, row: put(x, row, i, 0), values, compute_row(i))

    last = xp.max(xp.where(mask, xp.arange(n, dtype="int32"), -1))
    start = xp.int32(0), values
    return jax.lax.while_loop(lambda state: state[0] <= last, replace_next_row, start)[1]
