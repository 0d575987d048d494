"""The tests of many features, one block at a time; each block is one call on the device."""

import collections
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, count_cores, is_cpu_backend, xp
from geojax._core.batching import compute_chunk_size, map_chunks, take_rows
from geojax._core.jobs import get_free_memory, track_progress
from geojax._core.threads import open_thread_pool
from geojax.geometry import MetricSpace
from geojax.learning._resampling.pvalues import compute_null_maxima, compute_pvalues, standardize
from geojax.learning._resampling.sharding import map_across_devices
from geojax.learning.dependence._statistics.feature_kernels import (
    compute_kernels,
    compute_slopes,
    prepare_features,
)
from geojax.learning.dependence._statistics.feature_response import Response
from geojax.learning.dependence._statistics.features import FeatureGroup
from geojax.learning.dependence._statistics.tail import needs_tail_count

_CPU_BLOCK_SIZE = 256
_CPU_BLOCK_ELEMENTS = 2**24
_CPU_CHUNK_ELEMENTS = 2**18  # of the kernels that are held at once; they stay in cache
_DEVICE_BLOCK_SIZE = 4096
_DEVICE_TAIL_SIZE = 128
_DEVICE_COPIES = 16  # of a block's kernels that the free memory must hold
_MAX_PENDING_BLOCKS = 8
_ROUNDING = 2.0**-44


class BlockSizes(NamedTuple):
    """How many features are read together, have kernels at once, and share a tail loop."""

    block: int
    chunk: int
    tail: int


class FeatureResults(NamedTuple):
    """One row per feature.

    `correlations` holds the plug-in and the bias-corrected squared correlation. `scores` holds the
    standardised statistic, followed within `_test_block` by its resamples. `run_single_tests`
    leaves `is_valid` and `scores` as None.
    """

    is_valid: Array
    correlations: Array
    pvalues: Array
    approximate_pvalues: Array
    scores: Array
    slopes: Array | None


def choose_block_sizes(group: FeatureGroup, n: int, n_resamples: int) -> BlockSizes:
    """Fit chunks to the cache on a CPU, and blocks to the free memory on an accelerator."""
    elements = n * max(n, 4 * math.prod(group.space.shape)) + 4 * n_resamples
    if is_cpu_backend():
        size = compute_chunk_size(
            len(group.indices), min(_CPU_BLOCK_SIZE, _CPU_BLOCK_ELEMENTS / elements)
        )
        return BlockSizes(size, max(1, _CPU_CHUNK_ELEMENTS // (n * n)), 1)
    # A power of two is unaffected by small changes in free memory, so a program is reused.
    limit = 2 ** int(math.log2(max(1, get_free_memory() / (8 * _DEVICE_COPIES * elements))))
    size = compute_chunk_size(len(group.indices), min(limit, _DEVICE_BLOCK_SIZE))
    return BlockSizes(size, size, min(_DEVICE_TAIL_SIZE, max(1, size // 16)))


def _count_tails(
    space: MetricSpace,
    size: int,
    response: Response,
    prepared: Array,
    observed: Array,
    pvalues: Array,
) -> Array:
    """Refine the p-values that rest on few exceedances, `size` features at a time."""
    is_needed = needs_tail_count(pvalues, response.n_resamples)
    queue = xp.argsort(~is_needed, stable=True)

    def refine_batch(state: tuple[Array, Array]) -> tuple[Array, Array]:
        index = take_rows(queue, state[0] + xp.arange(size))
        kernels = compute_kernels(space, prepared[index], response.basis)
        tails = backend.vmap(response.null.count_tail)(kernels, observed[index], is_needed[index])
        tails = xp.where(is_needed[index], tails, pvalues[index])
        return state[0] + size, backend.set_at(state[1], index, tails)

    start = xp.int32(0), pvalues
    return backend.while_loop(lambda state: state[0] < is_needed.sum(), refine_batch, start)[1]


@backend.jit
def _replace_invalid_points(space: MetricSpace, points: Array, substitute: Array) -> Any:
    is_point = space.belongs(points)
    points = xp.where(is_point[(..., *[None] * len(space.shape))], points, substitute)
    return is_point.all(axis=1), points


def _test_features(
    space: MetricSpace, sizes: BlockSizes, points: Array, response: Response, substitute: Array
) -> FeatureResults:
    """Test points of shape (F, n, *shape); invalid ones are flagged, and become `substitute`."""
    is_valid, points = _replace_invalid_points(space, points, substitute)
    prepared = prepare_features(space, points)

    def summarize(prepared: Array) -> tuple[Array, Array, Array]:
        kernels = compute_kernels(space, prepared, response.basis)
        variances = response.compute_covariances(kernels, kernels)
        covariances = response.compute_covariances(kernels, response.kernel)
        return variances, covariances, response.null.summarize(kernels)

    variances, covariances, summaries = map_chunks(summarize, prepared, sizes.chunk)
    y_variances = response.compute_covariances(response.kernel, response.kernel)
    is_defined = (variances > _ROUNDING * variances[:, :1]) & (
        y_variances > _ROUNDING * y_variances[:, :1]
    )
    correlations = covariances / xp.sqrt(xp.where(is_defined, variances * y_variances, np.inf))
    values = response.null.resample(summaries).T
    scores = standardize(values, xp.sqrt(variances[:, 0] * (response.null.matrix**2).sum()))
    pvalues = compute_pvalues(scores[0], scores[1:])
    contrast = response.contrast
    return FeatureResults(
        is_valid & xp.isfinite(variances[:, 0]),
        correlations,
        pvalues,
        _count_tails(space, sizes.tail, response, prepared, values[0], pvalues),
        scores.T,
        None if contrast is None else compute_slopes(space, prepared, points, contrast),
    )


def _test_block(
    mesh: Any,
    space: MetricSpace,
    sizes: BlockSizes,
    keeps_null: bool,
    block: Array,
    response: Response,
    substitute: Array,
) -> tuple[FeatureResults, Array, Array]:
    """Return a block's results, each resample's largest score and, if `keeps_null`, all scores."""
    points = xp.take(block.swapaxes(0, 1), response.order, axis=1)
    results = map_across_devices(
        mesh, lambda *args: _test_features(space, sizes, *args), points, response, substitute
    )
    maxima = compute_null_maxima(results.scores[:, 1:].T)
    scores = results.scores.astype(np.float32) if keeps_null else results.scores[:, :0]
    return results._replace(scores=results.scores[:, 0]), maxima, scores


_test_compiled_block = backend.jit(_test_block, static_argnums=(0, 1, 2, 3))


def _map_ahead(
    pool: Executor, function: Callable[[Any], Any], items: Iterable[Any], depth: int
) -> Iterator[Any]:
    """Yield results in order, while up to `depth` later ones are being computed."""
    pending: collections.deque[Future[Any]] = collections.deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def run_feature_tests(
    group: FeatureGroup, response: Response, mesh: Any, all_scores: np.ndarray | None
) -> tuple[FeatureResults, np.ndarray]:
    """Return the group's results, and each resample's largest score.

    If `all_scores`, shape (1 + resamples, n_features), is given, the group's columns are filled.
    """
    count, space = len(group.indices), group.space
    sizes = choose_block_sizes(group, len(response.order), response.n_resamples)
    slices = [slice(start, start + sizes.block) for start in range(0, count, sizes.block)]
    substitute = group.read_checked(slice(1))[0, 0]
    # Compiling a whole block takes as long as screening 10,000 features on NumPy, and its shapes
    # vary with the regressors. So on a CPU only the geometry within it is ever compiled.
    is_on_host = mesh is None and is_cpu_backend()
    test = _test_block if is_on_host else _test_compiled_block
    if mesh is None and not is_on_host:
        response = jax.device_put(response)

    def read_block(columns: slice) -> np.ndarray:
        block = group.read_block(columns)
        if block.shape[1] < sizes.block:
            block = np.take(block, np.arange(sizes.block), axis=1, mode="clip")
        return block

    def compute_block(block: np.ndarray) -> Any:
        with np.errstate(all="ignore"):
            return test(mesh, space, sizes, all_scores is not None, block, response, substitute)

    parts, maxima = [], np.full(response.n_resamples, -np.inf)
    with ThreadPoolExecutor(1) as reader, open_thread_pool(space) as workers:
        blocks = _map_ahead(reader, read_block, slices, 1)
        outputs: Iterator[Any] = map(compute_block, blocks)
        if is_on_host and len(slices) > 1:
            depth = min(count_cores(), _MAX_PENDING_BLOCKS)
            outputs = _map_ahead(workers, compute_block, blocks, depth)
        for columns in track_progress(slices, "Screening"):
            indices = group.indices[columns]
            results, block_maxima, scores = jax.device_get(next(outputs))
            if not results.is_valid.all():
                group.read_checked(columns)
                index = indices[results.is_valid.argmin()]
                raise ValueError(
                    f"A distance between samples of features[:, {index}] is NaN or infinite. "
                    f"Correct the dist method of {space} to give a finite number."
                )
            if all_scores is not None:
                all_scores[:, indices] = scores[: len(indices)].T
            parts.append(results)
            maxima = np.maximum(maxima, block_maxima)
    return jax.tree.map(lambda *rows: np.concatenate(rows)[:count], *parts), maxima
