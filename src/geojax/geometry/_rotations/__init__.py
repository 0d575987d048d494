"""Rotations. Stored pickles import SpecialOrthogonal from here."""

from geojax.geometry._rotations.special_orthogonal import SpecialOrthogonal

__all__ = ["SpecialOrthogonal"]
