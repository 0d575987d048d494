"""A sample's distance matrix without its unit, read a block at a time."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, canonicalize_dtype, is_traced, is_tracing, xp
from geojax._core.batching import compute_chunk_size, count_rows, map_chunks, take_rows
from geojax._core.jobs import track_progress
from geojax._core.results import PyTree, static
from geojax._numerics.elementary import floor_power_of_two, safe_sqrt
from geojax.geometry import Euclidean, MetricSpace, Precomputed
from geojax.geometry._internal import compute_pairwise_distances
from geojax.learning._common.chordal import get_test_space

MAX_STORED_COUNT = 2048
"""Up to this many samples the matrix is computed once; above it, each block when it is read."""

_MIN_EXPONENT = -1000  # the reciprocal of a smaller unit would overflow
_MAX_BLOCK_SIZE = 2**16
_MAX_DIFFERENCE_DIMENSION = 12  # up to it, differences are as fast as a matrix product


class Distances(PyTree):
    """The distances within one sample, divided by `unit`.

    Attributes
    ----------
    data
        The (n, n) matrix of those quotients, or the prepared points of `space`. Euclidean
        points are already divided by `unit`.
    space : MetricSpace or None
    unit : array, shape ()
        A power of two near the sample's diameter. Dividing by it is exact, and keeps products of
        distances in range whatever the data's units.
    """

    data: Any
    space: MetricSpace | None = static(default=None)
    unit: Array = 1.0

    def __len__(self) -> int:
        return count_rows(self.data)

    def block(self, rows: Array, columns: Array) -> Array:
        """Return the distances between two sets of samples, given by index."""
        if self.space is None:
            return xp.asarray(self.data)[rows[:, None], columns]
        space, A, B = self.space, take_rows(self.data, rows), take_rows(self.data, columns)
        if type(space) is Euclidean:
            return _compute_euclidean_block(space, A, B)
        limit = max(space.tile_size, _MAX_BLOCK_SIZE // len(columns))
        D = map_chunks(lambda A: space.block_dist(A, B), A, limit)
        return xp.where(rows[:, None] == columns, 0, D / self.unit)

    def rows(self, rows: Array) -> Array:
        """Return the distances from some samples to all."""
        if self.space is None:
            return xp.take(self.data, rows, axis=0)
        if type(self.space) is Euclidean:
            return _compute_euclidean_block(self.space, take_rows(self.data, rows), self.data)
        return self.block(xp.arange(len(self), dtype=np.int32), rows).T

    def take(self, rows: Array) -> "Distances":
        """Select samples."""
        data = self.block(rows, rows) if self.space is None else take_rows(self.data, rows)
        return Distances(data, self.space, self.unit)


def _compute_euclidean_block(space: Euclidean, A: Array, B: Array) -> Array:
    if space.d == 1:
        return abs(A - B.T)
    if space.d > _MAX_DIFFERENCE_DIMENSION or is_tracing():
        return safe_sqrt(space.block_squared_dist(A, B))
    differences = np.ascontiguousarray(A.T)[:, :, None] - np.ascontiguousarray(B.T)[:, None]
    return np.sqrt(np.einsum("kij,kij->ij", differences, differences))


prepare = backend.jit(lambda space, X: space.prepare(X))
read_block = backend.jit(Distances.block)
"""`Distances.block`, for use outside `jit`."""


def has_cheap_distances(space: MetricSpace) -> bool:
    """Tell whether computing a distance again is about as fast as reading it from memory."""
    return type(space) is Euclidean and space.d <= _MAX_DIFFERENCE_DIMENSION


def build_distances(
    space: MetricSpace, X: Array, *, for_test: bool = False, stored: bool | None = None
) -> Distances:
    """Prepare the distances within a checked sample.

    They are float64 wherever that type is available, because centring cancels digits: in float32,
    one gross outlier would leave none. With `for_test` the distance is that of `get_test_space`.
    `stored` says whether to compute the matrix now, which by default depends on its cost.
    """
    if X.dtype.kind == "f" or isinstance(space, Precomputed):
        X = X.astype(canonicalize_dtype(float), copy=False)
    space = get_test_space(space) if for_test else space
    if has_cheap_distances(space) and not stored:
        unit = _choose_unit(abs(X - X[0]))
        return Distances(X / unit, space, unit)
    if isinstance(space, Precomputed):
        D = X
    elif len(X) <= MAX_STORED_COUNT if stored is None else stored:
        D = compute_pairwise_distances(space, X)
    else:
        data, rows = prepare(space, X), np.arange(len(X), dtype=np.int32)
        first = read_block(Distances(data, space), rows, rows[:1])
        require_finite_distances(first, Distances(data, space))
        unit = _choose_unit(first)
        return Distances(data / unit if type(space) is Euclidean else data, space, unit)
    unit = _choose_unit(D[0])
    return Distances(D * (1 / unit), None, unit)


def _choose_unit(distances: Array) -> Array:
    largest = distances.max()
    if not is_traced(largest):
        return math.ldexp(0.5, max(math.frexp(largest)[1], _MIN_EXPONENT)) if largest else 1.0
    return floor_power_of_two(xp.where(largest > 0, largest, xp.ones_like(largest)))


def require_finite_distances(values: Array, *samples: Distances) -> None:
    """Refuse `values` that a NaN has reached, from distances that were computed block by block."""
    if is_traced(values) or np.isfinite(values).all():
        return
    if spaces := [str(sample.space) for sample in samples if sample.space is not None]:
        raise ValueError(
            f"A distance in {' or '.join(spaces)} is NaN or infinite. Correct its dist method to "
            "give a finite number, for example by clipping the argument of a root or an arccosine."
        )


def get_result_dtype(*arrays: Array) -> np.dtype:
    """Return the floating type that the data determines. Label codes do not count."""
    dtypes = [x.dtype for x in arrays if x.dtype.kind == "f" and x.size]
    return canonicalize_dtype(np.result_type(*dtypes or [float]))


def convert_results(values: Iterable[Array], dtype: np.dtype) -> list[Array]:
    """Cast results to `dtype`. A covariance in the data's units may overflow to infinity."""
    with np.errstate(over="ignore"):
        return [value.astype(dtype) for value in values]


def split_into_tiles(n: int, max_size: int) -> np.ndarray:
    """Split 0, 1, ... into the fewest equal rows of at most `max_size`; the last may exceed n."""
    size = compute_chunk_size(n, max_size)
    return np.arange(n + -n % size, dtype=np.int32).reshape(-1, size)


def sum_over_tile_pairs(term: Callable[[Array], Any], n_tiles: int, description: str = "") -> Any:
    """Add up ``term((i, j))`` over i <= j. With a description, show the progress."""
    pairs = np.transpose(np.triu_indices(n_tiles)).astype(np.int32)
    if is_tracing():
        return jax.tree.map(lambda terms: terms.sum(0), jax.lax.map(term, pairs))
    total, pending = None, []
    for step, pair in enumerate(
        track_progress(list(pairs), description) if description else pairs, 1
    ):
        pending.append(term(pair))
        # The last term runs asynchronously while the host adds the previous one.
        while len(pending) > (step < len(pairs)):
            done = jax.device_get(pending.pop(0))
            total = done if total is None else jax.tree.map(np.add, total, done)
    return total
