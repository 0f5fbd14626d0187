"""In a study, the terms that `--auto` tries are counted first, and lose their small cells."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hftd.design.terms import Term
from hftd.protocol.sites import Sites
from hftd.site.cell_counts import CountCells, CountObjections
from hftd.site.setup import Setup
from hftd.site.small_cells.coarsening import Searched
from hftd.site.small_cells.families import families_of
from hftd.site.small_cells.judging import Flags, Judged, as_flags, hidden_in_table
from hftd.site.small_cells.marking import judged_parts, parts_of
from hftd.site.small_cells.rules import CellRule
from hftd.site.small_cells.searched import margins, slot_key
from hftd.types import Bools


def vetted(sites: Sites, setup: Setup, terms: Sequence[Term]) -> tuple[Setup, list[Bools]]:
    """Return the setup that allows these terms' sums, and the combinations that each must lack."""
    earlier = setup.agreed_coarsening.searched
    whole = [Searched(term, np.zeros(0, np.int64)) for term in terms]
    counted = setup.with_coarsening(searched=[*earlier, *whole])
    sites.announce(counted)
    counts = sites.total(CountCells()).parts
    rule = CellRule(setup.agreed_coarsening.min_cell, sites.secure)
    parts = judged_parts(parts_of(counted, families_of(counted)), counts, rule)
    unsafe = [_unsafe(part) for part in parts.values()]
    withheld = [
        _to_withhold(term, position, parts, unsafe)
        for position, term in enumerate(terms, len(earlier))
    ]

    def lacking(flags: Sequence[Bools]) -> Setup:
        searched = map(Searched, terms, map(np.flatnonzero, flags))
        return setup.with_coarsening(searched=[*earlier, *searched], counts=counts)

    sites.announce(lacking(withheld))
    objections = sites.total(CountObjections(len(earlier)))
    by_term = np.split(objections > 0, np.cumsum([term.size for term in terms[:-1]]))
    withheld = [
        flags | _in_order(term, by_slot)
        for term, flags, by_slot in zip(terms, withheld, by_term, strict=True)
    ]
    return lacking(withheld), withheld


def _in_order(term: Term, by_slot: Any) -> Any:
    """Turn entries for the cells of each slot in turn into those of the term's combinations."""
    return by_slot[..., np.argsort(np.argsort(term.slot_of_combinations(), kind="stable"))]


def _unsafe(part: Judged) -> Flags:
    """Return the small cells, and of each two that are close, that of the later term."""
    spans = part.spans
    order = np.repeat(
        [part.families[name].searched for name in spans],
        [part.families[name].size for name in spans],
    )
    is_shown = ~part.numbered(part.small) & ~part.numbered(as_flags({}, part.families))
    gives_way = part.close & is_shown & (order[:, None] >= order)
    close = part.by_family(np.asarray(gives_way.any(axis=1)))
    unsafe = {name: small | close.get(name, False) for name, small in part.small.items()}
    for name, family in part.families.items():
        if family.searched and family.within:
            unsafe[family.within] = unsafe[family.within] | unsafe[name]
    return unsafe


def _to_withhold(
    term: Term, position: int, parts: Mapping[str, Judged], unsafe: Sequence[Flags]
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
    return hidden_in_table(margins(term), counts, weights, is_unsafe)
