"""Correlations and the independence test beside hyppo, whose resamples are timed and scaled up."""

import functools
import warnings

import numpy as np

from benchmarks.case import Case

RESAMPLE_COUNT = 999
PEER_RESAMPLE_COUNT = 19


def make_data(n, d=1):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(n, 1))
    return z + rng.normal(size=(n, d)), z + rng.normal(size=(n, d)), z


def set_up_ours(name, arity, field, options, *data):
    from geojax import learning

    def call():
        result = getattr(learning, name)(*data[:arity], **options)
        return getattr(result, field) if field else None

    return call


def set_up_hyppo_test(x, y, z):
    from hyppo.independence import Dcorr

    warnings.simplefilter("ignore")

    def call():
        Dcorr().test(x, y, reps=PEER_RESAMPLE_COUNT, auto=False)

    return call


def set_up_hyppo_correlation(x, y, z):
    from hyppo.independence import Dcorr

    return lambda: Dcorr().statistic(x, y)


def make_case(label, name, arity, n, d, field=None, options=None, **peers):
    ours = functools.partial(set_up_ours, name, arity, field, options or {})
    return Case(f"{label}, n = {n:,} of {d}", functools.partial(make_data, n, d), ours, **peers)


TEST = "independence test", "independence_test", 2
# The observed statistic costs as much as a resample.
TEST_PEERS = {
    "peers": {"hyppo": set_up_hyppo_test},
    "scale": {"hyppo": (RESAMPLE_COUNT + 1) / (PEER_RESAMPLE_COUNT + 1)},
}
CASES = [
    *(
        make_case(*TEST, n, d, options={"key": 0}, **TEST_PEERS)
        for n, d in [(50, 3), (400, 3), (2000, 1)]
    ),
    make_case(*TEST, 100_000, 1, options={"key": 0}),
    *(
        make_case(
            "distance correlation",
            "distance_correlation",
            2,
            n,
            d,
            "corrected_correlation_squared",
            peers={"hyppo": set_up_hyppo_correlation},
        )
        for n, d in [(50, 3), (400, 3), (4000, 1)]
    ),
    make_case("band", "local_correlation_band", 3, 400, 1, options={"key": 0}),
    make_case("curve", "local_distance_correlation", 3, 100_000, 1),
]
