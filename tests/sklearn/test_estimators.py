import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyriemann.classification import MDM
from pyriemann.tangentspace import TangentSpace
from scipy.spatial.distance import pdist
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from geojax.geometry import Discrete, KendallShape, Precomputed, SPDAffineInvariant, Sphere
from geojax.learning import select_kernel_bandwidth
from geojax.sklearn import PGA, KernelRegressor, NearestMean, TangentFeatures
from tests.learning import real_data

rng = np.random.default_rng(0)
x = rng.uniform(size=(40, 1))
y = np.sin(5 * x[:, 0]) + rng.normal(0, 0.1, 40)


@parametrize_with_checks([TangentFeatures(), PGA(), KernelRegressor(bandwidth=1.0), NearestMean()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_matrices_agree_with_pyriemann():
    table, X = real_data.tensors()
    M, deep = SPDAffineInvariant(3), np.where(table.depth_m > table.depth_m.median(), "deep", "top")
    features = TangentFeatures(M).fit(X)
    assert_allclose(pdist(features.transform(X)), pdist(TangentSpace().fit_transform(X)), atol=1e-9)
    assert_allclose(features.inverse_transform(features.transform(X)), X, atol=1e-13)
    ours, peer = NearestMean(M).fit(X, deep), MDM().fit(X, deep)
    assert_allclose(ours.means_, peer.covmeans_, atol=1e-9)
    assert_array_equal(ours.predict(X), peer.predict(X))


def test_a_grid_search_over_a_pipeline_tells_the_sex_of_wings(external):
    table, wings = real_data.wings(external)
    pipeline = make_pipeline(PGA(KendallShape((12, 2))), StandardScaler(), LogisticRegression())
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline, {"pga__n_components": [1, 15]}, cv=folds, refit=False)
    search.fit(wings, table.sex)
    assert search.best_params_ == {"pga__n_components": 15}
    assert search.best_score_ > 0.9


def test_nearest_mean_tells_people_apart_by_their_eeg(external):
    table, X = real_data.eeg(external)
    ours = cross_val_score(NearestMean(SPDAffineInvariant(8)), X, table.subject, cv=3)
    assert_allclose(ours, cross_val_score(MDM(), X, table.subject, cv=3))


def test_cross_validation_splits_a_distance_matrix_on_both_axes():
    scores = cross_val_score(KernelRegressor(Precomputed(), 0.1), abs(x - x.T), y, cv=2)
    assert_allclose(scores, cross_val_score(KernelRegressor(bandwidth=0.1), x, y, cv=2))


def test_the_default_bandwidth_is_selected_by_groups():
    groups = np.arange(40) // 8
    expected = select_kernel_bandwidth(None, x, y, groups=groups).bandwidth
    assert KernelRegressor().fit(x, y, groups).bandwidth_ == expected


def test_a_column_of_labels():
    labels = np.where(x > 0.5, "b", "c")
    regressor = KernelRegressor(Discrete(), 0.1).fit(labels, y)
    assert_allclose(regressor.predict([["b"]]), y[x[:, 0] > 0.5].mean())


def test_manifold_responses_are_scored_by_distance():
    circle = np.column_stack([np.cos(y / 2), np.sin(y / 2)])
    on_circle = KernelRegressor(bandwidth=0.1, response_space=Sphere(2)).fit(x, circle)
    assert_allclose(
        on_circle.score(x, circle), KernelRegressor(bandwidth=0.1).fit(x, y).score(x, y)
    )


def test_errors_name_the_callers_row():
    with pytest.raises(ValueError, match=r"X\[3\] \(sample 3\)"):
        NearestMean(Sphere(2)).fit([[1, 0], [0, 1], [1, 0], [0, 2]], [0, 0, 1, 1])
    with pytest.raises(TypeError, match="space must be a Manifold"):
        PGA("sphere").fit(x)


def test_repeats_do_not_leak_into_the_inner_search_of_a_grid_search():
    generator, subjects = np.random.default_rng(0), np.arange(60).repeat(3)
    X = generator.uniform(0, 6, (60, 1))[subjects] + generator.normal(0, 1e-3, (180, 1))
    response = np.sin(X[:, 0]) + generator.normal(0, 0.3, 60)[subjects]
    search = GridSearchCV(KernelRegressor(), {"degree": [0]}, cv=GroupKFold(3))
    assert 0.15 < search.fit(X, response, groups=subjects).best_estimator_.bandwidth_ < 0.6


def test_the_default_regressor_ignores_the_units_of_columns():
    X = np.c_[x, np.random.default_rng(1).normal(1.5e6, 1.5e5, 40)]
    assert cross_val_score(KernelRegressor(), X, y, cv=4).mean() > 0.85


@pytest.mark.parametrize("estimator", [KernelRegressor(bandwidth=0.1), NearestMean()], ids=str)
def test_misaligned_indexes_are_refused(estimator):
    X, labels = pd.DataFrame(x), pd.Series(1 * (y > 0))
    estimator.fit(X, labels)
    for method in (estimator.fit, estimator.score):
        with pytest.raises(ValueError, match="disagree on their order"):
            method(X, labels.sort_values())
