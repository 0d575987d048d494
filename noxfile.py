"""Development tasks: ``nox -l`` lists them. The first four are what CI runs."""

import tempfile
import tomllib
import zipfile
from pathlib import Path

import nox

nox.options.sessions = ["lint", "tests", "docs", "install"]
ROOT = Path(__file__).parent
FIRST_RELEASE = "eed8f4f"


@nox.session
def lint(session):
    """Run ruff on all code and mypy on the source."""
    session.install("-e", ".[imaging,plot,sklearn]", "mypy", "ruff")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")


@nox.session
def tests(session):
    """Run the tests and the examples in docstrings; add ``-- --optimized`` before a release."""
    session.install("-e", ".[test]")
    session.run("python", "-m", "pytest", "-n", "2", *session.posargs)


@nox.session(python=["3.12", "3.14"])
def newest(session):
    """Run the tests on the newest JAX, installed from wheels alone."""
    session.install("--only-binary", ":all:", "--upgrade", "jax", ".")
    tests(session)


@nox.session(python="3.11")
def oldest(session):
    """Run the tests with each dependency at its lower bound."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [project["optional-dependencies"][name] for name in ("imaging", "plot", "sklearn")]
    bounds = [bound for group in (project["dependencies"], *extras) for bound in group]
    session.install("-e", ".[test]", *(bound.replace(">=", "==") for bound in bounds))
    # scikit-learn 1.6 cannot import its estimator checks without this variable.
    session.run("python", "-m", "pytest", "-n", "2", *session.posargs, env={"SCIPY_ARRAY_API": "1"})


@nox.session
def compiled(session):
    """Run the tests with every eager call compiled, and those of geometry as on a GPU."""
    session.install("-e", ".[test]")
    session.run("python", "-m", "pytest", "-n", "2", "--backend=jax", *session.posargs)
    session.run("python", "-m", "pytest", "-n", "2", "--emulate-accelerator", "tests/geometry")


@nox.session
def docs(session):
    """Build the site, executing every notebook, with warnings as errors."""
    session.install("-e", ".[docs]")
    session.run("python", "-m", "sphinx", "-W", "-b", "html", "docs", "docs/_build/html")


@nox.session(venv_backend="venv")
def install(session):
    """Run the main job outside the checkout, from a built wheel and from a git URL."""
    with tempfile.TemporaryDirectory() as directory, session.chdir(directory):
        session.run("python", "-m", "pip", "wheel", "-q", "--no-deps", str(ROOT))
        (wheel,) = Path().glob("*.whl")
        expected = {"geojax/py.typed", "geojax/datasets/data/trilobite_cephala.tps"}
        if missing := expected - set(zipfile.ZipFile(wheel).namelist()):
            session.error(f"The wheel lacks {missing}.")
        for source in (f"{wheel}[plot]", f"git+{ROOT.as_uri()}"):
            session.install(source)
            session.run("python", str(ROOT / "examples" / "quickstart.py"))
            session.run("python", "-m", "pip", "uninstall", "-qy", "geojax-stats")


@nox.session
def benchmarks(session):
    """Time geojax beside its peers; arguments go to ``python -m benchmarks``."""
    session.install("-e", ".[bench]")
    # geomstats needs an older NumPy than JAX does.
    other = Path(session.create_tmp()).resolve() / "geomstats"
    python = str(other / "bin" / "python")
    session.run("python", "-m", "venv", str(other))
    session.run(
        python, "-m", "pip", "install", "-q", "geomstats", "autograd", "numpy<2", external=True
    )
    release = other.with_name("release")
    session.install("--no-deps", "--target", str(release), f"git+{ROOT.as_uri()}@{FIRST_RELEASE}")
    environment = {"GEOMSTATS_PYTHON": python, "GEOJAX_RELEASE": str(release)}
    session.run("python", "-m", "benchmarks", *session.posargs, env=environment)


def run_studies(session, *modules):
    """Run modules of the studies directory."""
    session.install("-e", ".[plot]")
    for module in modules:
        session.run("python", "-m", f"studies.{module}", *session.posargs)


@nox.session
def calibration(session):
    """Measure the type I error and power of the conditional test, and write their page."""
    run_studies(session, "calibration")
    session.run("python", "-m", "studies.calibration_page")


@nox.session
def paper(session):
    """Reproduce Figures 1 and 2 of Pan et al. (2017)."""
    run_studies(session, "paper")


@nox.session
def studies(session):
    """Measure the error rates and coverage of the other tests, bands and regions."""
    run_studies(session, "independence", "coverage", "null_image", "tail", "tail_of_tests")
    run_studies(session, "linear_models", "geodesic", "mean_region", "pls", "outliers")
