"""Distances, means and PGA. The peers' means run to a tolerance of 1e-12, and ours to rounding."""

from benchmarks.suites._geometry_cases import build_case

CASES = [
    build_case("distance", "riemann", 2, 3),
    build_case("distance", "riemann", 2, 64),
    build_case("distance", "logeuclid", 2, 3),
    build_case("distance", "kendall", 2, 12),
    build_case("distance", "sphere", 2, 3),
    build_case("pairwise", "riemann", 10, 3),
    build_case("pairwise", "riemann", 1000, 3),
    build_case("pairwise", "riemann", 300, 8),
    build_case("pairwise", "riemann", 300, 32),
    build_case("pairwise", "riemann", 50, 100),
    build_case("pairwise", "logeuclid", 3000, 3),
    build_case("pairwise", "logeuclid", 1000, 32),
    build_case("pairwise", "kendall", 1000, 50),
    build_case("pairwise", "sphere", 3000, 3),
    build_case("mean", "riemann", 10, 3),
    build_case("mean", "riemann", 100_000, 3),
    build_case("mean", "riemann", 300, 32),
    build_case("mean", "logeuclid", 100_000, 3),
    build_case("mean", "kendall", 30, 8),
    build_case("mean", "kendall", 10_000, 50),
    build_case("mean", "sphere", 10_000, 3),
    build_case("PGA", "riemann", 300, 32),
    build_case("PGA", "kendall", 10_000, 50),
]
