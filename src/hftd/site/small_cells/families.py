"""The cells of a setup: its levels, groups, flags, bins, combinations and tiles."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from hftd.design.design import Design
from hftd.design.terms import UNKNOWN, Group, Term
from hftd.logs.columns import Columns
from hftd.logs.site_log import SiteLog
from hftd.site.setup import Setup
from hftd.site.small_cells.coarsening import Cells, feature_key, group_key
from hftd.site.small_cells.family import (
    EVERYONE,
    EXITS,
    Family,
    Role,
    term_key,
    value_key,
    with_rare,
)
from hftd.site.small_cells.row_families import (
    exit_stretches,
    families_of_history,
    families_of_numbers,
    families_of_powers,
    families_of_rewards,
)
from hftd.site.small_cells.searched import combinations_in, families_of_search
from hftd.types import Bools, Floats, Ints


def families_of(setup: Setup) -> dict[str, Family]:
    """Return all that this setup has. Those of bins and the like come with its design."""
    coarsening = setup.agreed_coarsening
    families = {EVERYONE: Family(1, lambda log: np.zeros(log.rows, np.int64))}
    for column in setup.options.feature_columns:
        if (kept := coarsening.levels.get(feature_key(column))) is not None:
            levels = Group(column=column, levels=with_rare(kept))
            families[feature_key(column)] = Family(len(levels.levels), partial(_levels, levels))
    for column in setup.options.by:
        levels = Group(column=column, levels=with_rare(coarsening.levels[group_key(column)]))
        families[group_key(column)] = Family(
            len(levels.levels), partial(_groups, levels), Role.SETS
        )
    for column, values in coarsening.values.items():
        for value in values:
            families[value_key(column, value)] = Family(2, partial(_is_at, column, float(value)))
    if setup.design:
        families |= _of_design(setup.design)
        if setup.design.clock and (coarsening.has_amounts or coarsening.blankable):
            knots = setup.design.clock.knots
            families[EXITS] = Family(
                max(1, len(knots) - 1), partial(exit_stretches, setup, knots), Role.TIMES
            )
    of_numbers = families_of_numbers(families, setup.design) if coarsening.blankable else {}
    return (
        families
        | of_numbers
        | families_of_rewards(families, setup)
        | families_of_powers(families, setup)
        | families_of_history(families, setup)
        | (families_of_search(setup) if setup.design else {})
    )


def features_in(cells: Cells, setup: Setup) -> Bools:
    """Tell for each feature, without the clock's, whether its cell is among these."""
    design = setup.chosen_design
    coarsening = setup.agreed_coarsening
    if len(cells.get(EVERYONE, ())):
        return np.ones(design.static_size, bool)
    flags = {
        column
        for column, values in coarsening.values.items()
        if any(len(cells.get(value_key(column, value), ())) for value in values)
    }
    is_in = np.zeros(design.static_size, bool)
    for (term, span), codes in zip(
        design.features_by_term(), design.codes_of_features(), strict=False
    ):
        if term.found:
            is_in[span] = np.isin(codes, combinations_in(cells, term, setup))
            continue
        own = np.arange(len(codes)) if len(term.groups) > 1 else codes
        if len(term.groups) == 1 and term.groups[0].is_category:
            place = {
                name: at for at, name in enumerate(with_rare(coarsening.levels[term_key(term)]))
            }
            own = np.array([place[name] for name in term.groups[0].levels])[codes]
        is_in[span] = np.isin(own, cells.get(term_key(term), [])) | bool(flags & set(term.numbers))
    for name, span, _ in _tilings(design):
        is_in[span.start + cells.get(name, np.zeros(0, np.int64))] = True
    return is_in


def _of_design(design: Design) -> dict[str, Family]:
    families = {}
    for term, codes in zip(design.terms, design.codes_of_features(), strict=False):
        if term.found:
            continue
        for group in term.groups:
            if group.edges is not None:
                of_bins = partial(_term_codes, design, Term(groups=[group]), None)
                families[feature_key(group.column)] = Family(len(group.levels), of_bins)
        if len(term.groups) > 1:
            wholes = np.unravel_index(codes, term.shape)
            of_term = partial(_term_codes, design, term, codes)
            families[term_key(term)] = Family(len(codes), of_term, wholes=wholes, is_optional=True)
    for name, span, of_tiling in _tilings(design):
        families[name] = Family(len(span), of_tiling, is_optional=True)
    return families


def _tilings(design: Design) -> Iterator[tuple[str, range, Callable[[SiteLog], Ints]]]:
    """Yield each tiling's name, its features, and what gives each row's among those."""

    def codes_of(code: int, tiling: int, known: Ints, log: SiteLog) -> Ints:
        return _among(design.tiles[code].active(design.numbers(log.columns))[:, tiling], known)

    sections = list(zip(design.sections(), design.codes_of_features(), strict=True))
    for code, (section, tiles) in enumerate(sections[len(design.terms) :]):
        tile_code = design.tiles[code]
        firsts = np.searchsorted(tiles, np.linspace(0, tile_code.size, tile_code.tilings + 1))
        for tiling, (first, end) in enumerate(itertools.pairwise(firsts.tolist())):
            of_tiling = partial(codes_of, code, tiling, tiles[first:end])
            yield f"tiling {tiling} of code {code}", section.features[first:end], of_tiling


def _levels(levels: Group, log: SiteLog) -> Ints:
    return levels.codes(log.columns[levels.column])


def _groups(levels: Group, log: SiteLog) -> Ints:
    return levels.codes(log.groups[levels.column])[log.episode]


def is_at(values: Floats, value: float) -> Bools:
    """A missing number is a value like any other."""
    return np.asarray(np.isnan(values) if np.isnan(value) else values == value)


def _is_at(column: str, value: float, log: SiteLog) -> Ints:
    return is_at(np.asarray(log.columns[column]), value).astype(np.int64)


def _term_codes(design: Design, term: Term, known: Ints | None, log: SiteLog) -> Ints:
    columns: Columns = log.columns | design.numbers(log.columns)
    codes = term.codes(columns, log.rows)
    return codes if known is None else _among(codes, known)


def _among(codes: Ints, known: Ints) -> Ints:
    return np.where(np.isin(codes, known), np.searchsorted(known, codes), UNKNOWN)
