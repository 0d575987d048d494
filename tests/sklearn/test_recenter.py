import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pyriemann.transfer import TLCenter, TLScale, encode_domains
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from geojax import geometry as g
from geojax.learning import frechet_mean
from geojax.sklearn import NearestMean, Recenter
from tests.learning.clustering.samples import MANIFOLDS, draw_clusters

SPD = g.SPDAffineInvariant(4)
MATRICES, SITES = draw_clusters(SPD, 3, 12, spread=0.3)


class RecenterOneGroup(Recenter):
    """Supplies the labels that scikit-learn's checks do not pass."""

    def fit(self, X, y=None, groups=None, covariates=None):
        self._convert_training_data(g.Manifold, X, ensure_min_samples=2)
        return super().fit(X, y, np.zeros(len(np.asarray(X))))

    def transform(self, X, groups=None, covariates=None):
        return super().transform(X, np.zeros(len(self._convert_queries(X))))


@parametrize_with_checks([RecenterOneGroup()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_agreement_with_pyriemann():
    encoded = encode_domains(MATRICES, SITES * 0, SITES.astype(str))[1]
    centered = TLCenter("0").fit_transform(MATRICES, encoded)
    assert_allclose(Recenter(SPD).fit_transform(MATRICES, groups=SITES), centered, atol=1e-7)
    variance = SPD.squared_dist(np.eye(4), centered).mean()
    expected = TLScale("0", variance, centered_data=True).fit_transform(centered, encoded)
    scaled = Recenter(SPD, equalize_dispersion=True).fit_transform(MATRICES, groups=SITES)
    assert_allclose(scaled, expected, atol=1e-7)


@pytest.mark.parametrize("M", MANIFOLDS, ids=str)
def test_groups_get_one_mean_and_one_variance(M):
    X, groups = draw_clusters(M, 2, 6)
    X = M.geodesic(X[0], X, 0.2)  # a widely spread sample would need restarts for its mean
    recenter = Recenter(M, target="mean", equalize_dispersion=True)
    moved = recenter.fit_transform(X, groups=groups)
    assert M.dist(recenter.target_, frechet_mean(M, X).point) < 1e-7
    variance = np.mean([frechet_mean(M, X[groups == i]).variance for i in (0, 1)])
    for mean in (frechet_mean(M, moved[groups == i]) for i in (0, 1)):
        assert M.dist(mean.point, recenter.target_) < 1e-7
        assert_allclose(mean.variance, variance, rtol=1e-6)


@pytest.mark.parametrize("M", [g.Sphere(3), g.KendallShape((5, 2)), SPD], ids=str)
def test_distances_within_a_group_are_kept(M):
    X, groups = draw_clusters(M, spread=0.1)
    moved = Recenter(M, target=X[0]).fit_transform(X, groups=groups)
    assert_allclose(M.pairwise_dist(moved[1::3]), M.pairwise_dist(X[1::3]), atol=1e-9)


def test_float32_on_each_backend(each_backend):
    X = np.exp(np.array([0, 2, 4, 8], "float32")).reshape(4, 1, 1)
    moved = Recenter(g.SPDLogEuclidean(1)).fit_transform(X, groups=[0, 0, 1, 1])
    assert moved.dtype == np.float32
    assert_allclose(np.log(moved.ravel()), [2.5, 4.5, 1.5, 5.5], rtol=1e-5)


@given(st.integers(0, 1000), st.sampled_from([pd.DataFrame, pl.DataFrame, dict]))
def test_covariates_are_preserved_as_by_least_squares(seed, make_table):
    rng = np.random.default_rng(seed)
    sites, is_patient = np.arange(30) % 3, np.arange(30) < 13
    age = 10 * sites + rng.normal(size=30)
    X = rng.normal(size=(30, 2)) + np.column_stack([age + is_patient, sites**2])
    table = make_table({"id": range(30), "age": age, "status": np.where(is_patient, "p", "c")})
    indicators = np.eye(3)[sites]
    effects = np.linalg.lstsq(np.column_stack([indicators, age, is_patient]), X)[0]
    expected = X - (indicators - indicators.mean(axis=0)) @ effects[:3]
    recenter = Recenter(preserve=["age", "status"])
    assert_allclose(recenter.fit_transform(X, groups=sites, covariates=table), expected)
    assert_allclose(recenter.coef_, effects[3:])
    assert_allclose(recenter.transform(X, groups=sites), expected)
    assert_allclose(recenter.transform(X + 5, groups=sites + 7, covariates=table), expected)


def test_scaling_leaves_the_covariate_effect_on_a_curved_space():
    age = SITES + np.random.default_rng(0).normal(size=len(SITES))
    recenter = Recenter(SPD, equalize_dispersion=True)
    moved = recenter.fit_transform(MATRICES, groups=SITES, covariates=age)
    residuals = SPD.log_coordinates(np.eye(4), moved) - np.outer(age - age.mean(), recenter.coef_)
    by_site = residuals.reshape(-1, 3, SPD.dim)
    assert_allclose(by_site.mean(axis=0), 0, atol=1e-9)
    assert np.ptp((by_site**2).sum(axis=(0, 2))) < 1e-9


def test_known_groups_use_training_statistics_and_new_groups_their_own():
    is_training = SITES > 0
    recenter = Recenter(SPD).fit(MATRICES[is_training], groups=SITES[is_training])
    expected = Recenter(SPD).fit_transform(MATRICES, groups=SITES)
    assert_allclose(recenter.transform(MATRICES, groups=SITES), expected, atol=1e-10)
    assert_allclose(recenter.transform(MATRICES[[1]], groups=[1]), expected[[1]], atol=1e-10)
    assert recenter.groups_.tolist() == [1, 2]


@pytest.mark.parametrize("use_routing", [True, False])
def test_cross_group_validation_in_a_pipeline(use_routing):
    y = np.arange(len(SITES)) // 3 % 2
    X = MATRICES * np.exp(y + 4 * SITES)[:, None, None]
    splits = list(LeaveOneGroupOut().split(X, y, SITES))
    assert cross_val_score(NearestMean(SPD), X, y, cv=splits).mean() < 0.7
    pipeline = make_pipeline(Recenter(SPD), NearestMean(SPD))
    if use_routing:
        pytest.importorskip("sklearn", "1.8", reason="Pipeline.score routes nothing to transform")
        with sklearn.config_context(enable_metadata_routing=True):
            scores = cross_val_score(
                pipeline, X, y, cv=LeaveOneGroupOut(), params={"groups": SITES}
            )
    else:
        pipeline.set_params(recenter__assume_new_group=True)
        scores = cross_val_score(pipeline, X, y, cv=splits, params={"recenter__groups": SITES})
    assert scores.tolist() == [1, 1, 1]


def fit_numbers(covariates=None, groups=(0, 0, 0, 1, 1, 1), **options):
    X = pd.DataFrame({"x": [1, 1, 1, 5, 6, 8]})
    return Recenter(**options).fit(X, groups=groups, covariates=covariates)


ROWS = pd.DataFrame({"x": [1, 2]})
SEX = {"sex": list("fmfmfm")}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_numbers(groups=None), "needs groups="),
        (lambda: fit_numbers().transform(ROWS), "assume_new_group"),
        (lambda: fit_numbers(groups=[0, 1]), "each of 6 rows"),
        (lambda: fit_numbers(groups=pd.Series([0, 1] * 3)[::-1]), "pandas indexes"),
        (lambda: fit_numbers().transform(ROWS, groups=[0, 7]), "Group 7 has one row"),
        (lambda: fit_numbers(equalize_dispersion=True), "Group 0 has no dispersion"),
        (lambda: fit_numbers(preserve="age"), "pass covariates="),
        (lambda: fit_numbers(SEX, preserve="age"), "no column 'age'"),
        (lambda: fit_numbers(SEX | {"tesla": [1.5] * 3 + [3] * 3}), "'tesla'. is determined"),
        (lambda: fit_numbers(SEX).transform(ROWS, groups=[7, 7]), "Pass covariates="),
        (lambda: fit_numbers(SEX).transform(ROWS, [7, 7], {"sex": ["f", "x"]}), "'x', which"),
        (lambda: fit_numbers(np.random.default_rng(0).normal(size=(6, 9))), "is determined"),
        (lambda: fit_numbers(target="median"), "target must be"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_scaling_past_the_cut_locus_is_refused():
    angles = np.array([[-1], [1], [-0.01], [0.01]])
    recenter = Recenter(g.Torus(1), equalize_dispersion=True).fit(angles, groups=[0, 0, 1, 1])
    with pytest.raises(ValueError, match=r"X\[0\] would lie"):
        recenter.transform([[0.06]], groups=[1])
