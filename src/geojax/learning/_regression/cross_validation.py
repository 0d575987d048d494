"""Passes over the data in which each sample is predicted from the folds other than its own."""

import dataclasses
import functools
from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_traced, is_tracing, matmul, stop_gradient, xp
from geojax._core.batching import compute_chunk_size, map_batches, map_chunks
from geojax._core.inputs import as_codes, as_count, require_common_length
from geojax._core.jobs import require_memory
from geojax._core.random import as_key, draw_permutation
from geojax._numerics.elementary import get_epsilon
from geojax.geometry import Discrete, Euclidean, Precomputed
from geojax.geometry._internal import compute_pairwise_distances
from geojax.learning._common.models import require_defined
from geojax.learning._location.weighted_means import jit_for_means
from geojax.learning._regression.duplicates import estimate_duplicate_radius
from geojax.learning._regression.kernel import KernelRegression
from geojax.learning._regression.smoother import Smoother, choose_predictor_unit

_MAX_CACHED_SAMPLES = 4096  # their distances take 134 MB
_MAX_DUPLICATE_QUERIES = 128
_MAX_BROADCAST_BANDWIDTHS = 12


def assign_folds(y: Array, n_folds: int | None, key: Any, groups: Any) -> tuple[Array, int]:
    """Return the fold of each sample, and the number of folds."""
    n = require_common_length({"X": y}, at_least=2)
    codes, code_count, noun = np.arange(n, dtype=np.int32), n, "samples"
    if groups is not None:
        if is_traced(groups):
            raise TypeError("groups fixes the number of folds, so it cannot be traced.")
        codes = as_codes(groups, "groups")
        require_common_length({"X": y, "groups": codes})
        code_count, noun = int(codes.max()) + 1, "groups"
        if codes.ndim != 1 or code_count < 2:
            raise ValueError("groups must hold one label per sample, and two different labels.")
    if n_folds is None:
        return codes, code_count
    if as_count(n_folds, "n_folds", at_least=2) > code_count:
        raise ValueError(f"n_folds is {n_folds}, but there are only {code_count} {noun}.")
    if key is None:
        return codes % np.int32(n_folds), n_folds
    ranks = xp.argsort(draw_permutation(as_key(key), code_count))
    return (ranks % n_folds)[codes].astype(np.int32), n_folds


class CrossValidation:
    """Distances and bandwidths here are in multiples of `unit`; errors, in `response_unit`."""

    def __init__(
        self,
        model: KernelRegression,
        sample: Array,
        folds: Array,
        n_folds: int,
        detects_duplicates: Array,
    ) -> None:
        self.space = model.space
        is_cheap = isinstance(model.space, Discrete | Euclidean | Precomputed)
        if not is_cheap and len(sample) <= _MAX_CACHED_SAMPLES:
            sample = compute_pairwise_distances(model.space, sample)
            model = dataclasses.replace(model, space=Precomputed())
        unit = choose_predictor_unit(model.space, sample)
        self.unit = np.ones((), model.y.dtype) if unit is None else unit.astype(model.y.dtype)
        sample = sample if unit is None else sample / unit
        points = sample[:, :0] if isinstance(model.space, Precomputed) else sample
        self.smoother, self.folds = Smoother.from_model(model, points), folds
        self.rows = sample, self.smoother.y, folds
        sizes = backend.add_at(xp.zeros(n_folds, model.y.dtype), folds, 1)
        self.shares = 1 / (n_folds * sizes[folds])
        self.duplicate_radius = np.zeros((), model.y.dtype)
        if is_traced(detects_duplicates) or detects_duplicates:
            count = min(len(sample), _MAX_DUPLICATE_QUERIES)
            queries = sample[np.linspace(0, len(sample) - 1, count).round().astype(np.int32)]
            squares = map_batches(
                functools.partial(_compute_squared_distances, self.smoother),
                queries,
                self.smoother.choose_batch_size(count),
                "Measuring distances",
            )
            self.duplicate_radius = xp.where(
                detects_duplicates, estimate_duplicate_radius(squares), 0
            )

    def _map_rows(self, function: Any, description: str, *arguments: Array) -> Any:
        shared = self.smoother, self.folds, self.duplicate_radius, *arguments
        size = compute_chunk_size(len(self.folds), self.smoother.choose_batch_size(len(self.folds)))
        return map_batches(functools.partial(function, *shared), self.rows, size, description)

    def compute_scores(self, bandwidths: Array, total_count: int) -> Array:
        """Score `bandwidths`, which are among the `total_count` that the caller will score."""
        require_memory(
            2 * bandwidths.nbytes * len(self.folds),
            f"Scoring {len(bandwidths):,} bandwidths",
            "Pass fewer, or None for a search.",
        )
        M, y = self.smoother.response_space, self.smoother.y
        compute_errors = jit_for_means(_compute_errors, M, y, total_count * len(y))
        errors = self._map_rows(compute_errors, "Cross-validating", bandwidths)
        require_defined(self.space, errors, "A cross-validated prediction")
        require_defined(M, errors, "A cross-validated error")
        return matmul(self.shares, xp.where(xp.isnan(errors), xp.inf, errors))

    def compute_distance_ranges(self) -> tuple[Array, Array]:
        """Return each row's distance to the nearest distinct usable point, and to the farthest."""
        return self._map_rows(_compute_distance_ranges, "Measuring distances")


_compute_squared_distances = backend.jit(Smoother.compute_squared_distances)


def _compute_errors(
    smoother: Smoother, folds: Array, duplicate_radius: Array, bandwidths: Array, rows: Any
) -> Array:
    """Return the squared error of each row of a batch at each bandwidth."""
    queries, responses, query_folds = rows
    usable = query_folds[:, None] != folds
    neighborhoods = smoother.build_neighborhoods(queries, usable, duplicate_radius)
    M = smoother.response_space

    def compute_chunk(bandwidths: Array) -> Array:
        weights = xp.concatenate(
            [neighborhoods.compute_weights(h, smoother.kernel) for h in bandwidths]
        )
        points, converged = smoother.average_responses(weights, restart=False)
        squares = M.squared_dist(points.reshape(-1, *responses.shape), responses)
        return xp.where(converged.reshape(squares.shape) | xp.isnan(squares), squares, xp.inf)

    # On NumPy, the means at several bandwidths share the overhead of each iteration.
    is_broadcast = not (is_tracing() or isinstance(M, Euclidean))
    return map_chunks(compute_chunk, bandwidths, _MAX_BROADCAST_BANDWIDTHS if is_broadcast else 1).T


@backend.jit
def _compute_distance_ranges(
    smoother: Smoother, folds: Array, duplicate_radius: Array, rows: Any
) -> tuple[Array, Array]:
    queries, _, query_folds = rows
    squares = stop_gradient(smoother.compute_squared_distances(queries))
    farthest = squares.max(axis=1, keepdims=True)
    is_distinct = squares > xp.maximum(get_epsilon(squares) ** 1.5 * farthest, duplicate_radius**2)
    nearest = xp.where(is_distinct & (query_folds[:, None] != folds), squares, farthest).min(axis=1)
    return xp.sqrt(nearest), xp.sqrt(farthest[:, 0])
