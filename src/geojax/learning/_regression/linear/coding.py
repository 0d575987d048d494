"""The columns that one term of a formula contributes to a design matrix."""

import dataclasses
import functools
import inspect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from geojax._core.jobs import require_memory
from geojax.learning._regression.linear.formula import Factor

Values = Mapping[str, np.ndarray]
"""By factor name: level indices of shape (n,), or numbers of shape (n, k)."""


@dataclasses.dataclass(frozen=True)
class Term:
    """A product of factors. A cell is a combination of levels of its categorical factors."""

    factors: tuple[Factor, ...]
    cells: np.ndarray
    """The level indices of the cells that occur, sorted, shape (cell_count, len(categorical))."""
    contrasted: frozenset[str]
    """The categorical factors that take contrasts. The others nest them, and take indicators."""
    centered: frozenset[str]
    """The numeric factors that can be centred without changing the model."""
    is_combined: bool
    """Whether the cells are the levels of one factor, as for ``a:b`` without ``a`` or ``b``."""

    @property
    def name(self) -> str:
        return ":".join(factor.name for factor in self.factors)

    @property
    def categorical(self) -> list[Factor]:
        return [factor for factor in self.factors if factor.levels]

    @property
    def numeric(self) -> list[Factor]:
        return [factor for factor in self.factors if not factor.levels]

    def contains(self, other: "Term") -> bool:
        """Tell whether every factor of `other` is a factor of this term."""
        return {f.name for f in other.factors} <= {f.name for f in self.factors}

    def format_cell(self, cell: Sequence[int]) -> str:
        """Write a cell as ``sex = F, site = 2``."""
        pairs = zip(self.categorical, cell, strict=True)
        return ", ".join(f"{factor.name} = {factor.levels[index]}" for factor, index in pairs)

    def find_cells(self, values: Values, n: int) -> np.ndarray:
        """Return the index in `cells` of each of n rows."""
        codes = _stack_codes(self.categorical, values, n)
        keys, cell_keys = (_ravel_codes(self.categorical, x) for x in (codes, self.cells))
        indices = np.searchsorted(cell_keys, keys).clip(max=len(cell_keys) - 1)
        if (is_unknown := cell_keys[indices] != keys).any():
            row = int(is_unknown.argmax())
            raise ValueError(
                f"Row {row} of data has {self.format_cell(codes[row])}, a cell of {self.name} "
                "that the model was not fitted to. Use a combination of levels that occurs."
            )
        return indices


def _stack_codes(factors: Sequence[Factor], values: Values, n: int) -> np.ndarray:
    return np.array([values[f.name] for f in factors], np.intp).reshape(len(factors), n).T


def _ravel_codes(factors: Sequence[Factor], codes: np.ndarray) -> np.ndarray:
    if not factors:
        return np.zeros(len(codes), np.intp)
    return np.ravel_multi_index(tuple(codes.T), [len(f.levels) for f in factors])


def build_terms(products: Sequence[tuple[Factor, ...]], values: Values, n: int) -> list[Term]:
    """Decide the coding of each product of factors from the other terms of the model."""
    signatures = [_get_signature(factors) for factors in products]

    def is_spanned(categorical: set[str], numeric: set[str], count: int | None = None) -> bool:
        terms: list[tuple[set[str], set[str]]] = [(set(), set()), *signatures[:count]]
        return any(categorical <= labels and numeric == numbers for labels, numbers in terms)

    terms = []
    for index, factors in enumerate(products):
        categorical, numeric = signatures[index]
        contrasted = {f for f in categorical if is_spanned(categorical - {f}, numeric, index)}
        centered = {
            f
            for f in numeric
            if all(
                is_spanned(categorical, set(subset))
                for size in range(len(numeric))
                for subset in itertools.combinations(numeric - {f}, size)
            )
        }
        is_combined = bool(categorical) and not contrasted and is_spanned(set(), numeric, index)
        labelled = [factor for factor in factors if factor.levels]
        codes = _stack_codes(labelled, values, n)
        cells = codes[np.unique(_ravel_codes(labelled, codes), return_index=True)[1]]
        terms.append(Term(factors, cells, frozenset(contrasted), frozenset(centered), is_combined))
    return terms


def _get_signature(factors: Sequence[Factor]) -> tuple[set[str], set[str]]:
    return {f.name for f in factors if f.levels}, {f.name for f in factors if not f.levels}


ContrastCoding = Callable[[Factor, np.ndarray], tuple[np.ndarray, list[str]]]
"""Maps a factor and the indices of m of its levels to m - 1 columns and their names."""


def compute_sum_contrasts(factor: Factor, indices: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return contrasts that sum to zero over the levels."""
    matrix = np.eye(len(indices))[:, 1:]
    matrix[0] = -1
    return matrix, [f"{factor.name}[S.{factor.levels[i]}]" for i in indices[1:]]


def compute_stated_contrasts(factor: Factor, indices: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return the contrasts that the formula states, or else differences from the first level."""
    from formulaic.transforms.contrasts import Contrasts, CustomContrasts

    levels = [factor.levels[i] for i in indices]
    if factor.contrasts is None or len(levels) < len(factor.levels):
        return np.eye(len(levels))[:, 1:], [f"{factor.name}[T.{level}]" for level in levels[1:]]
    contrasts = factor.contrasts() if inspect.isclass(factor.contrasts) else factor.contrasts
    contrasts = contrasts if isinstance(contrasts, Contrasts) else CustomContrasts(contrasts)
    frame, template = contrasts.get_coding_matrix(levels), contrasts.get_factor_format(levels)
    matrix = np.asarray(frame, float)
    rank = np.linalg.matrix_rank(matrix - matrix.mean(axis=0))
    if not rank == matrix.shape[1] == len(levels) - 1:
        raise ValueError(
            f"{factor.name} has {len(levels)} levels, and needs {len(levels) - 1} independent "
            "contrasts. Complete them, or pass one contrast as a numeric column of data."
        )
    return matrix, [template.format(name=factor.name, field=field) for field in frame.columns]


def encode_cells(term: Term, coding: ContrastCoding) -> tuple[np.ndarray, list[dict[str, str]]]:
    """Return a row for each cell of `term`, and each column's name parts by factor."""
    factors, cell_count = term.categorical, len(term.cells)
    require_memory(
        32 * cell_count**2,
        f"The {cell_count:,} levels of {term.name}",
        "Pass labels of subjects as clusters or strata, and leave them out of the formula.",
    )
    if term.is_combined:
        labels = Factor(term.name, term.cells, (), levels=tuple(range(cell_count)))
        names = [_name_indicators(factors, cell) for cell in term.cells[1:]]
        return coding(labels, np.arange(cell_count))[0], names
    is_inner = np.array([factor.name in term.contrasted for factor in factors], bool)
    outer = list(itertools.compress(factors, ~is_inner))
    outer_keys = _ravel_codes(outer, term.cells[:, ~is_inner])
    blocks, names = [], []
    for key in np.unique(outer_keys):
        cells = term.cells[outer_keys == key]
        _require_complete_crossing(term, cells)
        contrasts = [coding(factors[i], np.unique(cells[:, i])) for i in np.flatnonzero(is_inner)]
        product: np.ndarray = np.ones((1, 1))
        for matrix, _ in contrasts:
            product = np.kron(product, matrix)
        blocks.append(np.zeros((cell_count, product.shape[1])))
        blocks[-1][outer_keys == key] = product
        inner_names = [factor.name for factor in itertools.compress(factors, is_inner)]
        names += [
            _name_indicators(outer, cells[0, ~is_inner]) | dict(zip(inner_names, x, strict=True))
            for x in itertools.product(*(labels for _, labels in contrasts))
        ]
    return np.hstack(blocks), names


def _name_indicators(factors: Sequence[Factor], cell: np.ndarray) -> dict[str, str]:
    return {f.name: f"{f.name}[{f.levels[i]}]" for f, i in zip(factors, cell, strict=True)}


def _require_complete_crossing(term: Term, cells: np.ndarray) -> None:
    observed = set(map(tuple, cells.tolist()))
    for cell in itertools.product(*(np.unique(column).tolist() for column in cells.T)):
        if cell not in observed:
            raise ValueError(
                f"The term {term.name} has an empty cell: no sample has {term.format_cell(cell)}. "
                "Remove the interaction, merge levels, or write a nested factor as outer/inner."
            )


def multiply_columns(blocks: Sequence[np.ndarray]) -> np.ndarray:
    """Return all products of one column from each block; the last block varies fastest."""
    shape = len(blocks[0]), math.prod(block.shape[1] for block in blocks)
    return functools.reduce(lambda a, b: np.einsum("n...,nk->n...k", a, b), blocks).reshape(shape)
