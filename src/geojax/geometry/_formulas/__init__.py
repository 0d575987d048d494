"""Formulas that several spaces share."""
