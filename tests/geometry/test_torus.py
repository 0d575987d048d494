import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from geojax.geometry import Torus
from geojax.learning import frechet_mean
from geojax.learning._location.mean import compute_weighted_mean
from tests.geometry.properties import ManifoldProperties, N


def compute_arcs(a, b):
    return np.angle(np.exp(1j * (a - b)))


class TestTorus(ManifoldProperties):
    space = Torus(2)

    def isometry(self, X):
        return (2 - X) % (2 * np.pi)

    def test_distances_agree_with_complex_arguments(self):
        X = self.sample()
        expected = np.linalg.norm(compute_arcs(X[:, None], X), axis=-1)
        assert_allclose(self.space.pairwise_dist(X), expected, atol=1e-14)

    def test_degrees_are_refused(self):
        with pytest.raises(ValueError, match=r"sample 0.*np\.radians"):
            self.space.pairwise_dist(np.full((N, 2), 90.0))


def test_log_at_the_cut_locus_follows_the_sign_of_the_difference():
    assert Torus(2).log([0, np.pi], [np.pi, 0]).tolist() == [np.pi, -np.pi]


compiled_mean = jax.jit(compute_weighted_mean)


@given(st.lists(st.floats(-6, 6), min_size=7, max_size=7), st.integers(0, 99), st.booleans())
def test_mean_is_the_lowest_even_with_negative_weights(x64, angles, seed, signed):
    X, weights = np.array(angles), np.random.default_rng(seed).dirichlet(np.ones(7))
    weights = 3 * weights - 2 / 7 if signed else weights
    mean = compiled_mean(Torus(1), X[:, None], weights)
    grid = np.linspace(-np.pi, np.pi, 5001)[:, None]
    assert mean.variance <= (compute_arcs(grid, X) ** 2 @ weights).min() + 1e-12
    assert mean.variance == pytest.approx(
        compute_arcs(np.asarray(mean.point), X) ** 2 @ weights, abs=1e-12
    )


def test_mean_across_the_seam_and_its_derivative(x64):
    X = np.array([3.0, -3.1, 3.1])
    assert_allclose(frechet_mean(Torus(1), X).point, (3 + 2 * np.pi) / 3)
    assert_allclose(jax.jit(jax.grad(lambda X: frechet_mean(Torus(1), X).point[0]))(X), 1 / 3)
