"""The weights of a kernel smoother."""

from geojax._core.backend import Array, matmul, stop_gradient, xp
from geojax._numerics.elementary import get_epsilon, zero_where
from geojax._numerics.linalg.factorizations import cholesky, get_diagonal, invert_lower

KERNELS = ("gaussian", "epanechnikov")

# The linear correction has weight 1 up to the first value of a pair, and 0 past the second.
_BANDWIDTHS_TO_NEAREST = (4.0, 6.0)
_CORRECTION_L1_NORMS = (20.0, 40.0)


class KernelNeighborhoods:
    """A block of m queries among n samples, with the work that every bandwidth shares.

    `squares` holds the (m, n) squared distances, and `usable` marks the samples that a query may
    use. Local linear fits also need `offsets`: each sample minus each query, shape (m, p, n).
    """

    def __init__(self, squares: Array, usable: Array = True, offsets: Array = None) -> None:
        self.usable = usable
        squares = xp.where(usable, xp.minimum(squares, xp.finfo(squares.dtype).max), xp.inf)
        self.nearest = stop_gradient(squares).min(axis=1, keepdims=True)  # only a shift
        excess = xp.where(usable, squares - self.nearest, 0)
        # XLA may compute the squares twice and round them differently, so ties need a margin.
        self.excess = zero_where(excess <= 16 * get_epsilon(squares) * self.nearest, excess)
        self.squares = squares
        self.offsets = offsets

    def compute_weights(self, bandwidth: Array, kernel: str) -> Array:
        """Return (m, n) weights whose rows sum to one."""
        scale = xp.minimum(bandwidth**-2, xp.finfo(self.squares.dtype).max)
        # Relative to the nearest sample, the weights cannot all underflow.
        if kernel == "gaussian":
            w = xp.exp(-0.5 * scale * self.excess)
        else:
            peak = 1 - scale * self.nearest
            w = xp.where(peak > 0, xp.maximum(peak - scale * self.excess, 0), self.excess == 0)
        w = xp.where(self.usable, w, 0)
        w = w / w.sum(axis=1, keepdims=True)
        if self.offsets is None:
            return w
        index = self.squares.argmin(axis=1, keepdims=True)
        correction = self._compute_linear_correction(w, index)
        nearest = scale * xp.take_along_axis(self.squares, index, axis=1)
        l1_norm = xp.abs(correction).sum(axis=1, keepdims=True)
        correction_weight = _apply_smoothstep(l1_norm, *_CORRECTION_L1_NORMS) * _apply_smoothstep(
            nearest, *(limit**2 for limit in _BANDWIDTHS_TO_NEAREST)
        )
        return w + xp.where(correction_weight == 0, 0, correction_weight * correction)

    def _compute_linear_correction(self, w: Array, nearest_index: Array) -> Array:
        """Return the local linear weights minus the local constant weights `w`."""
        # Relative to the nearest sample, tied values have a variance of exactly zero.
        origin = xp.take_along_axis(self.offsets, nearest_index[:, None], axis=2)
        shift = xp.sum(w[:, None] * (self.offsets - origin), axis=2, keepdims=True)
        centered = self.offsets - origin - shift
        covariance = matmul(w[:, None] * centered, centered.mT)
        slope = _solve_semidefinite(covariance, -(origin + shift))
        return w * xp.sum(slope * centered, axis=1)


def _solve_semidefinite(A: Array, b: Array) -> Array:
    """Solve with a ridge that keeps singular systems finite, then remove its bias by refinement."""
    eps = get_epsilon(A)
    ridge = eps**0.5 * get_diagonal(A)[..., None] + eps * b**2
    R = invert_lower(
        cholesky(A + xp.where(ridge > 0, ridge, 1) * xp.eye(b.shape[1], dtype=A.dtype))
    )
    x = matmul(R.mT, matmul(R, b))
    return x + matmul(R.mT, matmul(R, b - matmul(A, x)))


def _apply_smoothstep(x: Array, start: float, end: float) -> Array:
    """Interpolate smoothly from 1 at `start` to 0 at `end`."""
    t = xp.clip((end - x) / (end - start), 0, 1)
    return t * t * (3 - 2 * t)
