"""The wrapper of every method of a space: convert the arguments, check them, then run."""

import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import jax
import numpy as np

from geojax._core import backend
from geojax._core.alignment import require_aligned_arguments
from geojax._core.backend import Array, is_traced, is_tracing, xp
from geojax._core.backend.namespace import state
from geojax._core.inputs import as_floats, format_subscript, require_finite
from geojax._core.jobs import require_memory
from geojax._core.precision import export_arrays, run_public_call

F = TypeVar("F", bound=Callable[..., Any])

_FLOATS = np.dtype("float64"), np.dtype("float32")


def operation(*roles: str) -> Callable[[F], F]:
    """Wrap a method written in plain JAX; overrides in subclasses are wrapped the same way.

    Each argument has a role: a ``"point"`` of the space, a finite ``"vector"`` of a point's
    shape, a ``"candidate"`` of that shape with any values, ``"coordinates"`` of length `dim`, or a
    ``"scalar"``. The checks of values run with the method, so they cost no second dispatch.
    """

    def decorate(method: F) -> F:
        signature = inspect.signature(method)
        names = list(signature.parameters)[1:]

        def apply(space: Any, *arrays: Array) -> Array:
            return method(space, *_promote_arrays(roles, arrays))

        def apply_and_check(space: Any, *arrays: Array) -> tuple[Array, Array]:
            result = apply(space, *arrays)
            valid = ~xp.isnan(result).any()
            for role, x in zip(roles, arrays, strict=True):
                if role != "candidate":
                    valid = valid & xp.isfinite(x).all()
                if role == "point":
                    valid = valid & space.belongs(x).all()
            return result, valid

        apply.__name__ = apply_and_check.__name__ = method.__name__
        run, run_checked = (backend.jit(f, static_argnums=0) for f in (apply, apply_and_check))

        def run_eagerly(space: Any, arrays: list[Array]) -> Array:
            result, valid = run_checked(space, *arrays)
            if not valid:
                _raise_failure(space, method.__name__, names, roles, arrays, result)
            return _detach_from_inputs(result, arrays)

        @functools.wraps(method)
        def wrapper(space: Any, *args: Any, **kwargs: Any) -> Array:
            if kwargs or len(args) != len(names):
                args = signature.bind(space, *args, **kwargs).args[1:]
            if state.runs_on_numpy:
                return apply(space, *map(np.asarray, args))
            if not all(type(x) is np.ndarray for x in args):
                require_aligned_arguments(method, (space, *args), {})
            space._require_unchanged()
            arrays = _convert_arguments(space, names, roles, args)
            if is_tracing():
                with jax.default_matmul_precision("highest"):
                    return run(space, *arrays)
            if state.public_call is not None:
                return run_eagerly(space, arrays)
            return export_arrays(run_public_call(run_eagerly, space, arrays))

        wrapper.roles = roles  # type: ignore[attr-defined]
        return cast(F, wrapper)

    return decorate


def _detach_from_inputs(result: Array, arrays: list[Array]) -> Array:
    """Copy a result that is a view of an input, which the caller may change later."""
    hosted = (x for x in arrays if type(x) is np.ndarray)
    is_view = type(result) is np.ndarray and any(np.may_share_memory(result, x) for x in hosted)
    return result.copy() if is_view else result


def _raise_failure(
    space: Any,
    method_name: str,
    names: list[str],
    roles: tuple[str, ...],
    arrays: Any,
    result: Array,
) -> None:
    for name, role, x in zip(names, roles, arrays, strict=True):
        if role == "point":
            require_points(space, x, name)
        else:
            require_finite(x, name)
    if method_name == "project":
        index = np.argwhere(np.isnan(result))[0][: result.ndim - len(space.shape)]
        raise ValueError(
            f"{format_subscript(names[0], index)} is zero or degenerate, so it has no projection "
            f"onto {space}. Remove that sample from every argument."
        )
    raise OverflowError(
        f"{space}.{method_name} gives NaN: the result is undefined, or {result.dtype} cannot hold "
        f"it. Check the size and units of {' and '.join(names)}."
    )


def _promote_arrays(roles: tuple[str, ...], arrays: tuple[Array, ...]) -> Sequence[Array]:
    """Give the arrays one floating type. Scalars follow the others, and label codes are kept."""
    if len({x.dtype for x in arrays}) == 1:
        return arrays
    dtype = xp.result_type(*(x for r, x in zip(roles, arrays, strict=True) if r != "scalar"))
    return [x.astype(dtype) for x in arrays]


def _convert_arguments(
    space: Any, names: list[str], roles: tuple[str, ...], args: Any
) -> list[Array]:
    points = {
        n: x for n, r, x in zip(names, roles, args, strict=True) if r in ("point", "candidate")
    }
    points = space.convert(points)
    arrays, batches = [], {}
    for name, role, x in zip(names, roles, args, strict=True):
        x = points[name] if name in points else as_unchecked_floats(x, name)
        shape = () if role == "scalar" else (space.dim,) if role == "coordinates" else space.shape
        batches[name] = get_batch_shape(space, x, name, shape)
        arrays.append(x)
    if len(set(batches.values())) > 1:
        try:
            count = math.prod(np.broadcast_shapes(*batches.values()))
        except ValueError:
            shapes = ", ".join(f"{name} has {shape}" for name, shape in batches.items())
            raise ValueError(
                f"The leading axes do not broadcast: {shapes}. Pass equally many of each, or a "
                "single one; for all pairs of two samples use pairwise_dist."
            ) from None
        require_memory(
            8 * count * math.prod(space.shape),
            f"Broadcasting to {count:,} points of {space}",
            "Pass a few rows at a time; for all pairs of two samples use pairwise_dist.",
        )
    return arrays


def as_unchecked_floats(x: Any, name: str) -> Array:
    """Convert to floats without checking values, at no cost for an array that needs nothing."""
    ready = type(x) is np.ndarray and x.dtype in _FLOATS
    return x if ready else as_floats(x, name, finite=False)


def get_batch_shape(space: Any, x: Array, name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the axes of `x` that come before the trailing `shape`, which it must have."""
    split = x.ndim - len(shape)
    if split < 0 or x.shape[split:] != shape:
        raise ValueError(
            f"{name} has shape {x.shape}, but {space} needs (..., {', '.join(map(str, shape))}). "
            "Put the samples on the first axis, and check the size given to the space."
        )
    return x.shape[:split]


@backend.jit(static_argnums=0)
def _is_on_space(space: Any, x: Array) -> Array:
    finite = xp.isfinite(x).all(axis=tuple(range(x.ndim - len(space.shape), x.ndim)))
    return finite & space.belongs(x)


def require_points(space: Any, x: Array, name: str) -> None:
    """Refuse points that are off the space, naming the first, wherever values are known."""
    space._require_unchanged()
    if is_traced(x):
        return
    with jax.ensure_compile_time_eval() if is_tracing() else contextlib.nullcontext():
        invalid = ~np.asarray(_is_on_space(space, x))
        if not invalid.any():
            return
        index = np.argwhere(invalid)[0]
        point = np.asarray(x)[tuple(index)]
        if np.isfinite(point).all():
            reason = space.explain(point)
        else:
            reason = (
                "it holds NaN or infinity. Remove that sample from every argument, or impute it."
            )
    sample = f" (sample {index[0]})" if len(index) else ""
    others = (
        f" {invalid.sum():,} of the {invalid.size:,} points are refused."
        if invalid.sum() > 1
        else ""
    )
    raise ValueError(
        f"{format_subscript(name, index)}{sample} is not a point of {space}: {reason}{others}"
    )
