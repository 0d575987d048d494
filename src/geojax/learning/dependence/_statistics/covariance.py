"""Distance covariance under weights: its plug-in and bias-corrected forms, and their influence.

With distance matrices a and b, every form depends on the data only through the products of a, b,
a*b, a*a and b*b with a few vectors. One pass over the distances therefore serves every location,
and no matrix is ever centred.
"""

import functools
from typing import NamedTuple

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, convert_if_concrete, is_tracing, stop_gradient, xp
from geojax._core.batching import choose_batch_size, map_batches, map_chunks
from geojax._numerics.elementary import get_epsilon, safe_sqrt
from geojax.learning._common.distances import (
    Distances,
    has_cheap_distances,
    read_block,
    require_finite_distances,
)

ROUNDING = 64
"""A variance below this many epsilons of the mean squared distance is rounding error."""

_MAX_CLUSTER_WEIGHT = 0.49  # U-centring is singular where one cluster has half of the weight
_OUTLIER_RADIUS = 16  # in median distances from a central row
_CANDIDATE_COUNT = 9
_STRIP_ELEMENTS = 2**14  # NumPy's temporaries then stay in the cache
_MAX_CANCELLATION = 1e-6  # the ratio of a variance to its terms below which outliers are shifted

Triple = tuple[Array, Array, Array]
"""The covariance of x and y, the variance of x and that of y, each of shape (m,)."""


class Estimates(NamedTuple):
    """One value of each per column of weights."""

    covariance_squared: Array
    correlation: Array
    corrected_correlation_squared: Array


class _Operands(NamedTuple):
    """Two matrices, less ``offsets[i] + offsets[j]``, and zero where `clusters` are equal.

    The bias-corrected covariances do not depend on the offsets.
    """

    x: Distances
    y: Distances
    offsets: tuple[Array, Array] | None = None
    clusters: Array | None = None

    @property
    def is_cheap(self) -> bool:
        """Whether reading a few rows at a time costs no more than reading many."""
        return all(d.space is None or has_cheap_distances(d.space) for d in self[:2])

    def read_rows(self, rows: Array) -> tuple[Array, Array]:
        a, b = self.x.rows(rows), self.y.rows(rows)
        if self.offsets is None and self.clusters is None:
            return a, b
        if self.offsets is not None:
            a, b = (m - r[rows, None] - r for m, r in zip((a, b), self.offsets, strict=True))
        clusters = xp.arange(len(self.x)) if self.clusters is None else self.clusters
        is_counted = clusters[rows, None] != clusters
        return a * is_counted, b * is_counted


@backend.jit(static_argnums=2, compile_seconds=2)
def _multiply_rows(operands: _Operands, vectors: Array | None, count: int, rows: Array) -> Array:
    def multiply_strip(rows: Array) -> Array:
        a, b = operands.read_rows(rows)
        pairs = ((a, b), (a, a), (b, b))[: count - 2]
        if vectors is None:
            sums = [a.sum(axis=1), b.sum(axis=1), *(xp.vecdot(*pair) for pair in pairs)]
            return xp.asarray(sums).T
        products = [a @ vectors, b @ vectors, *((p * q) @ vectors for p, q in pairs)]
        return xp.stack(products, axis=1)

    is_cached = vectors is None and not is_tracing() and operands.is_cheap
    return map_chunks(
        multiply_strip, rows, _STRIP_ELEMENTS // len(operands.x) if is_cached else len(rows)
    )


def _multiply_distances(operands: _Operands, vectors: Array | None, count: int = 5) -> Array:
    """Multiply the first `count` of a, b, a*b, a*a, b*b by (n, k) vectors; return (count, n, k).

    Without `vectors`, return their row sums, shape (count, n).
    """
    n = len(operands.x)
    size, rows = choose_batch_size(n, 5 * n), np.arange(n)
    multiply = functools.partial(_multiply_rows, operands, vectors, count)
    products = multiply(rows) if n <= 2 * size else map_batches(multiply, rows, size, "Distances")
    require_finite_distances(products, operands.x, operands.y)
    return convert_if_concrete(products).swapaxes(0, 1)


def _find_outlier_offsets(sample: Distances) -> Array:
    """Return each row's distance beyond a large radius around a central row."""
    rows = np.arange(len(sample))
    candidates = rows[:: -(-len(rows) // _CANDIDATE_COUNT)]
    D = convert_if_concrete(stop_gradient(read_block(sample, rows, candidates)))
    central = D[:, xp.median(D, axis=0).argmin()]
    return xp.maximum(central - _OUTLIER_RADIUS * xp.median(central), 0)


def _sum_rows(w: Array, values: Array) -> Array:
    return xp.einsum("nm,...nm->...m", w, values)


def compute_plug_in(w: Array, aw: Array, bw: Array, abw: Array) -> Array:
    """Return the squared distance covariance of the weighted sample, from products with `w`."""
    return _sum_rows(w, abw - 2 * aw * bw) + _sum_rows(w, aw) * _sum_rows(w, bw)


def _compute_u_statistic(w: Array, a: Array, b: Array, ab: Array) -> Array:
    """Return the weighted U-statistic without its divisor, which cancels in a correlation.

    This is the sum over distinct i, j, k, l of w_i w_j w_k w_l a_ij (b_ij - 2 b_ik + b_kl). Each
    argument after `w` stacks a matrix's products with the weights and with their squares.
    """
    terms = (w - 1) * ab[1] - (1 + w) * a[0] * b[0] + a[1] * b[0] + a[0] * b[1]
    terms = 2 * terms + (1 - _sum_rows(w, w)) * ab[0]
    return _sum_rows(w, terms) + _sum_rows(w, a[0]) * _sum_rows(w, b[0])


def _split_terms(products: Array) -> tuple[Array, Array, Array]:
    """Arrange the five products so that a formula in (a, b, a*b) gives a whole `Triple`."""
    return products[np.array([0, 0, 1])], products[np.array([1, 0, 1])], products[2:]


def normalize_covariance(covariances: Triple | Array, noise: Array = (0, 0)) -> Array:
    """Return the squared correlation, or 0 where a variance is not above its `noise`."""
    xy, xx, yy = covariances
    is_constant = (xx <= noise[0]) | (yy <= noise[1])
    scale = xp.sqrt(xp.where(is_constant, 1, xx)) * xp.sqrt(xp.where(is_constant, 1, yy))
    return xp.minimum(xp.maximum(xp.where(is_constant, 0 * xy, xy / scale), -1), 1)


def _compute_noise(w: Array, products: Array) -> Array:
    return ROUNDING * get_epsilon(products) * _sum_rows(w, products[3:])


def sum_within_clusters(values: Array, clusters: Array | None) -> Array:
    """Replace each row by the sum over its cluster. Cluster numbers are below len(values)."""
    if clusters is None:
        return values
    return backend.add_at(xp.zeros_like(values), clusters, values)[clusters]


class _Centering(NamedTuple):
    """The weighted projection of both matrices, outside clusters, onto those with zero row sums.

    That is U-centring for unequal weights and for clusters: it leaves ``a[i, j] - alpha[i] -
    alpha[j]``, whose expectation is zero. `effects` stacks alpha and its counterpart for b.
    """

    products: Array
    effects: Array
    covariances: Triple
    noise: Array


def _center_distances(operands: _Operands, w: Array) -> _Centering:
    products, clusters = _multiply_distances(operands, w), operands.clusters
    totals = sum_within_clusters(w, clusters)
    shares, u = w / xp.where(totals > 0, totals, 1), xp.minimum(totals, _MAX_CLUSTER_WEIGHT)
    effects = []
    for row_sums in products[:2]:
        sums = sum_within_clusters(w * row_sums, clusters)
        mean = _sum_rows(shares, sums / (1 - 2 * u)) / (1 + _sum_rows(shares, u / (1 - 2 * u)))
        effects.append((row_sums - mean + (sums - u * mean) / (1 - 2 * u)) / (1 - u))
    first, _, mixed = _split_terms(products)
    second = xp.stack([effects[1], effects[0], effects[1]])
    covariances = _sum_rows(w, mixed - 2 * first * second)
    return _Centering(products, xp.stack(effects), covariances, _compute_noise(w, products))


def _shift_outliers(x: Distances, y: Distances, clusters: Array | None = None) -> _Operands:
    return _Operands(x, y, (_find_outlier_offsets(x), _find_outlier_offsets(y)), clusters)


def _compute_row_forms(operands: _Operands, w: Array) -> tuple[Array, Triple, Array]:
    """Return the five products with `w`, the three U-statistics, and their rounding error."""
    products = _multiply_distances(operands, xp.concatenate([w, w * w], axis=1))
    products = products.reshape(5, len(w), 2, -1).transpose(0, 2, 1, 3)
    terms = (term.swapaxes(0, 1) for term in _split_terms(products))
    return products[:, 0], _compute_u_statistic(w, *terms), _compute_noise(w, products[:, 0])


def _sum_overall(operands: _Operands) -> tuple[Array, Array]:
    """Return the plug-in and unbiased covariances, shape (3, 2), and the two mean squares."""
    sums = _multiply_distances(operands, None)
    n, totals = sums.shape[1], sums.sum(axis=1)
    first, second = np.array([0, 0, 1]), np.array([1, 0, 1])
    terms = [totals[2:], (sums[:2] @ sums[:2].T)[first, second], totals[first] * totals[second]]
    plug_in = [1 / n**2, -2 / n**3, 1 / n**4]
    divisor = n * (n - 3) if n > 3 else np.inf
    unbiased = [1 / divisor, -2 / divisor / max(n - 2, 1), 1 / divisor / (n - 1) / max(n - 2, 1)]
    return xp.asarray(terms).T @ np.array([plug_in, unbiased], sums.dtype).T, totals[3:] / n**2


def compute_overall_covariances(x: Distances, y: Distances) -> tuple[Array, Array]:
    """Return the plug-in and unbiased covariances of equally weighted rows, shape (3, 2).

    The second result is the rounding error of the variances, shape (2, 2).
    """
    covariances, squares = _sum_overall(_Operands(x, y))
    corrected_squares = squares
    if is_tracing() or (covariances[1:, 1] < _MAX_CANCELLATION * squares).any():
        shifted, corrected_squares = _sum_overall(_shift_outliers(x, y))
        covariances = xp.stack([covariances[:, 0], shifted[:, 1]], axis=1)
    return covariances, ROUNDING * get_epsilon(squares) * xp.asarray([squares, corrected_squares]).T


def estimate_overall_dependence(x: Distances, y: Distances) -> Estimates:
    """Return the scalar estimates for equally weighted, independent rows."""
    covariances, noise = compute_overall_covariances(x, y)
    squares = normalize_covariance(covariances, noise)
    return Estimates(restore_units(covariances[0, 0], x, y), safe_sqrt(squares[0]), squares[1])


def restore_units(covariance: Array, x: Distances, y: Distances) -> Array:
    """Convert a covariance to the data's units, in which it may overflow to infinity."""
    with np.errstate(over="ignore"):
        return covariance * x.unit * y.unit


def estimate_dependence(
    x: Distances, y: Distances, w: Array, clusters: Array | None = None
) -> Estimates:
    """Estimate the dependence under each column of (n, m) weights, which sum to one.

    The corrected correlation leaves out the pairs of rows within one of the `clusters`.
    """
    products, unbiased, noise = _compute_row_forms(_Operands(x, y), w)
    plug_in = compute_plug_in(w, *_split_terms(products))
    correlation = safe_sqrt(normalize_covariance(plug_in, noise))
    if clusters is not None:
        unbiased, noise = _center_distances(_shift_outliers(x, y, clusters), w)[2:]
    elif is_tracing() or (unbiased[1:] < _MAX_CANCELLATION * _sum_rows(w, products[3:])).any():
        unbiased, noise = _compute_row_forms(_shift_outliers(x, y), w)[1:]
    covariance = restore_units(plug_in[0], x, y)
    return Estimates(covariance, correlation, normalize_covariance(unbiased, noise))


def compute_influence(x: Distances, y: Distances, w: Array, clusters: Array | None = None) -> Array:
    """Return the derivative of the U-centred squared correlation in each log weight, shape (n, m).

    Centring minimises a sum of squares, so its own change does not contribute: the derivative of a
    covariance in w[i] is twice the weighted sum of row i of the product of the centred matrices.
    """
    operands = _shift_outliers(x, y, clusters)
    products, effects, covariances, noise = _center_distances(operands, w)
    # crossed[i, j] is matrix i times the weighted effects of matrix j.
    crossed = _multiply_distances(operands, xp.concatenate(list(w * effects), axis=1), 2)
    crossed = crossed.reshape(2, len(w), 2, -1).swapaxes(1, 2)

    def sum_outside_cluster(values: Array) -> Array:
        return _sum_rows(w, values) - sum_within_clusters(w * values, clusters)

    def sum_centered_row(i: int, j: int, mixed: Array) -> Array:
        alpha, beta = effects[i], effects[j]
        outside = alpha * sum_outside_cluster(beta) + sum_outside_cluster(alpha * beta)
        return mixed - alpha * products[j] - crossed[j, i] - crossed[i, j] + outside

    rows = map(sum_centered_row, (0, 0, 1), (1, 0, 1), products[2:])
    return 2 * w * differentiate_correlation(covariances, tuple(rows), noise)


def differentiate_correlation(covariances: Triple, changes: Triple, noise: Array = (0, 0)) -> Array:
    """Return the change in `normalize_covariance` that small `changes` in its terms cause."""
    xy, xx, yy = covariances
    varies = (xx > noise[0]) & (yy > noise[1])
    xx, yy = xp.where(varies, xx, 1), xp.where(varies, yy, 1)
    change = changes[0] - xy * (changes[1] / xx + changes[2] / yy) / 2
    return xp.where(varies, change / xp.sqrt(xx) / xp.sqrt(yy), 0)
