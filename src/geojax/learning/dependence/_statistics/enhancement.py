"""Threshold-free cluster enhancement (Smith and Nichols, 2009) on any graph.

Labelling the clusters anew at each threshold visits every node 100 times. Here the thresholds are
swept downwards through a union-find forest, for many maps at once, so each edge is visited once.
"""

from typing import Any

import numpy as np

from geojax._core.inputs import as_array, get_named_columns
from geojax._core.jobs import track_progress
from geojax.learning._calibration import (
    EXTENT_EXPONENT,
    HEIGHT_EXPONENT,
    THRESHOLD_COUNT,
)

_BATCH_ELEMENTS = 2**19


def as_edges(
    adjacency: Any, feature_count: int, names: tuple[str, ...] | None = None
) -> np.ndarray:
    """Return the distinct pairs of adjacent features, shape (2, edges), from a matrix or a mask."""
    labels = tuple(get_named_columns(adjacency) or ())
    if names is not None and labels != names and set(labels) == set(names):
        raise ValueError(
            "adjacency has the names of the features in another order. Reorder its rows and "
            "columns, as in adjacency.loc[names, names]."
        )
    is_sparse = hasattr(adjacency, "tocoo")
    array = adjacency.tocoo() if is_sparse else np.asarray(as_array(adjacency, "adjacency"))
    values: Any = array.data if is_sparse else array
    if values.dtype.kind not in "biuf" or not (values >= 0).all():
        raise ValueError(
            "adjacency must hold booleans or non-negative numbers, with 0 for features that are "
            "not adjacent. It holds text, NaN or a negative number."
        )
    if array.shape == (feature_count, feature_count):
        is_complete = np.count_nonzero(values) >= feature_count * (feature_count - 1)
        if is_complete and len(np.unique(values)) > 2:
            raise ValueError(
                "adjacency joins every pair of features, and its weights are not used. "
                "Threshold it, as in adjacency=distances < radius."
            )
        pairs = np.sort(array.nonzero(), axis=0).astype(np.int64)
        codes = np.unique((pairs[0] * feature_count + pairs[1])[pairs[0] != pairs[1]])
        return np.stack(np.divmod(codes, feature_count))
    if is_sparse or np.count_nonzero(array) != feature_count or array.ndim == 0:
        raise ValueError(
            f"adjacency has shape {array.shape} and {np.count_nonzero(values):,} nonzero entries, "
            f"but there are {feature_count:,} features. Pass a matrix of shape ({feature_count}, "
            f"{feature_count}), or a mask with one nonzero entry per feature."
        )
    return _list_grid_edges(array != 0)


def _list_grid_edges(mask: np.ndarray) -> np.ndarray:
    """Join the voxels that share a face. They are numbered as in ``volume[mask]``."""
    numbers = np.cumsum(mask).reshape(mask.shape) - 1
    edges = []
    for axis in range(mask.ndim):
        inside, index = mask.swapaxes(0, axis), numbers.swapaxes(0, axis)
        is_edge = inside[:-1] & inside[1:]
        edges.append([index[:-1][is_edge], index[1:][is_edge]])
    return np.concatenate(edges, axis=1)


class _Forest:
    """Union-find by size, in which each node's integral is the sum of `offsets` up to its root.

    The root of a cluster holds the integral down to `marks`, the cumulative weight at which the
    cluster last grew. The rest is added when it next grows.
    """

    def __init__(self, marks: np.ndarray) -> None:
        self.marks, self.offsets = marks, np.zeros(len(marks))
        self.parents, self.sizes = np.arange(len(marks)), np.ones(len(marks), np.int64)
        self._slots = np.empty(len(marks), np.int32)

    def find_roots(self, nodes: np.ndarray) -> np.ndarray:
        roots = self.parents[nodes]
        while ((parents := self.parents[roots]) != roots).any():
            roots = parents
        return roots

    def integrate(self, roots: np.ndarray, mark: float) -> None:
        self.offsets[roots] += self.sizes[roots] ** EXTENT_EXPONENT * (self.marks[roots] - mark)
        self.marks[roots] = mark

    def merge(self, pairs: np.ndarray, mark: float) -> None:
        """Join the clusters at the two ends of each column of `pairs`."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        ends = self.find_roots(pairs.ravel())
        positions = np.arange(len(ends), dtype=np.int32)
        self._slots[ends] = positions  # one position per distinct root remains, without a sort
        roots = ends[self._slots[ends] == positions]
        count = len(roots)
        self._slots[roots] = positions[:count]
        graph = coo_array(
            (np.ones(pairs.shape[1]), tuple(self._slots[ends].reshape(2, -1))), (count, count)
        )
        component_count, labels = connected_components(graph, directed=False)
        self.integrate(roots, mark)
        sizes, largest = self.sizes[roots], np.zeros(component_count, np.int64)
        np.maximum.at(largest, labels, sizes * count + positions[:count])
        leaders = roots[largest % count]
        parents = leaders[labels]
        self.offsets[roots] -= self.offsets[parents] * (parents != roots)
        self.parents[roots], self.sizes[leaders] = parents, np.bincount(labels, sizes)

    def sum_integrals(self) -> np.ndarray:
        """Complete the integral of every node."""
        nodes = np.arange(len(self.parents))
        self.integrate(nodes[self.parents == nodes], 0)
        totals, ancestors = self.offsets.copy(), nodes
        while len(nodes):
            parents = self.parents[ancestors]
            has_parent = parents != ancestors
            nodes, ancestors = nodes[has_parent], parents[has_parent]
            totals[nodes] += self.offsets[ancestors]
        return totals


def enhance_maps(heights: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Integrate ``extent**0.5 * h**2 dh`` from 0 to each of `heights`, shape (maps, nodes).

    The extent is the size of the node's cluster among those at least as high as h. Each map has
    its own 100 equal steps, up to its maximum.
    """
    node_count = heights.shape[1]
    peaks = heights.max(axis=1, keepdims=True).clip(np.finfo(heights.dtype).tiny).astype(float)
    levels = (heights.clip(0) / peaks * THRESHOLD_COUNT).astype(np.uint8)
    weights = np.cumsum(np.arange(THRESHOLD_COUNT + 1) ** HEIGHT_EXPONENT)

    edge_levels = np.minimum(*(levels.take(ends, axis=1) for ends in edges)).ravel()
    active = np.flatnonzero(edge_levels)
    active = active[np.argsort(edge_levels[active], kind="stable")]
    maps, indices = np.divmod(active, max(edges.shape[1], 1))
    pairs = edges.take(indices, axis=1) + node_count * maps
    bounds = np.searchsorted(edge_levels[active], np.arange(THRESHOLD_COUNT + 2, dtype=np.uint8))

    forest = _Forest(weights[levels.ravel()])
    for level in np.flatnonzero(np.diff(bounds))[::-1]:
        forest.merge(pairs[:, bounds[level] : bounds[level + 1]], weights[level])
    steps = peaks / THRESHOLD_COUNT
    return forest.sum_integrals().reshape(heights.shape) * steps ** (HEIGHT_EXPONENT + 1)


def enhance_scores(scores: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the enhancement of row 0 of `scores`, and the largest one in each other row.

    The scores are standardised quadratic forms, so their roots are on the scale of a z statistic.
    """
    size = max(1, _BATCH_ELEMENTS // max(scores.shape[1], edges.shape[1] // 3))
    maxima = []
    for start in track_progress(range(0, len(scores), size), "Cluster enhancement"):
        enhanced = enhance_maps(np.sqrt(scores[start : start + size].clip(0)), edges)
        maxima.append(enhanced.max(axis=1))
        if not start:
            observed = enhanced[0]
    return observed, np.concatenate(maxima)[1:]
