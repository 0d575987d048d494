"""The bandwidth of a kernel regression, by cross-validation."""

import dataclasses
from typing import Any

import numpy as np

from geojax._core.backend import Array, is_traced, xp
from geojax._core.inputs import as_positive
from geojax._core.precision import precise
from geojax._core.results import Result
from geojax.geometry import Discrete, Euclidean, Manifold, MetricSpace
from geojax.geometry._internal import to_chart
from geojax.learning._regression.column_scales import fit_column_scales
from geojax.learning._regression.cross_validation import CrossValidation, assign_folds
from geojax.learning._regression.kernel import KernelRegression, build_kernel_model

_GRID_SIZE = 12
_SUBDIVIDED_INTERVAL_COUNT = 4


class BandwidthSelection(Result):
    """The outcome of `select_kernel_bandwidth`.

    Attributes
    ----------
    model : KernelRegression
        Fitted to all the data, with the best bandwidth.
    bandwidth : float, or array of shape (p,)
        The best bandwidth. After a search on p > 1 numeric columns, one for each in its own units.
    bandwidths : array, shape (b,) or (b, p)
        The candidates.
    scores : array, shape (b,)
        The cross-validated mean squared distance of each. It is infinite if a mean on a manifold
        did not converge.
    at_edge : bool
        Whether the best candidate is the smallest or the largest. With a grid of your own, extend
        it. After a search, the data favour the nearest neighbour or no local structure at all.
    has_duplicates : bool
        Whether rows of `X` were found to be repeats of each other, and left out together.

    Examples
    --------
    >>> selection = select_kernel_bandwidth(None, range(9), range(9), [1, 2, 4])
    >>> selection.bandwidth, bool(selection.at_edge)
    (1.0, True)
    """

    model: KernelRegression
    bandwidth: Any
    bandwidths: Array
    scores: Array
    at_edge: Array
    has_duplicates: Array = False

    @property
    def score(self) -> Array:
        """The lowest of `scores`."""
        return self.scores.min(axis=-1)

    def _summary(self) -> dict[str, Any]:
        return {
            name: getattr(self, name)
            for name in ("bandwidth", "score", "at_edge", "has_duplicates")
        }

    def _table(self) -> dict[str, Any]:
        if self.bandwidths.ndim == self.scores.ndim:
            return {"bandwidth": self.bandwidths, "score": self.scores}
        names = self.model.columns or range(self.bandwidths.shape[-1])
        columns = {f"bandwidth[{name}]": self.bandwidths[..., j] for j, name in enumerate(names)}
        return {**columns, "score": self.scores}


@precise
def select_kernel_bandwidth(
    M: MetricSpace | None,
    X: Any,
    y: Any,
    bandwidths: Any = None,
    *,
    n_folds: int | None = None,
    key: Any = None,
    groups: Any = None,
    response_space: Manifold | None = None,
    kernel: str = "gaussian",
    degree: int = 0,
) -> BandwidthSelection:
    """Choose the bandwidth of `kernel_regression` by cross-validation.

    A score is the mean, over the folds, of the mean squared distance between the responses left
    out and their predictions. To score responses on a curved manifold, each mean is sought from
    one first guess; the returned model also restarts from others.

    Parameters
    ----------
    M, X, y, response_space, kernel, degree
        As for `kernel_regression`.
    bandwidths : array_like, shape (b,), optional
        The candidates, in the units of distance. By default a search runs from well below the
        distance between neighbours to well above the largest distance, then twice more around the
        best value. It gives each numeric column its own bandwidth, so their units do not matter.
    n_folds : int, optional
        By default each sample, or each group, is left out in turn. Static under jit.
    key : int or JAX key, optional
        Shuffles the folds: sample or group ``jax.random.permutation(key, n)[i]`` goes to fold
        ``i % n_folds``. Without a key they are assigned in order.
    groups : array_like, shape (n,), optional
        Labels, such as the subject. Samples with one label are left out together. Not traced.
        Without it, near-duplicate rows of `X` are detected and never predict each other, unless
        `X` holds labels or whole numbers. ``groups=range(n)`` turns that off.

    Returns
    -------
    BandwidthSelection

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(0, 6, 50)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.2, 50)
    >>> selection = select_kernel_bandwidth(None, x, y)
    >>> 0.1 < selection.bandwidth < 0.4, bool(selection.at_edge)
    (True, False)
    """
    model, sample = build_kernel_model(M, X, y, 1.0, response_space, kernel, degree)
    folds, n_folds = assign_folds(model.y, n_folds, key, groups)
    if bandwidths is not None:
        bandwidths = _as_bandwidths(bandwidths).astype(model.y.dtype)
    # Equal labels or whole numbers are design points, which new rows will repeat.
    is_numeric, scales = isinstance(model.space, Euclidean), None
    detects_duplicates: Array = groups is None and not isinstance(model.space, Discrete)
    is_integer = (sample == xp.rint(sample)).all(axis=0) if is_numeric else np.zeros(1, bool)
    detects_duplicates = detects_duplicates & ~is_integer.all()
    if bandwidths is None and is_numeric and model.space.shape != (1,):
        responses = to_chart(model.response_space, model.y)
        scales, has_duplicates = fit_column_scales(sample, *responses, folds, detects_duplicates)
        # A narrow kernel on integer codes makes their rows look like repeats.
        sample, detects_duplicates = (
            sample / scales,
            detects_duplicates & (has_duplicates | ~is_integer.any()),
        )
    validation = CrossValidation(model, sample, folds, n_folds, detects_duplicates)
    if bandwidths is None:
        bandwidths, scores = _search_bandwidths(validation)
        bandwidths = bandwidths * validation.unit
    else:
        scores = validation.compute_scores(bandwidths / validation.unit, len(bandwidths))
    if not is_traced(scores) and not np.isfinite(scores).any():
        raise RuntimeError(
            "No bandwidth has a finite score: the responses are spread too widely for their local "
            "means to converge. Try smaller bandwidths."
        )
    bandwidths, index = xp.asarray(bandwidths), scores.argmin()
    at_edge = (bandwidths[index] == bandwidths.min()) | (bandwidths[index] == bandwidths.max())
    if scales is not None:
        bandwidths = bandwidths[:, None] * scales
    best, response_unit = bandwidths[index], validation.smoother.response_unit
    return BandwidthSelection(
        dataclasses.replace(model, bandwidth=best),
        best if is_traced(best) or best.ndim else float(best),
        bandwidths,
        scores * response_unit * response_unit,
        at_edge,
        validation.duplicate_radius > 0,
    )


def _as_bandwidths(bandwidths: Any) -> Array:
    bandwidths = as_positive(bandwidths, "bandwidths")
    if bandwidths.ndim != 1 or not bandwidths.size:
        raise ValueError(
            f"bandwidths has shape {bandwidths.shape}. Pass a list of numbers, or None."
        )
    return bandwidths


def _search_bandwidths(validation: CrossValidation) -> tuple[Array, Array]:
    """Score a wide grid, then two finer ones where the scores are lowest."""
    nearest, farthest = validation.compute_distance_ranges()
    if not is_traced(farthest) and not farthest.any():
        raise ValueError("All the samples of X are equal, so no bandwidth is better than another.")
    # In many dimensions neighbours are all about equally far, and a Gaussian much narrower than
    # that distance still averages several of them.
    bandwidths = xp.geomspace(xp.median(nearest) / 16, 4 * farthest.max(), _GRID_SIZE)
    bandwidths, total_count = bandwidths.astype(nearest.dtype), 3 * _GRID_SIZE
    scores = validation.compute_scores(bandwidths, total_count)
    for refine in (_subdivide_lowest_intervals, _subdivide_around_minimum):
        finer = refine(bandwidths, scores).astype(nearest.dtype)
        bandwidths = xp.concatenate([bandwidths, finer])
        order = bandwidths.argsort()
        scores = xp.concatenate([scores, validation.compute_scores(finer, total_count)])[order]
        bandwidths = bandwidths[order]
    return bandwidths, scores


def _subdivide_lowest_intervals(bandwidths: Array, scores: Array) -> Array:
    """Refine several intervals, since the score can have more than one local minimum."""
    ends = xp.stack([scores[:-1], scores[1:]])
    lower = xp.lexsort((ends.max(axis=0), ends.min(axis=0)))[:_SUBDIVIDED_INTERVAL_COUNT]
    count = _GRID_SIZE // _SUBDIVIDED_INTERVAL_COUNT
    return xp.geomspace(bandwidths[lower], bandwidths[lower + 1], count + 2)[1:-1].ravel()


def _subdivide_around_minimum(bandwidths: Array, scores: Array) -> Array:
    bounds = bandwidths[xp.clip(scores.argmin() + np.array([-1, 1]), 0, len(scores) - 1)]
    return xp.geomspace(*bounds, _GRID_SIZE + 2)[1:-1]
