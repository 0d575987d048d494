"""Data sets with a known answer. A case maps a NumPy generator to the arguments of a test.

Unless a name says otherwise, n = 200, z and the noise are standard normal, and x and y each add
their own noise to the same trend in z. The constants of the residual test were chosen on these.
"""

import numpy as np
from scipy.special import expit

from geojax.datasets import simulate
from geojax.geometry import KendallShape, SPDAffineInvariant, SPDLogEuclidean, Sphere


def draw_normal(rng, n):
    return rng.normal(size=n)


def make_column_sampler(r):
    return lambda rng, n: rng.normal(size=(n, r))


def sum_columns(z):
    return z if z.ndim == 1 else z.sum(axis=1) / np.sqrt(z.shape[1])


def get_zero_trend(z):
    return np.zeros(len(z))


def make_additive_case(
    noise=1.0,
    trend=sum_columns,
    z=draw_normal,
    n=200,
    link=None,
    error=draw_normal,
    sign=1,
    **options,
):
    """Make x = trend + noise e1, and y = sign trend + noise (link(e1, z) + e2)."""

    def draw(rng):
        at = z(rng, n)
        e1, e2 = error(rng, n), error(rng, n)
        scale = noise(at) if callable(noise) else noise
        shared = link(e1, at) if link else 0
        x, y = trend(at) + scale * e1, sign * trend(at) + scale * (shared + e2)
        return {"x": x, "y": y, "z": at, **options}

    return draw


def make_published_case(name, n=200):
    def draw(rng):
        x, y, z = simulate(name, n, key=int(rng.integers(2**31)))
        sphere = Sphere(x.shape[1])
        return {"x": x, "y": y, "z": z, "x_space": sphere, "y_space": sphere}

    return draw


def make_diagnosis_case(intercept, n=200, effect=0.0):
    def draw(rng):
        z = rng.normal(size=n)
        y = rng.random(n) < expit(intercept + 1.2 * z)
        return {"x": z + 0.5 * rng.normal(size=n) + effect * y, "y": y, "z": z}

    return draw


def make_cohort_case(n, sites, effect=0.0):
    def draw(rng):
        age, sex, site = rng.integers(55, 91, n), rng.random(n) < 0.5, rng.integers(sites, size=n)
        trend = (age - 73) / 10 + sex + rng.normal(size=sites)[site]
        y = rng.random(n) < expit(trend - 0.5)
        z = {"age": age, "sex": sex, "site": site.astype(str)}
        return {"x": trend + 0.7 * rng.normal(size=n) + effect * y, "y": y, "z": z}

    return draw


def make_manifold_case(space, base, speed, noise, n=200, effect=0.0):
    """Move x along a geodesic as z grows, with noise in every direction; y follows z too."""

    def draw(rng):
        z, e = rng.normal(size=(2, n))
        c = noise * rng.normal(size=(n, space.dim))
        c[:, 0] += speed * z
        c[:, 1] += noise * effect * e
        x = space.exp(base, space.from_coordinates(base, c))
        return {"x": x, "y": z + 0.4 * e, "z": z, "x_space": space}

    return draw


def make_vector_case(d, noise, n=200):
    def draw(rng):
        z = rng.normal(size=n)
        x, y = z[:, None] + noise * rng.normal(size=(2, n, d))
        return {"x": x, "y": y, "z": z}

    return draw


def draw_directions(rng, n):
    z = rng.normal(size=(n, 3))
    return z / np.linalg.norm(z, axis=1, keepdims=True)


def draw_uniform(rng, n):
    return rng.uniform(-2, 2, n)


def draw_bimodal(rng, n):
    return 0.5 * rng.normal(size=n) + rng.choice([-3, 3], n)


def draw_with_outliers(rng, n):
    return rng.normal(size=n) * np.where(rng.random(n) < 0.03, 30, 1)


def build_polygon(k):
    angle = 2 * np.pi * np.arange(k) / k
    return np.column_stack([2 * np.cos(angle), np.sin(angle)])


def make_linear_link(slope):
    return lambda e, z: slope * e


NULL = {
    "published I.1": make_published_case("I.1"),
    "published I.2": make_published_case("I.2"),
    "published II.2": make_published_case("II.2"),
    "linear, noise 1": make_additive_case(),
    "linear, noise 0.3": make_additive_case(0.3),
    "linear, noise 0.1": make_additive_case(0.1),
    "linear, noise 0.03": make_additive_case(0.03),
    "z exponential, noise 0.5": make_additive_case(0.5, z=lambda rng, n: rng.exponential(size=n)),
    "2 covariates, noise 0.5": make_additive_case(0.5, z=make_column_sampler(2)),
    "3 covariates, noise 0.5": make_additive_case(0.5, z=make_column_sampler(3)),
    "3 covariates, noise 1": make_additive_case(z=make_column_sampler(3)),
    "2 covariates, noise 0.2": make_additive_case(0.2, z=make_column_sampler(2)),
    "sin 4z, noise 0.3": make_additive_case(0.3, lambda z: np.sin(4 * z)),
    "sin 10z, noise 0.7": make_additive_case(0.7, lambda z: np.sin(10 * z)),
    "a step, noise 0.3": make_additive_case(0.3, lambda z: 1.0 * (z > 0.3)),
    "noise exp(z) / 2": make_additive_case(lambda z: np.exp(z) / 2),
    "noise 0.1 + |z| / 2": make_additive_case(lambda z: 0.1 + abs(z) / 2),
    "no trend, noise exp(z)": make_additive_case(np.exp, get_zero_trend),
    "z log-normal, noise 0.5": make_additive_case(0.5, z=lambda rng, n: rng.lognormal(size=n)),
    "z rounded to 0.1, noise 0.2": make_additive_case(
        0.2, z=lambda rng, n: rng.normal(size=n).round(1)
    ),
    "z bimodal, noise 0.3": make_additive_case(0.3, z=draw_bimodal),
    "z with outliers, noise 0.5": make_additive_case(0.5, z=draw_with_outliers),
    "binary y, 5% cases": make_diagnosis_case(-3.6),
    "age, sex and 4 sites, n = 300": make_cohort_case(300, 4),
    "sphere": make_manifold_case(Sphere(3), np.eye(3)[0], 0.4, 0.1),
    "SPD 3 × 3": make_manifold_case(SPDLogEuclidean(3), np.eye(3), 1.0, 0.2),
    "shapes, 12 landmarks": make_manifold_case(KendallShape((12, 2)), build_polygon(12), 0.1, 0.02),
    "x and y of 20 columns": make_vector_case(20, 1.0),
    "n = 50, noise 1": make_additive_case(n=50),
    "n = 50, noise 0.3": make_additive_case(0.3, n=50),
    "n = 50, 3 covariates, noise 0.5": make_additive_case(0.5, z=make_column_sampler(3), n=50),
    "n = 1,000, noise 0.1": make_additive_case(0.1, n=1000),
    "z², noise 0.4, n = 120": make_additive_case(0.4, np.square, n=120),
    "opposite trends, noise 0.2, z uniform": make_additive_case(0.2, z=draw_uniform, sign=-1),
    "a narrow bump, noise 0.4": make_additive_case(0.4, lambda z: 2 * np.exp(-8 * z**2)),
    "Student's t noise, 2.5 df": make_additive_case(
        0.3, error=lambda rng, n: rng.standard_t(2.5, n)
    ),
    "z Cauchy, trend arctan z, n = 100": make_additive_case(
        0.2, np.arctan, z=lambda rng, n: rng.standard_cauchy(n), n=100
    ),
    "z Poisson, noise 0.5, n = 80": make_additive_case(
        0.5, z=lambda rng, n: rng.poisson(4, n), n=80
    ),
    "z₁z₂, noise 0.5": make_additive_case(
        0.5, lambda z: z[:, 0] * z[:, 1], z=make_column_sampler(2)
    ),
    "3 covariates, one matters, n = 400": make_additive_case(
        0.4, lambda z: z[:, 0], z=make_column_sampler(3), n=400
    ),
    "z on the sphere, noise 0.3": make_additive_case(0.3, z=draw_directions, z_space=Sphere(3)),
    "binary y, 8% cases, n = 100": make_diagnosis_case(-3, n=100),
    "affine-invariant SPD, n = 80": make_manifold_case(
        SPDAffineInvariant(2), np.eye(2), 0.6, 0.2, n=80
    ),
    "compact kernel, noise 0.3, n = 120": make_additive_case(0.3, n=120, kernel="epanechnikov"),
    "minimum-covariance rule, n = 120": make_additive_case(0.3, n=120, bandwidth="min_covariance"),
}

POWER = {
    "published I.3": make_published_case("I.3"),
    "y gains 0.25 e1": make_additive_case(link=make_linear_link(0.25)),
    "y gains 0.35 e1²": make_additive_case(link=lambda e, z: 0.35 * e**2),
    "y loses 0.25 e1": make_additive_case(link=make_linear_link(-0.25)),
    "y gains 0.35 sign(z) e1": make_additive_case(link=lambda e, z: 0.35 * np.sign(z) * e),
    "y gains 0.45 e1 where z > 0": make_additive_case(link=lambda e, z: 0.45 * (z > 0) * e),
    "no trend, 0.4 sin(2.5z) e1": make_additive_case(
        trend=get_zero_trend, link=lambda e, z: 0.4 * np.sin(2.5 * z) * e
    ),
    "2 covariates, 0.25 e1": make_additive_case(
        z=make_column_sampler(2), link=make_linear_link(0.25)
    ),
    "binary y, 25% cases": make_diagnosis_case(-1.4, effect=0.25),
    "n = 100, y gains 0.35 e1": make_additive_case(link=make_linear_link(0.35), n=100),
    "no trend, z uniform, 0.2 e1": make_additive_case(
        trend=get_zero_trend, z=draw_uniform, link=make_linear_link(0.2)
    ),
    "y gains 0.6 |e1|": make_additive_case(link=lambda e, z: 0.6 * abs(e)),
    "y gains 0.3 z e1": make_additive_case(link=lambda e, z: 0.3 * z * e),
    "no trend, 3 covariates, 0.25 e1": make_additive_case(
        trend=get_zero_trend, z=make_column_sampler(3), link=make_linear_link(0.25)
    ),
    "age, sex and 2 sites": make_cohort_case(200, 2, effect=0.35),
    "no trend, z uniform, 0.4 cos(2z) e1": make_additive_case(
        trend=get_zero_trend, z=draw_uniform, link=lambda e, z: 0.4 * np.cos(2 * z) * e
    ),
    "y loses 0.45 e1 where z > 0": make_additive_case(link=lambda e, z: -0.45 * (z > 0) * e),
    "2 covariates, y loses 0.25 e1": make_additive_case(
        z=make_column_sampler(2), link=make_linear_link(-0.25)
    ),
    "n = 100, y loses 0.35 e1": make_additive_case(link=make_linear_link(-0.35), n=100),
}
