import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm

from geojax.geometry import Euclidean
from geojax.learning import fit_linear_model

N = 60
RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": RNG.uniform(1, 9, N),
        "z": RNG.normal(3, 1, N),
        "a": RNG.choice(list("pqr"), N),
        "b": RNG.choice(list("uv"), N),
        "site": RNG.integers(1, 4, N),
        "y": RNG.normal(size=N),
    }
)
DATA["plot"] = DATA.a + DATA.b.where(DATA.a != "p", DATA.site.astype(str))
DATA["body mass"] = DATA.z**2


def fit(formula, data=DATA, **options):
    return fit_linear_model(Euclidean(1), DATA.y.to_numpy(), formula, data, **options)


@pytest.mark.parametrize(
    "formula",
    [
        "1",
        "log(x) * a + C(site)",
        "a * b * x",
        "a / x",
        "a / b",
        "x + x:a",
        "a:b",
        "x * z + I(x**2)",
        "bs(x, df=5) + a",
        "cr(x, df=4, constraints='center') * b",
        "poly(x, 3) + scale(z) + center(`body mass`)",
        "C(a, contr.sum) * C(site, contr.helmert)",
        "C(a, Treatment('q')) + C(b, levels=['v', 'u'])",
    ],
)
def test_fit_and_prediction_match_formulaic(formula):
    reference = formulaic.model_matrix(formula, DATA)
    coefficients = np.linalg.lstsq(reference, DATA.y)[0]
    model, new = fit(formula), DATA.iloc[[7, 3, 11]].assign(x=[2.0, 4.0, 5.5], z=0.0)
    assert len(model.column_names) == reference.shape[1]
    assert_allclose(model.residuals[:, 0], DATA.y - reference @ coefficients, atol=1e-10)
    expected = reference.model_spec.get_model_matrix(new) @ coefficients
    assert_allclose(model.predict(new)[:, 0], expected, atol=1e-10)


@pytest.mark.parametrize("formula", ["log(x) * a * b", "C(a, contr.sum) + C(site)", "a / b"])
def test_columns_have_the_names_and_values_of_formulaic(formula):
    model, reference = fit(formula), formulaic.model_matrix(formula, DATA)
    assert_allclose(model.design_matrix, reference[list(model.column_names)])


@pytest.mark.parametrize("ss_type", [1, 2, 3])
def test_sums_of_squares_match_statsmodels(ss_type):
    table = fit("a * b + x + a:x").compute_anova(key=0, n_resamples=9, ss_type=ss_type)
    codes = {"a": "C(a, Sum)", "b": "C(b, Sum)", "x": "center(x)"}
    names = [":".join(codes[name] for name in term.split(":")) for term in table.terms]
    if ss_type == 1:  # statsmodels reorders the terms, so add them one at a time
        sums = [smf.ols("y ~ " + " + ".join(["1", *names[:k]]), DATA).fit().ssr for k in range(6)]
        expected = -np.diff(sums)
    else:
        expected = anova_lm(smf.ols("y ~ " + " + ".join(names), DATA).fit(), typ=ss_type)
        expected = expected.sum_sq[names]
    assert_allclose(table.sums_of_squares, expected, 1e-9)


@pytest.mark.parametrize("formula", ["C(a, contr.helmert) * I(x + 1000)", "a * I(x * 1e-150)"])
def test_type_3_ignores_contrasts_origin_and_unit(formula):
    expected, table = (fit(f).compute_anova(key=0, ss_type=3) for f in ("a * x", formula))
    assert_allclose(table.sums_of_squares, expected.sums_of_squares, 1e-9)
    assert_allclose(table.pvalues, expected.pvalues)


def test_nested_levels_may_have_unique_labels_and_unequal_counts():
    model = fit("a / plot")
    table = model.compute_anova(key=0, ss_type=3)
    assert table.df.tolist() == [2, 4]
    plot_means = DATA.groupby(["a", "plot"]).y.mean()
    assert_allclose(model.predict()[:, 0], DATA.groupby("plot").y.transform("mean"))
    assert_allclose(model.compute_adjusted_means("a").points[:, 0], plot_means.groupby("a").mean())
    with pytest.raises(ValueError, match="a = q, plot = p1"):
        model.predict({"a": ["q"], "plot": ["p1"]})


def test_a_spline_that_spans_the_intercept_loses_one_column():
    reference = formulaic.model_matrix("0 + cr(x, df=4)", DATA)
    fitted = reference @ np.linalg.lstsq(reference, DATA.y)[0]
    assert_allclose(fit("cr(x, df=4)").predict(DATA)[:, 0], fitted, atol=1e-10)


def test_tables_of_every_kind_give_one_model():
    columns = {name: DATA[name].tolist() for name in ("x", "a", "site")}
    expected = fit("sqrt(x) * a + C(site)")
    assert expected.column_names[4] == "C(site)[T.2]"
    for data in (columns, pl.DataFrame(columns), pl.DataFrame(columns).to_arrow()):
        model = fit(expected.formula, data)
        assert model.column_names == expected.column_names
        assert_allclose(model.coefficients, expected.coefficients)


def test_categorical_types_keep_their_order_and_lose_unused_levels():
    order = ["r", "unused", "p", "q"]
    for column in (pd.Categorical(DATA.a, order), pl.Series(DATA.a.tolist(), dtype=pl.Enum(order))):
        column = pd.Series(column) if isinstance(column, pd.Categorical) else column
        assert fit("a", {"a": column}).column_names == ("Intercept", "a[T.p]", "a[T.q]")
    model = fit("site", DATA.astype({"site": "category"}))
    assert_allclose(model.predict({"site": [2]})[0], DATA.y[DATA.site == 2].mean())


def test_narrow_integers_do_not_overflow():
    age = (DATA.x * 10).astype(np.int8)
    assert_allclose(fit("I(age**4)", {"age": age}).design_matrix[:, 1], age.astype(float) ** 4)


@pytest.mark.parametrize(
    ("formula", "changes", "message"),
    [
        ("x + z + w", {"w": DATA.x - 2 * DATA.z}, "w is aliased with x and z"),
        ("a + plot", {}, "plot is aliased with a"),
        ("a / w", {"w": DATA.a}, "a:w is aliased with a"),
        ("a * b", {"b": DATA.b.where(DATA.a != "q", "u")}, "a:b has an empty cell.*a = q, b = v"),
        ("x + w", {"w": 0.1}, "w has the same value in every row"),
        ("w", {"w": "only"}, "w has the same value in every row"),
        ("C(x)", {}, "no residual degrees of freedom.*C\\(x\\)"),
        ("y ~ x", {}, "right-hand side"),
        ("x + (1 | site)", {}, "parsed|right-hand side"),
        ("0 + a", {}, "no intercept"),
        ("x +* z(", {}, "cannot be parsed"),
        ("weight", {}, "'weight', which is neither"),
        ("log(weight)", {}, "'weight', which is neither"),
        ("log(w)", {"w": np.arange(N)}, r"log\(w\)\[0\] is -inf"),
        ("log(a)", {}, "log\\(a\\) cannot be evaluated"),
        ("x", {"x": DATA.x.mask(DATA.index == 4)}, r"\[4\] is missing"),
        ("a", {"a": DATA.a.mask(DATA.index == 5)}, r"\[5\] is missing"),
        ("w", {"w": DATA.x.astype(str)}, "numbers read as text"),
        ("C(a, levels=['p', 'q'])", {}, "omits the level 'r'"),
        ("C(a, [[1], [0], [-1]])", {}, "needs 2 independent contrasts"),
    ],
)
def test_bad_formulas_and_columns_are_named(formula, changes, message):
    with pytest.raises(ValueError, match=message):
        fit(formula, DATA.assign(**changes))


def test_rows_must_match():
    with pytest.raises(ValueError, match="Y has 60 samples"):
        fit("x", DATA.iloc[1:])
    with pytest.raises(ValueError, match="disagree on their order"):
        fit_linear_model(Euclidean(1), DATA.y, "x", DATA.sort_values("x"))
    with pytest.raises(TypeError, match="data frame or a dict"):
        fit("x", DATA.to_numpy())


@pytest.mark.parametrize(
    ("formula", "new", "message"),
    [
        ("x + a", {"x": [1]}, "no column 'a'"),
        ("x + a", {"x": [1], "a": ["s"]}, "level 's'"),
        ("x + a", {"x": [1, 2], "a": ["p"] * 3}, "differ in length"),
        ("x + a", {"x": ["p"], "a": ["p"]}, "same kind"),
        ("log(x)", {"x": [1, -1]}, r"log\(x\)\[1\] is nan"),
        ("I(x - x.mean())", {"x": [1, 2]}, "depends on the other rows"),
        ("bs(x, df=4)", {"x": [100]}, "cannot be evaluated"),
    ],
)
def test_bad_new_data_is_named(formula, new, message):
    with pytest.raises(ValueError, match=message):
        fit(formula).predict(new)


def test_a_single_value_stands_for_every_row():
    model = fit("x * a")
    expected = model.predict({"x": [1, 2], "a": ["q", "q"]})
    assert_allclose(model.predict({"x": [1, 2], "a": "q"}), expected)
    assert model.predict({"x": [], "a": "q"}).shape == (0, 1)
