"""Measure the rejection rate at level 0.05 of the permutation test of `fit_two_block_pls`."""

import numpy as np

from geojax._core import backend
from geojax.morphometrics import fit_two_block_pls
from studies import runner


def draw_vectors(rng, n=40, p=5, q=3, effect=0.0):
    X, Y = rng.normal(size=(n, p)), rng.normal(size=(n, q))
    return {"X": X, "Y": Y + effect * X[:, :1]}


def draw_heavy_tails(rng):
    return {"X": rng.standard_t(2, (30, 4)), "Y": rng.lognormal(size=(30, 2))}


def draw_shapes(rng):
    shapes = rng.normal(size=(8, 2)) + rng.normal(0, 0.05, (30, 8, 2))
    return {"X": shapes, "Y": rng.integers(3, size=30)}


def draw_clusters(rng, sizes=(4,) * 12, is_constant=False, effect=0.0):
    """Draw blocks with a random effect per cluster; `effect` links those of the two blocks."""
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    between = draw_vectors(rng, len(sizes), effect=effect)
    within = draw_vectors(rng, len(clusters))
    X = between["X"][clusters] + 0.5 * within["X"] * (not is_constant)
    return {"X": X, "Y": between["Y"][clusters] + 0.5 * within["Y"], "clusters": clusters}


def draw_strata(rng, effect=0.0):
    strata, data = rng.integers(4, size=48), draw_vectors(rng, 48, effect=effect)
    return {name: x + 3 * strata[:, None] for name, x in data.items()} | {"strata": strata}


def draw_clusters_in_strata(rng):
    data = draw_clusters(rng, rng.integers(2, 6, 16), is_constant=True)
    strata = data["clusters"] % 2
    return data | {name: data[name] + 3 * strata[:, None] for name in "XY"} | {"strata": strata}


CASES = {
    "Null: 5 and 3 columns, n = 40": draw_vectors,
    "Null: 60 and 4 columns, n = 15": lambda rng: draw_vectors(rng, 15, 60, 4),
    "Null: heavy tails": draw_heavy_tails,
    "Null: shapes and a count": draw_shapes,
    "Null: 12 clusters of 4": draw_clusters,
    "Null: 20 clusters of 1 to 5": lambda rng: draw_clusters(rng, rng.integers(1, 6, 20)),
    "Null: 4 strata with different means": draw_strata,
    "Null: X constant in clusters, in 2 strata": draw_clusters_in_strata,
    "Power: 5 and 3 columns, n = 40": lambda rng: draw_vectors(rng, effect=0.5),
    "Power: 4 strata": lambda rng: draw_strata(rng, 0.5),
    "Power: 20 clusters of 1 to 5": lambda rng: draw_clusters(
        rng, rng.integers(1, 6, 20), effect=1
    ),
}


def measure_rejection_rate(name, set_count):
    samples = runner.draw_data_sets(name, CASES[name], range(set_count))
    with backend.force_backend("numpy"):
        pvalues = [
            fit_two_block_pls(**data, key=key, n_resamples=99).pvalue for key, data in samples
        ]
    return [float(np.mean(np.array(pvalues) <= 0.05))]


def main():
    options = runner.build_parser(__doc__, 1000).parse_args()
    runner.print_table(["Case", "Rejection rate"], measure_rejection_rate, CASES, options)


if __name__ == "__main__":
    main()
