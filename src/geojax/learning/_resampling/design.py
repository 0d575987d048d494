"""The sampling design: which rows are dependent, and which may be exchanged."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from geojax._core.backend import Array, convert_if_concrete, is_traced, set_at, xp
from geojax._core.inputs import as_codes
from geojax._core.results import PyTree, static
from geojax.learning._calibration import MIN_CLUSTER_COUNT
from geojax.learning._resampling.order import compute_canonical_order


class Design(PyTree):
    """Clusters and strata as integer codes. Without clusters, each row is its own cluster.

    Attributes
    ----------
    order : (n,)
        The rows in canonical order: by cluster, and within a cluster by stratum.
    clusters : (n,)
        Each row's cluster, from 0 to ``cluster_count - 1``. The numbers follow from the data, so
        random draws that are indexed by them do not depend on the order of the rows.
    strata : (n,)
        Each row's stratum.
    cluster_starts : (cluster_count,)
        The index in `order` of each cluster's first row.
    cluster_strata : (cluster_count,)
        Sorted, and equal for clusters that occupy the same set of strata.
    cluster_types : (cluster_count,)
        Sorted, and equal for clusters with the same number of rows in every stratum.
    labels : (n,) or None
        Codes of the given cluster labels, which unlike `clusters` are concrete in a trace.
    """

    order: Array
    clusters: Array
    strata: Array
    cluster_starts: Array
    cluster_strata: Array
    cluster_types: Array
    labels: Array | None
    has_clusters: bool = static()
    has_strata: bool = static()

    @property
    def cluster_count(self) -> int:
        """The number of independent units."""
        return len(self.cluster_starts)

    @property
    def first_rows(self) -> Array:
        """One row of each cluster, shape (cluster_count,)."""
        return xp.take(self.order, self.cluster_starts)

    def is_constant_within_clusters(self, values: Array) -> Array:
        """Tell whether the rows of `values`, shape (n, ...), are equal within every cluster."""
        first = xp.take(self.first_rows, self.clusters)
        return xp.all(values == xp.take(values, first, axis=0))


def as_design(
    n: int,
    clusters: Any = None,
    strata: Any = None,
    sort_keys: Sequence[Array] = (),
    *,
    min_clusters: int = MIN_CLUSTER_COUNT,
) -> Design:
    """Check the labels of n rows, and order the rows by their `sort_keys` (see `get_sort_keys`).

    Without keys, independent rows keep their order. Only `strata` without `clusters` may be traced.
    """
    stratum_codes = np.zeros(n, np.int32) if strata is None else _as_row_codes(strata, "strata", n)
    flags = clusters is not None, strata is not None
    if clusters is None:
        order = compute_canonical_order([stratum_codes], sort_keys)
        positions = np.arange(n, dtype=np.int32)
        sorted_strata = (xp if is_traced(stratum_codes) else np).sort(stratum_codes)
        ranks = set_at(positions, order, positions)
        return Design(
            order, ranks, stratum_codes, positions, sorted_strata, sorted_strata, None, *flags
        )
    if is_traced(clusters) or is_traced(strata):
        raise TypeError(
            "clusters and strata determine array shapes, so they cannot be traced. Pass them as "
            "NumPy arrays from outside the function given to jax.jit or jax.vmap."
        )
    codes = _as_row_codes(clusters, "clusters", n)
    count = int(codes.max()) + 1
    if count < min_clusters:
        raise ValueError(
            f"clusters has {count} distinct labels, and at least {min_clusters} are needed, since "
            "the cluster is the unit of resampling. If the labels are a few sites or batches of "
            "independent rows, pass them as strata or as a covariate instead."
        )
    stratum_sets, types = _classify_clusters(codes, stratum_codes)
    order = compute_canonical_order([], [*sort_keys, stratum_codes, codes])
    # Numbering clusters by their first row in that order makes their names irrelevant.
    by_cluster = xp.argsort(xp.take(codes, order), stable=True)
    sizes = np.bincount(codes)
    ranking = xp.lexsort((by_cluster[np.cumsum(sizes) - sizes], types))
    numbers = xp.take(xp.argsort(ranking), codes).astype(np.int32)
    order = order[xp.lexsort((xp.take(stratum_codes, order), numbers[order]))]
    sizes, stratum_sets, types = (xp.take(x, ranking) for x in (sizes, stratum_sets, types))
    starts = (xp.cumsum(sizes) - sizes).astype(np.int32)
    return Design(order, numbers, stratum_codes, starts, stratum_sets, types, codes, *flags)


def _as_row_codes(labels: Any, name: str, n: int) -> Array:
    codes = convert_if_concrete(as_codes(labels, name))
    if codes.shape != (n,):
        raise ValueError(
            f"{name} has shape {codes.shape}, but there are {n} samples. Pass one label per sample."
        )
    return codes


def _classify_clusters(clusters: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a code for each cluster's set of strata, and a finer one for its counts in them."""
    stratum_count = int(strata.max()) + 1
    cells, counts = np.unique(
        clusters.astype(np.int64) * stratum_count + strata, return_counts=True
    )
    owners, cell_strata = np.divmod(cells, stratum_count)
    columns = np.arange(len(cells)) - np.searchsorted(owners, owners)
    table = np.zeros((owners[-1] + 1, 2, columns.max() + 1), np.int64)
    table[owners, 0, columns], table[owners, 1, columns] = cell_strata + 1, counts

    def encode_rows(rows: np.ndarray) -> np.ndarray:
        return np.unique(rows, axis=0, return_inverse=True)[1].ravel().astype(np.int32)

    return encode_rows(table[:, 0]), encode_rows(table.reshape(len(table), -1))
