"""The geometry of each space from its textbook formulas, in 60 digits, and hard inputs for it."""

import mpmath
import numpy as np

from geojax.learning import frechet_mean

mp = mpmath.mp.clone()
mp.dps = 60


def to_matrix(A):
    return mp.matrix(np.asarray(A, float).tolist())


def to_array(A):
    return np.array(A.tolist(), float)


def apply(f, S):
    values, vectors = mp.eigsy((S + S.T) / 2)
    return vectors * mp.diag([f(x) for x in values]) * vectors.T


def whiten_matrix(p, A):
    R = apply(lambda x: 1 / mp.sqrt(x), to_matrix(p))
    return R * to_matrix(A) * R


class AffineInvariant:
    def dist(p, q):
        return float(mp.mnorm(apply(mp.log, whiten_matrix(p, q)), "f"))

    def exp(p, v):
        root = apply(mp.sqrt, to_matrix(p))
        return to_array(root * apply(mp.exp, whiten_matrix(p, v)) * root)

    def log(p, q):
        root = apply(mp.sqrt, to_matrix(p))
        return to_array(root * apply(mp.log, whiten_matrix(p, q)) * root)

    def norm(p, v):
        return float(mp.mnorm(whiten_matrix(p, v), "f"))

    def compute_gradient_norm(p, X):
        return float(mp.mnorm(sum(apply(mp.log, whiten_matrix(p, x)) for x in X), "f")) / len(X)


def logm(p):
    return apply(mp.log, to_matrix(p))


def compute_slope(f, S, H):
    """Differentiate a matrix function by a central difference, good to 40 digits."""
    h = mp.mpf(10) ** -32 * (1 + mp.mnorm(S, "f")) / (mp.mnorm(H, "f") or 1)
    return (apply(f, S + h * H) - apply(f, S - h * H)) / (2 * h)


class LogEuclidean:
    def dist(p, q):
        return float(mp.mnorm(logm(p) - logm(q), "f"))

    def exp(p, v):
        return to_array(apply(mp.exp, logm(p) + compute_slope(mp.log, to_matrix(p), to_matrix(v))))

    def log(p, q):
        return to_array(compute_slope(mp.exp, logm(p), logm(q) - logm(p)))

    def norm(p, v):
        return float(mp.mnorm(compute_slope(mp.log, to_matrix(p), to_matrix(v)), "f"))

    def compute_gradient_norm(p, X):
        return float(mp.mnorm(sum(logm(x) - logm(p) for x in X), "f")) / len(X)


class Sphere:
    @staticmethod
    def vector(x):
        return to_matrix(x)

    @staticmethod
    def to_array(z):
        return to_array(z)[:, 0]

    @staticmethod
    def align(p, q):
        return q

    @classmethod
    def point(cls, x):
        return cls.vector(x) / mp.norm(cls.vector(x))

    @classmethod
    def velocity(cls, p, q):
        p = cls.point(p)
        q = cls.align(p, cls.point(q))
        cosine = (p.H * q)[0].real
        across = q - cosine * p
        return across * (mp.atan2(mp.norm(across), cosine) / (mp.norm(across) or 1))

    @classmethod
    def dist(cls, p, q):
        return float(mp.norm(cls.velocity(p, q)))

    @classmethod
    def log(cls, p, q):
        return cls.to_array(cls.velocity(p, q))

    @classmethod
    def exp(cls, p, v):
        v = cls.vector(v)
        return cls.to_array(mp.cos(mp.norm(v)) * cls.point(p) + mp.sinc(mp.norm(v)) * v)

    @staticmethod
    def norm(p, v):
        return np.linalg.norm(v)

    @classmethod
    def compute_gradient_norm(cls, p, X):
        return float(mp.norm(sum(cls.velocity(p, x) for x in X))) / len(X)


class Kendall(Sphere):
    @staticmethod
    def vector(x):
        z = to_matrix(x) * mp.matrix([1, 1j])
        return z - sum(z) / len(z)

    @staticmethod
    def to_array(z):
        return np.array([[x.real, x.imag] for x in z], float)

    @staticmethod
    def align(p, q):
        return q * mp.sign((q.H * p)[0])


def build_spd_pairs(d, dtype):
    """Return named pairs of matrices, each with the distance by which rounding alone moves them."""
    rng, single = np.random.default_rng(d), dtype == "float32"
    separation, worst = (1e-4, 1e5) if single else (1e-9, 1e12)

    def rotate_spectrum(values):
        U = np.linalg.qr(rng.normal(size=(d, d)))[0]
        return U * values @ U.T

    def build_with_condition(ratio):
        return rotate_spectrum(np.geomspace(1, ratio, d))

    def perturb(p):
        L = np.linalg.cholesky(p)
        return p + separation * L @ rotate_spectrum(np.linspace(-1, 2, d)) @ L.T

    p, q, ill, moderate = map(build_with_condition, (5, 9, worst, worst**0.5))
    pairs = {
        "ordinary": (p, q),
        "coincident": (p, p),
        "close": (p, perturb(p)),
        "repeated eigenvalues": (np.eye(d), rotate_spectrum([3] + [0.5] * (d - 1))),
        "proportional": (p, 7 * p),
        "scaled by 1e-12": (1e-12 * p, 1e-12 * q),
        "scaled by 1e12, close": (1e12 * p, 1e12 * perturb(p)),
        "scales 1e12 apart": (1e6 * p, 1e-6 * q),
        "condition 300": (build_with_condition(300), build_with_condition(300)),
        "ill-conditioned, close": (moderate, perturb(moderate)),
        "one ill-conditioned": (p, ill),
        "both ill-conditioned": (ill, build_with_condition(worst)),
    }
    P = np.array(list(pairs.values()))
    P = ((P + P.mT) / 2).astype(dtype)
    return list(pairs), P, np.finfo(dtype).eps * np.linalg.cond(P.astype(float)).sum(axis=1)


def build_sphere_pairs(d, dtype):
    separation = 1e-4 if dtype == "float32" else 1e-9
    p, v = np.linalg.qr(np.random.default_rng(d).normal(size=(d, 2)))[0].T
    angles = {
        "ordinary": 1,
        "coincident": 0,
        "close": separation,
        "near the cut locus": np.pi - separation,
    }
    P = np.array([(p, np.cos(t) * p + np.sin(t) * v) for t in angles.values()], dtype)
    return list(angles), P, np.full(len(P), np.finfo(dtype).eps)


def build_kendall_pairs(k, dtype):
    rng, separation = np.random.default_rng(k), 1e-4 if dtype == "float32" else 1e-9
    z = rng.normal(size=(k, 2, 2)) @ [1, 1j]
    p, v = np.linalg.qr(z - z.mean(axis=0))[0].T

    def at(t):
        return (0.6 + 0.8j) * (np.cos(t) * p + np.sin(t) * v)

    pairs = {
        "ordinary": (p, at(0.7)),
        "coincident": (p, p),
        "alike": (p, at(0.01)),
        "close": (p, at(separation)),
        "scaled by 1e-12": (1e-12 * p, 1e-12 * at(0.3)),
        "scaled by 1e12, close": (1e12 * p, 1e12 * at(separation)),
        "near the cut locus": (p, at(np.pi / 2 - separation)),
    }
    Z = np.array(list(pairs.values()))
    P = np.stack([Z.real, Z.imag], axis=-1).astype(dtype)
    return list(pairs), P, np.full(len(P), np.finfo(dtype).eps)


def measure_errors(M, exact, pairs, operations=("dist", "pairwise_dist", "log", "exp", "mean")):
    """Return each operation's error on each pair, as a multiple of what rounding forces.

    Errors are lengths in the manifold's metric. Rounding the points forces the length that comes
    with the pairs, and rounding the answer one epsilon of the distance. Near a cut locus, the
    direction of a logarithm is that much more sensitive.
    """
    names, P, rounding_error = pairs
    p, q, n = P[:, 0], P[:, 1], len(P)
    D = np.array([exact.dist(*pair) for pair in P])
    rounding_error = rounding_error + np.finfo(P.dtype).eps * D
    cut = np.array(["cut locus" in name for name in names])
    V = np.array([exact.log(*pair) for pair in P])

    def log():
        differences = [exact.norm(*x) for x in zip(p, np.asarray(M.log(p, q)) - V, strict=True)]
        return differences * np.where(cut, np.abs(np.sinc(2 * D / np.pi)), 1)

    def exp():
        v = (V / 2).astype(P.dtype)
        return [exact.dist(y, exact.exp(*x)) for y, *x in zip(M.exp(p, v), p, v, strict=True)]

    def mean():
        """Return the gradient left at the mean of two of `p` to one of `q`."""
        samples = P[:, [0, 0, 1] * 2]
        return [
            exact.compute_gradient_norm(frechet_mean(M, X, weights=np.ones(6)).point, X[:3])
            for X in samples
        ]

    measure = {
        "dist": lambda: np.abs(np.asarray(M.dist(p, q)) - D),
        "pairwise_dist": lambda: np.abs(np.diag(M.pairwise_dist(np.concatenate([p, q])), n) - D),
        "log": log,
        "exp": exp,
        "mean": mean,
    }
    return {name: np.array(measure[name]()) / rounding_error for name in operations}
