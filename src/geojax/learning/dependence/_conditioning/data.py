"""The checked arguments of a method along z, and what is derived from them on demand."""

import functools
from typing import Any

import jax
import numpy as np

from geojax._core.backend import Array, canonicalize_dtype, convert_if_concrete, is_tracing, xp
from geojax._core.inputs import as_option, require_common_length
from geojax._core.jobs import require_memory
from geojax.geometry._internal import as_sample
from geojax.learning import _calibration as calibration
from geojax.learning._common.distances import Distances, build_distances, get_result_dtype
from geojax.learning._common.kernel_weights import KERNELS
from geojax.learning._resampling.design import as_design
from geojax.learning._resampling.order import compute_canonical_order, get_sort_keys
from geojax.learning.dependence._conditioning import bandwidth as rules
from geojax.learning.dependence._conditioning.adjustment import build_adjusted_distances
from geojax.learning.dependence._conditioning.covariates import (
    as_covariates,
    as_locations,
    choose_curve_column,
)
from geojax.learning.dependence._conditioning.kernel import (
    KernelCenters,
    KernelWeights,
    balance_classes,
    compute_kernel_weights,
    compute_scott_bandwidth,
    count_effective_clusters,
    find_classes,
    get_deviations_per_bandwidth,
)
from geojax.learning.dependence._statistics.covariance import compute_influence, estimate_dependence
from geojax.learning.dependence._statistics.low_rank import LocalFit, estimate_low_rank
from geojax.learning.dependence._statistics.residual_regression import (
    Regression,
    label_cluster_column,
    regress_samples,
)

MIN_SAMPLE_COUNT = 4
"""The fewest rows for which a bias-corrected distance covariance exists."""

_ARRAYS_PER_LOCATION = 40  # of n numbers each, at the peak


class ConditionalData:
    """Two samples, their covariates, a kernel, and the locations to report on.

    With `product_kernel` the kernel is on all of z by default, as in the published method.

    Attributes
    ----------
    samples : the space and the checked points of x and of y
    z : all the covariates
    kernel_z : those that the kernel is on
    is_adjusted : whether `distances` are between residuals on z
    order : a canonical order of the rows, sorted by `kernel_z`
    """

    def __init__(
        self,
        data: tuple,
        spaces: tuple,
        at: Any = None,
        bandwidth: Any = None,
        kernel: str = "gaussian",
        *,
        along: Any = None,
        clusters: Any = None,
        strata: Any = None,
        product_kernel: bool = False,
        basis_size: int | None = None,
        mesh: Any = None,
    ) -> None:
        self.basis_size, self.mesh, self._cluster_labels = basis_size, mesh, clusters
        self.samples = tuple(
            as_sample(data[i], name, spaces[i], f"{name}_space") for i, name in enumerate("xy")
        )
        self.z = z = as_covariates(data[2], spaces[2])
        arrays = {"x": self.samples[0][1], "y": self.samples[1][1], "z": z.points}
        self.n = require_common_length(arrays, at_least=MIN_SAMPLE_COUNT)
        self.kernel = as_option(kernel, "kernel", KERNELS)
        self.dtype = get_result_dtype(*arrays.values())
        keys = get_sort_keys(*self.samples[::-1], (z.space, z.points), (None, z.strata))
        self.design = as_design(self.n, clusters, strata, keys)
        is_published = product_kernel and along is None and at is None
        column = None if is_published else choose_curve_column(z, along, at, bandwidth)
        self.kernel_z = z if column is None else z.select_column(column)
        self.is_adjusted = column is not None or strata is not None
        leading = [self.kernel_z.strata, *get_sort_keys((z.space, self.kernel_z.points))]
        self.order = compute_canonical_order(leading, [xp.argsort(self.design.order)])
        self.at = as_locations(at, self.kernel_z, self.order)
        require_memory(
            8 * _ARRAYS_PER_LOCATION * self.n * len(self.at) / (1 + 3 * self.is_low_rank),
            f"{len(self.at):,} locations among {self.n:,} rows",
            "Pass fewer locations in at.",
        )
        self._rule, self._given_bandwidth = None, None
        if isinstance(bandwidth, str):
            self._rule = as_option(bandwidth, "bandwidth", ("scott", "min_covariance"))
        elif bandwidth is not None:
            self._given_bandwidth = rules.as_bandwidth(bandwidth, self.kernel_z)

    @property
    def is_low_rank(self) -> bool:
        """Whether local estimates use features. A trace, which may be differentiated, does not."""
        return self.n > calibration.MAX_DENSE_CURVE_SIZE and not is_tracing()

    @property
    def clusters(self) -> Array | None:
        """Each row's cluster, or None for independent rows."""
        return self.design.clusters if self.design.has_clusters else None

    @functools.cached_property
    def classes(self) -> list[Array | None]:
        """The result of `find_classes` for x and for y."""
        return [find_classes(*sample) for sample in self.samples]

    @functools.cached_property
    def regression(self) -> Regression:
        """The fit of x and y on z and the strata."""
        z = label_cluster_column(self.z, self._cluster_labels)
        return regress_samples(self.samples, z, self.design, self.basis_size, self.mesh)

    @functools.cached_property
    def distances(self) -> tuple[Distances, Distances]:
        """Those of x and of y that the curve is estimated from."""
        if self.is_adjusted:
            return build_adjusted_distances(self.samples, self.classes, self.regression)
        return build_distances(*self.samples[0]), build_distances(*self.samples[1])

    @functools.cached_property
    def _scott(self) -> KernelCenters:
        z = self.kernel_z
        factor = get_deviations_per_bandwidth(self.kernel, z.dim)
        bandwidth = factor * compute_scott_bandwidth(z, self.order)
        return KernelCenters.from_covariates(z, bandwidth, self.kernel)

    @functools.cached_property
    def _trend_strength(self) -> Array:
        return rules.estimate_trend_strength(self.distances, self._scott, self.order)

    @functools.cached_property
    def bandwidth(self) -> Array:
        """A number, or one for each numeric column of `kernel_z`."""
        if self._given_bandwidth is not None:
            return self._given_bandwidth
        z, scott, width = self.kernel_z, self._scott, 1.0
        if self._rule == "min_covariance" and z.dim:
            if is_tracing():
                raise TypeError(
                    "bandwidth='min_covariance' requires concrete arrays and cannot run under "
                    "jax.jit, jax.vmap or jax.grad. Pass a number, or bandwidth='scott'."
                )
            x, y = (Distances(d.data, d.space) for d in self.distances)
            width = rules.minimize_covariance(
                lambda w: self._fit((x, y), w).estimates.covariance_squared, scott, self.order
            )
        elif self._rule is None and z.dim and len(self.at) and not self.is_adjusted:
            width = rules.choose_default_width(self._trend_strength, scott, self.order)
        bandwidth = width * scott.bandwidth
        return bandwidth[0] if z.space is None and z.dim == 1 else bandwidth

    @functools.cached_property
    def centers(self) -> KernelCenters:
        """The kernel on every row."""
        return KernelCenters.from_covariates(self.kernel_z, self.bandwidth, self.kernel)

    def compute_weights(self, width: float = 1.0) -> tuple[KernelWeights, KernelWeights]:
        """Return `weights` and `balanced_weights` for a multiple of the bandwidth."""
        if not len(self.at):
            w = np.zeros((self.n, 0), canonicalize_dtype(float))
            return (KernelWeights(w, w[0], np.zeros(0, bool)),) * 2
        at = KernelCenters.from_covariates(self.at, width * self.bandwidth, self.kernel)
        weights, mass = jax.tree.map(
            convert_if_concrete, compute_kernel_weights(at, self.centers.widen(width))
        )
        if self.clusters is not None:
            counts = count_effective_clusters(weights.values, self.clusters)
            is_spread = counts >= calibration.MIN_EFFECTIVE_CLUSTER_COUNT
            weights = weights._replace(supported=weights.supported & is_spread)
        labels = [classes for classes in self.classes if classes is not None]
        if not labels:
            return weights, weights
        balanced = balance_classes(weights, mass, labels)
        return weights._replace(supported=balanced.supported), balanced

    @functools.cached_property
    def _both_weights(self) -> tuple[KernelWeights, KernelWeights]:
        return self.compute_weights()

    @property
    def weights(self) -> KernelWeights:
        """The kernel's weights at the locations. Support requires enough rows of every class."""
        return self._both_weights[0]

    @property
    def balanced_weights(self) -> KernelWeights:
        """Those weights with the classes of a label made equal; the same object without labels."""
        return self._both_weights[1]

    def estimate_trend_correlation(self) -> Array:
        """Estimate the correlation that trends in z induce between x and y at each location."""
        if not self.kernel_z.dim:
            return 0.0
        at = KernelCenters.from_covariates(self.at, self._scott.bandwidth, self.kernel)
        local = rules.estimate_trend_strength(self.distances, self._scott, self.order, at)
        strength = xp.maximum(local, self._trend_strength)
        return strength * xp.mean((self.bandwidth / self._scott.bandwidth) ** 2)

    def fit_locally(self, w: Array, with_influence: bool = False) -> LocalFit:
        """Estimate the dependence under each column of (n, m) weights."""
        return self._fit(self.distances, w, with_influence)

    def _fit(
        self, distances: tuple[Distances, Distances], w: Array, with_influence: bool = False
    ) -> LocalFit:
        if self.is_low_rank:
            return estimate_low_rank(*distances, w, self.order, self.clusters)
        influence = compute_influence(*distances, w, self.clusters) if with_influence else None
        return LocalFit(estimate_dependence(*distances, w, self.clusters), influence, None)
