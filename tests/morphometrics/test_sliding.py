import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from geojax.datasets import load_trilobites
from geojax.geometry import FullProcrustes, centroid_size
from geojax.morphometrics import fit_thin_plate_spline, slide_semilandmarks
from tests.morphometrics.data import apply_similarities, draw_outlines, load_json, load_landmarks

CRITERIA = ["bending_energy", "procrustes_distance"]
ARCS = [list(range(9)), [*range(8, 16), 0]]


def project_on_polyline(points, vertices):
    """Return each point's distance from the polyline, and its fraction of the arc length."""
    segments = np.diff(vertices, axis=0)
    lengths = np.linalg.norm(segments, axis=1)
    offsets = points[:, None] - vertices[:-1]
    parts = np.clip(np.sum(offsets * segments, axis=2) / lengths**2, 0, 1)
    distances = np.linalg.norm(offsets - parts[..., None] * segments, axis=2)
    positions = (np.cumsum(lengths) - (1 - parts) * lengths) / lengths.sum()
    return distances.min(axis=1), positions[np.arange(len(points)), distances.argmin(axis=1)]


def assert_on_curves_and_apart(X, slid, curves):
    for curve in map(list, curves):
        distances, after = np.swapaxes(
            [project_on_polyline(y[curve], x[curve]) for x, y in zip(X, slid, strict=True)], 0, 1
        )
        lengths = np.linalg.norm(np.diff(X[:, curve], axis=1), axis=2)
        assert (distances < 1e-12 * lengths.sum(axis=1, keepdims=True)).all()
        mean_gaps = np.mean(lengths / lengths.sum(axis=1, keepdims=True), axis=0)
        assert (np.diff(after) > 0.25 * mean_gaps).all()


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(("name", "max_iter"), [("one_pass", 1), ("default", None)])
def test_tangent_passes_match_geomorph(dimension, criterion, name, max_iter):
    X, stored = (
        load_landmarks(f"curves{dimension}d", dimension),
        load_json(f"curves{dimension}d_slid"),
    )
    result = slide_semilandmarks(
        X, stored["sliders"], criterion=criterion, return_to_curves=False, max_iter=max_iter
    )
    expected = stored[f"{criterion.split('_')[0]}_{name}"]
    assert_allclose(result.aligned.reshape(len(X), -1), expected["coordinates"], rtol=0, atol=1e-10)
    assert (result.n_iter, result.converged) == (expected["passes"], False)


@pytest.mark.parametrize("criterion", CRITERIA)
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32), dimension=st.sampled_from([2, 3]))
def test_converges_on_the_curves_in_any_frame_and_row_order(criterion, seed, dimension):
    rng = np.random.default_rng(seed)
    outlines = draw_outlines(rng, 6, 16, dimension)
    X = apply_similarities(rng, outlines)
    result = slide_semilandmarks(X, ARCS, criterion=criterion)
    assert result.converged
    assert result.costs.sum() < result.initial_costs.sum()
    assert_array_equal(result.landmarks[:, [0, 8]], X[:, [0, 8]])
    assert_on_curves_and_apart(X, result.landmarks, ARCS)
    other = slide_semilandmarks(outlines[::-1], ARCS, criterion=criterion)
    assert FullProcrustes(X.shape[1:]).dist(result.aligned, other.aligned[::-1]).max() < 1e-7


@pytest.mark.parametrize("criterion", CRITERIA)
def test_an_independent_optimizer_finds_no_better_positions(criterion):
    X, curve = draw_outlines(np.random.default_rng(1), 5, 16), list(range(6))
    result = slide_semilandmarks(X, [curve], criterion=criterion)
    specimen = (X[0] - X[0].mean(axis=0)) / centroid_size(X[0])
    lengths = np.r_[0, np.linalg.norm(np.diff(specimen[curve], axis=0), axis=1).cumsum()]
    matrix = fit_thin_plate_spline(result.reference, result.reference).bending_matrix

    def compute_cost(positions):
        Y = specimen.copy()
        Y[1:5] = np.transpose([np.interp(positions, lengths / lengths[-1], x) for x in Y[curve].T])
        if criterion == "bending_energy":
            return np.trace(Y.T @ matrix @ Y)
        z, w = ((shape - shape.mean(axis=0)) @ [1, 1j] for shape in (Y, result.reference))
        return 1 - abs(np.vdot(z, w)) ** 2 / np.vdot(z, z).real / np.vdot(w, w).real

    positions = project_on_polyline(result.landmarks[0, 1:5], X[0, curve])[1]
    assert_allclose(compute_cost(positions), result.costs[0], rtol=1e-9)
    assert_allclose(compute_cost(lengths[1:-1] / lengths[-1]), result.initial_costs[0], rtol=1e-9)
    best = minimize(compute_cost, positions, method="Nelder-Mead", options={"fatol": 1e-12})
    assert result.costs[0] < 1.001 * best.fun


@pytest.mark.parametrize(("criterion", "max_ratio"), [(CRITERIA[0], 0.25), (CRITERIA[1], 0.1)])
def test_removes_variation_that_is_only_spacing(criterion, max_ratio):
    # Bending energy ignores the affine part of a shift along a rounded outline, so more remains.
    rng, k = np.random.default_rng(0), 48
    angles = (
        2 * np.pi * (np.arange(k) + rng.uniform(-0.4, 0.4, (8, k)) + rng.normal(size=(8, 1))) / k
    )
    radii = 1 + 0.3 * np.cos(2 * angles) + 0.15 * np.sin(3 * angles)
    X = radii[..., None] * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    result = slide_semilandmarks(X, [[k - 1, *range(k), 0]], criterion=criterion)
    space = FullProcrustes((k, 2))
    assert result.converged
    assert space.pairwise_dist(result.landmarks).max() < max_ratio * space.pairwise_dist(X).max()


def test_triples_in_any_order_and_direction_equal_chains():
    rng = np.random.default_rng(0)
    X = draw_outlines(rng, 5, 16)
    triples = [arc[i : i + 3][:: rng.choice([-1, 1])] for arc in ARCS for i in range(7)]
    result = slide_semilandmarks(X, rng.permutation(triples))
    assert_allclose(result.landmarks, slide_semilandmarks(X, ARCS).landmarks, atol=1e-8)


def test_a_curve_may_end_on_a_semilandmark_of_another():
    X, curves = draw_outlines(np.random.default_rng(0), 5, 16), [range(9), [4, 12, 13, 14]]
    slid = slide_semilandmarks(X, curves).landmarks
    assert_on_curves_and_apart(X, slid, curves[:1])
    assert project_on_polyline(slid[0, 12:14], X[0, curves[1]])[0].max() < 1e-12


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_fixed_reference_makes_specimens_independent(criterion):
    X = draw_outlines(np.random.default_rng(0), 6, 16)
    options = {"criterion": criterion, "reference": X[0]}
    together, alone = (slide_semilandmarks(Y, ARCS, **options).landmarks for Y in (X, X[3:4]))
    assert_allclose(together[3], alone[0], atol=1e-9)
    assert_allclose(together[0], X[0], atol=1e-9)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_identical_specimens_and_repeated_points(criterion):
    X = np.tile(draw_outlines(np.random.default_rng(0), 1, 16), (4, 1, 1)).astype(np.float32)
    result = slide_semilandmarks(X, ARCS, criterion=criterion)
    assert result.converged
    assert result.landmarks.dtype == np.float32
    assert_allclose(result.landmarks, X, atol=1e-6)
    X[0, [1, 4, 15]] = X[0, [0, 5, 0]]
    result = slide_semilandmarks(X, ARCS, criterion=criterion)
    assert result.converged
    assert np.linalg.norm(np.diff(result.landmarks[0], axis=0), axis=1).min() > 0.02


@pytest.mark.parametrize("criterion", CRITERIA)
def test_converges_on_diverse_trilobites(criterion):
    heads = load_trilobites()
    X = heads.curves[::10]
    result = slide_semilandmarks(X, heads.curve_links, criterion=criterion)
    assert result.converged
    assert_on_curves_and_apart(X, result.landmarks, heads.curve_links)


def test_reports_and_warns_of_no_convergence():
    X = draw_outlines(np.random.default_rng(0), 5, 16)
    with pytest.warns(RuntimeWarning, match="max_iter=1") as warnings:
        result = slide_semilandmarks(X, ARCS, max_iter=1)
    assert (result.n_iter, result.converged, warnings[0].filename) == (1, False, __file__)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"curves": [[14, 15, 16]]}, "contains 16.*Subtract 1"),
        ({"curves": [[0, 1]]}, "two ends"),
        ({"curves": [[0, 1, 2], [5, 1, 7]]}, r"curves\[1\] repeats"),
        ({"curves": [0, 1, 2]}, "list of lists"),
        ({"criterion": "energy"}, "criterion must be one of"),
        ({"reference": np.eye(2)}, "reference has shape"),
        ({"max_iter": 0}, "max_iter"),
    ],
)
def test_rejects_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        slide_semilandmarks(
            draw_outlines(np.random.default_rng(0), 3, 16), **{"curves": ARCS} | options
        )


def test_rejects_coincident_landmarks():
    X = draw_outlines(np.random.default_rng(0), 3, 16)
    X[1, :3] = X[1, 0]
    with pytest.raises(ValueError, match=r"no length in X\[1\]"):
        slide_semilandmarks(X, [[0, 1, 2]])
    X[:, 15] = X[:, 0]
    with pytest.raises(ValueError, match="Landmark 15 of the mean shape of X coincides"):
        slide_semilandmarks(X, ARCS)


def test_a_fixed_landmark_may_be_repeated():
    X = draw_outlines(np.random.default_rng(0), 5, 16)
    result = slide_semilandmarks(X[:, [*range(16), 0]], [range(9), range(8, 17)])
    assert_allclose(result.landmarks[:, :16], slide_semilandmarks(X, ARCS).landmarks, atol=2e-3)
