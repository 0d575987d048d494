"""`jit`: run a pure function on NumPy until compiling it would save time."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from geojax._core.backend.namespace import is_cpu_backend, is_jax_usable, is_tracing, state

# Work that this many public calls have repeated, for this long in all, is likely to go on.
_MIN_REPEATED_CALLS = 4
_MIN_REPEATED_SECONDS = 0.25
_MAX_SLOWER_CALLS = 3  # compiled ones, with none faster, after which NumPy is used again
_MAX_NUMPY_BYTES = 2**27  # of the arguments; above it NumPy's temporaries cost more than compiling
_MAX_COMPILED_PROGRAMS = 64  # each holds megabytes and dozens of memory maps
_MAX_RECORDED_SIGNATURES = 2048

_forced_backend: str | None = None


class SlowLoopError(Exception):
    """Raised by a Python loop on NumPy to have the enclosing `jit` compile its function."""


@contextlib.contextmanager
def force_backend(name: str | None) -> Iterator[None]:
    """Select "numpy" or "jax" wherever both can run, or None for the default. For tests."""
    global _forced_backend
    previous, _forced_backend = _forced_backend, name
    try:
        yield
    finally:
        _forced_backend = previous


@dataclasses.dataclass(eq=False)
class _Usage:
    """The history of one function at one signature."""

    requires_jax: bool
    prefers_jax: bool
    numpy_seconds: float = 0.0
    """In processor time, so that other load on the machine does not trigger a compilation."""
    public_call_count: int = 0
    last_public_call: object = None
    numpy_call_count: int = 0
    numpy_elapsed_seconds: float = 0.0
    """In elapsed time, as a compiled call is measured, since either may use several threads."""
    compiled_at: float = np.inf
    slower_call_count: int = 0
    """Compiled calls that took longer than the mean call on NumPy."""
    was_compiled_faster: bool = False
    """Whether any did not, which shows that the slower ones were due to other load."""

    def record_compiled_call(self, start: float, end: float) -> None:
        # Any call that started before the first one ended, on any thread, waited for the compiler.
        self.compiled_at = min(self.compiled_at, end)
        if (end - start) * self.numpy_call_count <= self.numpy_elapsed_seconds:
            self.was_compiled_faster = True
        elif start >= self.compiled_at:
            self.slower_call_count += 1

    def record_call(self, seconds: float, elapsed_seconds: float, compile_seconds: float) -> None:
        self.numpy_call_count += 1
        self.numpy_elapsed_seconds += elapsed_seconds
        self.numpy_seconds += seconds
        if state.public_call is not self.last_public_call:
            self.public_call_count += 1
            self.last_public_call = state.public_call
        repeated = self.public_call_count >= _MIN_REPEATED_CALLS
        self.prefers_jax = self.numpy_seconds >= (
            _MIN_REPEATED_SECONDS if repeated else compile_seconds
        )


def _requires_jax(static: Any) -> bool:
    """Tell whether static arguments hold a mesh, or a space that is written in plain JAX."""
    if isinstance(static, jax.tree_util.PyTreeDef):
        node = static.node_data()
        return node is not None and _requires_jax((node[1], *static.children()))
    if isinstance(static, tuple):
        return any(map(_requires_jax, static))
    return isinstance(static, jax.sharding.Mesh) or getattr(static, "_is_user_defined", 0) is True


@functools.lru_cache(_MAX_RECORDED_SIGNATURES)
def _get_usage(function: Callable[..., Any], signature: Any) -> _Usage:
    static, tree, leaves = signature
    arrays = (leaf for leaf in leaves if isinstance(leaf, tuple))
    n_bytes = sum(np.prod(shape, dtype=float) * dtype.itemsize for shape, dtype in arrays)
    return _Usage(_requires_jax((static, tree)), n_bytes > _MAX_NUMPY_BYTES)


@functools.lru_cache(_MAX_COMPILED_PROGRAMS)
def _get_compiled(usage: _Usage, function: Callable[..., Any], static_argnums: Any) -> Any:
    # JAX keeps a program as long as its function lives, so each signature gets its own function.
    @functools.wraps(function)
    def run_precisely(*args: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return function(*args)

    return jax.jit(run_precisely, static_argnums=static_argnums)


def _convert_to_numpy(tree: Any) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(
        structure, [np.asarray(x) if hasattr(x, "devices") else x for x in leaves]
    )


def _run_compiled(compiled: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    if not is_jax_usable():
        raise RuntimeError(
            "This call needs JAX, which deadlocks in a process that was forked after JAX started. "
            'Start the workers with multiprocessing.get_context("spawn").'
        )
    with jax.enable_x64(True):
        result = compiled(*args)
    return _convert_to_numpy(result) if is_cpu_backend() else result


def _run_on_numpy(function: Callable[..., Any], args: Any, max_loop_seconds: float) -> Any:
    state.runs_on_numpy, state.max_loop_seconds = True, max_loop_seconds
    try:
        with np.errstate(all="ignore"):
            return function(*args)
    finally:
        state.runs_on_numpy, state.max_loop_seconds = False, float("inf")


def jit(
    function: Any = None, *, static_argnums: Any = (), compile_seconds: float = 1.0
) -> Callable[..., Any]:
    """Decorate a pure function of positional arguments, as `jax.jit` does.

    Traced calls, accelerators, meshes and user-defined spaces are always compiled. Other calls run
    on NumPy until their signature has cost about `compile_seconds`, an estimate of the time to
    compile it, or until it is seen to repeat, and again if the compiled program proves slower.
    On a CPU, eager results are NumPy arrays.
    An infinite `compile_seconds` keeps work that is all BLAS on NumPy, where a CPU is as fast.
    """
    if function is None:
        return functools.partial(
            jit, static_argnums=static_argnums, compile_seconds=compile_seconds
        )
    static = (static_argnums,) if isinstance(static_argnums, int) else tuple(static_argnums)
    traced = jax.jit(function, static_argnums=static)

    @functools.wraps(function)
    def dispatch(*args: Any) -> Any:
        if state.runs_on_numpy:
            return function(*args)
        if is_tracing():
            return traced(*args)
        leaves, tree = jax.tree.flatten([None if i in static else x for i, x in enumerate(args)])
        types = tuple([(x.shape, x.dtype) if hasattr(x, "dtype") else type(x) for x in leaves])
        signature: Any = tuple([args[i] for i in static]), tree, types
        usage = _get_usage(function, signature)
        backend = _forced_backend if is_jax_usable() else "numpy"
        is_slower = usage.slower_call_count >= _MAX_SLOWER_CALLS and not usage.was_compiled_faster
        stays_on_numpy = not usage.prefers_jax or is_slower or compile_seconds == np.inf
        start = time.perf_counter()
        automatic = backend is None and is_cpu_backend() and stays_on_numpy
        if (automatic or backend == "numpy") and not usage.requires_jax:
            dynamic = _convert_to_numpy(leaves)
            inputs = [
                args[i] if i in static else x
                for i, x in enumerate(jax.tree.unflatten(tree, dynamic))
            ]
            thread_start = time.thread_time()
            try:
                result = _run_on_numpy(function, inputs, compile_seconds if automatic else np.inf)
            except SlowLoopError:
                usage.prefers_jax = True
            else:
                if automatic:
                    seconds = time.thread_time() - thread_start
                    usage.record_call(seconds, time.perf_counter() - start, compile_seconds)
                return result
        result = _run_compiled(_get_compiled(usage, function, static), args)
        if backend is None:
            usage.record_compiled_call(start, time.perf_counter())
        return result

    return dispatch
