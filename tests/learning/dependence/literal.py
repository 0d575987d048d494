"""The definitions, written out with no regard for speed."""

import itertools

import numpy as np
from scipy.spatial.distance import cdist


def distances(x):
    x = np.reshape(x, (len(x), -1)).astype(float)
    return cdist(x, x)


def kernel_weights(z, at, bandwidth):
    squares = (((np.reshape(z, (len(z), -1)) - at) / bandwidth) ** 2).sum(axis=1)
    return np.exp(-squares / 2)


def covariance(a, b, w):
    """Return the empirical local distance covariance of Pan et al. (2017), section 2.2."""
    total, pairs = w.sum(), np.outer(w, w)

    def centred(d):
        return d - (d @ w)[:, None] / total - (w @ d) / total + (d * pairs).sum() / total**2

    return (centred(a) * centred(b) * pairs).sum() / total**2


def u_statistic(a, b, w):
    return sum(
        w[i] * w[j] * w[k] * w[m] * a[i, j] * (b[i, j] - 2 * b[i, k] + b[k, m])
        for i, j, k, m in itertools.permutations(range(len(w)), 4)
    )


def correlation_squared(a, b, w, form=covariance):
    return form(a, b, w) / np.sqrt(form(a, a, w) * form(b, b, w))


def gaussian_correlation_squared(rho):
    """Return the squared distance correlation of a bivariate normal pair."""
    top = (
        rho * np.arcsin(rho) + np.sqrt(1 - rho**2) - rho * np.arcsin(rho / 2) - np.sqrt(4 - rho**2)
    )
    return (top + 1) / (1 + np.pi / 3 - np.sqrt(3))


def compute_u_centered_covariance(a, b, w, clusters):
    """Remove row and column effects by weighted least squares over pairs in different clusters."""
    i, j = np.nonzero(clusters[:, None] != clusters)
    roots = np.sqrt(w[i] * w[j])
    effects = roots[:, None] * (np.eye(len(w))[i] + np.eye(len(w))[j])
    residuals = [
        roots * m[i, j] - effects @ np.linalg.lstsq(effects, roots * m[i, j])[0] for m in (a, b)
    ]
    return residuals[0] @ residuals[1]
