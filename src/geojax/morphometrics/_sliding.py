"""Sliding of semilandmarks along curves."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from geojax._core.backend import Array
from geojax._core.inputs import as_count, as_option
from geojax._core.jobs import require_memory, track_elapsed_time
from geojax._core.precision import precise
from geojax._core.results import Result, static
from geojax.morphometrics._criteria import CRITERIA, Criterion, ProcrustesDistance
from geojax.morphometrics._curves import Polylines, Topology, build_topology
from geojax.morphometrics._inputs import as_concrete_floats, as_specimens
from geojax.morphometrics._procrustes import (
    normalize_landmarks,
    solve_rotations,
    superimpose_specimens,
)
from geojax.morphometrics._sliding_solver import SlidingProblem, iterate_batches, solve_steps

# Each stage has a smoothing window, in mean spacings of the points, and a relative tolerance.
_STAGES = ((1.0, 1e-3), (0.25, 1e-3), (0.0625, 1e-6))
_DEFAULT_NEWTON_STEPS = 1000
_DEFAULT_TANGENT_PASSES = 9  # as in geomorph
_TANGENT_TOLERANCE = 1e-9  # on the largest step of a pass, in centroid sizes
_MEAN_NAME = "the mean shape of X"


class SlidSemilandmarks(Result):
    """The result of `slide_semilandmarks`.

    Attributes
    ----------
    landmarks : array, shape (n, k, d)
        Each specimen in its own frame and unit. Only the semilandmarks have moved.
    aligned : array, shape (n, k, d)
        The same, rotated to `reference`, with the centroid and size before sliding removed.
    reference : array, shape (k, d)
        The shape that the specimens were last slid towards.
    initial_costs, costs : array, shape (n,)
        Each specimen's bending energy or squared full Procrustes distance from `reference`,
        before and after sliding, at the unit size of `aligned`.
    criterion : str
    converged : bool
        Whether every specimen has converged.
    n_iter : int
        The number of passes. Each solves one linear system per specimen that has not converged.

    Examples
    --------
    >>> X = [[[0, 0], [x, 0], [4, 0], [4, 3], [0, 3]] for x in (1.0, 2.0, 3.0)]
    >>> result = slide_semilandmarks(X, [[0, 1, 2]])
    >>> bool(result.converged), bool(result.costs.sum() < result.initial_costs.sum())
    (True, True)
    """

    landmarks: Array
    aligned: Array
    reference: Array
    initial_costs: Array
    costs: Array
    converged: Array
    n_iter: Array
    criterion: str = static()

    def _summary(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("criterion", "converged", "n_iter")}

    def _table(self) -> dict[str, Any]:
        return {"initial_costs": self.initial_costs, "costs": self.costs}


class _Solution(NamedTuple):
    landmarks: np.ndarray
    """In the frame of the preshapes that were given."""
    reference: np.ndarray
    is_converged: np.ndarray
    pass_count: int


@precise
def slide_semilandmarks(
    X: Any,
    curves: Any,
    *,
    criterion: str = "bending_energy",
    reference: Any = None,
    return_to_curves: bool = True,
    max_iter: int | None = None,
) -> SlidSemilandmarks:
    """Slide semilandmarks along their curves, to remove the effect of their arbitrary spacing.

    A curve is the polyline through its digitised points. The semilandmarks stay on it and in
    order, and no gap between them shrinks below a quarter of its average share of the curve.
    Newton's method finds a local minimum of `criterion` for each specimen.

    Parameters
    ----------
    X : array_like, shape (n, k, 2) or (n, k, 3)
        Landmarks and semilandmarks, in any position, size and rotation.
    curves : sequence of sequences of int
        Each lists the landmarks along a curve, counting from 0. Its two ends are fixed and the
        rest slide. Rows that overlap are joined, so geomorph's rows of (before, slider, after)
        work, and ``[[k - 1, *range(k), 0]]`` is a closed outline with no fixed point.
    criterion : {"bending_energy", "procrustes_distance"}
        The measure of the difference from the reference.
    reference : array_like, shape (k, 2) or (k, 3), optional
        A fixed shape to slide towards, such as the ``reference`` of an earlier result. By default
        the mean shape, which is recomputed as the points move.
    return_to_curves : bool
        False gives geomorph's algorithm, for comparison: the points move along tangent lines,
        leave their curves and can cross, and the iteration seldom converges.
    max_iter : int, optional
        The limit on passes. By default 1,000, or geomorph's 9 if `return_to_curves` is false.

    Returns
    -------
    SlidSemilandmarks

    Warns
    -----
    RuntimeWarning
        If sliding on the curves has not converged after `max_iter` passes.

    Examples
    --------
    >>> X = [[[0, 0], [x, 0], [4, 0], [4, 3], [0, 3]] for x in (1.0, 2.0, 3.0)]
    >>> slide_semilandmarks(X, [[0, 1, 2]]).landmarks[:, 1].round(2).tolist()
    [[2.0, 0.0], [2.0, 0.0], [2.0, 0.0]]
    """
    X = as_specimens(X, "X")
    topology = build_topology(curves, X.shape[1])
    cost_type = CRITERIA[as_option(criterion, "criterion", CRITERIA)]
    default_passes = _DEFAULT_NEWTON_STEPS if return_to_curves else _DEFAULT_TANGENT_PASSES
    max_iter = as_count(default_passes if max_iter is None else max_iter, "max_iter")
    require_memory(
        400 * X.size + 48 * X.shape[1] ** 2,
        f"Sliding {len(X):,} specimens of {X.shape[1]:,} landmarks",
        "Use fewer semilandmarks, or slide a part of the sample at a time with one reference.",
    )
    if reference is not None:
        reference = as_concrete_floats(reference, "reference")
        if reference.shape != X.shape[1:]:
            raise ValueError(f"reference has shape {reference.shape}, but X needs {X.shape[1:]}.")
        reference = normalize_landmarks(as_specimens(reference[None], "reference")[0])[0]

    preshapes, centroids, sizes = normalize_landmarks(X)
    slide = _slide_on_curves if return_to_curves else _slide_on_tangents
    with track_elapsed_time("Sliding semilandmarks"):
        slid, reference, is_converged, pass_count = slide(
            preshapes, topology, cost_type, reference, max_iter
        )
    if return_to_curves and not is_converged.all():
        warnings.warn(
            f"Sliding has not converged for {(~is_converged).sum()} specimens, the first being "
            f"X[{is_converged.argmin()}], after max_iter={max_iter} passes. Raise max_iter.",
            RuntimeWarning,
            stacklevel=4,
        )
    landmarks = X.copy()
    landmarks[:, topology.sliders] = (slid * sizes + centroids)[:, topology.sliders]
    cost = cost_type(reference, topology.sliders, _MEAN_NAME)
    initial_costs, costs = (np.maximum(cost.evaluate(Y)[0], 0) for Y in (preshapes, slid))
    return SlidSemilandmarks(
        landmarks=landmarks,
        aligned=(slid @ solve_rotations(slid, reference)).astype(X.dtype),
        reference=reference.astype(X.dtype),
        initial_costs=initial_costs.astype(X.dtype),
        costs=costs.astype(X.dtype),
        converged=is_converged.all(),
        n_iter=np.int32(pass_count),
        criterion=criterion,
    )


def _compute_mean_shape(X: np.ndarray) -> np.ndarray:
    return normalize_landmarks(superimpose_specimens(normalize_landmarks(X)[0]).mean(axis=0))[0]


def _slide_on_curves(
    X: np.ndarray,
    topology: Topology,
    cost_type: type[Criterion],
    fixed_reference: np.ndarray | None,
    max_iter: int,
) -> _Solution:
    """Minimise on ever less smoothed curves, updating the mean shape once for each stage.

    Iterating the mean to a fixed point would let all specimens drift along their curves together,
    since the total cost falls when the points gather where shapes vary least.
    """
    polylines, rows = Polylines(X, topology, "X"), np.arange(len(X))
    positions = polylines.digitized_positions
    name, template = _MEAN_NAME, polylines
    if fixed_reference is not None:
        name, template = "reference", Polylines(fixed_reference[None], topology, "reference")
    mean_positions = template.digitized_positions.mean(axis=0)
    gaps = topology.compute_gaps(mean_positions)
    for gap in np.flatnonzero(gaps <= np.finfo(float).eps ** 0.5)[:1]:
        raise ValueError(
            f"Landmark {topology.sliders[topology.gap_ends[:, gap].min()]} of {name} coincides "
            "with its neighbour on the curve. Remove one of them."
        )

    slid, pass_count = X.copy(), 0
    for stage, (window, tolerance) in enumerate(_STAGES):
        slid[:, topology.sliders] = polylines.compute_smoothed(rows, positions, window)[0]
        if fixed_reference is None:
            reference = _compute_mean_shape(slid)
        else:  # smoothed like the specimens, so that a copy of it does not slide
            reference = fixed_reference.copy()
            smoothed = template.compute_smoothed(rows[:1], mean_positions[None], window)
            reference[topology.sliders] = smoothed[0, 0]
        cost = cost_type(reference, topology.sliders, name)
        weights = (np.abs(cost.evaluate(slid)[0]) + cost.rounding_error) / len(gaps)
        problem = SlidingProblem(X, topology, polylines, cost, gaps, weights, window)
        if stage == 0:  # start from the digitised or the average spacing, whichever costs less
            starts = positions, np.tile(mean_positions, (len(X), 1))
            digitized, average = (problem.evaluate(rows, start).costs for start in starts)
            positions = np.where((digitized < average)[:, None], *starts)
        positions, is_converged, count = problem.minimize(
            positions, tolerance, max_iter - pass_count
        )
        pass_count += count
        if not is_converged.all():
            break
    slid[:, topology.sliders] = polylines.compute_points(positions)
    reference = reference if fixed_reference is None else fixed_reference
    return _Solution(slid, reference, is_converged, pass_count)


def _slide_on_tangents(
    X: np.ndarray,
    topology: Topology,
    cost_type: type[Criterion],
    fixed_reference: np.ndarray | None,
    max_iter: int,
) -> _Solution:
    """Follow the steps of geomorph's gpagen, which neither centres nor scales between passes."""
    X, sliders = X.copy(), topology.sliders
    name = _MEAN_NAME if fixed_reference is None else "reference"
    rotations = solve_rotations(X, X[0] if fixed_reference is None else fixed_reference)
    for pass_count in range(1, max_iter + 1):
        reference = (X @ rotations).mean(axis=0) if fixed_reference is None else fixed_reference
        if pass_count > 1:
            reference = reference / normalize_landmarks(reference)[2]
        tangents = X[:, topology.neighbors[:, 1]] - X[:, topology.neighbors[:, 0]]
        lengths = np.linalg.norm(tangents, axis=2, keepdims=True)
        tangents /= np.where(lengths > 0, lengths, 1)
        if cost_type is ProcrustesDistance:
            steps = np.einsum("nsd,nsd->ns", tangents, (reference @ rotations.mT - X)[:, sliders])
        else:
            cost = cost_type(reference, sliders, name)
            gradients = np.einsum("nsd,nsd->ns", tangents, cost.evaluate(X)[1])
            steps = np.empty_like(gradients)
            for batch in iterate_batches(*steps.shape):
                hessians = cost.compute_hessians(X[batch], tangents[batch])
                steps[batch] = solve_steps(hessians, gradients[batch])
        X[:, sliders] += steps[..., None] * tangents
        rotations = solve_rotations(X, reference)
        is_converged = np.abs(steps).max(axis=1) <= _TANGENT_TOLERANCE
        if is_converged.all():
            break
    return _Solution(X, reference, is_converged, pass_count)
