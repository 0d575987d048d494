"""Regression models."""

from geojax.learning._regression.bandwidth import BandwidthSelection, select_kernel_bandwidth
from geojax.learning._regression.geodesic import GeodesicRegression, geodesic_regression
from geojax.learning._regression.kernel import KernelRegression, kernel_regression

__all__ = [
    "BandwidthSelection",
    "GeodesicRegression",
    "KernelRegression",
    "geodesic_regression",
    "kernel_regression",
    "select_kernel_bandwidth",
]
