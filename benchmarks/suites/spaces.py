"""Pairwise distances and the mean in each further space, beside the peers that have it.

geomstats is given a whole row of pairs at a time, or for the larger cases some of the rows; its
own ``dist_pairwise`` loops over single pairs and is slower. Iterative peers are asked for a mean
that is good to about 1e-8; ours goes on to rounding. Where pyRiemann or SciPy has the operation,
geomstats is no faster and is left out.
"""

import numpy as np

from benchmarks.case import Case


def draw_noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def draw_bases(n, d, k):
    return np.linalg.qr(np.eye(d, k) + 0.5 / d**0.5 * draw_noise(n, d, k))[0]


def draw_rotations(n, d):
    A = 0.3 / d**0.5 * draw_noise(n, d, d)
    return np.linalg.solve(np.eye(d) - A + A.swapaxes(1, 2), np.eye(d) + A - A.swapaxes(1, 2))


def draw_preshapes(n, k):
    X = draw_noise(n + 1, k, 3)
    X = (X[0] + 0.1 * X[1:]) @ draw_rotations(n, 3)
    X -= X.mean(1, keepdims=True)
    return X / np.linalg.norm(X, axis=(1, 2), keepdims=True)


def draw_covariances(n, d):
    A = draw_noise(n + 1, d, 3 * d)
    A = A[0, :, :d] / d**0.5 @ A[1:] + A[1:, ::-1, ::-1] / 2
    return A @ A.swapaxes(1, 2) / (3 * d)


def draw_correlations(n, d):
    P = draw_covariances(n, d)
    scale = np.sqrt(np.einsum("nii->ni", P))
    return P / scale[:, :, None] / scale[:, None]


def draw_hyperboloid(n, d):
    x = draw_noise(n, d)
    return np.column_stack([np.sqrt(1 + (x * x).sum(1)), x])


def draw_directions(*shape):
    x = np.eye(3)[2] + 0.4 * draw_noise(*shape, 3)
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def draw_directions_and_positions(n):
    return np.concatenate([draw_directions(n), draw_noise(n, 3)[::-1]], axis=1)


def identity(X):
    return X


def build_geomstats_space(name, X):
    """Return geomstats' space, the data as it stores it, and the map back to our storage."""
    from geomstats.geometry.hypersphere import Hypersphere

    shape = X.shape[1:]
    if name == "Grassmann":
        from geomstats.geometry.grassmannian import Grassmannian

        return Grassmannian(*shape), X @ X.swapaxes(1, 2), identity
    if name == "SpecialOrthogonal":
        from geomstats.geometry.special_orthogonal import SpecialOrthogonal

        space = SpecialOrthogonal(3, point_type="vector")  # far faster than its matrices
        return space, space.rotation_vector_from_matrix(X), space.matrix_from_rotation_vector
    if name == "KendallShape":
        from geomstats.geometry.pre_shape import PreShapeSpace

        space = PreShapeSpace(*shape)
        space.equip_with_group_action("rotations")
        space.equip_with_quotient()
        return space.quotient, X, identity
    if name == "Correlation":
        from geomstats.geometry import full_rank_correlation_matrices as module

        space = module.FullRankCorrelationMatrices(shape[0], equip=False)
        return space.equip_with_metric(module.OffLogMetric), X, identity
    if name == "Hyperbolic":
        from geomstats.geometry.hyperboloid import Hyperboloid

        return Hyperboloid(shape[0] - 1), X, identity
    if name == "Product":
        from geomstats.geometry.euclidean import Euclidean
        from geomstats.geometry.product_manifold import ProductManifold

        return ProductManifold([Hypersphere(2), Euclidean(3)], point_ndim=1), X, identity
    from geomstats.geometry.nfold_manifold import NFoldManifold

    if name == "Power":
        return NFoldManifold(Hypersphere(2), shape[0]), X, identity
    circles = np.stack([np.cos(X), np.sin(X)], axis=-1)
    return NFoldManifold(Hypersphere(1), shape[0]), circles, lambda p: np.arctan2(*p.T[::-1])


def build_geojax_space(name, X):
    from geojax import geometry as g

    shape = X.shape[1:]
    if name == "Product":
        return g.Product(g.Sphere(3), g.Euclidean(3))
    if name == "Power":
        return g.Power(g.Sphere(3), shape[0])
    size = {"Grassmann": shape, "KendallShape": shape, "Hyperbolic": shape[0] - 1}
    return getattr(g, name)(size.get(name, shape[0]))


def remove_orientation(name, point):
    """Remove the choice of basis or orientation from a mean."""
    return point @ point.T if name in ("Grassmann", "KendallShape") else point


PYRIEMANN = {"SPDBuresWasserstein": "wasserstein", "SPDLogCholesky": "logchol"}


def build_pairwise_case(name, size, draw, n, rows):
    """Time all pairs of n points. Peers that go row by row do the first `rows` of them."""

    def prepare_geojax(X):
        M = build_geojax_space(name, X)
        return lambda: M.pairwise_dist(X)[:rows]

    def fill_rows(distances):
        D = np.zeros((rows, n))
        for i in range(rows):
            D[i, i + 1 :] = distances(i)
        D[:, :rows] += D[:, :rows].T.copy()
        return D

    def prepare_geomstats(X):
        space, Y, _ = build_geomstats_space(name, X)
        if name == "Correlation":  # flat: map each point once, as a careful user would
            from scipy.spatial.distance import pdist, squareform

            return lambda: squareform(pdist(space.metric.diffeo(Y).reshape(n, -1)))[:rows]
        unit = 0.5**0.5 if name == "Grassmann" else 1
        return lambda: unit * fill_rows(lambda i: space.metric.dist(Y[i], Y[i + 1 :]))

    def prepare_pyriemann(X):
        from pyriemann.geometry.distance import distance_wasserstein, pairwise_distance

        if name == "SPDLogCholesky":
            return lambda: pairwise_distance(X, metric="logchol")[:rows]
        return lambda: fill_rows(lambda i: distance_wasserstein(X[i + 1 :], X[i]))

    def prepare_scipy(X):
        from scipy.spatial.transform import Rotation

        R = Rotation.from_matrix(X)
        return lambda: fill_rows(lambda i: (R[i].inv() * R[i + 1 :]).magnitude())

    peers = (
        {"pyRiemann": prepare_pyriemann} if name in PYRIEMANN else {"geomstats": prepare_geomstats}
    )
    if name == "SpecialOrthogonal":
        peers = {"SciPy": prepare_scipy}
    extrapolation_factor = n * (n - 1) / (rows * (2 * n - rows - 1))
    scale = (
        {}
        if name in ("Correlation", "SPDLogCholesky")
        else dict.fromkeys(peers, extrapolation_factor)
    )
    return Case(
        f"Distances, {name} {size}, n = {n:,}", lambda: (draw(n),), prepare_geojax, peers, scale
    )


def build_mean_case(name, size, draw, n):
    def prepare_geojax(X):
        from geojax.learning import frechet_mean

        M = build_geojax_space(name, X)
        return lambda: remove_orientation(name, np.asarray(frechet_mean(M, X).point))

    def prepare_geomstats(X):
        from geomstats.learning.frechet_mean import FrechetMean

        space, Y, back = build_geomstats_space(name, X)
        if name == "Correlation":
            diffeo = space.metric.diffeo
            return lambda: diffeo.inverse(diffeo(Y).mean(0))
        estimator = FrechetMean(space).set(epsilon=1e-16, max_iter=200)  # a squared step
        if name == "Grassmann":
            return lambda: estimator.fit(Y).estimate_
        return lambda: remove_orientation(name, back(estimator.fit(Y).estimate_))

    def prepare_pyriemann(X):
        from pyriemann.geometry.mean import gmean

        return lambda: gmean(X, metric=PYRIEMANN[name])

    peers = (
        {"pyRiemann": prepare_pyriemann} if name in PYRIEMANN else {"geomstats": prepare_geomstats}
    )
    return Case(f"Mean, {name} {size}, n = {n:,}", lambda: (draw(n),), prepare_geojax, peers)


# The space, its size, the data, the number of points, and the rows that a slow peer does.
SPACES = [
    ("Grassmann", "10×3", lambda n: draw_bases(n, 10, 3), 100, 1),
    ("SpecialOrthogonal", "3", lambda n: draw_rotations(n, 3), 1000, 10),
    ("KendallShape", "20×3", lambda n: draw_preshapes(n, 20), 1000, 10),
    ("SPDBuresWasserstein", "3×3", lambda n: draw_covariances(n, 3), 1000, 10),
    ("SPDBuresWasserstein", "32×32", lambda n: draw_covariances(n, 32), 150, 5),
    ("SPDLogCholesky", "3×3", lambda n: draw_covariances(n, 3), 3000, 10),
    ("SPDLogCholesky", "16×16", lambda n: draw_covariances(n, 16), 1000, 10),
    ("Correlation", "16×16", lambda n: draw_correlations(n, 16), 1000, 10),
    ("Torus", "4", lambda n: 0.6 * draw_noise(n, 4), 1000, 10),
    ("Hyperbolic", "5", lambda n: draw_hyperboloid(n, 5), 1000, 100),
    ("Product", "sphere × R³", draw_directions_and_positions, 1000, 100),
    ("Power", "50 spheres", lambda n: draw_directions(n, 50), 300, 10),
]
CASES = [build_pairwise_case(*space) for space in SPACES] + [
    build_mean_case(*space[:4]) for space in SPACES
]
