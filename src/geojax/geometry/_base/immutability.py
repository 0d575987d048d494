"""A user's space is a key of compiled programs, so equal spaces must have equal attributes."""

import functools
from typing import Any

import numpy as np

_REMEDY = (
    "Make it a @dataclasses.dataclass(frozen=True) whose parameters are all fields, store arrays "
    "as tuples, and create a new space for each value of a parameter."
)


def _snapshot_value(value: Any) -> Any:
    if hasattr(value, "__array__"):
        return np.shape(value), np.asarray(value).tobytes()
    if isinstance(value, dict):
        return [(name, _snapshot_value(entry)) for name, entry in value.items()]
    return list(map(_snapshot_value, value)) if isinstance(value, list | tuple) else value


def _snapshot_attributes(space: Any) -> dict[str, Any]:
    attributes = {k: v for k, v in vars(type(space)).items() if not k.startswith(("__", "_abc"))}
    cached = {k for k, v in attributes.items() if isinstance(v, functools.cached_property)}
    return {k: _snapshot_value(v) for k, v in (attributes | vars(space)).items() if k not in cached}


# The attributes that the first of several equal spaces had. JAX's own caches are smaller.
_get_first_snapshot = functools.lru_cache(8192, typed=True)(_snapshot_attributes)


def require_unchanged(space: Any) -> None:
    """Refuse a space that cannot be hashed, or that differs from an equal one used before."""
    name = type(space).__name__
    try:
        hash(space)
    except TypeError as error:
        raise TypeError(f"The space {name} cannot be hashed ({error}). {_REMEDY}") from None
    first, current = _get_first_snapshot(space), _snapshot_attributes(space)
    if changed := [k for k in first if [first[k]] != [current.get(k)]]:
        raise ValueError(
            f"The attribute {changed[0]} of the space {name} has changed since its first use, and "
            f"compiled code would keep the old value. {_REMEDY}"
        )
