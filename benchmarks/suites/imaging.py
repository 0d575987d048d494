"""Threshold-free cluster enhancement of smooth one-sided maps, against nilearn's."""

import functools

import numpy as np

from benchmarks.case import Case


def draw_maps(map_count, side):
    from scipy.ndimage import gaussian_filter

    noise = np.random.default_rng(0).normal(size=(map_count, side, side, side))
    noise = gaussian_filter(noise, (0, 1.5, 1.5, 1.5))
    return (noise.clip(0) / noise.std(),)


def prepare_enhancement(maps):
    from geojax.learning.dependence._statistics.enhancement import as_edges, enhance_maps

    def call():
        edges = as_edges(np.ones(maps.shape[1:], bool), maps[0].size)
        return enhance_maps(maps.reshape(len(maps), -1), edges)

    return call


def prepare_nilearn(maps):
    from nilearn.mass_univariate._utils import calculate_tfce
    from scipy.ndimage import generate_binary_structure

    volumes, neighbors = np.moveaxis(maps, 0, -1), generate_binary_structure(3, 1)
    steps = maps.max(axis=(1, 2, 3)) / 100  # nilearn leaves this factor out of its integral

    def call():
        enhanced = calculate_tfce(volumes, neighbors, two_sided_test=False)
        return np.moveaxis(enhanced * steps, -1, 0)

    return call


CASES = [
    Case(
        f"cluster enhancement, {map_count} maps of {side**3:,} voxels",
        functools.partial(draw_maps, map_count, side),
        prepare_enhancement,
        {"nilearn": prepare_nilearn},
    )
    for map_count, side in ((48, 22), (4, 60))
]
