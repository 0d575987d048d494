"""Measure the type I error and the power of the linear-model and group tests, at level 0.05.

Each row gives the rejection rate of every term of its formula, or of its comparison. The last
column is that of classical PERMANOVA, which permutes rows, for the first term tested alone.
"""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from geojax._core import backend
from geojax.geometry import Euclidean, KendallShape, SPDLogEuclidean, Sphere
from geojax.learning import (
    compare_dispersions,
    compare_distributions,
    compare_means,
    fit_linear_model,
)
from studies import runner

LEVEL = 0.05
N_RESAMPLES = 199
ANGLES = np.linspace(0, 2 * np.pi, 8, endpoint=False)
OCTAGON = KendallShape((8, 2)).project(np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]))
SPACES = {
    "numbers": (Euclidean(1), np.zeros(1)),
    "directions": (Sphere(3), np.eye(3)[0]),
    "S¹⁹": (Sphere(20), np.eye(20)[0]),
    "shapes": (KendallShape((8, 2)), OCTAGON),
    "3×3 SPD": (SPDLogEuclidean(3), np.eye(3)),
    "5 numbers": (Euclidean(5), np.zeros(5)),
    "100 numbers": (Euclidean(100), np.zeros(100)),
}


@dataclasses.dataclass(frozen=True)
class Case:
    """Groups `g` of independent units, with a covariate `x` and a second factor `visit`.

    A unit has `repeats` rows, or a random number up to 6 if that is 0, and they share a random
    effect. `spreads` are root mean square distances, and effects are in units of the last spread.
    """

    space: str
    sizes: tuple[int, ...]
    spreads: tuple[float, ...]
    test: str | Callable = "g * x"
    repeats: int = 1
    option: str = "clusters"
    noise: str = "normal"
    shift: float = 0.0
    slope: float = 0.0
    ss_type: int = 2
    distance_based: bool = False


def draw_data(case, rng):
    M, base = SPACES[case.space]
    count = sum(case.sizes)
    repeats = np.full(count, case.repeats) if case.repeats else rng.integers(1, 7, count)
    unit = np.arange(count).repeat(repeats)
    n, g = len(unit), np.arange(len(case.sizes)).repeat(case.sizes)[unit]
    visit = (np.arange(n) - np.searchsorted(unit, unit)) % 2
    x = rng.normal(size=n) + 0.5 * (g == 0)
    if case.noise == "skewed":
        noise = rng.gamma(2, 0.5**0.5, (n, M.dim)) - 2**0.5
    else:
        noise = rng.normal(size=(n, M.dim))
    if case.noise == "heavy-tailed":
        noise *= rng.chisquare(4, (n, 1)) ** -0.5 * 2**0.5
    if case.noise == "fanning":
        noise *= np.exp(0.5 * x[:, None]) / 1.3
    if case.repeats != 1:
        noise = 0.6 * noise + 0.8 * rng.normal(size=(count, M.dim))[unit]
    axes = np.arange(1, M.dim + 1) ** (0.0 if case.space in ("S¹⁹", "100 numbers") else -0.5)
    coordinates = noise * axes / np.linalg.norm(axes) * np.array(case.spreads)[g, None]
    coordinates[:, 0] += case.spreads[-1] * (case.shift * (g == 0) + case.slope * x)
    points = M.exp(base, M.from_coordinates(base, coordinates))
    return points, {"g": g.astype(str), "x": x, "visit": visit.astype(bool), "unit": unit}


def compute_pvalues(case, key, points, data):
    M = SPACES[case.space][0]
    options = {} if case.repeats == 1 else {case.option: data["unit"]}
    options |= {"distance_based": True} if case.distance_based else {}
    resampling = {"key": key, "n_resamples": N_RESAMPLES}
    if callable(case.test):
        labels = data["g" if len(case.sizes) > 1 else "visit"]
        return {"": case.test(M, points, labels, **resampling, **options).pvalue}
    if case.test == "pairs":
        model = fit_linear_model(M, points, "g + x", data, **options)
        return {"any pair": model.compare_pairs("g", **resampling).pvalues.min()}
    model = fit_linear_model(M, points, case.test, data, **options)
    table = model.compute_anova(ss_type=case.ss_type, **resampling)
    return dict(zip(table.terms, table.pvalues, strict=True))


def compute_permanova_pvalue(case, key, points, data):
    M, base = SPACES[case.space]
    coordinates = M.log_coordinates(base, points)
    indicators = data["g"][:, None] == np.unique(data["g"])
    orders = np.random.default_rng(key).permuted(
        np.tile(np.arange(len(points)), (N_RESAMPLES + 1, 1)), axis=1
    )
    orders[0] = np.arange(len(points))
    sums = (indicators / indicators.sum(axis=0) ** 0.5)[orders].mT @ coordinates
    statistics = np.sum(sums**2, axis=(1, 2))
    return np.mean(statistics >= statistics[0])


UNEQUAL = (10, 20, 40), (0.15, 0.1, 0.05)
EQUAL_SPREADS = (0.1, 0.1, 0.1)
CASES = {
    "balanced": Case("shapes", (15, 15, 15), EQUAL_SPREADS),
    "unbalanced, type III": Case("directions", (8, 16, 40), EQUAL_SPREADS, ss_type=3),
    "small group wider": Case("shapes", *UNEQUAL),
    "small group wider, type I": Case("3×3 SPD", *UNEQUAL, ss_type=1),
    "small group wider, from distances": Case("directions", *UNEQUAL, distance_based=True),
    "small group wider, real slope": Case("100 numbers", *UNEQUAL, "g + x", slope=1),
    "large group wider": Case("5 numbers", (10, 40), (1, 3), "g + x"),
    "spread grows with x": Case("5 numbers", (25, 25), (1, 1), "g + x", noise="fanning"),
    "heavy tails": Case("5 numbers", (10, 30), (2, 1), "g + x", noise="heavy-tailed"),
    "clusters of 4": Case("directions", (10, 10), (0.1, 0.1), "g * visit", repeats=4),
    "clusters of 1 to 6, unequal spread": Case("5 numbers", (8, 16), (2, 1), "g + x", repeats=0),
    "strata of 2": Case("5 numbers", (12,), (1,), "visit + x", repeats=2, option="strata"),
    "pairs of 4 groups": Case("5 numbers", (6, 10, 20, 30), (3, 2, 1, 1), "pairs"),
    "means, 4 wide samples": Case("5 numbers", (4, 30), (4, 1), compare_means),
    "means, 4 wide clusters": Case("5 numbers", (4, 8), (2, 1), compare_means, repeats=3),
    "means, skewed": Case("numbers", (10, 40), (2, 1), compare_means, noise="skewed"),
    "means, strong curvature": Case("S¹⁹", (30, 30), (0.8, 0.2), compare_means),
    "means, curvature, from distances": Case(
        "directions", (20, 40), (0.6, 0.2), compare_means, distance_based=True
    ),
    "dispersions, means differ": Case(
        "directions", (10, 40), (0.2, 0.2), compare_dispersions, shift=3
    ),
    "dispersions, small group": Case("100 numbers", (5, 30), (1, 1), compare_dispersions),
    "dispersions, skewed": Case("numbers", (15, 40), (1, 1), compare_dispersions, noise="skewed"),
    "dispersions, skewed vectors": Case(
        "5 numbers", (12, 36), (1, 1), compare_dispersions, noise="skewed"
    ),
    "dispersions, heavy tails": Case(
        "5 numbers", (12, 36), (1, 1), compare_dispersions, noise="heavy-tailed"
    ),
    "dispersions, clusters": Case("5 numbers", (8, 16), (1, 1), compare_dispersions, repeats=0),
    "dispersions, paired": Case("5 numbers", (15,), (1,), compare_dispersions, 2, "strata"),
    "distributions": Case("directions", (8, 30), (0.3, 0.3), compare_distributions),
    "distributions, clusters": Case("5 numbers", (8, 16), (1, 1), compare_distributions, repeats=0),
    "power, balanced": Case("5 numbers", (20, 20), (1, 1), compare_means, shift=0.6),
    "power, unbalanced": Case("5 numbers", (8, 40), (1, 1), compare_means, shift=0.7),
    "power, large group wider": Case("5 numbers", (10, 40), (1, 3), compare_means, shift=0.4),
}


def compute_row(name, set_count):
    case, rejections, classical = CASES[name], [], []
    has_classical = len(case.sizes) > 1 and case.test not in (
        "pairs",
        compare_dispersions,
        compare_distributions,
    )
    with backend.force_backend("numpy"):
        draw = functools.partial(draw_data, case)
        for key, (points, data) in runner.draw_data_sets(name, draw, range(set_count)):
            pvalues = compute_pvalues(case, key, points, data)
            rejections.append([pvalue <= LEVEL for pvalue in pvalues.values()])
            if has_classical and not case.slope:
                classical.append(compute_permanova_pvalue(case, key, points, data) <= LEVEL)
    rates = zip(pvalues, np.mean(rejections, axis=0), strict=True)
    return [
        case.space,
        ", ".join(map(str, case.sizes)),
        ", ".join(f"{spread / min(case.spreads):.2g}" for spread in case.spreads),
        ", ".join(f"{term} {rate:.3f}".strip() for term, rate in rates),
        float(np.mean(classical)) if classical else "",
    ]


def main():
    options = runner.build_parser(__doc__, 1000).parse_args()
    columns = ["Design", "Data", "Sizes", "Spreads", "Rejection rate", "PERMANOVA"]
    runner.print_table(columns, compute_row, CASES, options)


if __name__ == "__main__":
    main()
