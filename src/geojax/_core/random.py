"""Random numbers that are the same on both backends, and equal to those of `jax.random`.

A key is its two Threefry words, shape (..., 2). Leading axes of a key lead the result.
"""

import math
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from geojax._core.backend import (
    Array,
    bitcast,
    canonicalize_dtype,
    convert_if_concrete,
    get_special_function,
    is_traced,
    jit,
    xp,
)

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_KEY_PARITY = 0x1BD11BDA


def as_key(key: Any) -> Array:
    """Convert an integer, or a JAX key of either style, to two 32-bit words."""
    if isinstance(key, numbers.Integral) and not isinstance(key, bool):
        if not -(2**63) <= int(key) < 2**64:
            raise ValueError(f"key is {key}, which does not fit 64 bits. Pass a smaller integer.")
        return np.array(divmod(int(key) % 2**64, 2**32), np.uint32)
    dtype: Any = getattr(key, "dtype", np.dtype(object))
    if jnp.issubdtype(dtype, jax.dtypes.prng_key) and key.shape == ():
        words = convert_if_concrete(jax.random.key_data(key))
        return words if len(words) == 2 else words[:2] + 3 * words[2:]
    if dtype == np.uint32 and key.shape == (2,):
        return convert_if_concrete(key)
    if jnp.issubdtype(dtype, jnp.integer) and np.ndim(key) == 0:
        return as_key(jax.random.key(key) if is_traced(key) else int(key))
    raise TypeError(f"key must be an integer or one JAX random key, such as key=0, not {key!r}.")


@jit
def _hash_counters(key: Array, counters: Array) -> tuple[Array, Array]:
    """Apply Threefry-2x32 with 20 rounds (Salmon et al., 2011) to the pairs (0, counter)."""
    words = [key[..., i].reshape(key.shape[:-1] + (1,) * counters.ndim) for i in range(2)]
    words.append(words[0] ^ words[1] ^ np.uint32(_KEY_PARITY))
    first, second = words[0], words[1] + counters.astype(np.uint32)
    for i in range(1, 6):
        for shift in _ROTATIONS[1 - i % 2]:
            first = first + second
            second = (second << shift | second >> (32 - shift)) ^ first
        first, second = first + words[i % 3], second + (words[(i + 1) % 3] + np.uint32(i))
    return first, second


def fold_in(key: Array, indices: Array) -> Array:
    """Derive one key for each of the integer `indices`, shape (*indices.shape, 2)."""
    return xp.stack(_hash_counters(key, xp.asarray(indices)), axis=-1)


def split_key(key: Array, count: int = 2) -> Array:
    """Derive `count` keys, shape (count, 2)."""
    return fold_in(key, xp.arange(count, dtype=np.uint32))


def draw_bits(key: Array, shape: tuple[int, ...], dtype: Any = np.uint32) -> Array:
    """Draw fewer than 2**32 uniform words of type uint32 or uint64."""
    high, low = _hash_counters(key, xp.arange(math.prod(shape), dtype=np.uint32).reshape(shape))
    return high ^ low if dtype == np.uint32 else high.astype(dtype) << 32 | low


def draw_uniform(key: Array, shape: tuple[int, ...], dtype: Any = float) -> Array:
    """Draw from the uniform distribution on [0, 1)."""
    info = np.finfo(canonicalize_dtype(dtype))
    unsigned = np.dtype(f"uint{info.bits}")
    mantissas = draw_bits(key, shape, unsigned) >> (info.bits - info.nmant)
    return bitcast(mantissas | np.ones((), info.dtype).view(unsigned), info.dtype) - 1


def draw_normal(key: Array, shape: tuple[int, ...], dtype: Any = float) -> Array:
    """Draw from the standard normal distribution."""
    uniform = draw_uniform(key, shape, dtype)
    lower = np.nextafter(*np.array([-1, 0], uniform.dtype))
    return 2**0.5 * get_special_function("erfinv")(2 * uniform + lower)


def draw_integers(key: Array, shape: tuple[int, ...], stop: int) -> Array:
    """Draw int32 values from 0 to stop - 1."""
    keys, span = split_key(key), np.uint32(stop)
    high, low = (draw_bits(keys[..., i, :], shape) % span for i in range(2))
    multiplier = np.uint32((2**16 % stop) ** 2 % 2**32 % stop)
    return ((high * multiplier + low) % span).astype(np.int32)


def draw_permutation(key: Array, count: int) -> Array:
    """Draw a permutation of 0 to count - 1 from one key."""
    order = xp.arange(count, dtype=np.int32)
    for _ in range(math.ceil(3 * math.log(max(1, count)) / math.log(2**32 - 1))):
        key, subkey = split_key(key)
        order = order[xp.argsort(draw_bits(subkey, (count,)), stable=True)]
    return order
