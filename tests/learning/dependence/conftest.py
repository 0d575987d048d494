import numpy as np
import pytest

from geojax.learning._common import distances as _distances


@pytest.fixture
def xyz():
    """Return 200 rows in which x and y follow z and are weakly dependent given it."""
    e1, e2, z = np.random.default_rng(7).normal(size=(3, 200))
    return z + e1, z + 0.15 * e1 + e2, z


@pytest.fixture
def enable_blockwise(monkeypatch):
    """Return a function that selects the path of large samples, which holds no distance matrix."""

    def enable():
        monkeypatch.setattr(_distances, "MAX_STORED_COUNT", 0)
        monkeypatch.setattr(_distances, "_MAX_BLOCK_SIZE", 70)
        monkeypatch.setattr("geojax._core.batching._MAX_BATCH_SIZE", 64)

    return enable
