import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm

from geojax import datasets
from geojax.geometry import (
    ChordalSphere,
    Discrete,
    Euclidean,
    KendallShape,
    Manifold,
    SPDAffineInvariant,
    SPDLogEuclidean,
    Sphere,
)
from geojax.learning import frechet_mean
from geojax.learning._location.mean import compute_weighted_mean
from tests.geometry import exact


def unit(X):
    return X / np.linalg.norm(X, axis=-1, keepdims=True)


def lowest_on_a_grid(X, weights):
    k = np.arange(20_000) + 0.5
    z, turn = 1 - k / 10_000, np.pi * (1 + 5**0.5) * k
    grid = np.stack([np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z], 1)
    return (np.arccos(np.clip(grid @ X.T, -1, 1)) ** 2 @ weights).min() / weights.sum()


def test_the_lowest_minimum_on_the_sphere():
    rng, field = np.random.default_rng(0), datasets.load_field_directions().directions
    n = len(field)
    ring = np.arange(n) * 2 * np.pi / 3
    cases = [
        (field, np.ones(n)),
        (np.stack([np.cos(ring), np.sin(ring), 0 * ring], 1), np.arange(n) < 3),
        (np.outer((-1) ** np.arange(n), [0, 0, 1]), np.arange(n) < 2),
        *((unit(rng.normal(size=(n, 3))), np.arange(n) < m) for m in (4, 7, 12, 30, 60, n)),
    ]
    for X, weights in cases:
        mean = frechet_mean(Sphere(3), X, weights=weights)
        assert mean.variance <= lowest_on_a_grid(X, 1.0 * weights) + 1e-12


def test_the_circle_and_the_chordal_mean():
    t = np.random.default_rng(0).uniform(-np.pi, np.pi, 40)
    X = np.stack([np.cos(t), np.sin(t)], axis=1)
    candidates = t.mean() + 2 * np.pi * np.arange(40) / 40
    costs = np.mean(np.angle(np.exp(1j * (candidates[:, None] - t))) ** 2, axis=1)
    assert frechet_mean(Sphere(2), X).variance == pytest.approx(costs.min(), rel=1e-14)
    assert_allclose(frechet_mean(ChordalSphere(2), X).point, unit(X.mean(0)))


@pytest.mark.parametrize(("dtype", "condition"), [("float64", 1e12), ("float32", 1e5)])
def test_spread_and_ill_conditioned_matrices(dtype, condition):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        U = np.linalg.qr(rng.normal(size=(6, 3, 3)))[0]
        X = U * np.geomspace(1, condition, 3) @ U.mT * 10.0 ** rng.uniform(-9, 9, (6, 1, 1))
        X = ((X + X.mT) / 2).astype(dtype)
        mean = frechet_mean(SPDAffineInvariant(3), X, weights=np.ones(6))
        assert (
            exact.AffineInvariant.compute_gradient_norm(mean.point, X)
            < np.finfo(dtype).eps * condition
        )


@pytest.mark.parametrize("M", [Sphere(3), SPDAffineInvariant(2)], ids=repr)
def test_derivatives_in_the_data_and_the_weights(x64, M):
    rng = np.random.default_rng(0)
    X = np.asarray(M.random_point(0, 6))
    X = unit(X + 1) if X.ndim == 2 else X
    dX, dw, loading = X[::-1] - X, rng.normal(size=6), rng.normal(size=M.shape)

    def f(t):
        mean = frechet_mean(M, X + t * dX, weights=1 + t * dw)
        return jnp.vdot(loading, mean.point) + mean.variance

    run = jax.jit(jax.value_and_grad(f))
    assert float(run(0.0)[1]) == pytest.approx(float(run(1e-5)[0] - run(-1e-5)[0]) / 2e-5, rel=1e-7)


@dataclasses.dataclass(frozen=True)
class Positive(Manifold):
    """A user's own manifold, with none of the hooks: positive numbers, compared by their ratio."""

    shape, dim = (1,), 1
    drift: float = 0

    def project(self, x):
        return jnp.abs(x)

    def exp(self, p, v):
        return p * jnp.exp(v / p + self.drift)

    def log(self, p, q):
        return p * jnp.log(q / p)

    def transport(self, p, q, v):
        return v * q / p

    def to_coordinates(self, p, v):
        return v / p

    def from_coordinates(self, p, c):
        return c * p


NUMBERS = np.array([[1.0], [2], [32]])


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_a_manifold_without_hooks(scale):
    assert_allclose(frechet_mean(Positive(), scale * NUMBERS).point, 4 * scale, rtol=1e-14)


def test_second_derivative_and_negative_weights(x64):
    def mean(t):
        weights = jnp.array([1 + t, -t, 0])
        return compute_weighted_mean(Positive(), NUMBERS, weights, NUMBERS[2]).point[0]

    found = jax.jit(jax.vmap(jax.grad(jax.grad(mean))))(jnp.array([0.0, 1]))
    assert_allclose(found, np.log(2) ** 2 / np.array([1, 2]), rtol=1e-12)


def test_failure_raises_or_is_reported(x64):
    broken = Positive(drift=50)
    with pytest.raises(RuntimeError, match="did not converge"):
        frechet_mean(broken, NUMBERS)
    assert not jax.jit(frechet_mean)(broken, NUMBERS).converged


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1], r"weights\[1\] is -1"),
        ([0, 0, 0], "all zero"),
        ([1, np.nan, 1], "sample 1"),
        ([1, 1], "Unequal"),
        (NUMBERS, "one number for each"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        frechet_mean(Euclidean(1), NUMBERS, weights=weights)


def test_bad_samples_and_spaces():
    with pytest.raises(ValueError, match="Too few"):
        frechet_mean(Euclidean(1), NUMBERS[:0])
    with pytest.raises(TypeError, match="has no mean"):
        frechet_mean(Discrete(), ["a", "b"])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("signed", [False, True])
def test_mean_of_tight_shapes_far_from_the_first_sample(x64, dtype, signed):
    M, rng, eps = KendallShape((6, 2)), np.random.default_rng(0), np.finfo(dtype).eps
    mean_of = jax.jit(lambda X, w: compute_weighted_mean(M, X, w, X[1]))
    for spread in np.geomspace(eps, 0.1, 30):
        X = rng.normal(size=(6, 2)) + spread * rng.normal(size=(9, 6, 2))
        X[0] = rng.normal(size=(6, 2))
        w = np.append(0, rng.uniform(-0.3 * signed, 1, 8))
        X, w = X.astype(dtype), (w / w.sum()).astype(dtype)
        mean = mean_of(X, w)
        logs = np.asarray(M.log(mean.point, X), float).reshape(9, -1)
        assert mean.converged
        assert mean.n_iter <= 4
        assert np.linalg.norm(w @ logs) < 16 * eps
        assert abs(mean.variance - w @ (logs**2).sum(1)) < 64 * eps * (spread + eps)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_log_euclidean_mean_of_many_large_matrices(dtype):
    rng = np.random.default_rng(0)
    logs, weights = rng.normal(0, 0.1, (201, 8, 8)), rng.random(201)
    logs += logs.mT
    mean = frechet_mean(SPDLogEuclidean(8), expm(logs).astype(dtype), weights=weights)
    assert mean.point.dtype == dtype
    expected = expm(np.average(logs, axis=0, weights=weights))
    assert_allclose(mean.point, expected, atol=64 * np.finfo(dtype).eps)
