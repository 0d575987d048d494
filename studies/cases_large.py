"""Cases with thousands of rows, where a small error in the fitted trend biases the statistic."""

import functools

import numpy as np
from scipy.special import expit

from studies.cases import make_linear_link
from studies.cases_designs import (
    compute_curved_trend,
    compute_index_trend,
    make_covariate_case,
    make_curved_case,
)


def compute_interacting_trend(z):
    return np.tanh(z[:, 0]) * np.tanh(z[:, 1]) + 0.5 * z[:, 2] * np.cos(z[:, 3])


def draw_biobank(rng, n):
    """Age curves that differ by sex, 22 sites, four ancestry axes, skewed x and a 10% diagnosis."""
    age, is_male, site = rng.integers(40, 71, n), rng.random(n) < 0.46, rng.integers(22, size=n)
    ancestry = rng.standard_t(5, (4, n))
    risk = np.where(is_male, (age - 55) / 12, 2 * expit((age - 51) / 2) - 1)
    risk = risk + rng.normal(0, 0.3, 22)[site] + 0.2 * ancestry[0]
    x = np.exp(0.3 * risk[:, None] + rng.normal(0, 0.3, (n, 2)))
    z = {"age": age, "sex": is_male, "site": site.astype(str)}
    z |= dict(zip("abcd", ancestry, strict=True))
    return {"x": x, "y": rng.random(n) < expit(risk - 2.5), "z": z}


def draw_repeated_visits(rng, n):
    """Subjects with one to four visits, and a trend in the ratio of two correlated covariates."""
    subject = np.arange(n).repeat(rng.integers(1, 5, n))[:n]
    height = rng.normal(1.7, 0.1, n)[subject]
    weight = height**2 * rng.lognormal(3.25, 0.15, n)[subject] + rng.normal(0, 2, n)
    age = rng.uniform(20, 70, n)[subject] + rng.uniform(0, 8, n)
    trend = np.tanh((weight / height**2 - 27) / 4) * age / 50
    x, y = trend + rng.normal(0, 0.5, (2, n))[:, subject] + rng.normal(0, 0.4, (2, n))
    z = {"height": height, "weight": weight, "age": age}
    return {"x": x, "y": y, "z": z, "clusters": subject}


def draw_varying_spread(rng, n):
    """Means and variances that both follow an interaction of correlated covariates."""
    z = rng.normal(size=(n, 3)) + 0.6 * rng.normal(size=(n, 1))
    trend = np.log1p(z[:, 0] ** 2) * expit(2 * z[:, 1])
    x, y = rng.normal(trend + z[:, 2], 0.4 + 0.3 * trend, (2, n))
    return {"x": x, "y": y, "z": z}


def make_trend_case(trend, n, column_count=4, **options):
    return make_covariate_case(column_count, n=n, noise=0.5, trend=trend, **options)


def name_by_size(makers):
    return {f"n = {n:,}, {name}": make(n) for n in (5_000, 50_000) for name, make in makers.items()}


NULL = name_by_size(
    {
        "additive trend": functools.partial(make_trend_case, compute_curved_trend),
        "index trend": functools.partial(make_trend_case, compute_index_trend),
        "two interactions": functools.partial(make_trend_case, compute_interacting_trend),
        "shapes, a wave in 2 covariates": lambda n: make_curved_case(
            make_trend_case(lambda z: np.cos(z[:, 0] - z[:, 1] ** 2 / 2), n, 2), "shapes"
        ),
    }
)

# Written after the constants of the scan were fixed.
HELD_OUT_NULL = name_by_size(
    {
        "a biobank of 22 sites": lambda n: functools.partial(draw_biobank, n=n),
        "repeated visits, a ratio": lambda n: functools.partial(draw_repeated_visits, n=n),
        "spread follows an interaction": lambda n: functools.partial(draw_varying_spread, n=n),
        "tensors, a fold in 3 covariates": lambda n: make_curved_case(
            make_trend_case(lambda z: np.sin(z[:, 0]) * abs(z[:, 1]) + z[:, 2] ** 2 / 3, n, 3),
            "log-Euclidean SPD",
        ),
    }
)

ROUGH_NULL = {
    "n = 5,000, the largest of 4 covariates": make_trend_case(lambda z: z.max(axis=1), 5_000),
    "n = 400, two interactions among 10 covariates": make_trend_case(
        compute_interacting_trend, 400, 10
    ),
}

POWER = {
    f"n = {n:,}, additive trend, {slope} e1": make_trend_case(
        compute_curved_trend, n, link=make_linear_link(slope)
    )
    for n, slope in ((2_000, 0.06), (2_100, 0.06))
}
