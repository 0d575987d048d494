"""Error rates of `screen_features` on features that are unrelated to y given z."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from geojax._core.backend import force_backend
from geojax.geometry import SPDLogEuclidean, Sphere
from geojax.learning import screen_features
from studies import runner

FEATURE_COUNT = 64
TENSORS = SPDLogEuclidean(3)


def draw_smooth_noise(rng, n, grid, width):
    """Draw n smooth fields of unit variance, shape (n, voxels, *grid[3:])."""
    widths = (0, width, width, width, 0)[: 1 + len(grid)]
    noise = gaussian_filter(rng.normal(size=(n, *grid)), widths, mode="wrap")
    return (noise / noise.std()).reshape(n, -1, *grid[3:])


def draw_tensors(rng):
    age = rng.uniform(55, 90, 120)
    trend = np.outer((age - 72) / 10, rng.uniform(0, 2, FEATURE_COUNT))[..., None]
    coordinates = 0.2 * (draw_smooth_noise(rng, 120, (4, 4, 4, 6), 0.7) + trend)
    image = TENSORS.exp(np.eye(3), TENSORS.from_coordinates(np.eye(3), coordinates))
    diagnosis = rng.random(120) < expit((age - 75) / 7)
    return {"features": image, "y": diagnosis, "z": age, "feature_space": TENSORS}


def draw_smooth_image(rng):
    age = rng.normal(size=60)
    image = draw_smooth_noise(rng, 60, (5, 5, 4), 1) + age[:, None]
    y = rng.random(60) < expit(age)
    return {"features": image, "y": y, "z": age, "adjacency": np.ones((5, 5, 4), bool)}


def make_genotype_case(draw_y):
    """Make allele counts, some of them rare, whose frequency changes along an axis of ancestry."""

    def draw(rng):
        z = rng.normal(size=200)
        slopes = rng.normal(0, 0.5, FEATURE_COUNT)
        frequencies = expit(rng.uniform(-4, 0, FEATURE_COUNT) + np.outer(z, slopes))
        genotypes = rng.binomial(2, frequencies).astype(np.int8)
        return {"features": genotypes, "y": draw_y(rng, z), "z": z}

    return draw


def draw_ten_covariates(rng):
    z = rng.normal(size=(200, 10))
    trend = (np.sin(2 * z[:, 0]) + z[:, 1] ** 2 / 1.5 + np.tanh(2 * z[:, 2]) + z[:, 3]) / 1.5
    features = np.outer(trend, rng.uniform(0, 2, FEATURE_COUNT))
    features += z @ rng.normal(0, 0.3, (10, FEATURE_COUNT)) + rng.normal(size=features.shape)
    return {"features": features, "y": trend + 0.7 * rng.normal(size=200), "z": z}


def draw_integer_sites(rng):
    site, age = rng.integers(20, size=160), rng.normal(size=160)
    trend = rng.normal(size=20)[site] + 0.5 * age
    features = trend[:, None] + rng.normal(size=(20, FEATURE_COUNT))[site]
    features += rng.normal(size=features.shape)
    return {"features": features, "y": trend + rng.normal(size=160), "z": np.c_[age, site]}


def make_cluster_case(cluster_count, mean_size, covariate_count, is_between):
    """Make clusters of unequal sizes, with an intraclass correlation of 0.6."""

    def draw(rng):
        clusters = np.repeat(
            np.arange(cluster_count), 1 + rng.poisson(mean_size - 1, cluster_count)
        )

        def draw_noise(width):
            shared = rng.normal(size=(cluster_count, width))[clusters]
            return 0.6**0.5 * shared + 0.4**0.5 * rng.normal(size=shared.shape)

        z = draw_noise(covariate_count)
        trend = z.sum(axis=1) / covariate_count**0.5
        y = trend + draw_noise(1)[:, 0]
        if is_between:
            means = np.bincount(clusters, trend) / np.bincount(clusters)
            y = (rng.random(cluster_count) < expit(means))[clusters]
        features = trend[:, None] + draw_noise(FEATURE_COUNT)
        return {"features": features, "y": y, "z": z, "clusters": clusters}

    return draw


def draw_skewed(rng):
    z = rng.normal(size=150)
    values = np.exp(0.5 * z[:, None] + rng.normal(size=(150, FEATURE_COUNT + 1)))
    return {"features": values[:, 1:], "y": values[:, 0], "z": z}


def draw_heteroscedastic(rng):
    z = rng.normal(size=(100, 2))
    values = z[:, :1] * z[:, 1:] + np.exp(z[:, :1] / 2) * rng.standard_t(
        4, (100, FEATURE_COUNT + 1)
    )
    return {"features": values[:, 1:], "y": values[:, 0], "z": z}


def draw_separate_trends(rng):
    """Give each feature its own curve in z, which their principal components cannot all show."""
    z = rng.uniform(-2, 2, (100, 3))
    phases = z[:, np.arange(FEATURE_COUNT) % 3] * rng.uniform(0.5, 3, FEATURE_COUNT)
    features = 1.5 * np.sin(phases + rng.uniform(0, 6, FEATURE_COUNT))
    y = rng.random(100) < expit(np.sin(2 * z).sum(axis=1))
    return {"features": features + rng.normal(size=features.shape), "y": y, "z": z}


def draw_directions(rng):
    subject = np.arange(60) // 2
    age = rng.normal(size=30)[subject]
    vectors = rng.normal(size=(30, 16, 3))[subject] + rng.normal(size=(60, 16, 3)) + [0, 0, 2]
    vectors[..., 0] += age[:, None]
    return {
        "features": vectors / np.linalg.norm(vectors, axis=2, keepdims=True),
        "y": age + rng.normal(size=30)[subject] + rng.normal(size=60),
        "z": age,
        "clusters": subject,
        "feature_space": Sphere(3),
    }


def make_biobank_case(has_ancestry):
    """Make 4,200 rows with 8 variants of 3 to 40 expected carriers, and a skewed trait."""

    def draw(rng):
        site, ancestry = rng.integers(3, size=4200), rng.normal(size=4200) * has_ancestry
        frequencies = np.outer(np.exp(0.4 * ancestry + 0.3 * site), np.geomspace(2, 28, 8) / 4200)
        z = {"site": site.astype(str)} | ({"ancestry": ancestry} if has_ancestry else {})
        y = rng.lognormal(0.3 * (ancestry + site))
        return {"features": rng.binomial(1, frequencies).astype(np.int8), "y": y, "z": z}

    return draw


CASES = {
    "tensors, given age": draw_tensors,
    "smooth image, enhanced": draw_smooth_image,
    "genotypes and a vector": make_genotype_case(
        lambda rng, z: z[:, None] + 0.7 * rng.normal(size=(len(z), 4))
    ),
    "genotypes and 12% cases": make_genotype_case(
        lambda rng, z: rng.random(len(z)) < expit(z - 2.3)
    ),
    "log-normal features and y": draw_skewed,
    "10 covariates, nonlinear": draw_ten_covariates,
    "20 integer site codes": draw_integer_sites,
    "50 clusters, 10 covariates, between": make_cluster_case(50, 3, 10, True),
    "50 clusters, 10 covariates, within": make_cluster_case(50, 3, 10, False),
    "20 clusters of about 6, between": make_cluster_case(20, 6, 1, True),
    "heavy tails, heteroscedastic": draw_heteroscedastic,
    "a separate trend in each feature": draw_separate_trends,
    "directions, 30 pairs": draw_directions,
    "n = 4,200, rare variants, given site": make_biobank_case(False),
    "n = 4,200, rare variants, given ancestry": make_biobank_case(True),
}


def compute_row(name, n_sets):
    with force_backend("numpy"):
        screens = [
            screen_features(**data, key=key)
            for key, data in runner.draw_data_sets(name, CASES[name], range(n_sets))
        ]
    family_wise = np.mean([screen.adjusted_pvalues.min() <= 0.05 for screen in screens])
    pvalues = np.array([screen.approximate_pvalues for screen in screens])
    rates = [f"{np.mean(pvalues <= level):.2g}" for level in (0.05, 1e-3, 1e-4)]
    return n_sets, family_wise, *rates


if __name__ == "__main__":
    options = runner.build_parser(__doc__, 1000).parse_args()
    columns = ["Null", "Data sets", "Family-wise", "p ≤ 0.05", "p ≤ 0.001", "p ≤ 0.0001"]
    runner.print_table(columns, compute_row, CASES, options)
