"""A study's first exchanges: counts come first, and cells are coarsened until none is small."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from hftd import limits
from hftd.design.building import with_occurring
from hftd.errors import InputError, listing
from hftd.inference.agreement import Agreement, Outline, check_columns, with_occurring_features
from hftd.inference.small_cells import columns, features
from hftd.inference.small_cells.names import FIRST_COUNT_OF_NAMES, Naming
from hftd.inference.small_cells.steps import count_steps, with_steps
from hftd.inference.withheld import Withheld
from hftd.logs.columns import RARE_LEVEL
from hftd.options.fit import FitOptions
from hftd.protocol.outlines import Extent
from hftd.protocol.query import Query
from hftd.protocol.sites import Answers, Sites
from hftd.site.cell_counts import CountCells, Survey
from hftd.site.description import Describe, Description
from hftd.site.naming import CountNames, Introduce
from hftd.site.setup import Setup
from hftd.site.small_cells.coarsening import (
    ALL,
    ASIDE,
    TUNING,
    Coarsening,
    Marks,
    feature_key,
    group_key,
)
from hftd.site.small_cells.families import families_of, features_in
from hftd.site.small_cells.family import EVERYONE
from hftd.site.small_cells.judging import Judged
from hftd.site.small_cells.marking import Marking, judged_parts, parts_of
from hftd.site.small_cells.rules import CellRule
from hftd.site.statistics import MEAN_RETURN, Statistic
from hftd.site.step_sums import CountSteps
from hftd.site.vocabulary import Vocabulary
from hftd.solvers.choice import may_need_counts
from hftd.storage.files import digest
from hftd.types import Floats

MOST_OBJECTIONS = 6
# Before the episodes' lengths are known, so many steps are counted. That spares most an exchange.
FIRST_COUNT_OF_STEPS = CountSteps([Statistic(MEAN_RETURN)], by_step=True, steps=256)


class Negotiation:
    """Asks the sites of a study for counts, until there is a setup under which sums may be seen."""

    def __init__(self, sites: Sites, options: FitOptions, with_checksum: bool) -> None:
        self._sites = sites
        self._options = options
        self._describe = Describe(with_checksum)
        sites.announce(Setup(options))
        answers = sites.ask(Introduce(), Vocabulary())
        self._writing = answers.by_site(Vocabulary)
        self._naming = Naming(options, list(answers.by_site(Introduce).values()), sites.secure)
        self._coarsening = self._naming.first_coarsening()
        for column in options.by:
            limits.check_groups(column, len(self._coarsening.levels[group_key(column)]))
        self._exposing: Setup | None = None
        self._objections = 0
        self._small: list[str] = []
        self._description: Description | None = None
        self._outline: Outline | None = None
        self._feature_counts: Floats | None = None
        self._withheld = Withheld()

    def agreements(self) -> Iterator[Agreement]:
        """Yield an agreement, and another whenever a site objects to the last."""
        while True:
            setup, parts = self._settle()
            yield self._agreement(setup, parts)
            self._exposing = setup
            self._coarsening = replace(self._coarsening, lent={})
            self._objections += 1
            self._description = None
            everyone = parts[ALL]
            self._small = [
                name
                for name, family in everyone.families.items()
                if everyone.unsafe[name].any() and not family.within
            ]

    def _require_few_left_out(self) -> None:
        """Figures without a few episodes are those of all, within a part of a standard error."""
        if self._outline is None:
            return
        episodes = self._outline.description.episodes
        self._withheld.left_out = episodes - self._episodes
        allowed = self._allowance(self._objections, math.sqrt(episodes) / 2)
        if self._withheld.left_out > allowed or self._objections > MOST_OBJECTIONS:
            where = f", in the {listing(self._small)}" if self._small else ""
            raise InputError(
                f"The sums would single out too many episodes to go on without them{where}. Merge "
                "rare levels or combinations, or leave out a column that nearly repeats another. "
                "Under a --ridge, a model does without its rare combinations."
            )

    def _settle(self) -> tuple[Setup, dict[str, Judged]]:
        """Levels come first, then the features that rest on them, and then the parts."""
        setup = self._without_design()
        while True:
            answers = self._count(setup)
            survey = answers.total(CountCells)
            parts = self._judged(setup, survey)
            if coarser := self._with_coarser_columns(answers, parts[ALL]):
                self._coarsening = coarser
                setup = self._without_design()
                continue
            if setup.design is None:
                counted = _layout(setup)
                setup = self._with_design(parts[ALL], survey)
                if _layout(setup) != counted or self._options.has_periods or self._options.auto:
                    continue
            marking = Marking(setup, parts, setup.agreed_coarsening.marks, self._episodes)
            if revised := self._with_coarser_features(setup, parts, survey):
                setup = revised
            elif marks := marking.further():
                setup = setup.with_coarsening(marks=marks)
            else:
                self._note_changes(parts[ALL], survey)
                setup = setup.with_coarsening(marks=marking.settled(), counts=survey.parts)
                return with_steps(self._sites, setup, self._described, answers), parts

    def _count(self, setup: Setup) -> Answers:
        queries: list[Query[Any]] = [CountCells()]
        if self._description is None:
            queries.append(self._describe)
        if not self._naming.is_complete:
            queries.append(FIRST_COUNT_OF_NAMES)
        if setup.design:
            queries += count_steps(setup, self._described, [Statistic(MEAN_RETURN)])
        elif self._coarsening.has_amounts and not (self._options.by or self._options.has_periods):
            queries.append(FIRST_COUNT_OF_STEPS)
        self._sites.announce(setup)
        answers = self._sites.ask(*queries)
        if self._description is None:
            self._description = answers.total(Describe)
            self._require_few_left_out()
            check_columns(self._options, self._described, self._writing)
        return answers

    def _judged(self, setup: Setup, survey: Survey) -> dict[str, Judged]:
        rule = CellRule(self._coarsening.min_cell, self._sites.secure)
        return judged_parts(parts_of(setup, families_of(setup)), survey.parts, rule)

    def _with_coarser_columns(self, answers: Answers, everyone: Judged) -> Coarsening | None:
        """Return the next coarsening to count under, unless the columns are settled."""
        coarsening = self._coarsening
        if not self._naming.is_complete:
            table = answers.total(CountNames)
            self._naming = self._naming.completed(self._sites, table, coarsening.min_cell)
            if self._naming.found:
                return replace(coarsening, levels=self._naming.levels)
        pooled = columns.with_levels_pooled(coarsening, everyone, self._options)
        if judged := columns.with_numbers_judged(pooled or coarsening, everyone):
            self._withheld.flags += judged.withheld[len(coarsening.withheld) :]
            self._description = None
            return judged
        if pooled or answers.total(CountCells).blanked <= self._allowance(
            1, math.sqrt(self._episodes)
        ):
            return pooled
        self._withheld.revealing += coarsening.blankable
        return columns.withholding(coarsening, coarsening.blankable)

    def _without_design(self) -> Setup:
        return Setup(
            self._options,
            level_names=self._naming.level_names,
            actions=self._naming.actions,
            coarsening=self._coarsening,
            exposing=self._exposing,
        )

    def _with_design(self, everyone: Judged, survey: Survey) -> Setup:
        """The outline is that of the first description, so that no later one moves an edge."""
        options = self._options
        description = self._described
        self._outline = self._outline or Outline.found(self._sites, options, description)
        in_use = {
            key: columns.levels_in_use(key, self._coarsening, everyone)
            for key in columns.level_keys(options, self._coarsening)
        }
        levels = {column: in_use[feature_key(column)] for column in description.levels}
        setup = self._outline.setup(levels, self._without_design())
        assert description.extents is not None
        by_step = description.needs_sums_by_step(options)
        steps = description.extents.columns(setup.grid, len(setup.cuts), by_step)
        setup = replace(
            setup,
            extent=Extent(steps, sorted(survey.clusters)),
            group_levels={column: in_use[group_key(column)] for column in options.by},
        )
        design, self._feature_counts = with_occurring_features(self._sites, setup)
        self._withheld.features = 0
        may_be_wide = may_need_counts(options, design) or options.auto
        tunes_ridge = options.tunes_ridge and (may_be_wide or not options.policies)
        has_later_steps = description.has_later_steps(options)
        sets_aside = tunes_ridge or (options.chooses_trace and has_later_steps and may_be_wide)
        setup = replace(setup, design=design)
        return setup.with_coarsening(
            may_be_wide=may_be_wide,
            sets_aside=sets_aside or options.auto,
            rounded=self._outline.rounded(options, self._coarsening.min_cell),
            transitions=description.transitions,
        )

    def _with_coarser_features(
        self, setup: Setup, parts: dict[str, Judged], survey: Survey
    ) -> Setup | None:
        """Return the next setup to count under, unless its features are settled."""
        assert self._outline is not None
        design = setup.chosen_design
        edges = features.fewer_edges(design, parts[ALL])
        knots = features.fewer_knots(design, parts)
        if edges or knots:
            self._withheld.binned = list(dict.fromkeys([*self._withheld.binned, *edges]))
            if knots and design.clock:
                self._withheld.knots += len(design.clock.knots) - len(knots)
            self._outline = self._outline.coarser(edges, knots)
            return self._with_design(parts[ALL], survey)
        if design.occurring is None or not (hidden := features.without_sums(setup, parts)).any():
            return None
        self._withheld.features += int(hidden.sum())
        if self._feature_counts is not None:
            self._feature_counts = self._feature_counts[~design.for_all_features(hidden)]
        design = with_occurring(design, design.occurring[~hidden])
        return replace(setup, design=design).with_coarsening(marks=Marks())

    def _note_changes(self, everyone: Judged, survey: Survey) -> None:
        withheld = self._withheld
        withheld.with_rare = []
        for key, column in columns.level_keys(self._options, self._coarsening).items():
            gone = set(self._naming.levels[key]) - set(self._coarsening.levels[key])
            withheld.pooled[column] = withheld.pooled.get(column, set()) | gone
            is_used = RARE_LEVEL in columns.levels_in_use(key, self._coarsening, everyone)
            if is_used and column not in withheld.with_rare:
                withheld.with_rare.append(column)
        withheld.blanked = survey.blanked
        withheld.has_smaller_holdout = survey.smaller_holdouts > 0

    def _agreement(self, setup: Setup, parts: dict[str, Judged]) -> Agreement:
        design = setup.chosen_design
        hidden = features_in(setup.agreed_coarsening.marks.hidden.get(TUNING, {}), setup)
        self._withheld.tunes_on_fewer = bool(hidden.any())
        if ASIDE in parts and self._options.tunes_ridge:
            is_penalized = design.penalized[: design.static_size]
            is_empty = not parts[ASIDE].counts.cells[EVERYONE].any()
            self._withheld.is_untuned = is_empty or bool(
                hidden.any() and hidden[is_penalized].all()
            )
            setup = setup.with_coarsening(tunes_ridge=not self._withheld.is_untuned)
        description = self._described
        if remarks := [*self._withheld.warnings(), *self._withheld.notes()]:
            # The same rows under other rules give other equations, and so other checkpoints.
            mark = int(digest(remarks, self._coarsening.min_cell)[:8], 16)
            description = replace(description, checksum=description.checksum + mark)
        assert self._outline is not None
        grids = self._outline.grids(self._options)
        counts = self._feature_counts
        return Agreement(setup, description, self._writing, counts, grids, self._withheld)

    def _allowance(self, times: int, slight: float) -> float:
        """Return how many episodes may be changed: a `slight` number, and their cover."""
        min_cell = max(each.min_cell for each in self._naming.introductions)
        sites = self._coarsening.sites
        cover = sites * (math.ceil(min_cell / sites) if self._sites.secure else min_cell)
        return times * cover + max(3 * min_cell, slight)

    @property
    def _described(self) -> Description:
        assert self._description is not None
        return self._naming.added_to(self._description)

    @property
    def _episodes(self) -> int:
        return self._described.episodes


def _layout(setup: Setup) -> dict[str, list[str]]:
    """Return the names of all that is counted under a setup."""
    return {part: list(families) for part, families in parts_of(setup, families_of(setup)).items()}
