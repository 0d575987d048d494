"""Draw the figure of the README, and save it as readme.png in the working directory."""

import matplotlib.pyplot as plt
import numpy as np

from geojax import datasets, plot
from geojax.geometry import KendallShape, SPDAffineInvariant, Sphere
from geojax.learning import fit_kmeans, geodesic_regression, independence_test

plt.rcParams.update({"font.size": 8, "axes.spines.top": False, "axes.spines.right": False})
figure, axes = plt.subplots(1, 4, figsize=(10, 2.6), layout="constrained")

heads = datasets.load_trilobites()
plot.shape_trajectories(
    heads.curves,
    {"Log size": np.log(heads.size)},
    at=[1.5, 3.5],
    links=heads.curve_links,
    ax=axes[0],
).set_title("Shapes: mean trilobite heads")

directions = datasets.load_field_directions().directions
clusters = fit_kmeans(Sphere(3), directions, 2, key=0)
plot.sphere(directions, color=clusters.labels, view=(20, 120), s=12, ax=axes[1])
plot.sphere(clusters.centers, color="black", s=45, ax=axes[1]).get_legend().remove()
axes[1].set_title("Directions: clusters")

M, times, rows = SPDAffineInvariant(2), np.arange(15) % 5, 1 + np.arange(15) // 5
trend = M.geodesic([[3, 2], [2, 2]], [[0.5, -0.8], [-0.8, 4]], times / 4)
matrices = M.exp(trend, M.from_coordinates(trend, np.random.default_rng(0).normal(0, 0.4, (15, 3))))
fitted = geodesic_regression(M, times, matrices).predict(times[:5])
plot.ellipses(matrices, np.column_stack([times, rows]), color="0.6", scale=0.2, ax=axes[2])
plot.ellipses(fitted, {"Time": times[:5]}, scale=0.2, ax=axes[2])
axes[2].set_yticks([0, 2], ["Fit", "Simulated"], rotation=90, va="center")
axes[2].tick_params(left=False)
axes[2].set_title("Covariances: regression")

test = independence_test(heads.period, heads.landmarks, y_space=KendallShape((16, 2)), key=0)
plot.null_distribution(test, ax=axes[3]).set_title("Tests: shape and period")
figure.savefig("readme.png", dpi=130)
