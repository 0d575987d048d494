import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from geojax.geometry import SPDAffineInvariant
from geojax.learning import fit_kmeans
from geojax.sklearn import KMeans


@parametrize_with_checks([KMeans()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_an_integer_random_state_is_the_key():
    M = SPDAffineInvariant(2)
    X = M.random_point(0, 40)
    model = KMeans(M, 5, n_init=1, random_state=3).fit(X)
    assert_array_equal(model.labels_, fit_kmeans(M, X, 5, key=3, n_init=1).labels)
    assert_allclose(model.transform(X), M.dist(X[:, None], model.cluster_centers_))
    assert_allclose(model.score(X), -model.inertia_)
    assert np.shape(model.get_feature_names_out()) == (5,)
