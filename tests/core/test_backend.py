"""Which backend runs a call, and what the caller can observe of it."""

import multiprocessing
import subprocess
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from geojax._core import backend
from geojax._core.backend import dispatch, force_backend, is_tracing, xp
from geojax._core.precision import precise
from geojax.geometry import Euclidean, Sphere


@pytest.fixture
def automatic_backend():
    with force_backend(None):
        yield


cpu_only = pytest.mark.skipif(not backend.is_cpu_backend(), reason="accelerators always compile")


@pytest.mark.parametrize(
    "transform",
    [jax.jit, jax.vmap, jax.jacfwd, jax.jacrev, lambda f: lambda x: jax.lax.map(f, x)],
)
def test_every_transformation_is_detected_even_without_traced_arguments(transform):
    namespaces = []

    def record_namespace(x):
        namespaces.append((is_tracing(), xp.sin))
        return x

    transform(record_namespace)(jnp.ones(2))
    assert namespaces == [(True, jnp.sin)]
    assert not is_tracing() and xp.sin is np.sin


def test_control_flow_gives_the_values_of_literal_loops(each_backend):
    @backend.jit
    def run(X):
        total, sums = backend.scan(lambda s, x: (s + x, s + x), 0 * X[0], X, reverse=True)
        doubled = backend.while_loop(lambda x: x.sum() < 100, lambda x: 2 * x, total)
        products = backend.vmap(xp.dot, (1, None))(X, X[:, 0])
        return sums, doubled, products, backend.add_at(X, xp.array([0, 0]), 1.0)

    X = np.arange(6.0).reshape(3, 2)
    sums, doubled, products, added = run(X)
    assert_array_equal(sums, [[6, 9], [6, 8], [4, 5]])
    assert_array_equal(doubled, [48, 72])
    assert_array_equal(products, [20, 26])
    assert_array_equal(added - X, [[2, 2], [0, 0], [0, 0]])


def build_slow_function(seconds, **options):
    """Return a function that is slow on NumPy only, and that returns whether it was traced."""

    @backend.jit(**options)
    def report_tracing(x):
        deadline = time.thread_time() + seconds
        while not is_tracing() and time.thread_time() < deadline:
            pass
        return xp.asarray(is_tracing())

    return report_tracing


@cpu_only
def test_a_repeated_call_is_compiled_and_a_new_shape_is_not(automatic_backend):
    call = precise(build_slow_function(0.07, compile_seconds=1e3))
    assert [bool(call(np.ones(3))) for _ in range(6)] == [False] * 4 + [True] * 2
    assert not call(np.ones(4))


@cpu_only
def test_numpy_is_used_again_if_the_compiled_program_is_slower(automatic_backend):
    @precise
    @backend.jit(compile_seconds=0)
    def report_tracing(x):
        if is_tracing():
            jax.debug.callback(lambda: time.sleep(0.2), ordered=True)
        return xp.asarray(is_tracing())

    assert [bool(report_tracing(np.ones(3))) for _ in range(6)] == [False, *[True] * 4, False]


@cpu_only
def test_within_one_public_call_the_compile_estimate_decides(automatic_backend):
    function = build_slow_function(0.07, compile_seconds=1e3)
    assert not precise(lambda: any(function(np.ones(3)) for _ in range(6)))()


@cpu_only
def test_a_slow_python_loop_is_handed_to_the_compiler(automatic_backend):
    function = backend.jit(backend.vmap(build_slow_function(0.03)))
    assert function(np.ones(1000)).all()


def test_compiled_programs_are_released(monkeypatch):
    function = backend.jit(lambda x: x + 1)
    client = jax.devices()[0].client
    with force_backend("jax"):
        counts = []
        for n in range(dispatch._MAX_COMPILED_PROGRAMS + 20):
            function(np.ones(n))
            counts.append(len(client.live_executables()))
    assert counts[-1] <= counts[-15]


@pytest.mark.parametrize(
    ("enable_x64", "dtype", "expected"),
    [(False, "float64", np.ndarray), (False, "float32", jax.Array), (True, "float64", jax.Array)],
)
def test_return_types_do_not_depend_on_the_backend(each_backend, enable_x64, dtype, expected):
    with jax.enable_x64(enable_x64):
        X = np.eye(3, dtype=dtype)
        for result in (Sphere(3).log(X[0], X), Sphere(3).pairwise_dist(X)):
            assert isinstance(result, expected) and result.dtype == dtype
            assert expected is jax.Array or result.flags.writeable


def test_a_result_is_never_a_view_of_an_input():
    X = np.ones((2, 3))
    assert not np.shares_memory(Euclidean(3).project(X), X)


FORK_SCRIPT = """
import dataclasses, multiprocessing, numpy as np, jax.numpy as jnp
from geojax import geometry, learning
from geojax._core.backend import force_backend

@dataclasses.dataclass(frozen=True)
class Line(geometry.MetricSpace):
    shape = ()
    def dist(self, p, q):
        return jnp.abs(p - q)

def compute_variance(dtype):
    return float(learning.frechet_mean(geometry.Euclidean(1), np.array([0, 2], dtype)).variance)

def report_error(_):
    try:
        Line().dist(0.0, 1.0)
    except RuntimeError as error:
        return "spawn" in str(error)

with force_backend("jax"):
    compute_variance("float64")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.map(compute_variance, ["float64", "float32"]), pool.map(report_error, [0]))
"""


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
def test_a_forked_pool_works_or_names_spawn():
    run = subprocess.run([sys.executable, "-c", FORK_SCRIPT], capture_output=True, timeout=120)
    assert run.stdout.decode().strip() == "[1.0, 1.0] [True]", run.stderr


def test_a_mesh_set_by_the_caller_changes_nothing(each_backend):
    with jax.set_mesh(jax.make_mesh((1,), ("devices",))):
        assert_allclose(Euclidean(2).pairwise_dist([[0, 0], [3, 4]]), [[0, 5], [5, 0]])
