"""The Fréchet mean."""

import dataclasses
from typing import Any

import jax
import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_traced, stop_gradient, xp
from geojax._core.inputs import as_floats, require_common_length
from geojax._core.jobs import track_elapsed_time
from geojax._core.precision import precise
from geojax._core.results import Result
from geojax._core.threads import should_use_threads
from geojax.geometry import Manifold
from geojax.geometry._internal import FlatManifold, as_sample, from_chart, require_space, to_chart
from geojax.learning._common.models import require_defined


class FrechetMean(Result):
    """The result of `frechet_mean`.

    Attributes
    ----------
    point : array, shape M.shape
        The mean.
    variance : float
        The weighted mean of the squared distances to it.
    converged : bool
        Whether the gradient vanished to within rounding. It can be false only in a traced call.
    n_iter : int
        The number of steps taken, which is 0 where the mean has a closed form.

    Examples
    --------
    >>> from geojax.geometry import Euclidean
    >>> mean = frechet_mean(Euclidean(2), [[0, 0], [2, 4]])
    >>> mean.point.tolist()
    [1.0, 2.0]
    >>> mean
    FrechetMean
      variance   5
      converged  True
      n_iter     0
    """

    point: Array
    variance: Array
    converged: Array
    n_iter: Array

    def _summary(self) -> dict[str, Any]:
        return {"variance": self.variance, "converged": self.converged, "n_iter": self.n_iter}


@precise
def frechet_mean(M: Any, X: Any, *, weights: Any = None) -> FrechetMean:
    """Return the point with the least weighted sum of squared distances to a sample.

    Where a space is curved like a sphere and the data is widely spread, there can be several local
    minima. Unless the first one found is provably the lowest, the search restarts from points all
    over the sample and keeps the lowest. The result is differentiable in `X` and `weights`.

    Parameters
    ----------
    M : Manifold, ChordalSphere or FullProcrustes
    X : array_like, shape (n, *M.shape)
    weights : array_like, shape (n,), optional
        Not negative and not all zero. Only their ratios matter.

    Returns
    -------
    FrechetMean

    Raises
    ------
    RuntimeError
        If an eager call does not converge. A traced call reports that in `converged`.

    Examples
    --------
    >>> from geojax.geometry import SPDAffineInvariant
    >>> mean = frechet_mean(SPDAffineInvariant(2), [[[9, 0], [0, 1]], [[1, 0], [0, 4]]])
    >>> mean.point.round(12).tolist()
    [[3.0, 0.0], [0.0, 2.0]]
    """
    require_space(M, "M")
    X = as_sample(X, "X", M, "M")[1]
    require_common_length({"X": X})
    mean = compute_normalized_mean(M, X, None if weights is None else as_weights(weights, X))
    require_converged(mean, M)
    return mean


def as_weights(weights: Any, X: Array) -> Array:
    """Convert and check one weight for each sample of `X`."""
    weights = as_floats(weights, "weights")
    if weights.ndim != 1:
        raise ValueError(f"weights has shape {weights.shape}. Pass one number for each sample.")
    require_common_length({"X": X, "weights": weights})
    if not is_traced(weights):
        values = np.asarray(weights)
        if values.min() < 0:
            i = values.argmin()
            raise ValueError(f"weights[{i}] is {values[i]:g}. Weights must not be negative.")
        if values.max() == 0:
            raise ValueError("weights are all zero. Give at least one sample a positive weight.")
    return weights


def require_converged(mean: FrechetMean, M: Any) -> None:
    """Raise if a mean that was computed eagerly did not converge."""
    require_defined(M, mean.variance, "The Fréchet variance")
    if not is_traced(mean.converged) and not mean.converged:
        raise RuntimeError(
            f"The Fréchet mean in {M} did not converge. The data may be too widely spread to have "
            "one mean, or too ill-conditioned for its precision. Use float64; look for outliers."
        )


def compute_normalized_mean(M: Any, X: Array, weights: Array | None) -> FrechetMean:
    """Return the mean of a checked sample, under weights of any sum or equal ones."""
    weights = np.ones(len(X), X.dtype) if weights is None else weights
    if not (isinstance(M, FlatManifold) and M.slow_chart and should_use_threads(M, X)):
        with track_elapsed_time("Fréchet mean"):
            return jax.block_until_ready(_normalize_and_solve(M, X, weights))
    mean = _normalize_and_solve(*to_chart(M, X), weights)
    return dataclasses.replace(mean, point=from_chart(M, mean.point))


@backend.jit(static_argnums=0, compile_seconds=3)
def _normalize_and_solve(M: Any, X: Array, weights: Array) -> FrechetMean:
    return compute_weighted_mean(M, X, normalize_weights(weights, X.dtype))


def normalize_weights(weights: Array, dtype: Any) -> Array:
    """Inside `jit`, scale weights of any magnitude to sum to 1."""
    # Known weights would have XLA evaluate their reductions while compiling, for seconds.
    weights = backend.optimization_barrier(weights)
    weights = weights / stop_gradient(weights).max()
    return (weights / weights.sum()).astype(dtype)


def compute_weighted_mean(
    M: Any, X: Array, weights: Array, start: Array | None = None
) -> FrechetMean:
    """Return the mean of a checked sample, as a pure function for `jit` and `vmap`.

    The weights sum to 1 and may be negative. From a `start`, the nearest local minimum is taken.
    """
    start = None if start is None else xp.asarray(start, X.dtype)
    return FrechetMean(*M.find_mean(xp.asarray(X), xp.asarray(weights, X.dtype), start))


def compute_converged_mean(M: Manifold, X: Array) -> FrechetMean:
    """Return the Fréchet mean of a sample whose points have been checked already."""
    mean = compute_normalized_mean(M, X, None)
    require_converged(mean, M)
    return mean
