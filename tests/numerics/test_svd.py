import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from geojax._numerics.linalg.svd import svd


@pytest.mark.parametrize("d", [2, 3])
def test_every_matrix_of_signs_and_zeros_is_decomposed(d, x64):
    M = np.reshape(list(itertools.product([-1.0, 0, 1], repeat=d * d)), (-1, d, d))
    U, values, V = map(np.asarray, jax.jit(svd, static_argnums=1)(1e-200 * M, True))
    assert_allclose(U * values[:, None] @ V.mT * 1e200, M, atol=1e-13)
    for Q in (U, V):
        assert np.abs(Q.mT @ Q - np.eye(d)).max() < 1e-13
    assert_allclose(np.linalg.det(U @ V.mT), 1)
    assert (np.sort(values)[:, :2].sum(1) >= 0).all()
