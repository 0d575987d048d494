"""A quadratic form under many sign flips at once, by one Walsh-Hadamard transform.

Each cluster i draws a code c[i] of k bits, and resample b flips it if ``b & c[i]`` has odd parity.
For b > 0 these signs are independent and uniform, any two resamples are independent, and all 2**k
form a group. The product of two signs depends only on ``c[i] ^ c[j]``. So the terms of the form
are summed by that value, and the transform of those sums holds every resample: the cost is
O(n² + k 2**k) instead of O(n² 2**k).
"""

import functools

import numpy as np

from geojax._core.backend import Array, is_tracing, matmul, xp
from geojax._core.random import draw_bits

_MAX_RADIX_BITS = 5


def round_up_to_power_of_two(count: int) -> int:
    """Return the smallest power of two that is at least `count`."""
    return 1 << (count - 1).bit_length()


def draw_sign_codes(key: Array, cluster_count: int, group_size: int) -> Array:
    """Draw each cluster's code, from 0 to `group_size` - 1, a power of two."""
    return (draw_bits(key, (cluster_count,)) & np.uint32(group_size - 1)).astype(np.int32)


def sum_flipped_terms(terms: Array, pair_codes: Array, group_size: int) -> Array:
    """Sum each row of `terms`, shape (m, pairs), under every flip; return (m, group_size).

    `pair_codes` holds ``c[i] ^ c[j]`` for each pair. Column 0 of the result is the plain sum.
    """
    if is_tracing():
        sums = xp.zeros((len(terms), group_size), terms.dtype).at[:, pair_codes].add(terms)
    else:
        indices = np.asarray(pair_codes, np.intp)
        sums = np.stack([np.bincount(indices, row, group_size) for row in terms], dtype=terms.dtype)
    return _apply_hadamard_transform(sums)


@functools.cache
def _get_hadamard_matrix(bit_count: int) -> np.ndarray:
    return functools.reduce(np.kron, [np.array([[1, 1], [1, -1]], np.int32)] * bit_count)


def _apply_hadamard_transform(values: Array) -> Array:
    """Transform each row, a few bits of the index at a time, each by one matrix product."""
    row_count, size = values.shape
    remaining_bits, stride = size.bit_length() - 1, 1
    for step_count in range(-(-remaining_bits // _MAX_RADIX_BITS), 0, -1):
        bit_count = -(-remaining_bits // step_count)
        H = _get_hadamard_matrix(bit_count).astype(values.dtype)
        if stride == 1:
            values = matmul(values.reshape(-1, len(H)), H)
        else:
            values = matmul(H, values.reshape(-1, len(H), stride))
        remaining_bits, stride = remaining_bits - bit_count, stride * len(H)
    return values.reshape(row_count, size)
