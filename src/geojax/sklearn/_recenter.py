"""Removal of site or subject effects, by moving each group to a common mean."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from geojax._core import backend
from geojax._core.alignment import require_aligned
from geojax._core.backend import Array, xp
from geojax._core.batching import choose_batch_size, map_batches
from geojax._core.inputs import as_floats, as_labels
from geojax._core.precision import precise
from geojax.geometry import Manifold, SPDAffineInvariant
from geojax.geometry._internal import as_sample, estimate_rounding_error
from geojax.learning._clustering.group_means import compute_group_means
from geojax.learning._location.mean import compute_converged_mean
from geojax.sklearn._base import SpaceEstimator
from geojax.sklearn._covariates import CovariateEncoder

_ROUNDING_FACTOR = 100  # lengths below this multiple of the rounding error count as 0
_MIN_DISTANCE_RATIO = 0.99  # a geodesic whose end is nearer than this has passed the cut locus


class _GroupStatistics(NamedTuple):
    """One row for each group."""

    means: np.ndarray
    covariate_means: np.ndarray
    dispersions: np.ndarray


class Recenter(OneToOneFeatureMixin, TransformerMixin, SpaceEstimator):
    """Move each group, such as a site or a subject, so that all have the same Fréchet mean.

    Each point's logarithm at its group's mean is carried to `target` by parallel transport. `fit`
    and `transform` take X of shape (n, *space.shape), and ``groups=`` with n labels. A group that
    `fit` has seen is moved by its training statistics. Those of any other group are estimated from
    its rows in the call to `transform`, without `y`, and are not stored.

    Parameters
    ----------
    space : Manifold, optional
    target : "auto", "mean" or array_like of shape space.shape
        The common mean. "mean" is that of all training rows. "auto" is the same, except in
        `SPDAffineInvariant`, where it is the identity: then each group is whitened by its mean.
    equalize_dispersion : bool
        Also scale each group to the pooled within-group variance of the training rows.
    preserve : str or sequence of str, optional
        The columns of ``covariates=`` whose effects are kept; by default all that are passed.
        The effects are linear in the tangent space, and estimated within groups.
    assume_new_group : bool
        Let `transform` without `groups` treat all its rows as one new group. This suits
        leave-one-group-out validation where the labels cannot reach `transform`.

    Attributes
    ----------
    target_ : ndarray, shape space.shape
    groups_ : ndarray, shape (g,)
    means_ : ndarray, shape (g, *space.shape)
    dispersions_ : ndarray, shape (g,)
        The root mean square distance to each group's mean, less the covariates' effects.
    coef_ : ndarray, shape (p, space.dim)
        The covariates' effects, in orthonormal coordinates at `target_`.

    Examples
    --------
    >>> recenter = Recenter().fit([[0], [2], [10], [12]], groups=["a", "a", "b", "b"])
    >>> recenter.transform([[3], [100], [104]], groups=["a", "new", "new"]).tolist()
    [[8.0], [4.0], [8.0]]
    """

    __metadata_request__fit: ClassVar = {"groups": True, "covariates": True}
    __metadata_request__transform: ClassVar = {"groups": True, "covariates": True}

    def __init__(
        self,
        space: Manifold | None = None,
        *,
        target: Any = "auto",
        equalize_dispersion: bool = False,
        preserve: Any = None,
        assume_new_group: bool = False,
    ) -> None:
        self.space = space
        self.target = target
        self.equalize_dispersion = equalize_dispersion
        self.preserve = preserve
        self.assume_new_group = assume_new_group

    @precise
    def fit(self, X: Any, y: Any = None, groups: Any = None, covariates: Any = None) -> Self:
        """Estimate the groups' statistics and the covariates' effects; `y` is ignored."""
        X = self._convert_training_data(Manifold, X)
        X = np.asarray(as_sample(X, "X", self.space_, "space")[1])
        self.groups_, codes = _as_group_codes(groups, len(X), "fit")
        self._encoder = CovariateEncoder.fit(covariates, self.preserve, len(X))
        design = self._encoder.transform(covariates, len(X))
        self.target_ = self._choose_target(X)
        self.means_, self._covariate_means = self._estimate_means(X, design, codes, self.groups_)
        vectors = self._compute_deviations(X, self.means_[codes])
        within_design = design - self._covariate_means[codes]
        self.coef_ = self._encoder.solve(design, within_design, vectors)
        residuals = vectors - within_design @ self.coef_
        self._pooled_covariate_mean = design.mean(axis=0)
        self._pooled_dispersion = np.sqrt(np.sum(residuals**2) / len(X))
        self._rounding_error = _ROUNDING_FACTOR * _estimate_rounding(self.space_, self.target_, X)
        self.dispersions_ = self._estimate_dispersions(residuals, codes, self.groups_)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, groups: Any = None, covariates: Any = None
    ) -> np.ndarray:
        """Fit, and return the recentred training rows."""
        return self.fit(X, y, groups, covariates).transform(X, groups, covariates)

    def transform(self, X: Any, groups: Any = None, covariates: Any = None) -> np.ndarray:
        """Return the recentred points, of the shape of X.

        Preserved covariates are needed only for new groups, or with `equalize_dispersion`.
        """
        require_aligned({"X": X, "groups": groups, "covariates": covariates})
        X = self._convert_queries(X)
        return np.array(self._recenter(X, groups, covariates)).reshape(X.shape)

    @precise
    def _recenter(self, X: np.ndarray, groups: Any, covariates: Any) -> np.ndarray:
        X = np.asarray(as_sample(X, "X", self.space_, "space")[1])
        if groups is None and self.assume_new_group:
            labels, codes = np.array([None]), np.zeros(len(X), int)
        else:
            labels, codes = _as_group_codes(groups, len(X), "transform")
        fitted_codes = {label: code for code, label in enumerate(self.groups_.tolist())}
        is_new = np.array([label not in fitted_codes for label in labels.tolist()])
        # New groups are numbered after the fitted ones.
        new_codes = np.cumsum(is_new) - 1
        pairs = zip(labels.tolist(), len(fitted_codes) + new_codes, strict=True)
        all_codes = np.array([fitted_codes.get(*pair) for pair in pairs])[codes]
        new_rows = is_new[codes]

        statistics = _GroupStatistics(self.means_, self._covariate_means, self.dispersions_)
        if is_new.any() or self.equalize_dispersion:
            design = self._encoder.transform(covariates, len(X))
        else:  # the covariates cancel below
            design = self._covariate_means[all_codes]
        if is_new.any():
            new = X[new_rows], design[new_rows], new_codes[codes[new_rows]], labels[is_new]
            pairs = zip(statistics, self._estimate_new_groups(*new), strict=True)
            statistics = _GroupStatistics(*map(np.concatenate, pairs))

        residuals = self._compute_deviations(X, statistics.means[all_codes].astype(X.dtype))
        residuals = residuals - (design - statistics.covariate_means[all_codes]) @ self.coef_
        if self.equalize_dispersion:
            residuals *= self._pooled_dispersion / statistics.dispersions[all_codes, None]
        vectors = residuals + (design - self._pooled_covariate_mean) @ self.coef_
        return self._move_from_target(vectors.astype(X.dtype))

    def _choose_target(self, X: np.ndarray) -> np.ndarray:
        M = self.space_
        if isinstance(self.target, str):
            if self.target not in ("auto", "mean"):
                raise ValueError(f"target must be 'auto', 'mean' or a point, not {self.target!r}.")
            if self.target == "auto" and isinstance(M, SPDAffineInvariant):
                return np.eye(M.shape[0], dtype=X.dtype)
            return np.array(compute_converged_mean(M, X).point)
        target = np.asarray(as_floats(self.target, "target"))[None]
        return np.array(as_sample(target, "target", M, "space")[1][0], X.dtype)

    def _estimate_means(
        self, X: np.ndarray, design: np.ndarray, codes: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.bincount(codes)
        if sizes.min() < 2:
            raise ValueError(
                f"Group {labels.tolist()[sizes.argmin()]!r} has one row, which recentring would "
                "replace by the target. Pass all its rows together, or leave it out."
            )
        covariate_means = np.array([design[codes == i].mean(axis=0) for i in range(len(sizes))])
        return compute_group_means(self.space_, X, codes), covariate_means

    def _estimate_dispersions(
        self, residuals: np.ndarray, codes: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        dispersions = np.sqrt(np.bincount(codes, np.sum(residuals**2, 1)) / np.bincount(codes))
        if self.equalize_dispersion and dispersions.min() <= self._rounding_error:
            raise ValueError(
                f"Group {labels.tolist()[dispersions.argmin()]!r} has no dispersion to scale. "
                "Leave it out, or set equalize_dispersion=False."
            )
        return dispersions

    def _estimate_new_groups(
        self, X: np.ndarray, design: np.ndarray, codes: np.ndarray, labels: np.ndarray
    ) -> _GroupStatistics:
        means, covariate_means = self._estimate_means(X, design, codes, labels)
        effects = (design - covariate_means[codes]) @ self.coef_
        residuals = self._compute_deviations(X, means[codes]) - effects
        dispersions = self._estimate_dispersions(residuals, codes, labels)
        return _GroupStatistics(means, covariate_means, dispersions)

    def _compute_deviations(self, X: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Return the logarithms of X at their own `means`, as coordinates at the target."""
        target, batch_size = self.target_.astype(X.dtype), choose_batch_size(len(X), X[0].size)
        return map_batches(
            lambda rows: _transport_logs(self.space_, target, *rows),
            (means, X),
            batch_size,
            "Recenter",
        )

    def _move_from_target(self, vectors: np.ndarray) -> np.ndarray:
        target = self.target_.astype(vectors.dtype)
        batch_size = choose_batch_size(len(vectors), target.size)
        points, distances = map_batches(
            lambda rows: _follow_geodesics(self.space_, target, rows),
            vectors,
            batch_size,
            "Recenter",
        )
        lengths = np.linalg.norm(vectors, axis=1)
        is_valid = distances >= _MIN_DISTANCE_RATIO * lengths - self._rounding_error
        if not is_valid.all():
            row = is_valid.argmin()
            raise ValueError(
                f"X[{row}] would lie at distance {lengths[row]:.3g} from the target, which is past "
                f"the cut locus or the boundary of {self.space_}. Set equalize_dispersion=False, "
                "or for matrices use SPDAffineInvariant or SPDLogEuclidean."
            )
        return points


def _as_group_codes(groups: Any, n: int, method: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct labels, and the index among them of each of n rows."""
    if groups is None:
        raise ValueError(
            f"Recenter.{method} needs groups=, the site or subject of each row. In a Pipeline, "
            "call sklearn.set_config(enable_metadata_routing=True) and pass groups= to its "
            "methods, or params={'groups': ...} to cross-validation."
            + " If each call has one new group, set assume_new_group=True."
            * (method != "fit")
        )
    labels = as_labels(groups, "groups")
    if labels.shape != (n,):
        raise ValueError(f"groups has shape {labels.shape}. Pass one label for each of {n} rows.")
    return np.unique(labels, return_inverse=True)


@backend.jit(static_argnums=0, compile_seconds=3)
def _transport_logs(M: Manifold, target: Array, means: Array, X: Array) -> Array:
    return M.to_coordinates(target, M.transport(means, target, M.log(means, X)))


@backend.jit(static_argnums=0, compile_seconds=3)
def _follow_geodesics(M: Manifold, target: Array, vectors: Array) -> tuple[Array, Array]:
    points = M.exp(target, M.from_coordinates(target, vectors))
    return points, M.dist(target, points)


@backend.jit(static_argnums=0, compile_seconds=3)
def _estimate_rounding(M: Manifold, target: Array, X: Array) -> Array:
    return estimate_rounding_error(M, target, X, xp.full(len(X), 1 / len(X), X.dtype))
