"""The cells of the terms that `--auto` has tried: the rows that have each knot or combination.

These change no row and no mark. Where such a cell is unsafe, the term does without its feature.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from hftd.design.design import Design
from hftd.design.terms import UNKNOWN, Term
from hftd.logs.site_log import SiteLog
from hftd.protocol.query import Refusal
from hftd.site.setup import Setup
from hftd.site.small_cells.coarsening import Cells
from hftd.site.small_cells.family import Family
from hftd.site.small_cells.row_families import families_of_powers, families_of_rewards
from hftd.types import Floats, Ints

NOT_VETTED = "it was asked for the sums of a term whose cells were not counted"


def slot_key(position: int, slot: int) -> str:
    """Name the family of one slot of the term that was tried at this position."""
    return f"slot {slot} of trial {position}"


def families_of_search(setup: Setup) -> dict[str, Family]:
    families = {}
    for position, searched in enumerate(setup.agreed_coarsening.searched):
        term = searched.term
        slots = term.slot_of_combinations()
        for slot in range(term.slots):
            own = np.flatnonzero(slots == slot)
            families[slot_key(position, slot)] = Family(
                size=len(own),
                codes=partial(_codes, setup.chosen_design, term, slot, own),
                values=partial(_shares, setup.chosen_design, term, slot),
                searched=position + 1,
                withheld=np.flatnonzero(np.isin(own, searched.withheld)).tolist(),
            )
    derived = families_of_rewards(families, setup) | families_of_powers(families, setup)
    for name, family in derived.items():
        assert family.within is not None
        whole = families[family.within]
        families[name] = replace(family, searched=whole.searched, withheld=whole.withheld)
    return families


def combinations_in(cells: Cells, term: Term, setup: Setup) -> list[int]:
    """Return those of a found term whose cells are among these."""
    slots = term.slot_of_combinations()
    return [
        combination
        for position, searched in enumerate(setup.agreed_coarsening.searched)
        for slot in range(term.slots if searched.term == term else 0)
        for combination in np.flatnonzero(slots == slot)[cells.get(slot_key(position, slot), [])]
    ]


def require_vetted(design: Design, setup: Setup) -> None:
    """Refuse a design with a found term that was not counted, or with a withheld feature."""
    searched = setup.agreed_coarsening.searched
    for term, codes in zip(design.terms, design.codes_of_features(), strict=False):
        withheld = [each.withheld for each in searched if term.found and each.term == term]
        if term.found and (not withheld or np.isin(codes, withheld[0]).any()):
            raise Refusal(NOT_VETTED)


def margins(term: Term) -> list[Ints]:
    """Return, for each column, what is left of each combination without it."""
    table = np.arange(term.size).reshape(term.shape)
    firsts = (table.take([0], axis) for axis in range(table.ndim))
    return [np.broadcast_to(first, term.shape).ravel() for first in firsts]


def _codes(design: Design, term: Term, slot: int, own: Ints, log: SiteLog) -> Ints:
    codes = term.entries(log.columns | design.numbers(log.columns), log.rows)[slot].codes
    return np.where(codes == UNKNOWN, UNKNOWN, np.searchsorted(own, codes))


def _shares(design: Design, term: Term, slot: int, log: SiteLog) -> Floats:
    shares = term.entries(log.columns | design.numbers(log.columns), log.rows)[slot].shares
    return np.broadcast_to(shares, log.rows)
