"""Distance correlation, and the tests and bands built on it."""

from geojax.learning.dependence._band import CorrelationBand, local_correlation_band
from geojax.learning.dependence._change_points import change_points
from geojax.learning.dependence._conditional import ConditionalTest, conditional_independence_test
from geojax.learning.dependence._correlation import (
    DistanceCorrelation,
    LocalCorrelation,
    distance_correlation,
    local_distance_correlation,
)
from geojax.learning.dependence._independence import IndependenceTest, independence_test
from geojax.learning.dependence._partial import (
    PartialDistanceCorrelation,
    partial_distance_correlation,
)
from geojax.learning.dependence._screening import Screening, screen_features

__all__ = [
    "ConditionalTest",
    "CorrelationBand",
    "DistanceCorrelation",
    "IndependenceTest",
    "LocalCorrelation",
    "PartialDistanceCorrelation",
    "Screening",
    "change_points",
    "conditional_independence_test",
    "distance_correlation",
    "independence_test",
    "local_correlation_band",
    "local_distance_correlation",
    "partial_distance_correlation",
    "screen_features",
]
