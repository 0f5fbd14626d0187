"""Small cells among the features: bins and times are merged, and a ridge drops the others."""

from collections.abc import Mapping, Sequence

import numpy as np

from hftd.design.design import Design
from hftd.site.setup import Setup
from hftd.site.small_cells.coarsening import ALL, feature_key
from hftd.site.small_cells.families import features_in
from hftd.site.small_cells.family import EVERYONE, EXITS
from hftd.site.small_cells.judging import Judged, as_cells, to_hide
from hftd.site.small_cells.rules import EPISODES
from hftd.types import Bools


def fewer_edges(design: Design, everyone: Judged) -> dict[str, list[float]]:
    """Return new edges for each column that has a small bin."""
    groups = (group for term in design.terms for group in term.groups)
    merged = {}
    for group in groups:
        if group.edges and not (stays := _borders(feature_key(group.column), [everyone])).all():
            merged[group.column] = np.array(group.edges)[stays].tolist()
    return merged


def fewer_knots(design: Design, parts: Mapping[str, Judged]) -> list[float] | None:
    """Return new knots for the clock, if too few episodes of some part leave between two."""
    timed = [part for part in parts.values() if EXITS in part.families]
    if design.clock is None or not timed:
        return None
    # A holdout or a part to tune on that is small in all is done away with, and merges nothing.
    stays = _borders(EXITS, [part for part in timed if not part.small[EVERYONE].any()])
    if stays.all():
        return None
    first, *inner, last = design.clock.knots
    return [first, *np.array(inner)[stays].tolist(), last]


def without_sums(setup: Setup, parts: Mapping[str, Judged]) -> Bools:
    """Tell which features a model with a ridge must do without: small combinations and tiles."""
    everyone = parts[ALL]
    hidden = {
        name: to_hide(name, [everyone], everyone.small_or_close[name])
        for name, family in everyone.families.items()
        if family.is_optional
    }
    return features_in(as_cells(hidden), setup)


def _borders(family: str, parts: Sequence[Judged]) -> Bools:
    """Tell for each border between two neighbouring cells whether it stays.

    A small cell takes in the next ones until they are enough. The last ones join those before.
    """
    if not parts:
        return np.ones(0, bool)
    episodes = np.array([part.counts.cells[family][EPISODES] for part in parts]).T
    is_small = np.asarray(np.any([part.small[family] for part in parts], axis=0))
    stays = np.ones(len(episodes) - 1, bool)
    held = np.asarray(episodes.any(axis=1))
    first = None
    for cell in np.flatnonzero(held):
        if first is not None:
            stays[first:cell] = False
            if not parts[0].rule.is_few(episodes[first : cell + 1].sum(axis=0)).any():
                first = None
        elif is_small[cell]:
            first = cell
    if first is not None:
        stays[np.flatnonzero(held[:first]).max(initial=0) :] = False
    return stays
