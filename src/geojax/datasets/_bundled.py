"""The files that ship with the package."""

import csv
from pathlib import Path

import numpy as np

from geojax._core.inputs import as_option

_DATA_DIRECTORY = Path(__file__).parent / "data"


def data_path(name: str) -> Path:
    """Return the path of a bundled file, to read it yourself.

    Parameters
    ----------
    name : str
        ``"trilobite_cephala.tps"``, ``"trilobite_cephala.csv"``, ``"iodp_ams_tensors.csv"``,
        ``"mcmurdo_paleomag.csv"``, or ``"LICENSES.md"`` for their credit and licences.

    Returns
    -------
    pathlib.Path

    Examples
    --------
    >>> data_path("mcmurdo_paleomag.csv").read_text()[:20]
    'site,age_ma,polarity'
    """
    return _DATA_DIRECTORY / as_option(
        name, "name", sorted(path.name for path in _DATA_DIRECTORY.iterdir())
    )


def read_columns(name: str) -> dict[str, np.ndarray]:
    """Return the columns of a bundled table as text."""
    with data_path(name).open(encoding="utf-8", newline="") as file:
        return {label: np.array(cells) for label, *cells in zip(*csv.reader(file), strict=True)}
