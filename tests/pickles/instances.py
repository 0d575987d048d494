"""An instance of every concrete public class of release 0.1.0, and a use of each.

``python -m tests.pickles.instances`` wrote ``classes-0.1.0.pickle`` at commit eed8f4f.
Later releases must open that file: never write it again.
"""

import pickle
import tempfile
from pathlib import Path

import numpy as np

from geojax import datasets, geometry, io, learning, sklearn

FIXTURE = Path(__file__).with_name("classes-0.1.0.pickle")
TPS = "LM=3\n0 0\n1 0\n0 2\nCURVES=1\nPOINTS=2\n0 1\n1 1\nID=a\nIMAGE=a.jpg\nSCALE=0.5\n"

t = np.linspace(0, 1, 60)
noise = np.sin(np.arange(60.0) ** 2)
roots = np.eye(3) + np.sin(np.multiply.outer(t, np.arange(9).reshape(3, 3))) / 3
matrices, labels = roots @ roots.mT, np.where(t > 0.4, "late", "early")


def build_spaces():
    g = geometry
    by_size = [g.ChordalSphere, g.Correlation, g.Euclidean, g.Hyperbolic, g.SpecialOrthogonal]
    by_size += [g.SPDAffineInvariant, g.SPDBuresWasserstein, g.SPDLogCholesky, g.SPDLogEuclidean]
    return [
        *(space(3) for space in [*by_size, g.Sphere, g.Torus]),
        *(space((4, 2)) for space in (g.FullProcrustes, g.Grassmann, g.KendallShape)),
        g.Discrete(),
        g.Precomputed(),
        g.Product(g.Sphere(3), g.Euclidean(1), weights=(1, 4)),
        g.Product(g.Euclidean(2), g.Discrete()),
        g.Power(g.Sphere(3), 2),
        g.Power(g.Discrete(), 2),
    ]


def draw_points(space):
    if isinstance(space, geometry.Manifold):
        return np.asarray(space.random_point(0, 3))
    if isinstance(space, geometry.Precomputed):
        return abs(t[:3] - t[:3, None])
    points = np.random.default_rng(0).normal(size=(3, *space.shape))
    is_sphere = isinstance(space, geometry.ChordalSphere)
    return points / np.linalg.norm(points, axis=1, keepdims=True) if is_sphere else points


def build_results():
    M, test = geometry.SPDLogEuclidean(3), {"key": 0, "n_resamples": 19}
    x, y, z = noise, noise**2 + t, {"age": t, "sex": np.arange(60) % 2 == 0}
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "one.tps")
        path.write_text(TPS)
        tps = io.read_tps(path)
    return [
        learning.frechet_mean(M, matrices),
        learning.geometric_median(M, matrices),
        learning.mean_confidence_region(M, matrices, **test),
        learning.principal_geodesic_analysis(M, matrices),
        learning.kernel_regression(M, matrices, t, bandwidth=0.1),
        learning.select_kernel_bandwidth(None, {"t": t, "noise": noise}, y),
        learning.geodesic_regression(M, {"t": t}, matrices, **test),
        learning.distance_correlation(x, y),
        learning.independence_test(x, y, **test),
        learning.local_distance_correlation(x, y, t),
        learning.local_correlation_band(x, y, t, **test),
        learning.conditional_independence_test(x, y, z, **test),
        learning.screen_features({"x": x, "t": t}, y, **test),
        tps,
        datasets.load_trilobites(),
        datasets.load_field_directions(),
        datasets.load_susceptibility_tensors(),
        sklearn.TangentFeatures(M).fit(matrices),
        sklearn.PGA(M).fit(matrices),
        sklearn.KernelRegressor(M).fit(matrices, t),
        sklearn.NearestMean(M).fit(matrices, labels),
    ]


def apply_model(model):
    """Return what a stored model computes from new data, or None if it computes nothing."""
    if isinstance(model, learning.BandwidthSelection):
        return np.asarray(model.model.predict({"t": t[:5], "noise": noise[5:10]}))
    if isinstance(model, learning.GeodesicRegression):
        return np.asarray(model.predict({"t": t[:5]}))
    for method in ("transform", "predict", "contains"):
        if hasattr(model, method):
            return np.asarray(getattr(model, method)(matrices[::7]))
    return None


def collect_arrays(stored, prefix=""):
    """Return every numeric attribute of an object by its dotted name."""
    arrays = {}
    for name, value in vars(stored).items():
        if isinstance(value, float) or hasattr(value, "dtype"):
            arrays[prefix + name] = np.asarray(value)
        elif hasattr(value, "to_frame"):
            arrays |= collect_arrays(value, f"{prefix}{name}.")
    return arrays


if __name__ == "__main__":
    spaces = [(space, draw_points(space)) for space in build_spaces()]
    content = {
        "spaces": [(M, repr(M), X, np.asarray(M.pairwise_dist(X))) for M, X in spaces],
        "results": [(r, collect_arrays(r), apply_model(r)) for r in build_results()],
    }
    FIXTURE.write_bytes(pickle.dumps(content))
