"""Run the code that is meant for an accelerator on a CPU: ``pytest --emulate-accelerator``.

This checks that code's logic. It says nothing about a GPU's speed, and imitates its rounding only
in decompositions. cuSOLVER's Jacobi SVD differs from MAGMA's by 25 to 150 epsilons on matrices of
4 to 16 rows (https://github.com/pytorch/pytorch/pull/48436).
"""

from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from geojax._core import backend, jobs
from geojax._numerics.linalg import lapack

MEMORY_STATS = {"bytes_limit": 2**33, "bytes_in_use": 0}
ERROR_EPSILONS = {"svd": (32, 1, 32), "eigh": (8, 8)}  # for each output, of its largest entry


def add_error(x, epsilons):
    errors = np.random.default_rng(0).uniform(-epsilons, epsilons, x.shape[1:])
    axes = tuple(range(1, x.ndim))
    return x + (np.finfo(x.dtype).eps * errors).astype(x.dtype) * jnp.abs(x).max(
        axes, keepdims=True
    )


def degrade_routine(name):
    """Add an error to everything that a routine returns."""
    routine = lapack._ROUTINES[name]

    def decompose(A):
        return tuple(map(add_error, routine.on_jax(A), ERROR_EPSILONS[name]))

    lapack._ROUTINES[name] = routine._replace(on_jax=decompose)


def emulate_accelerator():
    """Take the accelerator's branches for the rest of this process."""
    may_deadlock = lapack._may_deadlock()
    lapack._may_deadlock = lambda: may_deadlock
    backend.is_cpu_backend.cache_clear()
    with mock.patch("importlib.util.find_spec"), mock.patch.object(jax, "default_backend"):
        assert not backend.is_cpu_backend()
    jobs._get_memory_stats = lambda: MEMORY_STATS
    for name in ERROR_EPSILONS:
        degrade_routine(name)
