"""The one check through which every sum of outcomes or features passes before it leaves a site."""

from dataclasses import dataclass

import numpy as np

from hftd.protocol.query import Objection, Refusal
from hftd.site.small_cells.families import features_in
from hftd.site.small_cells.judging import Judged, as_flags, to_hide
from hftd.site.small_cells.membership import Membership
from hftd.site.small_cells.searched import require_vetted
from hftd.site.small_cells.site_cells import SiteCells
from hftd.types import Bools

# DataSHIELD's default for a regression is one parameter to three rows.
FEWEST_ROWS_PER_NUMBER = 3
SINGLED_OUT = "the sums would single out some of its episodes"
NOT_COUNTED = "it was asked for sums before their cells were counted"


@dataclass(frozen=True)
class Clearance:
    """Shows that no sum exposes an episode.

    Attributes:
        shown: For each part that may be summed, whether each feature may.
    """

    shown: dict[str, Bools]


def cleared(cells: SiteCells) -> Clearance:
    """Check the study's cells against the site's own rows. Raises `Refusal` or `Objection`."""
    setup = cells.setup
    rule = cells.rule
    if setup.design is None or setup.agreed_coarsening.counts is None:
        raise Refusal(NOT_COUNTED)
    require_vetted(setup.design, setup)
    numbers = sum(bool(term.numbers) and not term.groups for term in setup.design.terms)
    rows = setup.agreed_coarsening.transitions if rule.masked else cells.log.transitions
    if rule.min_cell > 1 and FEWEST_ROWS_PER_NUMBER * numbers > rows:
        raise Refusal(
            f"there are fewer than {FEWEST_ROWS_PER_NUMBER} rows for each numeric feature, so the "
            "sums would give the rows away. Use fewer features"
        )
    if len(cells.exposed):
        raise Objection(
            SINGLED_OUT,
            details=f"The study can go on without those {len(cells.exposed):,}.",
        )
    if rule.masked and not rule.own_levels and cells.shows_site:
        raise Refusal(
            "some levels together hold its episodes and no others, so their totals would be its "
            "own sums. Leave out a column that describes the sites, unless it sets own_levels"
        )
    hidden = {part: features_in(cells.marks.hidden.get(part, {}), setup) for part in cells.parts}
    return Clearance(
        {part: np.asarray(setup.design.for_all_features(~each)) for part, each in hidden.items()}
    )


def hidden_in_further_family(name: str, members: Membership, judged: Judged) -> Bools:
    """Return the cells to withhold of a family that a query adds to those that are cleared."""
    hidden = as_flags({}, judged.families)
    is_close = judged.by_family(np.asarray(judged.close.any(axis=1))).get(name, False)
    hidden[name] = to_hide(name, [judged], judged.small[name] | is_close)
    everything = np.ones(len(hidden[name]), bool)
    as_before = members.singled_out(judged, hidden | {name: everything})
    if len(np.setdiff1d(members.singled_out(judged, hidden), as_before)):
        if judged.rule.masked:
            raise Objection(SINGLED_OUT, details="The study can go on without these sums.")
        return everything
    return hidden[name]
