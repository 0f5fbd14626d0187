"""How a site writes its columns: the names of its levels, and its decimal marks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hftd.logs.columns import Labels
from hftd.logs.policies import ACTION, NO_ACTION
from hftd.logs.vocabularies import COMPARED_LEVELS
from hftd.protocol.fields import Count, Names
from hftd.protocol.parts import Part
from hftd.protocol.query import Content
from hftd.site.rows import Rows
from hftd.site.site import Site, SumBySite
from hftd.site.small_cells.columns import common_levels
from hftd.types import Ints


def _named(labels: Labels, episode: Ints, rows: Rows) -> list[list[str]]:
    """Return the levels that each site may name without knowing of the others."""
    if rows.rule.min_cell > 1:
        return [common_levels(labels, episode, rows.rule.min_cell)]
    if len(rows.site_names) == 1:
        return [labels.levels]
    count = len(labels.levels)
    site = rows.recorded.site_of_episode[episode].astype(np.int64)
    site, codes = np.divmod(np.unique(site * count + labels.codes), count)
    ends = np.searchsorted(site, np.arange(1, len(rows.site_names)))
    return [[labels.levels[code] for code in own.tolist()] for own in np.split(codes, ends)]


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
class Vocabulary(SumBySite[SiteWriting]):
    """Asks how one site writes its columns."""

    content = Content.NAMES

    def finished(self, total: dict[str, SiteWriting], site: Site) -> Sequence[SiteWriting]:
        if len(site.batches) == 1:
            return super().finished(total, site)
        (writing,) = total.values()
        levels = {column: _first(sorted(names)) for column, names in writing.levels.items()}
        return [replace(writing, levels=levels)]

    def parts(self, rows: Rows) -> list[SiteWriting]:
        log = rows.recorded
        episode = log.episode
        episodes = np.arange(log.episodes)
        written = {name: _named(labels, episodes, rows) for name, labels in log.groups.items()}
        numbers = {}
        for name, values in log.columns.items():
            if isinstance(values, Labels):
                written[name] = _named(values, episode, rows)
            else:
                has_value = np.logical_or.reduceat(~np.isnan(values), log.starts)
                with_values = log.site_of_episode[has_value]
                numbers[name] = np.bincount(with_values, minlength=len(rows.site_names)).tolist()
        policies = rows.options.policies
        if policies and isinstance(taken := log.decisions[ACTION], Labels):
            by_site = _named(taken, episode, rows)
            written[policies.action] = [sorted(set(names) - {NO_ACTION}) for names in by_site]
        currencies = {column: frozenset([sign]) for column, sign in log.writing.currencies.items()}
        return [
            SiteWriting(
                levels={column: _first(names[site]) for column, names in written.items()},
                numeric=frozenset(name for name, counts in numbers.items() if counts[site]),
                currencies=currencies,
                uncertain_columns=log.writing.uncertain_columns,
            )
            for site in range(len(rows.site_names))
        ]


def _first(names: list[str]) -> frozenset[str]:
    return frozenset(names[:COMPARED_LEVELS])
