"""How a site writes its columns: the names of its levels, and its decimal marks."""

from dataclasses import dataclass

import numpy as np

from hftd.logs.columns import Labels
from hftd.logs.policies import ACTION, NO_ACTION
from hftd.logs.vocabularies import COMPARED_LEVELS
from hftd.protocol.fields import Count, Names
from hftd.protocol.parts import Part
from hftd.protocol.query import Content
from hftd.site.rows import Rows
from hftd.site.site import SumOverRows
from hftd.site.small_cells.columns import common_levels
from hftd.types import Ints


def _named(labels: Labels, episode: Ints, rows: Rows) -> list[str]:
    """Return the levels that this site may name without knowing of the others."""
    if rows.rule.min_cell == 1:
        return labels.levels
    return common_levels(labels, episode, rows.rule.min_cell)


@dataclass(frozen=True)
class WritingSums(Part):
    """How the sites' cells are written.

    Attributes:
        group_levels: The names that occur in each column of groups, outside a study.
        kept_apart: The columns whose levels are taken as they are written.
        decimal_points: How many sites read numbers with a point.
        decimal_commas: How many read some with a comma.
    """

    group_levels: dict[str, Names]
    kept_apart: Names
    decimal_points: Count
    decimal_commas: Count

    @classmethod
    def of(cls, rows: Rows) -> "WritingSums":
        writing = rows.recorded.writing
        groups = {} if rows.rules else rows.recorded.groups
        return cls(
            group_levels={column: frozenset(labels.levels) for column, labels in groups.items()},
            kept_apart=writing.kept_apart,
            decimal_points=int("." in writing.decimal_marks),
            decimal_commas=int("," in writing.decimal_marks),
        )

    @property
    def decimal_marks(self) -> list[str]:
        return ["."] * bool(self.decimal_points) + [","] * bool(self.decimal_commas)


@dataclass(frozen=True)
class SiteWriting(Part):
    """What the checks of spellings need in order to name a site.

    Attributes:
        levels: Its first `COMPARED_LEVELS` of each column.
        numeric: The columns in which it has numbers.
        currencies: By column, the currency that its amounts name, if any.
        uncertain_columns: The columns with a warning that only its operator has seen.
    """

    levels: dict[str, Names]
    numeric: Names
    currencies: dict[str, Names]
    uncertain_columns: Names


@dataclass(frozen=True)
class Vocabulary(SumOverRows[SiteWriting]):
    """Asks how one site writes its columns."""

    content = Content.NAMES

    def part(self, rows: Rows) -> SiteWriting:
        log = rows.recorded
        episodes = np.arange(log.episodes)
        written = {name: _named(labels, episodes, rows) for name, labels in log.groups.items()}
        numeric = set()
        for name, values in log.columns.items():
            if isinstance(values, Labels):
                written[name] = _named(values, log.episode, rows)
            elif not np.isnan(values).all():
                numeric.add(name)
        if (policies := rows.options.policies) and isinstance(
            taken := log.decisions[ACTION], Labels
        ):
            written[policies.action] = sorted(set(_named(taken, log.episode, rows)) - {NO_ACTION})
        levels = {column: frozenset(names[:COMPARED_LEVELS]) for column, names in written.items()}
        currencies = {column: frozenset([sign]) for column, sign in log.writing.currencies.items()}
        return SiteWriting(levels, frozenset(numeric), currencies, log.writing.uncertain_columns)
