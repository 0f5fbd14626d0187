"""Under a ridge, one more exchange may find the combinations that occur. The method follows."""

from dataclasses import dataclass, replace

import numpy as np

from hftd.design.building import with_occurring
from hftd.design.design import Design
from hftd.design.terms import UNKNOWN
from hftd.fitting.setup import Setup
from hftd.fitting.site import Site
from hftd.methods import choice
from hftd.protocol.fields import CountByFeature
from hftd.protocol.parts import Tally
from hftd.protocol.query import Query
from hftd.protocol.sites import Sites
from hftd.types import Bools, Floats, Ints

# So many features of a wide fit have their block of A sent, and solved exactly.
BLOCK_FEATURES = 600


@dataclass(frozen=True)
class Occurring(Query[Tally]):
    """How many rows have each of the design's possible features."""

    def answer(self, site: Site) -> CountByFeature:
        slots = (own[own != UNKNOWN] for own in site.cells.positions())
        # Each slot's features come after those of the slot before.
        positions, counts = zip(*(np.unique(own, return_counts=True) for own in slots), strict=True)
        return Tally(np.concatenate(positions), np.concatenate(counts).astype(float))


def settled(sites: Sites, setup: Setup, timed: bool) -> tuple[Setup, str]:
    """The setup with its final features, and the method. `timed` is for a time budget."""
    options = setup.options
    design = setup.chosen_design
    if options.ridge and _is_narrow_and_all_occurs(design, options.method):
        design = with_occurring(design, np.arange(design.static_size))
    elif options.ridge:
        sites.announce(setup)
        tally = sites.complete_total(Occurring())
        design = with_occurring(design, tally.positions)
    wants_local_steps = timed or options.shapes_local_steps
    method = choice.chosen_method(options.method, design.size, design.has_ridge, wants_local_steps)
    block = None
    if choice.is_wide(method):
        counts = design.for_all_features(tally.counts)
        block = most_frequent(counts, design.penalized)
    return replace(setup, design=design, block=block), method


def _is_narrow_and_all_occurs(design: Design, method: str) -> bool:
    """The sites have named their levels, but not their combinations, bins or tiles."""
    is_narrow = design.size <= choice.MOST_NARROW_FEATURES and not choice.is_wide(method)
    is_crossed = any(len(term.groups) > 1 for term in design.terms)
    is_binned = any(own.edges is not None for term in design.terms for own in term.groups)
    return is_narrow and not (is_crossed or is_binned or design.tiles)


def most_frequent(counts: Floats, penalized: Bools) -> Ints:
    """A block's features, in increasing order. Those without a ridge are all among them."""
    order = np.argsort(np.where(penalized, -counts, -np.inf), kind="stable")
    return np.sort(order[: max(BLOCK_FEATURES, int((~penalized).sum()))])
