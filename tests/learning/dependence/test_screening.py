import dataclasses

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats
from scipy.spatial.distance import cdist

from geojax._core.backend import force_backend
from geojax.geometry import (
    Euclidean,
    FullProcrustes,
    KendallShape,
    MetricSpace,
    Precomputed,
    SPDAffineInvariant,
    SPDLogEuclidean,
    Sphere,
)
from geojax.learning import (
    conditional_independence_test,
    distance_correlation,
    independence_test,
    screen_features,
)
from geojax.learning.dependence import _screening
from geojax.learning.dependence._statistics import (
    feature_kernels,
    feature_large_sample,
    feature_tests,
)

PVALUE_FIELDS = "pvalues", "adjusted_pvalues", "approximate_pvalues"


def run_screen(*data, **options):
    return screen_features(*data, **{"key": 0, "n_resamples": 99} | options)


def list_discoveries(screen):
    return np.flatnonzero(screen.adjusted_pvalues <= 0.05).tolist()


def assert_same_results(actual, expected):
    for name in ("statistics", "effect_sizes", *PVALUE_FIELDS):
        assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-5, err_msg=name)


def u_center(distances):
    n, sums = len(distances), distances.sum(axis=0)
    centered = distances - (sums + sums[:, None] - sums.sum() / (n - 1)) / (n - 2)
    return centered * (1 - np.eye(n))


@pytest.fixture
def study():
    """Return six features that follow z, and a y that follows z and depends on the third."""
    rng = np.random.default_rng(2)
    z, noise = rng.normal(size=120), rng.normal(size=(120, 6))
    return z[:, None] + 0.5 * noise, z + 0.8 * noise[:, 2] + rng.normal(size=120), z


@settings(max_examples=10)
@given(st.integers(8, 30), st.integers(1, 4), st.integers(1, 4))
def test_kernels_equal_the_literal_formula(n, dimension, rank):
    rng = np.random.default_rng(n)
    x = rng.normal(size=(n, dimension))
    basis = linalg.orth(np.c_[np.ones(n), rng.normal(size=(n, rank - 1))])
    Q = np.eye(n) - basis @ basis.T
    expected = -Q @ cdist(Q @ x, Q @ x) @ Q
    for kernels in (
        feature_kernels.compute_kernels(Euclidean(dimension), x[None], basis),
        feature_kernels.convert_distances_to_kernels(cdist(x, x)[None], basis),
    ):
        assert_allclose(kernels[0] / kernels.max(), expected / expected.max(), atol=1e-8)


def test_without_z_statistics_are_distance_correlations(study):
    features, y, _ = study
    screen = run_screen(features, y[::-1])
    expected = [distance_correlation(x, y[::-1]).correlation for x in features.T]
    assert_allclose(screen.statistics, expected, atol=1e-12)
    b, centered = u_center(abs(y - y[:, None]))[::-1, ::-1], []
    for x in features.T:
        centered.append(u_center(abs(x - x[:, None])))
    squares = [(a * b).sum() / np.linalg.norm(a) / np.linalg.norm(b) for a in centered]
    assert_allclose(screen.effect_sizes * abs(screen.effect_sizes), squares)


def test_permutation_pvalues_equal_the_exact_ones_of_two_by_two_tables():
    y, shared_counts = np.arange(60) < 12, np.arange(3, 8)
    features = np.column_stack([np.roll(np.arange(60) < 8, 12 - k) for k in shared_counts])
    exact = stats.hypergeom.sf(shared_counts - 1, 60, 12, 8)
    exact[0] += stats.hypergeom.pmf(0, 60, 12, 8)  # 0 is further than 3 from the mean, 1.6
    screen = run_screen(features, y, n_resamples=9999)
    assert_allclose(screen.pvalues, exact, atol=0.012)
    assert_allclose(np.log(screen.approximate_pvalues), np.log(exact), atol=np.log(2))


def test_z_removes_the_features_that_only_follow_it(study):
    assert (run_screen(*study[:2]).adjusted_pvalues == 0.01).all()
    assert list_discoveries(run_screen(*study)) == [2]


def test_ten_covariates_and_integer_site_codes():
    rng = np.random.default_rng(0)
    numeric, site, noise = (
        rng.normal(size=(200, 10)),
        rng.integers(20, size=200),
        rng.normal(size=(200, 30)),
    )
    trend = numeric.sum(axis=1) / 3 + 2 * rng.normal(size=20)[site]
    y = trend + 0.6 * noise[:, 7] + rng.normal(size=200)
    assert list_discoveries(run_screen(trend[:, None] + noise, y, np.c_[numeric, site])) == [7]


def test_categories_and_strata_are_permuted_exactly(study):
    features, y, z = study
    site = np.digitize(z, np.linspace(-2, 2, 9))
    features, y = features - z[:, None] + site[:, None], y - z + site
    screen = run_screen(features, y, site.astype(str))
    assert (screen.method, list_discoveries(screen)) == ("permutation", [2])
    assert_same_results(run_screen(features, y, strata=site), screen)


def test_matched_pairs():
    rng = np.random.default_rng(0)
    pair, y = np.arange(60) // 2, np.arange(60) % 2 == 1
    features = 10 * rng.normal(size=(30, 4))[pair] + rng.normal(size=(60, 4))
    features[:, 1] += 1.5 * y
    assert list_discoveries(run_screen(features, y, strata=pair)) == [1]
    assert list_discoveries(run_screen(features, y, rng.normal(size=60), strata=pair)) == [1]


def test_clusters_remove_the_false_discoveries_of_repeated_subjects():
    rng = np.random.default_rng(1)
    subject = rng.permutation(np.repeat(np.arange(40), rng.integers(2, 7, 40)))
    y = subject % 2 == 1
    features = rng.normal(size=(40, 30))[subject] + 0.3 * rng.normal(size=(len(y), 30))
    features[:, 4] += 3 * y
    assert len(list_discoveries(run_screen(features, y))) > 3
    assert list_discoveries(run_screen(features, y, clusters=subject)) == [4]
    with pytest.raises(ValueError, match="at least 8"):
        run_screen(features, y, clusters=subject % 3)


def test_z_on_a_sphere():
    rng, u = np.random.default_rng(0), np.asarray(Sphere(3).random_point(0, (120,)))
    noise = rng.normal(size=(120, 4))
    y = 3 * u[:, 0] + noise[:, 1] + rng.normal(size=120)
    assert list_discoveries(run_screen(3 * u[:, :1] + noise, y, u, z_space=Sphere(3))) == [1]


def test_the_statistic_is_a_correlation(study):
    features, _, z = study
    assert_allclose(run_screen(features, 3 * features[:, 4], z).statistics[4], 1)


def test_slopes_and_directions():
    rng = np.random.default_rng(0)
    x, y, site = rng.normal(size=(80, 3)), rng.normal(size=80), np.arange(80) % 2 == 0
    expected = np.linalg.lstsq(np.c_[y, site, ~site], np.c_[x, x > 0])[0][0]
    screen = run_screen({**dict(zip("abc", x.T, strict=True)), "d": x[:, 0] > 0}, y, site)
    assert_allclose(screen.slopes, expected[:4])
    assert_array_equal(screen.directions, np.sign(expected[:4]))
    tensors = np.exp(y[:, None, None, None] * [[[1, -3]]]) * np.eye(2)
    for space in (SPDLogEuclidean(2), SPDAffineInvariant(2)):
        screen = run_screen(tensors, y, feature_space=space)
        assert_allclose(screen.slopes, [np.diag([1, -3])], atol=1e-12)
        assert screen.directions == -1


@pytest.mark.parametrize("has_z", [False, True])
def test_a_constant_changes_no_other_result(study, has_z):
    features, y, z = study
    rest = y[::-1] > 0, z if has_z else None
    alone = run_screen(features, *rest)
    joined = run_screen(np.insert(features, 0, 0.3, axis=1), *rest)
    assert (joined.statistics[0], joined.pvalues[0], joined.adjusted_pvalues[0]) == (0, 1, 1)
    assert_array_equal(joined.pvalues[1:], alone.pvalues)
    assert_array_equal(joined.adjusted_pvalues[1:], alone.adjusted_pvalues)


@pytest.mark.parametrize("has_z", [False, True])
def test_block_sizes_and_backends_do_not_matter(study, monkeypatch, tmp_path, has_z):
    features, y, z = (values[:40] for values in study)
    features, z = np.column_stack([features, features[::-1, :4], y]), z if has_z else None
    expected = run_screen(features, y, z)
    np.save(tmp_path / "features.npy", features)
    for name, sizes in (("numpy", (4, 3, 1)), ("jax", (11, 11, 4))):
        monkeypatch.setattr(feature_tests, "is_cpu_backend", (name == "numpy").__bool__)
        monkeypatch.setattr(
            feature_tests, "choose_block_sizes", lambda *_, s=sizes: feature_tests.BlockSizes(*s)
        )
        with force_backend(name):
            actual = run_screen(np.load(tmp_path / "features.npy", mmap_mode="r"), y, z)
        assert_same_results(actual, expected)


@pytest.mark.parametrize("design", ["none", "z", "strata", "clusters"])
def test_row_order_does_not_matter_with_ties(design):
    rng = np.random.default_rng(0)
    features, y = rng.integers(2, size=(60, 60)) * (np.arange(60) >= 50), rng.integers(2, size=60)
    labels, order = np.arange(60) % (20 if design == "clusters" else 3), rng.permutation(60)
    screens = [
        run_screen(features[rows], y[rows], **({} if design == "none" else {design: labels[rows]}))
        for rows in (np.arange(60), order)
    ]
    assert_same_results(*screens)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_units_do_not_matter(study, scale):
    features, y, z = study
    assert_same_results(run_screen(scale * features, scale * y, z / scale), run_screen(*study))
    assert_same_results(run_screen(scale * features, y / scale), run_screen(features, y))


def test_single_precision_with_an_outlier_and_a_small_unit(study):
    features, y = (np.float32(1e-20) * values.astype(np.float32) for values in study[:2])
    features[0] = 9999e-20
    screen = run_screen(features, y)
    assert screen.effect_sizes.dtype == np.float32
    assert_same_results(screen, run_screen(features.astype(float), y.astype(float)))
    assert screen.effect_sizes.min() > 0.3


def test_dependence_on_an_axis_is_found():
    u = np.asarray(Sphere(3).random_point(0, (200, 2)))
    assert list_discoveries(run_screen(u, abs(u[:, 1, 2]), feature_space=Sphere(3))) == [1]
    assert list_discoveries(run_screen(abs(u[..., 2]), u[:, 1], y_space=Sphere(3))) == [1]


def test_y_may_be_precomputed(study):
    features, y, z = study
    distances = abs(y - y[:, None])
    assert list_discoveries(run_screen(features, distances, z, y_space=Precomputed())) == [2]


def test_fdr_finds_one_feature_among_ten_thousand():
    rng = np.random.default_rng(0)
    features, y = rng.normal(size=(40, 10_000)), np.arange(40) % 2
    features[:, 1234] += 3 * y
    screen = run_screen(features, y, n_resamples=999)
    assert np.flatnonzero(screen.fdr_pvalues() <= 0.05).tolist() == [1234]
    for method in ("bh", "by"):
        expected = stats.false_discovery_control(screen.approximate_pvalues, method=method)
        assert_allclose(screen.fdr_pvalues(method), expected)


def test_printing_sorts_by_pvalue_and_the_frame_keeps_the_order(study):
    screen = run_screen(*study, names=list("abcdef"))
    header, *rows = (line.split() for line in repr(screen).splitlines()[4:])
    assert all(hasattr(screen, name) for name in header)
    assert rows[0][0] == "c"
    assert [float(row[header.index("pvalues")]) for row in rows] == sorted(screen.pvalues)
    frame = screen.to_frame()
    assert frame.feature.tolist() == list("abcdef")
    assert_array_equal(frame.fdr_pvalue, screen.fdr_pvalues())


def test_an_invalid_point_is_named():
    space = SPDLogEuclidean(2)
    image = np.array(space.random_point(0, (40, 3)), np.float32)
    y = np.log(image[:, 1, 0, 0])
    expected = distance_correlation(image[:, 1], y, x_space=space).correlation
    assert_allclose(run_screen(image, y, feature_space=space).statistics[1], expected, atol=1e-5)
    for value in (-np.eye(2), np.nan):
        image[17, 2] = value
        with pytest.raises(
            ValueError, match=r"features\[:, 2\]\[17\] \(sample 17\) is not a point"
        ):
            run_screen(image, y, feature_space=space)
    with pytest.raises(ValueError, match="Pass feature_space"):
        run_screen(image, y)


def test_a_nan_distance_is_an_error():
    @dataclasses.dataclass(frozen=True)
    class RootLine(MetricSpace):
        shape = ()

        def dist(self, p, q):
            return abs(jnp.sqrt(p) - jnp.sqrt(q))

    features = np.arange(20.0)[:, None] - [0, 1]
    with pytest.raises(ValueError, match=r"features\[:, 1\] is NaN"):
        run_screen(features, np.arange(20) % 3, feature_space=RootLine())


def test_a_design_that_cannot_be_tested_is_an_error(study):
    features, _, z = study
    site = np.arange(120) % 4
    for y, covariates in ((site > 1, site.astype(str)), (site**2, {"z": z, "s": site}), (2 * z, z)):
        with pytest.raises(ValueError, match="cannot be tested"):
            run_screen(features, y, covariates)


def test_work_beyond_memory_is_refused(study):
    with pytest.raises(MemoryError, match="n_resamples"):
        run_screen(*study, n_resamples=10**12)
    with pytest.raises(MemoryError, match="Screening 1,000,000 samples"):
        run_screen(np.zeros((10**6, 2)), np.zeros(10**6), adjacency=np.ones(2, bool))


def test_a_table_of_mixed_covariates_against_shape(external):
    wings = pd.read_csv(external / "drosophila_wings.csv").iloc[::5]
    shapes = wings.loc[:, "x1":].to_numpy().reshape(-1, 12, 2)
    covariates = wings[["sex", "centroid_size", "genotype"]].assign(
        coin=np.random.default_rng(0).random(len(wings)) < 0.5
    )
    screen = run_screen(covariates, shapes, y_space=KendallShape((12, 2)))
    table = screen.to_frame().set_index("feature")
    assert (table.adjusted_pvalue <= 0.05).to_dict() == {c: c != "coin" for c in covariates}
    for name, column in covariates.items():
        expected = distance_correlation(column, shapes, y_space=FullProcrustes((12, 2)))
        assert_allclose(table.statistic[name], expected.correlation)


@pytest.fixture
def low_threshold(monkeypatch):
    monkeypatch.setattr(_screening, "MAX_DENSE_SCREENING_SIZE", 10)


def test_holm_correction_equals_a_worked_example():
    adjusted = feature_large_sample.adjust_holm(np.array([0.04, 0.01, 0.7, 0.011, 0.6]))
    assert_allclose(adjusted, [0.12, 0.05, 1, 0.05, 1])


@pytest.mark.parametrize("grouping", [None, "clusters", "strata"])
@pytest.mark.parametrize("has_z", [False, True])
def test_large_samples_use_the_single_tests(low_threshold, has_z, grouping):
    rng = np.random.default_rng(0)
    z, noise = rng.normal(size=120), rng.normal(size=(120, 3))
    features = np.c_[noise + has_z * z[:, None], np.full(120, 0.1)]
    y = has_z * z - noise[:, 1] + 0.5 * rng.normal(size=120)
    data = (y, z) if has_z else (y,)
    options = {"key": 0, "n_resamples": 99} | ({grouping: np.arange(120) // 4} if grouping else {})
    screen = screen_features(features, *data, **options)
    run_test = conditional_independence_test if has_z else independence_test
    for index, x in enumerate(features.T[:3]):
        expected = run_test(x, *data, **options)
        assert_allclose(screen.pvalues[index], expected.pvalue)
        assert_allclose(screen.approximate_pvalues[index], expected.approximate_pvalue)
        size = screen.effect_sizes[index]
        assert_allclose(size * abs(size), expected.effect_size, rtol=1e-5)
    assert list_discoveries(screen) == [1]
    assert (screen.method, screen.directions[1]) == (expected.method, -1)
    assert [getattr(screen, name)[3] for name in PVALUE_FIELDS] == [1, 1, 1]
    assert screen.effect_sizes[3] == screen.directions[3] == 0


def test_large_samples_keep_statistics_and_slopes(study, monkeypatch):
    features, y, z = study
    columns = {"a": features[:, 0], "b": features[:, 2] > 0, "c": features[:, 1]}
    expected = run_screen(columns, y)
    expected_enhanced = run_screen(*study, adjacency=np.ones(6, bool))
    monkeypatch.setattr(_screening, "MAX_DENSE_SCREENING_SIZE", 10)
    actual = run_screen(columns, y)
    for name in ("statistics", "effect_sizes", "slopes"):
        assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-5, err_msg=name)
    assert_same_results(run_screen(*study, adjacency=np.ones(6, bool)), expected_enhanced)
    screen = run_screen(np.c_[3 * y - z + 0.01 * features[:, 0], 2 * z + 1], y, z)
    assert_allclose(screen.slopes, [3, 0], atol=0.01)
    assert screen.pvalues[1] == 1


def test_large_samples_read_memory_maps_and_name_invalid_features(low_threshold, tmp_path):
    space = SPDLogEuclidean(2)
    image = np.memmap(tmp_path / "image", np.float32, "w+", shape=(40, 3, 2, 2))
    image[:] = space.random_point(0, (40, 3))
    y = np.linalg.slogdet(image[:, 1])[1]
    screen = run_screen(image, y, feature_space=space)
    assert (list_discoveries(screen), screen.directions[1]) == ([1], 1)
    with pytest.raises(ValueError, match="cannot be tested"):
        run_screen(image, y, y, feature_space=space)
    image[17, 2] = np.nan
    with pytest.raises(ValueError, match=r"features\[:, 2\]\[17\]"):
        run_screen(image, y, feature_space=space)
