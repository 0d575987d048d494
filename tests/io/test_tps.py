import io
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from geojax.datasets import data_path
from geojax.io import read_tps, write_tps

CLEAN = """\
LM=3
1460.00 2579.50
-2.25 0.00
3.00 -1.00
CURVES=1
POINTS=2
1.00 2.00
3.00 4.00
IMAGE=first wing.jpg
ID=a
SCALE=0.5
LM=3
1.00 1.00
5.00 1.00
1.00 4.00
CURVES=1
POINTS=2
5.00 6.00
7.00 8.00
ID=b
SCALE=2.0
"""
RAW = np.array([[[1460, 2579.5], [-2.25, 0], [3, -1]], [[1, 1], [5, 1], [1, 4]]])


def read_text(text, **options):
    return read_tps(io.StringIO(text), **options)


def change_rows(change):
    return "".join(x if "=" in x else change(x) for x in CLEAN.splitlines(keepends=True))


SPELLINGS = {
    "clean": CLEAN,
    "lower case": CLEAN.lower(),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "byte order mark": "\ufeff" + CLEAN,
    "two files joined": CLEAN.replace("\nLM", "\n\ufeffLM"),
    "end-of-file mark": CLEAN + "\x1a",
    "blank lines and comments": "# wings\n\n" + CLEAN.replace("\n", "\n \n"),
    "spaces round keys": CLEAN.replace("=", " = "),
    "decimal commas": change_rows(lambda x: x.replace(".", ",")).replace("=0.5", "=0,5"),
    "two locales": CLEAN.replace("1460.00 2579.50", "1460,00000 2579,50000"),
    "tabs": change_rows(lambda x: x.replace(" ", "\t")).replace("\n", "\t\n"),
    "commas": change_rows(lambda x: x.replace(" ", ",")).replace("ID=a", "ID=a,"),
    "commas and spaces": change_rows(lambda x: x.replace(" ", ", ").replace(".00", "")),
    "semicolons": change_rows(lambda x: x.replace(" ", ";").replace(".", ",")),
    "typeset": change_rows(lambda x: x.replace(" ", "\xa0").replace("-", "\N{MINUS SIGN}")),
    "quoted": CLEAN.replace("ID=a", '"ID=a"').replace("5.00 1.00", '"5.00" "1.00"'),
    "exponents": CLEAN.replace("1460.00", "1.46E+003"),
    "comments with keywords": CLEAN + "COMMENT=was LM=4, SCALE=9\nCOMMENT=checked\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_specimens(spelling, tmp_path):
    (tmp_path / "a.tps").write_bytes(SPELLINGS[spelling].encode())
    for tps in (read_tps(tmp_path / "a.tps"), read_text(SPELLINGS[spelling])):
        assert_array_equal(tps.landmarks, RAW * [[[0.5]], [[2]]])
        assert_array_equal(tps.with_curves()[1, 3:], [[10, 12], [14, 16]])
        assert tps.ids.tolist() == ["a", "b"]
        assert tps.fields["image"].tolist() == ["first wing.jpg", ""]
        assert_allclose(tps.sizes[1], 2 * np.sqrt(50 / 3))


@given(
    points=st.tuples(st.integers(1, 4), st.integers(1, 5), st.integers(2, 3)).flatmap(
        lambda shape: arrays(float, shape, elements=st.floats(-1e9, 1e9))
    ),
    mark=st.sampled_from(".,"),
    separator=st.sampled_from([" ", "\t", "   "]),
    end=st.sampled_from(["\n", "\r\n"]),
)
def test_written_coordinates_round_trip_exactly(points, mark, separator, end):
    lines = []
    for specimen in points:
        lines.append(f"LM{'3' * (points.shape[2] == 3)}={len(specimen)}")
        lines += [separator.join(f"{x:.17e}" for x in p).replace(".", mark) for p in specimen]
    assert_array_equal(read_text(end.join(lines), missing=()).landmarks, points)


@settings(max_examples=300)
@given(st.integers(0, len(CLEAN)), st.integers(0, 12), st.text("LMID=3-1e.,; \n#²\0", max_size=6))
def test_damage_is_read_or_located(start, cut, insert):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        try:
            assert read_text(CLEAN[:start] + insert + CLEAN[start + cut :]).landmarks.shape[1:] == (
                3,
                2,
            )
        except ValueError as error:
            assert "line " in str(error) and "specimen " in str(error)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("5.00 1.00\n", "", r"line 12, specimen 2 \('b'\): LM=3 does not match the 2 rows"),
        ("5.00 1.00", "5.00 x", r"line 14, specimen 2 \('b'\): '5.00 x' is not 2 numbers"),
        ("5.00 1.00", "5.00", "line 14, specimen 2"),
        ("5.00 1.00", "5,1", "line 14, specimen 2"),
        ("5.00 1.00", "5.00 1.00 2.00", "line 14, specimen 2"),
        ("5.00 1.00", "5.00 1e999", "line 14, .* infinite"),
        ("1460.00", "1,460.00", "line 2, specimen 1"),
        ("1460.00 2579.50", "1,460 2,579", "line 2, .* decimals or thousands"),
        ("LM=3", "LM=" + "9" * 5000, r"line 1, specimen 1 \('a'\): LM=999"),
        ("LM=3", "LM=-3", "line 1, .* whole number"),
        ("LM=3", "LM3=3", "line 2, .* not 3 numbers"),
        ("POINTS=2", "POINTS=999999999999", "line 6, specimen 1"),
        ("CURVES=1", "CURVES=999999999999", "line 5, .* the 1 POINTS= lines"),
        ("CURVES=1\n", "", "line 5, .* needs a CURVES="),
        ("SCALE=0.5", "SCALE=-1", "line 11, .* not a positive number"),
        ("SCALE=0.5", "SCALE=1 mm", "line 11, .* not a positive number"),
        ("ID=a", "ID=a\n1 2", "line 11, .* takes no coordinates"),
        ("0.5\nLM=3", "0.5", "line 19, .* restore the LM= line"),
        ("LM=3\n1.00 1.00", "LM=2", "line 12, specimen 2 .* has 2 landmarks"),
        ("LM=3", "My wings\nLM=3", "line 1 comes before specimen 1"),
        (CLEAN, "x1,y1\n1,2", "not a TPS file"),
        (CLEAN, " \n", "empty"),
    ],
    ids=lambda text: text[:20],
)
def test_damage_is_named(old, new, message):
    with pytest.raises(ValueError, match=message):
        read_text(CLEAN.replace(old, new, 1))


def test_marked_landmarks_are_missing_and_real_negatives_kept():
    text = "LM=4\n-1 -1\n-1 -2\n-3.5 -1\n2 2\nSCALE=2\nLM=4\n1 1\n2 1\n3 1\n4 2\nSCALE=2"
    with pytest.warns(UserWarning, match=r"1 point.* \(-1.0, -1.0\) in specimen 1"):
        tps = read_text(text)
    assert_array_equal(tps.landmarks[0], [[np.nan, np.nan], [-2, -4], [-7, -2], [4, 4]])
    assert tps.complete.tolist() == [False, True]
    assert np.isnan(tps.sizes[0])
    assert read_text(text, missing=()).landmarks[0, 0].tolist() == [-2, -2]


@pytest.mark.parametrize("row", ["NA NA", "nan nan", "NaN 3", "#N/A #N/A", "? ?"])
def test_spellings_of_missing(row):
    assert read_text(f"LM=2\n{row}\n1 2").missing.tolist() == [[True, False]]


def test_units_are_never_mixed():
    text = CLEAN.replace("SCALE=2.0\n", "")
    with pytest.warns(UserWarning, match="1 of 2 specimens have no SCALE"):
        tps = read_text(text)
    assert_array_equal(tps.landmarks, RAW)
    assert not tps.scaled
    assert_array_equal(tps.sizes, [read_text(CLEAN).sizes[0], np.nan])
    assert_allclose(read_text(text, scale=False).sizes, read_text(CLEAN).sizes / [0.5, 2])


def test_outlines_without_landmarks():
    tps = read_text("LM=0\nOUTLINES=2\nPOINTS=1\n1 2\nPOINTS=2\n3 4\n5 6\nIMAGE=a.png")
    assert tps.landmarks.shape == (1, 0, 2)
    assert [outline.tolist() for outline in tps.outlines[0]] == [[[1, 2]], [[3, 4], [5, 6]]]
    assert tps.ids.tolist() == ["a.png"]


def test_unequal_curves_cannot_be_stacked():
    with pytest.raises(ValueError, match="curves of specimen 2"):
        read_text(CLEAN.replace("POINTS=2\n5.00 6.00", "POINTS=1")).with_curves()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_asked_for(encoding, tmp_path):
    path = tmp_path / "a.tps"
    path.write_text(CLEAN.replace("ID=b", "ID=Crônier"), encoding=encoding)
    with pytest.raises(ValueError, match=f"line .*encoding='{encoding}'"):
        read_tps(path)
    assert read_tps(path, encoding=encoding).ids[1] == "Crônier"


def test_coordinates_that_are_scaled_already_are_not_scaled_twice():
    path = data_path("trilobite_cephala.tps")
    with pytest.warns(UserWarning, match="13 of 300"), pytest.warns(match="scaled already"):
        tps = read_tps(path)
    assert tps.with_curves().shape == (300, 88, 2)
    assert tps.landmarks[0, 0].tolist() == [3.671741, -0.849694]
    assert tps.to_frame("polars")["missing"].sum() == 34
    assert tps.sizes[0] == read_tps(path, scale=False).sizes[0]
    with pytest.warns(UserWarning, match="13 of 300"):
        assert_allclose(read_tps(path, scale=True).sizes, tps.sizes * tps.scales)


@pytest.mark.parametrize(
    ("name", "shape", "first_id", "first_x", "messages"),
    [
        ("Alberti_1983-7.87_C.tps", (1, 16, 2), "Alberti_1983-7.87", 2521 * 0.01993, ["3 point"]),
        ("Phacops_flat_20230619.tps", (144, 21, 3), "Pf-001", 10.0, []),
        ("Rhinella.TPS", (18, 11, 2), "0", 125 * 0.049503, []),
        ("bee_wings.TPS", (445, 9, 2), "0", 5184.0, ["120 of 445", "repeated"]),
        ("scallops_for_viz.tps", (18, 202, 3), "glyp02L", -0.0475137786486318, []),
    ],
)
def test_files_as_their_authors_saved_them(
    external, recwarn, name, shape, first_id, first_x, messages
):
    tps = read_tps(external / "tps" / name)
    assert (tps.landmarks.shape, tps.ids[0], tps.landmarks[0, 0, 0]) == (shape, first_id, first_x)
    assert all(text in str(w.message) for text, w in zip(messages, recwarn, strict=True))


TRIANGLE = "LM=3\n100 100\n500 100\n100 400\n"


@pytest.mark.parametrize("row", ["NA NA", "0 0", "-1 -1"])
@pytest.mark.parametrize("scale", ["", "SCALE=0\n", "SCALE=0,000000\n", "SCALE=1\n"])
def test_an_undigitized_specimen_is_incomplete(row, scale, recwarn):
    tps = read_text(f"{TRIANGLE}SCALE=0.01\nLM=3\n{row}\n{row}\n{row}\n{scale}")
    assert tps.complete.tolist() == [True, False] and tps.scaled
    assert_allclose(tps.landmarks[0], [[1, 1], [5, 1], [1, 4]])
    assert len(recwarn) == (row != "NA NA")


@pytest.mark.parametrize("scale", ["1.000000", "0"])
def test_a_default_scale_is_no_calibration(scale):
    with pytest.warns(UserWarning, match="1 of 2 specimens .* uncalibrated"):
        tps = read_text(f"{TRIANGLE}SCALE=0.01\n{TRIANGLE}SCALE={scale}")
    assert_allclose(tps.sizes, [np.sqrt(50 / 3), np.nan])


def test_a_scale_of_one_in_every_specimen_is_kept():
    assert_allclose(read_text(f"{TRIANGLE}SCALE=1\n" * 2).sizes, 100 * np.sqrt(50 / 3))


@pytest.mark.parametrize("decimals", [0, 1, 2, 3, 5])
@pytest.mark.parametrize("scale", [0.001, 0.01, 0.049999, 0.001707, 0.5, 2.5])
def test_pixels_are_not_mistaken_for_scaled_coordinates(decimals, scale):
    points = np.random.default_rng(0).uniform(1, 300, (6, 2)).round(decimals)
    text = "LM=6\n" + "".join(f"{x} {y}\n" for x, y in points) + f"SCALE={scale}"
    assert_allclose(read_text(text).landmarks[0], points * scale)


def test_repeated_ids_are_reported():
    with pytest.warns(UserWarning, match="repeated: 'a'") as records:
        read_text(f"{TRIANGLE}ID=a\n" * 2)
    assert records[0].filename == __file__


@pytest.mark.parametrize(
    "outline", ["OUTLINES=1\nCHAIN=5\n10 20\n01234", "RADII=3\n1.5 2.5 3.5", "CHAIN=3\n1 2 3"]
)
def test_landmarks_load_beside_encoded_outlines(outline):
    with pytest.warns(UserWarning, match="2 outline.* left out"):
        tps = read_text(f"{TRIANGLE}{outline}\nID=a\n{TRIANGLE}{outline}\nID=b")
    assert tps.landmarks.tolist() == [[[100, 100], [500, 100], [100, 400]]] * 2


@given(
    points=st.tuples(st.integers(1, 3), st.integers(1, 4), st.integers(2, 3)).flatmap(
        lambda shape: arrays(float, shape, elements=st.floats(-1e300, 1e300))
    ),
    name=st.text("aé= #1.", max_size=5),
)
def test_write_tps_round_trips(points, name, tmp_path):
    points[0, 0], ids = np.nan, [f"s{name}{i}" for i in range(len(points))]
    write_tps(tmp_path / "a.tps", points, ids)
    tps = read_tps(tmp_path / "a.tps", missing=())
    assert_array_equal(tps.landmarks, points)
    assert tps.ids.tolist() == ids


@pytest.mark.parametrize("scale", [True, False])
def test_a_result_is_written_whole(scale, tmp_path):
    write_tps(tmp_path / "a.tps", read_text(CLEAN, scale=scale))
    found, expected = read_tps(tmp_path / "a.tps"), read_text(CLEAN)
    assert_array_equal(found.with_curves(), expected.with_curves())
    assert found.to_frame().drop(columns="scale").equals(expected.to_frame().drop(columns="scale"))


@pytest.mark.parametrize(
    ("points", "ids", "message"),
    [
        (RAW, ["a"], "one ID for each of 2"),
        (RAW, ["a", "b\nLM=3"], r"ids\[1\].* line breaks"),
        (RAW.mT[..., :1], None, "is needed"),
        ([[0, np.inf]], None, "infinite"),
    ],
)
def test_bad_arguments_write_nothing(points, ids, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        write_tps(tmp_path / "a.tps", points, ids)
    assert not list(tmp_path.iterdir())
