"""A rule's cells and conditions in words."""

import math
from collections.abc import Iterator, Sequence

from hftd.design.design import Design
from hftd.design.terms import Group
from hftd.site.learning.rule import TIME, Condition


def columns_of(cells: Design) -> Iterator[tuple[Group, range]]:
    """Yield each column's levels or bins, with their places among the cells."""
    for term, span in cells.features_by_term():
        if len(term.groups) == 1:
            yield term.groups[0], span


def in_words(group: Group, first: int, end: int) -> str:
    """Say that a state is in the column's cells from `first` to `end`, which count from its own."""
    if group.edges is None:
        return f"{group.column} is '{group.levels[first]}'"
    edges = [-math.inf, *group.edges, math.inf]
    bounds = [f"at least {edges[first]:,.10g}"] * (first > 0)
    bounds += [f"below {edges[end]:,.10g}"] * (end < len(group.levels))
    column = "the time since the start" if group.column == TIME else group.column
    return f"{column} is {' and '.join(bounds) or 'any'}"


def conditions_in_words(cells: Design, conditions: Sequence[Condition]) -> Iterator[str]:
    """Yield one phrase for each column, without what another condition implies."""
    for group, span in columns_of(cells):
        own = [each for each in conditions if each.first in span]
        if not own:
            continue
        first = max((each.end for each in own if not each.holds), default=span.start)
        end = min((each.end for each in own if each.holds), default=span.stop)
        if not group.is_category:
            yield in_words(group, first - span.start, end - span.start)
        elif any(each.holds for each in own):
            yield in_words(group, end - 1 - span.start, end - span.start)
        else:
            levels = (f"'{group.levels[each.first - span.start]}'" for each in own)
            yield f"{group.column} is not {' or '.join(levels)}"
