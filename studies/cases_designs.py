"""Study designs with many covariates, sites, repeated subjects and curved spaces.

The constants of the residual test were chosen on cases of these kinds, with other random numbers.
"""

import functools
import os
from pathlib import Path

import numpy as np
from scipy.special import expit

from geojax.geometry import KendallShape, SPDAffineInvariant, SPDLogEuclidean, Sphere
from studies.cases import build_polygon, make_additive_case, make_column_sampler, make_linear_link

SPACES = {
    "sphere": (Sphere(3), np.eye(3)[0], 0.3),
    "SPD": (SPDAffineInvariant(2), np.eye(2), 0.4),
    "log-Euclidean SPD": (SPDLogEuclidean(3), np.eye(3), 0.4),
    "shapes": (KendallShape((6, 2)), build_polygon(6), 0.08),
}
"""A space, a base point, and the length of a tangent coordinate of 1."""


def make_covariate_case(column_count, correlation=0.0, **options):
    def draw_covariates(rng, n):
        columns = make_column_sampler(column_count)(rng, n)
        return (1 - correlation) ** 0.5 * columns + correlation**0.5 * rng.normal(size=(n, 1))

    return make_additive_case(z=draw_covariates, **options)


def get_first_column(z):
    return z[:, 0]


def compute_curved_trend(z):
    return (np.sin(2 * z[:, 0]) + 2 / 3 * z[:, 1] ** 2 + np.tanh(2 * z[:, 2]) + z[:, 3]) * 2 / 3


def compute_index_trend(z):
    return np.tanh(z.sum(axis=1) / 1.5)


def make_pair_case(draw_variable, n=200):
    """Draw x and y independently from one conditional distribution."""

    def draw(rng):
        z = rng.normal(size=n)
        return {"x": draw_variable(rng, z), "y": draw_variable(rng, z), "z": z}

    return draw


def make_multisite_case(effect=0.0, n=300):
    """Draw a diagnosis and 20 measurements, given six numbers, sex and eight sites."""

    def draw(rng):
        z = dict(zip("abcdef", rng.normal(size=(6, n)), strict=True))
        sex, site = rng.random(n) < 0.5, rng.integers(8, size=n)
        risk = np.tanh(z["a"]) + 0.4 * z["b"] + 0.2 * z["c"] ** 2 + 0.6 * sex
        risk = risk + rng.normal(0, 0.7, 8)[site]
        diagnosis = rng.random(n) < expit(risk - 0.8)
        x = rng.normal(size=(n, 20)) * np.arange(1, 21) ** -0.5
        x[:, :2] += np.column_stack([risk, effect * diagnosis])
        return {"x": x, "y": diagnosis, "z": z | {"sex": sex, "site": site.astype(str)}}

    return draw


def make_repeated_case(count, size, is_between=True, effect=0.0, is_unequal=False):
    """Draw five measurements with an intraclass correlation of 0.6, and y per subject or row."""

    def draw(rng):
        sizes = 1 + rng.poisson(size - 1, count) if is_unequal else np.full(count, size)
        subject = np.arange(count).repeat(sizes)

        def mix(between, within, width):
            shared = rng.normal(0, between, (count, width))[subject]
            return shared + rng.normal(0, within, shared.shape)

        z, errors = mix(1, 0.3, 1)[:, 0], mix(0.6**0.5, 0.4**0.5, 6)
        labels = rng.random(count) < expit(np.bincount(subject, z) / sizes)
        y, cause = (labels[subject],) * 2 if is_between else (z + errors[:, 5], errors[:, 5])
        x = errors[:, :5] + np.column_stack([z, effect * cause, np.zeros((len(z), 3))])
        return {"x": x, "y": y, "z": z, "clusters": subject}

    return draw


def make_site_code_case(site_count=20, spread=1.0, n=200):
    def draw(rng):
        z = {"age": rng.normal(size=n), "site": rng.integers(site_count, size=n)}
        trend = z["age"] / 2 + rng.normal(0, spread, site_count)[z["site"]]
        return {"x": rng.normal(trend, 1.5), "y": rng.normal(trend, 1.5), "z": z}

    return draw


def draw_pairs_with_subject_in_z(rng):
    subject, dose = np.arange(160) // 2, rng.exponential(size=160)
    x, y = rng.normal(rng.normal(0, 2, 80)[subject] + np.sqrt(dose), 0.5, (2, 160))
    return {"x": x, "y": y, "z": {"dose": dose, "subject": subject}, "clusters": subject}


def draw_post_nonlinear(rng):
    data = make_additive_case(0.5)(rng)
    return data | {"x": np.exp(data["x"]), "y": data["y"] ** 3}


def make_curved_case(case, space_name):
    """Use the columns of x, and of y unless it is a label, as tangent coordinates of a space."""
    space, base, scale = SPACES[space_name]

    def map_to_space(rng, values):
        values = values.reshape(len(values), -1)[:, : space.dim]
        noise = rng.normal(0, 0.5, (len(values), space.dim - values.shape[1]))
        coordinates = scale * np.hstack([values, noise])
        return np.asarray(space.exp(base, space.from_coordinates(base, coordinates)))

    def draw(rng):
        data = case(rng)
        for name in "x" if data["y"].dtype == bool else "xy":
            data |= {name: map_to_space(rng, data[name]), f"{name}_space": space}
        return data

    return draw


def modify_case(case, modify):
    return lambda rng: modify(rng, case(rng))


def add_outlier(rng, data):
    return data | {"x": np.r_[9999, data["x"][1:]]}


def add_irrelevant_covariate(rng, data):
    return data | {"z": np.column_stack([data["z"], rng.normal(size=len(data["z"]))])}


@functools.cache
def read_passiflora():
    import pandas as pd

    return pd.read_csv(Path(os.environ["GEOJAX_SHARED"], "data", "external", "passiflora.csv"))


def draw_passiflora(rng):
    """Label whole plants at random, and adjust for the position of a leaf on the vine."""
    leaves = read_passiflora()
    plant = np.unique(leaves.plant, return_inverse=True)[1]
    return {
        "x": leaves.loc[:, "x1":].to_numpy().reshape(-1, 15, 2),
        "y": (rng.random(plant.max() + 1) < 0.5)[plant],
        "z": leaves.node_from_base.to_numpy(),
        "clusters": plant,
        "x_space": KendallShape((15, 2)),
        "bandwidth": "scott",
    }


NULL = {
    "5 covariates": make_covariate_case(5),
    "5 covariates, noise 0.3": make_covariate_case(5, noise=0.3),
    "10 covariates": make_covariate_case(10),
    "10 covariates, noise 0.3": make_covariate_case(10, noise=0.3),
    "10 covariates, n = 80": make_covariate_case(10, n=80),
    "10 correlated covariates": make_covariate_case(10, correlation=0.6),
    "20 covariates, n = 400": make_covariate_case(20, n=400),
    "30 covariates, n = 128": make_covariate_case(30, n=128, trend=get_first_column),
    "100 covariates, n = 128": make_covariate_case(100, n=128, trend=get_first_column),
    "5 covariates, nonlinear": make_covariate_case(5, noise=0.7, trend=compute_curved_trend),
    "10 covariates, nonlinear": make_covariate_case(10, noise=0.7, trend=compute_curved_trend),
    "5 covariates, product": make_covariate_case(5, trend=lambda z: z[:, 0] * z[:, 1]),
    "5 covariates, index": make_covariate_case(5, noise=0.5, trend=compute_index_trend),
    "5 covariates, heteroscedastic": make_covariate_case(5, noise=lambda z: np.exp(z[:, 0] / 2)),
    "6 covariates, sex and 8 sites": make_multisite_case(),
    "20 integer sites": make_site_code_case(),
    "60 clusters of 4, between": make_repeated_case(60, 4),
    "60 clusters of 4, within": make_repeated_case(60, 4, is_between=False),
    "20 clusters of 10, between": make_repeated_case(20, 10),
    "50 unequal clusters, between": make_repeated_case(50, 4, is_unequal=True),
    "100 pairs, within": make_repeated_case(100, 2, is_between=False),
    "80 pairs, their integer code in z": draw_pairs_with_subject_in_z,
    "post-nonlinear": draw_post_nonlinear,
    "both binary": make_pair_case(lambda rng, z: rng.random(len(z)) < expit(3 * z)),
    "counts": make_pair_case(lambda rng, z: rng.poisson(np.exp(z))),
    "both binary, 8% cases": make_pair_case(lambda rng, z: rng.random(len(z)) < expit(1.2 * z - 3)),
}

CURVED_NULL = {
    f"{space}: {name}": make_curved_case(NULL[name], space)
    for space in ("sphere", "SPD", "shapes")
    for name in (
        "10 covariates, nonlinear",
        "20 integer sites",
        "20 clusters of 10, between",
        "60 clusters of 4, within",
    )
}


def draw_uniform_columns(rng, n):
    return rng.uniform(-1, 1, (n, 8))


ROUGH_NULL = {
    "|z₁ − z₂| + max(z₃, z₄), 8 covariates, noise 0.3, n = 300": make_additive_case(
        0.3, lambda z: abs(z[:, 0] - z[:, 1]) + z[:, 2:4].max(axis=1), draw_uniform_columns, n=300
    ),
    "sin(z₁ + z₂) + |z₃ − z₄|, noise 0.4": make_covariate_case(
        4, noise=0.4, trend=lambda z: np.sin(z[:, 0] + z[:, 1]) + abs(z[:, 2] - z[:, 3])
    ),
}

EXTERNAL_NULL = {"passiflora leaves, labels by plant": draw_passiflora}


_LINEAR = make_additive_case(link=make_linear_link(0.25))
POWER = {
    "5 covariates, 0.25 e1": make_covariate_case(5, link=make_linear_link(0.25)),
    "10 covariates, 0.25 e1": make_covariate_case(10, link=make_linear_link(0.25)),
    "20 covariates, n = 400, 0.2 e1": make_covariate_case(20, n=400, link=make_linear_link(0.2)),
    "5 covariates, 0.35 e1²": make_covariate_case(5, link=lambda e, z: 0.35 * e * e),
    "5 covariates, 0.35 z₁ e1": make_covariate_case(5, link=lambda e, z: 0.35 * z[:, 0] * e),
    "10 covariates, nonlinear, 0.25 e1": make_covariate_case(
        10, noise=0.7, trend=compute_curved_trend, link=make_linear_link(0.25)
    ),
    "6 covariates, sex and 8 sites, effect 0.45": make_multisite_case(0.45),
    "60 clusters of 4, between, effect 1": make_repeated_case(60, 4, effect=1.0),
    "60 clusters of 4, within, effect 0.35": make_repeated_case(60, 4, False, 0.35),
    "y gains 0.25 e1, one x is 9999": modify_case(_LINEAR, add_outlier),
    "y gains 0.25 e1, one irrelevant covariate": modify_case(_LINEAR, add_irrelevant_covariate),
}
