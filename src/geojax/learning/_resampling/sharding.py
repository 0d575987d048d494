"""Split resamples or rows across the devices of a mesh."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from geojax._core.batching import count_rows, take_rows

_AXIS = "work"


def as_mesh(mesh: Any) -> Mesh | None:
    """Arrange the devices of a mesh along one axis."""
    if mesh is None:
        return None
    if not isinstance(mesh, Mesh):
        raise TypeError(
            f"mesh must be a jax.sharding.Mesh, not {type(mesh).__name__}. "
            "Make one with jax.make_mesh((jax.device_count(),), ('devices',))."
        )
    return Mesh(mesh.devices.ravel(), (_AXIS,))


def map_across_devices(
    mesh: Mesh | None, function: Callable[..., Any], batch: Any, *shared: Any
) -> Any:
    """Inside `jit`, return the row-wise ``function(batch, *shared)``, split over a mesh."""
    if mesh is None:
        return function(batch, *shared)

    def run_shard(batch: Any, shared: Any) -> Any:
        return jax.lax.all_gather(function(batch, *shared), _AXIS, tiled=True)

    replicated, n = PartitionSpec(), count_rows(batch)
    sharded = jax.shard_map(
        run_shard,
        mesh=mesh,
        in_specs=(PartitionSpec(_AXIS), replicated),
        out_specs=replicated,
        check_vma=False,
    )
    padded = take_rows(batch, np.arange(n + -n % mesh.size))
    return jax.tree.map(lambda x: x[:n], sharded(padded, shared))


def split_rows(mesh: Mesh | None, arrays: Any) -> Any:
    """Inside `jit`, split each axis of the greatest length over a mesh; later steps follow it."""
    if mesh is None:
        return arrays
    n = max(max(x.shape, default=0) for x in jax.tree.leaves(arrays))

    def constrain(x: Any) -> Any:
        axes = [None] * x.shape.index(n) + [_AXIS] if n in x.shape else []
        return jax.lax.with_sharding_constraint(x, NamedSharding(mesh, PartitionSpec(*axes)))

    return jax.tree.map(constrain, arrays)


def gather_rows(mesh: Mesh | None, arrays: Any) -> Any:
    """Inside `jit`, give every process of a mesh whole arrays, so that its host can read them."""
    if mesh is None or not mesh.is_multi_process:
        return arrays
    return jax.lax.with_sharding_constraint(arrays, NamedSharding(mesh, PartitionSpec()))
