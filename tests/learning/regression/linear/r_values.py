"""Inputs, and the values that R computed from them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

DIRECTORY = Path(__file__).parent / "reference"
R_VALUES = json.loads((DIRECTORY / "r_values.json").read_text(encoding="utf-8"))


def load_directions():
    """Return the table, its unit vectors and their great-circle distances."""
    data = pd.read_csv(DIRECTORY / "directions.csv")
    U = data[["u1", "u2", "u3"]].to_numpy()
    U = U / np.linalg.norm(U, axis=1, keepdims=True)
    return data, U, np.arctan2(np.linalg.norm(np.cross(U[:, None], U), axis=-1), U @ U.T)


def load_shapes(dimension):
    """Return the covariates, the raw landmarks, the aligned coordinates and geomorph's values."""
    raw = pd.read_csv(DIRECTORY / f"shapes{dimension}d.csv")
    aligned = pd.read_csv(DIRECTORY / f"shapes{dimension}d_aligned.csv")
    data = pd.DataFrame({"group": raw.pop("group"), "size": aligned.pop("centroid_size")})
    landmarks = raw.to_numpy().reshape(len(raw), -1, dimension)
    return data, landmarks, aligned.to_numpy(), R_VALUES[f"shapes{dimension}d_models"]
