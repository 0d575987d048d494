import inspect
import subprocess
import sys

import jax
import numpy as np
import pytest

import geojax
from geojax.geometry import SPDAffineInvariant
from geojax.learning import conditional_independence_test


def test_importing_changes_no_setting_and_loads_nothing_heavy():
    script = """
import sys, jax
settings, modules = dict(jax.config.values), set(sys.modules)
import geojax
assert all(jax.config.values[name] == value for name, value in settings.items())
print(*{name.split(".")[0] for name in set(sys.modules) - modules})
"""
    loaded = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, text=True
    )
    heavy = {"scipy", "matplotlib", "pandas", "narwhals", "sklearn", "formulaic", "nibabel", "tqdm"}
    assert not heavy & set(loaded.stdout.split())


@pytest.mark.parametrize("package", geojax.__all__)
def test_every_public_name_has_an_example(package):
    module = getattr(geojax, package)
    assert not [n for n in module.__all__ if ">>>" not in inspect.getdoc(getattr(module, n))]


def test_every_product_asks_for_the_highest_precision():
    space = SPDAffineInvariant(6)
    x, y = np.tile(np.eye(6, dtype=np.float32), (8, 1, 1)), np.arange(8, dtype=np.float32)

    def test(x):
        options = {"key": 0, "method": "bootstrap", "bandwidth": 1.0, "x_space": space}
        return conditional_independence_test(x, y, y, **options).statistic

    products = [s for s in jax.jit(test).lower(x).as_text().splitlines() if "dot_general" in s]
    assert products
    assert all("HIGHEST" in product for product in products)
