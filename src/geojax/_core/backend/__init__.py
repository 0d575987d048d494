"""One source for two backends: NumPy for eager work, and compiled JAX where it repays its cost.

Numerical code is written once against `xp` and the functions here. `xp` is `jax.numpy` while JAX
traces, and NumPy otherwise. `jit` decides, call by call, whether a function is traced at all.
"""

from geojax._core.backend.control_flow import cond, fori_loop, map_rows, scan, vmap, while_loop
from geojax._core.backend.dispatch import force_backend, jit
from geojax._core.backend.namespace import (
    Array,
    convert_if_concrete,
    count_cores,
    is_cpu_backend,
    is_inside_jit,
    is_traced,
    is_tracing,
    xp,
)
from geojax._core.backend.primitives import (
    add_at,
    bitcast,
    canonicalize_dtype,
    checkpoint,
    custom_jvp,
    custom_linear_solve,
    einsum,
    get_special_function,
    matmul,
    optimization_barrier,
    set_at,
    stop_gradient,
    sum_segments,
    tensordot,
)

__all__ = [
    "Array",
    "add_at",
    "bitcast",
    "canonicalize_dtype",
    "checkpoint",
    "cond",
    "convert_if_concrete",
    "count_cores",
    "custom_jvp",
    "custom_linear_solve",
    "einsum",
    "force_backend",
    "fori_loop",
    "get_special_function",
    "is_cpu_backend",
    "is_inside_jit",
    "is_traced",
    "is_tracing",
    "jit",
    "map_rows",
    "matmul",
    "optimization_barrier",
    "scan",
    "set_at",
    "stop_gradient",
    "sum_segments",
    "tensordot",
    "vmap",
    "while_loop",
    "xp",
]
