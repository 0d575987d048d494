"""Factorisations and functions of stacks of matrices."""
