import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from geojax.geometry import Euclidean, Sphere
from geojax.learning._common.gower import compute_gower_matrix, compute_principal_coordinates


@given(st.integers(0, 1000), st.integers(4, 30), st.integers(1, 3))
def test_euclidean_distances_give_centred_inner_products(seed, n, dimension):
    X = np.random.default_rng(seed).normal(size=(n, dimension))
    centered = X - X.mean(axis=0)
    G = compute_gower_matrix(Euclidean(dimension), X)
    np.testing.assert_allclose(G, centered @ centered.T, atol=1e-12)
    assert np.count_nonzero(compute_principal_coordinates(G)[1]) == dimension


def test_signed_coordinates_reproduce_an_indefinite_matrix(each_backend):
    X = np.random.default_rng(0).normal(size=(20, 3))
    G = compute_gower_matrix(Sphere(3), X / np.linalg.norm(X, axis=1, keepdims=True))
    C, eigenvalues = compute_principal_coordinates(G)
    assert eigenvalues[-1] < 0 and (np.diff(eigenvalues) <= 0).all()
    np.testing.assert_allclose((C * np.sign(eigenvalues)) @ C.T, G, atol=1e-12)
