"""LAPACK on stacks of matrices, with NaN for a failure on both backends. Not differentiable.

JAX 0.10.2 spreads a large batch over its thread pool, and waits for it on a thread of that same
pool. With as many independent calls as cores, that deadlocks. A batch with little work in it is
never spread, so on machines with few cores a large one is passed in such chunks.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import linalg

from geojax._core.backend import Array, count_cores, is_cpu_backend, is_tracing
from geojax._core.batching import map_chunks
from geojax._core.threads import map_stack_parts
from geojax._numerics.linalg.refinement import refine_eigh, refine_svd

_MAX_SERIAL_FLOPS = 199_999
_MAX_DEADLOCK_CORES = 8
_FIRST_SAFE_JAX = (0, 12, 2)


class _Routine(NamedTuple):
    on_numpy: Any
    on_jax: Callable[[Array], Any]
    flops_per_cube: float
    """A bound on the operations for one d × d matrix, divided by d³."""
    refine: Callable[..., Any] | None = None
    """What brings an accelerator's result to the accuracy of a CPU's."""


def _invert_lower_on_jax(L: Array) -> Array:
    identity = jnp.broadcast_to(jnp.eye(L.shape[-1], dtype=L.dtype), L.shape)
    return linalg.triangular_solve(L, identity, left_side=True, lower=True)


_ROUTINES = {
    "cholesky": _Routine(
        np.linalg.cholesky, lambda P: linalg.cholesky(P, symmetrize_input=False), 1
    ),
    # An upper triangular matrix is never pivoted, so its inverse is a plain back substitution.
    "invert_lower": _Routine(lambda L: np.linalg.inv(L.mT).mT, _invert_lower_on_jax, 1),
    "det": _Routine(np.linalg.det, jnp.linalg.det, 1),
    "eigh": _Routine(
        lambda S: tuple(np.linalg.eigh(S)),
        lambda S: tuple(linalg.eigh(S, symmetrize_input=False))[::-1],
        10,
        refine_eigh,
    ),
    "svd": _Routine(
        lambda A: tuple(np.linalg.svd(A, full_matrices=False)),
        lambda A: tuple(linalg.svd(A, full_matrices=False)),
        25,
        refine_svd,
    ),
    "svdvals": _Routine(np.linalg.svdvals, jnp.linalg.svdvals, 25),
    "eigvalsh": _Routine(np.linalg.eigvalsh, jnp.linalg.eigvalsh, 10),
    "tridiagonal": _Routine(None, lambda S: linalg.tridiagonal(S)[1:3], 4 / 3),  # only traced
}


def flatten_batch_axes(kernel: Callable[[Array], Any]) -> Callable[[Array], Any]:
    """Give `kernel` all leading axes, those of `vmap` too, as one. It is not differentiable."""

    def apply(A: Array) -> Any:
        if A.ndim == 3:
            return kernel(A)
        result = kernel(A.reshape(-1, *A.shape[-2:]))
        return jax.tree.map(lambda x: x.reshape(A.shape[:-2] + x.shape[1:]), result)

    apply_traced = jax.custom_batching.custom_vmap(apply)

    @apply_traced.def_vmap
    def _(size: int, mapped: Any, A: Array) -> Any:
        result = apply_traced(A)
        return result, jax.tree.map(lambda _: True, result)

    return lambda A: apply_traced(A) if is_tracing() else apply(A)


def _may_deadlock() -> bool:
    has_few_cores = 1 < count_cores() <= _MAX_DEADLOCK_CORES
    return is_cpu_backend() and jax.__version_info__ < _FIRST_SAFE_JAX and has_few_cores


def _run_on_jax(routine: _Routine, A: Array) -> Any:
    flops = routine.flops_per_cube * max(A.shape[1:]) ** 3
    chunk_size = _MAX_SERIAL_FLOPS // flops if _may_deadlock() else len(A)
    result = map_chunks(routine.on_jax, A, chunk_size) if len(A) else routine.on_jax(A)
    return result if is_cpu_backend() or routine.refine is None else routine.refine(A, *result)


def _run_on_numpy(function: Callable[[Array], Any], A: Array) -> Any:
    """NumPy raises for the whole stack if one matrix fails, so bisect it to find that matrix."""
    try:
        if np.isfinite(A).all():
            return function(A)
    except np.linalg.LinAlgError:
        pass
    stack = A.reshape(-1, *A.shape[-2:])
    if len(stack) == 1:
        identity = np.broadcast_to(np.eye(*A.shape[-2:], dtype=A.dtype), A.shape)
        return jax.tree.map(lambda x: np.full_like(x, np.nan), function(identity))
    halves = (_run_on_numpy(function, half) for half in np.array_split(stack, 2))
    return jax.tree.map(
        lambda *parts: np.concatenate(parts).reshape(A.shape[:-2] + parts[0].shape[1:]), *halves
    )


def call_lapack(name: str, A: Array) -> Any:
    """Apply the routine `name` to matrices of shape (..., m, n)."""
    routine = _ROUTINES[name]
    if is_tracing():
        return flatten_batch_axes(functools.partial(_run_on_jax, routine))(A)
    run = functools.partial(_run_on_numpy, routine.on_numpy)
    if A.ndim != 3:
        return run(np.asarray(A))
    return map_stack_parts(run, np.asarray(A), routine.flops_per_cube / 4 * math.prod(A.shape[1:]))
