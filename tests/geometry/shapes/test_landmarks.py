import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from geojax.geometry import align_landmarks, centroid_size


def draw_specimens(m):
    rng = np.random.default_rng(m)
    X = rng.normal(size=(6, m)) + rng.normal(0, 0.2, (9, 6, m))
    turns = Rotation.from_rotvec(rng.normal(0, 2, (9, 3)) * [m == 3, m == 3, 1]).as_matrix()
    return X @ turns[:, :m, :m] * rng.uniform(1, 9, (9, 1, 1)) + rng.normal(0, 50, (9, 1, m))


def center_matrix(X):
    return X - X.mean(axis=-2, keepdims=True)


def solve_kabsch(X, reference):
    U, _, Vt = np.linalg.svd(center_matrix(X).mT @ center_matrix(reference))
    U[..., -1] *= np.linalg.det(U @ Vt)[..., None]
    return center_matrix(X) @ U @ Vt


@pytest.mark.parametrize("m", [2, 3])
@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_centroid_size(m, unit):
    X = draw_specimens(m)
    assert_allclose(centroid_size(X * unit) / unit, np.linalg.norm(center_matrix(X), axis=(1, 2)))
    assert not centroid_size(0 * X + unit).any()


def test_the_gradient_of_size_is_the_preshape():
    X = draw_specimens(2)[0]
    assert_allclose(jax.grad(centroid_size)(X), center_matrix(X) / centroid_size(X), atol=1e-5)


@pytest.mark.parametrize("m", [2, 3])
def test_alignment_to_a_reference_rotates_and_never_reflects(m):
    X = draw_specimens(m)
    X[1, :, 0] *= -1
    assert_allclose(align_landmarks(X, X[0], keep_size=True), solve_kabsch(X, X[0]), atol=1e-11)


@pytest.mark.parametrize("m", [2, 3])
def test_alignment_to_the_mean_is_a_procrustes_fit_facing_the_first_specimen(m):
    X = draw_specimens(m)
    aligned = align_landmarks(X)
    assert_allclose(centroid_size(aligned), 1)
    assert_allclose(aligned, solve_kabsch(aligned, aligned.mean(axis=0)), atol=1e-4)
    assert_allclose(aligned[0], center_matrix(X[0]) / centroid_size(X)[0], atol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([np.ones((9, 12))], "landmarks need"),
        ([draw_specimens(2)[0]], "or a reference"),
        ([draw_specimens(2), np.eye(3, 2)], r"reference has shape \(3, 2\)"),
        ([draw_specimens(2) * (np.arange(9) != 4)[:, None, None]], r"X\[4\].*coincide"),
        ([draw_specimens(2) * np.nan], r"X\[0, 0, 0\] is nan"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        align_landmarks(*arguments)
