import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from geojax.morphometrics import decompose_symmetry
from tests.morphometrics.data import apply_similarities, load_json, load_landmarks, load_table


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("design", ["replicated", "first_replicate"])
def test_matches_geomorph(dimension, design):
    name = f"symmetry{dimension}d"
    X, pairs, expected = (
        load_landmarks(name, dimension, 2),
        *map(load_json(name).get, ("pairs", design)),
    )
    individuals, replicates = load_table(name)[:, :2].T
    if design == "replicated":
        result = decompose_symmetry(X, pairs, individuals=individuals)
    else:
        result = decompose_symmetry(X[replicates == 0], pairs)
    assert result.df.tolist() == expected["df"][:-1]
    assert_allclose(result.sums_of_squares, expected["ss"][:-1], rtol=0, atol=1e-8)
    assert_allclose(result.r_squared, expected["r2"][:-1], rtol=0, atol=1e-7)
    # geomorph's alignment stops early, which limits the relative accuracy of its ratios.
    assert_allclose(result.statistics, np.array(expected["f"][:-1], float), rtol=1e-6)
    differences = 2 * np.linalg.norm(result.asymmetric, axis=(1, 2))
    assert_allclose(differences, expected["side_difference_norm"], rtol=0, atol=1e-7)
    distances = np.linalg.norm(result.symmetric - result.symmetric[0], axis=(1, 2))
    assert_allclose(distances, expected["symmetric_distance_from_first"], rtol=0, atol=1e-7)


@given(st.integers(0, 2**32), st.sampled_from([2, 3]))
def test_parts_are_symmetric_and_independent_of_the_frame(seed, dimension):
    rng, name = np.random.default_rng(seed), f"symmetry{dimension}d"
    X, pairs = load_landmarks(name, dimension, 2)[:9], np.array(load_json(name)["pairs"])
    individuals = np.array(list("bbbaaccdb"))
    expected = decompose_symmetry(X, pairs, individuals=individuals)
    result = decompose_symmetry(apply_similarities(rng, X), pairs[:, ::-1], individuals=individuals)
    assert result.individuals == tuple("bacd")
    assert_allclose(result.sums_of_squares, expected.sums_of_squares, rtol=1e-8)
    assert_allclose(result.directional + result.fluctuating, result.asymmetric, atol=1e-15)
    exchanged = result.symmetric.copy()
    exchanged[:, pairs] = exchanged[:, pairs[:, ::-1]]
    assert_allclose([*map(pdist, exchanged)], [*map(pdist, result.symmetric)], atol=1e-11)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([[0, 4], [4, 1]], "Landmark 4 occurs more than once"),
        ([[1, 11]], "Subtract 1"),
        ([[0, 1, 2]], "has 3 indices"),
        ([0, 4], "list of lists"),
        ([], "list of lists"),
    ],
)
def test_rejects_bad_pairs(pairs, message):
    with pytest.raises(ValueError, match=message):
        decompose_symmetry(load_landmarks("symmetry2d", 2, 2), pairs)
