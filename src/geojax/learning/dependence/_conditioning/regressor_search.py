"""The steps that add regressors to a projection, and the limits that they share."""

from geojax._core.backend import Array, is_tracing, xp
from geojax.learning import _calibration as calibration
from geojax.learning.dependence._conditioning.design import Projection
from geojax.learning.dependence._conditioning.regressor_design import BaseDesign, Layout
from geojax.learning.dependence._conditioning.regressor_scan import Axes, Cutoffs, extend_by_scan
from geojax.learning.dependence._conditioning.regressor_selection import (
    Candidates,
    Limits,
    select_regressors,
)
from geojax.learning.dependence._conditioning.regressors import (
    Block,
    Columns,
    build_radial_functions,
    has_scanned_curves,
)


def _choose_basis_size(n: int, layout: Layout) -> int:
    units = n if layout.runs is None else sum(count for count, _ in layout.runs)
    size = max(calibration.MAX_SELECTED_COUNT, units // calibration.UNITS_PER_REGRESSOR)
    return min(size, units // 2, calibration.MAX_DEFAULT_BASIS_SIZE)


class RegressorSearch:
    """A `projection` that grows by at most `basis_size` regressors beyond those of `base`.

    The responses of each step are arrays of shape (n, r).
    """

    def __init__(
        self,
        base: BaseDesign,
        categories: tuple[Array, ...],
        layout: Layout,
        basis_size: int | None,
    ) -> None:
        self.projection: Projection = base.projection
        n, rank = len(self.projection.basis), self.projection.compute_rank()
        basis_size = _choose_basis_size(n, layout) if basis_size is None else basis_size
        max_rank = xp.minimum(rank + basis_size, (n + rank) / 2)
        self._limits = Limits(min(basis_size, n // 2), max_rank, layout.runs)
        self._columns, self._candidates, self._cutoffs = base.columns, Candidates(), Cutoffs()
        self._axes = Axes.from_columns(base.columns)
        factors = [levels for i, levels in enumerate(categories) if i != layout.absorbed_index]
        if factors:
            self._axes = self._axes.join(Axes.from_levels(xp.stack(factors), rank.dtype))
        self._covariate_count = len(self._axes.positions)

    def add_candidates(self, blocks: list[Block]) -> None:
        """Offer further candidates to `select_candidates`."""
        self._candidates = self._candidates.add(blocks)

    def add_indices(self, indices: Columns) -> None:
        """Let `scan_terms` fit curves along further columns."""
        self._axes = self._axes.join(Axes.from_columns(indices))

    def add_radial_candidates(self) -> None:
        """Offer radial functions if a scan has found an interaction, since more may remain."""
        if 2 in self._cutoffs and (is_tracing() or self._cutoffs[2].any()):
            blocks = build_radial_functions(self._columns)
            is_needed = self._cutoffs[2].any()
            self.add_candidates([b._replace(values=b.values * is_needed) for b in blocks])

    def select_candidates(self, responses: list[Array]) -> None:
        """Add the candidates that explain `responses`."""
        self.projection = select_regressors(
            self.projection, self._candidates, responses, self._limits
        )

    def scan_terms(self, responses: list[Array], rule: calibration.ScanRule) -> None:
        """Add the curves and surfaces that explain `responses`."""
        p, n = self._columns.positions.shape
        count = self._covariate_count if has_scanned_curves(n) else p
        if count and n >= calibration.MIN_SCANNED_ROW_COUNT:
            self.projection, self._cutoffs = extend_by_scan(
                self.projection,
                self._axes,
                self._covariate_count,
                responses,
                rule,
                self._cutoffs,
                self._limits,
            )
