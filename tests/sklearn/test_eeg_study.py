"""The workflow of the connectome study, on real EEG covariances with subjects as sites."""

import numpy as np
import pytest
import sklearn
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from pyriemann.preprocessing import Whitening
from pyriemann.tangentspace import TangentSpace
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline

from geojax import plot
from geojax.geometry import SPDAffineInvariant
from geojax.learning import compare_means, compute_mds, fit_kmeans, screen_features
from geojax.sklearn import Recenter, TangentFeatures
from tests.learning import real_data

M = SPDAffineInvariant(8)


@pytest.fixture(scope="module")
def study(external):
    table, X = real_data.eeg(external)
    return table, X, Recenter(M, target="mean").fit_transform(X, groups=table.subject)


def test_recentering_removes_the_clusters_of_subjects(study):
    table, X, recentered = study
    before, after = (fit_kmeans(M, points, 5, key=0).labels for points in (X, recentered))
    assert adjusted_rand_score(table.subject, before) > 0.8
    assert adjusted_rand_score(table.subject, after) < 0.1


def test_the_embedding_separates_subjects_only_before_recentering(study):
    table, X, recentered = study
    before, after = (compute_mds(M, points[::3]) for points in (X, recentered))
    subjects = table.subject[::3]
    assert silhouette_score(before.coordinates, subjects) > 0.3
    assert silhouette_score(after.coordinates, subjects) < 0
    assert len(plot.embedding(after, color=subjects, ax=Figure().add_subplot()).patches) == 5


def test_a_planted_edge_is_found_among_real_ones(study):
    table, X, _ = study
    is_treated = np.arange(len(X)) % 2 == 0
    mixing = np.eye(8)
    mixing[0, 1] = 0.2
    X = np.where(is_treated[:, None, None], mixing @ X @ mixing.T, X)
    recentered = Recenter(M, target="mean").fit_transform(X, groups=table.subject)
    assert compare_means(M, recentered, is_treated, strata=table.subject, key=0).pvalue == 0.001
    rows, columns = np.triu_indices(8, 1)
    screen = screen_features(recentered[:, rows, columns], is_treated, strata=table.subject, key=0)
    is_significant = screen.adjusted_pvalues <= 0.05
    assert is_significant[0] and not is_significant[rows > 0].any()


def test_cross_subject_accuracy_agrees_with_pyriemann(study):
    pytest.importorskip("sklearn", "1.8", reason="Pipeline.score routes nothing to transform")
    table, X, _ = study
    folds = list(LeaveOneGroupOut().split(X, groups=table.subject))
    whitened = np.empty_like(X)
    for _, rows in folds:
        whitened[rows] = Whitening(metric="riemann").fit_transform(X[rows])
    peer = make_pipeline(TangentSpace(), LogisticRegression())
    expected = [cross_val_score(peer, points, table.label, cv=folds) for points in (X, whitened)]

    steps = TangentFeatures(M), LogisticRegression()
    plain = cross_val_score(make_pipeline(*steps), X, table.label, cv=folds)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline, params = make_pipeline(Recenter(M), *steps), {"groups": table.subject}
        recentered = cross_val_score(pipeline, X, table.label, cv=LeaveOneGroupOut(), params=params)
    assert_allclose([plain, recentered], expected)
    assert_allclose([plain.mean(), recentered.mean()], [121 / 225, 123 / 225])
