"""Type I error and power of `independence_test` at level 0.05, with 99 resamples."""

from unittest import mock

import numpy as np

from geojax._core import backend
from geojax.geometry import Sphere
from geojax.learning import _calibration as calibration
from geojax.learning import independence_test
from geojax.learning._resampling import blocks
from studies import runner


def make_rows(n, effect=0.0, columns=1, noise="normal"):
    def draw(rng):
        x, y = getattr(rng, noise)(size=(2, n, columns))
        return {"x": x, "y": y + effect * x}

    return draw


def make_quadratic(n, effect, columns=1):
    def draw(rng):
        x, y = rng.normal(size=(2, n, columns))
        return {"x": x, "y": y + effect * x**2}

    return draw


def make_strata(count, size, effect=0.0):
    def draw(rng):
        strata = np.repeat(np.arange(count), size)
        shared = 2 * rng.normal(size=count)[strata]
        x, y = rng.normal(size=(2, len(strata)))
        return {"x": shared + x, "y": shared + y + effect * x, "strata": strata}

    return draw


def make_clusters(count, kind, effect=0.0, share=0.5, columns=1, sites=None):
    """Draw clusters of 1 to 8 rows. In "sizes", labelled clusters are four times as large."""

    def draw(rng):
        labels = rng.permutation(count) < share * count
        sizes = np.where(labels, 8, 2) if kind == "sizes" else rng.integers(1, 9, count)
        clusters = np.repeat(np.arange(count), sizes)
        x, y = rng.normal(size=(2, count, columns))[:, clusters]
        x, y = (v + rng.normal(size=v.shape) for v in (x, y))
        if kind in ("between", "sizes"):
            x = labels[clusters, None] * 1.0
        elif kind == "within":
            x = np.arange(len(y))[:, None] % 2 * 1.0
        data = {"x": x, "y": y + effect * x, "clusters": clusters}
        if sites:
            data |= {"y": data["y"] + clusters[:, None] % sites, "strata": clusters % sites}
        return data

    return draw


def draw_axes(rng):
    u = rng.normal(size=(200, 3))
    u /= np.linalg.norm(u, axis=1, keepdims=True)
    return {"x": u, "y": abs(u[:, 2]), "x_space": Sphere(3)}


def draw_rare_labels(rng):
    return {"x": rng.lognormal(size=5000), "y": rng.permutation(5000) < 10}


NULL_CASES = {
    "n = 30": make_rows(30),
    "n = 151, log-normal": make_rows(151, noise="lognormal"),
    "n = 5,000": make_rows(5000),
    "n = 5,000, 10 cases": draw_rare_labels,
    "n = 50,000, log-normal": make_rows(50_000, noise="lognormal"),
    "4 strata of 25": make_strata(4, 25),
    "30 matched pairs": make_strata(30, 2),
    "8 clusters, a label of each": make_clusters(8, "between"),
    "20 clusters, a label of each, 10 columns": make_clusters(20, "between", columns=10),
    "40 clusters in 4 strata, a label of each": make_clusters(40, "between", sites=4),
    "40 clusters, the 10 labelled are larger": make_clusters(40, "sizes", share=0.25),
    "40 clusters, the 30 labelled are larger": make_clusters(40, "sizes", share=0.75),
    "16 clusters, the 4 labelled are larger": make_clusters(16, "sizes", share=0.25),
    "16 clusters, the 12 labelled are larger": make_clusters(16, "sizes", share=0.75),
    "600 clusters, a label of each": make_clusters(600, "between"),
    "10 clusters, treatment within": make_clusters(10, "within"),
    "10 clusters, both vary": make_clusters(10, "both"),
    "30 clusters, both vary, 5 columns": make_clusters(30, "both", columns=5),
}
POWER_CASES = {
    "power: direction and |u₃|": draw_axes,
    "power: 20 clusters, treatment within": make_clusters(20, "within", 0.7),
    "power: 40 clusters, a label of each": make_clusters(40, "between", 1.0),
    "power: 30 matched pairs": make_strata(30, 2, 0.5),
}
# Each is run by the default method and by the one that it stands in for, on the same data.
BLOCK_CASES = {"blocks: n = 96, linear": make_rows(96, 0.27)}
LOW_RANK_CASES = {
    "features: n = 2,000, linear": make_rows(2000, 0.055),
    "features: n = 2,000, quadratic, 3 columns": make_quadratic(2000, 0.07, 3),
}
CASES = NULL_CASES | POWER_CASES | BLOCK_CASES | LOW_RANK_CASES


def compute_rejection_rate(name, n_sets):
    with backend.force_backend("numpy"):
        data_sets = runner.draw_data_sets(name, CASES[name], range(n_sets))
        tests = (independence_test(**data, key=key, n_resamples=99) for key, data in data_sets)
        return float(np.mean([test.pvalue <= 0.05 for test in tests]))


def compute_row(name, n_sets):
    # The tail count does not affect `pvalue`, and would take most of the time.
    with mock.patch.object(calibration, "MAX_UNCOUNTED_PVALUE", np.inf):
        rate, reference = compute_rejection_rate(name, n_sets), ""
        if name in BLOCK_CASES:
            with mock.patch.object(blocks, "MAX_BLOCK_RESAMPLES", 0):
                reference = compute_rejection_rate(name, n_sets)
        elif name in LOW_RANK_CASES:
            with mock.patch.object(calibration, "MAX_DENSE_TEST_SIZE", 0):
                rate, reference = compute_rejection_rate(name, n_sets), rate
    return n_sets, rate, reference


if __name__ == "__main__":
    options = runner.build_parser(__doc__, 1000).parse_args()
    runner.print_table(["Case", "Data sets", "Rejected", "Reference"], compute_row, CASES, options)
