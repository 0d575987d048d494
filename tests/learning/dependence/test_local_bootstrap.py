"""The published local bootstrap."""

import jax
import numpy as np
from numpy.testing import assert_allclose

from geojax._core.random import as_key
from geojax.learning._resampling.schemes import draw_local_bootstrap

from . import literal
from .test_conditional import assert_same_test, draw_data, run_test


def test_the_bootstrap_is_the_published_one():
    x, y, z = draw_data(n=140)
    test = run_test(x, y, z, method="bootstrap", bandwidth=0.5)
    a, b = literal.distances(x), literal.distances(y)
    W = np.column_stack([literal.kernel_weights(z, at, 0.5) for at in z])
    draws = draw_local_bootstrap(as_key(0), W, np.argsort(z), 99)

    def compute_covariances(rows, locations):
        resampled = a[np.ix_(rows, rows)]
        weights = [literal.kernel_weights(z, at, 0.5) for at in locations]
        return [literal.covariance(resampled, b, w) for w in weights]

    assert_allclose(test.statistic, np.mean(compute_covariances(np.arange(140), z)), atol=1e-12)
    assert_allclose(
        test.null_distribution[5], np.mean(compute_covariances(draws[5], z)), atol=1e-12
    )
    local = np.array([compute_covariances(rows, test.curve.at[4::8]) for rows in draws])
    counts = (local >= test.curve.covariance_squared[4::8]).sum(axis=0)
    assert_allclose(test.local_pvalues[4::8], (1 + counts) / 100)


def test_the_bootstrap_runs_under_jit_and_vmap(x64):
    x, y, z = draw_data(n=40)

    def run_traced(x, z, key):
        return run_test(x, y, z, key=key, method="bootstrap", bandwidth=0.5)

    batch = jax.jit(jax.vmap(run_traced, (0, None, 0)))(np.stack([x, x**2]), z, np.arange(2))
    assert_same_test(jax.tree.map(lambda v: v[1], batch), run_traced(x**2, z, 1))
