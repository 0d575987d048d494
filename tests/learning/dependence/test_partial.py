from pathlib import Path

import jax
import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from geojax.geometry import Sphere
from geojax.learning import partial_distance_correlation

from . import literal


def test_agrees_with_r():
    table = pd.read_csv(Path(__file__).parent / "directions.csv")
    result = partial_distance_correlation(
        table[["u1", "u2", "u3"]], table[["w1", "w2"]], table.x, x_space=Sphere(3)
    )
    # pdcor and pdcov of the R package energy 1.7-12
    assert_allclose([result.correlation, result.covariance], [0.30906071491249, 0.0350560286506169])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_agrees_with_the_projection(seed):
    x, y, z = np.random.default_rng(seed).normal(size=(3, 9, 2))
    a, b, c = map(literal.distances, (x, y, z))

    def multiply(first, second):
        return literal.compute_u_centered_covariance(first, second, np.ones(9), np.arange(9))

    a, b = (m - multiply(m, c) / multiply(c, c) * c for m in (a, b))
    expected = multiply(a, b) / np.sqrt(multiply(a, a) * multiply(b, b))
    assert_allclose(float(partial_distance_correlation(x, y, z)), expected, atol=1e-10)


def test_jit_agrees(xyz, x64):
    traced = jax.jit(partial_distance_correlation)(*xyz)
    assert_allclose(traced.correlation, partial_distance_correlation(*xyz).correlation)
