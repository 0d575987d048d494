"""Calls on several threads, for work that NumPy and XLA would leave to one core."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from geojax._core.backend import Array, count_cores, is_cpu_backend, is_inside_jit, is_tracing
from geojax._core.backend.namespace import state

_MAX_THREADS = 8
_MIN_POINT_SIZE = 64
_MIN_POINT_COUNT = 200
_MIN_TASK_ELEMENTS = 2**17  # with fewer, threads were measured to save no time


class _BlasLimit:
    """Hold BLAS at one thread while any pool is open. The setting is global, so count pools."""

    def __init__(self) -> None:
        self._lock, self._user_count = threading.Lock(), 0
        self._limiter: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._user_count == 0:
                self._limiter = _get_blas_controller("scipy.linalg" in sys.modules).limit(limits=1)
            self._user_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._user_count -= 1
            if self._user_count == 0:
                self._limiter.restore_original_limits()


_BLAS_LIMIT = _BlasLimit()


@functools.cache
def _get_blas_controller(scipy_is_loaded: bool) -> Any:
    """Find the loaded libraries, which takes milliseconds. JAX uses SciPy's, once it needs it."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _count_threads(space: Any) -> int:
    return min(count_cores(), _MAX_THREADS) if space is None or space.concurrent_tiles else 1


@contextlib.contextmanager
def open_thread_pool(space: Any = None) -> Iterator[ThreadPoolExecutor]:
    """Start a thread per core, or one if `space` forbids more, within the current public call.

    BLAS is kept from starting threads of its own within each, which would halve the speed.
    """
    thread_count = _count_threads(space)
    public_call = state.public_call

    def initialize() -> None:
        state.public_call, state.is_pool_thread = public_call, True

    with (
        _BLAS_LIMIT if thread_count > 1 else contextlib.nullcontext(),
        ThreadPoolExecutor(thread_count, initializer=initialize) as pool,
    ):
        yield pool


def map_tasks(function: Callable[..., Any], *arguments: Any, size: int) -> list[Any]:
    """Return ``map(function, *arguments)``, on threads if the arrays' `size` repays them."""
    if size < _MIN_TASK_ELEMENTS or is_tracing() or state.is_pool_thread:
        return list(map(function, *arguments))
    with open_thread_pool() as pool:
        return list(pool.map(np.errstate(**np.geterr())(function), *arguments))


def map_stack_parts(function: Callable[[Array], Any], stack: np.ndarray, size: float) -> Any:
    """Apply a row-wise NumPy function, on threads if `size`, the work per row, repays them."""
    count = min(_count_threads(None), len(stack), int(size * len(stack) / _MIN_TASK_ELEMENTS))
    if count < 2 or state.is_pool_thread:
        return function(stack)
    results = map_tasks(function, np.array_split(stack, count), size=_MIN_TASK_ELEMENTS)
    return jax.tree.map(lambda *parts: np.concatenate(parts), *results)


def should_use_threads(space: Any, X: Array) -> bool:
    """Tell whether `X` holds enough large points to repay threads."""
    is_large = len(X) >= _MIN_POINT_COUNT and X.size >= len(X) * _MIN_POINT_SIZE
    return is_large and not is_inside_jit() and is_cpu_backend() and _count_threads(space) > 1


def map_in_threads(function: Callable[[Any, Array], Any], space: Any, X: Array) -> Any:
    """Return ``function(space, X)``, a row-wise function under `jit`, with rows split by thread."""
    if not should_use_threads(space, X):
        return function(space, X)
    X, n, thread_count = np.asarray(X), len(X), _count_threads(space)
    indices = np.arange(n + -n % thread_count).reshape(thread_count, -1) % n
    with open_thread_pool(space) as pool:
        results = pool.map(lambda rows: function(space, X[rows]), indices)
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:n], *results)
