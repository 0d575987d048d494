"""An order of the rows that their values determine, so that the order given does not matter."""

import functools
from collections.abc import Sequence

import numpy as np

from geojax._core.backend import Array, convert_if_concrete, is_tracing, stop_gradient, xp
from geojax.geometry import MetricSpace, Precomputed

_MAX_KEY_COLUMNS = 32
_PIVOT_COUNT = 3


def get_sort_keys(*samples: tuple[MetricSpace | None, Array]) -> list[Array]:
    """Return columns of numbers that distinguish the rows of (space, sample) pairs jointly.

    Pass every variable that the statistic reads. The space of a plain array may be None.
    """
    keys, matrices = [], []
    for space, X in samples:
        X = convert_if_concrete(stop_gradient(X))
        if isinstance(space, Precomputed):
            matrices.append(X)
            # Sorting first makes the rounding of the sum independent of the order of the columns.
            keys += [X.max(axis=1), xp.sort(X, axis=1).sum(axis=1)]
            continue
        flat = X.reshape(len(X), X.size // len(X))
        stride = 1 + flat.shape[1] // _MAX_KEY_COLUMNS
        keys += list(flat[:, ::stride].T)
        if stride > 1:
            weights = np.random.RandomState(0).uniform(0.5, 1, flat.shape[1]) / flat.shape[1]
            keys.append((flat * weights.astype(np.float32)).sum(axis=1))
    # Distinct points can have the same set of distances, as the two ends of a grid do. Their
    # distances to a few of the rows separate them.
    for step in range(_PIVOT_COUNT if matrices else 0):
        pivot = xp.lexsort(keys[::-1])[-1 - step * (len(keys[0]) // _PIVOT_COUNT)]
        keys += [xp.take(D, pivot, axis=0) for D in matrices]
    return keys


@functools.lru_cache(8)
def _get_fixed_permutation(n: int) -> np.ndarray:
    return np.random.RandomState(0).permutation(n).astype(np.int32)


def _sort_without_ties(keys: Sequence[Array]) -> np.ndarray | None:
    """Sort by the first key that varies, which is fast, or return None if that leaves ties."""
    if is_tracing():
        return None
    key = next((key for key in map(np.asarray, keys) if (key != key[0]).any()), None)
    if key is None:
        return None
    order = np.argsort(key)
    return order if (key[order[1:]] > key[order[:-1]]).all() else None


def compute_canonical_order(leading: Sequence[Array], others: Sequence[Array]) -> Array:
    """Sort rows by the `leading` keys, then by a fixed permutation of their order in `others`.

    The permutation makes any run of rows with equal leading keys a pseudo-random sample of them.
    """
    if (order := _sort_without_ties(leading)) is not None:
        return order.astype(np.int32)
    if not others:
        return xp.lexsort(leading[::-1]).astype(np.int32)
    if (order := _sort_without_ties(others)) is None:
        order = xp.lexsort([*others, *leading][::-1])
    order = order[_get_fixed_permutation(len(order))]
    if leading:
        order = order[xp.lexsort([xp.take(key, order) for key in leading[::-1]])]
    return order.astype(np.int32)
