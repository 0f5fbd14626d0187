"""What a study has agreed on, so that no cell is small. It is part of the setup."""

from dataclasses import dataclass, field
from typing import Annotated

from hftd.design.terms import Term
from hftd.protocol.fields import Count, Positions, Shape
from hftd.protocol.parts import Part
from hftd.types import Floats

Table = Annotated[Floats, Shape(None, None)]
# Some cells, by the name of their family.
Cells = dict[str, Positions]

# The parts of the episodes that have sums of their own.
ALL = "all"
HELD = "held out"
TRAINING = "training"
ASIDE = "set aside"
TUNING = "tuning"

# What happens to the episodes in marked cells.
BLANKED = "blanked"  # Their numbers count as missing.
UNTRACED = "untraced"  # No trace goes on from their rows.
NOT_HELD = "not held out"
NOT_ASIDE = "not set aside"

CLUSTERS = "clusters"


def followed(candidate: int) -> str:
    """Name the part whose actions a candidate may take. As a mark, its rows are taken as logged."""
    return f"followed by {candidate}"


def not_followed(candidate: int) -> str:
    return f"not followed by {candidate}"


def in_fold(candidate: int, fold: int) -> str:
    return f"followed by {candidate} in fold {fold}"


def learning_fold(fold: int) -> str:
    return f"fold {fold} of learning"


def feature_key(column: str) -> str:
    return f"feature {column}"


def group_key(column: str) -> str:
    return f"group {column}"


@dataclass(frozen=True)
class CellCounts(Part):
    """The counts of one part of the episodes. Each table is by family, with a row for each cell.

    The last two have a column for each cell of the other linked families.

    Attributes:
        cells: Those of `CellRule.counts`, as columns.
        weights: The sum of its rows' weights. These are random, so that they show no count.
        together: That sum over the rows that are also in the other cell.
        apart: The episodes with a row in this cell that is not in the other, capped at each site.
    """

    cells: dict[str, Table]
    weights: dict[str, Annotated[Floats, Shape(None)]]
    together: dict[str, Table]
    apart: dict[str, Table]


@dataclass(frozen=True)
class Marks:
    """The cells that get special treatment.

    Attributes:
        repaired: By what happens to their episodes or rows.
        hidden: By part, those that have no feature in its sums.
    """

    repaired: dict[str, Cells] = field(default_factory=dict)
    hidden: dict[str, Cells] = field(default_factory=dict)


@dataclass(frozen=True)
class Searched:
    """A term that `--auto` has tried, and the combinations that it has to do without."""

    term: Term
    withheld: Positions


@dataclass(frozen=True)
class Coarsening:
    """How all sites coarsen their rows.

    Attributes:
        min_cell: Under masks, the largest of the sites' own.
        sites: How many there are.
        levels: The names that are kept, by `feature_key`, `group_key`, a decision's role or
            `CLUSTERS`.
        lent: Under those keys, the episodes that each site adds to the rare level.
        values: By numeric column, the usual values that may make it a flag.
        unsummed: The numeric columns that are not known to vary in enough episodes.
        withheld: Those that are 0 in every row, since they do not.
        rounded: With `--auto`, the values to which each number with a curve is rounded.
        searched: The terms that it has tried so far. Their sums are known, and so stay cells.
        blankable: Those whose values an episode's first or last row may give away.
        has_amounts: Whether rewards are more than counts of events or of time.
        pays_at_end: Whether they are, and only last rows have any.
        may_be_wide: Whether the model may be solved by products, and not from its matrices.
        tunes_ridge: Whether enough is left to choose a ridge by, if one is to be chosen.
        sets_aside: Whether some episodes are set aside to choose a ridge or a trace.
        transitions: Those of all sites, once they are known.
        marks: Under masks. Without them, each site finds its own.
        counts: The totals under all of the above, by part, once they are known.
        steps: By statistic and set of episodes, the totals of `CountSteps`.
    """

    min_cell: Count
    sites: Count
    levels: dict[str, list[str]]
    lent: dict[str, Count] = field(default_factory=dict)
    values: dict[str, list[str]] = field(default_factory=dict)
    unsummed: list[str] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)
    rounded: dict[str, list[float]] = field(default_factory=dict)
    searched: list[Searched] = field(default_factory=list)
    blankable: list[str] = field(default_factory=list)
    has_amounts: bool = True
    pays_at_end: bool = False
    may_be_wide: bool = False
    tunes_ridge: bool = True
    sets_aside: bool = False
    transitions: Count = 0
    marks: Marks = field(default_factory=Marks)
    counts: dict[str, CellCounts] | None = None
    steps: dict[str, dict[str, Table]] = field(default_factory=dict)
