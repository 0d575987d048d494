"""Test whether the shape of a trilobite's head depends on its geological period, at equal size.

Prints the analysis, and saves its figure as quickstart.png in the working directory.
"""

import matplotlib.pyplot as plt
import numpy as np

from geojax import datasets, plot
from geojax.geometry import KendallShape
from geojax.learning import conditional_independence_test, principal_geodesic_analysis

heads = datasets.load_trilobites()
print(f"{len(heads.ids)} trilobite heads ({heads.credit}; {heads.licence})")
print(f"Left out, as incomplete: {sum(map(len, heads.left_out.values()))}")
for reason, ids in heads.left_out.items():
    print(f"  {len(ids):>2}  {reason}")

shape = KendallShape((16, 2))
pga = principal_geodesic_analysis(shape, heads.landmarks, n_components=3)
print(f"\n{pga}")

log_size = {"Log centroid size": np.log(heads.size)}
test = conditional_independence_test(heads.period, heads.landmarks, log_size, y_space=shape, key=0)
verdict = "depends" if test.pvalue <= 0.05 else "was not found to depend"
print(
    f"\nAt equal size, head shape {verdict} on geological period: p = {test.pvalue:.3f}, "
    f"from {len(test.null_distribution)} resamples."
)

plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
figure = plt.figure(figsize=(11, 8.5), layout="constrained")
(scores, outlines), (curve, null) = (
    row.subplots(1, 2) for row in figure.subfigures(2, height_ratios=[3, 4])
)
plot.pga_scores(pga, color=heads.period, ax=scores).set_title("Principal geodesic scores")
plot.shape_trajectories(
    heads.curves, log_size, heads.period, at=[2, 3], links=heads.curve_links, ax=outlines
).set_title("Mean half-head of each period")
outlines.get_legend().remove()
plot.correlation_curve(test, ax=curve).set_title("Dependence of shape on period, by size")
plot.null_distribution(test, ax=null).set_title("One test over all sizes")
figure.savefig("quickstart.png", dpi=150)
print("Saved quickstart.png")
