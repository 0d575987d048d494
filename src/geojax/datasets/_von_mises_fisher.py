"""The von Mises-Fisher distribution on the sphere."""

from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_traced, xp
from geojax._core.inputs import as_count, as_floats
from geojax._core.jobs import require_memory
from geojax._core.precision import precise
from geojax._core.random import as_key, draw_normal, draw_uniform, split_key
from geojax.geometry import Sphere

_WORKING_BYTES_PER_COORDINATE = 80  # the random words, the proposals and the result


@precise
def von_mises_fisher(mean: Any, concentration: Any, n: int, *, key: Any) -> Array:
    """Draw unit vectors with density proportional to ``exp(concentration * mean @ x)``.

    Works under `jax.jit` and `jax.vmap`. The cosine to the mean comes from Wood's sampler.

    Parameters
    ----------
    mean : array_like, shape (d,) or (n, d)
        Unit vectors, with d at least 2.
    concentration : float or array_like, shape (n,)
        0 gives the uniform distribution.
    n : int
    key : int or JAX key

    Returns
    -------
    array, shape (n, d)

    Examples
    --------
    >>> x = von_mises_fisher([0, 0, 1], 100, 1000, key=0)
    >>> x.shape, round(float(x[:, 2].mean()), 2)
    ((1000, 3), 0.99)
    """
    n, mean = as_count(n, "n"), as_floats(mean, "mean")
    concentration = as_floats(concentration, "concentration")
    if mean.shape[:-1] not in ((), (n,)) or not mean.ndim or mean.shape[-1] < 2:
        raise ValueError(f"mean has shape {mean.shape}. Pass (d,) or ({n}, d), with d at least 2.")
    Sphere(mean.shape[-1]).check_sample(mean.reshape(-1, mean.shape[-1]), "mean")
    if concentration.shape not in ((), (n,)):
        raise ValueError(f"concentration has shape {concentration.shape}. Pass a number or ({n},).")
    if not is_traced(concentration) and np.min(np.asarray(concentration)) < 0:
        raise ValueError("concentration must not be negative. Negate mean instead.")
    require_sample_memory(n, mean.shape[-1])
    return draw_von_mises_fisher(as_key(key), mean, concentration.astype(mean.dtype), n)


def require_sample_memory(n: int, coordinate_count: int) -> None:
    """Refuse to draw more random coordinates than fit in memory."""
    n_bytes = _WORKING_BYTES_PER_COORDINATE * n * coordinate_count
    require_memory(n_bytes, f"Drawing {n:,} samples", "Pass a smaller n.")


@backend.jit(static_argnums=3)
def draw_von_mises_fisher(key: Array, mean: Array, concentration: Array | float, n: int) -> Array:
    """Draw n points by rejection sampling, from arguments that have been checked."""
    d, dtype = mean.shape[-1], mean.dtype
    mean = mean / xp.linalg.norm(mean, axis=-1, keepdims=True)
    # The variable is the versine, 1 - cosine, which keeps its digits at high concentration.
    b = ((d - 1) / (2 * concentration + xp.hypot(2 * concentration, d - 1))).astype(dtype)
    mode = 2 * b / (1 + b)

    def draw_proposals(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, versine, is_accepted = state
        key, normal_key, uniform_key = split_key(key, 3)
        # One coordinate of a uniform direction gives the symmetric beta variable.
        normal = draw_normal(normal_key, (n, d), dtype)
        beta = (1 + normal[:, 0] / xp.linalg.norm(normal, axis=1)) / 2
        proposal = 2 * b * beta / (1 - beta + b * beta)
        ratio = (mode + (1 - mode) * proposal) / (mode * (2 - mode))
        log_acceptance = concentration * (mode - proposal) + (d - 1) * xp.log(ratio)
        is_rejected = xp.log(draw_uniform(uniform_key, (n,), dtype)) > log_acceptance
        return key, xp.where(is_accepted, versine, proposal), is_accepted | ~is_rejected

    key, direction_key = split_key(key)
    initial = key, xp.zeros(n, dtype), xp.zeros(n, bool)
    versine = backend.while_loop(lambda state: ~state[2].all(), draw_proposals, initial)[1][:, None]
    tangent = draw_normal(direction_key, (n, d), dtype)
    for _ in range(2):  # one projection is inaccurate for a draw nearly parallel to the mean
        tangent = tangent - (tangent * mean).sum(axis=-1, keepdims=True) * mean
        tangent = tangent / xp.linalg.norm(tangent, axis=1, keepdims=True)
    return (1 - versine) * mean + xp.sqrt(versine * (2 - versine)) * tangent
