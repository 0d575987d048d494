"""What release 0.1.0 pickled opens, and gives the same values."""

import importlib
import inspect
import operator
import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geojax
from tests.pickles import instances

STORED_CLASSES = [
    line.split() for line in Path(__file__).with_name("classes.txt").read_text().splitlines()
]
CONTENT = pickle.loads(instances.FIXTURE.read_bytes())


@pytest.mark.parametrize(("module", "name"), STORED_CLASSES)
def test_each_stored_class_resolves(module, name):
    assert getattr(importlib.import_module(module), name).__name__ == name


def test_each_public_class_is_listed_under_its_current_module():
    packages = [importlib.import_module(f"geojax.{name}") for name in [*geojax.__all__, "sklearn"]]
    public = [getattr(package, name) for package in packages for name in package.__all__]
    classes = [[c.__module__, c.__name__] for c in public if inspect.isclass(c)]
    assert not [pair for pair in classes if pair not in STORED_CLASSES]


@pytest.mark.parametrize("index", range(len(CONTENT["spaces"])))
def test_a_stored_space_equals_a_new_one_and_gives_its_distances(index):
    space, text, points, distances = CONTENT["spaces"][index]
    assert space == instances.build_spaces()[index]
    assert repr(space) == text
    assert_allclose(space.pairwise_dist(points), distances, rtol=1e-12)


@pytest.mark.parametrize("entry", CONTENT["results"], ids=lambda entry: type(entry[0]).__name__)
def test_a_stored_result_keeps_its_values_and_methods(entry):
    stored, arrays, output = entry
    for copy in (stored, pickle.loads(pickle.dumps(stored))):
        for name, expected in arrays.items():
            assert_array_equal(operator.attrgetter(name)(copy), expected)
        assert repr(copy).startswith(type(copy).__name__)
        if hasattr(copy, "to_frame"):
            assert len(copy.to_frame())
        if output is not None and output.dtype.kind == "f":
            assert_allclose(instances.apply_model(copy), output, rtol=1e-9, atol=1e-12)
        elif output is not None:
            assert_array_equal(instances.apply_model(copy), output)
