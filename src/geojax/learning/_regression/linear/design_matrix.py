"""The design matrix of a formula: for the fit, for new rows, and for adjusted means."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from geojax._core.jobs import require_memory
from geojax.learning._regression.linear.coding import (
    ContrastCoding,
    Term,
    Values,
    build_terms,
    compute_stated_contrasts,
    compute_sum_contrasts,
    encode_cells,
    multiply_columns,
)
from geojax.learning._regression.linear.formula import (
    Factor,
    Variables,
    evaluate_factor,
    parse_formula,
)

ALIASING_TOLERANCE = 1e-7
"""A unit column this close to the span of other columns is taken to lie in it."""

_CONSTANT_TOLERANCE = 1e-13  # of the range of a column, relative to its largest magnitude


class DesignMatrix:
    """A formula evaluated on n rows.

    It has two codings of one column space. The stated one gives the coefficients. The centred one,
    with sum contrasts and centred covariates, is used for all computation.
    """

    def __init__(self, formula: str, variables: Variables, n: int) -> None:
        parsed_terms = parse_formula(formula)
        self.variables, self.row_count = variables, n
        self._parsed = {factor.expr: factor for term in parsed_terms for factor in term}
        self._state: dict[str, Any] = {}
        self.factors = {
            name: _require_variation(evaluate_factor(parsed, variables, self._state, n))
            for name, parsed in self._parsed.items()
        }
        self.values = {name: _encode_factor(f, f.values) for name, f in self.factors.items()}
        products = [tuple(self.factors[f.expr] for f in term) for term in parsed_terms]
        self.terms = build_terms(products, self.values, n)
        self._sum_codings = self._encode_terms(compute_sum_contrasts)
        self.means = {k: x.mean(axis=0) for k, x in self.values.items() if x.ndim == 2}
        widths = [
            coding.shape[1] * math.prod(len(f.column_names) for f in term.numeric)
            for term, (coding, _) in zip(self.terms, self._sum_codings, strict=True)
        ]
        self.column_terms = np.repeat(np.arange(-1, len(widths)), [1, *widths])
        """The index in `terms` of each column; -1 for the intercept."""
        self._require_residuals()
        self.centered = self.build_rows(self.values, n)

    def _encode_terms(self, coding: ContrastCoding) -> list[tuple[np.ndarray, Any]]:
        return [encode_cells(term, coding) for term in self.terms]

    @functools.cached_property
    def _stated_codings(self) -> list[tuple[np.ndarray, Any]]:
        return self._encode_terms(compute_stated_contrasts)

    def _require_residuals(self) -> None:
        n, width = self.row_count, len(self.column_terms)
        if width >= n:
            widest = self.terms[np.bincount(self.column_terms[1:]).argmax()]
            raise ValueError(
                f"The formula has {width} columns for {n} samples, which leaves no residual "
                f"degrees of freedom. Remove a term; the largest is {widest.name}."
            )
        require_memory(64 * n * width, f"A design of {n:,} × {width:,}", "Remove a term.")

    def build_rows(self, values: Values, n: int, *, centered: bool = True) -> np.ndarray:
        """Return the design's rows for n values of each factor."""
        codings = self._sum_codings if centered else self._stated_codings
        blocks = [np.ones((n, 1))]
        for term, (coding, _) in zip(self.terms, codings, strict=True):
            cells = coding[term.find_cells(values, n)]
            blocks.append(multiply_columns([cells, *self._get_numbers(term, values, centered)]))
        return np.hstack(blocks)

    def _get_numbers(self, term: Term, values: Values, centered: bool) -> list[np.ndarray]:
        return [
            values[f.name] - (self.means[f.name] if centered and f.name in term.centered else 0)
            for f in term.numeric
        ]

    def get_column_names(self) -> tuple[str, ...]:
        """Return the names of the columns in the stated coding."""
        names = ["Intercept"]
        for term, (_, cell_names) in zip(self.terms, self._stated_codings, strict=True):
            numeric = [[{f.name: name} for name in f.column_names] for f in term.numeric]
            for choice in itertools.product(cell_names, *numeric):
                parts = {key: name for part in choice for key, name in part.items()}
                names.append(":".join(parts[factor.name] for factor in term.factors))
        return tuple(names)

    def get_covariate(self, factor: Factor) -> tuple[str, np.ndarray]:
        """Return the name and values of a numeric factor; for a spline, those of its argument."""
        values = self.values[factor.name]
        if values.shape[1] > 1 and len(factor.variables) == 1:
            argument = self.variables.arrays[factor.variables[0]]
            if argument.ndim == 1:
                return factor.variables[0], argument
        return factor.column_names[0], values[:, 0]

    def build_adjusted_row(self, fixed: Mapping[str, Any]) -> np.ndarray:
        """Return the centred row at the `fixed` level indices and numbers.

        Other covariates are at their means, and the levels of other factors have equal weights.
        """
        values = {name: np.atleast_2d(fixed.get(name, mean)) for name, mean in self.means.items()}
        blocks = [np.ones((1, 1))]
        for term, (coding, _) in zip(self.terms, self._sum_codings, strict=True):
            mask = np.ones(len(coding), bool)
            for factor, indices in zip(term.categorical, term.cells.T, strict=True):
                mask &= indices == fixed.get(factor.name, indices)
            cells = coding[mask].mean(axis=0, keepdims=True)
            blocks.append(multiply_columns([cells, *self._get_numbers(term, values, True)]))
        return np.hstack(blocks)[0]

    def build_effect_rows(self, terms: Sequence[Term]) -> np.ndarray:
        """Return centred rows that give the effect of `terms`, and of the terms that contain them.

        The effect of a covariate is zero at its mean, and that of a factor averages to zero.
        """
        rows = np.zeros_like(self.centered)
        for index, term in enumerate(self.terms):
            if any(map(term.contains, terms)):
                columns = self.centered[:, self.column_terms == index]
                baseline = 0 if term.centered else columns.mean(axis=0)
                rows[:, self.column_terms == index] = columns - baseline
        return rows

    def evaluate_new_data(self, data: Any) -> tuple[Values, int]:
        """Return the values of the factors in new rows, and their number."""
        training, new = self.variables.arrays, Variables(data, self.variables.categories)
        if missing := [name for name in training if name not in new]:
            raise ValueError(
                f"data has no column {missing[0]!r}. The model needs {', '.join(training)}."
            )
        arrays = {name: new[name] for name in training or new}
        lengths = {k: len(x) for k, x in arrays.items() if x.ndim >= training.get(k, x).ndim > 0}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"The columns of data differ in length: {lengths}. Make them equal.")
        n, count = self.row_count, max(lengths.values(), default=1)
        # Beside the training rows, an expression that depends on other rows changes their values.
        joined = {k: _append_rows(k, old, arrays[k], count) for k, old in training.items()}
        variables, values = Variables(joined, self.variables.categories), {}
        for name, factor in self.factors.items():
            both = evaluate_factor(self._parsed[name], variables, self._state, n + count).values
            _require_row_wise(factor, both[count:])
            values[name] = _encode_factor(factor, both[:count])
        return values, count

    def find_term(self, name: Any, argument: str) -> Term:
        """Return the term that `name` gives by its factors, in any order, or by their columns."""
        parsed = parse_formula(name, argument)
        if len(parsed) == 1:
            given = {factor.expr for factor in parsed[0]}
            for get_names in (lambda f: (f.name,), lambda f: f.variables):
                matches = [
                    term
                    for term in self.terms
                    if sorted(x for f in term.factors for x in get_names(f)) == sorted(given)
                ]
                if len(matches) == 1:
                    return matches[0]
        if matches := [term for term in self.terms if term.name == name]:
            return matches[0]
        listed = ", ".join(repr(term.name) for term in self.terms)
        raise ValueError(f"{argument} is {name!r}, but the model's terms are {listed}.")

    def require_full_rank(self) -> None:
        """Refuse a term that earlier terms determine, wholly or in part."""
        R = np.asarray(np.linalg.qr(normalize_columns(self.centered)[0], mode="r"))
        for index, term in enumerate(self.terms):
            columns = np.flatnonzero(self.column_terms == index)
            aliased = columns[np.abs(R[columns, columns]) < ALIASING_TOLERANCE]
            if len(columns) and not len(aliased):
                continue
            partners = [other for other in self.terms[:index] if term.contains(other)]
            if len(aliased):
                j = aliased[0]
                weights = np.abs(np.linalg.solve(R[:j, :j], R[:j, j]))
                involved = set(self.column_terms[:j][weights > ALIASING_TOLERANCE**0.5]) - {index}
                partners = [self.terms[i] for i in sorted(involved) if i >= 0] or partners
            others = " and ".join(other.name for other in partners) or "the intercept"
            raise ValueError(
                f"The term {term.name} is aliased with {others}: these data cannot separate their "
                "effects. Remove one of them, or write a nested factor as outer/inner."
            )


def normalize_columns(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return columns of unit length, or of zeros, and the divisors that gave them."""
    largest = np.abs(matrix).max(axis=0)
    largest[largest == 0] = 1
    scales = largest * np.maximum(np.linalg.norm(matrix / largest, axis=0), 1)
    return matrix / scales, scales


def _require_variation(factor: Factor) -> Factor:
    """Refuse a constant factor, and drop one column of a spline basis that spans the intercept."""
    values = factor.values
    if factor.levels:
        is_constant = len(factor.levels) == 1
    else:
        is_constant = np.ptp(values, axis=0).max() <= _CONSTANT_TOLERANCE * np.abs(values).max()
    if is_constant:
        raise ValueError(
            f"{factor.name} has the same value in every row, so it is aliased with the intercept. "
            "Remove it from the formula."
        )
    if len(factor.column_names) > 1 and np.abs(values.sum(axis=1) - 1).max() < ALIASING_TOLERANCE:
        return dataclasses.replace(factor, column_names=factor.column_names[1:])
    return factor


def _encode_factor(factor: Factor, values: np.ndarray) -> np.ndarray:
    return factor.encode_labels(values) if factor.levels else values[:, -len(factor.column_names) :]


def _append_rows(name: str, training: np.ndarray, new: np.ndarray, count: int) -> np.ndarray:
    """Put `count` new rows before the training rows, so that errors give their row numbers."""
    is_text = [x.dtype.kind in "SUT" for x in (training, new)]
    row_shape = new.shape[1:] if new.ndim >= training.ndim else new.shape
    if is_text[0] != is_text[1] or row_shape != training.shape[1:]:
        raise ValueError(
            f"data[{name!r}] holds {new.dtype} of shape {new.shape}, but the model was fitted to "
            f"{training.dtype} of shape {training.shape}. Pass values of the same kind."
        )
    return np.concatenate([np.broadcast_to(new, (count, *row_shape)), training])


def _require_row_wise(factor: Factor, values: np.ndarray) -> None:
    if factor.levels:
        is_unchanged = np.array_equal(values, factor.values)
    else:
        is_unchanged = np.abs(values - factor.values).max() <= 1e-10 * np.abs(values).max()
    if not is_unchanged:
        raise ValueError(
            f"{factor.name} depends on the other rows of data, so it has no value for new ones. "
            "Use center() or scale(), which store their constants, or add the column to data."
        )
