"""Measure the share of a clean sample that `detect_outliers` flags, and the errors it finds."""

import numpy as np

from geojax._core import backend
from geojax.geometry import Euclidean, KendallShape, SPDLogEuclidean, Sphere, Torus
from geojax.learning import detect_outliers
from studies import runner

SIZES = (20, 60, 200)


def draw_groups(rng, n, dimension, shares=(0.5, 0.3, 0.2), spreads=(1, 1, 1), noise="normal"):
    """Draw groups whose centres are several spreads apart in every coordinate."""
    labels = np.searchsorted(np.cumsum(shares), (np.arange(n) + 0.5) / n)
    errors = rng.normal(size=(n, dimension))
    if noise == "t":
        errors /= np.sqrt(rng.chisquare(8, (n, 1)) / 8)
    if noise == "decaying":
        errors /= np.arange(1, dimension + 1)
    centers = rng.normal(0, 6, (len(shares), dimension))
    return centers[labels] + errors * np.array(spreads)[labels, None]


def build_vector_case(dimension, **options):
    return lambda rng, n: (Euclidean(dimension), draw_groups(rng, n, dimension, **options))


def build_shape_case(k, d, **options):
    def draw(rng, n):
        offsets = 0.02 * draw_groups(rng, n, k * d, **options).reshape(n, k, d)
        return KendallShape((k, d)), rng.normal(size=(k, d)) + offsets

    return draw


def draw_directions(rng, n):
    vectors = draw_groups(rng, n, 3)
    return Sphere(3), vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def draw_covariances(rng, n):
    series = rng.normal(size=(n, 4, 12)) * rng.lognormal(size=(3, 4, 1))[np.arange(n) % 3]
    return SPDLogEuclidean(4), series @ series.mT


def draw_replicates(rng, n):
    space, X = build_shape_case(10, 2)(rng, n // 2)
    return space, np.repeat(X, 2, axis=0) + rng.normal(0, 0.002, (n, 10, 2))


def draw_collinear_shapes(rng, n):
    offsets = 0.02 * draw_groups(rng, n, 8).reshape(n, 4, 2) * [1, 0.2]
    return KendallShape((4, 2)), np.outer(range(4), [1, 0]) + offsets + rng.normal(
        0, 0.03, (n, 4, 2)
    )


CASES = {
    "1 number": build_vector_case(1),
    "2 numbers": build_vector_case(2),
    "5 numbers": build_vector_case(5),
    "50 numbers": build_vector_case(50),
    "5 numbers, spreads 1, 2 and 4": build_vector_case(5, spreads=(1, 2, 4)),
    "10 numbers, t with 8 df": build_vector_case(10, noise="t"),
    "Rounded numbers": lambda rng, n: (Euclidean(2), draw_groups(rng, n, 2).round()),
    "Directions": draw_directions,
    "12 landmarks in 2-D": build_shape_case(12, 2),
    "20 landmarks in 3-D, decaying variances": build_shape_case(20, 3, noise="decaying"),
    "Random triangles": lambda rng, n: (KendallShape((3, 2)), rng.normal(size=(n, 3, 2))),
    # The cases below were not used to choose the constants.
    "4×4 covariances": draw_covariances,
    "Angles": lambda rng, n: (Torus(2), 0.2 * draw_groups(rng, n, 2) % (2 * np.pi) - np.pi),
    "Shapes digitised twice": draw_replicates,
    "Shapes in 6 equal groups": build_shape_case(8, 2, shares=[1 / 6] * 6, spreads=[1] * 6),
    "Skewed numbers": lambda rng, n: (
        Euclidean(3),
        rng.gamma(2, size=(n, 3)) + 9 * (np.arange(n) % 2)[:, None],
    ),
    "Random pentagons": lambda rng, n: (KendallShape((5, 2)), rng.normal(size=(n, 5, 2))),
    "Nearly collinear shapes": draw_collinear_shapes,
}
ERRORS = {"Mirrored": None, "One landmark moved 8 SD": 8, "One landmark moved 12 SD": 12}


def measure_flag_rates(name, set_count):
    def measure_rate(n):
        indices = range(set_count * SIZES[-1] // n)  # equally many samples at each size
        samples = runner.draw_data_sets(f"{name} {n}", lambda rng: CASES[name](rng, n), indices)
        return float(np.mean([detect_outliers(*data).is_outlier for _, data in samples]))

    with backend.force_backend("numpy"):
        return [measure_rate(n) for n in SIZES]


def measure_detection_rates(name, set_count):
    """Corrupt 3 of 60 shapes; return the shares that are flagged and correctly diagnosed."""
    rows, outcomes = [0, 35, 59], []
    for _, rng in runner.draw_data_sets(name, lambda rng: rng, range(set_count * 4)):
        space, X = CASES["12 landmarks in 2-D"](rng, 60)
        landmarks = rng.integers(12, size=3)
        if ERRORS[name] is None:
            X[rows, :, 0] *= -1
        else:
            X[rows, landmarks, 0] += 0.02 * ERRORS[name]
        with backend.force_backend("numpy"):
            result = detect_outliers(space, X)
        is_named = result.worst_landmark[rows] == landmarks
        outcomes.append(
            [result.is_outlier[rows], is_named if ERRORS[name] else result.is_reflected[rows]]
        )
    return np.mean(outcomes, axis=(0, 2)).tolist()


def main():
    options = runner.build_parser(__doc__, 25).parse_args()
    columns = ["Clean data in groups", *(f"n = {n}" for n in SIZES)]
    runner.print_table(columns, measure_flag_rates, CASES, options)
    runner.print_table(["Error", "Flagged", "Diagnosed"], measure_detection_rates, ERRORS, options)


if __name__ == "__main__":
    main()
