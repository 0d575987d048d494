"""The precision rule: float64 on request, without touching JAX's global settings."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

from geojax._core.alignment import require_aligned_arguments
from geojax._core.backend import is_inside_jit
from geojax._core.backend.namespace import is_jax_usable, state

P = ParamSpec("P")
R = TypeVar("R")


def precise(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function public: apply the precision rule, and check its pandas indexes.

    Eager calls run with 64-bit types available, so the dtype of the data decides. See
    `export_arrays` for the types that they return.
    """

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        if state.runs_on_numpy:
            return function(*args, **kwargs)
        require_aligned_arguments(function, args, kwargs)
        with jax.default_matmul_precision("highest"):
            if state.public_call is not None or is_inside_jit():
                return function(*args, **kwargs)
            with jax.enable_x64(True):
                result = run_public_call(functools.partial(function, *args, **kwargs))
        return export_arrays(result)

    return wrapper


def run_public_call(function: Callable[..., R], *args: Any) -> R:
    """Run the outermost eager call, which `jit` counts as one use of each function inside it."""
    state.public_call = object()
    try:
        if jax.sharding.get_abstract_mesh().empty:
            return function(*args)
        with jax.set_mesh(None):  # the caller's mesh must not shard intermediate results
            return function(*args)
    finally:
        state.public_call = None


def export_arrays(result: R) -> R:
    """Return JAX arrays, unless JAX's next operation would truncate them to 32 bits.

    So with the caller's 64-bit mode off, a result that is not float32 holds NumPy arrays.
    """
    if type(result) in (np.ndarray, np.float64) and not jax.enable_x64.value:
        array: Any = result
        if array.itemsize == 8:  # the commonest result needs no traversal
            return _as_writable(array)
    leaves, tree = jax.tree.flatten(result)
    numeric = [i for i, x in enumerate(leaves) if _is_numeric_array(x)]
    sizes = {leaves[i].dtype.itemsize for i in numeric if leaves[i].dtype.kind == "f"}
    max_jax_itemsize = 16 if jax.enable_x64.value else 4 if sizes == {4} else 0
    for i in numeric:
        if leaves[i].dtype.itemsize <= max_jax_itemsize and is_jax_usable():
            leaves[i] = jax.device_put(leaves[i], may_alias=True)
        else:
            leaves[i] = _as_writable(np.asarray(leaves[i]))
    return jax.tree.unflatten(tree, leaves)


def _is_numeric_array(x: Any) -> bool:
    is_array = isinstance(x, np.ndarray | np.generic | jax.Array)
    return is_array and getattr(x.dtype, "kind", "O") in "biufc"


def _as_writable(x: np.ndarray) -> Any:
    """Copy a broadcast array or a view of a JAX buffer, so that every result is writable."""
    if not x.ndim:
        return x[()]
    return x.copy() if 0 in x.strides or not x.flags.writeable else x
