"""The inner product of two symmetric matrices under many permutations at once, by the FFT.

The rows of each stratum are arranged in cycles of one length. Advancing every cycle by t steps
moves each pair of rows along an orbit, so the inner products for all t are a sum of circular
cross-correlations. One random permutation then gives a whole coset of uniform permutations for
little more than its own cost.
"""

import numpy as np

from geojax._core.backend import Array, is_traced, matmul, xp
from geojax._core.results import PyTree
from geojax.learning._resampling.design import Design

_MIN_CYCLE_LENGTH = 8  # with shorter cycles, complex arithmetic costs more than the FFT saves
_MAX_FIXED_SHARE = 0.25  # of the rows; shifts that leave many rows in place are correlated


class PairOrbits(PyTree):
    """Every unordered pair of rows, arranged by orbit.

    Attributes
    ----------
    first, second : (cycle_length, orbit_count)
        The two rows of each pair.
    weights : (orbit_count,)
        The number of matrix entries that one element of the orbit stands for.
    """

    first: Array
    second: Array
    weights: Array

    @property
    def cycle_length(self) -> int:
        """The number of resamples that one permutation gives."""
        return len(self.first)


def _choose_cycle_length(stratum_sizes: np.ndarray) -> int:
    """Minimise the work per resample; rows that fill no cycle stay fixed and add to it."""
    n = int(stratum_sizes.sum())
    lengths = np.arange(_MIN_CYCLE_LENGTH, stratum_sizes.max() + 1)
    fixed_counts = (stratum_sizes % lengths[:, None]).sum(axis=1)
    costs = np.where(
        fixed_counts <= _MAX_FIXED_SHARE * n, n * n / lengths + fixed_counts**2, np.inf
    )
    return int(lengths[costs.argmin()]) if np.isfinite(costs).any() else 1


def build_pair_orbits(design: Design) -> PairOrbits:
    """Arrange the pairs of a design without clusters."""
    n = len(design.order)
    if design.has_strata and is_traced(design.cluster_strata):
        sizes, length = np.array([n]), 1
    else:
        sizes = np.bincount(design.cluster_strata) if design.has_strata else np.array([n])
        length = _choose_cycle_length(sizes)
    offsets = np.arange(n) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    is_fixed = offsets >= np.repeat(sizes - sizes % length, sizes)
    phases = np.where(is_fixed, 0, offsets % length)
    leaders = np.arange(n) - phases
    steps = np.arange(length)[:, None]
    shifted = np.where(is_fixed, leaders, leaders + (phases + steps) % length)

    # Each orbit is listed by its pair (i, j) in which i leads a cycle; fixed rows rank last.
    ranks, candidates = leaders + n * is_fixed, np.flatnonzero(phases == 0)
    own = ranks[candidates, None]
    i, j = np.nonzero((ranks > own) | ((ranks == own) & (2 * phases <= length)))
    i = candidates[i]
    is_own_transpose = (ranks[i] == ranks[j]) & (2 * phases[j] % length == 0)
    weights = np.where(is_own_transpose, 1, 2) / np.where(is_fixed[i], length, 1)
    rows = xp.take(design.order, shifted)
    return PairOrbits(xp.take(rows, i, axis=1), xp.take(rows, j, axis=1), weights)


def permute_orbits(orbits: PairOrbits, sources: Array) -> PairOrbits:
    """Replace each row i by ``sources[i]``; leading axes of `sources` lead the pairs."""
    first, second = (xp.take(sources, rows, axis=-1) for rows in (orbits.first, orbits.second))
    return PairOrbits(first, second, orbits.weights)


def compute_orbit_spectra(matrices: Array, orbits: PairOrbits) -> Array:
    """Transform along orbits; return (frequencies, m, orbit_count).

    Either `matrices` has shape (m, n, n), or there is one matrix and `orbits` has m permutations.
    """
    n = matrices.shape[-1]
    flat = matrices.reshape(*matrices.shape[:-2], n * n)
    values = xp.take(flat, orbits.first * n + orbits.second, axis=-1).swapaxes(0, 1)
    return values if len(values) == 1 else xp.fft.rfft(values, axis=0)


def compute_target_spectra(matrix: Array, orbits: PairOrbits, sources: Array) -> Array:
    """Prepare one matrix under m permutations for `sum_shifted_products`."""
    spectra = compute_orbit_spectra(matrix, permute_orbits(orbits, sources))
    return spectra.conj() * orbits.weights.astype(matrix.dtype)


def sum_shifted_products(spectra: Array, targets: Array, cycle_length: int) -> Array:
    """Return inner products, shape (matrices, targets * cycle_length), by target and then shift."""
    products = xp.moveaxis(matmul(spectra, targets.mT), 0, -1)
    sums = products if cycle_length == 1 else xp.fft.irfft(products, cycle_length)
    return sums.reshape(len(sums), -1)
