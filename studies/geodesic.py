"""Measure the type I error and the power of the tests of `geodesic_regression`.

Each case returns the space, the covariates, the responses and the labels. The last covariate is
the one tested given the others. The overall test is reported where no covariate has an effect.
"""

import numpy as np

from geojax._core.backend import force_backend
from geojax.geometry import Euclidean, KendallShape, SPDAffineInvariant, Sphere, Torus
from geojax.learning import geodesic_regression
from studies import runner

LEVEL, RESAMPLE_COUNT = 0.05, 199


def add_noise(M, trend, noise):
    """Follow the coordinates `trend` from a fixed point, then the coordinates `noise`."""
    point = M.random_point(0)
    means = M.exp(point, M.from_coordinates(point, trend))
    return M.exp(means, M.transport(point, means, M.from_coordinates(point, noise)))


def draw_correlated(rng, n):
    """Return two covariates with correlation 0.7."""
    return rng.normal(size=(n, 2)) @ [[1, 0.7], [0, 0.51**0.5]]


def build_confounded(M, n, slope, deviation, effect=0.0):
    def draw(rng):
        X = draw_correlated(rng, n)
        trend = X @ (np.eye(2, M.dim) * [[slope], [effect]])
        return M, X, add_noise(M, trend, rng.normal(0, deviation, trend.shape)), {}

    return draw


def build_unequal_spread(M, n, deviation):
    def draw(rng):
        X = np.c_[rng.normal(size=n), np.arange(n) < n // 5]
        noise = rng.normal(0, deviation, (n, M.dim)) * (1 + 2 * X[:, 1:])
        return M, X, add_noise(M, np.outer(X[:, 0], np.eye(M.dim)[0]) * deviation, noise), {}

    return draw


def build_clustered(M, sizes, is_between, deviation=0.1):
    """Give each cluster its own mean, and for a covariate within clusters its own slope too."""
    clusters = np.repeat(np.arange(len(sizes)), sizes)

    def draw(rng):
        n = len(clusters)
        x = rng.normal(size=len(sizes))[clusters] if is_between else rng.normal(size=n)
        intercepts, slopes = rng.normal(0, deviation, (2, len(sizes), M.dim))[:, clusters]
        noise = intercepts + rng.normal(0, deviation / 2, (n, M.dim))
        noise += 0 if is_between else slopes * x[:, None] / 2
        return M, x, add_noise(M, 0 * noise, noise), {"clusters": clusters}

    return draw


def draw_sites(rng):
    sites = np.repeat(np.arange(5), [6, 10, 14, 20, 30])
    x = rng.normal(size=80) + sites
    return None, x, rng.normal(size=(80, 3)) + sites[:, None], {"strata": sites}


def build_uniform_phase(n):
    return lambda rng: (Torus(1), rng.uniform(size=n), rng.uniform(-np.pi, np.pi, n), {})


def draw_winding(rng):
    X = np.c_[rng.uniform(size=60), rng.normal(size=60)]
    return Torus(1), X, add_noise(Torus(1), 3 * np.pi * X[:, :1], rng.normal(0, 0.3, (60, 1))), {}


def draw_many_covariates(rng):
    X = rng.exponential(size=(50, 6))
    return None, X, X[:, :3] + rng.standard_t(4, (50, 3)), {}


def draw_crossed(rng):
    subjects = np.repeat(np.arange(24), 2 + np.arange(24) % 5)
    sites, x = subjects % 3, rng.normal(size=24)[subjects]
    y = (rng.exponential(size=(24, 4)) + np.arange(24)[:, None] % 3)[subjects]
    labels = {"clusters": subjects, "strata": sites}
    return None, x + sites, y + rng.normal(size=y.shape), labels


SPHERE, SHAPES, MATRICES = Sphere(3), KendallShape((6, 2)), SPDAffineInvariant(2)
UNEQUAL_SIZES = 1 + np.arange(30) % 9

# Each entry has the generator, and whether the overall null hypothesis holds.
CASES = {
    "Directions, confounder": (build_confounded(SPHERE, 40, 0.5, 0.3), False),
    "Phase, uniform, n = 30": (build_uniform_phase(30), True),
    "Phase of 1.5 turns, second covariate": (draw_winding, False),
    "Vectors, unequal spread": (build_unequal_spread(Euclidean(5), 40, 1), False),
    "Numbers, 30 unequal clusters, between": (
        build_clustered(Euclidean(1), UNEQUAL_SIZES, True),
        True,
    ),
    "Numbers, 30 unequal clusters, within": (
        build_clustered(Euclidean(1), UNEQUAL_SIZES, False),
        True,
    ),
    "Vectors, 5 sites as strata": (draw_sites, True),
    "Power: directions, confounder": (build_confounded(SPHERE, 40, 0.5, 0.3, 0.2), False),
    # These were written after the constants were fixed.
    "New: matrices, unequal spread": (build_unequal_spread(MATRICES, 50, 0.25), False),
    "New: shapes, 8 clusters, between": (build_clustered(SHAPES, range(2, 10), True, 0.03), True),
    "New: vectors, 6 skewed covariates": (draw_many_covariates, False),
    "New: vectors, clusters within strata": (draw_crossed, True),
    "New: phase, uniform, n = 12": (build_uniform_phase(12), True),
}


def compute_rejection_rates(name, set_count):
    draw, is_overall_null = CASES[name]
    pvalues = []
    with force_backend("numpy"):
        for key, (M, X, y, labels) in runner.draw_data_sets(name, draw, range(set_count)):
            fit = geodesic_regression(M, X, y, key=key, n_resamples=RESAMPLE_COUNT, **labels)
            pvalues.append([fit.pvalue, fit.pvalues[-1]])
    overall, single = np.mean(np.array(pvalues) <= LEVEL, axis=0)
    return overall if is_overall_null else "", single


if __name__ == "__main__":
    options = runner.build_parser(__doc__, 1000).parse_args()
    runner.print_table(["Design", "`pvalue`", "`pvalues`"], compute_rejection_rates, CASES, options)
