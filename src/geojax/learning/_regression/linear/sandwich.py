"""A variance estimate that is robust to unequal spread and to dependence within clusters.

For a hypothesis with columns T in a design with orthonormal basis Q, the expected sum of squares
under the null is estimated by ``trace(E' B E)``. E holds the residuals, and B is block diagonal,
with the block ``Z Z'`` for each cluster, where ``Z = (I - Q Q')^(-1/2) T`` on that cluster's rows.
This is the CR2 estimate of Bell and McCaffrey (2002), or HC2 where each row is its own cluster.
"""

import dataclasses

import numpy as np

from geojax.learning._regression.linear.inner_products import InnerProducts

_MIN_RESIDUAL_SHARE = 1e-9  # 1 - leverage, below which a direction has no residual


@dataclasses.dataclass(frozen=True)
class ClusterBatch:
    """The c clusters that have m rows each."""

    rows: np.ndarray
    """Shape (c, m)."""
    directions: np.ndarray
    """Orthonormal eigenvectors of each cluster's block of Q Q', shape (c, m, min(m, p))."""
    residual_shares: np.ndarray
    """One minus their eigenvalues, shape (c, min(m, p))."""


def split_clusters(basis: np.ndarray, clusters: np.ndarray) -> list[ClusterBatch]:
    """Diagonalise the hat matrix within each cluster."""
    order, sizes = np.argsort(clusters, stable=True), np.bincount(clusters)
    starts, batches = np.cumsum(sizes) - sizes, []
    for size in np.unique(sizes[sizes > 0]):
        rows = order[starts[sizes == size, None] + np.arange(size)]
        if size == 1:
            directions, lengths = np.ones((len(rows), 1, 1)), np.linalg.norm(basis[rows], axis=2)
        else:
            directions, lengths, _ = np.linalg.svd(basis[rows], full_matrices=False)
        batches.append(ClusterBatch(rows, directions, 1 - lengths**2))
    return batches


class Sandwich:
    """The matrix B of one hypothesis."""

    def __init__(self, batches: list[ClusterBatch], hypothesis: np.ndarray) -> None:
        self._blocks = []
        unestimable = 0.0
        for batch in batches:
            columns = hypothesis[batch.rows]
            components = batch.directions.mT @ columns
            is_saturated = batch.residual_shares < _MIN_RESIDUAL_SHARE
            factors = np.where(is_saturated, np.inf, batch.residual_shares) ** -0.5
            adjusted = columns + batch.directions @ ((factors - 1)[..., None] * components)
            self._blocks.append((batch.rows, adjusted))
            unestimable += np.sum(components[is_saturated] ** 2)
        self.unestimable_share = float(unestimable / np.sum(hypothesis**2))
        """The share of the hypothesis that lies where the design leaves no residual."""

    def multiply(self, columns: np.ndarray) -> np.ndarray:
        """Return ``B @ columns``."""
        products = np.empty_like(columns)
        for rows, Z in self._blocks:
            if Z.shape[1] == 1:
                products[rows] = np.sum(Z**2, axis=2, keepdims=True) * columns[rows]
            elif Z.shape[1] < Z.shape[2]:
                products[rows] = (Z @ Z.mT) @ columns[rows]
            else:
                products[rows] = Z @ (Z.mT @ columns[rows])
        return products

    def compute_trace(self, G: InnerProducts) -> float:
        """Return the trace of ``B @ G``."""
        if G.matrix is None:
            return float(np.sum(G.left * self.multiply(G.left)))
        return float(sum(np.sum(Z * (G.get_blocks(rows) @ Z)) for rows, Z in self._blocks))

    def compute_degrees_of_freedom(self, basis: np.ndarray, products: np.ndarray) -> float:
        """Return Satterthwaite's degrees of freedom at equal spread, given ``B @ basis``."""
        inner, trace, squares = basis.T @ products, 0.0, 0.0
        for _, Z in self._blocks:
            trace += np.sum(Z**2)
            squares += np.sum((Z @ Z.mT if Z.shape[1] < Z.shape[2] else Z.mT @ Z) ** 2)
        squares += np.sum(inner**2) - 2 * np.sum(products**2)
        # Near a leverage of 1 the differences cancel, and the true value is never below 1.
        return max(1.0, (trace - np.trace(inner)) ** 2 / squares) if squares > 0 else 1.0
