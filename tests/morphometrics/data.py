"""geomorph's reference values, and simulated outlines."""

import json
from pathlib import Path

import numpy as np

DIRECTORY = Path(__file__).parent / "reference"


def load_json(name):
    return json.loads((DIRECTORY / f"{name}.json").read_text(encoding="utf-8"))


def load_table(name):
    return np.genfromtxt(DIRECTORY / f"{name}.csv", delimiter=",", skip_header=1)


def load_landmarks(name, dimension, label_count=0):
    table = load_table(name)[:, label_count:]
    return table.reshape(len(table), -1, dimension)


def apply_similarities(rng, X, *, scale=True):
    """Translate, rotate and optionally scale each specimen at random."""
    n, _, d = X.shape
    rotations = np.linalg.qr(rng.normal(size=(n, d, d))).Q
    rotations[..., 0] *= np.linalg.det(rotations)[:, None]
    sizes = rng.lognormal(size=(n, 1, 1)) if scale else 1
    return sizes * X @ rotations + rng.normal(0, 5, (n, 1, d))


def draw_outlines(rng, n, k, dimension=2, jitter=0.35):
    """Draw closed outlines of k unevenly spaced points."""
    angles = 2 * np.pi * (np.arange(k) + rng.uniform(-jitter, jitter, (n, k))) / k
    a, b, c = rng.normal(0.2, 0.04, (3, n, 1))
    radii = 1 + a * np.cos(2 * angles) + b / 2 * np.sin(3 * angles)
    columns = [radii * np.cos(angles), radii * np.sin(angles), c * np.sin(2 * angles)]
    return np.stack(columns[:dimension], axis=-1)
