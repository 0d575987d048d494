"""Large jobs on a GPU, in JAX's 64-bit mode so that results stay on the device."""

import numpy as np

from benchmarks.case import Case
from benchmarks.suites._geometry_cases import draw_sample


def enable_float64():
    import jax

    jax.config.update("jax_enable_x64", True)


def build_pairwise_case(space_name, n, d):
    def prepare_call(X):
        from geojax import geometry

        enable_float64()
        return lambda: getattr(geometry, space_name)(d).pairwise_dist(X)[0]

    name = f"{space_name} pairwise, {n:,} of {d}×{d}"
    return Case(name, lambda: (draw_sample("riemann", n, d),), prepare_call)


def draw_tensor_image(n=200, voxel_count=200_000):
    rng = np.random.default_rng(0)
    tensors = draw_sample("riemann", 100_000, 3)
    return tensors[rng.integers(len(tensors), size=(n, voxel_count))], *rng.normal(size=(2, n))


def prepare_screening(image, y, age):
    from geojax.geometry import SPDLogEuclidean
    from geojax.learning import screen_features

    enable_float64()
    return lambda: screen_features(image, y, age, feature_space=SPDLogEuclidean(3), key=0).pvalues


def draw_cohort(n=1_000_000):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(n, 4))
    return *(z.mean(axis=1) + rng.normal(size=(2, n))), z


def prepare_conditional_test(x, y, z):
    from geojax.learning import conditional_independence_test

    enable_float64()
    return lambda: conditional_independence_test(x, y, z, key=0, at=()).pvalue


CASES = [
    build_pairwise_case("SPDLogEuclidean", 10_000, 3),
    build_pairwise_case("SPDAffineInvariant", 300, 32),
    Case("screening 200,000 voxels of 3×3 tensors, n = 200", draw_tensor_image, prepare_screening),
    Case("conditional test, 4 covariates, n = 1,000,000", draw_cohort, prepare_conditional_test),
]
