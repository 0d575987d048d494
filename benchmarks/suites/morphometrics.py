"""Sliding of 200 outlines of 100 points, 96 of them semilandmarks, by bending energy.

ktch is timed on 20 of the outlines for nine passes, and its cost is linear in their number. The
two libraries' passes differ, so their results are not compared. The row "to convergence" is the
default of geojax, against the same nine passes of ktch.
"""

import numpy as np

from benchmarks.case import Case

PASS_COUNT = 9
SLIDERS = np.array([[i - 1, i, (i + 1) % 100] for i in range(100) if i % 25])


def draw_outlines():
    rng = np.random.default_rng(0)
    offsets = rng.uniform(-0.3, 0.3, (200, 100)) * (np.arange(100) % 25 > 0)
    angles = 2 * np.pi * (np.arange(100) + offsets) / 100
    a, b, c = rng.normal(0, 0.03, (3, 200, 1))
    radii = 1 + (0.2 + a) * np.cos(2 * angles) + (0.1 + b) * np.sin(3 * angles) + c * np.sin(angles)
    outlines = radii[..., None] * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    return (outlines + rng.normal(0, 0.002, outlines.shape),)


def build_sliding(**options):
    def prepare(X):
        from geojax.morphometrics import slide_semilandmarks

        def run():
            slide_semilandmarks(X, SLIDERS, **options)

        return run

    return prepare


def prepare_ktch(X):
    from ktch.landmark import GeneralizedProcrustesAnalysis

    analysis = GeneralizedProcrustesAnalysis(curves=SLIDERS, tol=0, max_iter=PASS_COUNT)

    def run():
        analysis.fit_transform(X[:20].reshape(20, -1))

    return run


CASES = [
    Case(name, draw_outlines, build_sliding(**options), {"ktch": prepare_ktch}, {"ktch": 10})
    for name, options in {
        "Sliding, nine passes along tangents": {"return_to_curves": False, "max_iter": PASS_COUNT},
        "Sliding on the curves, to convergence": {},
    }.items()
]
