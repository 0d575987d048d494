"""Two data sets from rock magnetism: tensors and directions."""

from typing import Any

import numpy as np

from geojax._core.results import Result, static
from geojax.datasets._bundled import read_columns
from geojax.io import from_lat_lon, from_upper_triangle

_LICENCE = "BSD-3-Clause, from PmagPy 4.5.2"


class SusceptibilityTensors(Result):
    """What `load_susceptibility_tensors` returns.

    Attributes
    ----------
    tensors : ndarray, shape (186, 3, 3)
        Positive definite, with trace 1. The third axis is vertical.
    depth, age : ndarray, shape (186,)
        In metres, and in millions of years.
    ids : ndarray of str, shape (186,)
    credit, licence : str

    Examples
    --------
    >>> load_susceptibility_tensors().to_frame().columns.tolist()
    ['id', 'depth', 'age']
    """

    tensors: np.ndarray
    depth: np.ndarray
    age: np.ndarray
    ids: np.ndarray
    credit: str = static(default="Tauxe et al. 2015, doi:10.1016/j.epsl.2014.12.034")
    licence: str = static(default=_LICENCE)

    def _summary(self) -> dict[str, Any]:
        return {"tensors": self.tensors, "credit": self.credit, "licence": self.licence}

    def _table(self) -> dict[str, Any]:
        return {"id": self.ids, "depth": self.depth, "age": self.age}


def load_susceptibility_tensors() -> SusceptibilityTensors:
    """Load 186 magnetic susceptibility tensors from the sediment core of IODP Site U1361.

    They are 186 of the 391 specimens of Tauxe et al. 2015 (doi:10.1016/j.epsl.2014.12.034), under
    BSD-3-Clause. The ages are from doi:10.1029/2012PA002308.

    Returns
    -------
    SusceptibilityTensors

    Examples
    --------
    >>> load_susceptibility_tensors().tensors.shape
    (186, 3, 3)
    """
    columns = read_columns("iodp_ams_tensors.csv")
    ids = columns.pop("specimen")
    numbers = {label: column.astype(float) for label, column in columns.items()}
    return SusceptibilityTensors(
        from_upper_triangle(numbers), numbers["depth_m"], numbers["age_ma"], ids
    )


class FieldDirections(Result):
    """What `load_field_directions` returns.

    Attributes
    ----------
    directions : ndarray, shape (133, 3)
        Unit vectors: north, east and down.
    age : ndarray, shape (133,)
        In millions of years.
    polarity : ndarray of str, shape (133,)
        ``"normal"``, ``"reversed"`` or ``"transitional"``.
    latitude, longitude : ndarray, shape (133,)
        Where the site is, in degrees.
    alpha95 : ndarray, shape (133,)
        The radius of the direction's 95% confidence cone, in degrees.
    ids : ndarray of str, shape (133,)
    credit, licence : str

    Examples
    --------
    >>> int((load_field_directions().polarity == "reversed").sum())
    46
    """

    directions: np.ndarray
    age: np.ndarray
    polarity: np.ndarray
    latitude: np.ndarray
    longitude: np.ndarray
    alpha95: np.ndarray
    ids: np.ndarray
    credit: str = static(default="Lawrence et al. 2009, doi:10.1029/2008GC002072")
    licence: str = static(default=_LICENCE)

    def _summary(self) -> dict[str, Any]:
        return {"directions": self.directions, "credit": self.credit, "licence": self.licence}

    def _table(self) -> dict[str, Any]:
        names = ("age", "polarity", "latitude", "longitude", "alpha95")
        return {"id": self.ids} | {name: getattr(self, name) for name in names}


def load_field_directions() -> FieldDirections:
    """Load 133 directions of the Earth's past magnetic field from McMurdo, Antarctica.

    The directions form two opposite clusters, one per polarity. The data are from Lawrence et al.
    2009 (doi:10.1029/2008GC002072), under BSD-3-Clause.

    Returns
    -------
    FieldDirections

    Examples
    --------
    >>> load_field_directions().directions.shape
    (133, 3)
    """
    columns = read_columns("mcmurdo_paleomag.csv")
    ids, letters = columns.pop("site"), columns.pop("polarity")
    numbers = {label: column.astype(float) for label, column in columns.items()}
    polarities = {"n": "normal", "r": "reversed", "t": "transitional"}
    return FieldDirections(
        directions=from_lat_lon(numbers["inc"], numbers["dec"]),
        age=numbers["age_ma"],
        polarity=np.array([polarities[letter] for letter in letters]),
        latitude=numbers["site_lat"],
        longitude=numbers["site_lon"],
        alpha95=numbers["alpha95"],
        ids=ids,
    )
