import dataclasses
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigvalsh

from geojax._core.backend import dispatch, force_backend
from geojax._numerics.linalg import tridiagonal
from geojax.geometry import Euclidean, MetricSpace, Precomputed, SPDAffineInvariant, SPDLogEuclidean
from geojax.geometry._base import pairwise
from geojax.geometry._spd import pencils


@dataclasses.dataclass(frozen=True)
class AsymmetricManhattan(MetricSpace):
    """City blocks in tiny tiles, with a slight asymmetry such as rounding gives."""

    shape = (2,)
    tile_size = 4
    concurrent_tiles = True

    def dist(self, p, q):
        return jnp.abs(p - q).sum(-1) + 1e-13 * jnp.abs(p[..., 0])


def compute_manhattan(X, Y):
    return np.abs(X[..., :, None, :] - Y[..., None, :, :]).sum(-1)


X, Y = np.split(np.random.default_rng(0).normal(size=(2, 60, 2)), [49], axis=1)
MODES = pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "traced"])


@MODES
def test_tiles_cover_a_batch_symmetrically(x64, wrap):
    D = wrap(AsymmetricManhattan().pairwise_dist)(X)
    assert_allclose(D, compute_manhattan(X, X), atol=1e-12)
    assert_array_equal(D, D.mT)
    assert not np.einsum("...ii->...i", D).any()


@MODES
def test_two_samples_broadcast_and_promote(x64, wrap):
    single = Y[0].astype("float32")
    assert_allclose(
        wrap(AsymmetricManhattan().pairwise_dist)(X, single),
        compute_manhattan(X, single),
        atol=1e-12,
    )


def test_tiles_follow_the_precision_rule():
    double, single = (
        AsymmetricManhattan().pairwise_dist(X[0].astype(t)) for t in ("float64", "float32")
    )
    assert isinstance(double, np.ndarray) and double.dtype == np.float64
    assert isinstance(single, jax.Array) and single.dtype == np.float32


def test_gradient_through_tiles(x64):
    gradient = jax.jit(jax.grad(lambda X: AsymmetricManhattan().pairwise_dist(X).sum()))(X[0])
    assert_allclose(gradient, 2 * np.sign(X[0][:, None] - X[0]).sum(1), atol=1e-10)


def test_tiles_of_matrices_on_threads():
    A = np.random.default_rng(0).normal(size=(23, 20, 40))
    P = A @ A.mT
    expected = [[np.linalg.norm(np.log(eigvalsh(p, q))) for p in P] for q in P]
    assert_allclose(SPDAffineInvariant(20).pairwise_dist(P), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("M", "n"),
    [(SPDLogEuclidean(3), 1500), (SPDAffineInvariant(16), 90)],
    ids=repr,
)
def test_an_accelerator_computes_large_tiles_in_one_dispatch(M, n, x64, monkeypatch):
    A = np.random.default_rng(0).normal(size=(n, M.shape[0], 2 * M.shape[0]))
    with force_backend("numpy"):
        expected = M.pairwise_dist(A @ A.mT)
    monkeypatch.setattr(pairwise, "get_accelerator_memory", lambda: 2**30)
    for module in (pairwise, pencils, tridiagonal, dispatch):
        monkeypatch.setattr(module, "is_cpu_backend", lambda: False)
    with (
        mock.patch.object(dispatch, "_run_compiled", wraps=dispatch._run_compiled) as run,
        mock.patch.object(pairwise.backend, "scan", wraps=pairwise.backend.scan) as scan,
        force_backend("jax"),
    ):
        D = pairwise.compute_pairwise_distances(M, A @ A.mT)
    assert run.call_count == 1
    assert isinstance(D, jax.Array)
    (corners,) = (c.args[2] for c in scan.call_args_list if c.args[0].__name__ == "write_tile")
    assert len(corners) == 3  # a CPU would take 10
    assert_allclose(D, expected, atol=1e-12)
    assert_array_equal(D, D.T)


def test_no_points():
    assert Euclidean(2).pairwise_dist(np.zeros((0, 2)), Y[0]).shape == (0, 11)


def test_refusals():
    with pytest.raises(MemoryError, match="a few rows at a time"):
        Euclidean(1).pairwise_dist(np.zeros(3_000_000))
    with pytest.raises(ValueError, match=r"X has \(2,\) and Y has \(3,\)"):
        Euclidean(2).pairwise_dist(X, np.zeros((3, 5, 2)))
    with pytest.raises(ValueError, match="single point"):
        Euclidean(2).pairwise_dist([1, 2])
    with pytest.raises(ValueError, match="use pairwise_dist"):
        Euclidean(2).dist(X[0], Y[0])


@pytest.mark.parametrize(
    ("D", "message"),
    [
        ([[0, 1], [2, 0]], "differs from"),
        ([[1, 1], [1, 0]], "is not 0"),
        ([[0, -1], [-1, 0]], "negative"),
        ([0, 1, 2], "square"),
        ([[0, np.nan], [np.nan, 0]], "is nan"),
        (np.eye(300, k=299), r"X\[0, 299\] differs from"),
    ],
)
def test_precomputed_refuses_what_is_no_distance_matrix(D, message):
    with pytest.raises(ValueError, match=message):
        Precomputed().pairwise_dist(D)
