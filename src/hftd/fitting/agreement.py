"""One name for each level at all sites, and what a fit says about how its columns were read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from hftd.design.design import Design
from hftd.errors import listing
from hftd.fitting.episode_sets import reported_levels
from hftd.fitting.off_policy.actions import written_actions
from hftd.fitting.site import Site
from hftd.logs import spellings
from hftd.logs.columns import Labels
from hftd.logs.policies import ACTION
from hftd.logs.spellings import LevelNames
from hftd.logs.vocabularies import COMPARED_LEVELS, Vocabularies
from hftd.protocol.fields import Count, Names
from hftd.protocol.parts import Part
from hftd.protocol.query import Content, Query

AT_A_SITE = "A site's file may have been misread"


def _group_levels(site: Site) -> dict[str, list[str]]:
    groups = site.recorded.groups.items()
    return {column: reported_levels(labels, site.smallest_cell) for column, labels in groups}


@dataclass(frozen=True)
class WritingSums(Part):
    """How the sites' cells are written.

    Attributes:
        group_levels: The names that occur in each column of groups.
        kept_apart: The columns in which a file has two levels that would count as one.
        decimal_points: How many sites read numbers with a point.
        decimal_commas: How many read some with a comma.
    """

    group_levels: dict[str, Names]
    kept_apart: Names
    decimal_points: Count
    decimal_commas: Count

    @classmethod
    def of(cls, site: Site) -> "WritingSums":
        writing = site.recorded.writing
        return cls(
            group_levels={column: frozenset(own) for column, own in _group_levels(site).items()},
            kept_apart=writing.kept_apart,
            decimal_points=int("." in writing.decimal_marks),
            decimal_commas=int("," in writing.decimal_marks),
        )

    @property
    def decimal_marks(self) -> list[str]:
        return ["."] * bool(self.decimal_points) + [","] * bool(self.decimal_commas)


def joins_levels(names: Mapping[str, str]) -> bool:
    """Whether a column's agreed names do more than drop the `.0` of a float."""
    return any(name != spellings.plain(level) for level, name in names.items())


@dataclass(frozen=True)
class SiteWriting:
    """What the warnings need in order to name a site. The model does not depend on it.

    Attributes:
        levels: Its first `COMPARED_LEVELS` of each column.
        numeric: The columns in which it has numbers.
        doubted: The columns with a warning that only its operator has seen.
    """

    levels: dict[str, Names]
    numeric: Names
    doubted: Names


@dataclass(frozen=True)
class Vocabulary(Query[SiteWriting]):
    """How one site writes its columns."""

    content = Content.NAMES

    def answer(self, site: Site) -> SiteWriting:
        log = site.recorded
        written = _group_levels(site)
        numeric = set()
        for name, values in log.columns.items():
            if isinstance(values, Labels):
                written[name] = values.levels
            elif not np.isnan(values).all():
                numeric.add(name)
        if policies := site.options.policies:
            written[policies.action] = sorted(written_actions(log).get(ACTION, ()))
        levels = {column: frozenset(own[:COMPARED_LEVELS]) for column, own in written.items()}
        return SiteWriting(levels, frozenset(numeric), log.writing.doubted)


def warnings(
    by_site: Mapping[str, SiteWriting], rows: Mapping[str, int], names: LevelNames
) -> Iterator[str]:
    for column in dict.fromkeys(column for own in by_site.values() for column in own.levels):
        written = {site: own.levels.get(column, frozenset()) for site, own in by_site.items()}
        yield from Vocabularies(column, written, rows, names.get(column, {})).warnings()
    doubts = [
        f"column '{column}' at site '{site}'" if column else f"site '{site}'"
        for site, own in by_site.items()
        for column in sorted(own.doubted)
    ]
    if doubts:
        yield f"{AT_A_SITE}: {listing(doubts)}. Its operator was shown why. Ask them."


def column_sentences(
    design: Design, written: Mapping[str, Names], names: LevelNames
) -> Iterator[str]:
    """For a summary."""
    categories = [
        f"{column} ({len(levels):,} level{'s' * (len(levels) != 1)})"
        for column, levels in design.levels.items()
    ]
    kinds = {"Numbers": list(design.means), "Categories": categories}
    if sentences := [
        f"{kind}: {listing(columns, 12)}." for kind, columns in kinds.items() if columns
    ]:
        yield " ".join(sentences)
    for column, renamed in names.items():
        twins = spellings.twins({own: renamed.get(own, own) for own in written[column]})
        if joined := [" = ".join(f"'{level}'" for level in own) for own in twins]:
            yield f"One level in '{column}': {listing(joined, 3)}."
