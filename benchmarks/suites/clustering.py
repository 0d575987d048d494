"""K-means. Every side makes ten restarts and returns its inertia, so the gap compares minima."""

import functools

import numpy as np

from benchmarks.case import Case

N_CLUSTERS, N_INIT = 3, 10


def draw_matrices(n, d):
    """Draw Wishart matrices from three overlapping clusters."""
    rng = np.random.default_rng(0)
    scales = np.exp(rng.normal(0, 0.45, (N_CLUSTERS, d, 1)))[rng.integers(N_CLUSTERS, size=n)]
    factors = scales * rng.normal(size=(n, d, 6 * d))
    return (factors @ factors.swapaxes(1, 2) / (6 * d),)


def draw_directions(n):
    rng = np.random.default_rng(0)
    X = np.eye(3)[rng.integers(N_CLUSTERS, size=n)] + rng.normal(0, 0.3, (n, 3))
    return (X / np.linalg.norm(X, axis=1, keepdims=True),)


def cluster(X):
    from geojax.geometry import SPDAffineInvariant, Sphere
    from geojax.learning import fit_kmeans

    M = (SPDAffineInvariant if X.ndim == 3 else Sphere)(X.shape[1])
    return lambda: fit_kmeans(M, X, N_CLUSTERS, key=0, n_init=N_INIT).inertia


def cluster_pyriemann(X, n_init=N_INIT):
    from pyriemann.clustering import Kmeans

    def run():
        model = Kmeans(N_CLUSTERS, n_init=n_init, random_state=0).fit(X)
        return np.sum(model.transform(X).min(axis=1) ** 2)  # its inertia_ sums plain distances

    return run


def cluster_geomstats(X, n_init=N_INIT):
    from geomstats.geometry.hypersphere import Hypersphere
    from geomstats.geometry.spd_matrices import SPDMatrices
    from geomstats.learning.kmeans import RiemannianKMeans

    space = SPDMatrices(X.shape[1]) if X.ndim == 3 else Hypersphere(X.shape[1] - 1)

    def run():
        rng = np.random.default_rng(0)
        starts = (X[rng.choice(len(X), N_CLUSTERS, replace=False)] for _ in range(n_init))
        return min(RiemannianKMeans(space, N_CLUSTERS, init).fit(X).inertia_ for init in starts)

    return run


P = functools.partial
PEERS = {"pyRiemann": cluster_pyriemann, "geomstats": cluster_geomstats}

CASES = [
    Case("K-means, 200 of 3×3", P(draw_matrices, 200, 3), cluster, PEERS),
    Case(
        "K-means, 200 of 8×8",
        P(draw_matrices, 200, 8),
        cluster,
        {"pyRiemann": cluster_pyriemann},
    ),
    Case(
        "K-means, 200 directions",
        P(draw_directions, 200),
        cluster,
        {"geomstats": cluster_geomstats},
    ),
    Case(
        "K-means, 20,000 of 3×3 (peer: one restart × 10)",
        P(draw_matrices, 20_000, 3),
        cluster,
        {name: P(peer, n_init=1) for name, peer in PEERS.items()},
        scale=dict.fromkeys(PEERS, N_INIT),
    ),
    Case(
        "K-means, 20,000 directions",
        P(draw_directions, 20_000),
        cluster,
        {"geomstats": cluster_geomstats},
    ),
]
