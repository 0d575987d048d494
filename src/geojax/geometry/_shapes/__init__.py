"""Shapes of landmark configurations."""
