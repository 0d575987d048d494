import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from geojax.geometry import Discrete, Euclidean, FullProcrustes, KendallShape, Precomputed
from geojax.learning import detect_outliers
from geojax.learning._location import outliers
from studies import outliers as study
from tests.morphometrics.data import apply_similarities


def test_scores_follow_their_definition_in_blocks_and_from_distances(monkeypatch, each_backend):
    X = np.random.default_rng(0).normal(size=(40, 3))
    distances = cdist(X, X)
    neighbors, radii = distances.argsort(axis=1)[:, 1:6], np.sort(distances, axis=1)[:, 5]
    expected = radii / np.maximum(np.median(radii[neighbors], axis=1), np.median(radii))
    assert_allclose(detect_outliers(Euclidean(3), X).scores, expected)
    monkeypatch.setattr(outliers, "_MAX_BLOCK_ELEMENTS", 600)
    assert_allclose(detect_outliers(Euclidean(3), 1e-30 * X).scores, expected)
    assert_allclose(detect_outliers(Precomputed(), distances).scores, expected)
    assert_array_equal(distances, cdist(X, X))


@given(
    st.integers(0, 2**32), st.sampled_from([2, 3]), st.sampled_from([KendallShape, FullProcrustes])
)
def test_names_mirrored_specimens_and_misplaced_landmarks(seed, dimension, space_type):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(10, dimension)) + rng.normal(0, 0.02, (30, 10, dimension))
    mirrored = np.sort(rng.choice(29, rng.integers(13), replace=False))
    X[mirrored, :, 1] *= -1
    landmark = rng.integers(10)
    X[29, landmark] += rng.uniform(0.4, 1)
    result = detect_outliers(space_type((10, dimension)), apply_similarities(rng, X))
    assert_array_equal(np.flatnonzero(result.is_reflected), mirrored)
    assert result.is_outlier[[*mirrored, 29]].all()
    assert result.worst_landmark[29] == landmark


def test_finds_three_mirrored_wings(external):
    path = external / "drosophila_wings.csv"
    wings = np.genfromtxt(path, delimiter=",", skip_header=1)[:, 4:].reshape(1071, 12, 2)
    wings[[0, 500, 1070], :, 0] *= -1
    result = detect_outliers(KendallShape((12, 2)), wings)
    assert np.flatnonzero(result.is_reflected).tolist() == [0, 500, 1070]
    assert sorted(result.indices[:3]) == [0, 500, 1070]
    assert result.outlier_count - 3 <= 0.01 * len(wings)
    assert result.to_frame()["is_reflected"].tolist()[:4] == [True, True, True, False]


@pytest.mark.parametrize(
    "name", ["5 numbers, spreads 1, 2 and 4", "Rounded numbers", "Random triangles"]
)
def test_clean_groups_are_seldom_flagged(name):
    rng = np.random.default_rng(0)
    flags = [detect_outliers(*study.CASES[name](rng, 100)).is_outlier for _ in range(20)]
    assert np.mean(flags) <= 0.01


def test_ties_give_finite_scores():
    for space, X, expected in [
        (Euclidean(1), np.ones(20), []),
        (Euclidean(1), [*[0, 1, 2] * 20, 999], [60]),
        (Discrete(), list("a" * 20 + "b" * 9 + "c"), []),
    ]:
        result = detect_outliers(space, X)
        assert np.isfinite(result.scores).all()
        assert result.indices.tolist() == expected
        assert not result.is_reflected.any()
        assert result.worst_landmark is None


def test_rejects_too_few_samples():
    with pytest.raises(ValueError, match="at least 8"):
        detect_outliers(Euclidean(1), range(7))
