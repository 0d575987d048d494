"""Print the errors of each operation against 60-digit arithmetic, as in docs/accuracy.md."""

import sys

from geojax.geometry import KendallShape, SPDAffineInvariant, SPDLogEuclidean, Sphere
from tests.geometry import exact

SPACES = [
    (SPDAffineInvariant(3), exact.AffineInvariant, exact.build_spd_pairs),
    (SPDAffineInvariant(6), exact.AffineInvariant, exact.build_spd_pairs),
    (SPDLogEuclidean(3), exact.LogEuclidean, exact.build_spd_pairs),
    (Sphere(3), exact.Sphere, exact.build_sphere_pairs),
    (KendallShape((5, 2)), exact.Kendall, exact.build_kendall_pairs),
]


def main(dtypes):
    print("| Space | Precision | `dist` | `pairwise_dist` | `log` | `exp` | Mean |")
    print("|---|---|" + "--:|" * 5)
    for M, formulas, make in SPACES:
        for dtype in dtypes:
            errors = exact.measure_errors(M, formulas, make(M.shape[0], dtype)).values()
            print(
                f"| `{M}` | {dtype} | {' | '.join(f'{e.max():.1f}' for e in errors)} |", flush=True
            )


if __name__ == "__main__":
    main(sys.argv[1:] or ["float64", "float32"])
