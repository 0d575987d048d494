"""What sliding minimises: a cost of each specimen's difference from a reference shape."""

import itertools
from typing import Protocol

import numpy as np

from geojax.morphometrics._procrustes import solve_rotations
from geojax.morphometrics._spline import compute_merge_weights, require_spline_source, solve_spline


class Criterion(Protocol):
    """A cost for specimens of shape (n, k, d), of about unit size and in any orientation."""

    rounding_error: float

    def __init__(self, reference: np.ndarray, sliders: np.ndarray, name: str) -> None: ...

    def evaluate(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the costs, shape (n,), and their gradients at the sliders, shape (n, s, d)."""

    def compute_hessians(self, X: np.ndarray, tangents: np.ndarray) -> np.ndarray:
        """Return semidefinite second derivatives for motion along `tangents`, shape (n, s, s)."""


class BendingEnergy:
    """The bending energy of the thin-plate spline from the reference to a specimen."""

    def __init__(self, reference: np.ndarray, sliders: np.ndarray, name: str) -> None:
        weights = compute_merge_weights(reference)
        source = weights @ reference
        require_spline_source(source, name)
        self._matrix = weights.T @ np.asarray(solve_spline(source, source).bending_matrix) @ weights
        self._sliders, self._hessian = sliders, 2 * self._matrix[np.ix_(sliders, sliders)]
        self.rounding_error = 16 * np.finfo(float).eps * np.abs(self._matrix).max()

    def evaluate(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        products = self._matrix @ X
        return np.einsum("nkd,nkd->n", X, products), 2 * products[:, self._sliders]

    def compute_hessians(self, X: np.ndarray, tangents: np.ndarray) -> np.ndarray:
        hessians = tangents @ np.ascontiguousarray(tangents.mT)
        hessians *= self._hessian
        return hessians


class ProcrustesDistance:
    """The squared full Procrustes distance between the reference and a specimen."""

    rounding_error = 64 * float(np.finfo(float).eps)

    def __init__(self, reference: np.ndarray, sliders: np.ndarray, name: str) -> None:
        centered = reference - reference.mean(axis=0)
        self._reference, self._sliders = centered / np.linalg.norm(centered), sliders
        axes = np.eye(reference.shape[1])
        motions = [self._reference, *(np.broadcast_to(axis, reference.shape) for axis in axes)]
        for a, b in itertools.combinations(axes, 2):
            motions.append(self._reference @ (np.outer(a, b) - np.outer(b, a)))
        basis = np.linalg.qr(np.reshape(motions, (len(motions), -1)).T).Q
        self._similarity_basis = basis.reshape(*reference.shape, -1)[sliders]

    def evaluate(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        X = X - X.mean(axis=1, keepdims=True)
        rotated = self._reference @ solve_rotations(X, self._reference).mT
        products, squares = (np.einsum("nkd,nkd->n", X, Y)[:, None, None] for Y in (rotated, X))
        gradients = 2 * products / squares * (products / squares * X - rotated)
        return (1 - products**2 / squares)[:, 0, 0], gradients[:, self._sliders]

    def compute_hessians(self, X: np.ndarray, tangents: np.ndarray) -> np.ndarray:
        # Gauss-Newton: the squared length of the motion, less its part that is a similarity.
        scales = np.sqrt(2 / X.shape[1] / X.var(axis=1).sum(axis=1))[:, None, None]
        tangents = scales * tangents @ solve_rotations(X, self._reference)
        parts = (tangents.swapaxes(0, 1) @ self._similarity_basis).swapaxes(0, 1)
        hessians = parts @ np.ascontiguousarray(-parts.mT)
        get_diagonals(hessians)[...] += np.einsum("nsd,nsd->ns", tangents, tangents)
        return hessians


def get_diagonals(matrices: np.ndarray) -> np.ndarray:
    """Return a writable view of the diagonals of a stack of matrices."""
    return np.einsum("nii->ni", matrices)


CRITERIA: dict[str, type[Criterion]] = {
    "bending_energy": BendingEnergy,
    "procrustes_distance": ProcrustesDistance,
}
