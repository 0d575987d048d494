"""JAX's structured control flow, as Python loops on NumPy."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from geojax._core.backend.dispatch import SlowLoopError
from geojax._core.backend.namespace import is_tracing, state

_MIN_PROJECTION_SECONDS = 0.05  # a shorter sample of a loop is too noisy to project from
_COMPILED_SPEEDUP = 4.0  # assumed; compiling must save more time than it takes


def _iterate_within_budget(count: int) -> Iterator[int]:
    """Yield 0 to count - 1, or raise SlowLoopError if compiling would finish the loop sooner."""
    start = time.thread_time()
    for i in range(count):
        elapsed = time.thread_time() - start
        if i > 1 and elapsed > _MIN_PROJECTION_SECONDS:
            saving = elapsed * ((count - i) / i - count / i / _COMPILED_SPEEDUP)
            if saving > state.max_loop_seconds:
                raise SlowLoopError
        yield i


def _stack_outputs(outputs: list[Any]) -> Any:
    return jax.tree.map(lambda *rows: np.stack(rows), *outputs)


def while_loop(
    condition: Callable[[Any], Any], body: Callable[[Any], Any], carry: Any, expected_count: int = 0
) -> Any:
    """See `jax.lax.while_loop`. With an `expected_count` of iterations, a slow loop is compiled."""
    if is_tracing():
        return jax.lax.while_loop(condition, body, carry)
    budget = _iterate_within_budget(expected_count)
    while condition(carry):
        next(budget, None)
        carry = body(carry)
    return carry


def fori_loop(start: Any, stop: Any, body: Callable[..., Any], carry: Any, **options: Any) -> Any:
    """See `jax.lax.fori_loop`."""
    if is_tracing():
        return jax.lax.fori_loop(start, stop, body, carry, **options)
    for i in range(start, stop):
        carry = body(i, carry)
    return carry


def cond(
    predicate: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *args: Any
) -> Any:
    """See `jax.lax.cond`."""
    if is_tracing():
        return jax.lax.cond(predicate, if_true, if_false, *args)
    return (if_true if predicate else if_false)(*args)


def scan(
    body: Callable[..., Any],
    carry: Any,
    rows: Any = None,
    length: Any = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """See `jax.lax.scan`. On NumPy, a scan of no steps has None as its stacked output."""
    if is_tracing():
        return jax.lax.scan(body, carry, rows, length, reverse)
    leaves, tree = jax.tree.flatten(rows)
    outputs, step = [], -1 if reverse else 1
    for i in _iterate_within_budget(len(leaves[0]) if length is None else length):
        carry, output = body(
            carry, jax.tree.unflatten(tree, [x[~i if reverse else i] for x in leaves])
        )
        outputs.append(output)
    return carry, _stack_outputs(outputs[::step]) if outputs else None


def map_rows(function: Callable[[Any], Any], rows: Any) -> Any:
    """See `jax.lax.map`."""
    if is_tracing():
        return jax.lax.map(function, rows)
    return scan(lambda _, row: (None, function(row)), None, rows)[1]


def vmap(function: Callable[..., Any], in_axes: Any = 0) -> Callable[..., Any]:
    """See `jax.vmap`. On NumPy this is a Python loop, so prefer broadcasting for many rows."""

    def apply(*args: Any) -> Any:
        if is_tracing():
            return jax.vmap(function, in_axes)(*args)
        axes = in_axes if isinstance(in_axes, tuple) else (in_axes,) * len(args)
        mapped = {
            i: jax.tree.map(lambda x, axis=axis: np.moveaxis(x, axis, 0), args[i])
            for i, axis in enumerate(axes)
            if axis is not None
        }
        return map_rows(lambda row: function(*(row.get(i, x) for i, x in enumerate(args))), mapped)

    return apply
