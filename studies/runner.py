"""What the studies of inference share: seeded data sets, two processes, and a Markdown table."""

import argparse
import concurrent.futures
import multiprocessing
import os
import re
import zlib

import numpy as np


def build_parser(description, n_sets):
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--sets", type=int, default=n_sets, help="data sets for each case")
    result.add_argument("--only", default="", help="a regular expression on the cases' names")
    result.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes")
    return result


def draw_data_sets(name, draw, indices):
    """Yield (key, data); a case's name and the index decide both, so a run can be extended."""
    for index in indices:
        yield index, draw(np.random.default_rng([zlib.crc32(name.encode()), index]))


def print_table(columns, row, names, options):
    """Print ``row(name, n_sets)`` for each selected name."""
    names = [name for name in names if re.search(options.only, name)]
    print(f"\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(options.jobs, context) as pool:
        for name, cells in zip(
            names, pool.map(row, names, [options.sets] * len(names)), strict=True
        ):
            texts = [f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells]
            print("| " + " | ".join([name.replace("|", r"\|"), *texts]) + " |", flush=True)
