"""Treatment coding: which features a model keeps, and which level the others are measured from."""

import functools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from hftd.design.design import Design
from hftd.design.history import AT_START
from hftd.design.terms import Group, Term
from hftd.errors import InputError, listing
from hftd.logs.columns import UNSEEN_LEVEL
from hftd.td.linear_system import LinearSystem
from hftd.types import Bools, Floats, Ints

# Shares of a number's variance that other numbers leave unexplained.
NEARLY_EXPLAINED = 1e-8
EXPLAINED = 1e-16


def without_redundancy(
    design: Design, system: LinearSystem, reference: Mapping[str, str]
) -> tuple[Design, list[str]]:
    """Keeps each feature that those before it do not explain, and warns of the others.

    Features with a base level come last in their term, so they are the ones to go, as in R.
    Tiles are left to the least norm.
    """
    has_data = _with_data(system.mean_squares)
    design = _with_bases(design, has_data, reference)
    terms = sorted(design.features_by_term(), key=lambda pair: pair[0].factors)
    order = [
        span[index] for term, span in terms for index in np.argsort(term.bases(), kind="stable")
    ]
    redundant = _redundant(design, system, order) | _exact_repeats(design, system.mean_squares)

    unexpected = [
        feature
        for term, span in terms
        for feature, bases in zip(span, term.bases(), strict=True)
        if feature in redundant and not bases
    ]
    empty = [feature for feature in order if not has_data[feature]]
    return _dropping(design, redundant, has_data), _warnings(design, empty, unexpected)


def without_redundant_numbers(
    design: Design, mean_squares: Floats, block: Ints, on_block: LinearSystem
) -> tuple[Design, list[str]]:
    """Drop the redundant plain numbers, which are all that a ridge does not settle.

    These are in the `block`.
    """
    has_data = _with_data(mean_squares)
    plain = ~design.penalized
    repeats = block[on_block.redundant_features(np.flatnonzero(plain[block]).tolist())].tolist()
    redundant = sorted({*repeats, *_exact_repeats(design, mean_squares)})
    empty = np.flatnonzero((plain & ~has_data)[: design.static_size]).tolist()
    unexpected = [feature for feature in redundant if feature < design.static_size]
    return _dropping(design, redundant, has_data), _warnings(design, empty, unexpected)


def _with_data(mean_squares: Floats) -> Bools:
    if not mean_squares.any():
        raise InputError("Every feature is zero in every row, so there is nothing to learn.")
    return mean_squares > 0


def _dropping(design: Design, redundant: Iterable[int], has_data: Bools) -> Design:
    dropped = sorted({*redundant, *np.flatnonzero(~has_data).tolist()})
    return design.model_copy(update={"dropped": dropped})


def _warnings(design: Design, empty: list[int], redundant: list[int]) -> list[str]:
    empty = [feature for feature in empty if feature not in redundant]
    reasons = {"are constant or have no data": empty, "repeat what other features say": redundant}
    names = design.names() if empty or redundant else []
    return [
        f"These features {why}, and are dropped: {listing((names[i] for i in features), 20)}."
        for why, features in reasons.items()
        if features
    ]


def stiffer_designs(design: Design) -> Iterator[Design]:
    """The design, and then the design with ever fewer powers of time."""
    yield design
    if not design.clock:
        return
    for power in range(design.clock.degree, 0, -1):
        dropped = {*design.dropped, *design.clock.times_power(power, design.static_size).tolist()}
        design = design.model_copy(update={"dropped": sorted(dropped)})
        yield design


def base_levels(design: Design) -> dict[str, str]:
    """Return the level of each column from which the other levels' coefficients are measured."""
    if design.has_ridge:
        return {}
    bases = {}
    all_kept = design.kept
    for term, span in design.features_by_term():
        kept = all_kept[span].reshape(term.shape)
        for axis, group in enumerate(term.groups):
            if not kept.take(group.base, axis).any():
                bases[group.column] = group.levels[group.base]
    return bases


def level_shares(design: Design, mean_features: Floats) -> dict[str, Floats]:
    """Return the shares by which an unseen level is an average. A ridge gives it no effect."""
    return {} if design.has_ridge else shares_of_levels(design, mean_features)


def shares_of_levels(design: Design, mean_features: Floats) -> dict[str, Floats]:
    """How common each level is, for the columns that have a term without numbers."""
    return {
        group.column: totals / totals.sum()
        for term, group, totals in _totals_by_level(design, mean_features)
        if term.numbers in ([], [AT_START]) and group.is_category and totals.any()
        if not term.found
    }


def _totals_by_level(design: Design, per_feature: Floats) -> Iterator[tuple[Term, Group, Floats]]:
    for (term, span), codes in zip(
        design.features_by_term(), design.codes_of_features(), strict=False
    ):
        places = np.unravel_index(codes, term.shape) if term.groups else ()
        for group, levels in zip(term.groups, places, strict=True):
            yield (
                term,
                group,
                np.bincount(levels, per_feature[span], len(group.levels)).astype(float),
            )


def _with_bases(design: Design, has_data: Bools, reference: Mapping[str, str]) -> Design:
    """A column's base is its reference level, or else its first level with data."""
    bases: dict[str, int] = {}
    for _, group, totals in _totals_by_level(design, has_data.astype(float)):
        bases.setdefault(group.column, int(np.argmax(totals > 0)))
        if group.column in reference:
            bases[group.column] = group.levels.index(reference[group.column])

    def based(term: Term) -> Term:
        groups = [group.model_copy(update={"base": bases[group.column]}) for group in term.groups]
        return term.model_copy(update={"groups": groups})

    return design.model_copy(update={"terms": [based(term) for term in design.terms]})


def _redundant(design: Design, system: LinearSystem, order: list[int]) -> set[int]:
    """`order` is that of the terms' features."""
    clock = design.clock
    if clock is None:
        repeats = np.isin(np.arange(design.static_size), system.redundant_features(order))
        return set(np.flatnonzero(design.for_all_features(repeats)).tolist())
    static = design.static_size
    levels = clock.levels(static).tolist()
    others = order[1:]
    redundant = set(system.redundant_features([*levels, *others]))
    # A base level must be the base at all times, or effects at the start would change meaning.
    bases = np.array([feature for feature in others if feature in redundant], int)
    kept = np.array([feature for feature in others if feature not in redundant], int)
    order = [*levels, *kept.tolist()]
    for power in range(1, clock.degree + 1):
        features = clock.times_power(power, static)
        redundant.update(features[bases - 1].tolist())
        order += features[kept - 1].tolist()
    return redundant | set(system.redundant_features(order))


def with_unseen_level(
    design: Design, columns: Collection[str], shares: Mapping[str, Floats]
) -> tuple[Design, Any]:
    """The design with that level in these columns, and the matrix that extends a model to it.

    Levels are averaged by their `shares`, or equally in a column that has none.
    """

    def extension(group: Group) -> Any:
        known = len(group.levels)
        if group.column not in columns:
            return sparse.eye_array(known)
        average = shares.get(group.column, np.full(known, 1 / known))
        return sparse.vstack([sparse.eye_array(known), sparse.csr_array(average[None])])

    def extended(group: Group) -> Group:
        if group.column not in columns:
            return group
        return Group(column=group.column, levels=[*group.levels, UNSEEN_LEVEL], base=group.base)

    blocks = [
        functools.reduce(sparse.kron, map(extension, term.groups), sparse.eye_array(1))
        for term in design.terms
    ]
    blocks += [sparse.eye_array(tiles.size) for tiles in design.tiles]
    if clock := design.clock:
        blocks += [sparse.eye_array(len(clock.knots) - 1), *blocks[1:] * clock.degree]
    if design.windows:
        blocks *= design.windows.count
    terms = [
        term.model_copy(update={"groups": [extended(group) for group in term.groups]})
        for term in design.terms
    ]
    wider = design.model_copy(update={"terms": terms, "dropped": []})
    return wider, sparse.block_diag(blocks, format="csr")


def with_near_repeats_apart(design: Design, block: Ints, on_block: LinearSystem) -> Design | None:
    """Return the design in which a number that earlier ones nearly explain is only what is left.

    Sums of squares lose the digits that tell two such numbers apart, like two times a minute
    apart. It is None if there is no such number.
    """
    terms = list(design.terms)
    earlier: dict[int, Term] = {}
    for index, (term, features) in enumerate(design.features_by_term()):
        if term.groups or len(term.numbers) != 1 or term.origins or not len(features):
            continue
        place = int(np.searchsorted(block, features[0]))
        places = list(earlier)
        with_earlier = on_block.C[places, place]
        multiples = np.linalg.solve(on_block.C[np.ix_(places, places)], with_earlier)
        if with_earlier @ multiples > (1 - NEARLY_EXPLAINED) * on_block.C[place, place] > 0:
            terms[index] = _unexplained_part(term, list(earlier.values()), multiples)
        elif on_block.C[place, place]:
            earlier[place] = term
    return None if terms == design.terms else design.model_copy(update={"terms": terms})


def _unexplained_part(term: Term, others: list[Term], multiples: Floats) -> Term:
    return Term(
        numbers=term.numbers,
        origins={each.numbers[0]: each.centre for each in [term, *others]},
        explained={
            other.numbers[0]: multiple * term.scale / other.scale
            for other, multiple in zip(others, multiples.tolist(), strict=True)
        },
        scale=term.scale * math.sqrt(NEARLY_EXPLAINED),
    )


def _exact_repeats(design: Design, mean_squares: Floats) -> set[int]:
    """Return the features of the numbers of which others leave nothing but rounding."""
    repeats = np.zeros(design.static_size, bool)
    for term, features in design.features_by_term():
        if term.explained:
            repeats[features] = mean_squares[features] * NEARLY_EXPLAINED < EXPLAINED
    return set(np.flatnonzero(design.for_all_features(repeats)).tolist())
