import json
import re
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from geojax.io import read_landmarks

POINTS = np.random.default_rng(0).uniform(-50, 50, (2, 4, 3)).round(2)
LABELS = ("nose", "chin", "left ear", "brow")


def format_rows(points, separator=" "):
    return "".join(separator.join(f"{x:.2f}" for x in row) + "\n" for row in points)


def build_fcsv(points=POINTS[0], system="RAS", labels=LABELS, statuses=(2, 2, 2, 2)):
    rows = zip(format_rows(points, ",").split(), labels, statuses, strict=False)
    return (
        f"# Markups fiducial file version = 5.2\n# CoordinateSystem = {system}\n"
        "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
    ) + "".join(f"{i},{x},0,0,0,1,1,1,0,{name},,,{s},0\n" for i, (x, name, s) in enumerate(rows))


def build_json(points=POINTS[0], system="RAS", statuses=("defined",) * 4, unit="mm"):
    rows = zip(LABELS, points.tolist(), statuses, strict=True)
    points = [{"label": name, "position": x, "positionStatus": s} for name, x, s in rows]
    markup = {"coordinateSystem": system, "coordinateUnits": unit, "controlPoints": points}
    return json.dumps({"markups": [markup]})


FIRST, SECOND = map(format_rows, POINTS)
FILES = {
    "a.tps": f"LM3=4\n{FIRST}ID=a\nLM3=4\n{SECOND}ID=b\n",
    "a.nts": f'" two skulls\n1 2L 12 0 DIM=3\na b\n{format_rows(POINTS.reshape(2, -1))}',
    "a.dta": f"'DTA file\n1 2L 12 1 9999 Dim=3\n\na\nb\n\n{FIRST}\n{SECOND}",
    "a.txt": "[individuals]\n2\n[landmarks]\n4\n[dimensions]\n3\n[names]\na\nb\n[labels]\nSex\n"
    f"[labelvalues]\nF\nM\n[groups]\nwild 1 zoo 1\n[rawpoints]\n'#1\n{FIRST}'#2\n{SECOND}",
    "a.pts": "Version 1.0\n4\n"
    + "".join(f"S00{i}  {x}\n" for i, x in enumerate(FIRST.splitlines())),
    "a.fcsv": build_fcsv(),
    "a.mrk.json": build_json(),
}
SPELLINGS = {
    "as written": str,
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "carriage returns": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n" + text.replace("\n", " \n\n"),
    "upper case": str.upper,
    "lower case": str.lower,
    "padded cells": lambda text: text.replace("\n", ",,\n"),
    "tabs": lambda text: re.sub(r"(?<=\d) +(?=[-\d])|,", "\t", text),
    "decimal commas": lambda text: re.sub(r"(?<=\d) +(?=[-\d])|,", ";", text).replace(".", ","),
}


@pytest.fixture
def write_file(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "spelling"),
    [(n, s) for n in FILES for s in list(SPELLINGS)[: 4 if n.endswith("json") else None]],
)
def test_every_format_and_spelling(name, spelling, write_file):
    for file_name in (name, name.upper(), "a.data")[: 3 if spelling == "as written" else 1]:
        sample = read_landmarks(write_file(file_name, SPELLINGS[spelling](FILES[name])))
        count = 1 if name in ("a.pts", "a.fcsv", "a.mrk.json") else 2
        assert_array_equal(sample.landmarks, POINTS[:count])
        assert [x.lower() for x in sample.ids] == ["a", "b"][:count]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "extra",
    [
        "My skulls\n{}",
        "{}Total 1 2 3\n",
        "{}1.5 2.5 3.5\n",
        "My skulls" + "," * 15 + "\n{}",
        "{},1,2,3" + "," * 12,
    ],
)
def test_titles_and_totals_are_never_data(name, extra, write_file):
    path = write_file(name, extra.format(FILES[name]))
    if name == "a.txt" and extra.startswith("My"):
        assert_array_equal(read_landmarks(path).landmarks, POINTS)
    else:
        with pytest.raises(ValueError, match=re.escape(name)):
            read_landmarks(path)


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=120)
@given(
    position=st.floats(0, 1),
    cut=st.sampled_from([0, 1, 3, 20, 10**6]),
    insert=st.text("L1-9e.,; \n#'\"[{=²\0", max_size=5) | st.sampled_from(["9" * 9, "9" * 5000]),
)
def test_damage_gives_a_result_or_names_the_file(name, position, cut, insert, write_file):
    text = FILES[name]
    start = int(position * len(text))
    path = write_file(name, text[:start] + insert + text[start + cut :])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        try:
            sample = read_landmarks(path)
        except ValueError as error:
            assert str(error).startswith(str(path)) and len(str(error)) < 600
        else:
            assert sample.landmarks.size <= 24 and len(sample.ids) == len(sample.landmarks)
            assert not np.isinf(sample.landmarks).any()


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        (f"1 2L 12 0 dim=3\nHomo 1\nPan 2\n{FIRST}{SECOND}", ["Homo 1", "Pan 2"]),
        (f"1 2L 12 0 dim=3\n7\n8\n{FIRST}{SECOND}", ["7", "8"]),
        (f"1 2B 12 0 dim=3\np {FIRST}q {SECOND}", ["p", "q"]),
        (f"1 2E 12 0 dim=3\n{FIRST}p\n{SECOND}q", ["p", "q"]),
        (f"1 2 12L 0\n{'X Y Z ' * 4}\n{FIRST}{SECOND}", ["a_1", "a_2"]),
        (
            "1 2 12L 0\n"
            + " ".join(f"{axis}{i}" for axis in "xyz" for i in "1234")
            + f"\n{format_rows(POINTS.mT.reshape(2, -1))}",
            ["a_1", "a_2"],
        ),
        (f'"a\n1 4 3 0 dim=3\n{FIRST}', ["a"]),
    ],
)
def test_nts_layouts(text, ids, write_file):
    sample = read_landmarks(write_file("a.nts", text))
    assert_array_equal(sample.landmarks, POINTS[: len(ids)])
    assert sample.ids.tolist() == ids


def test_nts_dimension_and_missing_code(write_file):
    path = write_file("a.nts", "1 1 6 1 -7\n1 2 -7 4 5 6")
    with pytest.raises(ValueError, match="dimension=2 or dimension=3"):
        read_landmarks(path)
    assert read_landmarks(path, dimension=2).missing.tolist() == [[False, True, False]]
    assert read_landmarks(path, dimension=3).missing.tolist() == [[True, False]]
    with pytest.raises(ValueError, match="3 coordinates, but dimension=2"):
        read_landmarks(write_file("a.dta", FILES["a.dta"]), dimension=2)


def test_morphologika_fields_scales_and_blocks(write_file):
    sample = read_landmarks(write_file("a.txt", FILES["a.txt"] + "[pixelspermm]\n4\n2"))
    assert sample.to_frame()[["sex", "groups"]].values.tolist() == [["F", "wild"], ["M", "zoo"]]
    assert_array_equal(sample.landmarks, POINTS / [[[4]], [[2]]])
    shifted = FILES["a.txt"].replace("'#2\n" + SECOND, SECOND.replace("\n", "\n'#2\n", 1))
    with pytest.raises(ValueError, match="has 5 landmarks"):
        read_landmarks(write_file("a.txt", shifted))


def test_slicer_files_end_in_ras(write_file, tmp_path):
    flipped = POINTS[0] * [-1, -1, 1]
    for i, (points, system) in enumerate([(POINTS[0], "0"), (flipped, "1"), (flipped, "LPS")]):
        write_file(f"s{i + 8}.fcsv", build_fcsv(points, system))
    write_file("s11.mrk.json", build_json(flipped, "LPS"))
    write_file("README.txt", "Digitised in 2020.")
    write_file("._s8.fcsv", "\0")
    sample = read_landmarks(tmp_path)
    assert_array_equal(sample.landmarks, [POINTS[0]] * 4)
    assert (sample.ids.tolist(), sample.labels) == (["s8", "s9", "s10", "s11"], LABELS)
    with pytest.raises(ValueError, match="RAS or LPS"):
        read_landmarks(write_file("a.fcsv", build_fcsv(system="2")))


def test_unplaced_and_coded_points_are_missing(write_file):
    coded = np.where(np.arange(4)[:, None] % 2, 9999, POINTS[0])
    paths = [
        write_file("a.fcsv", build_fcsv(statuses=(2, 0, 2, 3))),
        write_file("b.mrk.json", build_json(statuses=["defined", "undefined", "", "missing"])),
        write_file("c.fcsv", build_fcsv(coded, "LPS")),
    ]
    with pytest.warns(UserWarning, match=r"2 point.*c\.fcsv"):
        assert read_landmarks(paths).missing.tolist() == [[False, True, False, True]] * 3


def test_slicer_3_lists(write_file):
    text = "# Fiducial List file\n# numPoints = 2\n#label,x,y,z,sel,vis\nAC,1,2,3,1,1\nPC,4,5,6,1,1"
    sample = read_landmarks(write_file("a.fcsv", text))
    assert (sample.labels, sample.landmarks.tolist()) == (("AC", "PC"), [[[1, 2, 3], [4, 5, 6]]])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("odd.fcsv", build_fcsv(POINTS[0, :3]), r"b\.mrk\.json has 4 .*odd\.fcsv has 3 landmarks"),
        ("odd.fcsv", build_fcsv(labels=LABELS[::-1]), r"odd\.fcsv .* landmark 1 is 'brow'"),
        ("odd.mrk.json", build_json(unit="um"), r"odd\.mrk\.json has the unit 'um'"),
        ("odd.tps", "LM=4\n" + "1 2\n" * 4, r"odd\.tps has 4 landmarks in 2 dimensions"),
    ],
)
def test_files_that_disagree_are_named(name, text, message, write_file, tmp_path):
    write_file(name, text)
    for stem in "bc":
        write_file(f"{stem}.mrk.json", build_json())
    with pytest.raises(ValueError, match=message):
        read_landmarks(tmp_path)


def test_automatic_labels_may_differ_in_their_list_name(write_file):
    paths = [write_file(f"{x}.fcsv", build_fcsv(labels=[f"{x}-{i}" for i in "1234"])) for x in "ab"]
    assert read_landmarks(paths).fields["file"].tolist() == list(map(str, paths))
    paths.append(write_file("c.fcsv", build_fcsv(labels=[f"c-{i}" for i in "1243"])))
    with pytest.raises(ValueError, match="check_labels=False"):
        read_landmarks(paths)
    assert len(read_landmarks(paths, check_labels=False).ids) == 3


def test_scales_are_never_mixed_across_files(write_file):
    scaled = write_file("a.tps", f"LM3=4\n{FIRST}SCALE=0.5")
    with pytest.warns(UserWarning, match=r"no SCALE.*b\.pts"):
        sample = read_landmarks([scaled, write_file("b.pts", FILES["a.pts"])])
    assert np.isnan(sample.sizes).tolist() == [False, True]


def test_other_files_are_refused_or_reported(write_file, tmp_path):
    with pytest.raises(ValueError, match="no landmark files"):
        read_landmarks(tmp_path)
    with pytest.raises(ValueError, match="is empty"):
        read_landmarks([])
    with pytest.raises(ValueError, match="from_wide or from_long"):
        read_landmarks(write_file("a.csv", "x1,y1\n1,2"))
    with pytest.raises(ValueError, match="nested too deeply"):
        read_landmarks(write_file(".a.mrk.json", "[" * 10**5))
    write_file("a.txt", FILES["a.txt"])
    write_file("b.txt", "")
    with pytest.warns(UserWarning, match=r"Skipped .*b\.txt"):
        assert len(read_landmarks(tmp_path).ids) == 2


def test_files_as_their_authors_saved_them(external):
    directory = external / "landmarks"
    for name, expected in json.loads((directory / "expected.json").read_text()).items():
        if not name.endswith(".csv"):
            landmarks = read_landmarks(directory / name).landmarks
            assert landmarks.shape == tuple(
                map(expected.get, ["specimens", "landmarks", "dimension"])
            )
            if landmarks.size:
                assert landmarks[0, 0].tolist() == list(map(float, expected["first_landmark"]))
                assert landmarks[-1, -1].tolist() == list(map(float, expected["last_landmark"]))
