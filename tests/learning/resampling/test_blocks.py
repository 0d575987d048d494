"""Permutation sums, against their definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from geojax._core.random import as_key
from geojax.learning._resampling import blocks
from geojax.learning._resampling.sums import sum_resampled_matrix

KEY = as_key(0)


@pytest.mark.parametrize("strata", [None, np.repeat([0, 1], [97, 160])])
def test_block_sums_are_those_of_row_permutations(strata):
    F, G = np.random.default_rng(0).normal(size=(2, 257, 3))
    layout = blocks._draw_blocks(KEY, strata, 257, 9)
    assert len(layout.fixed_rows) == 1
    permutations = np.tile(np.arange(257), (10, 1))
    permutations[:, layout.rows] = layout.rows[layout.sources]
    assert (np.sort(permutations) == permutations[0]).all()
    assert strata is None or (strata[permutations] == strata).all()
    expected = [((F.T @ G[p]) ** 2).sum() for p in permutations]
    assert_allclose(blocks.sum_permuted_features(KEY, F, G, strata, 9, None), expected)
    assert_allclose(blocks.sum_permuted_matrices(KEY, F @ F.T, G @ G.T, strata, 9, None), expected)


def test_small_strata_permute_single_rows():
    F, G = np.random.default_rng(0).normal(size=(2, 150, 2))
    options = np.arange(150) // 3, 9, None
    sums = blocks.sum_permuted_features(KEY, F, G, *options)
    assert len(set(sums)) == 10
    assert_allclose(blocks.sum_permuted_matrices(KEY, F @ F.T, G @ G.T, *options), sums)


@pytest.mark.parametrize("target_count", [1, 5])
def test_resampled_sums_allow_repeated_rows(each_backend, target_count):
    rng = np.random.default_rng(0)
    matrices = rng.normal(size=(1 + target_count, 131, 131))
    matrices, sources = matrices + matrices.mT, rng.integers(131, size=(4, 131))
    expected = [(matrices[1:] * matrices[0][s][:, s]).sum(axis=(1, 2)) for s in sources]
    assert_allclose(sum_resampled_matrix(matrices[0], matrices[1:], sources, None), expected)
