"""From a model in centred and scaled features to coefficients of the columns as they are.

A centred product such as (x − m)·z is xz − mz, so it adds to the coefficients of lower terms.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hftd.design.design import Design
from hftd.design.terms import Group, Term
from hftd.types import Ints


class _Placed(NamedTuple):
    """A term, with its features and the combination that each stands for."""

    term: Term
    features: Ints
    codes: Ints


class _Terms:
    """A design's terms, to be found by their factors."""

    def __init__(self, design: Design) -> None:
        pairs = zip(design.features_by_term(), design.codes_of_features(), strict=False)
        self.all = [
            _Placed(term, np.arange(span.start, span.stop), codes) for (term, span), codes in pairs
        ]
        self._by_factors = {
            _factors(placed.term.numbers, placed.term.groups): placed for placed in self.all[::-1]
        }

    def has(self, numbers: Iterable[str], groups: Iterable[Group]) -> bool:
        return _factors(numbers, groups) in self._by_factors

    def counterparts(self, source: _Placed, numbers: Iterable[str], groups: list[Group]) -> Ints:
        """Return, for each feature of the source, that of a lower term with the same levels."""
        target = self._by_factors[_factors(numbers, groups)]
        if not groups:
            return np.repeat(target.features, len(source.features))
        columns = [group.column for group in source.term.groups]
        levels = dict(zip(columns, np.unravel_index(source.codes, source.term.shape), strict=True))
        wanted = [levels[group.column] for group in target.term.groups]
        codes = np.ravel_multi_index(wanted, target.term.shape)
        return target.features[np.searchsorted(target.codes, codes)]

    def expands(self, term: Term) -> bool:
        """Tell whether the design has each lower term that the term's origins add to."""
        return all(self.has(numbers, term.groups) for numbers, _ in _lower_products(term))


def to_own_units(design: Design) -> Any:
    """Return the sparse matrix that turns a model into coefficients of the columns as they are."""
    terms = _Terms(design)
    scales = np.ones(design.size)
    additions = []
    for placed in terms.all:
        term = placed.term
        scales[placed.features] = term.scale
        if term.centre:
            additions.append(_entries(design, [0], placed.features, -term.centre))
        for numbers, factor in _lower_products(term) if terms.expands(term) else ():
            lower = terms.counterparts(placed, numbers, term.groups)
            additions.append(_entries(design, lower, placed.features, factor))
    units = sum(additions, sparse.eye_array(design.size)) @ sparse.diags_array(1 / scales)
    for rebasing in _rebasings(design, terms):
        units = rebasing @ units
    return sparse.csr_array(units)


def measured_from_means(design: Design) -> dict[str, dict[str, float]]:
    """Return, by term, the numbers whose coefficients stay those of their distance from a mean."""
    terms = _Terms(design)
    return {term.name: term.origins for term in design.terms if not terms.expands(term)}


def _factors(numbers: Iterable[str], groups: Iterable[Group]) -> tuple[tuple[str, ...], ...]:
    return tuple(sorted(numbers)), tuple(sorted(group.column for group in groups))


def _lower_products(term: Term) -> Iterator[tuple[list[str], float]]:
    """Yield the other products of numbers that multiplying out gives, each with its factor."""
    if not term.origins:
        return
    for stays in itertools.product([True, False], repeat=len(term.numbers)):
        if not all(stays):
            gone = (name for name, kept in zip(term.numbers, stays, strict=True) if not kept)
            factor = math.prod(-term.origins[name] for name in gone)
            if factor:
                yield list(itertools.compress(term.numbers, stays)), factor
    for name, multiple in term.explained.items():
        yield [name], -multiple
        yield [], multiple * term.origins[name]


def _rebasings(design: Design, terms: _Terms) -> Iterator[Any]:
    """Yield the matrices that move what a dropped base level has been given to the lower term."""
    if design.has_ridge or not any(term.origins and term.groups for term in design.terms):
        return
    for placed in sorted(terms.all, key=lambda placed: -placed.term.factors):
        term = placed.term
        table = placed.features.reshape(term.shape)
        for axis, group in enumerate(term.groups):
            others = [*term.groups[:axis], *term.groups[axis + 1 :]]
            bases = np.broadcast_to(table.take([group.base], axis), term.shape).ravel()
            if design.kept[bases].any() or not terms.has(term.numbers, others):
                continue
            is_base = bases == placed.features
            lower = terms.counterparts(placed, term.numbers, others)
            moved = _entries(design, lower[is_base], bases[is_base], 1.0)
            taken = _entries(design, placed.features, bases, 1.0)
            yield sparse.eye_array(design.size) + moved - taken


def _entries(design: Design, rows: Ints | list[int], columns: Ints, value: float) -> Any:
    return sparse.csr_array((np.full(len(columns), value), (rows, columns)), [design.size] * 2)
