"""A kernel regression's prepared data, and the fit at one batch of queries."""

import functools
import math
from typing import Any, Self

import jax

from geojax._core import backend
from geojax._core.backend import Array, is_cpu_backend, matmul, xp
from geojax._core.batching import choose_batch_size, compute_chunk_size, stack_batches
from geojax._core.results import PyTree, static
from geojax.geometry import Euclidean, Manifold, MetricSpace, Precomputed
from geojax.learning._common.kernel_weights import KernelNeighborhoods
from geojax.learning._common.models import choose_unit, to_unit_chart
from geojax.learning._location.weighted_means import compute_weighted_means


class Smoother(PyTree):
    """Responses on a flat manifold are held, and fitted, in its chart and in `response_unit`."""

    space: MetricSpace
    tiles: Any
    covariates: Array  # (p, n) for a local linear fit, and otherwise None
    response_space: Manifold
    y: Array
    response_unit: Array
    kernel: str = static()

    @classmethod
    def from_model(cls, model: Any, sample: Array) -> Self:
        """Prepare a `KernelRegression` whose converted predictors are `sample`."""
        tiles, covariates = _prepare_tiles(model.space, sample), sample.T if model.degree else None
        responses = to_unit_chart(model.response_space, model.y)
        smoother = cls(model.space, tiles, covariates, *responses, model.kernel)
        return smoother if is_cpu_backend() else jax.device_put(smoother)

    def choose_batch_size(self, query_count: int) -> int:
        """Return how many queries to fit at once."""
        array_count = 4 if self.covariates is None else 4 + len(self.covariates)
        if not isinstance(self.response_space, Euclidean):
            array_count += math.prod(self.response_space.shape)
        limit = choose_batch_size(min(query_count, self.space.tile_size), array_count * len(self.y))
        if isinstance(self.response_space, Euclidean):
            return limit
        return compute_chunk_size(query_count, limit)  # each padding row would cost a mean

    def compute_squared_distances(self, queries: Array) -> Array:
        """Return the (m, n) squared distances from a batch of queries to the sample."""
        compute_tile = functools.partial(self.space.block_squared_dist, self.space.prepare(queries))
        squares = backend.map_rows(compute_tile, self.tiles).swapaxes(0, 1)
        return squares.reshape(len(queries), -1)[:, : len(self.y)].astype(self.y.dtype)

    def build_neighborhoods(
        self, queries: Array, usable: Array = True, min_distance: Array = None
    ) -> KernelNeighborhoods:
        """Relate queries to the samples that are `usable`, and at least `min_distance` away."""
        squares = self.compute_squared_distances(queries)
        if min_distance is not None:
            usable = usable & ~(squares < min_distance**2)
        if self.covariates is None:
            return KernelNeighborhoods(squares, usable)
        offsets = (self.covariates - queries[..., None]).astype(self.y.dtype)
        return KernelNeighborhoods(squares, usable, offsets)

    def average_responses(self, weights: Array, *, restart: bool) -> tuple[Array, Array]:
        """Return the mean response under each row of weights, and whether it converged."""
        if isinstance(self.response_space, Euclidean):
            return matmul(weights, self.y), xp.ones(len(weights), bool)
        means = compute_weighted_means(self.response_space, self.y, weights, restart=restart)
        return means.points, means.converged


def choose_predictor_unit(space: MetricSpace, X: Array) -> Array | None:
    """Return a unit that keeps squared distances in range, if `space` allows dividing by one."""
    return choose_unit(X) if isinstance(space, Euclidean | Precomputed) else None


@backend.jit
def _prepare_tiles(space: MetricSpace, X: Array) -> Any:
    """Prepare a sample, and split it into tiles of nearly equal width."""
    return stack_batches(space.prepare(X), compute_chunk_size(len(X), space.tile_size))
