import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geojax._numerics.linalg.refinement import refine_eigh, refine_svd

SPECTRA = [[5, 3, 2, 1], [1, 1, 1, 1], [2, 1 + 1e-5, 1, 1], [1, 1e-3, 1e-6, 0], [0, 0, 0, 0]]
DTYPES = st.sampled_from([np.float32, np.float64])

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in divide")


def draw_orthonormal_columns(rng, row_count, dtype):
    """Return exact columns, and a copy that is 100 epsilons off."""
    Q = np.linalg.qr(rng.normal(size=(len(SPECTRA), row_count, 4)))[0]
    return Q, (Q + 100 * np.finfo(dtype).eps * rng.uniform(-1, 1, Q.shape)).astype(dtype)


def assert_exact_factors(M, U, values, Vt):
    tolerance = 6 * np.finfo(M.dtype).eps
    assert all(x.dtype == M.dtype for x in (U, values, Vt))
    U, values, Vt = (x.astype(np.longdouble) for x in (U, values, Vt))
    assert max(abs(Q.mT @ Q - np.eye(4)).max() for Q in (U, Vt.mT)) < tolerance
    errors = abs(U * values[:, None] @ Vt - M).max(axis=(1, 2))
    assert (errors <= tolerance * np.max(SPECTRA, axis=1)).all()


@given(st.integers(0, 2**16), DTYPES)
def test_eigenvectors_are_refined_to_rounding(seed, dtype):
    Q, inexact = draw_orthonormal_columns(np.random.default_rng(seed), 4, dtype)
    values = np.array(SPECTRA, dtype)
    S = (Q * values[:, None] @ Q.mT).astype(dtype)
    values, U = refine_eigh(S, values * (1 + 100 * np.finfo(dtype).eps), inexact)
    assert_exact_factors(S, U, values, U.mT)


@given(st.integers(0, 2**16), DTYPES)
def test_singular_vectors_are_refined_to_rounding(seed, dtype):
    rng, values = np.random.default_rng(seed), np.array(SPECTRA, dtype)
    (U, inexact_U), (V, inexact_V) = (draw_orthonormal_columns(rng, 4, dtype) for _ in range(2))
    M = (U * values[:, None] @ V.mT).astype(dtype)
    inexact_values = values * (1 + 100 * np.finfo(dtype).eps)
    assert_exact_factors(M, *refine_svd(M, inexact_U, inexact_values, inexact_V.mT))
