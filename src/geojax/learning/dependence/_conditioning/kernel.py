"""Kernels on z, the weights that they give, and where those weights support an estimate."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, canonicalize_dtype, convert_if_concrete, is_traced, xp
from geojax._core.results import PyTree, static
from geojax._numerics.elementary import floor_power_of_two
from geojax.geometry import Discrete, Euclidean, MetricSpace
from geojax.learning import _calibration as calibration
from geojax.learning._common.distances import Distances, prepare, require_finite_distances
from geojax.learning._common.kernel_weights import KernelNeighborhoods
from geojax.learning.dependence._conditioning.covariates import Covariates, compute_quantiles
from geojax.learning.dependence._statistics.covariance import sum_within_clusters

_NORMAL_IQR = 1.349
_SPREAD_SAMPLE_SIZE = 128
_SIZE_TOLERANCE = 0.01
_BALANCING_STEPS = 20  # of iterative proportional fitting, when x and y are both labels


class KernelCenters(PyTree):
    """Rows of z with a kernel around each, in the form that compiled code takes."""

    points: Any
    strata: Array
    bandwidth: Array
    space: MetricSpace | None = static()
    kernel: str = static()
    dim: int = static()

    @classmethod
    def from_covariates(cls, z: Covariates, bandwidth: Array, kernel: str) -> "KernelCenters":
        """Prepare covariates, in float64 where that is available."""
        points = z.points.astype(canonicalize_dtype(float))
        points = points if z.space is None else prepare(z.space, points)
        return cls(points, z.strata, bandwidth, z.space, kernel, z.dim)

    def take(self, rows: Array) -> "KernelCenters":
        """Select rows."""
        points, strata = jax.tree.map(lambda x: xp.asarray(x)[rows], (self.points, self.strata))
        return dataclasses.replace(self, points=points, strata=strata)

    def widen(self, factor: Array) -> "KernelCenters":
        """Multiply the bandwidth by `factor`."""
        return dataclasses.replace(self, bandwidth=factor * self.bandwidth)

    def compute_squared_distances(self, other: "KernelCenters") -> Array:
        """Return the squared distances to `other` in bandwidths; infinite across categories."""
        if self.space is None:
            # Subtracting first keeps the digits of a column with a large offset.
            squares = (((self.points[:, None] - other.points) / self.bandwidth) ** 2).sum(-1)
        else:
            squares = (self.space.block_dist(self.points, other.points) / self.bandwidth) ** 2
        return xp.where(self.strata[:, None] == other.strata, squares, np.inf)

    def evaluate_kernel(self, squares: Array) -> Array:
        """Return the kernel at squared distances, as a share of its peak."""
        return xp.exp(-squares / 2) if self.kernel == "gaussian" else xp.maximum(1 - squares, 0)


compute_squared_distances = backend.jit(KernelCenters.compute_squared_distances)
"""`KernelCenters.compute_squared_distances`, for use outside `jit`."""


class KernelWeights(NamedTuple):
    """Weights of n rows at m locations.

    Attributes
    ----------
    values : (n, m)
        Each column sums to one.
    effective_size : (m,)
    supported : (m,)
        Whether the weights are spread over enough rows, and those rows are close: far outside the
        data the weights still sum to one, but the kernel's own mass vanishes.
    """

    values: Array
    effective_size: Array
    supported: Array


def compute_kernel_weights(at: KernelCenters, z: KernelCenters) -> tuple[KernelWeights, Array]:
    """Return the weights at the locations `at`, and the kernel's mass at each, shape (m,)."""
    weights, mass = _compute_weights_and_mass(at, z)
    require_finite_distances(mass, Distances(z.points, z.space))
    return weights, mass


@backend.jit(compile_seconds=3)
def _compute_weights_and_mass(at: KernelCenters, z: KernelCenters) -> tuple[KernelWeights, Array]:
    squares = at.compute_squared_distances(z)
    neighborhoods = KernelNeighborhoods(squares, at.strata[:, None] == z.strata)
    w = neighborhoods.compute_weights(xp.ones((), squares.dtype), z.kernel)
    size = 1 / (w * w).sum(axis=1)
    mass = z.evaluate_kernel(neighborhoods.nearest[:, 0]) / w.max(axis=1)
    is_spread = size >= calibration.MIN_EFFECTIVE_SIZE - _SIZE_TOLERANCE
    return KernelWeights(w.T, size, is_spread & (mass >= calibration.MIN_KERNEL_MASS)), mass


def find_classes(space: MetricSpace, X: Array) -> Array | None:
    """Return class numbers for labels, or for numbers with two values, and otherwise None.

    Each row gets a number below n. Traced numbers with more values all get the same one.
    """
    if not (isinstance(space, Discrete) or (isinstance(space, Euclidean) and space.d == 1)):
        return None
    values = convert_if_concrete(backend.stop_gradient(X)).ravel()
    library = xp if is_traced(values) else np
    if isinstance(space, Discrete):
        return library.searchsorted(library.sort(values), values)
    is_largest = values == values.max()
    is_binary = (is_largest | (values == values.min())).all()
    return (is_largest & is_binary).astype(np.int32) if is_traced(values) or is_binary else None


def balance_classes(weights: KernelWeights, mass: Array, labels: list[Array]) -> KernelWeights:
    """Give the classes of each of `labels` equal weight at every location, and require support.

    A class with too few rows in all to be supported anywhere keeps its weight and is not required,
    provided that two others are large enough.
    """
    w, supported, balanced_rows = weights.values, weights.supported, []
    for classes in labels:
        counts = sum_within_clusters(xp.ones(len(w), w.dtype), classes)[:, None]
        is_large = counts >= calibration.MIN_BALANCED_CLASS_SIZE
        is_required = (is_large | ((is_large / counts).sum() < 1.5)) & (counts < len(w))
        totals, squares = (sum_within_clusters(v, classes) for v in (w, w * w))
        is_spread = totals**2 >= (calibration.MIN_CLASS_SIZE - _SIZE_TOLERANCE) * squares
        is_supported = is_spread & (totals * mass >= calibration.MIN_KERNEL_MASS)
        supported = supported & (is_supported | ~is_required).all(axis=0)
        balanced_rows.append(is_required)
    for _ in range(_BALANCING_STEPS if len(labels) > 1 else 1):
        for classes, is_balanced in zip(labels, balanced_rows, strict=True):
            totals = sum_within_clusters(w, classes)
            is_scaled = is_balanced & (totals > np.finfo(w.dtype).eps)
            shares = xp.where(is_scaled, w / xp.where(is_scaled, totals, 1), 0)
            target = (w * is_scaled).sum(axis=0) / xp.maximum(shares.sum(axis=0), 1)
            w = xp.where(is_scaled, target * shares, w)
    return KernelWeights(w, 1 / (w * w).sum(axis=0), supported)


def count_effective_clusters(w: Array, clusters: Array) -> Array:
    """Return the number of equally weighted clusters that (n, m) weights are equivalent to."""
    return 1 / (w * sum_within_clusters(w, clusters)).sum(axis=0)


def get_deviations_per_bandwidth(kernel: str, dim: int) -> float:
    """Return the ratio of a kernel's bandwidth to its standard deviation along one axis."""
    return 1.0 if kernel == "gaussian" else (dim + 4) ** 0.5


def compute_scott_bandwidth(z: Covariates, order: Array) -> Array:
    """Return Scott's rule for a Gaussian kernel, with a spread that outliers do not inflate."""
    centers = KernelCenters.from_covariates(z, 1.0, "gaussian")
    if z.space is None:
        unit = floor_power_of_two(abs(centers.points).max(axis=0))
        points = xp.take(centers.points, order, axis=0) / unit
        low, high = compute_quantiles(points, (0.25, 0.75))
        robust, plain = (high - low) / _NORMAL_IQR, points.std(axis=0)
    else:
        sample = centers.take(order[:: -(-len(z) // _SPREAD_SAMPLE_SIZE)])
        distances = convert_if_concrete(_compute_block(sample))
        distances = distances[np.triu_indices(len(distances), 1)]
        unit = floor_power_of_two(distances.max())
        squares = (distances / unit) ** 2 / (2 * z.dim)
        robust, plain = 1.5 * xp.median(squares) ** 0.5, squares.mean() ** 0.5
    spread = xp.where(plain > 0, unit * xp.where(robust > 0, xp.minimum(robust, plain), plain), 1)
    return spread * len(z) ** (-1 / (z.dim + 4))


_compute_block = backend.jit(lambda z: z.space.block_dist(z.points, z.points))
