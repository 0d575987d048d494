import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from geojax import datasets
from geojax.datasets._trilobites import _find_periods

TABLE = pd.read_csv(datasets.data_path("trilobite_cephala.csv"), index_col=0)


@pytest.fixture(scope="module")
def heads():
    return datasets.load_trilobites()


def test_every_trilobite_is_kept_or_listed_once(heads):
    assert sorted(np.concatenate([heads.ids, *heads.left_out.values()])) == sorted(TABLE.index)
    assert "43 (missing landmarks: 15, no scale: 12" in repr(heads)
    assert np.isfinite(heads.landmarks).all() and np.isfinite(heads.curves).all()
    assert TABLE.has_scale[heads.ids].all()
    assert TABLE.genus[heads.ids].tolist() == heads.genus.tolist()


def test_sizes_are_not_scaled_twice(heads):
    assert heads.landmarks[0, 0].tolist() == [3.671741, -0.849694]
    assert_allclose(heads.size, np.sqrt(16 * heads.landmarks.var(axis=1).sum(axis=1)))
    assert 5 < np.median(heads.size) < 30


def test_every_recorded_age_has_one_period():
    assert {
        len(_find_periods(age)) for age in pd.concat([TABLE.min_age, TABLE.max_age]).dropna()
    } == {1}


@pytest.mark.parametrize(
    ("youngest", "oldest", "periods"),
    [
        ("late Tournasian", "Visean", {"Carboniferous"}),
        ("Paibian", "Stage 10", {"Cambrian"}),
        ("Dapingian", "Hirnantian", {"Ordovician"}),
        ("Lochkovian", "Pragian", {"Devonian"}),
        ("Ludfordian", "Sheinwoodian", {"Silurian"}),
        ("Stage 10", "Tremadocian", set()),
        ("Rhuddanian", "Hirnantian", set()),
    ],
)
def test_periods_of_age_ranges(heads, youngest, oldest, periods):
    ids = TABLE.index[(TABLE.min_age == youngest) & (TABLE.max_age == oldest)]
    assert len(ids) and set(heads.period[np.isin(heads.ids, ids)]) == periods


def test_tensors():
    data = datasets.load_susceptibility_tensors()
    assert data.tensors[0, 2].tolist() == [-0.0002628, 2.69e-05, 0.3348442]
    assert_allclose(np.trace(data.tensors, axis1=1, axis2=2), 1, atol=1e-5)
    assert (data.depth[0], data.age[0]) == (1.85, 0.44)


def test_directions_match_the_recorded_vectors():
    table = pd.read_csv(datasets.data_path("mcmurdo_paleomag.csv"))
    assert_allclose(datasets.load_field_directions().directions, table[["x", "y", "z"]], atol=1e-9)


def test_loading_needs_no_optional_package():
    code = (
        "import sys, geojax.plot, geojax.datasets as d;"
        "d.load_trilobites(), d.load_field_directions(), d.load_susceptibility_tensors();"
        "print({'pandas', 'polars', 'matplotlib', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
