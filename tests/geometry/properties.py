"""What every space must satisfy. A space's test file subclasses one of the two suites.

Every test runs on both backends. Compiling is slow, so each suite evaluates its identities in one
program for each precision, and the tests read the results.
"""

import functools
import pickle
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from geojax._core import backend
from geojax._core.backend import xp
from geojax.learning import frechet_mean

N = 6
DTYPES = pytest.mark.parametrize("dtype", ["float64", "float32"])


def cache_per_class(method):
    """Run a method of a suite once for each class, in 64-bit mode only if it works in float64."""

    @functools.cache
    def run(cls, backend_name, dtype):
        instance = cls()
        instance.backend_name = backend_name
        with jax.enable_x64(dtype == "float64"):
            return SimpleNamespace(**jax.tree.map(np.asarray, method(instance, dtype)))

    return lambda self, dtype="float64": run(type(self), self.backend_name, dtype)


class MetricSpaceProperties:
    """Set `space`. Override `points` unless it has `random_point`, and `isometry` if it has one."""

    space = None
    max_error_epsilons = 300
    differentiable = True
    backend_name = "numpy"

    @pytest.fixture(autouse=True)
    def select_backend(self, each_backend):
        self.backend_name = each_backend

    def jit(self, function):
        return (jax.jit if self.backend_name == "jax" else backend.jit)(function)

    def require_derivatives(self):
        if self.backend_name == "numpy":
            pytest.skip("derivatives are always compiled")

    @pytest.fixture(autouse=True)
    def compile_quickly(self):
        """Skip optimisation here; the tests of accuracy run the code that users get."""
        before = jax.config.read("jax_disable_most_optimizations")
        jax.config.update("jax_disable_most_optimizations", True)
        yield
        jax.config.update("jax_disable_most_optimizations", before)

    def points(self, n):
        """Return n points in general position, in float64."""
        return self.space.random_point(0, n)

    def isometry(self, X):
        """Move float64 points in a way that keeps their distances."""
        return X

    @cache_per_class
    def samples(self, dtype):
        X = np.asarray(self.points(N))
        return {"X": X, "moved": np.asarray(self.isometry(X))}

    def sample(self, dtype="float64"):
        return self.samples().X.astype(dtype)

    def assert_close(self, actual, expected, dtype="float64", scale=None):
        scale = np.abs(expected).max() if scale is None else scale
        assert (
            np.abs(actual - expected).max() <= self.max_error_epsilons * np.finfo(dtype).eps * scale
        )

    @cache_per_class
    def compute_distances(self, dtype):
        M = self.space

        @self.jit
        def run(X, moved):
            both = xp.concatenate([X, moved])
            A = M.prepare(xp.concatenate([X, X[:2]]))
            return {
                "dist": M.dist(both[:, None], both[None]),
                "squared": backend.vmap(M.squared_dist, (0, None))(X, X[0]),
                "block": M.block_dist(A, A),
                "block_squared": M.block_squared_dist(A, jax.tree.map(lambda a: a[1:3], A)),
                "belongs": M.belongs(X),
            }

        return run(self.sample(dtype), self.samples().moved.astype(dtype))

    @DTYPES
    def test_distance_is_a_metric(self, dtype):
        out = self.compute_distances(dtype)
        D = out.dist[:N, :N]
        assert out.belongs.all() and out.belongs.shape == (N,)
        assert D.dtype == dtype and D.max() > 0
        self.assert_close(D, D.T, dtype)
        self.assert_close(np.diag(D), 0, dtype, D.max())
        self.assert_close(np.maximum(D[:, None] - D[:, :, None] - D[None], 0), 0, dtype, D.max())
        self.assert_close(out.squared, D[:, 0] ** 2, dtype)

    @DTYPES
    def test_isometry_keeps_distances(self, dtype):
        D = self.compute_distances(dtype).dist
        self.assert_close(D[N:, N:], D[:N, :N], dtype)

    def test_precisions_agree(self):
        self.assert_close(
            self.compute_distances("float32").dist, self.compute_distances().dist, "float32"
        )

    @DTYPES
    def test_blocks_agree_with_dist_at_repeated_points(self, dtype):
        out, rows = self.compute_distances(dtype), np.arange(N + 2) % N
        D = out.dist[rows][:, rows]
        assert out.block.dtype == out.block_squared.dtype == dtype
        self.assert_close(out.block, D, dtype)
        self.assert_close(out.block_squared, D[:, 1:3] ** 2, dtype)

    def test_eager_pairwise_is_float64_and_exactly_symmetric(self):
        X = self.sample()
        D = self.space.pairwise_dist(X)
        assert isinstance(D, np.ndarray) and D.dtype == np.float64
        assert_array_equal(D, D.T)
        assert_array_equal(np.diag(D), 0)
        self.assert_close(D, self.compute_distances().dist[:N, :N])
        assert_array_equal(X, self.sample())

    def test_nan_is_refused_by_sample(self):
        X = self.sample()
        X[3] = np.nan
        with pytest.raises(ValueError, match=r"X\[3\].*(sample|row) 3"):
            self.space.pairwise_dist(X)

    def test_space_is_a_static_value(self):
        copy = pickle.loads(pickle.dumps(self.space))
        assert copy == self.space and hash(copy) == hash(self.space)
        assert jax.tree.leaves(self.space) == []

    def test_block_gradient_is_right_with_repeated_points(self, x64):
        self.require_derivatives()
        if not self.differentiable:
            pytest.skip("the distance is not continuous")
        M, X = self.space, self.sample()
        W = np.random.default_rng(0).uniform(size=(N + 1, N + 1))

        def total(X):
            A = M.prepare(xp.concatenate([X, X[:1]]))
            return xp.sum(W * M.block_dist(A, A))

        run = jax.jit(jax.value_and_grad(total))
        step = 1e-6 * (np.roll(X, 1, axis=0) - X)
        slope = float(run(X + step)[0] - run(X - step)[0]) / 2
        assert np.vdot(run(X)[1], step) == pytest.approx(slope, rel=1e-5)


class ManifoldProperties(MetricSpaceProperties):
    """The same, and the identities between exp, log, transport, coordinates and the mean."""

    def coordinates(self, dtype):
        """Return two stacks of coordinates, short enough to stay inside the injectivity radius."""
        c = np.random.default_rng(1).normal(size=(2, N, self.space.dim))
        return (0.3 * c / np.linalg.norm(c, axis=-1, keepdims=True)).astype(dtype)

    @cache_per_class
    def evaluate_identities(self, dtype):
        M = self.space

        @self.jit
        def run(p, c):
            q = xp.roll(p, 1, axis=0)
            u = M.from_coordinates(p, c)
            near = M.exp(p, u[0])
            v, back, short = M.log(xp.stack([p, q, p]), xp.stack([q, p, near]))
            moved = M.transport(p, q, xp.stack([u[0], u[1], v]))
            third = M.geodesic(p, q, 1 / 3)
            ends = xp.stack([M.exp(p, v), third, M.project(q)])
            return {
                "u": u,
                "short": short,
                "back": back,
                "moved": moved,
                "c": M.to_coordinates(p, xp.stack([u[0], u[1], v])),
                "log_coordinates": M.log_coordinates(p, q),
                "metric": M.metric(xp.stack([p, q]), *xp.stack([u, moved[:2]], axis=1)),
                "norm": M.norm(p, v),
                "to_ends": M.dist(ends[:, None], xp.stack([p, q])),
                "belongs": M.belongs(xp.concatenate([ends, near[None]])),
            }

        return run(self.sample(dtype), self.coordinates(dtype))

    def get_geodesic_lengths(self):
        return self.compute_distances().dist[np.arange(N), np.roll(np.arange(N), 1)]

    @DTYPES
    def test_results_keep_the_dtype_and_the_manifold(self, dtype):
        out = vars(self.evaluate_identities(dtype)).copy()
        assert out.pop("belongs").all()
        assert {x.dtype.name for x in out.values()} == {dtype}

    @DTYPES
    def test_exp_and_log_invert_each_other(self, dtype):
        out = self.evaluate_identities(dtype)
        self.assert_close(out.short, out.u[0], dtype, np.abs(out.back).max())
        self.assert_close(out.to_ends[0, 1], 0, dtype, self.get_geodesic_lengths().max())

    @DTYPES
    def test_distance_is_the_norm_of_log(self, dtype):
        self.assert_close(self.evaluate_identities(dtype).norm, self.get_geodesic_lengths(), dtype)

    @DTYPES
    def test_coordinates_are_orthonormal(self, dtype):
        out, c = self.evaluate_identities(dtype), self.coordinates(dtype)
        self.assert_close(out.c[:2], c, dtype)
        self.assert_close(out.metric[0], np.sum(c[0] * c[1], axis=-1), dtype, 1)
        self.assert_close(np.linalg.norm(out.c[2], axis=-1), self.get_geodesic_lengths(), dtype)
        self.assert_close(out.log_coordinates, out.c[2], dtype)

    @DTYPES
    def test_transport_is_an_isometry_along_the_geodesic(self, dtype):
        out = self.evaluate_identities(dtype)
        self.assert_close(out.metric[1], out.metric[0], dtype, 1)
        self.assert_close(out.moved[2], -out.back, dtype)

    @DTYPES
    def test_geodesic_divides_the_distance(self, dtype):
        self.assert_close(
            self.evaluate_identities(dtype).to_ends[1],
            np.outer([1, 2], self.get_geodesic_lengths()) / 3,
            dtype,
        )

    @DTYPES
    def test_project_keeps_points(self, dtype):
        self.assert_close(
            self.evaluate_identities(dtype).to_ends[2, 1],
            0,
            dtype,
            self.get_geodesic_lengths().max(),
        )

    def test_derivatives_at_coincident_points(self, x64):
        """In normal coordinates at p, the squared distance to p is |c|² and log is c."""
        self.require_derivatives()
        M, c = self.space, self.coordinates("float64")[0, 0]

        @jax.jit
        def run(p):
            def at(c):
                return M.exp(p, M.from_coordinates(p, c))

            zero = xp.zeros_like(c)
            gradient = jax.grad(lambda c: M.squared_dist(p, at(c)))
            vjp = jax.grad(lambda b: M.log_coordinates(p, at(b)) @ c)(zero)
            return *jax.jvp(gradient, (zero,), (c,)), vjp

        gradient, curvature, vjp = run(self.sample()[0])
        self.assert_close(gradient, 0, scale=1)
        self.assert_close(curvature, 2 * c, scale=1)
        self.assert_close(vjp, c, scale=1)

    @DTYPES
    def test_mean_is_stationary_and_beats_every_sample(self, dtype):
        M, X, weights = self.space, self.sample(dtype), np.arange(N) / (N * (N - 1) / 2)
        mean = frechet_mean(M, X, weights=3 * weights)
        assert mean.converged and mean.point.dtype == dtype and mean.point.shape == M.shape
        C = M.log_coordinates(np.asarray(mean.point, float), self.sample())
        self.assert_close(weights @ C, 0, dtype, self.get_geodesic_lengths().max())
        self.assert_close(mean.variance, weights @ np.sum(C**2, axis=-1), dtype)
        assert mean.variance < (self.compute_distances().dist[:N, :N] ** 2 @ weights).min()

    def test_wrong_shape_is_refused(self):
        X = self.sample()
        with pytest.raises(ValueError, match="q has shape"):
            self.space.dist(X[0], np.concatenate([X[0], X[0]]))
