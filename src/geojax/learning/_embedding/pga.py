"""Principal geodesic analysis."""

import numbers
from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_traced, matmul, tensordot
from geojax._core.inputs import as_count, as_floats, require_common_length
from geojax._core.jobs import require_memory
from geojax._core.precision import precise
from geojax._core.results import Result
from geojax._numerics.elementary import compute_norm
from geojax.geometry import Manifold
from geojax.geometry._internal import as_sample, require_space
from geojax.learning._common.models import as_queries, require_defined
from geojax.learning._embedding.principal_axes import (
    compute_principal_axes,
    compute_tangent_moments,
)
from geojax.learning._location.mean import compute_converged_mean


class PrincipalGeodesics(Result):
    """A fitted principal geodesic analysis; see `principal_geodesic_analysis`.

    Attributes
    ----------
    space : Manifold
    mean : array, shape space.shape
        The Fréchet mean.
    components : array, shape (k, *space.shape)
        Tangent vectors at the mean, orthonormal in the metric.
    coordinates : array, shape (n, k)
        The scores of the training data.
    explained_variance, explained_variance_ratio : array, shape (k,)
        The variance of each score (divided by n - 1), and its share of the total.
    converged : bool
        Whether the mean converged; an eager fit raises instead.
    distortion : float
        The relative RMS error of distances in the tangent space, over up to 128 pairs of samples.
        It is 0 in a flat space. Above about 0.1 the scores misrepresent how far apart samples are.

    Examples
    --------
    >>> from geojax.geometry import Euclidean
    >>> pga = principal_geodesic_analysis(Euclidean(2), [[0, 0], [1, 0], [5, 0]], n_components=1)
    >>> pga.transform([[3, 9]]).round(6).tolist(), pga.inverse_transform([1]).round(6).tolist()
    ([[1.0]], [3.0, 0.0])
    """

    space: Manifold
    mean: Array
    components: Array
    coordinates: Array
    explained_variance: Array
    explained_variance_ratio: Array
    converged: Array
    distortion: Array = None

    @property
    def n_components(self) -> int:
        """The number of components kept."""
        return self.coordinates.shape[-1]

    @property
    def n_samples(self) -> int:
        """The number of training samples."""
        return self.coordinates.shape[-2]

    @property
    def component(self) -> np.ndarray:
        """The first column of the table: the numbers from 1 to k."""
        return np.arange(1, self.n_components + 1)

    @property
    def variance(self) -> Array:
        """The table's name for `explained_variance`."""
        return self.explained_variance

    @property
    def share(self) -> Array:
        """The table's name for `explained_variance_ratio`."""
        return self.explained_variance_ratio

    @property
    def cumulative(self) -> Array:
        """The share of the variance that the first 1, 2, ..., k components explain."""
        return self.explained_variance_ratio.cumsum(axis=-1)

    @property
    def diagnostics(self) -> dict[str, Array]:
        """The explained variances, their shares and `converged`, by name."""
        names = ("explained_variance", "explained_variance_ratio", "converged")
        return {name: getattr(self, name) for name in names}

    @precise
    def transform(self, X: Any) -> Array:
        """Return the scores of points.

        Parameters
        ----------
        X : array_like, shape (..., *space.shape)

        Returns
        -------
        array, shape (..., k)
        """
        X, batch = as_queries(self.space, self.space.convert({"X": X})["X"], "X")
        return _compute_scores(self.space, self.mean, self.components, X, batch)

    @precise
    def inverse_transform(self, coordinates: Any) -> Array:
        """Return the points that have the given scores and lie on the principal geodesics' span.

        Parameters
        ----------
        coordinates : array_like, shape (..., k)

        Returns
        -------
        array, shape (..., *space.shape)
        """
        coordinates = as_floats(coordinates, "coordinates")
        if coordinates.shape[-1:] != (self.n_components,):
            raise ValueError(
                f"coordinates has shape {coordinates.shape}, but the model has "
                f"{self.n_components} components. Pass shape (..., {self.n_components})."
            )
        return _reconstruct_points(self.space, self.mean, self.components, coordinates)

    @precise
    def mode(self, index: int = 0, deviations: Any = (-2, -1, 0, 1, 2)) -> Array:
        """Return points along one principal geodesic, for plotting.

        Parameters
        ----------
        index : int
            The component, counted from 0. Static under jit.
        deviations : array_like, shape (...)
            Signed distances from the mean, in standard deviations of that component's score.

        Returns
        -------
        array, shape (..., *space.shape)
        """
        if as_count(index, "index", at_least=0) >= self.n_components:
            raise ValueError(f"index must be below {self.n_components}, the number of components.")
        deviations = as_floats(deviations, "deviations")
        # The variance can underflow where the standard deviation does not.
        scores = self.coordinates[:, index]
        scores = deviations[..., None] * compute_norm(scores) / (len(scores) - 1) ** 0.5
        return _reconstruct_points(self.space, self.mean, self.components[index][None], scores)

    def _summary(self) -> dict[str, Any]:
        distortion = {} if self.distortion is None else {"distortion": self.distortion}
        return {"space": str(self.space), "n_samples": self.n_samples, **distortion}

    def _table(self) -> dict[str, Any]:
        return {
            "component": self.component,
            "variance": self.variance,
            "share": self.share,
            "cumulative": self.cumulative,
        }


@precise
def principal_geodesic_analysis(
    M: Manifold, X: Any, *, n_components: int | float | None = 2
) -> PrincipalGeodesics:
    """Find the geodesics through the mean along which a sample varies most.

    This is principal component analysis of the logarithms at the Fréchet mean, in the metric of
    `M`. It decomposes the smaller of the n × n and dim × dim matrices. Each sign makes the scores
    skew to the right, so it does not depend on the row order, the units or the orientation.

    Parameters
    ----------
    M : Manifold
    X : array_like, shape (n, *M.shape)
    n_components : int, float or None
        How many components to keep, at most ``min(n, M.dim)``; None keeps that many. Static under
        jit. A float below 1 keeps the fewest that explain that share of the variance, and works in
        eager calls only.

    Returns
    -------
    PrincipalGeodesics

    References
    ----------
    Fletcher, Lu, Pizer and Joshi, "Principal geodesic analysis for the study of nonlinear
    statistics of shape", IEEE Transactions on Medical Imaging 23(8), 2004.

    Examples
    --------
    >>> import numpy as np
    >>> from geojax.geometry import SPDLogEuclidean
    >>> X = [np.diag([t, 1 / t]) for t in (1, 2, 5)]
    >>> pga = principal_geodesic_analysis(SPDLogEuclidean(2), X, n_components=0.95)
    >>> pga.n_components, pga.explained_variance_ratio.round(6).tolist(), pga.mode(0).shape
    (1, [1.0], (5, 2, 2))
    """
    require_space(M, "M", Manifold)
    _, X = as_sample(X, "X", M, "M")
    n = require_common_length({"X": X}, at_least=2)
    max_count = min(n, M.dim)
    share = _parse_variance_share(n_components, max_count)
    require_memory(
        X.dtype.itemsize * (3 * X.size + 4 * max_count**2),
        f"Principal geodesic analysis of {n:,} points of {M}",
        "Fit it to a part of the sample and transform the rest.",
    )
    mean = compute_converged_mean(M, X)
    moments = compute_tangent_moments(M, mean.point, X)
    require_defined(M, moments.distortion, "A distance between samples")
    count: Any = max_count if n_components is None else n_components
    if share:
        count = _count_components(share, moments.products)
    components, scores, variances, shares = compute_principal_axes(M, mean.point, moments, count)
    return PrincipalGeodesics(
        M, mean.point, components, scores, variances, shares, mean.converged, moments.distortion
    )


def _parse_variance_share(n_components: Any, max_count: int) -> float | None:
    """Return the share of variance that was asked for, if it was one."""
    if isinstance(n_components, numbers.Real) and not isinstance(n_components, numbers.Integral):
        if not 0 < float(n_components) < 1:
            raise ValueError(
                f"n_components is {n_components}. Pass an integer, or a share between 0 and 1."
            )
        return float(n_components)
    if n_components is not None and as_count(n_components, "n_components") > max_count:
        raise ValueError(
            f"n_components is {n_components}, but it can be at most {max_count}, the smaller of "
            "the number of samples and the dimension."
        )
    return None


def _count_components(share: float, products: Array) -> int:
    """Return the fewest components that explain `share` of the variance."""
    if is_traced(products):
        raise TypeError("n_components fixes shapes, so it must be an integer under jit or vmap.")
    cumulative = np.cumsum(np.linalg.eigvalsh(np.asarray(products))[::-1])
    return int(np.argmax(cumulative >= share * cumulative[-1])) + 1


@backend.jit(static_argnums=4)
def _compute_scores(
    M: Manifold, mean: Array, components: Array, X: Array, batch: tuple[int, ...]
) -> Array:
    scores = matmul(M.log_coordinates(mean, X), M.to_coordinates(mean, components).T)
    return scores.reshape(*batch, len(components))


@backend.jit
def _reconstruct_points(M: Manifold, mean: Array, components: Array, scores: Array) -> Array:
    return M.exp(mean, tensordot(scores.astype(mean.dtype), components))
