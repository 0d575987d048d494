"""Many features, read a block at a time so that they may stay on disk."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from geojax._core.inputs import as_array, get_named_columns, require_common_length
from geojax.geometry import Discrete, Euclidean, MetricSpace, Precomputed
from geojax.geometry._internal import as_sample, require_space

_FIRST_ORDERING_COLUMNS = 16
_MAX_ORDERING_ELEMENTS = 2**20


@dataclasses.dataclass(frozen=True)
class FeatureGroup:
    """The features of one space: an unread (n, F, *shape) array, and their indices among all."""

    space: MetricSpace
    array: Any
    indices: np.ndarray

    def read_block(self, columns: slice) -> np.ndarray:
        """Return converted but unchecked features, shape (n, columns, *space.shape)."""
        block = np.array(self.array[:, columns])
        if block.dtype not in (np.float32, np.float64) or isinstance(self.space, Discrete):
            block = np.asarray(self.space.convert({"features": block})["features"])
        return block.reshape(*block.shape[:2], *self.space.shape)

    def read_checked(self, columns: slice) -> np.ndarray:
        """Return the same after checking it. An error names the feature and the sample."""
        block = self.read_block(columns)
        try:
            as_sample(block.reshape(-1, *self.space.shape), "features", self.space, "feature_space")
        except ValueError:
            for j, index in enumerate(self.indices[columns]):
                as_sample(block[:, j], f"features[:, {index}]", self.space, "feature_space")
            raise
        return block


def rank_rows(groups: list[FeatureGroup], keys: list[np.ndarray]) -> np.ndarray:
    """Rank rows by `keys` and then by the features, which are read only as far as ties remain."""
    ranks = _rank_lexicographically(np.column_stack(keys))
    for group in groups:
        start, count = 0, _FIRST_ORDERING_COLUMNS
        max_count = max(1, _MAX_ORDERING_ELEMENTS // (len(ranks) * math.prod(group.space.shape)))
        while start < len(group.indices) and ranks.max() < len(ranks) - 1:
            block = group.read_block(slice(start, start + count)).reshape(len(ranks), -1)
            ranks = _rank_lexicographically(np.column_stack([ranks, block]))
            start, count = start + count, min(2 * count, max_count)
    return ranks


def _rank_lexicographically(rows: np.ndarray) -> np.ndarray:
    order = np.lexsort(rows.T[::-1])
    is_new = (rows[order[1:]] != rows[order[:-1]]).any(axis=1)
    return np.r_[0, np.cumsum(is_new)][np.argsort(order)]


def as_features(features: Any, space: Any) -> tuple[list[FeatureGroup], tuple[str, ...] | None]:
    """Group features by space, and return the names of a data frame's columns too."""
    if space is not None:
        require_space(space, "feature_space")
        if isinstance(space, Precomputed):
            raise TypeError("feature_space cannot be Precomputed. Test each matrix on its own.")
    if (columns := get_named_columns(features)) is not None:
        return _group_columns(columns, space), tuple(columns)
    # Arrays on disk, such as np.memmap, h5py and zarr, are left there.
    kind = getattr(getattr(features, "dtype", None), "kind", "O")
    is_lazy = hasattr(features, "shape") and kind != "O" and not np.ma.is_masked(features)
    array = features if is_lazy else as_array(features, "features")
    if isinstance(array, jax.Array):  # each slice of it would compile
        array = np.asarray(array)
    if space is None and array.ndim > 2:
        raise ValueError(
            f"features has shape {array.shape}, so its space cannot be guessed. Pass "
            "feature_space, such as SPDLogEuclidean(3) or Euclidean(d)."
        )
    space = space or (Discrete() if array.dtype.kind in "bSTU" else Euclidean(1))
    point_shapes = [(1,), ()] if space == Euclidean(1) else [space.shape]
    if array.ndim < 2 or not array.shape[1] or array.shape[2:] not in point_shapes:
        expected = ", ".join(map(str, ("n", "n_features", *point_shapes[-1])))
        raise ValueError(f"features has shape {array.shape}, but {space} needs ({expected}).")
    return [FeatureGroup(space, array, np.arange(array.shape[1]))], None


def _group_columns(columns: dict[str, Any], space: Any) -> list[FeatureGroup]:
    if not columns:
        raise ValueError("features has no columns.")
    arrays: dict[str, Any] = {}
    indices: dict[MetricSpace, list[int]] = {}
    for index, (label, column) in enumerate(columns.items()):
        name = f"features[{label!r}]"
        column_space, arrays[name] = as_sample(column, name, space, "feature_space")
        indices.setdefault(column_space, []).append(index)
    require_common_length(arrays)
    values = list(arrays.values())
    return [
        FeatureGroup(key, np.stack([values[j] for j in members], axis=1), np.array(members))
        for key, members in indices.items()
    ]
