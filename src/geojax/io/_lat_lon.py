"""Points of the sphere from and to latitude and longitude."""

from typing import Any

import numpy as np

from geojax._core.backend import Array, is_traced, xp
from geojax._core.inputs import as_floats, format_subscript, get_series_name
from geojax._core.precision import precise
from geojax.io._tables import (
    require_measured_values,
    require_no_summary_rows,
    split_columns,
    split_words,
    stack_columns,
)

_COLUMN_WORDS = (
    ({"lat", "latitude"}, {"lon", "long", "lng", "longitude"}),
    ({"inc", "incl", "inclination"}, {"dec", "decl", "declination"}),
)
_UNCERTAINTY_WORDS = frozenset({"err", "error", "sd", "std", "sigma", "uncertainty"})


@precise
def from_lat_lon(latitude: Any, longitude: Any = None, *, degrees: bool = True) -> Array:
    """Turn latitudes and longitudes into points of ``Sphere(3)``.

    The x axis points to longitude 0 on the equator, y to 90° east and z to the north pole.
    Inclination and declination convert in the same way, giving north, east and down.

    Parameters
    ----------
    latitude, longitude : array_like, shape (...)
        Or a data frame alone, with columns named like ``lat`` and ``lon``, or ``inc`` and ``dec``.
    degrees : bool
        False for radians.

    Returns
    -------
    array, shape (..., 3)

    Examples
    --------
    >>> from_lat_lon([0, 90], [90, 0]).round(12).tolist()
    [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    >>> from_lat_lon({"site": ["a"], "Longitude": [90], "Latitude": [0]}).round(12).tolist()
    [[0.0, 1.0, 0.0]]
    """
    if longitude is None:
        lat, lon, labels = _read_angle_columns(latitude)
    else:
        lat, lon = as_floats(latitude, "latitude"), as_floats(longitude, "longitude")
        labels = [get_series_name(latitude, ""), get_series_name(longitude, "")]
        if lat.shape != lon.shape and lat.ndim and lon.ndim:
            raise ValueError(
                f"latitude has shape {lat.shape} and longitude has shape {lon.shape}. "
                "Pass one of each per point."
            )
        if all(labels):
            require_no_summary_rows(latitude, {}, xp.stack([lat, lon], axis=1))
    _require_matching_labels(labels, degrees)
    _require_angle_range(lat, "latitude", 90, degrees)
    _require_angle_range(lon, "longitude", 720, degrees)
    lat, lon = xp.broadcast_arrays(*(xp.deg2rad(a) if degrees else a for a in (lat, lon)))
    radius = xp.cos(lat)
    return xp.stack([radius * xp.cos(lon), radius * xp.sin(lon), xp.sin(lat)], axis=-1)


def _read_angle_columns(table: Any) -> tuple[Array, Array, list[str]]:
    if (columns := split_columns(table)) is None:
        raise TypeError("Pass latitude and longitude, or one data frame with a column for each.")
    words = {
        x: set(split_words(x)) for x in columns if _UNCERTAINTY_WORDS.isdisjoint(split_words(x))
    }
    pairs = [
        [first, second]
        for first_words, second_words in _COLUMN_WORDS
        for first in words
        for second in words
        if words[first] & first_words and words[second] & second_words and first != second
    ]
    if len(pairs) != 1:
        found = f"several pairs of angles, such as {pairs[:2]}" if pairs else "no lat and lon"
        raise ValueError(
            f"The frame has {found}; its first columns are {list(columns)[:6]}. Pass the latitude "
            "and longitude columns separately, or check the separator and header row."
        )
    values = stack_columns(columns, pairs[0], "table")
    require_no_summary_rows(table, columns, values)
    require_measured_values(values, pairs[0], "table")
    return values[:, 0], values[:, 1], pairs[0]


def _require_matching_labels(labels: list[str], degrees: bool) -> None:
    first, second = (set(split_words(label)) for label in labels)
    if any(first & lon and second & lat and not first & lat for lat, lon in _COLUMN_WORDS):
        raise ValueError(f"latitude is {labels[0]!r} and longitude is {labels[1]!r}. Swap them.")
    if first & ({"rad", "radians"} if degrees else {"deg", "degrees"}):
        raise ValueError(f"{labels[0]!r} contradicts degrees={degrees}. Pass {not degrees}.")


def _require_angle_range(angles: Array, name: str, max_degrees: float, degrees: bool) -> None:
    limit = max_degrees if degrees else np.deg2rad(max_degrees).item()
    if not is_traced(angles) and (is_beyond := np.abs(np.asarray(angles)) > limit).any():
        index = np.argwhere(is_beyond)[0]
        raise ValueError(
            f"{format_subscript(name, index)} is {angles[tuple(index)]}, which is beyond "
            f"±{limit:g}. Check that latitude comes first, that degrees={degrees} is right, and "
            "that this is no missing-value code or total."
        )


@precise
def to_lat_lon(points: Any, *, degrees: bool = True) -> tuple[Array, Array]:
    """Return the latitudes and longitudes of directions; the inverse of `from_lat_lon`.

    Parameters
    ----------
    points : array_like, shape (..., 3)
        Vectors of any length but zero.
    degrees : bool
        False for radians.

    Returns
    -------
    latitude, longitude : array, shape (...)
        Longitude runs from -180 to 180.

    Examples
    --------
    >>> [float(angle) for angle in to_lat_lon([0, -1, 1])]
    [45.0, -90.0]
    """
    points = as_floats(points, "points")
    if points.shape[-1:] != (3,):
        raise ValueError(f"points has shape {points.shape}, but (..., 3) is needed.")
    if not is_traced(points) and (is_zero := ~np.asarray(points).any(axis=-1)).any():
        raise ValueError(
            f"{format_subscript('points', np.argwhere(is_zero)[0])} is zero, so it has no "
            "direction. Remove it."
        )
    x, y, z = points[..., 0], points[..., 1], points[..., 2]
    lat, lon = xp.arctan2(z, xp.hypot(x, y)), xp.arctan2(y, x)
    return (xp.rad2deg(lat), xp.rad2deg(lon)) if degrees else (lat, lon)
