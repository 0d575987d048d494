"""Kernel regression between any two spaces."""

import functools
from typing import Any

import numpy as np

from geojax._core.backend import Array, is_traced, xp
from geojax._core.batching import map_batches
from geojax._core.inputs import (
    as_count,
    as_labels,
    as_option,
    as_positive,
    format_subscript,
    require_common_length,
)
from geojax._core.jobs import require_memory
from geojax._core.precision import precise
from geojax._core.results import Result, static
from geojax.geometry import Discrete, Euclidean, Manifold, MetricSpace, Precomputed
from geojax.geometry._internal import as_sample, from_chart
from geojax.learning._common.kernel_weights import KERNELS
from geojax.learning._common.models import (
    as_queries,
    as_response,
    copy_if_mutable,
    get_column_names,
    require_defined,
    select_columns,
)
from geojax.learning._location.weighted_means import jit_for_means
from geojax.learning._regression.smoother import Smoother, choose_predictor_unit


class KernelRegression(Result):
    """A fitted kernel regression; see `kernel_regression`.

    Attributes
    ----------
    space, response_space : MetricSpace, Manifold
    X, y : array, shapes (n, *space.shape) and (n, *response_space.shape)
        Copies of the data. Categories are stored as positions in `labels`, and of precomputed
        distances only the number of rows is kept.
    bandwidth : array, shape () or (columns,)
    kernel : str
    degree : int
    response_shape : tuple of int
        The shape of one prediction.
    labels, columns : tuple or None
        The categories of a discrete predictor, and the column names of a data frame.

    Examples
    --------
    >>> kernel_regression(None, [0, 1, 2], [1, 3, 2], bandwidth=0.5)
    KernelRegression
      space           Euclidean(1)
      response_space  Euclidean(1)
      n_samples       3
      degree          0
      kernel          gaussian
      bandwidth       0.5
    """

    space: MetricSpace
    response_space: Manifold
    X: Array
    y: Array
    bandwidth: Array
    kernel: str = static()
    degree: int = static()
    response_shape: tuple[int, ...] = static()
    labels: tuple[Any, ...] | None = static()
    columns: tuple[str, ...] | None = static()

    @precise
    def predict(self, X: Any) -> Array:
        """Estimate the mean response at new points.

        Parameters
        ----------
        X : array_like, shape (..., *space.shape)
            For `Precomputed`, rows of distances to the training sample, shape (..., n).

        Returns
        -------
        array, shape (..., *response_shape)

        Raises
        ------
        RuntimeError
            If a mean on a manifold does not converge. A traced call gives NaN there.
        """
        X, batch, sample = self._convert_queries(select_columns(X, self.columns, "X"))
        shape = (*batch, *self.response_shape)
        if not len(X):
            return np.zeros(shape, self.y.dtype)
        require_memory(
            2 * len(X) * self.y.nbytes / len(self.y),
            f"Predicting at {len(X):,} points",
            "Predict a part of them at a time.",
        )
        bandwidth = self.bandwidth
        if np.ndim(bandwidth):
            X, sample, bandwidth = X / bandwidth, sample / bandwidth, np.ones((), bandwidth.dtype)
        if (unit := choose_predictor_unit(self.space, sample if sample.size else X)) is not None:
            X, sample, bandwidth = X / unit, sample / unit, bandwidth / unit
        smoother = Smoother.from_model(self, sample)
        predict_batch = jit_for_means(_predict_batch, smoother.response_space, smoother.y, len(X))
        points, converged, first_weights = map_batches(
            functools.partial(predict_batch, smoother, bandwidth),
            X,
            smoother.choose_batch_size(len(X)),
            "Predicting",
        )
        require_defined(self.space, first_weights, "A distance from X to the training sample")
        if not is_traced(converged) and not converged.all():
            subscript = format_subscript("X", np.argwhere(~converged.reshape(batch))[0])
            remedy = "a smaller bandwidth" + " or degree=0" * self.degree
            raise RuntimeError(
                f"The mean response at {subscript} did not converge: the responses near it are "
                f"spread too widely over {self.response_space}. Try {remedy}."
            )
        return from_chart(self.response_space, points * smoother.response_unit).reshape(shape)

    def _convert_queries(self, X: Any) -> tuple[Array, tuple[int, ...], Array]:
        """Return checked queries, their leading axes, and the predictors converted alike."""
        known = self.X if self.labels is None else np.array(self.labels)
        X, sample = self.space.convert({"X": X, "the training sample": known}).values()
        if self.labels is not None:
            sample = xp.asarray(sample)[self.X]
        columns = sample.T if isinstance(self.space, Precomputed) else sample
        X, batch = as_queries(self.space, X, "X", columns)
        if not isinstance(self.space, Discrete):
            dtype = xp.result_type(X, sample)
            X, sample = (x if x.dtype == dtype else x.astype(dtype) for x in (X, sample))
        return X, batch, sample

    @property
    def n_samples(self) -> int:
        """The number of training samples."""
        return self.y.shape[-self.response_space.sample_ndim]

    def _summary(self) -> dict[str, Any]:
        return {
            "space": str(self.space),
            "response_space": str(self.response_space),
            "n_samples": self.n_samples,
            "degree": self.degree,
            "kernel": self.kernel,
            "bandwidth": self.bandwidth,
        }


def _predict_batch(smoother: Smoother, bandwidth: Array, queries: Array) -> tuple[Array, ...]:
    neighborhoods = smoother.build_neighborhoods(queries)
    weights = neighborhoods.compute_weights(bandwidth.astype(smoother.y.dtype), smoother.kernel)
    points, converged = smoother.average_responses(weights, restart=True)
    return xp.where(converged, points.T, xp.nan).T, converged, weights[:, 0]


@precise
def kernel_regression(
    M: MetricSpace | None,
    X: Any,
    y: Any,
    *,
    bandwidth: Any,
    response_space: Manifold | None = None,
    kernel: str = "gaussian",
    degree: int = 0,
) -> KernelRegression:
    """Regress numbers, vectors or points of a manifold on points of any metric space.

    The prediction at x is the mean of the responses, the Fréchet mean on a manifold, with weights
    K(d(x, X_i) / bandwidth). Far from the data it is the response of the nearest sample.

    Parameters
    ----------
    M : MetricSpace or None
        The predictors' space. None is Euclidean for numbers and Discrete for categories.
    X : array_like, shape (n, *M.shape)
    y : array_like, shape (n,), (n, k) or (n, *response_space.shape)
    bandwidth : float, or one per column of numeric predictors
        In the units of distance. `select_kernel_bandwidth` chooses one.
    response_space : Manifold, optional
        Euclidean by default.
    kernel : {"gaussian", "epanechnikov"}
        K(u) is exp(-u²/2), or the compact max(1 - u², 0). Static under jit.
    degree : {0, 1}
        Local constant, or for numeric predictors local linear (local Fréchet regression), which
        removes the bias at the ends of their range. The slope is shrunk to zero where the data
        cannot support it: from 4 bandwidths beyond the nearest sample, or once it adds more than
        20 to the absolute weights. Static under jit.

    Returns
    -------
    KernelRegression

    References
    ----------
    Petersen and Müller, "Fréchet regression for random objects with Euclidean predictors",
    Annals of Statistics 47(2), 2019.

    Examples
    --------
    >>> model = kernel_regression(None, [0, 1, 2, 3], [1, 3, 5, 7], bandwidth=1, degree=1)
    >>> model.predict([0, 2.5]).round(6).tolist()
    [1.0, 6.0]
    """
    return build_kernel_model(M, X, y, bandwidth, response_space, kernel, degree)[0]


def build_kernel_model(
    M: Any, X: Any, y: Any, bandwidth: Any, response_space: Any, kernel: str, degree: int
) -> tuple[KernelRegression, Array]:
    """Check the arguments of `kernel_regression`; return the model and the checked predictors."""
    space, points = as_sample(X, "X", M, "M")
    response_space, y, response_shape = as_response(y, response_space, "response_space")
    require_common_length({"X": points, "y": y})
    is_numeric = isinstance(space, Euclidean)
    if as_count(degree, "degree", at_least=0) > 1:
        raise ValueError(f"degree must be 0 (local constant) or 1 (local linear), not {degree}.")
    if degree and not is_numeric:
        raise ValueError(f"degree=1 needs numeric predictors, but M is {space}. Use degree=0.")
    bandwidth = as_positive(bandwidth, "bandwidth")
    if bandwidth.ndim and not (is_numeric and bandwidth.shape == space.shape):
        per_column = ", or one per column of X" * is_numeric
        raise ValueError(f"bandwidth has shape {bandwidth.shape}. Pass one number{per_column}.")
    labels = None
    if isinstance(space, Discrete) and not is_traced(points):
        levels, points = np.unique(as_labels(X, "X"), return_inverse=True)
        labels = tuple(levels.tolist())
    dtype = y.dtype if isinstance(space, Discrete) else np.promote_types(points.dtype, y.dtype)
    model = KernelRegression(
        space=space,
        response_space=response_space,
        X=copy_if_mutable(points[:, :0] if isinstance(space, Precomputed) else points),
        y=y.astype(dtype),
        bandwidth=bandwidth.astype(dtype),
        kernel=as_option(kernel, "kernel", KERNELS),
        degree=int(degree),
        response_shape=response_shape,
        labels=labels,
        columns=None if isinstance(space, Precomputed) else get_column_names(X),
    )
    return model, points
