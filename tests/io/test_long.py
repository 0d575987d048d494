import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from geojax.io import from_long

POINTS = np.random.default_rng(0).normal(size=(6, 11, 3))
TABLE = pd.DataFrame(POINTS.reshape(-1, 3), columns=["X", "y (mm)", "coord_z"]).assign(
    id=np.repeat(list("fedcba"), 11), point=np.tile(range(1, 12), 6), sex=np.repeat(["F", "M"], 33)
)


def convert(table, **options):
    return from_long(table, specimen="id", landmark="point", **options)


@given(
    seed=st.integers(0, 99),
    label=st.sampled_from([int, float, str, "LM{}".format]),
    frame=st.sampled_from([pd.DataFrame, pl.from_pandas, pa.table]),
)
def test_rows_may_come_in_any_order(seed, label, frame):
    table = TABLE.assign(point=TABLE.point.map(label)).sample(frac=1, random_state=seed)
    sample = convert(frame(table))
    indices = ["fedcba".index(name) for name in sample.ids]
    assert sample.ids.tolist() == table.id.unique().tolist()
    assert_array_equal(sample.landmarks, POINTS[indices])
    assert sample.fields["sex"].tolist() == ["FM"[i // 3] for i in indices]
    assert_allclose(sample.sizes, np.sqrt(11 * POINTS.var(axis=1).sum(axis=1))[indices])


def test_index_levels_and_named_coordinates():
    sample = convert(TABLE.set_index(["id", "point"]), coordinates=["coord_z", "x"])
    assert_array_equal(sample.landmarks, POINTS[..., [2, 0]])


def test_absent_rows_blanks_and_codes_are_missing():
    table = TABLE.assign(point=TABLE.point.map(lambda i: "abcdefghijk"[-i])).drop(index=0)
    table.loc[12, "X"], table.loc[24, "X"] = np.nan, -999
    with pytest.warns(UserWarning, match="2 landmark.*'f'"), pytest.warns(match="1 point"):
        sample = convert(table)
    assert np.argwhere(sample.missing).tolist() == [[0, 0], [1, 1], [2, 2]]
    assert_array_equal(sample.landmarks[3:], POINTS[3:])
    assert "".join(sample.labels) == "kjihgfedcba"


MEANS = TABLE.drop(columns=["id", "sex"]).groupby("point", as_index=False).mean()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.concat([TABLE, TABLE[3:4]]), "2 rows for landmark '4' of specimen 'f'"),
        (TABLE.assign(point=range(66)), "Only 1 of the 6 specimens"),
        (TABLE.assign(id=["F", *TABLE.id[1:]]), "both 'F' and 'f'"),
        (TABLE.assign(id=[None, *TABLE.id[1:]]), "missing"),
        (TABLE.assign(id=[*TABLE.id[:-1], "Total"]), "labelled 'Total'"),
        (pd.concat([TABLE, MEANS.assign(id="Mean")]), "labelled 'Mean'"),
        (pd.concat([TABLE, MEANS.assign(id="g")]), "mean of other rows"),
        (TABLE.drop(columns="X"), "coordinates="),
        (TABLE.drop(columns="id"), "specimen names 'id'"),
        (TABLE[:0], "Too few"),
    ],
)
def test_bad_tables(table, message):
    with pytest.raises(ValueError, match=message):
        convert(table)
