"""Long jobs: refuse those that cannot fit, and show the progress of the rest."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax

from geojax._core.backend import is_cpu_backend, is_inside_jit

T = TypeVar("T")

_MIN_CHECKED_BYTES = 2**28
_PROGRESS_DELAY_SECONDS = 3.0
_REFRESH_SECONDS = 0.5
_CGROUP_DIRECTORY = Path("/sys/fs/cgroup")
# The files with a container's limit, usage and statistics under cgroup v2 and v1.
_CGROUP_FILES = (
    ("memory.max", "memory.current", "memory.stat"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.stat"),
)


def _get_memory_stats() -> dict[str, int] | None:
    return None if is_cpu_backend() else jax.local_devices()[0].memory_stats()


def get_accelerator_memory() -> int:
    """Return the bytes that JAX may allocate on the accelerator, or 0 on a CPU."""
    stats = _get_memory_stats()
    return stats["bytes_limit"] if stats else 0


def get_free_memory() -> int:
    """Return the bytes that can still be allocated on the device, within any container's limit."""
    if stats := _get_memory_stats():
        return stats["bytes_limit"] - stats["bytes_in_use"]
    import psutil

    free = [psutil.virtual_memory().available]
    for names in _CGROUP_FILES:
        with contextlib.suppress(OSError, ValueError):  # no such cgroup, or its limit is "max"
            limit, usage, statistics = ((_CGROUP_DIRECTORY / name).read_text() for name in names)
            counters = dict(line.split() for line in statistics.splitlines())
            free.append(int(limit) - int(usage) + int(counters.get("inactive_file", 0)))
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (address_limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(address_limit - process.memory_info().vms)
    return min(free)


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise MemoryError, before anything is allocated, if the device lacks `n_bytes`."""
    if n_bytes > _MIN_CHECKED_BYTES and n_bytes > (free := get_free_memory()):
        raise MemoryError(
            f"{what} would need {n_bytes / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. {remedy}"
        )


def _is_interactive() -> bool:
    """Tell whether standard error is a terminal or a notebook, and not a log."""
    stream = sys.stderr
    return stream is not None and (
        stream.isatty() or type(stream).__module__.startswith("ipykernel")
    )


def _open_bar(description: str, **options: Any) -> Any:
    from tqdm.auto import tqdm

    return tqdm(desc=description, leave=False, **options)


def track_progress(steps: Sequence[T], description: str) -> Iterator[T]:
    """Iterate over the steps of a job, with a bar once it has run for a few seconds.

    Compiled code cannot be interrupted, so a step should take a second or so and wait for its
    result: Ctrl-C takes effect between steps. Setting ``TQDM_DISABLE=1`` hides the bar.
    """
    start, is_shown = time.monotonic(), not is_inside_jit() and _is_interactive()
    for index, step in enumerate(steps):
        if is_shown and index and time.monotonic() - start >= _PROGRESS_DELAY_SECONDS:
            with _open_bar(
                description, iterable=steps[index:], initial=index, total=len(steps)
            ) as bar:
                yield from bar
            return
        yield step


@contextlib.contextmanager
def track_elapsed_time(description: str) -> Iterator[None]:
    """Show the elapsed time of a long job whose number of steps is not known, such as a mean."""
    if is_inside_jit() or not _is_interactive():
        yield
        return
    finished, start = threading.Event(), time.monotonic()

    def refresh_bar() -> None:
        if finished.wait(_PROGRESS_DELAY_SECONDS):
            return
        with _open_bar(description, bar_format="{desc}") as bar:
            while not finished.wait(_REFRESH_SECONDS):
                bar.set_description_str(f"{description}: {time.monotonic() - start:.0f} s")

    thread = threading.Thread(target=refresh_bar, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
