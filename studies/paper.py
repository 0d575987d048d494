"""Figures 1 and 2 of Pan et al. (2017), with the published local bootstrap and with the default."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from geojax.datasets import simulate
from geojax.geometry import Sphere
from geojax.learning import change_points, conditional_independence_test, local_correlation_band
from studies import runner

SIZE_COLORS = {300: "C0", 400: "C1"}
METHOD_STYLES = {"bootstrap": "--", "residual": "-"}
RESAMPLE_COUNT = 200
BAND_COUNT = 10  # the bands drawn are the mean of the first few replications'
CURVE_DIRECTORY = Path("build/paper")
SPANS = {"I.4": 2.4, "II.1": 0.8, "II.2": 0.9, "II.3": 0.8, "II.4": 4.5}


def build_grid(name):
    return (
        np.linspace(-SPANS[name], SPANS[name], 24) if name in SPANS else np.linspace(0.72, 2.42, 24)
    )


def run_case(case, n_sets):
    name, n = case.split(", n = ")
    sphere = Sphere(10 if name.startswith("II") else 3)
    shared = {
        "x_space": sphere,
        "y_space": sphere,
        "at": build_grid(name),
        "n_resamples": RESAMPLE_COUNT,
    }
    tests, bands = {method: [] for method in METHOD_STYLES}, []
    for index in range(n_sets):
        data = simulate(name, int(n), key=index)
        shared["key"] = n_sets + index
        for method in METHOD_STYLES:
            tests[method].append(conditional_independence_test(*data, method=method, **shared))
        if index < BAND_COUNT:
            band = local_correlation_band(*data, method="quantile", **shared)
            bands.append(np.sqrt([band.estimate, band.lower, band.upper]))
    local = {m: np.mean([t.local_pvalues <= 0.05 for t in tests[m]], axis=0) for m in METHOD_STYLES}
    np.savez(CURVE_DIRECTORY / f"{name}-{n}.npz", band=np.mean(bands, axis=0), **local)
    cells = [np.mean([test.pvalue <= 0.05 for test in tests[m]]) for m in METHOD_STYLES]
    if not name.endswith("4"):
        return [*cells, "", ""]
    changes = [change_points(test)[0] for test in tests["bootstrap"]]
    return [*cells, np.mean(changes), np.std(changes)]


def draw_figure(family, path):
    fig, axes = plt.subplots(
        2, 4, figsize=(12, 5.4), sharex="col", sharey="row", layout="constrained"
    )
    for number, (top, bottom) in enumerate(axes.T, 1):
        name = f"{family}.{number}"
        for n, color in SIZE_COLORS.items():
            curves = np.load(CURVE_DIRECTORY / f"{name}-{n}.npz")
            top.plot(build_grid(name), curves["band"][0], color=color, label=f"n = {n}")
            top.fill_between(
                build_grid(name), *curves["band"][1:], color=color, alpha=0.2, linewidth=0
            )
            for method, style in METHOD_STYLES.items():
                bottom.plot(
                    build_grid(name), curves[method], style, color=color, label=f"{method}, {n}"
                )
        top.set(title=name, ylim=(0, 1.03))
        bottom.axhline(0.05, color="0.5", linewidth=0.8, linestyle=":")
        bottom.set(xlabel="z")
    for ax, label in zip(axes[:, 0], ["Plug-in correlation", "Local rejection rate"], strict=True):
        ax.set_ylabel(label)
        ax.legend(frameon=False, loc="upper left")
    fig.savefig(path, dpi=110)


if __name__ == "__main__":
    options = runner.build_parser(__doc__, 200).parse_args()
    CURVE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    names = [f"{f}.{i}, n = {n}" for f in ("I", "II") for i in range(1, 5) for n in SIZE_COLORS]
    columns = ["Simulation", "Bootstrap", "Default", "Change point", "Its standard deviation"]
    runner.print_table(columns, run_case, names, options)
    for number, family in enumerate(("I", "II"), 1):
        draw_figure(family, f"docs/_static/paper-figure-{number}.png")
