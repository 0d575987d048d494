import pickle
import pickletools
import tracemalloc

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from geojax.datasets import load_field_directions
from geojax.geometry import (
    ChordalSphere,
    Discrete,
    Euclidean,
    Grassmann,
    Hyperbolic,
    KendallShape,
    Product,
    SPDAffineInvariant,
    SPDLogEuclidean,
    SpecialOrthogonal,
    Sphere,
    Torus,
)
from geojax.learning import fit_linear_model
from geojax.learning._regression.linear.tangent import compute_tangent_sample
from tests.learning.regression.linear.r_values import DIRECTORY, load_directions

N = 48
RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"size": RNG.uniform(1, 5, N), "site": RNG.choice(list("abc"), N)})
DATA["sex"] = np.where(DATA["size"] + RNG.normal(size=N) > 3, "F", "M")
SPACES = [
    Sphere(4),
    KendallShape((5, 2)),
    KendallShape((5, 3)),
    SPDAffineInvariant(3),
    SPDLogEuclidean(2),
    SpecialOrthogonal(3),
    Grassmann((4, 2)),
    Hyperbolic(3),
    Torus(2),
    Product([Sphere(3), Euclidean(1)]),
]


def simulate(M, noise=0.02):
    """Return points with effects of size and site, and the length of the slope."""
    rng, base = np.random.default_rng(1), M.random_point(0)
    effects = rng.normal(size=(2, M.dim)) * 0.1 / M.dim**0.5
    covariates = np.c_[DATA["size"] - 3, DATA.site == "b"]
    coordinates = covariates @ effects + rng.normal(0, noise / M.dim**0.5, (N, M.dim))
    return M.exp(base, M.from_coordinates(base, coordinates)), np.linalg.norm(effects[0])


@pytest.mark.parametrize("M", SPACES, ids=str)
def test_effects_are_recovered_predicted_and_removed(M):
    Y, slope = simulate(M)
    model = fit_linear_model(M, Y, "size + site + sex", DATA)
    assert M.norm(model.mean, model.coefficients[1]) == pytest.approx(slope, rel=0.1)
    assert model.compute_anova(key=0, n_resamples=99).pvalues[:2].tolist() == [0.01, 0.01]
    assert_allclose(M.dist(model.predict(DATA), Y), M.norm(model.mean, model.residuals), atol=1e-3)
    assert M.dist(model.remove_effects([]), Y).max() < 1e-7
    adjusted = model.remove_effects("site")
    assert M.belongs(adjusted).all()
    refit = fit_linear_model(M, adjusted, model.formula, DATA)
    assert refit.compute_anova(key=0, n_resamples=9).r_squared[1] < 1e-5
    assert M.norm(refit.mean, refit.coefficients[1]) == pytest.approx(slope, rel=0.1)


def test_both_backends_give_one_table(each_backend):
    Y = simulate(Euclidean(3), noise=1)[0]
    data = Y - Y.mean(axis=0)
    table = fit_linear_model(Euclidean(3), Y, "site", DATA).compute_anova(key=3, n_resamples=99)
    means = pd.DataFrame(data).groupby(DATA.site).transform("mean").to_numpy()
    assert_allclose(table.sums_of_squares, np.sum(means**2))
    model = fit_linear_model(Euclidean(3), Y, "site", DATA, distance_based=True)
    assert_allclose(model.compute_anova(key=3, n_resamples=99).pvalues, table.pvalues)


def test_removing_a_covariate_moves_each_point_to_its_mean():
    Y = simulate(Euclidean(2))[0]
    model = fit_linear_model(Euclidean(2), Y, "log(size) * sex", DATA)
    expected = model.predict(DATA.assign(size=np.exp(np.log(DATA["size"]).mean())))
    for name in ("log(size)", "size", ["log( size )"]):
        assert_allclose(model.remove_effects(name), expected + model.residuals)
    parallel = fit_linear_model(model.space, model.remove_effects("sex:size"), model.formula, DATA)
    assert_allclose(parallel.coefficients[3], 0, atol=1e-12)


def test_removing_a_factor_keeps_the_mean():
    Y = simulate(Euclidean(2))[0]
    expected = Y - pd.DataFrame(Y).groupby(DATA.site).transform("mean") + Y.mean(axis=0)
    model = fit_linear_model(Euclidean(2), Y, "site", DATA)
    assert_allclose(model.remove_effects("site"), expected)


def test_adjusted_means_average_a_grid_of_predictions():
    model = fit_linear_model(Euclidean(2), simulate(Euclidean(2))[0], "size * sex + site", DATA)
    grid = {"size": DATA["size"].mean(), "site": list("abc")}
    expected = [model.predict(grid | {"sex": sex}).mean(axis=0) for sex in "FM"]
    assert_allclose(model.compute_adjusted_means("sex").points, expected)
    means = model.compute_adjusted_means("size:sex")
    assert means.labels[3] == f"M, size = {DATA['size'].max():.4g}"
    largest = model.predict(grid | {"size": DATA["size"].max(), "sex": "M"})
    assert_allclose(means.points[3], largest.mean(axis=0))


def test_pairs_single_out_the_level_that_differs():
    M = Sphere(4)
    model = fit_linear_model(M, simulate(M)[0], "size * site", DATA)
    pairs = model.compare_pairs("site", key=0)
    assert (pairs.pvalues < 0.01).tolist() == [True, False, True]
    assert (pairs.pvalues >= pairs.unadjusted_pvalues).all()
    assert pairs.unadjusted_pvalues[1] < pairs.pvalues[1] <= 3 * pairs.unadjusted_pvalues[1]
    assert "angles" not in pairs.to_frame()
    slopes = model.compare_pairs("site:size", key=0)
    assert (slopes.pvalues > 0.05).all() and (slopes.angles < 0.2).all()
    assert_allclose(slopes.distances[0], M.norm(model.mean, model.coefficients[4]))
    distance_based = fit_linear_model(M, simulate(M)[0], model.formula, DATA, distance_based=True)
    assert_allclose(distance_based.compare_pairs("site", key=0).distances, pairs.distances, 0.02)


def test_one_pair_has_the_pvalue_of_its_term():
    model = fit_linear_model(Euclidean(2), simulate(Euclidean(2))[0], "size + sex + site", DATA)
    pairs = model.compare_pairs("sex", key=0)
    assert pairs.pvalues == pairs.unadjusted_pvalues == model.compute_anova(key=0).pvalues[1]


def test_widely_spread_data_is_refused_with_a_remedy():
    M, field = Sphere(3), load_field_directions()
    Y, data = field.directions[::3], {"age": field.age[::3]}
    with pytest.raises(ValueError, match=r"too widely spread.*distance_based=True"):
        fit_linear_model(M, Y, "age", data)
    model = fit_linear_model(M, Y, "age", data, distance_based=True)
    assert model.distance_based and model.residuals is None
    with pytest.raises(TypeError, match="distance-based"):
        model.predict({"age": [1]})


def test_hessian_traces_follow_the_closed_form_on_a_sphere():
    M, spread = Sphere(30), np.repeat([0.02, 0.15], 200)[:, None]
    X = M.project(np.random.default_rng(2).normal(np.eye(30)[0], spread))
    sample = compute_tangent_sample(M, X)
    radii = np.linalg.norm(sample.coordinates, axis=1)
    exact = (1 + 28 * radii / np.tan(radii)) / 29
    assert_allclose(1 - sample.hessian_traces, 1 - exact, rtol=0.25)  # to second order


def test_spaces_without_tangent_vectors_use_distances():
    assert fit_linear_model(ChordalSphere(3), simulate(Sphere(3))[0], "site", DATA).distance_based
    table = fit_linear_model(Discrete(), DATA.sex, "size", DATA).compute_anova(key=0)
    assert_allclose(table.r_squared, np.corrcoef(DATA.sex == "F", DATA["size"])[0, 1] ** 2)


def test_float32_gives_float32_points_and_the_same_table():
    M = Sphere(4)
    Y = simulate(M)[0]
    narrow, wide = (fit_linear_model(M, y, "size + sex", DATA) for y in (Y.astype("float32"), Y))
    assert narrow.predict(DATA).dtype == narrow.remove_effects("sex").dtype == np.float32
    tables = [model.compute_anova(key=0) for model in (narrow, wide)]
    assert_allclose(*(table.sums_of_squares for table in tables), 1e-4)


@pytest.mark.parametrize("x64", [False, True])
def test_a_pickle_holds_only_arrays_and_text_and_keeps_transforms(x64):
    M, formula = Sphere(4), "bs(size, df=4) + scale(log(size)) + C(site, contr.sum)"
    data = DATA.assign(site=pd.cut(np.arange(N) % 7, 3))
    with jax.enable_x64(x64):
        model = fit_linear_model(M, simulate(M)[0], formula, data)
        results = [model, model.compute_anova(key=0), model.compare_pairs("site", key=0)]
        stored, expected = pickle.dumps(results), np.asarray(model.predict(data))
    words = {word for _, word, _ in pickletools.genops(stored) if isinstance(word, str)}
    assert not [word for word in words if word.startswith(("formulaic", "pandas", "jax"))]
    loaded = pickle.loads(stored)
    assert list(map(repr, loaded)) == list(map(repr, results))
    assert_allclose(loaded[0].predict(data[:3]), expected[:3])
    assert_allclose(loaded[0].compute_anova(key=0).pvalues, results[1].pvalues)


def test_the_model_does_not_follow_changes_to_its_input():
    data = {"size": DATA["size"].to_numpy().copy()}
    model = fit_linear_model(Euclidean(2), simulate(Euclidean(2))[0], "center(size)", data)
    expected = model.predict({"size": [2]})
    data["size"] += 1
    assert_allclose(model.predict({"size": [2]}), expected)


def test_tables_print_every_term_and_escape_text():
    data = {f"x{i}": RNG.normal(size=N) for i in range(14)} | {"<b>": DATA.sex}
    formula = " + ".join(f"`{name}`" for name in data)
    model = fit_linear_model(Euclidean(2), simulate(Euclidean(2))[0], formula, data)
    table = model.compute_anova(key=0, n_resamples=9)
    assert all(f" {term} " in repr(table) for term in data)
    assert "<b>" not in table._repr_html_() + model._repr_html_()
    for backend in ("pandas", "polars"):
        frame = table.to_frame(backend)
        assert all(list(frame[name]) == list(getattr(table, name)) for name in frame.columns)
    assert model.to_frame().n_samples.tolist() == [N]


def test_memory_is_linear_in_the_number_of_rows():
    n, rng = 20_000, np.random.default_rng(3)
    data = {"x": rng.normal(size=n), "pair": np.arange(n) // 2}
    tracemalloc.start()
    model = fit_linear_model(Euclidean(2), rng.normal(size=(n, 2)), "x", data, strata="pair")
    model.compute_anova(key=0, n_resamples=99)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2500 * n


def test_bad_arguments_are_named():
    M, Y = Euclidean(2), simulate(Euclidean(2))[0]
    model = fit_linear_model(M, Y, "size + site", DATA)
    for call, message in [
        (lambda: model.compute_anova(key=0, ss_type=4), "ss_type"),
        (lambda: model.compute_anova(key=0, n_resamples=0), "n_resamples"),
        (lambda: model.remove_effects("sex"), "terms are 'size', 'site'"),
        (lambda: model.compare_pairs("size", key=0), "has no levels"),
        (lambda: fit_linear_model(M, Y, "1", DATA).compute_anova(key=0), "no term"),
        (lambda: fit_linear_model(M, Y, "size", DATA, clusters="plant"), "not a column"),
        (lambda: fit_linear_model(M, Y, "size", DATA, clusters="site"), "3 distinct labels"),
        (lambda: fit_linear_model(M, Y, "size", DATA, strata=[1, 2]), "strata has shape"),
        (lambda: fit_linear_model(M, 0 * Y + 0.1, "size", DATA), "the same point"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(MemoryError, match="n_resamples"):
        model.compute_anova(key=0, n_resamples=10**12)
    with pytest.raises(TypeError, match="cannot be traced"):
        jax.jit(lambda Y: fit_linear_model(M, Y, "size", DATA))(Y)


def test_a_stored_model_opens_and_computes_the_same_values():
    stored = pickle.loads((DIRECTORY / "results.pickle").read_bytes())
    model, table, pairs, means, *_ = stored["results"]
    assert all(len(result.to_frame()) and repr(result) for result in stored["results"])
    assert_allclose(model.predict(load_directions()[0][:3]), stored["predictions"])
    assert_allclose(model.compute_anova(key=0).sums_of_squares, table.sums_of_squares)
    assert_allclose(model.compare_pairs("a", key=0).distances, pairs.distances)
    assert_allclose(model.compute_adjusted_means("a").points, means.points)
