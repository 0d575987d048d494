"""What other packages may use beyond the public names: sample checks and charts."""

from typing import Any

from geojax._core import backend
from geojax._core.backend import Array
from geojax._core.inputs import as_floats, get_named_columns, is_categorical
from geojax._core.threads import map_in_threads
from geojax.geometry import Discrete, Euclidean, Manifold, MetricSpace
from geojax.geometry._base.flat import FlatManifold
from geojax.geometry._base.pairwise import compute_pairwise_distances as compute_pairwise_distances
from geojax.geometry._spd.matrices import SPDMatrices as SPDMatrices


def require_space(space: Any, name: str, kind: type = MetricSpace) -> None:
    """Refuse anything but an instance of `kind`, which is MetricSpace or Manifold."""
    if not isinstance(space, kind):
        needs = " This method needs exp and log." if kind is Manifold else ""
        found = repr(space) if isinstance(space, MetricSpace | type | str) else type(space).__name__
        raise TypeError(
            f"{name} must be a {kind.__name__} from geojax.geometry, such as Sphere(3), "
            f"not {found}.{needs}"
        )


def as_sample(x: Any, name: str, space: Any, space_name: str) -> tuple[Any, Array]:
    """Return the space and the checked sample, shape (n, *space.shape).

    A space left out is Euclidean for numbers, and Discrete for strings, booleans and categories.
    """
    if space is None:
        space, x = _infer_space(x, name, space_name)
    require_space(space, space_name)
    x = space.check_sample(space.convert({name: x})[name], name)
    if x.ndim != space.sample_ndim:
        raise ValueError(
            f"{name} has shape {x.shape}, but a sample of {space} has {space.sample_ndim} axes, "
            "the first for the samples. Use jax.vmap for several samples at once."
        )
    return space, x


def _infer_space(x: Any, name: str, space_name: str) -> tuple[MetricSpace, Any]:
    columns = {
        f"{name}[{label!r}]": column for label, column in (get_named_columns(x) or {}).items()
    }
    kinds = {label: is_categorical(c, label) for label, c in (columns or {name: x}).items()}
    if all(kinds.values()):
        return Discrete(), x
    if any(kinds.values()):
        raise ValueError(
            f"{name} mixes numbers with categories ({max(kinds, key=kinds.__getitem__)}), which "
            "have no common distance. Pass one kind of column, or code the categories as numbers."
        )
    x = as_floats(x, name)
    if x.ndim not in (1, 2):
        raise ValueError(
            f"{name} has shape {x.shape}, so its space cannot be guessed. Pass {space_name}, such "
            "as SPDAffineInvariant or KendallShape, or reshape it to (n, d) for Euclidean distance."
        )
    return Euclidean(x.shape[1] if x.ndim == 2 else 1), x


_chart = backend.jit(lambda M, X: M.chart(X))
_unchart = backend.jit(lambda M, X: M.unchart(X))


def _has_chart(M: Manifold) -> bool:
    return isinstance(M, FlatManifold) and not isinstance(M, Euclidean)


def to_chart(M: Manifold, X: Array) -> tuple[Manifold, Array]:
    """Return an isometric space and the points in it: Euclidean if `M` is flat, or else `M`."""
    return (Euclidean(M.dim), map_in_threads(_chart, M, X)) if _has_chart(M) else (M, X)


def from_chart(M: Manifold, X: Array) -> Array:
    """Take points of the space that `to_chart` gave back to `M`."""
    return _unchart(M, X) if _has_chart(M) else X


def estimate_rounding_error(M: Manifold, p: Array, X: Array, weights: Array) -> Array:
    """Return the length of the error that rounding causes in the logarithms of `X` at `p`."""
    return M.mean_terms(p, M.prepare_mean(X), weights).gradient_tolerance
