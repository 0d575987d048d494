"""Screening many features from disk.

``python -m benchmarks.suites.scale 200000`` times that many voxels, a size for an accelerator.
"""

import functools
import sys
import tempfile
import time

import numpy as np

from benchmarks.case import Case

SAMPLE_COUNT = 200
LOOPED_FEATURE_COUNT = 8


def allocate_on_disk(shape, dtype):
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape)


def draw_tensors(voxel_count):
    rng = np.random.default_rng(0)
    tensors = allocate_on_disk((SAMPLE_COUNT, voxel_count, 3, 3), float)
    for image in tensors:
        roots = rng.normal(size=image.shape) / 5 + np.eye(3)
        image[:] = roots @ roots.mT + np.eye(3) / 10
    return tensors, rng.random(SAMPLE_COUNT) < 0.5, rng.uniform(55, 90, SAMPLE_COUNT)


def draw_genotypes(variant_count):
    rng = np.random.default_rng(0)
    counts = allocate_on_disk((SAMPLE_COUNT, variant_count), np.int8)
    counts[:] = rng.integers(3, size=counts.shape)
    shapes = rng.normal(size=(SAMPLE_COUNT, 12, 2)) / 10 + rng.normal(size=(12, 2))
    return counts, shapes, rng.uniform(55, 90, SAMPLE_COUNT)


def choose_spaces(features):
    from geojax.geometry import KendallShape, SPDLogEuclidean

    return (SPDLogEuclidean(3), None) if features.ndim == 4 else (None, KendallShape((12, 2)))


def prepare_screening(features, y, age):
    from geojax.learning import screen_features

    x_space, y_space = choose_spaces(features)

    def call():
        screen_features(features, y, age, key=0, feature_space=x_space, y_space=y_space)

    return call


def prepare_loop(features, y, age):
    from geojax.learning import conditional_independence_test

    x_space, y_space = choose_spaces(features)

    def call():
        for j in range(LOOPED_FEATURE_COUNT):
            conditional_independence_test(
                features[:, j], y, age, key=0, at=(), x_space=x_space, y_space=y_space
            )

    return call


def build_case(name, draw, feature_count):
    peer = "a loop of single tests"
    return Case(
        f"{feature_count:,} {name}, n = {SAMPLE_COUNT}",
        functools.partial(draw, feature_count),
        prepare_screening,
        {peer: prepare_loop},
        {peer: feature_count / LOOPED_FEATURE_COUNT},
    )


CASES = [
    build_case("voxels of 3 × 3 tensors", draw_tensors, 10_000),
    build_case("genotypes against shape", draw_genotypes, 10_000),
]

if __name__ == "__main__":
    screen = prepare_screening(*draw_tensors(int(sys.argv[1])))
    for label in ("first", "second", "third"):
        start = time.perf_counter()
        screen()
        print(f"{label} call: {time.perf_counter() - start:.2f} s", flush=True)
