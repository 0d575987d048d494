"""Outliers in any metric space, and mirrored specimens among shapes."""

from typing import Any

import numpy as np

from geojax._core.backend import Array, is_traced
from geojax._core.inputs import require_common_length
from geojax._core.jobs import track_progress
from geojax._core.precision import precise
from geojax._core.results import Result
from geojax._numerics.elementary import get_epsilon
from geojax.geometry import FullProcrustes, KendallShape, Precomputed, align_landmarks
from geojax.geometry._internal import as_sample, compute_pairwise_distances, require_space

# These determine the share of a clean sample that is flagged; see studies/outliers.py.
_NEIGHBOR_COUNT = 5  # a tight cluster of more samples than this is a group
_FENCE_WIDTH = 2.5  # in interquartile ranges above the third quartile
_MIN_THRESHOLD = 1.6  # in many dimensions the scores concentrate, and the fence with them
_MIN_ROUNDED_THRESHOLD = 3.0  # rounded data has few distinct radii, so its quartiles can coincide
_MAX_ROUNDED_DISTINCT_SHARE = 0.2
_MAX_MIRRORED_DISTANCE_RATIO = 2 / 3
_MAX_AMBIGUOUS_SHARE = 0.1

_MAX_BLOCK_ELEMENTS = 2**22
_MAX_ORIENTATION_ITERATIONS = 10


class Outliers(Result):
    """The result of `detect_outliers`. Its table and `to_frame` list the flagged samples.

    Attributes
    ----------
    scores : array, shape (n,)
        How many times more isolated a sample is than its neighbours. Typical samples score about 1.
    threshold : float
        The score above which a sample is flagged.
    is_outlier : array of bool, shape (n,)
        True for a score above `threshold`, and for every reflected specimen.
    is_reflected : array of bool, shape (n,)
        True for a specimen whose mirror image fits the majority. False outside shape spaces.
    worst_landmark : array of int, shape (n,), or None
        For shapes, the index of the landmark that differs most from the specimen's neighbours,
        after undoing any reflection.
    indices : array of int
        The flagged samples, in descending order of score.
    outlier_count : int

    Examples
    --------
    >>> from geojax.geometry import Euclidean
    >>> result = detect_outliers(Euclidean(1), [*range(20), 100])
    >>> result.indices.tolist(), bool(result.scores[20] > result.threshold)
    ([20], True)
    """

    scores: Array
    threshold: Array
    is_outlier: Array
    is_reflected: Array
    worst_landmark: Array | None

    @property
    def indices(self) -> np.ndarray:
        order = np.argsort(-np.asarray(self.scores), kind="stable")
        return order[np.asarray(self.is_outlier)[order]]

    @property
    def outlier_count(self) -> int:
        return int(np.sum(self.is_outlier))

    def _summary(self) -> dict[str, Any]:
        return {"threshold": self.threshold, "outlier_count": self.outlier_count}

    def _table(self) -> dict[str, Any]:
        shape_names = () if self.worst_landmark is None else ("is_reflected", "worst_landmark")
        columns = {name: np.asarray(getattr(self, name)) for name in ("scores", *shape_names)}
        return {"indices": self.indices} | {k: x[self.indices] for k, x in columns.items()}


@precise
def detect_outliers(M: Any, X: Any) -> Outliers:
    """Flag samples that lie far from all others, and specimens that were digitised mirrored.

    A sample's radius is the distance to its fifth nearest neighbour. Its score is that radius
    divided by the median radius of those neighbours, or of all samples if that is larger. So a
    separate group of six or more is not flagged for being distant or diffuse. The threshold is
    2.5 interquartile ranges above the third quartile of the log scores, and at least 1.6. Flags
    are for inspection, and are not a significance test.

    Parameters
    ----------
    M : MetricSpace
        With `KendallShape` or `FullProcrustes`, reflections and landmarks are examined too.
    X : array_like, shape (n, *M.shape)
        At least 8 concrete samples. Below 16, fewer neighbours are used.

    Returns
    -------
    Outliers

    Examples
    --------
    >>> from geojax.datasets import load_trilobites
    >>> heads = load_trilobites().landmarks.copy()
    >>> heads[7, :, 0] *= -1
    >>> detect_outliers(KendallShape((16, 2)), heads).is_reflected.nonzero()[0].tolist()
    [7]
    """
    require_space(M, "M")
    X = as_sample(X, "X", M, "M")[1]
    if is_traced(X):
        raise TypeError("X must be concrete: detect_outliers cannot run under jax.jit or jax.vmap.")
    n, X = require_common_length({"X": X}, at_least=8), np.asarray(X)
    neighbors, radii, resolutions = _find_neighbors(M, X, min(_NEIGHBOR_COUNT, (n - 1) // 3))
    # Tied samples have a radius of 0, so a scale is at least the distance to a distinct sample.
    scales = np.maximum(radii, resolutions)
    local_scales = np.median(scales[neighbors], axis=1)
    scores = radii / np.maximum(local_scales, np.median(scales))
    distinct_count = 1 + np.sum(
        np.diff(np.sort(radii)) > get_epsilon(radii) ** 0.8 * np.median(scales)
    )
    is_rounded = distinct_count <= _MAX_ROUNDED_DISTINCT_SHARE * n
    # Samples in a group that is tighter than the rest must not widen the fence.
    fence = np.exp(_compute_fence(np.log(np.maximum(scores, 0.5))))
    threshold = max(fence, _MIN_ROUNDED_THRESHOLD if is_rounded else _MIN_THRESHOLD)

    is_reflected, worst_landmark = np.zeros(n, bool), None
    if isinstance(M, KendallShape | FullProcrustes):
        space = KendallShape(M.shape)
        is_reflected = _detect_reflections(space, X)
        if is_reflected.any():
            X = np.where(is_reflected[:, None, None], _reflect_landmarks(X), X)
            neighbors = _find_neighbors(space, X, neighbors.shape[1])[0]
        worst_landmark = _find_worst_landmarks(space, X, neighbors)
    is_outlier = (scores > threshold) | is_reflected
    return Outliers(scores, scores.dtype.type(threshold), is_outlier, is_reflected, worst_landmark)


def _compute_fence(values: np.ndarray) -> float:
    lower, upper = np.quantile(values, [0.25, 0.75])
    return upper + _FENCE_WIDTH * (upper - lower)


def _find_neighbors(M: Any, X: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """Return `count` neighbours, the distance to the last, and that to the nearest distinct one."""
    n, parts = len(X), []
    block_size = max(1, _MAX_BLOCK_ELEMENTS // n)
    for start in track_progress(range(0, n, block_size), "Nearest neighbours"):
        block = X[start : start + block_size]
        if not isinstance(M, Precomputed):
            block = compute_pairwise_distances(M, block, None if len(block) == n else X)
        distances = np.array(block)
        zero = 64 * get_epsilon(distances) * np.median(distances[:, :: 1 + n // 256], axis=1)
        np.fill_diagonal(distances[:, start:], np.inf)
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count].copy()
        radii = np.take_along_axis(distances, nearest, axis=1).max(axis=1)
        resolutions = distances.min(axis=1, where=distances > zero[:, None], initial=np.inf)
        parts.append((nearest, radii, resolutions))
    return tuple(np.concatenate(part) for part in zip(*parts, strict=True))


def _reflect_landmarks(X: np.ndarray) -> np.ndarray:
    return np.concatenate([-X[..., :1], X[..., 1:]], axis=-1)


def _detect_reflections(M: KendallShape, X: np.ndarray) -> np.ndarray:
    """Flag specimens far from the mean shape of the majority, whose mirror images are near it."""
    both, mean = np.stack([X, _reflect_landmarks(X)]), X[0]
    is_mirror_closer = np.zeros(0, bool)
    for _ in range(_MAX_ORIENTATION_ITERATIONS):
        distances = np.asarray(M.dist(mean, both))
        previous, is_mirror_closer = is_mirror_closer, distances[1] < distances[0]
        if np.array_equal(previous, is_mirror_closer):
            break
        oriented = np.where(is_mirror_closer[:, None, None], both[1], both[0])
        mean = np.asarray(align_landmarks(oriented, mean)).mean(axis=0)
    given, mirrored = distances[::-1] if np.mean(is_mirror_closer) > 0.5 else distances
    is_far = given > _compute_fence(distances.min(axis=0)) + get_epsilon(X) ** 0.5
    is_reflected = is_far & (mirrored < _MAX_MIRRORED_DISTANCE_RATIO * given)
    # If the sample is spread across both orientations, neither of them is an error.
    is_ambiguous = (mirrored < given) & ~is_reflected
    return is_reflected & (is_ambiguous.mean() <= _MAX_AMBIGUOUS_SHARE)


def _find_worst_landmarks(M: KendallShape, X: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """Return the landmark whose omission most improves the fit of the neighbours' mean shape."""
    X = np.asarray(M.project(X))[:, None]
    means = np.asarray(M.project(M.geodesic(X, X[neighbors, 0], 1.0).mean(axis=1)))
    residuals = X[:, 0] - np.sum(X[:, 0] * means, axis=(1, 2), keepdims=True) * means
    # Superimposition spreads a landmark's error over the others in proportion to its leverage.
    leverages = 1 / M.shape[0] + np.sum(means**2, axis=2)
    reductions = np.sum(residuals**2, axis=2) / np.maximum(1 - leverages, get_epsilon(X))
    return reductions.argmax(axis=1).astype(np.int32)
