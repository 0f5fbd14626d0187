"""`Family`: some cells of a study. No row is in two cells of one family."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from hftd.design.terms import Term
from hftd.logs.columns import RARE_LEVEL
from hftd.logs.site_log import SiteLog
from hftd.site.small_cells.coarsening import feature_key
from hftd.types import Floats, Ints

EVERYONE = "everyone"
EXITS = "exits"
CENSORED = "censored"
# The pairs of cells, and the cells, among which differences are looked for.
MOST_LINKED_PAIRS = 500_000
MOST_LINKED_CELLS = 3_000


class Role(Enum):
    """What is summed over a family's cells."""

    FEATURES = auto()  # Everything, in every part of the episodes.
    SETS = auto()  # Everything, but not by part.
    NUMBERS = auto()  # Numeric features alone.
    REWARDS = auto()  # Rewards alone.
    TRACES = auto()  # Later rewards, under a trace.
    POWERS = auto()  # Everything, weighted by a power of time. Its cells are another family's.
    TIMES = auto()  # Everything, as the difference between two times.


@dataclass(frozen=True)
class Family:
    """Some cells.

    Attributes:
        codes: Gives each row's cell, or `UNKNOWN` for none.
        wholes: For each family whose cells it divides, the cell there of each of its own.
        is_optional: Whether a model with a ridge can do without a cell's feature.
        values: Gives each row's weight in the sums, if that is not 1.
        equations: How many times `min_cell` episodes a cell needs, for the sums that it has.
        within: The family that has each cell's other rows too.
        searched: For a term that `--auto` has tried, how many came before it, and 1 more.
        withheld: The cells of such a term that have no feature.
    """

    size: int
    codes: Callable[[SiteLog], Ints]
    role: Role = Role.FEATURES
    wholes: Sequence[Ints] = field(default_factory=tuple)
    is_optional: bool = False
    values: Callable[[SiteLog], Floats] | None = None
    equations: int = 1
    within: str | None = None
    searched: int = 0
    withheld: Sequence[int] = ()


Families = Mapping[str, Family]


def linked(families: Families) -> list[str]:
    """Return the families among whose cells differences are looked for: all, if that can be."""

    def priority(name: str) -> tuple[int, bool, int, str]:
        family = families[name]
        return family.searched, family.role is Role.POWERS, family.size, name

    roles = (Role.FEATURES, Role.SETS, Role.POWERS)
    names = [name for name, family in families.items() if family.role in roles]
    chosen = []
    cells = pairs = 0
    for name in sorted(names, key=priority):
        pairs += cells * families[name].size
        cells += families[name].size
        if pairs <= MOST_LINKED_PAIRS and cells <= MOST_LINKED_CELLS:
            chosen.append(name)
    return chosen


def with_rare(kept: Sequence[str]) -> list[str]:
    """Return a column's cells: the levels that are kept, and last the one for all others."""
    return [*kept, RARE_LEVEL]


def value_key(column: str, value: str) -> str:
    return f"value {value} of {column}"


def term_key(term: Term) -> str:
    """Name the family of a term's levels, bins or combinations."""
    columns = [group.column for group in term.groups]
    if len(columns) > 1:
        return f"combinations of {columns}"
    return feature_key(columns[0]) if columns else EVERYONE
