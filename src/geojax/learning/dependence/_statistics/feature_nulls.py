"""The two null distributions of the inner products of many kernels with the kernel of y.

Both offer `summarize`, which reads a few kernels at a time; `resample`, which turns a block's
summaries into shape (F, 1 + resamples) with the observed value first; and `count_tail`.
"""

import numpy as np

from geojax._core.backend import Array, matmul, xp
from geojax._core.batching import map_chunks
from geojax._core.random import draw_permutation, split_key
from geojax._core.results import PyTree, static
from geojax.learning import _calibration as calibration
from geojax.learning._resampling import cyclic, hadamard
from geojax.learning._resampling.design import as_design
from geojax.learning._resampling.schemes import draw_permutations
from geojax.learning.dependence._conditioning.design import ClusterRuns, Projection
from geojax.learning.dependence._statistics import tail

_MIN_SIGN_GROUP_SIZE = 1024
_MAX_TARGET_ELEMENTS = 2**22


def _select_resamples(key: Array, group_size: int, n_resamples: int) -> np.ndarray:
    """Return the identity, 0, and a random subset of the rest, which keeps a test exact."""
    return np.r_[0, 1 + np.asarray(draw_permutation(key, group_size - 1))[:n_resamples]]


class Permutations(PyTree):
    """Permutations of y within strata, drawn as cosets of a cyclic group. The test is exact."""

    matrix: Array
    orbits: cyclic.PairOrbits
    sources: Array
    selected: Array
    prepared_tail: tail.PermutationTail
    method = "permutation"

    def summarize(self, kernels: Array) -> Array:
        """Return the spectra of the kernels, features first."""
        return cyclic.compute_orbit_spectra(kernels, self.orbits).swapaxes(0, 1)

    def resample(self, summaries: Array) -> Array:
        """Return the observed and resampled statistics."""

        def sum_cosets(sources: Array) -> Array:
            targets = cyclic.compute_target_spectra(self.matrix, self.orbits, sources)
            length = self.orbits.cycle_length
            sums = cyclic.sum_shifted_products(summaries.swapaxes(0, 1), targets, length)
            return sums.T.reshape(len(sources), length, -1)

        sums = map_chunks(sum_cosets, self.sources, _MAX_TARGET_ELEMENTS / self.orbits.first.size)
        return xp.take(sums.reshape(-1, len(summaries)), self.selected, axis=0).T

    def count_tail(self, kernel: Array, observed: Array, is_needed: Array) -> Array:
        """Estimate a small p-value of one feature."""
        return tail.count_permutation_tail(kernel, self.prepared_tail, observed, is_needed)


def build_permutations(
    key: Array, matrix: np.ndarray, strata: np.ndarray, n_resamples: int
) -> Permutations:
    """Prepare the permutations of the kernel of y."""
    keys, design = split_key(key, 3), as_design(len(matrix), None, strata)
    orbits = cyclic.build_pair_orbits(design)
    coset_count = -(-(n_resamples + 1) // orbits.cycle_length)
    sources = np.array(draw_permutations(keys[0], np.arange(coset_count), design))
    orbits = cyclic.permute_orbits(orbits, sources[0])
    sources[0] = np.arange(len(matrix))
    selected = _select_resamples(keys[1], coset_count * orbits.cycle_length, n_resamples)
    prepared_tail = tail.prepare_permutation_tail(keys[2], matrix, design)
    return Permutations(matrix, orbits, sources, selected, prepared_tail)


class SignFlips(PyTree):
    """A wild bootstrap with one sign per cluster, as in the residual test.

    Attributes
    ----------
    matrix : (n, n)
        The weights of the observed statistic: the kernel of y, less the null mean's terms.
    variances : (n, 2)
        Each row's variance of y, as observed and as fitted on z.
    entries, weights, pair_codes : (pairs,)
        For each pair of rows in different clusters: its flat index, the leverage-corrected kernel
        of y, and its code for `sum_flipped_terms`.
    pairs : the two clusters of each pair
    """

    matrix: Array
    variances: Array
    entries: Array
    weights: Array
    pair_codes: Array
    pairs: tuple[Array, Array]
    selected: Array
    key: Array
    cluster_count: int = static()
    group_size: int = static()
    method = "residual"

    def _compute_terms(self, kernels: Array) -> Array:
        return xp.take(kernels.reshape(len(kernels), -1), self.entries, axis=1) * self.weights

    def summarize(self, kernels: Array) -> Array:
        """Return the observed and resampled statistics."""
        observed = matmul(kernels.reshape(len(kernels), -1), self.matrix.ravel())
        # Two rare events that never coincide leave only small terms, and too narrow a null.
        sampled, fitted = matmul(xp.diagonal(kernels, axis1=1, axis2=2), self.variances).T
        sampled = calibration.SCREENING_VARIANCE_SLACK * sampled
        is_narrow = (fitted > sampled) & (sampled > 0)
        observed = xp.where(is_narrow, observed * sampled / fitted, observed)
        terms = self._compute_terms(kernels)
        sums = hadamard.sum_flipped_terms(terms, self.pair_codes, self.group_size)
        null = xp.take(sums, self.selected[1:], axis=1)
        # Flips that reproduce the data must count as ties, whatever the leverage correction did.
        observed = xp.minimum(observed, sums[:, 0])
        return xp.concatenate([observed[:, None], null], axis=1)

    def resample(self, summaries: Array) -> Array:
        """Return the summaries, which are already the statistics."""
        return summaries

    def count_tail(self, kernel: Array, observed: Array, is_needed: Array) -> Array:
        """Estimate a small p-value of one feature."""
        terms, count = self._compute_terms(kernel[None]), self.cluster_count
        return tail.count_sign_flip_tail(self.key, terms, self.pairs, count, observed, is_needed)


def build_sign_flips(
    key: Array,
    matrix: np.ndarray,
    clusters: np.ndarray,
    projection: Projection,
    runs: ClusterRuns | None,
    n_resamples: int,
) -> SignFlips:
    """Prepare the sign flips of the kernel of y. `clusters` are consecutive and ascending."""
    keys, cluster_count = split_key(key, 3), int(clusters[-1]) + 1
    corrected = projection.correct_leverage(projection.correct_leverage(matrix, runs).T, runs)
    squares = np.diagonal(corrected)[:, None]
    floor = calibration.MIN_VARIANCE_FRACTION * squares.mean()
    fitted = np.maximum(squares - projection.project_out(squares), floor)
    entries = np.flatnonzero(clusters[:, None] < clusters)
    first, second = (clusters[rows] for rows in np.divmod(entries, len(matrix)))
    group_size = hadamard.round_up_to_power_of_two(max(n_resamples + 1, _MIN_SIGN_GROUP_SIZE))
    codes = np.asarray(hadamard.draw_sign_codes(keys[0], cluster_count, group_size), np.intp)
    return SignFlips(
        matrix - corrected * (clusters[:, None] == clusters),
        np.hstack([squares, fitted]),
        entries,
        2 * corrected.ravel()[entries],
        codes[first] ^ codes[second],
        (first, second),
        _select_resamples(keys[1], group_size, n_resamples),
        keys[2],
        cluster_count,
        group_size,
    )
