"""The array namespace, and the state that selects it."""

import functools
import importlib.util
import os
import threading
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# jax.extend has no compatibility guarantee. This is its only use, and `is_tracing` is tested.
from jax.extend.core import get_opaque_trace_state

Array = Any
"""A JAX array, a tracer or a NumPy array."""

with jax.ensure_compile_time_eval():
    _EAGER_TRACE_STATE = get_opaque_trace_state()


class _ThreadState(threading.local):
    runs_on_numpy = False
    """Whether a function under `jit` is running on NumPy."""
    max_loop_seconds = float("inf")
    """The projected time of a Python loop above which that function is compiled instead."""
    is_pool_thread = False
    """Whether this thread belongs to a pool, which already occupies every core."""
    public_call: object = None
    """Identifies the outermost eager public call that is running, if any."""


state = _ThreadState()


def is_tracing() -> bool:
    """Tell whether a JAX transformation is running, so that values may be unknown."""
    return not state.runs_on_numpy and get_opaque_trace_state() != _EAGER_TRACE_STATE


def is_inside_jit() -> bool:
    """Tell whether the caller is traced, or runs on NumPy under `jit`."""
    return state.runs_on_numpy or is_tracing()


def is_traced(x: Any) -> bool:
    """Tell whether the values of `x` are unknown."""
    return isinstance(x, jax.core.Tracer)


def convert_if_concrete(x: Array) -> Array:
    """Return `x` as a NumPy array, unless it is traced."""
    return x if is_traced(x) else np.asarray(x)


class _Namespace:
    def __getattribute__(self, name: str) -> Any:
        return getattr(np if state.runs_on_numpy or not is_tracing() else jnp, name)


xp: Any = _Namespace()


def count_cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def is_cpu_backend() -> bool:
    """Tell whether compiled work goes to the CPU."""
    # Starting JAX's runtime takes longer than a small call, and only a plugin adds another device.
    has_plugins = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    return not has_plugins or jax.default_backend() == "cpu"


_forked_after_start = False


def _record_fork() -> None:
    global _forked_after_start
    _forked_after_start = is_cpu_backend.cache_info().currsize > 0


def is_jax_usable() -> bool:
    """Return False in a process that was forked after a first call, where JAX may deadlock."""
    return not _forked_after_start


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_record_fork)
