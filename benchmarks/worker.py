"""Time one implementation of one case in a fresh process, so that nothing is cached."""

import importlib
import pickle
import resource
import sys
import time

import numpy as np

WARM_SECONDS = 0.6
MIN_WARM_CALLS = 9  # geojax compiles a repeated call by its fifth use, and then compares both
MAX_WARMUP_SECONDS = 20.0
MAX_COMPARED_VALUES = 100_000


def time_call(call):
    start = time.perf_counter()
    result = call()
    if "jax" in sys.modules:
        sys.modules["jax"].block_until_ready(result)
    return time.perf_counter() - start, result


def measure_warm_seconds(call, first_seconds, may_compile):
    """Return the fastest further call; other load on the machine only ever adds time."""
    fastest, slowest, total, count = first_seconds, 0.0, 0.0, 0
    while not count or first_seconds + total < MAX_WARMUP_SECONDS:
        seconds = time_call(call)[0]
        fastest, slowest = min(fastest, seconds), max(slowest, seconds)
        total, count = total + seconds, count + 1
        # The slowest call may have compiled, so it does not count towards the time.
        timed_seconds = total - may_compile * slowest
        if timed_seconds >= WARM_SECONDS and (count >= MIN_WARM_CALLS or not may_compile):
            break
    return fastest


def main(suite, index, implementation, output_path):
    case = importlib.import_module(f"benchmarks.suites.{suite}").CASES[int(index)]
    is_ours = implementation == "geojax"
    call = (case.ours if is_ours else case.peers[implementation])(*case.data())
    first_seconds, result = time_call(call)
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    values = np.asarray([] if result is None else result).ravel()
    values = values[:: 1 + values.size // MAX_COMPARED_VALUES].tolist()
    del result
    warm_seconds = measure_warm_seconds(call, first_seconds, is_ours) if case.repeat else None
    record = {"first": first_seconds, "warm": warm_seconds, "peak": peak_bytes, "values": values}
    with open(output_path, "wb") as file:
        pickle.dump(record, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
