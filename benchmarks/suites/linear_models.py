"""Each time covers the fit and a table of 999 resamples; the difference is in the pseudo-F.

The shapes have 50 planar landmarks, and the model is ``log(size) * group`` with three groups.
geojax starts from raw landmarks. The R peers start from aligned coordinates or from distances, in
a session that is already running, and are left out unless ``Rscript`` on PATH has their package.
With one factor, both sides start from a distance matrix.
"""

import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.case import Case

LANDMARK_COUNT = 50


def generate_shapes(n):
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, LANDMARK_COUNT, False)
    size, group = rng.lognormal(2, 0.3, n), rng.integers(0, 3, n)
    effects = np.c_[np.log(size), group == 1] @ rng.normal(0, 0.01, (2, 2 * LANDMARK_COUNT))
    noise = rng.normal(effects, 0.05).reshape(n, LANDMARK_COUNT, 2)
    return np.c_[np.cos(angles), np.sin(angles)] + noise, size, np.array(list("abc"))[group]


def generate_distances(n):
    from scipy.spatial.distance import pdist, squareform

    rng = np.random.default_rng(0)
    return squareform(pdist(rng.normal(size=(n, 10)))), rng.choice(list("abc"), n)


def prepare_anova(landmarks, size, group, distance_based=False):
    import formulaic  # noqa: F401

    from geojax.geometry import KendallShape
    from geojax.learning import fit_linear_model

    def run():
        M, data = KendallShape((LANDMARK_COUNT, 2)), {"size": size, "group": group}
        model = fit_linear_model(
            M, landmarks, "log(size) * group", data, distance_based=distance_based
        )
        return model.compute_anova(key=0, ss_type=1).statistics

    return run


def prepare_r_call(package, call, response, size, group):
    """Load the data into an R session, which then evaluates `call` once for each line it reads."""
    if not (executable := shutil.which("Rscript")):
        raise ModuleNotFoundError("Rscript is not on PATH.")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "data"
        np.c_[size, np.unique(group, return_inverse=True)[1], response].tofile(path)
        script = f"""
            library({package})
            values <- readBin(commandArgs(TRUE)[1], "double", {path.stat().st_size // 8})
            values <- matrix(values, {len(size)}, byrow = TRUE)
            size <- values[, 1]; group <- factor(values[, 2]); Y <- values[, -(1:2)]
            D <- if (nrow(Y) == ncol(Y)) as.dist(Y)
            input <- file("stdin", "r"); cat("ready\\n"); flush(stdout())
            while (length(readLines(input, 1))) {{
                cat(sprintf("%.17g", ({call})[1:3]), "\\n"); flush(stdout())
            }}
        """
        (source := Path(directory) / "peer.R").write_text(script, encoding="utf-8")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        session = subprocess.Popen([executable, source, path], **pipes)
        if session.stdout.readline() != "ready\n":
            raise ModuleNotFoundError(f"R cannot load {package}.")

    def run():
        print(file=session.stdin, flush=True)
        return np.array(session.stdout.readline().split(), float)

    return run


def prepare_procd_lm(landmarks, size, group):
    from geojax.geometry import align_landmarks

    call = "procD.lm(Y ~ log(size) * group, iter = 999, print.progress = FALSE)$aov.table$F"
    aligned = np.reshape(align_landmarks(landmarks), (len(size), -1))
    return prepare_r_call("geomorph", call, aligned, size, group)


def prepare_adonis2(landmarks, size, group):
    from geojax.geometry import KendallShape

    call = 'adonis2(D ~ log(size) * group, by = "terms", permutations = 999)$F'
    distances = KendallShape((LANDMARK_COUNT, 2)).pairwise_dist(landmarks)
    return prepare_r_call("vegan", call, distances, size, group)


def prepare_one_factor(distances, labels):
    from geojax.geometry import Precomputed
    from geojax.learning import compare_means

    return lambda: compare_means(Precomputed(), distances, labels, key=0).statistic


def prepare_permanova(distances, labels):
    from skbio import DistanceMatrix
    from skbio.stats.distance import permanova

    return lambda: permanova(DistanceMatrix(distances), labels, engine="numba")["test statistic"]


CASES = [
    Case(
        "Three terms, 1,000 shapes",
        functools.partial(generate_shapes, 1000),
        prepare_anova,
        {"procD.lm": prepare_procd_lm},
    ),
    Case(
        "Three terms, 1,000 shapes, distance-based",
        functools.partial(generate_shapes, 1000),
        functools.partial(prepare_anova, distance_based=True),
        {"adonis2": prepare_adonis2},
        repeat=False,
    ),
    *(
        Case(f"Three terms, {n:,} shapes", functools.partial(generate_shapes, n), prepare_anova)
        for n in (5000, 20_000)
    ),
    *(
        Case(
            f"One factor, {n:,} × {n:,} distances",
            functools.partial(generate_distances, n),
            prepare_one_factor,
            {"scikit-bio": prepare_permanova},
        )
        for n in (1000, 5000)
    ),
]
