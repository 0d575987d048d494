import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from geojax.datasets import simulate, von_mises_fisher
from geojax.geometry import Sphere
from geojax.learning import local_distance_correlation


@pytest.mark.parametrize(("d", "concentration"), [(2, 0.5), (3, 2), (3, 1e6), (10, 15)])
def test_von_mises_fisher_agrees_with_scipy(d, concentration):
    mean, other = stats.ortho_group.rvs(d, random_state=0)[:2]
    ours = von_mises_fisher(mean, concentration, 4000, key=0)
    theirs = stats.vonmises_fisher(mean, concentration).rvs(4000, random_state=0)
    assert_allclose(np.linalg.norm(ours, axis=1), 1, atol=1e-14)
    for axis in (mean, other):
        assert stats.ks_2samp(ours @ axis, theirs @ axis).pvalue > 0.005


def test_no_concentration_is_uniform():
    heights = von_mises_fisher([0, 0, 1], 0, 4000, key=0)[:, 2]
    assert stats.kstest(heights, stats.uniform(-1, 2).cdf).pvalue > 0.005


def test_bad_parameters():
    with pytest.raises(ValueError, match=r"mean\[0\].*is not a point"):
        von_mises_fisher([0, 0, 2], 1, 5, key=0)
    with pytest.raises(ValueError, match="must not be negative"):
        von_mises_fisher([0, 0, 1], -1, 5, key=0)
    with pytest.raises(ValueError, match="name must be one of"):
        simulate("III.1", key=0)


@pytest.mark.parametrize("family", ["I", "II"])
@pytest.mark.parametrize(
    ("case", "dependent"), [(1, [0, 0]), (2, [0, 0]), (3, [1, 1]), (4, [0, 1])]
)
def test_each_simulation_is_dependent_where_it_should_be(family, case, dependent):
    x, y, z = simulate(f"{family}.{case}", 200, key=0)
    sphere = Sphere(x.shape[1])
    curve = local_distance_correlation(x, y, z, x_space=sphere, y_space=sphere)
    assert (curve.corrected_correlation_squared[[4, -5]] > 0.4).tolist() == dependent


def test_the_rotation_keeps_angles():
    x, y, _ = simulate("II.3", 200, key=0)
    assert_allclose(y @ y.T, x @ x.T, atol=1e-12)
    assert np.linalg.matrix_rank(y - x, tol=1e-9) == 2


# Drawn by release 0.1.0, through jax.random: the last entries of x, y and z.
RELEASED_VALUES = {
    "I.1": [0.9214994484976, -0.6466098884749, 2.1389520921465],
    "I.4": [0.8422715380612, 0.8293931315688, 0.524578048712],
    "II.2": [-0.0760806958229, -0.3444157126435, 0.6028319900125],
    "II.4": [-0.2792752889413, -0.3685161587239, 0.9929200249688],
}


@pytest.mark.parametrize("name", RELEASED_VALUES)
def test_a_key_keeps_its_values(name, each_backend):
    found = [array.ravel()[-1] for array in simulate(name, 7, key=3)]
    assert_allclose(found, RELEASED_VALUES[name], atol=1e-12)


def test_von_mises_fisher_traces_in_float32():
    def draw(mean):
        return von_mises_fisher(mean, 5, 7, key=3)

    mean = np.array([0, 0, 1], "float32")
    assert draw(mean).dtype == np.float32
    assert_allclose(jax.jit(draw)(mean), draw(mean), atol=1e-5)


def test_huge_samples_are_refused_at_once():
    for name in ("I.1", "II.3"):
        with pytest.raises(MemoryError, match="smaller n"):
            simulate(name, 10**12, key=0)
    with pytest.raises(MemoryError, match="smaller n"):
        von_mises_fisher([0, 1], 1, 10**12, key=0)
