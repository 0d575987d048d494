"""P-values below 1 / (n_resamples + 1).

A curve fitted to the null's moments fails for rare genotypes and skewed data, whose nulls are
bounded or have steps. So a small p-value is counted on up to two million further resamples, which
group transforms make cheap, and only what lies beyond those is extrapolated.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, stop_gradient, xp
from geojax._core.random import fold_in, split_key
from geojax._core.results import PyTree, static
from geojax.learning._calibration import (
    MAX_TAIL_RESAMPLES,
    MIN_TAIL_RESAMPLES,
    NEGLIGIBLE_PVALUE,
    TAIL_ANCHOR_RANK,
    TAIL_EXCEEDANCES,
    TAIL_SCALE_RANK,
)
from geojax.learning._resampling.cyclic import (
    PairOrbits,
    build_pair_orbits,
    compute_orbit_spectra,
    compute_target_spectra,
    permute_orbits,
    sum_shifted_products,
)
from geojax.learning._resampling.design import Design
from geojax.learning._resampling.hadamard import (
    draw_sign_codes,
    round_up_to_power_of_two,
    sum_flipped_terms,
)
from geojax.learning._resampling.pvalues import compute_pvalues
from geojax.learning._resampling.schemes import draw_permutations

BATCH_RESAMPLES = 2**15
_MAXIMA_COUNT = 1024
_MAX_SPECTRUM_ELEMENTS = 2**24
_MAX_MULTIPLICATIONS = 2**35  # per p-value; it binds only if strata are too small for cycles
_KEY_INDEX = 2**31 - 1  # beyond the index of any ordinary resample
_SADDLEPOINT_STEPS = 48
_COMPILE_SECONDS = 20.0


class _TailCount(NamedTuple):
    batch_count: Array
    exceedance_count: Array
    maxima: Array
    """The largest resample in each of _MAXIMA_COUNT disjoint sets; it holds nearly all the tail."""
    pvalue: Array


def derive_tail_key(key: Array) -> Array:
    """Return a key whose draws are independent of a test's ordinary resamples."""
    return fold_in(key, np.uint32(_KEY_INDEX))


def needs_tail_count(pvalues: Array, n_resamples: int) -> Array:
    """Tell which p-values rest on too few exceedances, given that more resamples can be drawn."""
    is_uncertain = pvalues * (n_resamples + 1) < TAIL_EXCEEDANCES + 0.5
    return is_uncertain & (n_resamples < MAX_TAIL_RESAMPLES)


def _estimate_pvalue(
    observed: Array, exceedance_count: Array, largest: Array, mean: Array, resample_count: Array
) -> tuple[Array, Array]:
    """Return the share of exceedances or, if they are few, continue the tail of `largest`.

    Also tell whether that tail is smooth, which it is not if the largest resamples nearly tie.
    """
    largest, resample_count = xp.sort(largest)[::-1], xp.asarray(resample_count, largest.dtype)
    scale_rank = min(TAIL_SCALE_RANK, len(largest) // 10)
    anchor_rank = max(1, min(TAIL_ANCHOR_RANK, scale_rank // 2))
    anchor, anchor_pvalue = largest[anchor_rank - 1], anchor_rank / resample_count
    # Tied resamples have no excess, so the tail is taken to be no lighter than a normal one.
    excess = (largest[: scale_rank + 1] - largest[scale_rank]).sum() / max(scale_rank, 1)
    scale = xp.maximum(excess, (anchor - mean) / (-2 * xp.log(anchor_pvalue)))
    decay = xp.exp(-xp.maximum(observed - anchor, 0) / xp.where(scale > 0, scale, np.inf))
    pvalue = xp.maximum(anchor_pvalue * decay, exceedance_count / resample_count)
    return xp.maximum(pvalue, np.finfo(np.float32).tiny).astype(largest.dtype), excess >= scale


def extrapolate_pvalue(observed: Array, null: Array) -> Array:
    """Approximate a p-value from the resamples `null`, shape (n_resamples,), and no others."""
    observed, null = stop_gradient((observed, null))
    pvalue = compute_pvalues(observed, null, abs(null).max())
    count = xp.round(pvalue * (len(null) + 1)) - 1
    estimate = _estimate_pvalue(observed, count, null, null.mean(), len(null) + 1)[0]
    return xp.where(count < TAIL_ANCHOR_RANK, estimate, pvalue)


def count_tail(
    draw_batch: Callable[[Array], Array], max_batches: int, observed: Array, is_needed: Array
) -> Array:
    """Draw batches of resamples, each from its index, until the p-value is accurate enough."""

    def add_batch(state: _TailCount) -> _TailCount:
        null = draw_batch(state.batch_count)
        batch_count, size = state.batch_count + 1, len(null)
        pvalue = compute_pvalues(observed, null, abs(observed))
        count = state.exceedance_count + (xp.round(pvalue * (size + 1)) - 1).astype(np.int32)
        padded = xp.pad(null, (0, -size % _MAXIMA_COUNT), constant_values=-np.inf)
        maxima = xp.maximum(state.maxima, padded.reshape(-1, _MAXIMA_COUNT).max(axis=0))
        total = batch_count * size
        pvalue, is_smooth = _estimate_pvalue(observed, count, maxima, null.mean(), total)
        # The further an extrapolation reaches, the lower it must end to stop the count.
        share = xp.minimum(2 * total / MAX_TAIL_RESAMPLES, 1)
        is_negligible = pvalue < NEGLIGIBLE_PVALUE * share**3
        is_negligible &= is_smooth & (total >= MIN_TAIL_RESAMPLES)
        is_done = is_negligible | (count >= TAIL_EXCEEDANCES)
        return _TailCount(xp.where(is_done, max_batches, batch_count), count, maxima, pvalue)

    start = _TailCount(
        xp.where(is_needed, 0, max_batches).astype(np.int32),
        xp.int32(0),
        xp.full(_MAXIMA_COUNT, -np.inf, observed.dtype),
        xp.ones((), observed.dtype),
    )
    return backend.while_loop(lambda s: s.batch_count < max_batches, add_batch, start).pvalue


def count_sign_flip_tail(
    key: Array,
    terms: Array,
    pairs: tuple[Array, Array],
    cluster_count: int,
    observed: Array,
    is_needed: Array,
) -> Array:
    """Inside `jit`, estimate P(max over rows of the flipped sum of `terms` >= `observed`).

    `terms` has shape (statistics, pairs), and `pairs` holds the two clusters of each column.
    """
    size = round_up_to_power_of_two(terms.shape[1])
    size = min(max(size, BATCH_RESAMPLES), MAX_TAIL_RESAMPLES)
    key = derive_tail_key(key)

    def draw_batch(index: Array) -> Array:
        codes = draw_sign_codes(fold_in(key, index), cluster_count, size)
        pair_codes = xp.take(codes, pairs[0]) ^ xp.take(codes, pairs[1])
        return sum_flipped_terms(terms, pair_codes, size).max(axis=0)[1:]

    pvalue = count_tail(draw_batch, MAX_TAIL_RESAMPLES // size, observed, is_needed)
    return xp.maximum(pvalue, 2.0 ** (1 - cluster_count))


@backend.jit(static_argnums=4, compile_seconds=_COMPILE_SECONDS)
def approximate_sign_flip_pvalue(
    key: Array, products: Array, observed: Array, pvalue: Array, n_resamples: int
) -> Array:
    """Refine the `pvalue` of a score whose null is the maximum of ``s @ products[k] @ s`` over k.

    `products` has shape (statistics, clusters, clusters), and s holds random signs.
    """
    products, observed, pvalue = stop_gradient((products, observed, pvalue))
    first, second = xp.triu_indices(products.shape[-1])
    terms = products[:, first, second] + (first != second) * products[:, second, first]
    is_needed, observed = needs_tail_count(pvalue, n_resamples), xp.asarray(observed, terms.dtype)
    tail = count_sign_flip_tail(
        key, terms, (first, second), products.shape[-1], observed, is_needed
    )
    return xp.where(is_needed, tail, pvalue)


class PermutationTail(PyTree):
    """Permutations of one matrix, prepared once for counting the tails of many others."""

    key: Array
    design: Design
    orbits: PairOrbits
    targets: Array
    batch_permutations: int = static()
    max_batches: int = static()


def prepare_permutation_tail(key: Array, b: Array, design: Design) -> PermutationTail:
    """Split a batch of resamples between permutations of `b` and of the other matrix."""
    orbits = build_pair_orbits(design)
    keys = split_key(derive_tail_key(key))
    coset_count = BATCH_RESAMPLES / orbits.cycle_length
    max_count = max(4, _MAX_SPECTRUM_ELEMENTS // orbits.first.size)
    target_count = min(math.ceil(3 * coset_count**0.5), max_count)
    count = min(math.ceil(coset_count / target_count), max_count)
    max_batches = min(
        -(-MAX_TAIL_RESAMPLES // (count * target_count * orbits.cycle_length)),
        -(-_MAX_MULTIPLICATIONS // (count * target_count * orbits.first.size)),
    )
    sources = draw_permutations(keys[0], np.arange(target_count), design)
    targets = compute_target_spectra(b, orbits, sources)
    return PermutationTail(keys[1], design, orbits, targets, count, max_batches)


def count_permutation_tail(
    a: Array, tail: PermutationTail, observed: Array, is_needed: Array
) -> Array:
    """Inside `jit`, estimate P(sum(a * permuted b) >= `observed`)."""

    def draw_batch(index: Array) -> Array:
        indices = index * tail.batch_permutations + xp.arange(tail.batch_permutations)
        orbits = permute_orbits(tail.orbits, draw_permutations(tail.key, indices, tail.design))
        spectra = compute_orbit_spectra(a, orbits)
        return sum_shifted_products(spectra, tail.targets, tail.orbits.cycle_length).ravel()

    return count_tail(draw_batch, tail.max_batches, observed, is_needed)


@backend.jit(compile_seconds=_COMPILE_SECONDS)
def _count_inner_product_tail(a: Array, b: Array, tail: PermutationTail, is_needed: Array) -> Array:
    return count_permutation_tail(a, tail, (a * b).sum(), is_needed)


def approximate_permutation_pvalue(
    key: Array, a: Array, b: Array, design: Design, pvalue: Array, n_resamples: int
) -> Array:
    """Refine the `pvalue` of ``sum(a * b)``, for symmetric (n, n) matrices and no clusters."""
    a, b, pvalue = stop_gradient((a, b, pvalue))
    is_needed = needs_tail_count(pvalue, n_resamples)
    if not backend.is_tracing() and not is_needed:
        return pvalue
    tail = _count_inner_product_tail(a, b, prepare_permutation_tail(key, b, design), is_needed)
    return xp.where(is_needed, tail, pvalue)


def compute_chi_squared_tail(observed: Array, weights: Array) -> Array:
    """Approximate P(sum(weights * (chi-squared with 1 df - 1)) >= `observed`) by its saddlepoint.

    `weights` has shape (..., rank), and some of them may be negative or zero.
    """
    observed, weights = stop_gradient((xp.asarray(observed), xp.asarray(weights)))
    norm = xp.sqrt(2 * (weights**2).sum(axis=-1))
    unit = xp.where(norm > 0, norm, 1)
    weights, observed = weights / unit[..., None], observed / unit
    # The cumulant generating function is finite between these poles, here at most 1e3 from 0.
    lower = 0.5 / xp.minimum(weights.min(axis=-1), -5e-4)
    upper = 0.5 / xp.maximum(weights.max(axis=-1), 5e-4)

    def bisect(_: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        t = (bounds[0] + bounds[1]) / 2
        is_below = (weights / (1 - 2 * t[..., None] * weights) - weights).sum(axis=-1) < observed
        return xp.where(is_below, t, bounds[0]), xp.where(is_below, bounds[1], t)

    bounds = tuple(xp.broadcast_arrays(lower, upper, observed)[:2])
    t = backend.fori_loop(0, _SADDLEPOINT_STEPS, bisect, bounds)[0]
    t = xp.where(abs(t) < 0.01, 0.01, t)  # the formula is 0 / 0 at the mean
    scaled = 2 * t[..., None] * weights
    root = xp.sign(t) * xp.sqrt((scaled / (1 - scaled) + xp.log1p(-scaled)).sum(axis=-1))
    score = t * xp.sqrt(2 * ((weights / (1 - scaled)) ** 2).sum(axis=-1))
    root, score = (xp.where(norm > 0, x, 1) for x in (root, score))
    pvalue = backend.get_special_function("ndtr")(-root - xp.log(score / root) / root)
    return xp.where(norm > 0, xp.maximum(pvalue, np.finfo(np.float32).tiny), 1)
