"""Newton's method for the positions of semilandmarks along their curves.

A polyline has a corner at every digitised point, so the cost is not differentiable there and has
spurious local minima. The solver works on a moving average of the polyline, whose window the
caller narrows in stages. A barrier keeps the semilandmarks apart and in order.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from geojax.morphometrics._criteria import Criterion, get_diagonals
from geojax.morphometrics._curves import Polylines, Topology

# The barrier acts on the ratio of a gap to the same gap in the reference.
MIN_GAP_RATIO = 0.25
_BARRIER_ONSET_RATIO = 0.5

_MAX_HESSIAN_ELEMENTS = 2**17  # of one batch of specimens, which then fits in the L2 cache
_RIDGE = 1e-13  # relative; a circle, or a curve of collinear points, has a singular Hessian
_MAX_STEP = 0.25  # as a fraction of the curve
_MAX_BOUNDARY_FRACTION = 0.8
_MAX_BACKTRACKS = 20
_SUFFICIENT_DECREASE = 0.1


def iterate_batches(specimen_count: int, slider_count: int) -> Iterator[slice]:
    """Yield slices of specimens whose Hessians are formed and solved together."""
    size = max(1, _MAX_HESSIAN_ELEMENTS // slider_count**2)
    return (slice(start, start + size) for start in range(0, specimen_count, size))


def solve_steps(hessians: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Return the Newton steps, overwriting the diagonals of `hessians`."""
    diagonals = get_diagonals(hessians)
    diagonals += _RIDGE * np.abs(diagonals) + (diagonals == 0)
    return np.linalg.solve(hessians, -gradients[..., None])[..., 0]


class _Iterate(NamedTuple):
    """The state of some specimens. Derivatives are with respect to `positions`."""

    positions: np.ndarray
    landmarks: np.ndarray
    tangents: np.ndarray
    costs: np.ndarray
    gradients: np.ndarray
    curvatures: np.ndarray
    """The diagonal part of the Hessian that is due to the bending of the curves."""
    slacks: np.ndarray
    """Each gap's distance from its minimum, scaled so that the barrier starts at 1."""

    def take_rows(self, rows: np.ndarray | slice) -> "_Iterate":
        return _Iterate(*(x[rows] for x in self))


@dataclasses.dataclass(frozen=True)
class SlidingProblem:
    """The cost of each specimen's positions: the criterion on smoothed curves, plus the barrier."""

    X: np.ndarray
    topology: Topology
    polylines: Polylines
    criterion: Criterion
    reference_gaps: np.ndarray
    barrier_weights: np.ndarray
    window: float

    @property
    def _slack_scales(self) -> np.ndarray:
        return 1 / ((_BARRIER_ONSET_RATIO - MIN_GAP_RATIO) * self.reference_gaps)

    def evaluate(self, rows: np.ndarray, positions: np.ndarray) -> _Iterate:
        """Evaluate the specimens `rows`. A gap at or below its minimum gives a huge cost."""
        points, tangents, accelerations = self.polylines.compute_smoothed(
            rows, positions, self.window
        )
        landmarks = self.X[rows]
        landmarks[:, self.topology.sliders] = points
        costs, forces = self.criterion.evaluate(landmarks)
        gradients, curvatures = (
            np.einsum("nsd,nsd->ns", forces, x) for x in (tangents, accelerations)
        )
        gaps = self.topology.compute_gaps(positions)
        slacks = (gaps - MIN_GAP_RATIO * self.reference_gaps) * self._slack_scales
        clipped, weights = np.clip(slacks, 1e-100, 1), self.barrier_weights[rows, None]
        costs = costs + (weights * (1 / clipped + clipped - 2)).sum(axis=1)
        slopes = weights * (1 - clipped**-2) * self._slack_scales
        starts, ends = self._select_adjacent_gaps(slopes)
        gradients = gradients + ends - starts
        return _Iterate(positions, landmarks, tangents, costs, gradients, curvatures, slacks)

    def _select_adjacent_gaps(self, values: np.ndarray) -> list[np.ndarray]:
        """Return the values of the gaps that start, and that end, at each semilandmark."""
        count = len(self.topology.sliders)
        return [values[:, np.argsort(ends)[:count]] for ends in self.topology.gap_ends]

    def _compute_steps(self, rows: np.ndarray, state: _Iterate, is_exact: np.ndarray) -> np.ndarray:
        """Return Newton steps. Negative curvature is included only where `is_exact`."""
        stiffness = np.where(state.slacks < 1, 2 * state.slacks**-3, 0)
        stiffness *= self.barrier_weights[rows, None] * self._slack_scales**2
        diagonals = sum(self._select_adjacent_gaps(stiffness))
        diagonals += np.where(is_exact[:, None], state.curvatures, np.maximum(state.curvatures, 0))
        steps = np.empty_like(state.positions)
        is_inner = (self.topology.gap_ends < steps.shape[1]).all(axis=0)
        first, second = self.topology.gap_ends[:, is_inner]
        for batch in iterate_batches(*steps.shape):
            hessians = self.criterion.compute_hessians(
                state.landmarks[batch], state.tangents[batch]
            )
            get_diagonals(hessians)[...] += diagonals[batch]
            hessians[:, first, second] -= stiffness[batch, is_inner]
            hessians[:, second, first] -= stiffness[batch, is_inner]
            steps[batch] = solve_steps(hessians, state.gradients[batch])
        return steps

    def _search_line(self, rows: np.ndarray, state: _Iterate, steps: np.ndarray) -> np.ndarray:
        """Backtrack along `steps`, update `state` in place, and return the fractions taken."""
        shrinkage = -self.topology.compute_gap_changes(steps) * self._slack_scales / state.slacks
        excess = np.maximum(
            shrinkage.max(axis=1) / _MAX_BOUNDARY_FRACTION, np.abs(steps).max(axis=1) / _MAX_STEP
        )
        slopes = np.einsum("ns,ns->n", steps, state.gradients)
        fractions = (slopes < 0) / np.maximum(excess, 1)
        pending = np.flatnonzero(fractions)
        for _ in range(_MAX_BACKTRACKS):
            if not len(pending):
                break
            positions = state.positions[pending] + fractions[pending, None] * steps[pending]
            trial = self.evaluate(rows[pending], positions)
            ratios = (trial.costs - state.costs[pending]) / (fractions * slopes)[pending]
            is_accepted = ratios >= _SUFFICIENT_DECREASE
            for current, new in zip(state, trial, strict=True):
                current[pending[is_accepted]] = new[is_accepted]
            pending = pending[~is_accepted]
            # The minimum of the parabola through the cost, the slope and the trial's cost.
            fractions[pending] *= np.clip(0.5 / (1 - ratios[~is_accepted]), 0.1, 0.5)
        fractions[pending] = 0
        return fractions

    def minimize(
        self, positions: np.ndarray, tolerance: float, max_steps: int
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """Return the best positions, which specimens converged, and the number of steps.

        A specimen has converged once a step would lower its cost by less than `tolerance` of it.
        """
        positions, rows = positions.copy(), np.arange(len(positions))
        state, is_exact = self.evaluate(rows, positions.copy()), np.zeros(len(rows), bool)
        step_count = 0
        while len(rows) and step_count < max_steps:
            steps = self._compute_steps(rows, state, is_exact)
            decrease = np.abs(steps * state.gradients).sum(axis=1) / 2
            is_active = decrease > tolerance * state.costs + self.criterion.rounding_error
            rows, state, steps = rows[is_active], state.take_rows(is_active), steps[is_active]
            if len(rows):
                is_exact = self._search_line(rows, state, steps) == 1
            positions[rows] = state.positions
            step_count += 1
        return positions, ~np.isin(np.arange(len(positions)), rows), step_count
