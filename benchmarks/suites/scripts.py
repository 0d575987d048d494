"""Whole scripts, their imports included. Python's start and the import of NumPy are left out."""

import functools

import numpy as np

from benchmarks.case import Case
from benchmarks.suites._geometry_cases import draw_sample


def analyze_shapes_with_geojax(X):
    from geojax.geometry import KendallShape
    from geojax.learning import principal_geodesic_analysis

    principal_geodesic_analysis(KendallShape(X.shape[1:]), X)


def analyze_shapes_with_geomstats(X):
    from geomstats.geometry.pre_shape import PreShapeSpace
    from geomstats.learning.frechet_mean import FrechetMean
    from sklearn.decomposition import PCA

    space = PreShapeSpace(*X.shape[1:])
    space.equip_with_group_action("rotations")
    space.equip_with_quotient()
    mean = FrechetMean(space.quotient).fit(X).estimate_
    PCA(2).fit(space.quotient.metric.log(X, mean).reshape(len(X), -1))


def analyze_shapes_with_ktch(X):
    from ktch.landmark import GeneralizedProcrustesAnalysis
    from sklearn.decomposition import PCA

    PCA(2).fit(GeneralizedProcrustesAnalysis().fit_transform(X.reshape(len(X), -1)))


def classify_with_geojax(series, labels):
    from sklearn.model_selection import cross_val_score

    from geojax.geometry import SPDAffineInvariant
    from geojax.io import covariances
    from geojax.sklearn import NearestMean

    cross_val_score(NearestMean(SPDAffineInvariant(series.shape[1])), covariances(series), labels)


def classify_with_pyriemann(series, labels):
    from pyriemann.classification import MDM
    from pyriemann.estimation import Covariances
    from sklearn.model_selection import cross_val_score

    cross_val_score(MDM(), Covariances("lwf").transform(series), labels)


def run_test_with_geojax(x, y, z):
    from geojax.learning import conditional_independence_test

    conditional_independence_test(x, y, z, key=0)


def run_test_with_causal_learn(x, y, z):
    from causallearn.utils.cit import CIT

    CIT(np.column_stack([x, y, z]), "kci")(0, 1, [2])


def defer(script):
    return lambda *data: functools.partial(script, *data)


CASES = [
    Case(
        "300 shapes to PGA",
        lambda: (draw_sample("kendall", 300, 16),),
        defer(analyze_shapes_with_geojax),
        {
            "geomstats": defer(analyze_shapes_with_geomstats),
            "ktch": defer(analyze_shapes_with_ktch),
        },
        repeat=False,
    ),
    Case(
        "300 covariances to a cross-validated classifier",
        lambda: (np.random.default_rng(0).normal(size=(300, 8, 250)), np.arange(300) % 2),
        defer(classify_with_geojax),
        {"pyRiemann": defer(classify_with_pyriemann)},
        repeat=False,
    ),
    Case(
        "conditional test, n = 300",
        lambda: tuple(np.random.default_rng(0).normal(size=(3, 300))),
        defer(run_test_with_geojax),
        {"KCI": defer(run_test_with_causal_learn)},
        repeat=False,
    ),
]
