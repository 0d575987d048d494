"""Reading landmark files and estimating covariances.

Files are written once to a temporary directory and read from the operating system's cache. ktch
reads TPS only. pyRiemann runs the same covariance estimator; it has none like ``"auto"``.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.case import Case


def build_tps_case(reader, n, k):
    def write_file():
        text = "".join(
            f"LM={k}\n" + "".join(f"{x:.5f} {y:.5f}\n" for x, y in points) + f"ID=s{i}\n"
            for i, points in enumerate(np.random.default_rng(0).uniform(0, 3000, (n, k, 2)))
        )
        directory = tempfile.TemporaryDirectory()  # removed when the worker releases it
        Path(directory.name, "specimens.tps").write_text(text)
        return (directory,)

    def prepare_geojax(directory):
        from geojax import io

        return lambda: getattr(io, reader)(Path(directory.name, "specimens.tps")).landmarks

    def prepare_ktch(directory):
        from ktch.io import read_tps

        return lambda: read_tps(Path(directory.name, "specimens.tps"))

    name = f"{reader}, {n:,} TPS specimens of {k} landmarks"
    return Case(name, write_file, prepare_geojax, {"ktch": prepare_ktch})


def build_covariance_case(n, d, time_count, shrinkage, estimator):
    def draw_series():
        rng = np.random.default_rng(0)
        return (rng.normal(size=(d, d)) @ rng.normal(size=(n, d, time_count)),)

    def prepare_geojax(x):
        from geojax.io import covariances

        return lambda: covariances(x, shrinkage=shrinkage)

    def prepare_pyriemann(x):
        from pyriemann.geometry.covariance import covariances

        return lambda: covariances(x, estimator=estimator)

    name = f"{shrinkage or 'sample'} covariances, {n:,} series of {d} × {time_count:,}"
    peers = {"pyRiemann": prepare_pyriemann} if estimator else {}
    return Case(name, draw_series, prepare_geojax, peers)


CASES = [
    build_tps_case("read_tps", 100, 12),
    build_tps_case("read_landmarks", 2000, 100),
    build_covariance_case(200, 8, 250, "ledoit-wolf", "lwf"),
    build_covariance_case(300, 64, 1000, "ledoit-wolf", "lwf"),
    build_covariance_case(300, 64, 1000, "auto", None),
    build_covariance_case(300, 22, 500, "oas", "oas"),
    build_covariance_case(300, 22, 500, 0, "scm"),
    build_covariance_case(300, 64, 1000, 0, "scm"),
]
