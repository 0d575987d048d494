"""Classical multidimensional scaling."""

from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, xp
from geojax._core.inputs import as_count, require_common_length
from geojax._core.precision import precise
from geojax._core.results import Result
from geojax.geometry._internal import FlatManifold, as_sample, to_chart
from geojax.learning._common.gower import compute_gower_matrix, compute_principal_coordinates


class MultidimensionalScaling(Result):
    """The result of `compute_mds`.

    Attributes
    ----------
    coordinates : array, shape (n, k)
        Centred, and in the units of the distances. A column whose eigenvalue is 0 or less is 0.
    eigenvalues : array, shape (n,)
        All eigenvalues of the doubly centred squared distances, in decreasing order. Some are
        negative unless the distances are those of points in a Euclidean space.

    Examples
    --------
    >>> from geojax.geometry import Sphere
    >>> compute_mds(Sphere(2), [[1, 0], [0, 1], [-1, 0], [0, -1]])
    MultidimensionalScaling
      n_components    2
      negative_count  1
      negative_share  0.2
    <BLANKLINE>
      component  eigenvalues  explained_variance_ratio
              1        4.935                       0.5
              2        4.935                       0.5
    """

    coordinates: Array
    eigenvalues: Array

    @property
    def n_components(self) -> int:
        """The number of coordinates, k."""
        return self.coordinates.shape[-1]

    @property
    def component(self) -> np.ndarray:
        """The numbers 1 to k, as in the labels of plots."""
        return np.arange(1, self.n_components + 1)

    @property
    def explained_variance_ratio(self) -> Array:
        """The share of each of the first k eigenvalues in the sum of the positive ones."""
        positive = xp.maximum(self.eigenvalues, 0)
        return _divide_by_sum(positive[..., : self.n_components], positive)

    @property
    def negative_count(self) -> Array:
        """The number of eigenvalues that are negative beyond rounding."""
        return xp.sum(self.eigenvalues < 0, axis=-1)

    @property
    def negative_share(self) -> Array:
        """The share of the negative eigenvalues in the sum of all absolute eigenvalues."""
        magnitudes = xp.abs(self.eigenvalues)
        return _divide_by_sum(magnitudes * (self.eigenvalues < 0), magnitudes).sum(axis=-1)

    def _summary(self) -> dict[str, Any]:
        names = "n_components", "negative_count", "negative_share"
        return {name: getattr(self, name) for name in names}

    def _table(self) -> dict[str, Any]:
        return {
            "component": self.component,
            "eigenvalues": self.eigenvalues[..., : self.n_components],
            "explained_variance_ratio": self.explained_variance_ratio,
        }


def _divide_by_sum(values: Array, terms: Array) -> Array:
    total = terms.sum(axis=-1, keepdims=True)
    return values / xp.where(total > 0, total, 1)


@precise
def compute_mds(M: Any, X: Any, n_components: int = 2) -> MultidimensionalScaling:
    """Find Euclidean coordinates whose distances approximate those of a sample.

    This is classical scaling, also called principal coordinates analysis. It needs only distances.
    Its time is cubic in n, except in flat spaces such as `SPDLogEuclidean`, where it is linear.
    The sign of each coordinate makes it skew to the right.

    Parameters
    ----------
    M : MetricSpace or None
        With `Precomputed`, X is a distance matrix. None means rows of numbers, or labels.
    X : array_like, shape (n, *M.shape)
    n_components : int
        Less than n. Static under jit.

    Returns
    -------
    MultidimensionalScaling

    Examples
    --------
    >>> from geojax.geometry import Precomputed
    >>> mds = compute_mds(Precomputed(), [[0, 1, 6], [1, 0, 5], [6, 5, 0]], n_components=1)
    >>> mds.coordinates.round(3).tolist()
    [[-2.333], [-1.333], [3.667]]
    """
    M, X = as_sample(X, "X", M, "M")
    n, n_components = require_common_length({"X": X}), as_count(n_components, "n_components")
    if n_components >= n:
        raise ValueError(
            f"n_components is {n_components}, but {n} samples span at most {n - 1} dimensions. "
            "Lower n_components."
        )
    if isinstance(M, FlatManifold):
        coordinates, eigenvalues = _decompose_chart(to_chart(M, X)[1], n_components)
    else:
        coordinates, eigenvalues = compute_principal_coordinates(compute_gower_matrix(M, X))
    coordinates = xp.where(eigenvalues[:n_components] > 0, coordinates[:, :n_components], 0)
    skewness = xp.sum(
        (coordinates / xp.where(coordinates.any(), xp.abs(coordinates).max(), 1)) ** 3, 0
    )
    return MultidimensionalScaling(xp.where(skewness < 0, -coordinates, coordinates), eigenvalues)


@backend.jit(static_argnums=1, compile_seconds=1e3)
def _decompose_chart(points: Array, n_components: int) -> tuple[Array, Array]:
    """Return the principal coordinates and eigenvalues of vectors, without an n × n matrix."""
    points = points - points[0]
    vectors, singular_values, _ = xp.linalg.svd(points - points.mean(0), full_matrices=False)
    tolerance = max(points.shape) ** 0.5 * 4 * xp.finfo(points.dtype).eps * singular_values[0]
    singular_values = xp.where(singular_values > tolerance, singular_values, 0)
    rank = len(singular_values)
    coordinates = xp.pad(vectors * singular_values, ((0, 0), (0, max(0, n_components - rank))))
    return coordinates, xp.pad(singular_values**2, (0, len(points) - rank))
