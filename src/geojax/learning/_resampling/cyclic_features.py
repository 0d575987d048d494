"""The cross-products of two sets of features under many permutations at once, by the FFT.

As in `cyclic`, the rows of each stratum are arranged in cycles of one length, and every shift of
them is a resample. Memory is linear in the number of rows.
"""

from typing import NamedTuple

import numpy as np

from geojax._core.backend import Array, is_traced, xp
from geojax.learning._resampling.design import Design

_MAX_FIXED_SHARE = 0.03  # of the rows; a coincidence among them recurs in every shift


class Cycles(NamedTuple):
    """The `rows` that shift, shape (cycle_length, cycle_count), and the `fixed_rows`."""

    rows: Array
    fixed_rows: Array


class FeatureSpectra(NamedTuple):
    """m arrangements of r features: (frequencies, cycles, m * r) `values`, and the fixed rows."""

    values: Array
    fixed: Array


def _list_fast_lengths(limit: int) -> np.ndarray:
    """Return the numbers up to `limit` without a prime factor above 11, in descending order."""
    lengths = np.ones(1, int)
    for prime in (2, 3, 5, 7, 11):
        powers = [prime**k for k in range(limit.bit_length()) if prime**k <= limit]
        lengths = np.outer(lengths, powers).ravel()
        lengths = lengths[lengths <= limit]
    return np.sort(lengths)[::-1]


def arrange_cycles(design: Design, max_length: int) -> Cycles:
    """Arrange a design without clusters in the longest cycles that leave few rows fixed."""
    n = len(design.order)
    if design.has_strata and is_traced(design.cluster_strata):
        return Cycles(design.order[None], design.order[:0])
    sizes = np.bincount(design.cluster_strata) if design.has_strata else np.array([n])
    lengths = _list_fast_lengths(min(int(sizes.max()), max_length))
    length = next(k for k in lengths if (sizes % k).sum() <= _MAX_FIXED_SHARE * n)
    is_fixed = np.arange(n) >= np.repeat(np.cumsum(sizes) - sizes % length, sizes)
    return Cycles(design.order[~is_fixed].reshape(-1, length).T, design.order[is_fixed])


def compute_feature_spectra(features: Array, cycles: Cycles, sources: Array) -> FeatureSpectra:
    """Transform (n, r) `features` under the permutations `sources`, shape (m, n)."""
    moving, fixed = (
        xp.take(features, xp.take(sources.T, rows, axis=0), axis=0).reshape(
            *rows.shape, len(sources) * features.shape[1]
        )
        for rows in cycles
    )
    return FeatureSpectra(xp.fft.rfft(moving, axis=0), fixed)


def compute_shifted_products(a: FeatureSpectra, b: FeatureSpectra, cycle_length: int) -> Array:
    """Return ``a.T @ b`` for every shift of b, shape (cycle_length, a's columns, b's columns)."""
    products = xp.fft.irfft(a.values.conj().mT @ b.values, cycle_length, axis=0)
    products += a.fixed.T @ b.fixed
    return products
