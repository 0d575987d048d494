"""Cases of the two geometry suites: an operation, a space and a size, beside the peers."""

import functools
import math

import numpy as np

from benchmarks.case import Case

NAMES = {
    "riemann": "affine-invariant",
    "logeuclid": "log-Euclidean",
    "kendall": "Kendall",
    "sphere": "sphere",
}
TOLERANCE = 1e-12  # where the peers' means stop; ours goes on to about 1e-14
SIZES = {"kendall": "{} landmarks", "sphere": "{} coordinates"}


def draw_sample(kind, n, d):
    rng = np.random.default_rng(0)
    if kind == "kendall":
        X = rng.normal(size=(d, 2)) + 0.1 * rng.normal(size=(n, d, 2))
        X -= X.mean(axis=1, keepdims=True)
        return X / np.linalg.norm(X, axis=(1, 2), keepdims=True)
    if kind == "sphere":
        X = np.eye(1, d) + 0.5 / d**0.5 * rng.normal(size=(n, d))
        return X / np.linalg.norm(X, axis=1, keepdims=True)
    signals = (np.eye(d) + 0.3 / d**0.5 * rng.normal(size=(d, d))) @ rng.normal(size=(n, d, 3 * d))
    return signals @ signals.mT / (3 * d)


def remove_orientation(kind, point):
    """Return what does not depend on a shape's orientation."""
    return point @ point.T if kind == "kendall" else point


def compute_variance_ratios(tangents):
    """Run scikit-learn's fastest exact PCA; its default for wide data is good to two digits."""
    from sklearn.decomposition import PCA

    n, dim = tangents.shape
    solver = "covariance_eigh" if n > dim else "arpack"
    return PCA(2, svd_solver=solver).fit(tangents).explained_variance_ratio_


def prepare_geojax(operation, kind, X):
    from geojax import geometry, learning

    M = {
        "riemann": geometry.SPDAffineInvariant,
        "logeuclid": geometry.SPDLogEuclidean,
        "kendall": geometry.KendallShape,
        "sphere": lambda shape: geometry.Sphere(*shape),
    }[kind](X.shape[1:])
    return {
        "distance": lambda: M.dist(X[0], X[1]),
        "pairwise": lambda: M.pairwise_dist(X),
        "mean": lambda: remove_orientation(kind, learning.frechet_mean(M, X).point),
        "PGA": lambda: learning.principal_geodesic_analysis(M, X).explained_variance_ratio,
    }[operation]


def prepare_pyriemann(operation, kind, X):
    from pyriemann.geometry.distance import distance, pairwise_distance
    from pyriemann.geometry.mean import gmean
    from pyriemann.geometry.tangentspace import tangent_space

    def mean():
        return gmean(X, metric=kind, **{"tol": TOLERANCE} if kind == "riemann" else {})

    def pga():
        return compute_variance_ratios(tangent_space(X, mean(), metric=kind))

    return {
        "distance": lambda: distance(X[0], X[1], metric=kind),
        "pairwise": lambda: pairwise_distance(X, metric=kind),
        "mean": mean,
        "PGA": pga,
    }[operation]


def prepare_geomstats(operation, kind, X):
    from geomstats.geometry.hypersphere import Hypersphere
    from geomstats.geometry.pre_shape import PreShapeSpace
    from geomstats.learning.frechet_mean import FrechetMean

    if kind == "sphere":
        space = Hypersphere(X.shape[1] - 1)
    else:
        space = PreShapeSpace(*X.shape[1:])
        space.equip_with_group_action("rotations")
        space.equip_with_quotient()
        space = space.quotient

    def mean():
        return FrechetMean(space).set(epsilon=TOLERANCE**2, max_iter=200).fit(X).estimate_

    def pga():
        return compute_variance_ratios(space.metric.log(X, mean()).reshape(len(X), -1))

    def pairwise():
        # Whole rows are far faster than its dist_pairwise, which goes pair by pair.
        for i in range(0, len(X) - 1, choose_row_stride(kind, len(X))):
            space.metric.dist(X[i], X[i + 1 :])

    return {
        "distance": lambda: space.metric.dist(X[0], X[1]),
        "pairwise": pairwise,
        "mean": lambda: remove_orientation(kind, mean()),
        "PGA": pga,
    }[operation]


def choose_row_stride(kind, n):
    """Return how many rows of geomstats' distances each timed one stands for."""
    return max(1, n * n // (20_000 if kind == "kendall" else 2_000_000))


def build_case(operation, kind, n, d):
    size = SIZES.get(kind, "{0}×{0}").format(d)
    peer = prepare_geomstats if kind in SIZES else prepare_pyriemann
    name = "geomstats" if kind in SIZES else "pyRiemann"
    scale = {}
    if operation == "pairwise" and peer is prepare_geomstats:
        timed = sum(n - 1 - i for i in range(0, n - 1, choose_row_stride(kind, n)))
        scale[name] = math.comb(n, 2) / timed
    return Case(
        f"{NAMES[kind]} {operation}, {n:,} of {size}",
        lambda: (draw_sample(kind, n, d),),
        functools.partial(prepare_geojax, operation, kind),
        {name: functools.partial(peer, operation, kind)},
        scale,
    )
