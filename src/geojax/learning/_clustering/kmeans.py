"""K-means in any space that has a mean."""

from typing import Any, NamedTuple

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, xp
from geojax._core.batching import map_chunks
from geojax._core.jobs import track_progress
from geojax._core.precision import precise
from geojax.geometry import Euclidean, Manifold, MetricSpace
from geojax.geometry._internal import compute_pairwise_distances, from_chart, to_chart
from geojax.learning._clustering.group_means import compute_group_means
from geojax.learning._clustering.result import Clustering, order_clusters, renumber_labels
from geojax.learning._clustering.seeding import as_clustering_sample, choose_seeds
from geojax.learning._clustering.tangent_partition import optimize_tangent_partition
from geojax.learning._common.models import get_column_names

# A restart stops when a step is predicted to lower the inertia by less than this share.
_RESTART_TOLERANCE = 1e-5
_FINAL_TOLERANCE = 1e-8
_MIN_GAIN_RATIO = 0.25  # of the actual to the predicted decrease; below it exact means are used
# The largest root mean square relative error of a centre's distances in the tangent space.
_MAX_DISTORTION = 0.1
# Times that error, a bound on the relative error of the difference between two inertias.
_INERTIA_MARGIN_FACTOR = 4
_MAX_CHUNK_ELEMENTS = 2**16


class _Assignment(NamedTuple):
    centers: np.ndarray
    distances: np.ndarray
    """From each centre to each sample, shape (k, n)."""
    labels: np.ndarray
    inertia: float


@precise
def fit_kmeans(M: Any, X: Any, n_clusters: int, *, key: Any, n_init: int = 10) -> Clustering:
    """Partition a sample so that the squared distances to the clusters' Fréchet means are small.

    Each restart is seeded by k-means++ and descends to a local minimum; the best is kept. In the
    result every centre is the Fréchet mean of its cluster, and every sample has the label of its
    nearest centre. The fit cannot run under a JAX transformation.

    Parameters
    ----------
    M : Manifold, ChordalSphere, FullProcrustes or None
        None means rows of numbers. For a space without a mean, use `fit_kmedoids`.
    X : array_like, shape (n, *M.shape)
    n_clusters : int
        At most the number of distinct points.
    key : int or JAX key
    n_init : int
        The number of restarts.

    Returns
    -------
    Clustering

    Examples
    --------
    >>> from geojax.geometry import Sphere
    >>> fit = fit_kmeans(Sphere(2), [[0.8, 0.6], [0.8, -0.6], [-1, 0]], 2, key=0)
    >>> fit.labels.tolist(), (fit.centers.round(6) + 0).tolist()
    ([0, 0, 1], [[1.0, 0.0], [-1.0, 0.0]])
    """
    column_names = get_column_names(X)
    M, X = as_clustering_sample(M, X, n_clusters)
    if type(M).find_mean is MetricSpace.find_mean:
        raise TypeError(f"k-means needs a mean, which {M} does not have. Use fit_kmedoids.")
    space, points = to_chart(M, X)
    points = np.asarray(points)

    minima = _find_local_minima(space, points, n_clusters, n_init, key)
    best = _refine_centers(space, points, minima[0])
    centers = from_chart(M, best.centers[order_clusters(best.labels)])
    labels = renumber_labels(best.labels)
    inertia, sizes = X.dtype.type(best.inertia), np.bincount(labels).astype(np.int32)
    return Clustering(M, centers, labels, inertia, sizes, column_names=column_names)


def _find_local_minima(
    M: MetricSpace, X: np.ndarray, n_clusters: int, n_init: int, key: Any
) -> list[_Assignment]:
    """Return the distinct results of the restarts, lowest inertia first.

    On a curved manifold the restarts run in one tangent space, which costs one logarithm for each
    sample, and the promising ones continue on `M`. If that space distorts the distances, as it
    does for widely spread data, they are repeated on `M` from the start.
    """
    minima: list[_Assignment | None] = []
    visited: set[int] = set()
    distortion = np.inf
    if isinstance(M, Manifold) and not isinstance(M, Euclidean) and M.dim > 0:
        base, vectors = map(np.asarray, _compute_tangent_sample(M, X))
        approximations = _find_local_minima(Euclidean(M.dim), vectors, n_clusters, n_init, key)
        bases, distortion = np.repeat(base[None], n_clusters, axis=0), 0.0
        for approximation in track_progress(approximations, "K-means"):
            margin = _INERTIA_MARGIN_FACTOR * distortion
            if distortion > _MAX_DISTORTION or (
                approximation.inertia > (1 + margin) * approximations[0].inertia
            ):
                break
            state = _assign_clusters(M, X, _move_centers(M, bases, approximation.centers))
            errors = np.linalg.norm(state.distances - approximation.distances, axis=1)
            norms = np.linalg.norm(state.distances, axis=1)
            distortion = max(distortion, np.max(errors / np.where(norms > 0, norms, 1)))
            minima.append(_reduce_inertia(M, X, state, _RESTART_TOLERANCE, visited))
    if distortion > _MAX_DISTORTION:
        seeds = choose_seeds(
            lambda rows: _compute_distances(M, X[rows], X) ** 2, len(X), n_clusters, n_init, key
        )
        for rows in track_progress(list(seeds), "K-means"):
            minima.append(
                _reduce_inertia(M, X, _assign_clusters(M, X, X[rows]), _RESTART_TOLERANCE, visited)
            )
    return sorted(filter(None, minima), key=lambda state: state.inertia)


def _compute_distances(M: MetricSpace, centers: np.ndarray, X: np.ndarray) -> np.ndarray:
    return np.array(compute_pairwise_distances(M, centers, X), float)


def _assign_clusters(M: MetricSpace, X: np.ndarray, centers: np.ndarray) -> _Assignment:
    """Assign samples to their nearest centres; an empty cluster moves to the farthest sample."""
    centers = np.array(centers)
    for _ in range(len(centers) + 1):
        distances = _compute_distances(M, centers, X)
        labels, nearest = distances.argmin(axis=0), distances.min(axis=0)
        sizes = np.bincount(labels, minlength=len(centers))
        if sizes.all():
            return _Assignment(centers, distances, labels, float(nearest @ nearest))
        centers[sizes.argmin()] = X[nearest.argmax()]
    raise ValueError(
        f"n_clusters is {len(centers)}, but X has fewer points that differ by more than rounding "
        "error. Lower n_clusters."
    )


def _reduce_inertia(
    M: MetricSpace, X: np.ndarray, state: _Assignment, tolerance: float, visited: set[int]
) -> _Assignment | None:
    """Lower the inertia until it stalls. Return None on reaching a partition in `visited`.

    `visited` holds the hashes of the partitions of earlier calls, and gains those of this call.
    """
    previously_visited = visited.copy()

    def is_repeated(labels: np.ndarray) -> bool:
        digest = hash(renumber_labels(labels).tobytes())
        visited.add(digest)
        return digest in previously_visited

    while not is_repeated(state.labels):
        trial, expected_gain = state, np.inf
        if isinstance(M, Manifold) and len(state.centers) > 1:
            is_nearest = state.labels == np.arange(len(state.centers))[:, None]
            second_nearest = np.where(is_nearest, np.inf, state.distances).argmin(axis=0)
            candidates = np.stack([state.labels, second_nearest])
            logs = np.asarray(_compute_logs(M, state.centers, candidates, X))
            partition = optimize_tangent_partition(logs, candidates, len(state.centers))
            expected_gain = state.inertia - partition.inertia
            if expected_gain <= tolerance * state.inertia:
                return state
            if is_repeated(partition.labels):
                break
            steps = partition.steps.astype(X.dtype)
            trial = _assign_clusters(M, X, _move_centers(M, state.centers, steps))
            prediction_error = abs(trial.inertia - partition.inertia)
            if prediction_error <= tolerance * trial.inertia and trial.inertia < state.inertia:
                return trial
        if not state.inertia - trial.inertia >= _MIN_GAIN_RATIO * expected_gain:
            trial = _assign_clusters(M, X, compute_group_means(M, X, state.labels))
        if not trial.inertia < (1 - tolerance) * state.inertia:
            return min(state, trial, key=lambda assignment: assignment.inertia)
        state = trial
    return None


def _refine_centers(M: MetricSpace, X: np.ndarray, state: _Assignment) -> _Assignment:
    """Iterate until the centres are the exact means of the samples that are nearest to them."""
    previous_inertia = np.inf
    while True:
        updated = _assign_clusters(M, X, compute_group_means(M, X, state.labels))
        # Labels can change without a lower inertia only through ties within rounding error.
        if np.array_equal(updated.labels, state.labels) or not updated.inertia < previous_inertia:
            return updated
        previous_inertia = updated.inertia
        state = _reduce_inertia(M, X, updated, _FINAL_TOLERANCE, set()) or updated


@backend.jit(static_argnums=0, compile_seconds=2)
def _compute_logs(M: Manifold, centers: Array, candidates: Array, X: Array) -> Array:
    """Return each sample's logarithms at its two candidate centres, shape (2, n, dim)."""
    if isinstance(M, Euclidean):
        return X - xp.take(centers, candidates, axis=0)

    def compute_chunk(rows: tuple[Array, Array]) -> Array:
        return M.log_coordinates(centers[rows[0]], rows[1][:, None])

    return map_chunks(compute_chunk, (candidates.T, X), _MAX_CHUNK_ELEMENTS // X[0].size).swapaxes(
        0, 1
    )


@backend.jit(static_argnums=0, compile_seconds=2)
def _compute_tangent_sample(M: Manifold, X: Array) -> tuple[Array, Array]:
    """Return a central point, and the samples' logarithms at it, shape (n, dim)."""
    base = M.mean_start(X, xp.full(len(X), 1 / len(X), X.dtype))
    chunk_size = _MAX_CHUNK_ELEMENTS // X[0].size
    return base, map_chunks(lambda rows: M.log_coordinates(base, rows), X, chunk_size)


@backend.jit(static_argnums=0)
def _move_centers(M: Manifold, centers: Array, steps: Array) -> Array:
    return M.exp(centers, M.from_coordinates(centers, steps))
