"""Null cases that were written after the constants of the residual test were fixed.

A case that leads to a change of the method belongs in `cases_designs` from then on.
"""

import numpy as np
from scipy.special import expit

from geojax.geometry import Torus
from studies.cases import make_additive_case
from studies.cases_designs import make_covariate_case, make_curved_case, make_pair_case


def draw_growth_visits(rng):
    """45 children with 1 to 7 visits, each with a random level and slope in x and in y."""
    child = np.arange(45).repeat(rng.integers(1, 8, 45))
    elapsed = rng.uniform(0, 4, len(child))
    age = rng.uniform(2, 12, 45)[child] + elapsed

    def draw_measure():
        level, slope = rng.normal(size=(2, 45))[:, child]
        return 3 * np.log(age) + 0.5 * level + 0.2 * slope * elapsed + rng.normal(0, 0.3, len(age))

    z = {"age": age, "sex": (rng.random(45) < 0.5)[child]}
    return {"x": draw_measure(), "y": draw_measure(), "z": z, "clusters": child}


def draw_families(rng):
    """Families of very unequal sizes, a genotype that relatives share, and three ancestry axes."""
    family = np.arange(40).repeat(np.ceil(rng.lognormal(1, 0.9, 40)).astype(int))
    ancestry = rng.normal(size=(40, 3))[family] + rng.normal(0, 0.1, (len(family), 3))
    genotype = rng.binomial(2, expit(ancestry[:, 0] - 1.5 + rng.normal(size=40)[family]))
    trait = ancestry[:, 0] + rng.normal(size=40)[family] + rng.normal(size=len(family))
    return {"x": trait, "y": genotype, "z": ancestry, "clusters": family}


def draw_scanners(rng):
    """Twelve scanners of unequal use, coded as floats, each with its own offset and noise."""
    scanner = rng.choice(12, 240, p=rng.dirichlet(np.ones(12)))
    age = rng.integers(20, 81, 240)
    trend = ((age - 45) / 25) ** 2 + rng.normal(size=12)[scanner]
    x, y = rng.normal(trend, rng.lognormal(-0.3, 0.5, 12)[scanner], (2, 240))
    return {"x": x, "y": y, "z": {"age": age, "scanner": 100.5 + scanner}}


def draw_three_diagnoses(rng):
    z = rng.normal(size=(180, 4))
    utilities = np.column_stack([z[:, 0], z[:, 1] - z[:, 0], abs(z[:, 2])])
    diagnosis = (1.5 * utilities + rng.gumbel(size=(180, 3))).argmax(axis=1)
    x = np.tile(utilities, 2) + rng.standard_t(4, (180, 6))
    return {"x": x, "y": diagnosis.astype(str), "z": z}


def draw_seasons(rng):
    angles = rng.uniform(-np.pi, np.pi, (200, 2))
    trend = np.cos(angles[:, 0]) * (1 + 0.5 * np.sin(angles[:, 1]))
    x, y = rng.normal(trend, 0.5, (2, 200))
    return {"x": x, "y": y, "z": angles, "z_space": Torus(2)}


def draw_crossover(rng):
    """Draw 24 subjects on 6 days, with errors that are autocorrelated and a treatment by day."""
    subject, day = np.divmod(np.arange(144), 6)
    dose = rng.gamma(2, size=144)
    is_treated = (rng.normal(size=(24, 6)).cumsum(axis=1).ravel() + day - 2.5) > 0
    errors = rng.normal(0, 0.4, (24, 6, 3)).cumsum(axis=1).reshape(144, 3)
    x = errors + (np.sqrt(day) + np.log1p(dose))[:, None]
    return {"x": x, "y": is_treated, "z": {"day": day, "dose": dose}, "clusters": subject}


def draw_questionnaire(rng):
    answers = np.clip((rng.normal(size=(150, 1)) + rng.normal(size=(150, 8))).round(), -2, 2)
    x, y = rng.random((2, 150)) < expit(answers.sum(axis=1) / 4)
    return {"x": x, "y": y, "z": answers.astype(int)}


NULL = {
    "45 children, random slopes": draw_growth_visits,
    "40 unequal families, a genotype": draw_families,
    "12 scanners as floats, unequal noise": draw_scanners,
    "three diagnoses, Student's t noise": draw_three_diagnoses,
    "z on the torus": draw_seasons,
    "24 subjects on 6 days, autocorrelated": draw_crossover,
    "both binary, 8 ordinal covariates": draw_questionnaire,
    "zero-inflated amounts": make_pair_case(
        lambda rng, z: (rng.random(len(z)) < expit(z - 1)) * rng.gamma(2, np.exp(z / 2))
    ),
    "50 covariates that all matter, n = 150": make_covariate_case(50, 0.3, n=150, noise=0.5),
    "shapes, a logarithmic trend, n = 60": make_curved_case(
        make_additive_case(0.4, np.log, z=lambda rng, n: rng.lognormal(size=n), n=60), "shapes"
    ),
}
