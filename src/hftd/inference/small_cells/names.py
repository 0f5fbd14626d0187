"""What a study knows of its columns before any count: the names that sites could give."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hftd.logs import spellings
from hftd.logs.columns import RARE_LEVEL
from hftd.options.fit import FitOptions
from hftd.protocol.parts import added, sum_of
from hftd.protocol.sites import Sites
from hftd.site.description import Description
from hftd.site.naming import PLACES_PER_LEVEL, CountNames, Introduction, NameCommon
from hftd.site.policies.actions import Actions
from hftd.site.small_cells.coarsening import Coarsening, feature_key, group_key
from hftd.site.small_cells.rules import FEWEST_SITES
from hftd.types import Floats

FIRST_COUNT_OF_NAMES = CountNames(places=8192)
# A rare level then looks common with a chance below one in a million.
FULLEST_TABLE = 0.3


@dataclass(frozen=True)
class Naming:
    """The sites' introductions.

    Attributes:
        found: The levels that have turned out to be common in all, or None until that is known.
    """

    options: FitOptions
    introductions: list[Introduction]
    masked: bool
    found: Mapping[str, frozenset[str]] | None = None

    @property
    def is_complete(self) -> bool:
        """Without masks a level counts only where it is common, so no other is looked for."""
        return self.found is not None or not (self.masked and self._union("with_others"))

    @cached_property
    def written(self) -> dict[str, frozenset[str]]:
        """By key, the levels as the sites write them."""
        return dict(sum_of([*(each.levels for each in self.introductions), dict(self.found or {})]))

    @cached_property
    def level_names(self) -> spellings.LevelNames:
        by_column = added(self._by_column(feature_key), self._by_column(group_key))
        return spellings.level_names(by_column, self._union("kept_apart"))

    @cached_property
    def actions(self) -> Actions | None:
        if not (self.options.policies and self.is_complete):
            return None
        return Actions.of(self.options.policies, self._decisions, self._union("kept_apart"))

    @cached_property
    def levels(self) -> dict[str, list[str]]:
        """By key, the levels under their agreed names."""
        levels = {key: sorted(names) for key, names in self.written.items()}
        for key in (feature_key, group_key):
            for column, written in self._by_column(key).items():
                agreed = self.level_names.get(column, {})
                levels[key(column)] = sorted(
                    {agreed.get(name, name) for name in written} - {RARE_LEVEL}
                )
        return levels

    def first_coarsening(self) -> Coarsening:
        """Return the one in which every named level is kept."""
        options = self.options
        numeric = [
            column for column in options.feature_columns if feature_key(column) not in self.written
        ]
        needed = FEWEST_SITES if self.masked else len(self.introductions)
        unsummed = [
            column
            for column in numeric
            if sum(column in each.varied for each in self.introductions) < needed
        ]
        min_cell = max(each.min_cell for each in self.introductions)
        has_amounts = min_cell > 1 and any(each.has_amounts for each in self.introductions)
        return Coarsening(
            min_cell=min_cell if self.masked else 1,
            sites=len(self.introductions),
            levels=self.levels,
            values={
                column: values
                for column in numeric
                if (values := self._usual_values(column, column in unsummed))
            },
            unsummed=unsummed,
            blankable=list(filter(self._is_blankable, numeric)) if min_cell > 1 else [],
            has_amounts=has_amounts,
            pays_at_end=has_amounts and not any(each.pays_earlier for each in self.introductions),
            sets_aside=options.auto or (options.tunes_ridge and not options.policies),
        )

    def completed(self, sites: Sites, table: Floats, min_cell: int) -> "Naming":
        """Return it with the names of the levels that the total of `CountNames` shows common."""
        while (share := np.mean(table > 0)) > FULLEST_TABLE:
            levels = -len(table) * math.log(max(1 - share, 1 / len(table))) / PLACES_PER_LEVEL
            table = sites.total(CountNames(math.ceil(4 * PLACES_PER_LEVEL * levels)))
        full = np.flatnonzero(table >= min_cell)
        if len(full) < PLACES_PER_LEVEL / 2:
            return replace(self, found={})
        by_site = sites.ask(NameCommon(len(table), full)).by_site(NameCommon)
        return replace(self, found=sum_of(by_site.values()))

    def added_to(self, description: Description) -> Description:
        """Return the description with the names that it has outside a study."""
        levels = {
            column: names or frozenset([RARE_LEVEL])
            for column, names in self._by_column(feature_key).items()
        }
        writing = replace(description.writing, group_levels=self._by_column(group_key))
        return replace(description, levels=levels, writing=writing, actions=self._decisions)

    def _usual_values(self, column: str, is_unsummed: bool) -> list[str]:
        """A flag's two sides are cells. So are those of a value that nearly all may have."""
        usual = sorted({each.usual[column] for each in self.introductions if column in each.usual})
        if column in self._union("many_valued"):
            return usual if is_unsummed else []
        return (usual if is_unsummed else usual[:1]) or ["0.0"]

    def _is_blankable(self, column: str) -> bool:
        """A flag's sums are counts, and a number that changes shows no episode's by its ends."""
        options = self.options
        if column in options.cut_columns or column not in self._union("many_valued"):
            return False
        is_by_level = any(column in factors for factors in options.interactions)
        return is_by_level or column not in self._union("changing")

    @property
    def _decisions(self) -> dict[str, frozenset[str]]:
        roles = self.options.policies.decision_columns if self.options.policies else {}
        return {role: self.written[role] for role in roles if role in self.written}

    def _by_column(self, key: Callable[[str], str]) -> dict[str, frozenset[str]]:
        columns = [*self.options.feature_columns, *self.options.by]
        return {
            column: self.written[key(column)] for column in columns if key(column) in self.written
        }

    def _union(self, field: str) -> frozenset[str]:
        return frozenset().union(*(getattr(each, field) for each in self.introductions))
