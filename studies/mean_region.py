"""Measure how often `mean_confidence_region` holds the population's mean."""

import argparse
import re

import numpy as np
import scipy.special
import scipy.stats

from geojax.geometry import Euclidean, KendallShape, SPDAffineInvariant, Sphere, Torus
from geojax.learning import mean_confidence_region

SIZES = (10, 50)
POLE = np.array([0.0, 0, 1])


def draw_skewed_numbers(rng, n):
    return Euclidean(1), [1.0], rng.exponential(size=n)


def draw_many_numbers(rng, n):
    return Euclidean(200), np.zeros(200), rng.normal(size=(n, 200)) / np.arange(1, 201) ** 0.5


def draw_round_directions(rng, n):
    return Sphere(3), POLE, scipy.stats.vonmises_fisher(POLE, 20).rvs(n, rng)


def draw_elongated_directions(rng, n):
    return Sphere(3), POLE, Sphere(3).exp(POLE, rng.normal(size=(n, 3)) * [0.4, 0.08, 0])


def draw_covariances(rng, n):
    # By symmetry the mean is a multiple of the identity, with the mean log determinant.
    scale = 2 * np.exp(scipy.special.digamma((8 - np.arange(3)) / 2).mean())
    return SPDAffineInvariant(3), scale * np.eye(3), scipy.stats.wishart(8, np.eye(3)).rvs(n, rng)


def draw_shapes(rng, n):
    # Isotropic noise in the plane leaves the mean shape that of the template.
    template = np.column_stack([np.cos(np.arange(6)), np.sin(np.arange(6))])
    return KendallShape((6, 2)), template, template + rng.normal(0, 0.15, (n, 6, 2))


CASES = {
    "Directions, von Mises-Fisher, κ = 20": draw_round_directions,
    "Directions, five times as long as wide": draw_elongated_directions,
    "3×3 Wishart matrices, affine-invariant": draw_covariances,
    "Shapes of 6 landmarks": draw_shapes,
    "Exponential numbers": draw_skewed_numbers,
    "200 normal numbers of unequal variance": draw_many_numbers,
}


def draw_clustered_numbers(rng, n):
    clusters = np.repeat(np.arange(n), 1 + np.arange(n) % 9)
    X = rng.normal(size=n)[clusters] + rng.normal(0, 0.5, len(clusters))
    return Euclidean(1), [0.0], X, {"clusters": clusters}


def draw_stratified_vectors(rng, n):
    strata = np.arange(n) % 3
    X = 5.0 * strata[:, None] + rng.normal(size=(n, 3)) * (1 + strata[:, None])
    return Euclidean(3), np.full(3, 5 * strata.mean()), X, {"strata": strata}


def draw_clustered_directions(rng, n):
    clusters = np.repeat(np.arange(n), 1 + np.arange(n) % 3)
    vectors = rng.normal(0, 0.1, (n, 3))[clusters] + rng.normal(0, 0.05, (len(clusters), 3))
    return Sphere(3), POLE, Sphere(3).exp(POLE, vectors), {"clusters": clusters}


def draw_clusters_within_strata(rng, n):
    clusters = np.repeat(np.arange(n), 2 + np.arange(n) % 5)
    strata = clusters % 2
    X = (rng.standard_t(5, (n, 2)))[clusters] + 4 * strata[:, None]
    X += rng.normal(size=X.shape)
    return Euclidean(2), np.full(2, 4 * strata.mean()), X, {"clusters": clusters, "strata": strata}


def draw_diffuse_angles(rng, n):
    return Torus(1), [0.0], rng.vonmises(0, 0.5, n)


def draw_bimodal_angles(rng, n):
    return Torus(1), [0.0], Torus(1).project(rng.normal(rng.choice([-1.1, 1.1], n), 0.7)[:, None])


CASES |= {
    "Angles, von Mises, κ = 0.5": draw_diffuse_angles,
    "Numbers, n clusters of 1 to 9": draw_clustered_numbers,
    "Vectors, 3 strata": draw_stratified_vectors,
    # These were written after the method was fixed.
    "New: directions, n clusters of 1 to 3": draw_clustered_directions,
    "New: angles, two modes": draw_bimodal_angles,
    "New: vectors, n clusters in 2 strata": draw_clusters_within_strata,
}


def estimate_coverage(draw, n, set_count, n_resamples):
    rng, covered_count = np.random.default_rng(n), 0
    for key in range(set_count):
        M, truth, X, *labels = draw(rng, n)
        region = mean_confidence_region(M, X, key=key, n_resamples=n_resamples, **dict(*labels))
        covered_count += region.contains(truth).sum()
    return covered_count / set_count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=1000, help="data sets for each case")
    parser.add_argument("--resamples", type=int, default=199)
    parser.add_argument("--only", default="", help="a regular expression on the cases' names")
    options = parser.parse_args()
    print(f"| Data | {' | '.join(f'n = {n}' for n in SIZES)} |\n|---|{'--:|' * len(SIZES)}")
    for name, draw in CASES.items():
        if re.search(options.only, name):
            rates = (estimate_coverage(draw, n, options.sets, options.resamples) for n in SIZES)
            print(f"| {name} | {' | '.join(f'{rate:.3f}' for rate in rates)} |", flush=True)


if __name__ == "__main__":
    main()
