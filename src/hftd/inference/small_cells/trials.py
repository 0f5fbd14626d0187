"""In a study, the terms that `--auto` tries are counted first, and lose their small cells."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hftd.design.terms import Term
from hftd.protocol.sites import Sites
from hftd.site.cell_counts import CountCells, CountObjections
from hftd.site.setup import Setup
from hftd.site.small_cells.coarsening import CellCounts, Searched
from hftd.site.small_cells.families import families_of
from hftd.site.small_cells.judging import Flags, Judged, hidden_in_table, unsafe_in_search
from hftd.site.small_cells.marking import judged_parts, parts_of
from hftd.site.small_cells.rules import CellRule
from hftd.site.small_cells.searched import margins, slot_key
from hftd.types import Bools


def vetted(sites: Sites, setup: Setup, terms: Sequence[Term]) -> tuple[Setup, list[Bools]]:
    """Return the setup that allows these terms' sums, and the combinations that each must lack."""
    earlier = setup.agreed_coarsening.searched
    whole = [Searched(term, np.zeros(0, np.int64)) for term in terms]
    counted = setup.with_coarsening(searched=[*earlier, *whole])
    counts, parts = counted_parts(sites, counted)
    unsafe = [unsafe_in_search(part) for part in parts.values()]

    def withheld_with(objections: Sequence[Bools]) -> list[Bools]:
        return [
            _to_withhold(term, len(earlier) + at, parts, unsafe, objections[at])
            for at, term in enumerate(terms)
        ]

    def lacking(flags: Sequence[Bools]) -> Setup:
        searched = map(Searched, terms, map(np.flatnonzero, flags))
        return setup.with_coarsening(searched=[*earlier, *searched], counts=counts)

    sites.announce(lacking(withheld_with([np.zeros(term.size, bool) for term in terms])))
    objections = sites.total(CountObjections(len(earlier))) > 0
    by_term = np.split(objections, np.cumsum([term.size for term in terms[:-1]]))
    withheld = withheld_with(list(map(_in_order, terms, by_term)))
    return lacking(withheld), withheld


def counted_parts(sites: Sites, setup: Setup) -> tuple[dict[str, CellCounts], dict[str, Judged]]:
    """Ask for the counts of each part of the episodes under this setup, and judge them."""
    sites.announce(setup)
    counts = sites.total(CountCells()).parts
    rule = CellRule(setup.agreed_coarsening.min_cell, sites.secure)
    return counts, judged_parts(parts_of(setup, families_of(setup)), counts, rule)


def _in_order(term: Term, by_slot: Any) -> Any:
    """Turn entries for the cells of each slot in turn into those of the term's combinations."""
    return by_slot[..., np.argsort(np.argsort(term.slot_of_combinations(), kind="stable"))]


def _to_withhold(
    term: Term,
    position: int,
    parts: Mapping[str, Judged],
    unsafe: Sequence[Flags],
    objections: Bools,
) -> Bools:
    names = [slot_key(position, slot) for slot in range(term.slots)]

    def of_term(by_family: Mapping[str, Any]) -> Any:
        return _in_order(term, np.concatenate([by_family[name] for name in names], axis=-1))

    is_small = np.any([of_term(part.small) for part in parts.values()], axis=0)
    if term.factors == 1 and is_small.any():
        # The number's own line and the intercept would give away two knots that are withheld.
        return np.ones(term.size, bool)
    counts = np.array([of_term(part.counts.cells) for part in parts.values()])
    weights = np.sum([of_term(part.counts.weights) for part in parts.values()], axis=0)
    is_unsafe = np.any([of_term(flags) for flags in unsafe], axis=0)
    return hidden_in_table(margins(term), counts, weights, is_unsafe | objections)
