"""The conditional test with 999 resamples, beside hyppo and causal-learn's KCI and RCIT.

hyppo's resamples are timed a few at a time and scaled up. KCI and RCIT run with their defaults,
which approximate the null distribution and draw no resamples. "Global" cases pass ``at=()``.
"""

import functools
import warnings

import numpy as np

from benchmarks.case import Case

RESAMPLE_COUNT = 999
HYPPO_RESAMPLE_COUNT = 3


def draw_data(n, covariate_count):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(n, covariate_count))
    x, y = z.sum(axis=1, keepdims=True) / covariate_count**0.5 + rng.normal(size=(2, n, 1))
    return x, y, z


def set_up_ours(options, x, y, z):
    from geojax.learning import conditional_independence_test

    def call():
        conditional_independence_test(x, y, z, key=0, n_resamples=RESAMPLE_COUNT, **options)

    return call


def set_up_hyppo(x, y, z):
    from hyppo.conditional import ConditionalDcorr

    warnings.simplefilter("ignore")

    def call():
        ConditionalDcorr(bandwidth="scott").test(x, y, z, reps=HYPPO_RESAMPLE_COUNT)

    return call


def set_up_causal_learn(name, x, y, z):
    from causallearn.utils.cit import CIT

    table = np.hstack([x, y, z])

    def call():  # an instance caches its p-values, so each call needs a new one
        CIT(table, name)(0, 1, list(range(2, table.shape[1])))

    return call


PEERS = {
    "hyppo": set_up_hyppo,
    "KCI": functools.partial(set_up_causal_learn, "kci"),
    "RCIT": functools.partial(set_up_causal_learn, "rcit"),
}
# hyppo's observed statistic costs as much as a resample.
SCALES = {"hyppo": (RESAMPLE_COUNT + 1) / (HYPPO_RESAMPLE_COUNT + 1)}


def make_case(label, n, covariate_count, peers, repeat=True, **options):
    return Case(
        f"{label}, {covariate_count} covariate{'s' * (covariate_count > 1)}, n = {n:,}",
        functools.partial(draw_data, n, covariate_count),
        functools.partial(set_up_ours, options),
        {name: PEERS[name] for name in peers},
        {name: scale for name, scale in SCALES.items() if name in peers},
        repeat,
    )


CASES = [
    make_case("global test", 400, 1, ["hyppo", "KCI", "RCIT"], at=()),
    make_case("test with its curve", 400, 1, ["hyppo"]),
    make_case("local bootstrap, global", 400, 1, ["hyppo"], at=(), method="bootstrap"),
    make_case("global test", 400, 10, ["KCI", "RCIT"], at=()),
    make_case("global test", 100_000, 4, ["RCIT"], at=()),
    make_case("global test", 1_000_000, 4, [], repeat=False, at=()),
]
