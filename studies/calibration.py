"""Type I error and power of the conditional test at level 0.05, with 99 resamples.

Counts are appended to a CSV file in blocks of data sets, so a run can be stopped and extended.
`python -m studies.calibration_page` turns them into docs/calibration.md.
"""

import concurrent.futures
import contextlib
import csv
import multiprocessing
import os
import re
from pathlib import Path
from unittest import mock

import numpy as np

from geojax._core import backend
from geojax._core.random import as_key
from geojax.learning import conditional_independence_test
from geojax.learning.dependence._conditional import compute_local_pvalues
from geojax.learning.dependence._conditional_methods import choose_method, run_method
from geojax.learning.dependence._conditioning.data import ConditionalData
from geojax.learning.dependence._statistics import residual
from studies import cases, cases_designs, cases_held_out, cases_large, runner

LEVEL = 0.05
RESAMPLE_COUNT = 99
BLOCK_SIZE = 50
RESULTS_PATH = Path(__file__).with_name("calibration.csv")
FIELDS = "method", "case", "first", "count", "refused", "global", "family_wise"

NULL = cases_designs.NULL | cases_held_out.NULL | cases.NULL | cases_designs.CURVED_NULL
NULL |= cases_designs.ROUGH_NULL | cases_large.ROUGH_NULL
POWER = cases_designs.POWER | cases.POWER | cases_large.POWER
LARGE_NULL = cases_large.NULL | cases_large.HELD_OUT_NULL
CASES = NULL | POWER | cases_designs.EXTERNAL_NULL | LARGE_NULL


def run_default(data, key, is_local):
    """Return the public function's p-value and least adjusted one, without its curve and tail."""
    options = {name: data[name] for name in ("bandwidth", "kernel", "clusters") if name in data}
    spaces = [data.get(f"{name}_space") for name in "xyz"]
    checked = ConditionalData(
        [data[name] for name in "xyz"], spaces, None if is_local else (), **options
    )
    with mock.patch.object(residual, "needs_tail_count", lambda *_: False):
        method = choose_method("auto", checked)
        outcome = run_method(method, checked, as_key(key), RESAMPLE_COUNT)
    adjusted = compute_local_pvalues(outcome.local_scores, checked.weights.supported)[1]
    return outcome.pvalue, adjusted.min(initial=1)


def run_bootstrap(data, key, is_local):
    options = {"key": key, "n_resamples": RESAMPLE_COUNT, "method": "bootstrap", "at": ()}
    return conditional_independence_test(**data, **options).pvalue, 1


def make_peer(name):
    """Run a test of causal-learn with its defaults. It is not told the clusters."""

    def run_peer(data, key, is_local):
        from causallearn.utils.cit import CIT

        z = list(data["z"].values()) if isinstance(data["z"], dict) else [data["z"]]
        z = [c[:, None] == np.unique(c)[1:] if c.dtype.kind == "U" else c for c in z]
        blocks = [np.column_stack(columns) for columns in ([data["x"]], [data["y"]], z)]
        table = np.hstack(blocks).astype(float)
        indices = np.split(np.arange(table.shape[1]), np.cumsum([b.shape[1] for b in blocks[:2]]))
        np.random.seed(key)  # noqa: NPY002 (RCIT draws from NumPy's global generator)
        return CIT(table, name)(*(index.tolist() for index in indices)), 1

    return run_peer


METHODS = {
    "default": run_default,
    "bootstrap": run_bootstrap,
    "KCI": make_peer("kci"),
    "RCIT": make_peer("rcit"),
}


def count_rejections(method, name, first, count=BLOCK_SIZE):
    """Return a row of FIELDS for `count` data sets of one case, from the index `first`."""
    pvalues = []
    with backend.force_backend("numpy"):
        for key, data in runner.draw_data_sets(name, CASES[name], range(first, first + count)):
            try:
                pvalues.append(METHODS[method](data, key, name not in POWER))
            except ValueError as error:
                if "cannot support" not in str(error):
                    raise
    rejections = (np.reshape(pvalues, (-1, 2)) <= LEVEL + 1e-7).sum(axis=0).tolist()
    return dict(
        zip(FIELDS, (method, name, first, count, count - len(pvalues), *rejections), strict=True)
    )


def read_results(path=RESULTS_PATH):
    """Return the rows that have been stored."""
    if not path.exists():
        return []
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row | {field: int(row[field]) for field in FIELDS[2:]} for row in rows]


def main():
    parser = runner.build_parser(__doc__, 1000)
    parser.add_argument("--method", choices=METHODS, default="default")
    parser.add_argument("--output", type=Path, default=RESULTS_PATH, help="delete it to start anew")
    options = parser.parse_args()
    names = NULL | POWER | (cases_designs.EXTERNAL_NULL if "GEOJAX_SHARED" in os.environ else {})
    names = [name for name in CASES if re.search(options.only, name)] if options.only else names
    done = {(row["method"], row["case"], row["first"]) for row in read_results(options.output)}
    tasks = [(options.method, n, i) for i in range(0, options.sets, BLOCK_SIZE) for n in names]
    tasks = [task for task in tasks if task not in done]
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(options.output.open("a", 1, "utf-8", newline=""))
        writer, apply = csv.DictWriter(file, FIELDS, lineterminator="\n"), map
        if not file.tell():
            writer.writeheader()
        if options.jobs > 1:
            context = multiprocessing.get_context("spawn")
            apply = stack.enter_context(
                concurrent.futures.ProcessPoolExecutor(options.jobs, context)
            ).map
        if tasks:
            writer.writerows(apply(count_rejections, *zip(*tasks, strict=True)))


if __name__ == "__main__":
    main()
