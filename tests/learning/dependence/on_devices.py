"""Print p-values computed on all devices; test_devices runs this in separate processes."""

import json
import sys
from unittest import mock

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from geojax import learning
from geojax.learning import _calibration as calibration
from geojax.learning.dependence._statistics import residual_regression


def run_test_on_split_rows(mesh):
    """Run the residual test on rows enough for its scans, which find the interaction."""
    e1, e2, *z = np.random.default_rng(7).normal(size=(4, 2052))
    trend, z = np.sin(2 * z[0]) * z[1], np.column_stack(z)
    with mock.patch.object(residual_regression, "_MIN_SHARDED_ROWS", 0):
        test = learning.conditional_independence_test(
            trend + e1, trend + e2, z, key=0, n_resamples=99, at=(), basis_size=96, mesh=mesh
        )
    return [test.pvalue, test.statistic.round(5)]


def compute_pvalues(mesh, is_sharded=False):
    e1, e2, z = np.random.default_rng(7).normal(size=(3, 192))
    x, y, options = z + e1, z + 0.15 * e1 + e2, {"key": 0, "n_resamples": 99, "mesh": mesh}
    features, labels = np.column_stack([x, e1, e2, z, x**2]), np.arange(192) // 4
    if is_sharded:
        with jax.enable_x64(True):
            sharding = NamedSharding(mesh, PartitionSpec("a"))
            x, y, z, e1, features, labels = jax.device_put(
                (x, y, z, e1, features, labels), sharding
            )
    test = learning.conditional_independence_test(x, y, z, **options)
    screen = learning.screen_features(features, y, z, **options)
    parts = [test.pvalue, test.adjusted_pvalues, screen.pvalues, screen.adjusted_pvalues]
    with mock.patch.object(calibration, "MAX_UNCOUNTED_PVALUE", np.inf):
        parts.append(learning.independence_test(e1, y, **options).pvalue)
        parts.append(learning.independence_test(e1, y, strata=labels, **options).pvalue)
    with mock.patch.object(calibration, "MAX_DENSE_TEST_SIZE", 0):
        parts.append(learning.independence_test(e1, y, **options).pvalue)
    parts.append(learning.distance_correlation(x, y).correlation)
    parts.append(learning.local_correlation_band(x, y, z, key=0).upper)
    if not is_sharded:
        parts += run_test_on_split_rows(mesh)
    return np.hstack(parts).round(9).tolist()


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", int(sys.argv[1]))
    if len(sys.argv) > 2:
        address = f"127.0.0.1:{sys.argv[2]}"
        jax.distributed.initialize(
            address,
            2,
            int(sys.argv[3]),
            coordinator_bind_address=address,
            initialization_timeout=120,
        )
    count = jax.device_count()
    mesh = jax.make_mesh((count, 1), ("a", "b"))
    with jax.set_mesh(mesh):
        print(json.dumps([count, compute_pvalues(mesh, is_sharded=jax.process_count() == 1)]))
