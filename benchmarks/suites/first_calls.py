"""First calls beside those of geojax 0.1.0, which compiled every call.

Each function of that release runs on two spaces, at n = 30 and 300, with 199 resamples.
"""

import importlib
import itertools

import numpy as np

from benchmarks.case import Case

TEST = {"key": 0, "n_resamples": 199}
SPACES = [
    ("SPDAffineInvariant", 3),
    ("KendallShape", (12, 2)),
    ("Sphere", 3),
    ("SPDLogEuclidean", 8),
    ("KendallShape", (12, 3)),
    ("SpecialOrthogonal", 3),
    ("SPDBuresWasserstein", 3),
    ("Grassmann", (6, 2)),
    ("Correlation", 6),
    ("Hyperbolic", 3),
    ("SPDLogCholesky", 4),
    ("Torus", 2),
]
CALLS = {
    "learning.frechet_mean": lambda f, M, X, y, z: f(M, X),
    "learning.geometric_median": lambda f, M, X, y, z: f(M, X),
    "learning.mean_confidence_region": lambda f, M, X, y, z: f(M, X, **TEST),
    "learning.principal_geodesic_analysis": lambda f, M, X, y, z: f(M, X),
    "learning.kernel_regression": lambda f, M, X, y, z: f(M, X, y, bandwidth=0.5).predict(X),
    "learning.select_kernel_bandwidth": lambda f, M, X, y, z: f(M, X, y),
    "learning.geodesic_regression": lambda f, M, X, y, z: f(M, z, X),
    "learning.independence_test": lambda f, M, X, y, z: f(X, y, x_space=M, **TEST),
    "learning.local_correlation_band": lambda f, M, X, y, z: f(X, y, z, x_space=M, key=0),
    "learning.conditional_independence_test": lambda f, M, X, y, z: f(X, y, z, x_space=M, **TEST),
    "sklearn.NearestMean": lambda f, M, X, y, z: f(M).fit(X, y > 0).predict(X),
}


def draw_points(rng, space_name, shape, n):
    """Draw concentrated points with NumPy alone, so that no geojax call precedes the timed one."""
    X = rng.normal(size=shape) + 0.1 * rng.normal(size=(n, *shape))
    if space_name.startswith(("SPD", "Correlation")):
        P = X @ X.mT + np.eye(shape[0])
        scale = np.sqrt(np.einsum("nii->ni", P)) if space_name == "Correlation" else np.ones((1, 1))
        return P / scale[:, :, None] / scale[:, None]
    if space_name == "SpecialOrthogonal":
        return np.linalg.solve(np.eye(3) - X + X.mT, np.eye(3) + X - X.mT)
    if space_name == "Hyperbolic":
        X[:, 0] = np.sqrt(1 + (X[:, 1:] ** 2).sum(axis=1))
    return X / np.linalg.norm(X, axis=1, keepdims=True) if space_name == "Sphere" else X


def build_case(name, n, space_name, size):
    package, function_name = name.split(".")

    def prepare_call():
        import jax

        from geojax import geometry

        space, rng = getattr(geometry, space_name)(size), np.random.default_rng(0)
        data = draw_points(rng, space_name, space.shape, n), *rng.normal(size=(2, n))
        function = getattr(importlib.import_module(f"geojax.{package}"), function_name)

        def call():
            jax.block_until_ready(CALLS[name](function, space, *data))

        return call

    label = f"{function_name}, {space_name}({size}), n = {n}"
    return Case(label, tuple, prepare_call, {"0.1.0": prepare_call}, repeat=False)


CASES = [
    build_case(name, n, *space)
    for (n, name), space in zip(
        itertools.product((30, 300), CALLS), itertools.cycle(SPACES), strict=False
    )
]
