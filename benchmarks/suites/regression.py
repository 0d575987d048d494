"""Kernel and geodesic regression, bandwidth selection and the robust summaries."""

import functools
import os

import numpy as np

from benchmarks.case import Case

BANDWIDTHS = np.geomspace(0.05, 2, 20)


def generate_matrices(n, d):
    A = np.random.default_rng(0).normal(size=(n, d, 2 * d)) * np.geomspace(1, 3, d)[:, None]
    return (A @ A.swapaxes(1, 2) / (2 * d),)


def normalize(X):
    return X / np.linalg.norm(X, axis=tuple(range(1, X.ndim)), keepdims=True)


def generate_trend(n, *shape):
    """Return a covariate, and noisy unit arrays that move with it: directions or preshapes."""
    rng = np.random.default_rng(0)
    t = rng.uniform(-1, 1, n)
    start, slope = normalize(rng.normal(size=(2, *shape)))
    noise = rng.normal(size=(n, *shape)) * np.linspace(0.05, 0.2, shape[-1]) / start.size**0.5
    X = start + 0.5 * np.multiply.outer(t, slope) + noise
    return t, normalize(X - X.mean(axis=1, keepdims=True) if len(shape) == 2 else X)


def generate_points(n, *shape):
    return generate_trend(n, *shape)[1:]


def generate_numbers(n, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, columns))
    return X, np.sin(2 * X[:, 0]) + rng.normal(0, 0.3, n)


def generate_labelled_matrices(n, d):
    (X,) = generate_matrices(n, d)
    return X, np.log(X[:, 0, 0]) + np.random.default_rng(1).normal(0, 0.3, n)


def build_space(X):
    from geojax import geometry

    if X.ndim == 2:
        return geometry.Sphere(X.shape[1])
    square = X.shape[1] == X.shape[2]
    return (geometry.SPDAffineInvariant if square else geometry.KendallShape)(X.shape[1:])


def build_geomstats_space(X):
    from geomstats.geometry.hypersphere import Hypersphere
    from geomstats.geometry.pre_shape import PreShapeSpace

    if X.ndim == 2:
        return Hypersphere(X.shape[1] - 1)
    space = PreShapeSpace(*X.shape[1:])
    space.equip_with_group_action("rotations")
    space.equip_with_quotient()
    return space.quotient


def select_bandwidth(X, y, bandwidths=BANDWIDTHS):
    from geojax.learning import select_kernel_bandwidth

    M = build_space(X) if X.ndim == 3 else None
    return lambda: select_kernel_bandwidth(M, X, y, bandwidths).scores


def compute_numpy_scores(squares, y):
    """Leave one out, in place, with the distances computed once and one product per bandwidth."""
    np.fill_diagonal(squares, np.inf)
    squares -= squares.min(axis=1, keepdims=True)
    weights, columns, scores = np.empty_like(squares), np.column_stack([y, np.ones_like(y)]), []
    for h in BANDWIDTHS:
        sums = np.exp(np.multiply(squares, -0.5 / h**2, out=weights), out=weights) @ columns
        scores.append(np.mean((sums[:, 0] / sums[:, 1] - y) ** 2))
    return scores


def select_numpy(X, y):
    from scipy.spatial.distance import cdist

    return lambda: compute_numpy_scores(cdist(X, X, "sqeuclidean"), y)


def select_pyriemann(X, y):
    from pyriemann.geometry.distance import pairwise_distance

    return lambda: compute_numpy_scores(pairwise_distance(X, squared=True), y)


def search_bandwidth(X, y):
    from geojax.learning import select_kernel_bandwidth

    return lambda: select_kernel_bandwidth(None, X, y).bandwidth


def search_statsmodels(X, y):
    from statsmodels.nonparametric.kernel_regression import KernelReg

    return lambda: KernelReg(y, X, "c", reg_type="lc", bw="cv_ls").bw


def predict_responses(X, y, degree=0):
    from geojax.learning import kernel_regression

    M = build_space(X) if X.ndim == 3 else None
    return lambda: kernel_regression(M, X, y, bandwidth=0.4, degree=degree).predict(X)


def predict_statsmodels(X, y, kind="lc"):
    from statsmodels.nonparametric.kernel_regression import KernelReg

    columns = X.shape[1]
    return lambda: KernelReg(y, X, "c" * columns, reg_type=kind, bw=[0.4] * columns).fit()[0]


def predict_sklearn(X, y):
    from sklearn.metrics.pairwise import rbf_kernel

    def run():
        weights = rbf_kernel(X, gamma=0.5 / 0.4**2)
        return weights @ y / weights.sum(axis=1)

    return run


def predict_trajectory(t, Y):
    from geojax.learning import kernel_regression

    M, grid = build_space(Y), np.linspace(-1, 1, 50)
    return lambda: kernel_regression(None, t, Y, bandwidth=0.2, response_space=M).predict(grid)


def predict_trajectory_pyriemann(t, Y):
    from pyriemann.geometry.mean import mean_riemann

    weights = np.exp(-0.5 * ((np.linspace(-1, 1, 50)[:, None] - t) / 0.2) ** 2)
    return lambda: [mean_riemann(Y, sample_weight=w) for w in weights]


def select_for_shapes(t, Y):
    from geojax.learning import select_kernel_bandwidth

    M = build_space(Y)
    return lambda: select_kernel_bandwidth(None, t, Y, response_space=M).scores


def fit_geodesic(t, Y, key=None):
    from geojax.learning import geodesic_regression

    M = build_space(Y)
    return lambda: geodesic_regression(M, t, Y, key=key).residual_variance


def fit_geodesic_geomstats(t, Y):
    """Return geomstats' loss, so that the difference shows whether both reached one minimum."""
    os.environ["GEOMSTATS_BACKEND"] = "autograd"
    from geomstats.learning.geodesic_regression import GeodesicRegression

    space = build_geomstats_space(Y)

    def run():
        fit = GeodesicRegression(space, method="extrinsic", initialization="frechet").fit(t, Y)
        return np.mean(space.metric.squared_dist(fit.predict(t), Y))

    return run


def find_median(X):
    from geojax.learning import geometric_median

    M = build_space(X)
    return lambda: geometric_median(M, X).point


def find_median_pyriemann(X):
    from pyriemann.geometry.median import median_riemann

    return lambda: median_riemann(X, tol=1e-10, maxiter=500)


def compute_region(X):
    from geojax.learning import mean_confidence_region

    M = build_space(X)
    return lambda: mean_confidence_region(M, X, key=0).radius


def classify_matrices(X, y):
    from geojax.sklearn import NearestMean

    return lambda: NearestMean(build_space(X)).fit(X, y > 0).predict(X).astype(float)


def classify_pyriemann(X, y):
    from pyriemann.classification import MDM

    return lambda: MDM().fit(X, y > 0).predict(X).astype(float)


P = functools.partial
GEODESIC = {"geomstats": fit_geodesic_geomstats}

CASES = [
    Case(
        "20 bandwidths, n = 2,000",
        P(generate_numbers, 2000, 3),
        select_bandwidth,
        {"NumPy": select_numpy},
    ),
    Case("20 bandwidths, n = 6,000", P(generate_numbers, 6000, 3), select_bandwidth),
    Case(
        "20 bandwidths, 2,000 of 3×3",
        P(generate_labelled_matrices, 2000, 3),
        select_bandwidth,
        {"pyRiemann": select_pyriemann},
    ),
    Case(
        "Bandwidth search, n = 300",
        P(generate_numbers, 300, 1),
        search_bandwidth,
        {"statsmodels": search_statsmodels},
    ),
    Case("Bandwidth search, n = 300, 5 columns", P(generate_numbers, 300, 5), search_bandwidth),
    Case("Bandwidth search, 300 shape responses", P(generate_trend, 300, 15, 2), select_for_shapes),
    Case(
        "Kernel fit and predict, n = 2,000",
        P(generate_numbers, 2000, 3),
        predict_responses,
        {"statsmodels": predict_statsmodels, "scikit-learn": predict_sklearn},
    ),
    Case("Kernel fit and predict, n = 20,000", P(generate_numbers, 20_000, 3), predict_responses),
    Case(
        "Kernel fit and predict, 20,000 of 2×2",
        P(generate_labelled_matrices, 20_000, 2),
        predict_responses,
    ),
    Case(
        "Local linear fit and predict, n = 2,000",
        P(generate_numbers, 2000, 1),
        P(predict_responses, degree=1),
        {"statsmodels": P(predict_statsmodels, kind="ll")},
    ),
    Case(
        "Mean trajectory at 50 points, 1,000 of 3×3",
        lambda: (np.linspace(-1, 1, 1000), *generate_matrices(1000, 3)),
        predict_trajectory,
        {"pyRiemann": predict_trajectory_pyriemann},
    ),
    Case(
        "Geodesic regression, 1,000 directions", P(generate_trend, 1000, 3), fit_geodesic, GEODESIC
    ),
    Case(
        "Geodesic regression, 5,000 directions in 20-D", P(generate_trend, 5000, 20), fit_geodesic
    ),
    Case("Geodesic regression, 200 shapes of 8", P(generate_trend, 200, 8, 2), fit_geodesic),
    Case(
        "Geodesic test, 200 shapes of 8, 999 resamples",
        P(generate_trend, 200, 8, 2),
        P(fit_geodesic, key=0),
    ),
    Case(
        "Median, 10,000 of 3×3",
        P(generate_matrices, 10_000, 3),
        find_median,
        {"pyRiemann": find_median_pyriemann},
    ),
    Case("Region for the mean, 1,000 directions", P(generate_points, 1000, 3), compute_region),
    Case(
        "Nearest mean, 1,000 of 8×8",
        P(generate_labelled_matrices, 1000, 8),
        classify_matrices,
        {"pyRiemann": classify_pyriemann},
    ),
]
