"""Print a Markdown table of times and peak memory for each suite, on the device JAX finds.

Peers that are not installed are left out. geomstats needs an older NumPy: point GEOMSTATS_PYTHON
at an interpreter that has it, and GEOJAX_RELEASE at the source directory of release 0.1.0, as
``nox -s benchmarks`` does.
"""

import argparse
import importlib
import os
import pickle
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
TABLE_DIRECTORY = ROOT / "docs" / "_benchmarks"
# The first two slow the peers' BLAS, and a cache on disk would shorten first calls.
REMOVED_VARIABLES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR")
COLUMNS = [
    "Case",
    "First call",
    "Ratio",
    "Warm",
    "Ratio",
    "Memory",
    "Peer: first / warm",
    "Difference",
]


def run_worker(suite, index, implementation):
    python = os.environ.get("GEOMSTATS_PYTHON") if implementation == "geomstats" else None
    environment = {k: v for k, v in os.environ.items() if k not in REMOVED_VARIABLES}
    if implementation == "0.1.0":
        if "GEOJAX_RELEASE" not in environment:
            return None
        environment["PYTHONPATH"] = environment["GEOJAX_RELEASE"]
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory) / "record"
        arguments = ["-m", "benchmarks.worker", suite, str(index), implementation, output_path]
        run = subprocess.run(
            [python or sys.executable, *arguments],
            cwd=ROOT,
            env=environment,
            capture_output=True,
            text=True,
        )
        if run.returncode == 0:
            return pickle.loads(output_path.read_bytes())
    if implementation != "geojax" and "ModuleNotFoundError" in run.stderr:
        return None
    raise RuntimeError(f"{implementation} failed on case {index} of {suite}:\n{run.stderr}")


def format_seconds(seconds):
    if seconds is None:
        return ""
    if seconds >= 1000:
        return f"{seconds:,.0f} s"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def format_ratio(peer_seconds, our_seconds):
    ratio = peer_seconds / our_seconds
    return f"{ratio:,.0f}x" if ratio >= 20 else f"{ratio:.1f}x" if ratio >= 0.2 else f"{ratio:.2f}x"


def measure_peers(suite, index, case):
    """Return each installed peer's record, with its times scaled to the whole job."""
    records = {}
    for name in case.peers:
        if record := run_worker(suite, index, name):
            if name in case.scale:  # the extra cost of a first call is paid only once
                warm = record["warm"] or record["first"]
                record["first"] += warm * (case.scale[name] - 1)
                record["warm"] = record["warm"] and warm * case.scale[name]
            records[name + " (extrapolated)" * (case.scale.get(name, 1) != 1)] = record
    return records


def measure_row(suite, index, case, with_peers):
    ours = run_worker(suite, index, "geojax")
    peers = measure_peers(suite, index, case) if with_peers else {}
    cells = [case.name]
    for column in ("first", "warm"):
        best = peers and ours[column] and min(record[column] for record in peers.values())
        cells += [format_seconds(ours[column]), format_ratio(best, ours[column]) if best else ""]
    cells.append(f"{ours['peak'] / 1e6:,.0f} MB")
    if not peers:
        return [*cells, "", ""]
    times = {k: filter(None, (r["first"], r["warm"])) for k, r in peers.items()}
    cells.append("; ".join(f"{k} {' / '.join(map(format_seconds, t))}" for k, t in times.items()))
    expected = np.array(min(peers.values(), key=lambda r: r["warm"] or r["first"])["values"])
    if not expected.size:
        return [*cells, ""]
    return [*cells, f"{np.abs(ours['values'] - expected).max() / np.abs(expected).max():.0e}"]


def main():
    available = sorted(path.stem for path in (ROOT / "benchmarks" / "suites").glob("[a-z]*.py"))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", help=f"any of {', '.join(available)}; default all but gpu"
    )
    parser.add_argument("--only", default="", help="a regular expression on the cases' names")
    parser.add_argument("--no-peers", action="store_true", help="time only geojax")
    parser.add_argument("--write", action="store_true", help="replace the tables in the docs")
    options = parser.parse_args()
    for suite in options.suites or [name for name in available if name != "gpu"]:
        module = importlib.import_module(f"benchmarks.suites.{suite}")
        table = f"| {' | '.join(COLUMNS)} |\n|---|{'--:|' * (len(COLUMNS) - 1)}"
        lines = [f"## Suite `{suite}`\n\n{module.__doc__.strip()}\n\n{table}"]
        print(lines[0])
        for index, case in enumerate(module.CASES):
            if re.search(options.only, case.name):
                cells = measure_row(suite, index, case, not options.no_peers)
                lines.append(f"| {' | '.join(cells)} |")
                print(lines[-1], flush=True)
        if options.write:
            TABLE_DIRECTORY.mkdir(exist_ok=True)
            (TABLE_DIRECTORY / f"{suite}.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
