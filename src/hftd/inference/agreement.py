"""The first exchanges of a fit, in which the sites agree on the features, their names and time."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from hftd.design import knots
from hftd.design.building import build_design, wanted_quantiles, with_history, with_occurring
from hftd.design.design import Design
from hftd.errors import InputError
from hftd.inference import timing
from hftd.inference.quantiles import Distribution, find_quantiles
from hftd.inference.withheld import Withheld
from hftd.logs import spellings
from hftd.logs.columns import mixed_kinds
from hftd.options.fit import FitOptions
from hftd.protocol.sites import Sites
from hftd.site.description import Describe, Description, NumberSums
from hftd.site.histograms import END_TIMES
from hftd.site.moments import Occurring
from hftd.site.policies.actions import Actions
from hftd.site.setup import Setup
from hftd.site.vocabulary import SiteWriting, Vocabulary
from hftd.solvers.choice import may_need_counts
from hftd.types import Floats

# A bin may be off by this share of its rows.
BIN_TOLERANCE = 0.01
# Unlike an edge, a knot need not tell tied values from their neighbours.
HISTOGRAMS_FOR_KNOTS = 2
# A value to which a study rounds stands for so many times `min_cell` episodes.
CELLS_PER_ROUNDED_VALUE = 2


@dataclass(frozen=True)
class Agreement:
    """What the sites have agreed on, and what they have told of their data.

    Attributes:
        writing: How each site writes its columns.
        counts: How many rows have each feature, if the sites were asked for that.
        grids: With `--auto`, the quantiles of each number that may get a curve.
        withheld: What a study's small cells have changed.
    """

    setup: Setup
    description: Description
    writing: dict[str, SiteWriting]
    counts: Floats | None
    grids: dict[str, Floats]
    withheld: Withheld = field(default_factory=Withheld)


def agree_on_design(sites: Sites, options: FitOptions, with_checksum: bool) -> Agreement:
    """Find the design from the columns of sites that withhold nothing."""
    sites.announce(Setup(options))
    answers = sites.ask(Describe(with_checksum), Vocabulary())
    description = answers.total(Describe)
    writing = answers.by_site(Vocabulary)
    check_columns(options, description, writing)
    kept_apart = description.writing.kept_apart
    names = spellings.level_names(description.written_levels, kept_apart)
    levels = {
        column: {names.get(column, {}).get(level, level) for level in written}
        for column, written in description.levels.items()
    }
    policies = options.policies
    actions = Actions.of(policies, description.actions, kept_apart) if policies else None
    named = Setup(options, level_names=names, actions=actions)
    outline = Outline.found(sites, options, description)
    setup = outline.setup(levels, named)
    design, counts = with_occurring_features(sites, setup)
    setup = replace(setup, design=design)
    return Agreement(setup, description, writing, counts, outline.grids(options))


@dataclass(frozen=True)
class Outline:
    """What the numbers are like. With the levels, that makes a design.

    Attributes:
        distributions: Those whose quantiles are needed, by column.
        edges: By column, those that are left of its bins' once small ones are merged.
        knots: Likewise for the clock.
    """

    description: Description
    distributions: Mapping[str, Distribution]
    sites: int
    edges: Mapping[str, list[float]] = field(default_factory=dict)
    knots: list[float] | None = None

    @classmethod
    def found(cls, sites: Sites, options: FitOptions, description: Description) -> "Outline":
        """Ask the sites for the quantiles that the options call for."""
        distributions = _distributions(options, description)
        find_quantiles(sites, distributions)
        return cls(description, distributions, len(sites.members))

    def coarser(self, edges: Mapping[str, list[float]], times: list[float] | None) -> "Outline":
        return replace(self, edges={**self.edges, **edges}, knots=times or self.knots)

    def grids(self, options: FitOptions) -> dict[str, Floats]:
        """Return the quantiles of each number to which `--auto` may give a curve."""
        grids = {}
        for column in _curved_columns(options, self.description):
            distribution = self.distributions[column]
            grid = distribution.at_parts(knots.GRID_PARTS)
            grid = knots.without_tails(grid, distribution.sums.count)
            if knots.varies_enough(grid, distribution.sums.count):
                grids[column] = grid
        return grids

    def rounded(self, options: FitOptions, min_cell: int) -> dict[str, list[float]]:
        """Return the values to which a study rounds those numbers. None is rare."""
        share = CELLS_PER_ROUNDED_VALUE * min_cell / max(1, self.description.episodes)
        grids = self.grids(options) if min_cell > 1 else {}
        values = {column: np.unique(knots.thinned(grid, share)) for column, grid in grids.items()}
        return {column: each.tolist() for column, each in values.items() if len(each) > 1}

    def setup(self, levels: Mapping[str, Collection[str]], named: Setup) -> Setup:
        """Return the `named` setup with a design, and with where time is cut."""
        options = named.options
        description = self.description
        spreads = {column: sums.spread for column, sums in description.numbers.items()}
        positions = map(str, range(len(options.interactions)))
        products = [description.products.get(place, NumberSums()).spread for place in positions]
        quantiles = {
            (column, parts): self.distributions[column].between_parts(parts)
            for column, parts in wanted_quantiles(options)
        }
        ends = self.distributions.get(END_TIMES)
        grid = timing.grid_for(options, description.times, description.episodes, ends)
        clock = timing.clock_for(options, description.times, grid)
        if clock and self.knots:
            clock = clock.model_copy(update={"knots": self.knots})
        merged = options.model_copy(update={"bins": {**options.bins, **self.edges}})
        design = build_design(merged, levels, spreads, products, quantiles, clock)
        if options.history:
            windows = timing.windows_for(options, description)
            pays_in_silence = options.rate is not None or description.observation.paid_at_ends > 0
            design = with_history(design, timing.history_for(description), windows, pays_in_silence)
        cuts: Floats = np.zeros(0)
        if ends is not None:
            cuts = timing.cuts_for(description, ends, self.sites, named.coarsening is not None)
        if grid and options.horizon and options.has_curve:
            cuts = np.union1d(cuts, timing.curve_times(options.horizon))
        return replace(named, design=design, grid=grid, cuts=cuts)


def _distributions(options: FitOptions, description: Description) -> dict[str, Distribution]:
    """Return those whose quantiles are needed, by column."""
    wanted = wanted_quantiles(options)
    distributions = {}
    for column in sorted({column for column, _ in wanted}):
        sums = description.numbers.get(column, NumberSums())
        parts = [count for name, count in wanted if name == column]
        least_gap = 0.0 if sums.fractional else 1.0
        tolerance = BIN_TOLERANCE / max(parts)
        distributions[column] = Distribution.unknown(sums, parts, tolerance, least_gap)
    for column in _curved_columns(options, description):
        sums = description.numbers[column]
        least_gap = 0.0 if sums.fractional else 1.0
        unknown = Distribution.unknown(sums, [knots.GRID_PARTS], 1 / knots.GRID_PARTS, least_gap)
        distributions[column] = replace(unknown, looks_left=HISTOGRAMS_FOR_KNOTS)
    if options.has_periods and (description.censored_episodes or options.origin is not None):
        distributions[END_TIMES] = timing.end_time_distribution(description)
    return distributions


def _curved_columns(options: FitOptions, description: Description) -> list[str]:
    """The numbers that the user has cut into bins or tiles stay as they are."""
    columns = options.main_effects if options.auto else []
    numbers = filter(description.has_numbers, columns)
    return [column for column in numbers if column not in options.cut_columns]


def with_occurring_features(sites: Sites, setup: Setup) -> tuple[Design, Floats | None]:
    """Under a ridge, only what occurs becomes a feature. That may take one more exchange."""
    design = setup.chosen_design
    if not setup.options.has_ridge:
        return design, None
    needs_counts = setup.options.auto or may_need_counts(setup.options, design)
    if _all_features_occur(design) and not needs_counts:
        return with_occurring(design, np.arange(design.static_size)), None
    sites.announce(setup)
    tally = sites.total(Occurring())
    design = with_occurring(design, tally.positions)
    return design, design.for_all_features(tally.counts)


def _all_features_occur(design: Design) -> bool:
    """The sites have named their levels, but not their combinations, bins or tiles."""
    is_crossed = any(len(term.groups) > 1 for term in design.terms)
    is_binned = any(group.edges is not None for term in design.terms for group in term.groups)
    return not (is_crossed or is_binned or design.tiles)


def check_columns(
    options: FitOptions, description: Description, writing: Mapping[str, SiteWriting]
) -> None:
    """Refuse logs without transitions, and columns of another kind than the fit needs."""
    _require_transitions(description)
    if description.observation.dated and description.observation.undated and not options.time_unit:
        raise InputError(
            "Some sites' times are dates, and others' are numbers. Write them alike, or say what "
            "the numbers count, with --time-unit."
        )
    for column in options.feature_columns:
        if description.levels.get(column) and description.has_numbers(column):
            raise _mixed_kinds(writing, column)
    for column in options.reference.keys() - {*options.by, *options.bins}:
        if not description.levels.get(column):
            raise InputError(
                f"In --reference, '{column}' is a number, and has no levels. "
                "List it in --categorical."
            )


def _require_transitions(description: Description) -> None:
    if description.transitions:
        return
    why = "every episode is censored and has one row"
    if description.dropped_episodes:
        why = "every usable episode has a missing value"
    elif description.observation.later_episodes:
        raise InputError("Every episode starts after --until. Give a later one.")
    elif description.observation.never_at_risk:
        raise InputError("No episode is under way between --origin and the horizon. Move either.")
    raise InputError(f"There are no transitions: {why}. Check --episode and --ends.")


def _mixed_kinds(by_site: Mapping[str, SiteWriting], column: str) -> InputError:
    numbers_at = [f"site '{name}'" for name, site in by_site.items() if column in site.numeric]
    text_at = [f"site '{name}'" for name, site in by_site.items() if site.levels.get(column)]
    return mixed_kinds(column, min(numbers_at, default="one site"), min(text_at, default="another"))
