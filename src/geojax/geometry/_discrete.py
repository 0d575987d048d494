"""Labels."""

import dataclasses
from typing import Any

import numpy as np

from geojax._core.backend import Array, is_traced
from geojax._core.inputs import as_codes, as_labels
from geojax.geometry._base.space import MetricSpace


@dataclasses.dataclass(frozen=True)
class Discrete(MetricSpace):
    """Labels of any type, at distance 0 when equal and 1 otherwise.

    A point has shape (). Under a JAX transformation, labels must be numbers or booleans.

    Examples
    --------
    >>> Discrete().dist(["control", "patient"], "control").tolist()
    [0.0, 1.0]
    """

    shape = ()

    def convert(self, points: dict[str, Any]) -> dict[str, Array]:
        if any(map(is_traced, points.values())):
            return {n: x if is_traced(x) else np.asarray(x) for n, x in points.items()}
        labels = [as_labels(x, name) for name, x in points.items()]
        codes = as_codes(np.concatenate([x.ravel() for x in labels]), "labels")
        parts = np.split(codes, np.cumsum([x.size for x in labels])[:-1])
        return {n: c.reshape(x.shape) for n, c, x in zip(points, parts, labels, strict=True)}

    def dist(self, p: Array, q: Array) -> Array:
        return (p != q).astype(p.dtype if p.dtype.kind == "f" else float)
