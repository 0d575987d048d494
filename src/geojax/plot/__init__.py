"""Figures. Each function draws on `ax`, or on a new figure, and returns the axes.

matplotlib is imported on first use, and its style settings are followed and never changed. A
column's name becomes its label, and ``{"Age": age}`` names an array. Such labels are drawn as plain
text; for mathematics, set them on the returned axes.
"""

from geojax.plot._deformation import deformation_grid, displacement_arrows
from geojax.plot._dependence import correlation_curve, null_distribution, pvalue_curve
from geojax.plot._ellipses import ellipses
from geojax.plot._embedding import embedding, pga_scores
from geojax.plot._linear import allometry, group_scores, residuals
from geojax.plot._models import cross_validation, pga_mode
from geojax.plot._screening import screening_edges, screening_landmarks, screening_slices
from geojax.plot._shapes import shape_trajectories, shapes
from geojax.plot._sphere import sphere, sphere_geodesics

__all__ = [
    "allometry",
    "correlation_curve",
    "cross_validation",
    "deformation_grid",
    "displacement_arrows",
    "ellipses",
    "embedding",
    "group_scores",
    "null_distribution",
    "pga_mode",
    "pga_scores",
    "pvalue_curve",
    "residuals",
    "screening_edges",
    "screening_landmarks",
    "screening_slices",
    "shape_trajectories",
    "shapes",
    "sphere",
    "sphere_geodesics",
]
