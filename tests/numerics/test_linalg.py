import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from geojax._numerics.elementary import arctan2, log_sum
from geojax._numerics.linalg import factorizations, symmetric
from tests.geometry import exact


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_elementary_functions(x64, dtype):
    rng, ulp = np.random.default_rng(0), np.finfo(dtype).eps
    x = np.exp(rng.uniform(-40, 40, 5000)).astype(dtype)
    y = (x * rng.normal(size=5000)).astype(dtype)
    found = jax.jit(lambda x, y: (log_sum(0, x), log_sum(1, x), arctan2(x, y)))(x, y)
    x, y = x.astype(float), y.astype(float)
    assert_allclose(found, [np.log(x), np.log1p(x), np.arctan2(x, y)], rtol=3 * ulp)


@pytest.mark.parametrize("d", [2, 3])
def test_many_small_matrices_under_vmap(x64, d):
    rng = np.random.default_rng(0)
    U = np.linalg.qr(rng.normal(size=(2500, d, d)))[0]
    spectra = 1e-30 * (1 + 10.0 ** rng.uniform(-17, 3, (2500, 1, d)))
    P = np.concatenate([U * spectra @ U.mT, 1e-30 * np.eye(d)[None]])

    @jax.jit
    @jax.vmap
    def run(P):
        return symmetric.compose_eigendecomposition(
            *factorizations.eigh(P)
        ), factorizations.invert_lower(factorizations.cholesky(P))

    rebuilt, R = map(np.asarray, run(P))
    assert (np.abs(rebuilt - P).max((1, 2)) < 4e-15 * np.abs(P).max((1, 2))).all()
    assert np.abs(R @ P @ R.mT - np.eye(d)).max() < 1e-12


@pytest.mark.parametrize("name", ["log", "exp"])
def test_second_derivatives_at_repeated_eigenvalues(x64, name):
    rng = np.random.default_rng(0)
    H, W = factorizations.symmetrize(rng.normal(size=(2, 3, 3)))
    U = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    slope = jax.grad(lambda t, P: jnp.vdot(W, getattr(symmetric, name + "m")(P + t * H)))
    run = jax.jit(jax.value_and_grad(slope))
    for P in np.eye(3), U * [2, 2, 0.01] @ U.T, U * [1, 1 + 1e-9, 5] @ U.T:

        def f(t, P=P):
            image = exact.apply(
                getattr(exact.mp, name), exact.to_matrix(P) + t * exact.to_matrix(H)
            )
            return exact.mp.fdot(image, exact.to_matrix(W))

        assert_allclose(run(0.0, P), [float(exact.mp.diff(f, 0, n)) for n in (1, 2)], rtol=1e-11)


def test_independent_large_factorisations_finish():
    """JAX 0.10.2 deadlocks on this program if it is given the batches whole, on two cores."""
    program = """
import jax, numpy as np
from geojax._numerics.linalg.factorizations import cholesky
run = jax.jit(lambda A: sum(cholesky(A + k * np.eye(32)) for k in range(6)))
A = jax.numpy.asarray(np.tile(np.eye(32), (300, 1, 1)))
print(min(float(run(A)[0, 0, 0]) for _ in range(30)))
"""
    output = subprocess.check_output([sys.executable, "-c", program], timeout=300)
    assert float(output) == pytest.approx(np.sqrt(np.arange(1, 7)).sum())
