"""Object symmetry: structures that are their own mirror image, such as a skull or a leaf."""

from typing import Any

import numpy as np

from geojax._core.backend import Array
from geojax._core.inputs import as_labels, require_common_length
from geojax._core.precision import precise
from geojax._core.results import Result, static
from geojax.morphometrics._inputs import as_index_rows, as_specimens
from geojax.morphometrics._procrustes import compute_tangent_coordinates

_TERMS = ("individual", "side", "individual:side", "replicate")


class SymmetryDecomposition(Result):
    """The symmetric and asymmetric parts of shapes; see `decompose_symmetry`.

    For each of m individuals, ``symmetric + asymmetric`` is its mean in Procrustes coordinates,
    and ``symmetric - asymmetric`` is the mirror image of that.

    Attributes
    ----------
    symmetric : array, shape (m, k, d)
        Exactly symmetric shapes.
    asymmetric : array, shape (m, k, d)
        Displacements, equal to ``directional + fluctuating``.
    directional : array, shape (k, d)
        The mean asymmetry.
    fluctuating : array, shape (m, k, d)
        Each individual's deviation from the mean asymmetry.
    individuals : tuple
        The m labels, in order of first appearance.
    terms : tuple of str
        ``"individual"``, ``"side"`` (directional asymmetry), ``"individual:side"`` (fluctuating
        asymmetry) and, if there are replicates, ``"replicate"`` (measurement error).
    df, sums_of_squares, r_squared : array, one entry per term
        Of the specimens and their mirror images together, so each specimen counts twice.
    statistics : array, one entry per term
        F ratios: the first two terms over the third, and the third over the fourth. The last
        term has no denominator, and its entry is NaN.

    Examples
    --------
    >>> kites = [[[-1, 0], [1, 0], [x, 2], [0, -1]] for x in (0.1, 0.2, 0.4)]
    >>> result = decompose_symmetry(kites, [[0, 1]])
    >>> result.terms, result.df.tolist()
    (('individual', 'side', 'individual:side'), [2, 1, 2])
    """

    symmetric: Array
    asymmetric: Array
    directional: Array
    fluctuating: Array
    df: Array
    sums_of_squares: Array
    r_squared: Array
    statistics: Array
    individuals: tuple[Any, ...] = static()
    terms: tuple[str, ...] = static()

    def _table(self) -> dict[str, Any]:
        names = ("terms", "df", "sums_of_squares", "r_squared", "statistics")
        return {name: getattr(self, name) for name in names}


@precise
def decompose_symmetry(X: Any, pairs: Any, *, individuals: Any = None) -> SymmetryDecomposition:
    """Split shapes into a symmetric part, directional asymmetry and fluctuating asymmetry.

    Each specimen is reflected and its paired landmarks are exchanged. The specimens and these
    mirror images are superimposed together, as by `compute_procrustes_coordinates`.

    Parameters
    ----------
    X : array_like, shape (n, k, 2) or (n, k, 3)
    pairs : array_like of int, shape (p, 2)
        Each left landmark with its right counterpart, counting from 0. All other landmarks are
        taken to lie on the midline.
    individuals : array_like, shape (n,), optional
        Labels that mark replicate digitisations of one individual. By default each specimen is
        one individual.

    Returns
    -------
    SymmetryDecomposition

    Examples
    --------
    >>> kites = [[[-1, 0], [1, 0], [x, 2], [0, -1]] for x in (0.1, 0.2, 0.4)]
    >>> left, right, top, _ = decompose_symmetry(kites, [[0, 1]]).symmetric[2]
    >>> bool(abs(sum((top - left) ** 2) - sum((top - right) ** 2)) < 1e-12)
    True
    """
    X = as_specimens(X, "X")
    labels = np.arange(len(X)) if individuals is None else as_labels(individuals, "individuals")
    if labels.ndim != 1:
        raise ValueError(f"individuals has shape {labels.shape}. Pass one label per specimen.")
    n = require_common_length({"X": X, "individuals": labels})
    index_of = {label: i for i, label in enumerate(dict.fromkeys(labels.tolist()))}
    codes = np.array([index_of[label] for label in labels.tolist()])
    counts = np.bincount(codes)

    mirrored = X[:, _build_relabeling(pairs, X.shape[1])]
    mirrored[..., 0] *= -1
    original, mirrored = np.split(compute_tangent_coordinates(np.concatenate([X, mirrored])), 2)
    parts = np.stack([original + mirrored, original - mirrored], axis=1) / 2
    means = np.zeros((len(counts), *parts.shape[1:]))
    np.add.at(means, codes, parts / counts[codes, None, None, None])
    symmetric, asymmetric = means.swapaxes(0, 1)
    mean_shape, directional = parts.mean(axis=0)
    fluctuating = asymmetric - directional

    effects = [
        symmetric[codes] - mean_shape,
        directional * n**0.5,
        fluctuating[codes],
        parts - means[codes],
    ]
    term_count = 4 if n > len(counts) else 3
    sums = np.array([2 * np.sum(effect**2) for effect in effects])[:term_count]
    df = np.array([len(counts) - 1, 1, len(counts) - 1, 2 * (n - len(counts))])[:term_count]
    with np.errstate(divide="ignore", invalid="ignore"):  # one individual, or exact symmetry
        mean_squares = np.append(sums / df, np.nan)
        statistics = mean_squares[:-1] / mean_squares[[2, 2, 3, 4][:term_count]]
        r_squared = sums / sums.sum()
    arrays = {
        "symmetric": symmetric,
        "asymmetric": asymmetric,
        "directional": directional,
        "fluctuating": fluctuating,
        "sums_of_squares": sums,
        "r_squared": r_squared,
        "statistics": statistics,
    }
    return SymmetryDecomposition(
        **{name: x.astype(X.dtype) for name, x in arrays.items()},
        df=df,
        individuals=tuple(index_of),
        terms=_TERMS[:term_count],
    )


def _build_relabeling(pairs: Any, landmark_count: int) -> np.ndarray:
    """Return the permutation of landmarks that exchanges the two of each pair."""
    rows = as_index_rows(pairs, "pairs", landmark_count, "[[0, 4], [1, 5]]")
    for i, row in enumerate(rows):
        if len(row) != 2:
            raise ValueError(f"pairs[{i}] has {len(row)} indices. Pass pairs of shape (p, 2).")
    table = np.array(rows)
    for index in np.flatnonzero(np.bincount(table.ravel()) > 1)[:1]:
        raise ValueError(
            f"Landmark {index} occurs more than once in pairs. List each pair once, and omit "
            "midline landmarks."
        )
    permutation = np.arange(landmark_count)
    permutation[table] = table[:, ::-1]
    return permutation
