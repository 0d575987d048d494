"""Operations whose NumPy and JAX spellings differ, or that only JAX needs."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from geojax._core.backend.namespace import Array, is_tracing

# JAX traces derivative rules after a public call has returned, outside its precision setting.
_jax_matmul = functools.partial(jnp.matmul, precision="highest")
_MIN_OPTIMIZED_EINSUM_SIZE = 4096  # for smaller operands, planning takes longer than it saves


def matmul(*factors: Array) -> Array:
    """Multiply stacks of matrices from left to right, at the highest precision."""
    return functools.reduce(_jax_matmul if is_tracing() else np.matmul, factors)


def tensordot(a: Array, b: Array) -> Array:
    """Contract the last axis of `a` with the first of `b`, at the highest precision."""
    product = matmul(a, b.reshape(len(b), np.prod(b.shape[1:], dtype=int)))
    return product.reshape(a.shape[:-1] + b.shape[1:])


def einsum(subscripts: str, *operands: Array) -> Array:
    """Evaluate an Einstein sum at the highest precision."""
    if is_tracing():
        return jnp.einsum(subscripts, *operands, precision="highest")
    is_large = max(x.size for x in operands) >= _MIN_OPTIMIZED_EINSUM_SIZE
    return np.einsum(subscripts, *operands, optimize=is_large)


def set_at(x: Array, index: Any, values: Array) -> Array:
    """Return a copy of `x` with ``x[index] = values``."""
    if is_tracing():
        return jnp.asarray(x).at[index].set(values)
    result = np.array(x)
    result[index] = values
    return result


def add_at(x: Array, index: Any, values: Array) -> Array:
    """Return a copy of `x` with `values` added at `index`; repeated indices accumulate."""
    if is_tracing():
        return jnp.asarray(x).at[index].add(values)
    result = np.array(x)
    np.add.at(result, index, values)
    return result


def sum_segments(rows: Sequence[Array], segments: Array, count: int) -> Array:
    """Broadcast each of r rows to `segments`, and add up its entries by segment: (r, count)."""
    if is_tracing():
        values = jnp.broadcast_to(jnp.stack(rows, axis=-1), (*segments.shape, len(rows)))
        return jnp.zeros((count, len(rows)), values.dtype).at[segments].add(values).T
    repeats, index = segments.size // rows[0].size, segments.ravel()
    tiled = [np.tile(row, repeats) for row in rows] if repeats > 1 else rows
    return np.array([np.bincount(index, row, count) for row in tiled], rows[0].dtype)


def bitcast(x: Array, dtype: Any) -> Array:
    """Reinterpret the bits of `x`. A narrower `dtype` adds a last axis."""
    if is_tracing():
        return jax.lax.bitcast_convert_type(x, dtype)
    x = np.asarray(x)
    return x.view(dtype) if np.dtype(dtype).itemsize == x.itemsize else x[..., None].view(dtype)


def canonicalize_dtype(dtype: Any) -> np.dtype:
    """Return `dtype`, or its 32-bit form in a trace with JAX's 64-bit mode off."""
    return jax.dtypes.canonicalize_dtype(dtype) if is_tracing() else np.dtype(dtype)


def get_special_function(name: str) -> Callable[..., Array]:
    """Return a function of `scipy.special`, or in a trace that of `jax.scipy.special`."""
    return getattr(importlib.import_module("jax." * is_tracing() + "scipy.special"), name)


def stop_gradient(tree: Any) -> Any:
    """See `jax.lax.stop_gradient`."""
    return jax.lax.stop_gradient(tree) if is_tracing() else tree


def optimization_barrier(tree: Any) -> Any:
    """See `jax.lax.optimization_barrier`."""
    return jax.lax.optimization_barrier(tree) if is_tracing() else tree


def checkpoint(function: Callable[..., Any]) -> Callable[..., Any]:
    """See `jax.checkpoint`."""
    return lambda *args: (jax.checkpoint(function) if is_tracing() else function)(*args)


def custom_linear_solve(
    apply: Callable[[Array], Array], b: Array, solve: Callable[..., Array]
) -> Array:
    """Return ``solve(apply, b)``, differentiated through the symmetric ``apply(x) = b``."""
    if is_tracing():
        return jax.lax.custom_linear_solve(apply, b, solve, symmetric=True)
    return solve(apply, b)


class custom_jvp(jax.custom_jvp):
    """`jax.custom_jvp`, which on NumPy is the plain function."""

    def __call__(self, *args: Any) -> Any:
        return super().__call__(*args) if is_tracing() else self.fun(*args)
