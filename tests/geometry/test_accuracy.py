"""Hard inputs against 60-digit arithmetic. `python -m studies.accuracy` runs every combination."""

import pytest

from studies.accuracy import SPACES
from tests.geometry import exact

OPERATIONS = {"float64": ["pairwise_dist", "log", "exp"], "float32": ["pairwise_dist"]}


@pytest.mark.parametrize("dtype", OPERATIONS)
@pytest.mark.parametrize(("M", "formulas", "make"), SPACES, ids=[repr(row[0]) for row in SPACES])
def test_errors_are_a_small_multiple_of_what_rounding_forces(
    M, formulas, make, dtype, each_backend
):
    pairs = make(M.shape[0], dtype)
    operations = OPERATIONS[dtype] + (["dist"] if M.shape == (6, 6) else ["mean"])
    for operation, errors in exact.measure_errors(M, formulas, pairs, operations).items():
        assert errors.max() < 16, (operation, pairs[0][errors.argmax()])
