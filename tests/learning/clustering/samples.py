import numpy as np

from geojax import geometry as g

MANIFOLDS = [
    g.Euclidean(3),
    g.Sphere(3),
    g.Torus(2),
    g.Hyperbolic(3),
    g.Grassmann((4, 2)),
    g.SpecialOrthogonal(3),
    g.KendallShape((5, 2)),
    g.KendallShape((5, 3)),
    g.SPDAffineInvariant(4),
    g.SPDLogEuclidean(3),
    g.SPDLogCholesky(3),
    g.SPDBuresWasserstein(3),
    g.Correlation(3),
    g.Power(g.Sphere(3), 2),
    g.Product(g.Sphere(3), g.SPDAffineInvariant(2)),
]


def draw_clusters(M, cluster_count=3, cluster_size=8, spread=0.01):
    """Return points near `cluster_count` random centres, and the index of each one's centre."""
    labels = np.arange(cluster_count * cluster_size) % cluster_count
    centers = M.random_point(1, cluster_count)[labels]
    noise = np.random.default_rng(0).normal(0, spread, (len(labels), M.dim))
    return M.exp(centers, M.from_coordinates(centers, noise)), labels
