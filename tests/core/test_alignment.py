"""Pandas indexes that contradict the positions of rows are refused by every public function."""

import numpy as np
import pandas as pd
import pytest

from geojax import learning
from geojax._core.alignment import require_aligned
from geojax.geometry import Euclidean, Precomputed

frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=list("xyz"))
x, y, sorted_z = frame.x, frame.y, frame.z.sort_values()


@pytest.mark.parametrize(
    "call",
    [
        lambda: learning.conditional_independence_test(x, y, sorted_z, key=0),
        lambda: learning.conditional_independence_test(x, y, {"z": sorted_z}, key=0),
        lambda: learning.independence_test(x, y=sorted_z, key=0),
        lambda: learning.screen_features(frame, sorted_z, key=0),
        lambda: learning.frechet_mean(Euclidean(3), frame, weights=sorted_z.abs()),
        lambda: learning.geodesic_regression(None, {"x": x, "z": sorted_z}, y.to_numpy()),
        lambda: Euclidean(3).dist(frame, frame.sort_values("z")),
    ],
)
def test_a_sorted_column_is_refused(call):
    with pytest.raises(ValueError, match=r"indexes of .* disagree on their order.*to_numpy"):
        call()


def test_columns_that_lost_different_rows_are_refused():
    with pytest.raises(ValueError, match="row 3 is 4 in x and 3 in y"):
        require_aligned({"x": x.drop(3), "y": y.drop(7)})


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (sorted_z, x[sorted_z.index]),
        (x, sorted_z.to_numpy()),
        (x, y.set_axis([f"s{i}" for i in range(40)])),
        (x[::2], y[::2].reset_index(drop=True)),
        (x.set_axis([0, 1] * 20), y.set_axis([0, 1] * 20)),
    ],
)
def test_indexes_that_agree_or_identify_nothing_are_matched_by_position(first, second):
    expected = learning.distance_correlation(np.asarray(first), np.asarray(second)).correlation
    assert learning.distance_correlation(first, second).correlation == pytest.approx(expected)


def test_a_labelled_distance_matrix_must_follow_the_other_arguments_and_itself():
    D = pd.DataFrame(abs(x.to_numpy() - x.to_numpy()[:, None]))
    order = sorted_z.index
    with pytest.raises(ValueError, match="disagree on their order"):
        learning.independence_test(D.loc[order, order], y, x_space=Precomputed(), key=0)
    with pytest.raises(ValueError, match="rows and columns, in different orders"):
        Precomputed().pairwise_dist(D[order])
