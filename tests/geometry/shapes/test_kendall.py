import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from geojax.geometry import FullProcrustes, KendallShape
from geojax.learning import frechet_mean
from tests.geometry.properties import ManifoldProperties, MetricSpaceProperties


class TestKendallShape(ManifoldProperties):
    space = KendallShape((5, 2))

    def points(self, n):
        return np.random.default_rng(0).normal(1, 3, (n, 5, 2))

    def isometry(self, X):
        turns = np.random.default_rng(1).normal(size=(len(X), 1, 2)) @ [1, 1j]
        z = (X @ [1, 1j])[:, ::-1] * turns + 2
        return np.stack([z.real, z.imag], axis=-1)


class TestFullProcrustes(MetricSpaceProperties):
    space = FullProcrustes((5, 2))
    points, isometry = TestKendallShape.points, TestKendallShape.isometry


def test_a_mirror_image_is_another_shape():
    distance = KendallShape((3, 2)).dist([[0, 0], [1, 0], [0, 1]], [[0, 0], [1, 0], [0, -1]])
    assert distance == pytest.approx(np.pi / 3, rel=1e-15)


def test_the_furthest_shapes_have_a_logarithm():
    M, p = KendallShape((4, 2)), np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
    assert_allclose(M.log(p, p * [1, -1]), np.pi / 4 * p * [1, -1], atol=1e-15)


@pytest.mark.parametrize(("value", "reason"), [(0.1, "coincide"), (np.nan, "NaN")])
def test_a_specimen_without_a_shape_is_named(value, reason):
    X = TestKendallShape().sample()
    X[2] = value
    with pytest.raises(ValueError, match=f"sample 2.*{reason}"):
        KendallShape((5, 2)).pairwise_dist(X)


def test_distances_agree_with_r(external):
    reference = json.loads((external.parents[1] / "reference" / "shapes.json").read_text())
    X = pd.read_csv(external / "drosophila_wings.csv").filter(regex=r"^[xy]\d+$").to_numpy()[:60]
    D = KendallShape((12, 2)).pairwise_dist(X.reshape(60, 12, 2))
    assert_allclose(D[0], reference["distance_from_first"], atol=1e-12)


def test_full_procrustes_mean_is_the_first_eigenvector():
    X = TestKendallShape().sample()
    Z = KendallShape((5, 2)).project(X) @ [1, 1j]
    values, vectors = np.linalg.eigh(Z.T @ Z.conj() / len(Z))
    mean = frechet_mean(FullProcrustes((5, 2)), X)
    found = mean.point @ [1, 1j]
    assert_allclose(found, vectors[:, -1] * np.vdot(vectors[:, -1], found), atol=1e-12)
    assert mean.variance == pytest.approx(1 - values[-1], rel=1e-13)
