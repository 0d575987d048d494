import numpy as np
import pytest
from matplotlib.collections import LineCollection
from matplotlib.quiver import Quiver
from numpy.testing import assert_allclose
from scipy.interpolate import RBFInterpolator

from geojax import plot
from geojax.geometry import Euclidean, KendallShape, align_landmarks
from geojax.learning import fit_linear_model, principal_geodesic_analysis
from tests.morphometrics.data import apply_similarities, draw_outlines

PLOTS = [plot.deformation_grid, plot.displacement_arrows]
OUTLINES = draw_outlines(np.random.default_rng(0), 12, 8, jitter=0.05)


def get_texts(ax):
    return [text.get_text() for text in ax.texts]


def get_grids(ax):
    return [np.concatenate(c.get_segments()) for c in ax.collections if type(c) is LineCollection]


def get_arrows(ax):
    return [np.column_stack([c.U, c.V]) for c in ax.collections if isinstance(c, Quiver)]


def test_grid_is_the_magnified_spline_of_a_square_grid():
    source, target = np.asarray(align_landmarks(OUTLINES[:2], OUTLINES[0]))
    moved = apply_similarities(np.random.default_rng(0), target[None])[0]
    (square,) = get_grids(plot.deformation_grid(source, source, cell_count=10))
    ax = plot.deformation_grid(source, moved, cell_count=10, magnification=3)
    expected = RBFInterpolator(source, source + 3 * (target - source))(square)
    assert_allclose(get_grids(ax)[0], expected, atol=1e-10)
    assert "Differences magnified ×3" in get_texts(ax)


def test_arrows_are_magnified_and_rotated():
    source, target = np.asarray(align_landmarks(OUTLINES[:2], OUTLINES[0]))
    ax = plot.displacement_arrows(source, target, magnification=2, rotation=90, numbers=True)
    assert_allclose(get_arrows(ax)[0] @ [1, 1j], 2j * (target - source) @ [1, 1j], atol=1e-12)
    assert set("01234567") <= set(get_texts(ax))


def test_automatic_magnification_does_not_fold_the_grid():
    source = np.vstack([OUTLINES[0], [[0, 0], [0.02, 0]]])
    target = source.copy()
    target[-1, 0] -= 0.002
    arrows, grid = (get_texts(draw(source, target))[-1] for draw in PLOTS[::-1])
    assert float(arrows.split("×")[1]) >= 100
    assert 1 < float(grid.split("×")[1]) <= 20


@pytest.mark.parametrize("draw", PLOTS)
@pytest.mark.parametrize("dimension", [2, 3])
def test_panels_along_a_component_are_labelled_and_inside_the_axes(draw, dimension):
    X = draw_outlines(np.random.default_rng(0), 12, 8, dimension)
    pga = principal_geodesic_analysis(KendallShape((8, dimension)), X)
    view = (20, 30) if dimension == 3 else None
    ax = draw(pga, component=1, deviations=[-1, 0, 1], view=view, links=[range(8)])
    ax.figure.canvas.draw()
    assert get_texts(ax)[:3] == ["\N{MINUS SIGN}1 SD", "Mean", "+1 SD"]
    assert ax.get_title("left").startswith("PG 2")
    assert len(get_grids(ax) + get_arrows(ax)) == 3
    points = np.concatenate([line.get_xydata() for line in ax.lines] + get_grids(ax))
    points = points[np.isfinite(points).all(axis=1)]
    assert ((points >= ax.viewLim.min) & (points <= ax.viewLim.max)).all()


@pytest.mark.parametrize("draw", PLOTS)
def test_rejects_bad_arguments(draw):
    pga = principal_geodesic_analysis(KendallShape((8, 2)), OUTLINES)
    flat = principal_geodesic_analysis(Euclidean(16), OUTLINES.reshape(12, 16))
    for arguments, options, error, message in [
        ([OUTLINES[0]], {}, TypeError, "two shapes"),
        ([OUTLINES, OUTLINES], {}, ValueError, "pass its mean"),
        ([OUTLINES[0], OUTLINES[1, :5]], {}, ValueError, "target has shape"),
        (OUTLINES[:2], {"term": "sex"}, TypeError, "fit_linear_model"),
        ([pga, 1], {}, TypeError, "pass component="),
        ([pga], {"component": 2}, ValueError, "0 to 1"),
        ([pga], {"deviations": range(99)}, ValueError, "99 shapes"),
        ([flat], {}, ValueError, "KendallShape"),
    ]:
        with pytest.raises(error, match=message):
            draw(*arguments, **options)


def test_a_model_term_gives_one_panel_per_level():
    labels = np.array(["$a$", "b"])[np.arange(12) % 2]
    X = np.asarray(align_landmarks(OUTLINES[:2], OUTLINES[0]))[np.arange(12) % 2]
    model = fit_linear_model(KendallShape((8, 2)), X, "group", {"group": labels})
    ax = plot.displacement_arrows(model, term="group", magnification=1)
    assert get_texts(ax)[:2] == [r"\$a\$", "b"]
    assert_allclose(get_arrows(ax), X[:2] - model.mean, atol=1e-9)
    unbalanced = fit_linear_model(model.space, X[1:], "group", {"group": labels[1:]})
    first, second = get_arrows(plot.displacement_arrows(unbalanced, term="group", magnification=1))
    assert_allclose(np.linalg.norm(first), np.linalg.norm(second))
    assert len(get_grids(plot.deformation_grid(model, term="group"))) == 2
    with pytest.raises(TypeError, match="one of 'group'"):
        plot.deformation_grid(model)


def test_coincident_landmarks_share_their_mean_displacement():
    source, target = OUTLINES[:2, [*range(8), 0]]
    apart = target.copy()
    apart[[0, 8], 0] += [1e-3, -1e-3]
    grids = [get_grids(plot.deformation_grid(source, x, magnification=1)) for x in (target, apart)]
    assert_allclose(*grids, atol=1e-6)
