"""Landmark morphometrics in two and three dimensions: splines, semilandmarks, symmetry and PLS.

Landmarks have shape (n, k, 2) or (n, k, 3), and landmark indices count from 0.
"""

from geojax.morphometrics._missing import estimate_missing_landmarks
from geojax.morphometrics._pls import TwoBlockPLS, fit_two_block_pls
from geojax.morphometrics._procrustes import (
    compute_procrustes_coordinates,
    compute_size_and_shape_coordinates,
)
from geojax.morphometrics._resample import resample_curve
from geojax.morphometrics._sliding import SlidSemilandmarks, slide_semilandmarks
from geojax.morphometrics._spline import ThinPlateSpline, fit_thin_plate_spline
from geojax.morphometrics._symmetry import SymmetryDecomposition, decompose_symmetry

__all__ = [
    "SlidSemilandmarks",
    "SymmetryDecomposition",
    "ThinPlateSpline",
    "TwoBlockPLS",
    "compute_procrustes_coordinates",
    "compute_size_and_shape_coordinates",
    "decompose_symmetry",
    "estimate_missing_landmarks",
    "fit_thin_plate_spline",
    "fit_two_block_pls",
    "resample_curve",
    "slide_semilandmarks",
]
