"""The specimens that every landmark reader returns."""

from typing import Any

import numpy as np

from geojax._core.results import Result, static


class LandmarkSet(Result):
    """Specimens with the same landmarks, as `read_landmarks` and `from_long` return them.

    Attributes
    ----------
    landmarks : ndarray, shape (n, k, 2) or (n, k, 3)
        NaN where a landmark is missing.
    sizes : ndarray, shape (n,)
        Centroid sizes, all in one unit. NaN where a landmark is missing, or where a specimen lacks
        the scale that others have.
    ids : ndarray of str, shape (n,)
        The specimens' names, or else the name of their file.
    scales : ndarray, shape (n,)
        Length per coordinate unit, such as a TPS file's ``SCALE``; NaN where uncalibrated.
    scaled : bool
        Whether the coordinates have been multiplied by `scales`.
    curves, outlines : list of list of ndarray
        For each specimen, one array of points per curve or outline, in the unit of `landmarks`.
    fields : dict of ndarray, shape (n,)
        Other data on each specimen, such as ``"image"`` or ``"file"``.
    labels : tuple of str
        The landmarks' names; empty if the format has none.

    Examples
    --------
    >>> from geojax.io import from_long
    >>> table = {"id": ["a", "a"], "point": ["nose", "chin"], "x": [1, 1], "y": [3, 1]}
    >>> faces = from_long(table, specimen="id", landmark="point")
    >>> faces.labels, faces.complete.tolist()
    (('nose', 'chin'), [True])
    """

    landmarks: np.ndarray
    sizes: np.ndarray
    ids: np.ndarray
    scales: np.ndarray
    scaled: bool
    curves: list[list[np.ndarray]]
    outlines: list[list[np.ndarray]]
    fields: dict[str, np.ndarray]
    labels: tuple[str, ...] = static(default=())

    @property
    def missing(self) -> np.ndarray:
        """Which landmarks are missing, shape (n, k)."""
        return np.asarray(np.isnan(self.landmarks).any(axis=-1))

    @property
    def complete(self) -> np.ndarray:
        """Which specimens have every landmark, shape (n,)."""
        return np.asarray(~self.missing.any(axis=-1))

    def with_curves(self) -> np.ndarray:
        """Return the landmarks followed by the points of every curve, as semilandmarks.

        Returns
        -------
        ndarray, shape (n, k + curve points, 2 or 3)
        """
        lengths = [[len(curve) for curve in curves] for curves in self.curves]
        for i, length in enumerate(lengths):
            if length != lengths[0]:
                raise ValueError(
                    f"The curves of specimen {i + 1} have {length} points, and those of specimen 1 "
                    f"have {lengths[0]}. Resample each curve to one length in every specimen."
                )
        pairs = zip(self.landmarks, self.curves, strict=True)
        return np.stack([np.concatenate([landmarks, *curves]) for landmarks, curves in pairs])

    @property
    def incomplete_count(self) -> int:
        """The number of specimens that lack a landmark."""
        return int((~self.complete).sum())

    def _summary(self) -> dict[str, Any]:
        return {
            "landmarks": self.landmarks,
            "incomplete_count": self.incomplete_count,
            "scaled": self.scaled,
        }

    def _table(self) -> dict[str, Any]:
        measured = {"size": self.sizes, "scale": self.scales, "missing": self.missing.sum(axis=-1)}
        reserved = ("id", *measured)
        fields = {f"{k}_field" if k in reserved else k: x for k, x in self.fields.items()}
        return {"id": self.ids} | fields | measured
