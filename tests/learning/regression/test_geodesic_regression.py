import jax
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from geojax._core.backend import force_backend
from geojax.geometry import (
    Euclidean,
    Hyperbolic,
    KendallShape,
    Product,
    SPDAffineInvariant,
    SPDLogEuclidean,
    SpecialOrthogonal,
    Sphere,
    Torus,
)
from geojax.learning import geodesic_regression
from geojax.learning._regression import geodesic_fit
from tests.learning import real_data

rng = np.random.default_rng(0)
X = rng.normal(size=(30, 2)) @ [[1, 0.5], [0, 1]] + [10, -3]
y = X @ [0.3, -0.1] + rng.normal(size=30)
t = np.linspace(-1, 1, 30)
S = Sphere(3)


def generate_arc(seed, speed, noise):
    points = np.column_stack([np.cos(speed * t), np.sin(speed * t), 0 * t])
    points += np.random.default_rng(seed).normal(0, noise, (30, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def test_it_is_least_squares_on_euclidean_space():
    fit, peer = geodesic_regression(None, X, y, key=0), sm.OLS(y, sm.add_constant(X)).fit()
    assert_allclose(np.r_[fit.intercept, fit.slopes[:, 0]], peer.params)
    assert_allclose(fit.predict(X), peer.fittedvalues)
    assert_allclose([fit.r_squared, fit.residual_variance], [peer.rsquared, peer.ssr / 30])
    assert_allclose(fit.pvalue, peer.f_pvalue, atol=0.04)
    assert_allclose(fit.statistic, fit.r_squared)
    assert_allclose(
        fit.pvalues,
        sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC2", use_t=True).pvalues[1:],
        atol=0.05,
    )
    assert fit.pvalue == (1 + np.sum(fit.null_distribution >= fit.r_squared)) / 1000
    assert geodesic_regression(None, X, y).pvalue is None


@pytest.mark.parametrize("M", [SPDAffineInvariant(3), SPDLogEuclidean(3)], ids=str)
def test_it_recovers_planted_slopes(M):
    point = M.random_point(0)
    slopes = M.from_coordinates(point, np.random.default_rng(1).normal(0, 0.5, (2, M.dim)))
    responses = M.exp(point, np.tensordot(X - X.mean(axis=0), slopes, 1))
    fit = geodesic_regression(M, X, responses)
    assert_allclose(fit.base_point, point, atol=1e-8)
    assert_allclose(fit.slopes, slopes, atol=1e-8)
    assert_allclose(fit.r_squared, 1)


@given(st.floats(1e-6, 3), st.sampled_from([1e-12, 1, 1e12]))
def test_it_recovers_arcs_of_any_length_in_any_units(speed, unit):
    fit = geodesic_regression(S, (t + 50) * unit, generate_arc(0, speed, 0))
    assert_allclose(fit.slopes[0] * unit, [0, speed, 0], atol=1e-9 * speed + 1e-14)


@pytest.mark.parametrize(("speed", "noise"), [(1, 0.1), (2.5, 0.3), (0, 0.5)])
def test_noisy_arcs_reach_the_minimum_that_scipy_finds(speed, noise):
    points = generate_arc(1, speed, noise)

    def compute_cost(parameters):
        p = parameters[:3] / np.linalg.norm(parameters[:3])
        v = parameters[3:] - p * (p @ parameters[3:])
        angles = t[:, None] * np.linalg.norm(v)
        fitted = np.cos(angles) * p + np.sin(angles) * v / np.linalg.norm(v)
        return np.mean(np.arccos(np.sum(fitted * points, axis=1)) ** 2)

    peer = scipy.optimize.minimize(compute_cost, [1, 0, 0, 0, speed + 0.01, 0], tol=1e-9)
    assert_allclose(geodesic_regression(S, t, points).residual_variance, peer.fun, rtol=1e-9)


def test_null_p_values_are_uniform():
    fits = [
        geodesic_regression(S, t, generate_arc(seed, 0, 0.2), key=seed, n_resamples=19)
        for seed in range(200)
    ]
    pvalues = np.array([[fit.pvalue, *fit.pvalues] for fit in fits])
    assert abs(pvalues[:, 0].mean() - 0.525) < 0.06
    assert np.mean(pvalues <= 0.05, axis=0).max() < 0.09


def test_permutations_within_groups_ignore_a_trend_between_them():
    groups = np.arange(30) // 5
    response = np.repeat([0, 1, 3, 4, 5, 7], 5)
    assert geodesic_regression(None, t, response, key=0, n_resamples=19).pvalue == 0.05
    assert geodesic_regression(None, t, response, key=0, n_resamples=19, groups=groups).pvalue == 1


def test_a_constant_response_explains_nothing():
    fit = geodesic_regression(S, t, np.tile([0.6, 0, 0.8], (30, 1)), key=0, n_resamples=19)
    assert (fit.r_squared, fit.pvalue) == (0, 1)
    assert_allclose(fit.slopes, 0, atol=1e-15)


def test_float32_under_jit_gives_the_eager_test():
    eager = geodesic_regression(None, t, y, key=0, n_resamples=19)
    traced = jax.jit(lambda y: geodesic_regression(None, t, y, key=0, n_resamples=19))(y)
    assert traced.converged
    assert traced.slopes.dtype == traced.pvalue.dtype == np.float32
    assert_allclose(traced.null_distribution, eager.null_distribution, atol=1e-5)


@pytest.mark.parametrize("M", [None, Hyperbolic(2)], ids=str)
def test_the_fit_is_differentiable(M, x64):
    vectors = np.c_[0 * t, t + np.sin(9 * t) / 4, np.cos(7 * t) / 2]

    def compute_summary(power):
        responses = y * power if M is None else M.exp(np.array([1.0, 0, 0]), power * vectors)
        fit = geodesic_regression(M, (t + 2) ** power, responses)
        return fit.speeds[0] + fit.r_squared + fit.base_point.sum()

    expected = (compute_summary(1.0001) - compute_summary(0.9999)) / 2e-4
    assert_allclose(jax.jit(jax.grad(compute_summary))(1.0), expected, rtol=1e-6)


def test_wing_shape_follows_size_and_sex(external):
    table, wings = real_data.wings(external)
    covariates = pd.DataFrame({"size": table.centroid_size, "male": table.sex == "M"})
    fit = geodesic_regression(KendallShape((12, 2)), covariates, wings, key=0, n_resamples=19)
    # Wings vary so little that a linear fit to the aligned landmarks is nearly the same.
    z = (wings - wings.mean(axis=1, keepdims=True)) @ [1, 1j]
    z *= np.exp(-1j * np.angle(z @ z.mean(axis=0).conj()))[:, None]
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    residual = np.linalg.lstsq(sm.add_constant(covariates.astype(float)), z)[1].sum()
    assert_allclose(fit.r_squared, 1 - residual / (len(z) * z.var(axis=0).sum()), rtol=1e-3)
    assert fit.pvalue == 0.05
    assert fit.to_frame().covariate.tolist() == ["size", "male"]


def test_an_eager_fit_that_does_not_converge_raises(monkeypatch):
    monkeypatch.setattr(geodesic_fit, "MAX_STEPS", 0)
    with pytest.raises(RuntimeError, match="did not converge"):
        geodesic_regression(S, t, generate_arc(0, 1, 0.1))


@pytest.mark.parametrize(
    ("X", "options", "error", "message"),
    [
        (np.c_[t, 0 * t + 0.1], {}, ValueError, r"X\[:, 1\] is constant"),
        ({"cm": t, "inches": t / 2.54 + 1}, {}, ValueError, r"X\['inches'\] is a combination"),
        ({"sex": ["F", "M"] * 15}, {}, TypeError, r"X\['sex'\] holds categories"),
        (t[1:], {}, ValueError, "X has 29, y has 30"),
        (np.ones((30, 30)), {}, ValueError, "at least 31"),
        (np.ones((30, 2, 2)), {}, ValueError, "go in y"),
        (np.where(t == t[4], np.nan, t), {}, ValueError, r"X\[4\] is nan"),
        (t, {"key": 0, "groups": t}, ValueError, "constant within each"),
        (t, {"groups": t > 0}, ValueError, "Pass a key"),
        (t, {"clusters": t}, ValueError, "clusters affects only"),
        (t, {"key": 0, "clusters": t > 0}, ValueError, "at least 8"),
        (t, {"key": 0, "strata": t > 0, "groups": t > 0}, ValueError, "Pass only strata"),
        (t, {"key": 0, "n_resamples": 10**12}, MemoryError, "Lower n_resamples"),
        (t, {"key": 0, "n_resamples": 0}, ValueError, "n_resamples must be at least 1"),
    ],
)
def test_bad_input(X, options, error, message):
    with pytest.raises(error, match=message):
        geodesic_regression(None, X, y, **options)


def generate_winding(M, speed, covariates, noise):
    generator, point = np.random.default_rng(0), M.random_point(0)
    slopes = generator.normal(0, 0.2, (covariates.shape[1], M.dim))
    slopes[0] *= speed / np.linalg.norm(slopes[0])
    coordinates = (covariates - covariates.mean(axis=0)) @ slopes
    points = M.exp(point, M.from_coordinates(point, coordinates))
    errors = generator.normal(0, noise, coordinates.shape)
    return M.exp(points, M.from_coordinates(points, errors))


@pytest.mark.parametrize(
    ("M", "speed", "n", "p"),
    [
        (Torus(1), 3 * np.pi, 10, 1),
        (Torus(1), 3 * np.pi, 200, 6),
        (Torus(3), 50, 100, 1),
        (S, 3 * np.pi, 50, 1),
        (SpecialOrthogonal(3), 3 * np.pi, 40, 1),
        (KendallShape((4, 2)), 1.5 * np.pi, 40, 1),
        (Product(Torus(1), Euclidean(1)), 20, 40, 2),
    ],
    ids=str,
)
def test_a_winding_geodesic_is_found_and_significant(M, speed, n, p):
    covariates = np.random.default_rng(1).uniform(size=(n, p))
    responses = generate_winding(M, speed, covariates, 0.05)
    fit = geodesic_regression(M, covariates, responses, key=0, n_resamples=49)
    assert_allclose(fit.speeds[0], speed, rtol=0.03)
    assert fit.r_squared > 0.98
    assert fit.pvalue == fit.pvalues[0] == 0.02


def test_of_aliased_windings_the_slowest_is_taken():
    phase = Torus(1).project(3 * np.pi * t[:, None])
    assert_allclose(geodesic_regression(Torus(1), t, phase).slopes, 3 * np.pi)


def test_both_backends_give_one_fit_and_one_test():
    M, covariates = Torus(2), np.c_[t, np.cos(9 * t)]
    responses, fits = generate_winding(M, 5, covariates, 0.3), []
    for name in ("numpy", "jax"):
        with force_backend(name):
            fits.append(geodesic_regression(M, covariates, responses, key=0, n_resamples=49))
    for name in ("slopes", "r_squared", "pvalue", "pvalues"):
        assert_allclose(*(getattr(fit, name) for fit in fits), atol=1e-9)


@pytest.mark.parametrize(("unit", "dtype"), [(1e-20, "f"), (1e20, "f"), (1e80, "d"), (1e-80, "d")])
@pytest.mark.filterwarnings("error")
def test_extreme_units_change_nothing(unit, dtype):
    expected = geodesic_regression(None, X, y, key=0, n_resamples=99)
    scaled = (X * unit).astype(dtype), (y * unit / 100).astype(dtype)
    fit = geodesic_regression(None, *scaled, key=0, n_resamples=99)
    assert_allclose(100 * fit.slopes, expected.slopes, rtol=1e-4)
    assert_allclose([fit.r_squared, fit.pvalue], [expected.r_squared, expected.pvalue], rtol=1e-4)


def test_a_covariate_is_tested_given_the_others():
    proxy = t + np.random.default_rng(2).normal(0, 0.3, 30)
    responses = generate_arc(0, 0.8, 0.05)
    fit = geodesic_regression(S, {"time": t, "proxy": proxy}, responses, key=0, n_resamples=99)
    alone = geodesic_regression(S, pd.Series(proxy, name="proxy"), responses, key=0, n_resamples=99)
    assert fit.pvalues[0] == alone.pvalues[0] == 0.01
    assert fit.pvalues[1] > 0.1
    assert alone.to_frame().covariate.tolist() == ["proxy"]


def test_clusters_keep_repeated_rows_from_adding_evidence():
    subjects = np.repeat(np.arange(30), 1 + np.arange(30) % 7)
    noise = np.random.default_rng(4).normal(size=30) + 0.7 * t
    data = None, t[subjects], noise[subjects]
    peer = sm.OLS(data[2], sm.add_constant(data[1])).fit(
        cov_type="cluster", cov_kwds={"groups": subjects}, use_t=True
    )
    assert geodesic_regression(*data, key=0).pvalue < peer.pvalues[1] / 3
    fit = geodesic_regression(*data, key=0, clusters=subjects)
    assert_allclose([fit.pvalue, *fit.pvalues], peer.pvalues[1], atol=0.05)


def test_a_covariate_that_is_constant_within_strata_has_no_p_value():
    sites = np.arange(30) // 10
    with pytest.warns(UserWarning, match=r"pvalues\[1\] is NaN. X\['site'\] does not vary"):
        fit = geodesic_regression(None, {"t": t, "site": sites}, y + 9 * t, key=0, strata=sites)
    assert fit.pvalue < 0.01
    assert np.isnan(fit.pvalues).tolist() == [False, True]


def test_clusters_are_refused_under_jit():
    with pytest.raises(TypeError, match="clusters needs concrete arrays"):
        jax.jit(lambda y: geodesic_regression(None, t, y, key=0, clusters=np.arange(30) // 2))(y)
