"""One key gives the streams of jax.random on both backends."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from geojax._core import backend, random

pytestmark = pytest.mark.usefixtures("x64")


def draw_all(key):
    return {
        "bits": random.draw_bits(key, (3, 5)),
        "split": random.split_key(key, 3),
        "fold_in": random.fold_in(key, 7),
        "integers": random.draw_integers(key, (3, 5), 70_001),
        "permutation": random.draw_permutation(key, 2000),
        "uniform": random.draw_uniform(key, (3, 5), np.float32),
        "normal": random.draw_normal(key, (3, 5)),
    }


@pytest.mark.parametrize("seed", [0, -3, 2**40 + 1])
def test_streams_equal_those_of_jax(seed, each_backend):
    actual, key = backend.jit(draw_all)(random.as_key(seed)), jax.random.key(seed)
    assert_array_equal(actual["bits"], jax.random.bits(key, (3, 5), np.uint32))
    assert_array_equal(actual["split"], jax.random.key_data(jax.random.split(key, 3)))
    assert_array_equal(actual["fold_in"], jax.random.key_data(jax.random.fold_in(key, 7)))
    assert_array_equal(actual["integers"], jax.random.randint(key, (3, 5), 0, 70_001, np.int32))
    assert_array_equal(actual["permutation"], jax.random.permutation(key, 2000))
    assert_array_equal(actual["uniform"], jax.random.uniform(key, (3, 5), np.float32))
    assert_allclose(actual["normal"], jax.random.normal(key, (3, 5)), rtol=1e-13)


def test_a_stack_of_keys_gives_a_stack_of_draws():
    keys = random.split_key(random.as_key(1), 4)
    expected = [random.draw_integers(key, (6,), 9) for key in keys]
    assert_array_equal(random.draw_integers(keys, (6,), 9), expected)


@pytest.mark.parametrize("seed", [2**64, -(2**63) - 1, 10**30])
def test_a_key_beyond_64_bits_is_refused(seed):
    with pytest.raises(ValueError, match=r"key is .* 64 bits"):
        random.as_key(seed)
