"""Tests run with JAX's 64-bit mode off, as users start out; the `x64` fixture turns it on."""

import os
from pathlib import Path

import jax
import pytest
from hypothesis import HealthCheck, settings

from geojax._core.backend import force_backend
from tests.accelerator import emulate_accelerator

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--backend", default="numpy", choices=["numpy", "jax"], help="for eager calls")
    parser.addoption("--optimized", action="store_true", help="compile as users do, which is slow")
    parser.addoption("--emulate-accelerator", action="store_true", help="see tests/accelerator.py")


def pytest_configure(config):
    """Compile quickly: the tests' data is small, so compiling takes nearly all of their time."""
    if not config.getoption("--optimized"):
        flags = ["--xla_backend_optimization_level=0"]
        if jax.__version_info__ < (0, 11):
            flags.append("--xla_cpu_use_fusion_emitters=false")
        os.environ["XLA_FLAGS"] = " ".join([*flags, os.environ.get("XLA_FLAGS", "")])
    if config.getoption("--emulate-accelerator"):
        config.option.backend = "jax"
        emulate_accelerator()


@pytest.fixture(autouse=True, scope="session")
def default_backend(pytestconfig):
    """Fix the backend of eager calls, which otherwise depends on how long earlier ones took."""
    with force_backend(pytestconfig.getoption("--backend")):
        yield


@pytest.fixture(params=["numpy", "jax"])
def each_backend(request):
    """Run a test with its eager calls on NumPy, and again compiled."""
    with force_backend(request.param):
        yield request.param


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def external():
    """Return the directory of real data that cannot be redistributed; tests skip without it."""
    shared = os.environ.get("GEOJAX_SHARED", Path(__file__).parents[1] / "shared")
    data_directory = Path(shared) / "data" / "external"
    if not data_directory.is_dir():
        pytest.skip("the external data is absent")
    return data_directory
