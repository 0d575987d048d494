"""Get data in: landmark files, tables, geographic coordinates and time series."""

from geojax.io._covariances import covariances
from geojax.io._landmarks import LandmarkSet
from geojax.io._lat_lon import from_lat_lon, to_lat_lon
from geojax.io._long import from_long
from geojax.io._nifti import TensorImages, read_tensor_images
from geojax.io._read_landmarks import read_landmarks
from geojax.io._shrinkage import regularize
from geojax.io._tps import TPSFile, read_tps, write_tps
from geojax.io._triangles import from_upper_triangle, to_upper_triangle
from geojax.io._wide import from_wide

__all__ = [
    "LandmarkSet",
    "TPSFile",
    "TensorImages",
    "covariances",
    "from_lat_lon",
    "from_long",
    "from_upper_triangle",
    "from_wide",
    "read_landmarks",
    "read_tensor_images",
    "read_tps",
    "regularize",
    "to_lat_lon",
    "to_upper_triangle",
    "write_tps",
]
