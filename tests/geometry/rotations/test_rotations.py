import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, expm
from scipy.spatial.transform import Rotation
from scipy.stats import special_ortho_group

from geojax.geometry import SpecialOrthogonal
from geojax.learning import frechet_mean
from tests.geometry.geomstats_values import AgreesWithGeomstats
from tests.geometry.properties import ManifoldProperties, N

SO2, SO3 = SpecialOrthogonal(2), SpecialOrthogonal(3)


def build_planar(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


class TestSpace(ManifoldProperties):
    space = SO3

    def points(self, n):
        A = 0.3 * np.random.default_rng(0).normal(size=(n, *self.space.shape))
        return special_ortho_group.rvs(self.space.n, random_state=1) @ expm(A - A.mT)

    def isometry(self, X):
        return special_ortho_group.rvs(self.space.n, random_state=2) @ X.mT


class TestFourDimensions(TestSpace, AgreesWithGeomstats):
    space = SpecialOrthogonal(4)
    entry = "rotations"


def test_distances_and_logarithms_agree_with_scipy():
    R = Rotation.random(N, rng=0)
    X, turns = SO3.from_scipy(R), (R[0].inv() * R).as_rotvec()
    assert_allclose(SO3.pairwise_dist(X)[0], np.linalg.norm(turns, axis=1), atol=1e-14)
    assert_allclose(SO3.log_coordinates(X[0], X), turns, atol=1e-14)
    assert SO3.to_scipy(X).approx_equal(R, atol=1e-14).all()


def test_angles_near_both_ends_keep_their_digits():
    angles = np.array([0, 1e-12, 1e-6, 2, np.pi - 1e-9, np.pi])
    X = Rotation.from_rotvec(angles[:, None] * [0.6, 0, 0.8]).as_matrix()
    assert_allclose(SO3.pairwise_dist(X)[0], angles, rtol=1e-14)


def test_log_of_half_turns():
    v = SO3.log(np.eye(3), [np.diag([-1, -1, 1]), np.diag([-1, 1, -1])])
    about_z, about_y = [[0, -1, 0], [1, 0, 0], [0, 0, 0]], [[0, 0, 1], [0, 0, 0], [-1, 0, 0]]
    assert_allclose(v, np.pi * np.array([about_z, about_y]), atol=1e-15)


shortfalls = st.sampled_from([0, 1e-16, 1e-15, 1e-14, 1e-13, 1e-10, 1e-8, 1e-5, 1, np.pi])


@given(st.lists(shortfalls, min_size=3, max_size=3), st.integers(0, 99))
def test_log_is_a_logarithm_at_and_near_several_half_turns(gaps, seed):
    angles, Q = np.pi - np.array(gaps), special_ortho_group.rvs(7, random_state=seed)
    R = Q @ block_diag(*map(build_planar, angles), 1) @ Q.T
    v = SpecialOrthogonal(7).log(np.eye(7), R)
    assert_allclose(expm(v), R, atol=1e-12)
    assert_allclose(np.linalg.norm(v), 2**0.5 * np.linalg.norm(angles), atol=1e-12)


def test_plane_rotations_are_angles():
    X = np.stack([build_planar(a) for a in (3, -3, 2.9, -2.5)])
    assert_allclose(SO2.pairwise_dist(X)[0], [0, 2 * np.pi - 6, 0.1, 2 * np.pi - 5.5])
    assert_allclose(SO2.geodesic(X[0], X[1], 0.5), -np.eye(2), atol=1e-15)
    assert_allclose(frechet_mean(SO2, X).point, build_planar(0.1 + np.pi))


def test_mean_of_widely_spread_rotations_is_the_lowest():
    grid = Rotation.random(50_000, rng=0).as_quat()
    for seed in range(1, 30):
        R = Rotation.random(N, rng=seed)
        lowest = (4 * np.arccos(np.abs(grid @ R.as_quat().T)) ** 2).mean(1).min()
        assert frechet_mean(SO3, R.as_matrix(), weights=np.ones(N)).variance <= lowest


@pytest.mark.parametrize(("factor", "reason"), [(-1, "reflection"), (1.01, "not orthonormal")])
def test_other_matrices_are_refused(factor, reason):
    X = Rotation.random(N, rng=0).as_matrix()
    X[2] *= factor
    for call in (SO3.pairwise_dist, SO3.to_scipy):
        with pytest.raises(ValueError, match=f"sample 2.*{reason}"):
            call(X)


def test_conversion_needs_rotations_of_space():
    with pytest.raises(ValueError, match=r"SpecialOrthogonal\(3\)"):
        SO2.to_scipy(np.eye(2))
    with pytest.raises(TypeError, match="from_quat"):
        SO3.from_scipy([0, 0, 0, 1])
