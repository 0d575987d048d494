import io
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

from geojax._core import jobs, threads
from geojax.geometry import Euclidean, SPDAffineInvariant, Sphere
from geojax.learning import frechet_mean


class Terminal(io.StringIO):
    def isatty(self):
        return True


def capture_stderr(monkeypatch, stream, delay):
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(jobs, "_PROGRESS_DELAY_SECONDS", delay)
    monkeypatch.setattr(jobs, "_REFRESH_SECONDS", 0.01)
    return stream


@pytest.mark.parametrize(
    ("stream_type", "delay", "is_shown"),
    [(Terminal, 0, True), (Terminal, 60, False), (io.StringIO, 0, False)],
)
def test_a_bar_appears_only_on_long_interactive_jobs(monkeypatch, stream_type, delay, is_shown):
    stream = capture_stderr(monkeypatch, stream_type(), delay)
    assert list(jobs.track_progress(range(3), "Counting")) == [0, 1, 2]
    assert ("Counting" in stream.getvalue()) == is_shown


def test_a_long_mean_shows_its_elapsed_time(monkeypatch):
    stream, find_mean = capture_stderr(monkeypatch, Terminal(), 0), Euclidean.find_mean

    def find_mean_after_bar(*args):
        deadline = time.monotonic() + 30
        while "mean" not in stream.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
        return find_mean(*args)

    monkeypatch.setattr(Euclidean, "find_mean", find_mean_after_bar)
    frechet_mean(Euclidean(7), np.ones((3, 7)))
    assert "Fréchet mean" in stream.getvalue()


@pytest.mark.parametrize(
    "call",
    [
        lambda: Sphere(3).random_point(0, 10**12),
        lambda: Euclidean(1).dist(np.zeros((2_000_000, 1, 1)), np.zeros((1, 2_000_000, 1))),
        lambda: Sphere(2).geodesic(np.tile([1.0, 0], (10**6, 1, 1)), [0, 1], np.zeros(10**6)),
    ],
)
def test_a_job_that_cannot_fit_is_refused(call):
    with pytest.raises(MemoryError, match=r"would need .* GB"):
        call()


@pytest.mark.parametrize("names", jobs._CGROUP_FILES)
def test_a_container_limit_counts(monkeypatch, tmp_path, names):
    (tmp_path / "memory").mkdir()
    for name, text in zip(
        names, ["900000000\n", "600000000\n", "inactive_file 100000000\n"], strict=True
    ):
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(jobs, "_CGROUP_DIRECTORY", tmp_path)
    monkeypatch.setattr(jobs, "is_cpu_backend", lambda: True)
    with pytest.raises(MemoryError, match=r"0\.5 GB, and 0\.4 GB is free"):
        jobs.require_memory(5e8, "The job", "")


def test_overlapping_thread_pools_restore_the_blas_threads():
    def count_blas_threads():
        libraries = threadpoolctl.threadpool_info()
        return {library["num_threads"] for library in libraries if library["user_api"] == "blas"}

    first_open, second_open, first_closed = (threading.Event() for _ in range(3))

    def hold_pool(before, opened, until):
        assert before is None or before.wait(60)
        with threads.open_thread_pool(SPDAffineInvariant(12)):
            opened.set()
            assert until.wait(60)
        first_closed.set()

    with threadpoolctl.threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        expected = count_blas_threads()
        calls = [(None, first_open, second_open), (first_open, second_open, first_closed)]
        list(pool.map(lambda events: hold_pool(*events), calls))
        assert count_blas_threads() == expected
