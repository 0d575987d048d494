"""Simultaneous coverage of `local_correlation_band` at level 0.95, for Gaussian pairs."""

import numpy as np
from scipy.special import expit, ndtr

from geojax._core import backend
from geojax.learning import local_correlation_band
from studies import runner
from tests.learning.dependence.literal import gaussian_correlation_squared


def make_pairs(rho, trend=0.0, uniform=False, n=300, clusters=None, between=False, cohort=False):
    """Make unit normal x and y with correlation rho(z), both shifted by a trend in z.

    With that many `clusters`, of random sizes, half of the variance is shared within each, and with
    `between` so is z. A `cohort` adds the effects of sex, of 4 sites and of a second covariate.
    """
    compute_rho = rho if callable(rho) else lambda z: np.full_like(z, rho)

    def draw(rng):
        z = rng.uniform(-2, 2, n) if uniform else rng.normal(size=n)
        noise, options = rng.normal(size=(2, n)), {}
        if clusters:
            options["clusters"] = labels = rng.integers(clusters, size=n)
            noise = (noise + rng.normal(size=(2, clusters))[:, labels]) / 2**0.5
            z = z[labels] if between else z
        r, shift = compute_rho(z), trend(z) if callable(trend) else trend * z
        if cohort:
            sex, site, motion = rng.random(n) < 0.5, rng.integers(4, size=n), rng.normal(size=n)
            shift = shift + sex + np.sin(2 * site) + motion + 0.3 * motion**2
            z = {"age": z, "sex": sex, "site": site, "motion": motion}
        y = r * noise[0] + np.sqrt(1 - r**2) * noise[1]
        return {"x": shift + noise[0], "y": shift + y, "z": z, **options}

    return draw, lambda at: gaussian_correlation_squared(compute_rho(at))


def make_labels(effect, n=600):
    """Make a label whose share rises along z, and that shifts x by `effect` everywhere."""

    def draw(rng):
        z = rng.uniform(-2, 2, n)
        label = rng.random(n) < expit(1.5 * z)
        return {"x": effect * label + rng.normal(size=n), "y": label, "z": z}

    # In one dimension a distance covariance is an integral over the distribution functions.
    t, step = np.linspace(-8, 10, 900, retstep=True)
    first, second = ndtr(t), ndtr(t - effect)
    F = (first + second) / 2
    variance = 4 * step**2 * ((np.minimum.outer(F, F) - np.outer(F, F)) ** 2).sum()
    truth = step * ((first - second) ** 2).sum() / 4 / np.sqrt(variance / 4)
    return draw, lambda at: np.full_like(at, truth)


CASES = {
    **{f"ρ = {value}": make_pairs(value) for value in (0, 0.4, 0.8, 0.95)},
    "ρ = 0.45 + 0.45 tanh z": make_pairs(lambda z: 0.45 + 0.45 * np.tanh(z)),
    "ρ = 0.8 sin z, z uniform": make_pairs(lambda z: 0.8 * np.sin(z), uniform=True),
    "ρ = 0.8 exp(−z²/2)": make_pairs(lambda z: 0.8 * np.exp(-(z**2) / 2)),
    "ρ = 0, trend z": make_pairs(0, 1),
    "ρ = 0.5, trend z": make_pairs(0.5, 1),
    "ρ = 0, trend 3z": make_pairs(0, 3),
    "ρ = −0.6, trend 3z": make_pairs(-0.6, 3),
    "ρ = 0, trend 10z": make_pairs(0, 10),
    "ρ = 0, trend z², n = 150": make_pairs(0, np.square, n=150),
    "ρ = 0.5, n = 100": make_pairs(0.5, n=100),
    "ρ = 0, 50 clusters": make_pairs(0, clusters=50),
    "ρ = 0.7, 50 clusters": make_pairs(0.7, clusters=50),
    "ρ = 0, 100 clusters, z of each": make_pairs(0, clusters=100, between=True),
    "ρ = 0.7, 100 clusters, z of each": make_pairs(0.7, clusters=100, between=True),
    "ρ = 0.7, 12 clusters": make_pairs(0.7, clusters=12),
    "ρ = 0.5, trend z, cohort": make_pairs(0.5, 1, cohort=True),
    "label, constant effect": make_labels(1.0),
}
HELD_OUT_CASES = {
    "new: ρ = 0.3, trend 2 sin 2z": make_pairs(0.3, lambda z: 2 * np.sin(2 * z)),
    "new: ρ = 0.5, trend z, 25 clusters": make_pairs(0.5, 1, clusters=25),
    "new: ρ = 0, trend 3z, cohort, 75 clusters": make_pairs(0, 3, clusters=75, cohort=True),
    "new: label, no effect": make_labels(0.0, 300),
    "new: ρ = 0.5, trend 3z, n = 6,000": make_pairs(0.5, 3, n=6000),
}
CASES |= HELD_OUT_CASES


def compute_row(name, n_sets):
    draw, compute_truth = CASES[name]
    covered, widths = [], []
    for key, data in runner.draw_data_sets(name, draw, range(n_sets)):
        with backend.force_backend("numpy"):
            band = local_correlation_band(**data, key=key)
        truth = np.maximum(compute_truth(band.locations), 0).round(12)
        covered.append(np.all((band.lower <= truth) & (truth <= band.upper)))
        widths.append(np.mean(band.upper - band.lower) / 2)
    return n_sets, np.mean(covered), np.mean(widths)


if __name__ == "__main__":
    options = runner.build_parser(__doc__, 1000).parse_args()
    columns = ["Case", "Data sets", "Coverage", "Mean half-width"]
    runner.print_table(columns, compute_row, CASES, options)
