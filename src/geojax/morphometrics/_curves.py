"""The curves that semilandmarks slide on: their topology, and their geometry in each specimen."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from geojax.morphometrics._inputs import as_index_rows


class Topology(NamedTuple):
    """The s semilandmarks, grouped in chains that run between fixed ends or form a loop."""

    chains: list[list[int]]
    """Landmark indices with both ends. A loop starts and ends with its first semilandmark."""
    is_loop: list[bool]
    sliders: np.ndarray
    """Shape (s,): the landmark index of each semilandmark, chain after chain."""
    neighbors: np.ndarray
    """Shape (s, 2): the landmarks before and after it."""
    gap_ends: np.ndarray
    """Shape (2, gaps): indices into `sliders` of the ends of each gap; s is a fixed end."""
    is_last_gap: np.ndarray

    def compute_gaps(self, positions: np.ndarray) -> np.ndarray:
        """Return the gaps between positions, shape (..., s), as fractions of their chain."""
        return self.compute_gap_changes(positions) + self.is_last_gap

    def compute_gap_changes(self, steps: np.ndarray) -> np.ndarray:
        """Return the change of each gap when the positions change by `steps`."""
        padded = np.concatenate([steps, np.zeros_like(steps[..., :1])], axis=-1)
        return padded[..., self.gap_ends[1]] - padded[..., self.gap_ends[0]]


def build_topology(curves: Any, landmark_count: int) -> Topology:
    """Check the `curves` argument, and join its rows into maximal chains."""
    neighbors: dict[int, tuple[int, int]] = {}
    for i, row in enumerate(as_index_rows(curves, "curves", landmark_count, "[[0, 4, 5, 1]]")):
        indices = row.tolist()
        if len(indices) < 3:
            raise ValueError(
                f"curves[{i}] has {len(indices)} landmarks. A curve needs two ends and at least "
                "one semilandmark between them."
            )
        for before, slider, after in zip(indices, indices[1:], indices[2:], strict=False):
            if slider in neighbors or len({before, slider, after}) < 3:
                raise ValueError(
                    f"curves[{i}] repeats a landmark in {[before, slider, after]}. A semilandmark "
                    "slides on one curve, between two other distinct landmarks."
                )
            neighbors[slider] = before, after

    def extend_path(path: list[int]) -> list[int]:
        """Follow mutual neighbours until a fixed end, or until the path returns to its start."""
        while path[-1] != path[0] and path[-2] in neighbors.get(path[-1], ()):
            before, after = neighbors[path[-1]]
            path.append(after if before == path[-2] else before)
        return path

    chains, is_loop, gap_ends, is_last_gap = [], [], [], []
    sliders: list[int] = []
    for slider, (before, after) in neighbors.items():
        if slider in sliders:
            continue
        chain = extend_path([slider, after])
        is_loop.append(chain[-1] == slider and chain[-2] == before)
        if not is_loop[-1]:
            chain = extend_path([slider, before])[:0:-1] + chain
        chains.append(chain)
        members = chain[:-1] if is_loop[-1] else chain[1:-1]
        columns = list(range(len(sliders), len(sliders) + len(members)))
        ends = [*columns, columns[0]] if is_loop[-1] else [len(neighbors), *columns, len(neighbors)]
        gap_ends += list(itertools.pairwise(ends))
        is_last_gap += [False] * (len(ends) - 2) + [True]
        sliders += members
    adjacent = np.array([neighbors[slider] for slider in sliders])
    return Topology(
        chains, is_loop, np.array(sliders), adjacent, np.array(gap_ends).T, np.array(is_last_gap)
    )


class Polylines:
    """Every chain of every specimen as a polyline, parametrised by its fraction of arc length.

    All segments share one table, so one binary search locates all semilandmarks.
    """

    _KEY_STRIDE = 8  # exceeds the range of positions on one polyline

    def __init__(self, X: np.ndarray, topology: Topology, name: str) -> None:
        tables, positions, chain_indices, spacings = [], [], [], []
        for i, (chain, is_loop) in enumerate(zip(topology.chains, topology.is_loop, strict=True)):
            # A loop is unrolled three times, so positions from -1 to 2 need no wrapping.
            vertices = X[:, chain[:-1] * 3 + chain[:1] if is_loop else chain]
            lengths = np.linalg.norm(np.diff(vertices, axis=1), axis=2).cumsum(axis=1)
            for specimen in np.flatnonzero(lengths[:, -1] == 0)[:1]:
                raise ValueError(
                    f"The curve from landmark {chain[0]} to {chain[-1]} has no length in "
                    f"{name}[{specimen}]. Remove that specimen, or omit the curve from curves."
                )
            knots = np.pad(lengths / lengths[:, -1:], ((0, 0), (1, 0)))
            knots, segment_count = 3 * knots - 1 if is_loop else knots, len(chain) - 1
            positions.append(
                knots[:, segment_count : 2 * segment_count] if is_loop else knots[:, 1:-1]
            )
            chain_indices += [i] * positions[-1].shape[1]
            spacings += [1 / segment_count] * positions[-1].shape[1]
            tables.append(self._tabulate_segments(knots, vertices))
            tables[-1][0] += (
                self._KEY_STRIDE * (i + len(topology.chains) * np.arange(len(X)))[:, None]
            )
        keys, knots, *vectors = (np.concatenate(part, axis=1) for part in zip(*tables, strict=True))
        self._keys, self._knots = keys.ravel(), knots.ravel()
        self._vertices, self._velocities, self._integrals = (
            np.ascontiguousarray(x.reshape(-1, X.shape[2]).T) for x in vectors
        )
        first_chains = len(topology.chains) * np.arange(len(X))[:, None]
        self._offsets = self._KEY_STRIDE * (first_chains + chain_indices)
        self.digitized_positions = np.concatenate(positions, axis=1)
        self.mean_spacings = np.array(spacings)

    @classmethod
    def _tabulate_segments(cls, knots: np.ndarray, vertices: np.ndarray) -> list[np.ndarray]:
        """Return each segment's search key, knot, vertex, velocity and integral up to its knot."""
        widths = np.diff(knots)[..., None]
        velocities = np.diff(vertices, axis=1) / np.where(widths > 0, widths, np.inf)
        areas = widths * (vertices[:, 1:] + vertices[:, :-1]) / 2
        keys = knots[:, :-1].copy()
        keys[:, 0] = -cls._KEY_STRIDE / 2  # the first segment extends backwards
        return [keys, knots[:, :-1], vertices[:, :-1], velocities, areas.cumsum(axis=1) - areas]

    def _evaluate(self, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return the integral, the point and the velocity, shape (3, d, rows, s)."""
        segments = np.searchsorted(self._keys, self._offsets[rows] + positions, "right") - 1
        offsets = positions - self._knots[segments]
        vertices, velocities, integrals = (
            x.take(segments, axis=1) for x in (self._vertices, self._velocities, self._integrals)
        )
        points = vertices + offsets * velocities
        return np.stack([integrals + offsets / 2 * (vertices + points), points, velocities])

    def compute_points(self, positions: np.ndarray) -> np.ndarray:
        """Return the points of all specimens at `positions`, shape (n, s, d)."""
        return np.moveaxis(self._evaluate(np.arange(len(positions)), positions)[1], 0, -1)

    def compute_smoothed(
        self, rows: np.ndarray, positions: np.ndarray, window: float
    ) -> np.ndarray:
        """Return points and two derivatives on a moving average, shape (3, rows, s, d).

        The average spans `window` mean spacings, so it rounds the corners and keeps the rest.
        """
        widths = window * self.mean_spacings
        upper, lower = (self._evaluate(rows, positions + sign * widths / 2) for sign in (1, -1))
        return np.moveaxis((upper - lower) / widths, 1, -1)
