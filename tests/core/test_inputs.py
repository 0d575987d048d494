import decimal

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from geojax._core.inputs import as_codes, as_floats, is_categorical
from geojax._core.random import as_key

CONTAINERS = [list, tuple, np.array, pd.Series, pl.Series, lambda v: pd.Series(v, dtype="Int64")]


@pytest.mark.parametrize("container", CONTAINERS)
@given(values=st.lists(st.integers(-(2**50), 2**50), min_size=1, max_size=5))
def test_integers_become_float64_exactly(container, values):
    array = as_floats(container(values), "x")
    assert array.dtype == np.float64
    assert array.tolist() == values


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_frames_become_matrices(frame):
    assert_array_equal(as_floats(frame({"a": [1, 2], "b": [0.5, 1.5]}), "x"), [[1, 0.5], [2, 1.5]])
    with pytest.raises(ValueError, match=r"x\['b'\]\[1\] is missing \(row 1\)"):
        as_floats(frame({"a": [1, 2], "b": [0.5, None]}), "x")


@pytest.mark.parametrize(
    "labels",
    [
        ["a", None, "b"],
        ["a", np.nan, "b"],
        pd.Series(["a", None, "b"], dtype="category"),
        pd.Series([True, pd.NA, False], dtype="boolean"),
        pl.Series(["a", None, "b"], dtype=pl.Categorical),
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
    ],
)
def test_a_missing_label_never_becomes_a_category(labels):
    with pytest.raises(ValueError, match=r"y\[1\] is missing"):
        as_codes(labels, "y")


@pytest.mark.parametrize(
    ("column", "categorical"),
    [
        (["a", "b"], True),
        ([True, False], True),
        ([str(site) for site in range(20)], True),
        (pd.Series([1, 2], dtype="category"), True),
        (pl.Series(["a"], dtype=pl.Enum(["a"])), True),
        ([1, 2], False),
        (pl.Series([decimal.Decimal("1.5")]), False),
    ],
)
def test_what_counts_as_categories(column, categorical):
    assert is_categorical(column, "z") is categorical


@pytest.mark.parametrize(
    ("column", "culprit"),
    [
        ([f"{i},5" for i in range(20)], r"z\[0\] is '0,5'"),
        ([*map(str, range(20)), "n/a"], r"z\[20\] is 'n/a'"),
    ],
)
def test_numbers_read_as_text_are_refused(column, culprit):
    with pytest.raises(ValueError, match=culprit):
        is_categorical(column, "z")


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([[1, 2], [3]], "ragged"),
        ([1j], "complex"),
        (np.array(["2020-01-01"], "datetime64[D]"), "dates"),
        (pl.LazyFrame({"a": [1]}), "collect"),
    ],
)
def test_what_is_not_real_numbers(value, message):
    with pytest.raises((TypeError, ValueError), match=message):
        as_floats(value, "x")


def test_every_form_of_a_key_is_the_same_key():
    forms = 3, np.int32(3), jax.random.key(3), jax.random.PRNGKey(3)
    assert {tuple(jax.random.key_data(as_key(key)).tolist()) for key in forms} == {(0, 3)}
