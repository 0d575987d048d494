from io import BytesIO

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from geojax import io

POINTS = np.arange(3 * 11 * 2.0).reshape(3, 11, 2)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
@pytest.mark.parametrize("name", ["{a}{i}", "{A}.{i}", " {a}_{i}", "LM{i}.{A}", "ProcCoord{A}{i}"])
def test_landmark_columns_are_found_by_name(frame, name):
    columns = {
        name.format(a=a, A=a.upper(), i=i + 1): POINTS[:, i, j]
        for i in range(11)
        for j, a in enumerate("xy")
    }
    others = {"id": [1, 2, 3], "sex": ["F", "M", None], "day1": [0] * 3, "scale_x": [1.0] * 3}
    assert_array_equal(io.from_wide(frame(others | dict(sorted(columns.items())))), POINTS)


def test_named_landmarks_in_three_dimensions():
    table = {"nose_x": [1], "nose_y": [2], "nose_z": [3], "ear_z": [6], "ear_y": [5], "ear_x": [4]}
    assert io.from_wide(table).tolist() == [[[1, 2, 3], [4, 5, 6]]]
    assert io.from_wide(table, dim=2).tolist() == [[[1, 2], [4, 5]]]


def test_arrays_in_either_order():
    assert_array_equal(io.from_wide(POINTS.reshape(3, -1)), POINTS)
    assert_array_equal(io.from_wide(POINTS.mT.reshape(3, -1), order="xxyy"), POINTS)
    assert not np.shares_memory(io.from_wide(POINTS.reshape(3, -1)), POINTS)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"x1": [1], "y1": [1], "x2": [1]}, "'x2' but no y"),
        ({"x1": [1], "X1": [1]}, "both 'x1' and 'X1'"),
        ({"x1;y1;x2;y2": ["1;2;3;4"]}, "separator"),
        ({f"{s}_{a}{i}": [1] for s in "lr" for a in "xy" for i in (1, 2)}, "several sets"),
        (np.ones((2, 5)), "2 coordinates per landmark"),
        (pd.DataFrame({"x1": [1, 2], "y1": [1, None], "x2": 1, "y2": 1}), r"'y1'.*row 1"),
        (pl.DataFrame({"x1": [1, 2], "y1": [1, None], "x2": 1, "y2": 1}), r"'y1'.*row 1"),
    ],
)
def test_bad_wide_tables(table, message):
    with pytest.raises(ValueError, match=message):
        io.from_wide(table)


def test_real_tables(external):
    wings = pd.read_csv(external / "drosophila_wings.csv")
    assert_array_equal(io.from_wide(wings), wings.to_numpy()[:, 4:].reshape(-1, 12, 2))
    eeg = pl.read_csv(external / "eeg_motor_imagery.csv")
    assert_array_equal(io.to_upper_triangle(io.from_upper_triangle(eeg)), eeg.to_numpy()[:, 4:])
    quakes = pd.read_csv(external / "usgs_earthquakes.csv")
    assert_allclose(io.from_lat_lon(quakes), quakes[["x", "y", "z"]], atol=1e-9)
    leaves = pd.read_csv(external / "passiflora.csv")
    assert_array_equal(io.from_wide(leaves), leaves.to_numpy()[:, 6:].reshape(-1, 15, 2))
    dragonflies = pl.read_csv(external / "landmarks" / "dragonfly_wings_wide.csv")
    assert io.from_wide(dragonflies)[0, 0].tolist() == [0.362812623423244, 0.0472002751103391]
    table = pd.read_csv(external / "landmarks" / "mosquito_wings_long.csv")
    mosquitoes = io.from_long(table, specimen="specimen_id", landmark="coord_id")
    assert_array_equal(mosquitoes.landmarks, table[["x", "y"]].to_numpy().reshape(6, 18, 2))


@given(st.integers(1, 12), st.randoms(use_true_random=False))
def test_named_triangles_in_any_order(d, random):
    matrix = np.add.outer(np.arange(d) ** 2.0, np.arange(d) ** 2.0)
    entries = [(f"c{i + 1}_{j + 1}", [matrix[i, j]]) for i in range(d) for j in range(i + 1)]
    random.shuffle(entries)
    assert_array_equal(io.from_upper_triangle(dict(entries))[0], matrix)
    numbered = {f"V{i + 1}": [x] for i, x in enumerate(io.to_upper_triangle(matrix))}
    assert_array_equal(io.from_upper_triangle(numbered, order="upper")[0], matrix)


def test_bad_triangles():
    with pytest.raises(ValueError, match="1, 3, 6"):
        io.from_upper_triangle(np.ones((2, 4)))
    with pytest.raises(ValueError, match="not one triangle"):
        io.from_upper_triangle({"id": [1], "s11": [1], "s12": [1]})
    with pytest.raises(ValueError, match=r"matrices\[1\] is not symmetric"):
        io.to_upper_triangle([np.eye(2), [[1, 1], [0, 1]]])


@given(st.floats(-89.9, 89.9), st.floats(-179.9, 179.9))
def test_latitude_and_longitude_round_trip(lat, lon):
    point = io.from_lat_lon(lat, lon)
    assert_allclose(np.linalg.norm(point), 1)
    assert_allclose(point, io.from_lat_lon(np.deg2rad(lat), np.deg2rad(lon), degrees=False))
    assert_allclose(io.to_lat_lon(7 * point), (lat, lon), atol=1e-12)


def test_bad_directions():
    with pytest.raises(ValueError, match=r"latitude\[1\] is 120.0.*comes first"):
        io.from_lat_lon([10, 120], [0, 45])
    with pytest.raises(ValueError, match="one of each"):
        io.from_lat_lon([[10], [20]], [0, 45])
    with pytest.raises(ValueError, match=r"points\[0\] is zero"):
        io.to_lat_lon([[0, 0, 0]])


@pytest.mark.parametrize(
    "convert",
    [
        io.from_wide,
        lambda x: io.from_upper_triangle(x, order="nilearn"),
        lambda x: io.to_upper_triangle(
            io.from_upper_triangle(x / 12, diagonal=False, order="lower")
        ),
        lambda x: io.to_lat_lon(io.from_lat_lon(x, 2 * x))[1],
    ],
)
def test_converters_trace_and_keep_float32(convert):
    x = np.arange(12, dtype="float32").reshape(2, 6)
    assert convert(x).dtype == convert(jax.numpy.asarray(x)).dtype == np.float32
    assert_allclose(jax.jit(convert)(x), convert(x), atol=1e-5)


RNG = np.random.default_rng(0)
SHAPES = (RNG.uniform(100, 900, (4, 2)) + RNG.normal(0, 20, (30, 4, 2))).round(2)
NUMBERED = [f"{axis}{i}" for i in range(1, 5) for axis in "xy"]
NAMED = [f"{name}_{axis}" for name in ("nose", "chin", "ear1", "brow") for axis in "xy"]
TENSORS = (lambda roots: roots @ roots.mT)(RNG.normal(size=(30, 3, 9)))
CORRELATIONS = np.array(
    [
        np.corrcoef(RNG.normal(size=(28, 4)) @ RNG.normal(size=(4, 90)) + RNG.normal(size=(28, 90)))
        for _ in range(5)
    ]
)
READERS = [pd.read_csv, pl.read_csv, pyarrow.csv.read_csv]


def build_wide(labels):
    return pd.DataFrame(SHAPES.reshape(30, -1), columns=labels)


def reread(table, read_csv):
    return read_csv(BytesIO(table.to_csv(index=False).encode()))


@pytest.mark.parametrize("read_csv", READERS)
@pytest.mark.parametrize(
    "labels",
    [
        list("xy" * 4),
        list("XY" * 4),
        NAMED,
        [f"{x} (mm)" for x in NUMBERED],
        [f"{axis}{name}" for name in ("bas", "nas", "p1", "op") for axis in "XY"],
        [f"{name}{axis}" for name in ("bas", "nas", "pr", "op") for axis in "XY"],
    ],
    ids=lambda labels: labels[0],
)
def test_header_styles(read_csv, labels):
    table = build_wide(labels).assign(Year=2020, Zone="a", sex="F")
    assert_array_equal(io.from_wide(reread(table, read_csv)), SHAPES)


@pytest.mark.parametrize("prefix", ["ProcCoord", "X", "V", ""])
def test_names_without_axes_need_the_dimension(prefix):
    table = build_wide([f"{prefix}{i + 1}" for i in range(8)]).assign(id="a", size=1.0)
    with pytest.raises(ValueError, match="dimension=2 or dimension=3"):
        io.from_wide(table)
    assert_array_equal(io.from_wide(table, dimension=2), SHAPES)


@pytest.mark.parametrize("read_csv", READERS)
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([*NUMBERED[:6], "x1", "y1"], "twice"),
        ([*NAMED[:6], *NAMED[:2]], "twice"),
        (["x", "y", "x_1", "y_1", "x_2", "y_2", "x_3", "y_3"], "beside landmarks"),
        (["tip_x", "tip_y", *(f"lm{i}_{a}" for i in "123" for a in "xy")], "beside landmarks"),
        (["lm_x", "lm_y"] * 4, "beside landmarks|twice|no columns"),
    ],
)
def test_ambiguous_headers_are_refused(read_csv, labels, message):
    with pytest.raises(ValueError, match=message):
        io.from_wide(reread(build_wide(labels), read_csv))


@pytest.mark.parametrize(
    ("name", "first", "second", "position"),
    [
        ("age", SHAPES[:, 0, 0], SHAPES[:, 1, 1], 8),
        ("bmi", SHAPES[:, 0, 0], SHAPES[:, 0, 0], 8),
        ("bmi", SHAPES[:, 0, 0], SHAPES[:, 1, 1], 0),
        ("icv", 1e4 * SHAPES[:, 0, 0], 1e4 * SHAPES[:, 1, 1], 8),
    ],
)
def test_merged_covariates_are_no_landmarks(name, first, second, position):
    table = build_wide(NAMED).assign(**{f"{name}_y": second})
    table.insert(position, f"{name}_x", first)
    with pytest.raises(ValueError, match=f"'{name}_x'.* merge"):
        io.from_wide(table)


CONVERTERS = {
    "wide": (io.from_wide, build_wide(NUMBERED)),
    "triangle": (
        io.from_upper_triangle,
        pd.DataFrame(io.to_upper_triangle(TENSORS), columns=["xx", "xy", "xz", "yy", "yz", "zz"]),
    ),
    "angles": (io.from_lat_lon, pd.DataFrame(RNG.normal(1, 2, (30, 2)), columns=["lat", "lon"])),
}


@pytest.mark.parametrize("converter", CONVERTERS)
@pytest.mark.parametrize("statistics", [["sum"], ["mean"], ["mean", "std", "min"]])
def test_summary_rows_are_refused(converter, statistics):
    convert, table = CONVERTERS[converter]
    assert len(convert(table)) == 30
    summary = table.agg(statistics).round(4)
    for parts in ([table, summary], [summary[:1], table]):
        with pytest.raises(ValueError, match=f"is the {statistics[0]} of other rows"):
            convert(pd.concat(parts, ignore_index=True))


@pytest.mark.parametrize("label", ["Total", "TOTALS:", "Grand Total", "median", "Std. Dev."])
def test_summary_labels_are_refused(label):
    table = build_wide(NUMBERED).assign(id=[*map(str, range(29)), label])
    for frame in (table, table.set_index("id"), pl.from_pandas(table)):
        with pytest.raises(ValueError, match="Row 29 is labelled"):
            io.from_wide(frame)
    assert len(io.from_wide(table.assign(id=["total", "partial"] * 15))) == 30


def test_a_total_is_found_in_an_array_and_after_sorting():
    values = np.vstack([SHAPES.reshape(30, -1), SHAPES.sum(axis=0).ravel()])
    with pytest.raises(ValueError, match="Row 9 is the sum"):
        io.from_wide(np.roll(values, 10, axis=0))


@pytest.mark.parametrize(
    "point",
    [(-999, -999), (-1, -1), (9999, 9999), (-99, -99), (0, 0), (np.nan,) * 2, (-999, 500)],
)
def test_coded_landmarks_become_nan(point):
    table, expected = build_wide(NUMBERED), SHAPES.copy()
    table.loc[3, ["x2", "y2"]], expected[3, 1] = point, np.nan
    with pytest.warns(UserWarning, match=r"1 landmark.*result\[3, 1\]"):
        assert_array_equal(io.from_wide(table), expected)
    if not np.isnan(point[0]):
        assert tuple(io.from_wide(table, missing=())[3, 1]) == point


def test_a_code_among_similar_coordinates_is_kept():
    table = build_wide(NUMBERED)
    table.loc[3, "x2"] = 999
    assert io.from_wide(table)[3, 1, 0] == 999


def test_an_array_in_three_dimensions_is_not_read_as_planar():
    solid = RNG.normal(size=(5, 8, 3))
    for points in (solid + np.array([0, 10, 20]), solid - solid.mean(axis=1, keepdims=True)):
        with pytest.raises(ValueError, match="dimension=3"):
            io.from_wide(points.reshape(5, -1))
        assert_array_equal(io.from_wide(points.reshape(5, -1), dimension=3), points)


@pytest.mark.parametrize(
    ("order", "entries"),
    [("FSL", "xx xy xz yy yz zz"), ("dipy", "xx xy yy xz yz zz"), ("MRtrix", "xx yy zz xy xz yz")],
)
def test_tensor_orders(order, entries):
    columns = {x: TENSORS[:, "xyz".index(x[0]), "xyz".index(x[1])] for x in entries.split()}
    values = np.column_stack(list(columns.values()))
    for table in (values, pd.DataFrame(values)):
        with pytest.raises(ValueError, match=r"order='fsl'.*order='dipy'.*order='mrtrix'.*nilearn"):
            io.from_upper_triangle(table)
        assert_allclose(io.from_upper_triangle(table, order=order), TENSORS)
    assert_array_equal(io.to_upper_triangle(TENSORS, order=order), values)
    named = {f"D{label}_mean": column for label, column in columns.items()}
    assert_allclose(io.from_upper_triangle(named | {"age": values[:, 0]}), TENSORS)


def test_entries_are_found_by_name_or_refused():
    table = {"var_a": [4], "VAR_B": [9], "cov_ab": [1], "id": [7]}
    assert io.from_upper_triangle(table).tolist() == [[[4, 1], [1, 9]]]
    with pytest.raises(ValueError, match="do not name matrix entries"):
        io.from_upper_triangle({"id": [1], "age": [2], "sex": [1]})
    with pytest.raises(ValueError, match="'s12' twice"):
        io.from_upper_triangle({"s11": [4], "s12": [1], "s22": [9], "s12.1": [2]})
    with pytest.raises(ValueError, match="missing-value code"):
        io.from_upper_triangle({"s11": [4], "s12": [-999], "s22": [9]})


@pytest.mark.parametrize("label", [None, "edge{k}", "r{i}_{j}", "roi{i}-roi{j}", "{a}-{b}"])
def test_correlations_without_their_diagonal(label):
    rows, columns = np.triu_indices(28, 1)
    table = CORRELATIONS[:, rows, columns]
    if label:
        names = [chr(97 + i // 9) + chr(97 + i % 9) for i in range(28)]
        pairs = enumerate(zip(rows, columns, strict=True))
        labels = [label.format(k=k, i=i, j=j, a=names[i], b=names[j]) for k, (i, j) in pairs]
        table = pd.DataFrame(table, columns=labels)
    with pytest.raises(ValueError, match="diagonal=False"):
        io.from_upper_triangle(table)
    assert_allclose(io.from_upper_triangle(table, diagonal=False), CORRELATIONS, atol=1e-15)


@pytest.mark.parametrize("diagonal", [True, False])
def test_vectors_of_nilearn(diagonal):
    scaled = CORRELATIONS / np.where(np.eye(28), 2**0.5, 1)
    vectors = scaled[:, *np.tril_indices(28, diagonal - 1)]
    with pytest.raises(ValueError, match="order='nilearn'"):
        io.from_upper_triangle(vectors, diagonal=diagonal)
    found = io.from_upper_triangle(vectors, order="nilearn", diagonal=diagonal)
    assert_allclose(found, CORRELATIONS, atol=1e-15)


def test_fisher_transformed_correlations_are_refused():
    vectors = np.arctanh(CORRELATIONS[:, *np.triu_indices(28, 1)])
    with pytest.raises(ValueError, match="diagonal=False"):
        io.from_upper_triangle(vectors)
    with pytest.raises(ValueError, match="tanh"):
        io.from_upper_triangle(vectors, diagonal=False)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
@pytest.mark.parametrize(
    "labels",
    [("lat", "lon"), ("LATITUDE", "Long"), ("decimalLatitude", "site_lng"), ("inc", "dec")],
)
def test_angles_are_found_by_name(frame, labels):
    table = frame({labels[1]: [90, 0], "plate": ["a", "b"], labels[0]: [0, 90], "lat_err": [1, 1]})
    assert_allclose(io.from_lat_lon(table), [[0, 1, 0], [0, 0, 1]], atol=1e-15)


def test_ambiguous_angles_are_refused():
    table = pd.DataFrame({"lat": [1, 2], "lon": [3, 5], "inc": [5, 6], "dec": [7, 8]})
    with pytest.raises(ValueError, match="several pairs"):
        io.from_lat_lon(table)
    with pytest.raises(ValueError, match="Swap"):
        io.from_lat_lon(table.lon, table.lat)
    with pytest.raises(ValueError, match="missing-value code"):
        io.from_lat_lon([10], [-999])
    with pytest.raises(ValueError, match="contradicts degrees=True"):
        io.from_lat_lon({"lat_rad": [1], "lon_rad": [1]})
