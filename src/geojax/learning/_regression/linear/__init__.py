"""Linear models with formulas, and their analysis of variance."""

from geojax.learning._regression.linear.anova import AnovaTable
from geojax.learning._regression.linear.fit import fit_linear_model
from geojax.learning._regression.linear.model import LinearModel
from geojax.learning._regression.linear.pairs import AdjustedMeans, PairComparisons

__all__ = ["AdjustedMeans", "AnovaTable", "LinearModel", "PairComparisons", "fit_linear_model"]
