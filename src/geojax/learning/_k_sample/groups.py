"""What the comparisons of groups share: their input, their result and the one-way test."""

import dataclasses
from typing import Any

import numpy as np

from geojax._core.backend import Array
from geojax._core.inputs import as_codes, as_count, as_labels, require_common_length
from geojax._core.jobs import require_memory
from geojax._core.random import as_key
from geojax._core.results import Result, static
from geojax.learning._regression.linear.anova import compute_f_statistics
from geojax.learning._regression.linear.fit import as_concrete_sample
from geojax.learning._regression.linear.formula import (
    Factor,
    convert_objects_to_text,
    find_levels,
    get_declared_levels,
)
from geojax.learning._regression.linear.inner_products import InnerProducts
from geojax.learning._regression.linear.wild_bootstrap import WildBootstrap
from geojax.learning._resampling.design import as_design


class GroupComparison(Result):
    """The result of `compare_means` or `compare_distributions`.

    Attributes
    ----------
    compared : {"means", "dispersions", "distributions"}
    statistic : float
        The classical statistic; each function names its own.
    pvalue : float
    effect_size : float
        The share of the variation that lies between the groups.
    n_resamples : int
    groups : tuple
        The distinct labels: in the order of a categorical type, or else sorted.
    sizes : array of int, shape (k,)

    Examples
    --------
    >>> from geojax.geometry import Euclidean
    >>> from geojax.learning import compare_means
    >>> result = compare_means(Euclidean(1), [1, 2, 3, 5, 6, 7], list("aaabbb"), key=0)
    >>> result.groups, round(float(result.statistic), 6), round(float(result.effect_size), 3)
    (('a', 'b'), 24.0, 0.857)
    """

    compared: str = static()
    statistic: Array
    pvalue: Array
    effect_size: Array
    n_resamples: int = static()
    groups: tuple[Any, ...] = static()
    sizes: Array

    def _summary(self) -> dict[str, Any]:
        names = ("compared", "statistic", "pvalue", "effect_size", "n_resamples", "groups", "sizes")
        return {name: getattr(self, name) for name in names}


@dataclasses.dataclass(frozen=True)
class GroupedSample:
    """The checked arguments of a comparison."""

    points: np.ndarray
    groups: tuple[Any, ...]
    codes: np.ndarray
    """Each row's index in `groups`."""
    clusters: Array
    strata: Array
    key: Array
    n_resamples: int

    @property
    def units(self) -> np.ndarray:
        """Each row's cluster, or its own index where there are none."""
        return np.arange(len(self.codes)) if self.clusters is None else self.clusters

    def count_units(self, codes: np.ndarray) -> np.ndarray:
        """Return the number of independent units that have each of the row `codes`."""
        n = len(codes)
        return np.bincount(np.unique(codes.astype(np.int64) * n + self.units) // n)

    def build_indicators(self) -> np.ndarray:
        """Return an orthonormal column for each group."""
        return (self.codes[:, None] == np.arange(len(self.groups))) / np.bincount(self.codes) ** 0.5

    def compute_anova(self, responses: InnerProducts) -> tuple[float, float]:
        """Return the one-way pseudo-F and R² of centred responses."""
        n, k = len(self.codes), len(self.groups)
        products = responses.multiply(indicators := self.build_indicators())
        between = responses.compute_sum_of_squares(indicators, products)
        within = responses.project_out(indicators, products).get_diagonal().sum()
        statistic = compute_f_statistics(
            np.float64(between), k - 1, within, n - k, responses.get_rounding_level()
        )
        return float(statistic), between / (between + within or 1)

    def compute_pvalue(self, responses: InnerProducts, hessian_traces: Array = None) -> float:
        """Test that all groups have one mean of `responses`."""
        columns = self.build_indicators()
        columns[:, 0] = 1
        test = WildBootstrap(
            responses,
            columns,
            self.key,
            self.n_resamples,
            clusters=self.clusters,
            strata=self.strata,
            hessian_traces=hessian_traces,
        )
        is_added = np.arange(len(self.groups)) > 0
        hypothesis = test.find_nested_hypothesis(is_added, ~is_added, "labels")
        return test.compute_pvalue(hypothesis, "labels")

    def build_fields(self, statistic: float, pvalue: float, effect_size: float) -> dict[str, Any]:
        """Return the fields of a `GroupComparison`, except `compared`."""
        return {
            "statistic": np.float64(statistic),
            "pvalue": np.float64(pvalue),
            "effect_size": np.float64(effect_size),
            "n_resamples": self.n_resamples,
            "groups": self.groups,
            "sizes": np.bincount(self.codes),
        }


def as_grouped_sample(
    M: Any,
    X: Any,
    labels: Any,
    key: Any,
    n_resamples: Any,
    clusters: Any,
    strata: Any,
    min_size: int,
) -> GroupedSample:
    """Check the arguments. Each group needs `min_size` independent units."""
    X, values = as_concrete_sample(M, X, "X"), convert_objects_to_text(as_labels(labels, "labels"))
    n = require_common_length({"X": X, "labels": values})
    if values.ndim != 1:
        raise ValueError(f"labels has shape {values.shape}. Pass one label per sample.")
    groups = find_levels(values, get_declared_levels(labels))
    if len(groups) < 2:
        raise ValueError(f"labels has the one value {groups[0]!r}. Pass at least two groups.")
    clusters, strata = (
        None if x is None else as_codes(x, name)
        for name, x in (("clusters", clusters), ("strata", strata))
    )
    as_design(n, clusters, strata)
    codes = Factor("labels", values, (), levels=groups).encode_labels(values)
    count = as_count(n_resamples, "n_resamples")
    sample = GroupedSample(X, groups, codes, clusters, strata, as_key(key), count)
    if (sizes := sample.count_units(codes)).min() < min_size:
        unit = "samples" if clusters is None else "clusters"
        raise ValueError(
            f"Each group needs at least {min_size} {unit}, but group {groups[sizes.argmin()]!r} "
            f"of labels has {sizes.min()}. Merge it with another, or remove it."
        )
    require_memory(
        64 * n * len(groups),
        f"{len(groups):,} groups of {n:,} samples",
        "Check that labels holds groups; pass subjects as clusters.",
    )
    return sample
