"""Covariates, and the ways to condition on them."""
