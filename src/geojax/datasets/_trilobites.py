"""Trilobite heads, with their geological periods derived from the recorded stages."""

from typing import Any, ClassVar

import numpy as np

from geojax._core.results import Result, static
from geojax.datasets._bundled import data_path, read_columns
from geojax.io import read_tps

# The series and stages that the table names, oldest first. "Tournasian" is its misspelling.
_STRATIGRAPHIC_UNITS = {
    "Cambrian": "Guzhangian, Furongian, Paibian, Jiangshanian, Stage 10",
    "Ordovician": "Tremadocian, Floian, Dapingian, Darriwilian, Katian, Hirnantian",
    "Silurian": "Llandovery, Rhuddanian, Aeronian, Telychian, Wenlock, Sheinwoodian, Homerian, "
    "Ludlow, Gorstian, Ludfordian, Pridoli",
    "Devonian": "Devonian, Lochkovian, Pragian, Emsian, Eifelian, Givetian, Frasnian, Famennian",
    "Carboniferous": "Mississippian, Tournaisian, Tournasian, Visean, Serpukhovian, Gzhelian",
}


class Trilobites(Result):
    """What `load_trilobites` returns.

    Attributes
    ----------
    landmarks : ndarray, shape (n, 16, 2)
        On one half of the head, as digitised, in the unit of the source's scale bars.
    curves : ndarray, shape (n, 72, 2)
        Points along the glabella, the facial suture, and the front and rear margins.
    size : ndarray, shape (n,)
        The centroid size of the landmarks.
    period : ndarray of str, shape (n,)
        One of `periods`. The specimens are in their order.
    genus, ids : ndarray of str, shape (n,)
    file_format : ndarray of str, shape (n,)
        ``"tps"`` or ``"xml"``: how the specimen was digitised, and so a possible batch effect.
    left_out : dict of str to ndarray of str
        The ids of the other specimens, each under the first reason that applies.
    credit, licence : str
    periods : tuple of str
        Oldest first.
    links : tuple of tuple of int
        Chains of landmarks that sketch the head, for the `links` of `geojax.plot`.
    curve_links : tuple of range
        The same for `curves`.

    Examples
    --------
    >>> {reason: len(ids) for reason, ids in load_trilobites().left_out.items()}
    {'missing landmarks': 15, 'no scale': 12, 'no age': 3, 'age spans two periods': 13}
    """

    landmarks: np.ndarray
    curves: np.ndarray
    size: np.ndarray
    period: np.ndarray
    genus: np.ndarray
    file_format: np.ndarray
    ids: np.ndarray
    left_out: dict[str, np.ndarray]
    credit: str = static(default="Serra et al. 2023, doi:10.1038/s41597-023-02724-9")
    licence: str = static(default="CC BY 4.0")

    periods: ClassVar = tuple(_STRATIGRAPHIC_UNITS)
    links: ClassVar = ((12, 0, 1, 2, 3, 6, 11, 15, 14), (1, 4, 5, 2), (9, 7, 13, 8, 10), (7, 8))
    curve_links: ClassVar = (range(12), range(12, 32), range(32, 52), range(52, 72))

    def _summary(self) -> dict[str, Any]:
        reasons = ", ".join(f"{reason}: {len(ids)}" for reason, ids in self.left_out.items())
        return {
            "landmarks": self.landmarks,
            "left_out": f"{sum(map(len, self.left_out.values()))} ({reasons})",
            "credit": self.credit,
            "licence": self.licence,
        }

    def _table(self) -> dict[str, Any]:
        names = ("genus", "period", "size", "file_format")
        return {"id": self.ids} | {name: getattr(self, name) for name in names}


def load_trilobites() -> Trilobites:
    """Load trilobite heads from the Cambrian to the Carboniferous, with size and period.

    Of the 300 specimens, those are left out that lack a landmark, a scale or an age, or whose age
    range crosses the boundary of a period. The result lists them and prints their counts.

    The data are from Serra et al. 2023 (doi:10.1038/s41597-023-02724-9), under CC BY 4.0.

    Returns
    -------
    Trilobites

    Examples
    --------
    >>> heads = load_trilobites()
    >>> heads.landmarks.shape, str(heads.period[0])
    ((257, 16, 2), 'Cambrian')
    """
    # The coordinates of this file have been multiplied by SCALE already.
    tps = read_tps(data_path("trilobite_cephala.tps"), scale=False)
    table = read_columns("trilobite_cephala.csv")
    periods = [
        _find_periods(a) | _find_periods(b)
        for a, b in zip(table["min_age"], table["max_age"], strict=True)
    ]
    period_counts = np.array([len(found) for found in periods])
    reasons = {
        "missing landmarks": ~tps.complete,
        "no scale": np.isnan(tps.scales),
        "no age": period_counts == 0,
        "age spans two periods": period_counts > 1,
    }
    is_included, left_out = np.ones(len(periods), bool), {}
    for reason, is_excluded in reasons.items():
        left_out[reason] = tps.ids[is_included & is_excluded]
        is_included &= ~is_excluded
    rows = [
        i
        for name in _STRATIGRAPHIC_UNITS
        for i in np.flatnonzero(is_included)
        if periods[i] == {name}
    ]
    return Trilobites(
        landmarks=tps.landmarks[rows],
        curves=tps.with_curves()[rows, 16:],
        size=tps.sizes[rows],
        period=np.array([periods[i].pop() for i in rows]),
        genus=table["genus"][rows],
        file_format=table["format"][rows],
        ids=tps.ids[rows],
        left_out=left_out,
    )


def _find_periods(age: str) -> set[str]:
    """Return the periods of the units named in text such as "upper visean" or "Wenlock Ludlow"."""
    return {
        period
        for period, units in _STRATIGRAPHIC_UNITS.items()
        if any(unit in age.lower() for unit in units.lower().split(", "))
    }
