"""The first exchanges of a fit, in which the sites agree on the features, their names and time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from hftd import limits
from hftd.design.building import build_design, wanted_quantiles, with_occurring
from hftd.design.design import Design
from hftd.errors import InputError
from hftd.inference.quantiles import Distribution, find_quantiles
from hftd.inference.timing import clock_for, cuts_for, end_time_distribution, grid_for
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


@dataclass(frozen=True)
class Agreement:
    """What the sites have agreed on, and what they have told of their data.

    Attributes:
        writing: How each site writes its columns.
        counts: How many rows have each feature, if the sites were asked for that.
    """

    setup: Setup
    description: Description
    writing: dict[str, SiteWriting]
    counts: Floats | None


def agree_on_design(sites: Sites, options: FitOptions, with_checksum: bool) -> Agreement:
    """Find the design from the sites' columns. The sites that answer become the members."""
    sites.gather()
    sites.announce(Setup(options))
    answers = sites.ask(Describe(with_checksum, with_extents=sites.secure), Vocabulary())
    sites.members = answers.counted
    description = answers.total(Describe)
    writing = answers.by_site(Vocabulary)
    _require_transitions(description)
    _check_kinds_of_columns(options, description, writing)
    distributions = _distributions(options, description)
    find_quantiles(sites, distributions)
    setup = _setup(options, description, distributions, len(sites.members))
    if with_checksum and any(map(_joins_levels, setup.level_names.values())):
        # A checkpoint from before such levels were joined may be one of another model.
        description = replace(description, checksum=description.checksum + 1)
    design, counts = _with_occurring_features(sites, setup)
    return Agreement(replace(setup, design=design), description, writing, counts)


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
    if options.stop and description.censored_episodes:
        distributions[END_TIMES] = end_time_distribution(description)
    return distributions


def _setup(
    options: FitOptions,
    description: Description,
    distributions: Mapping[str, Distribution],
    sites: int,
) -> Setup:
    names = spellings.level_names(description.written_levels, description.writing.kept_apart)

    def agreed(column: str, written: Iterable[str]) -> set[str]:
        spelled = names.get(column, {})
        return {spelled.get(level, level) for level in written}

    levels = {column: agreed(column, written) for column, written in description.levels.items()}
    spreads = {column: sums.spread for column, sums in description.numbers.items()}
    positions = map(str, range(len(options.interactions)))
    products = [description.products.get(position, NumberSums()).spread for position in positions]
    quantiles = {
        (column, parts): distributions[column].between_parts(parts)
        for column, parts in wanted_quantiles(options)
    }
    ends = distributions.get(END_TIMES)
    grid = grid_for(options, description.times, description.episodes, ends)
    clock = clock_for(options, description.times, grid)
    design = build_design(options, levels, spreads, products, quantiles, clock)
    actions = None
    if options.policies:
        actions = Actions.of(options.policies, description.actions, description.writing.kept_apart)
    setup = Setup(options, design, grid, names, actions)
    if ends:
        setup = replace(setup, cuts=cuts_for(description, ends, sites))
    if not description.extents:
        return setup

    written_groups = description.writing.group_levels.items()
    groups = {column: sorted(agreed(column, written)) for column, written in written_groups}
    for column, group_levels in groups.items():
        limits.check_groups(column, len(group_levels))
    extent = description.extents.extent(grid, len(setup.cuts), description.needs_sums_by_step)
    return replace(setup, extent=extent, group_levels=groups)


def _with_occurring_features(sites: Sites, setup: Setup) -> tuple[Design, Floats | None]:
    """Under a ridge, only what occurs becomes a feature. That may take one more exchange."""
    design = setup.chosen_design
    if not setup.options.ridge:
        return design, None
    if _all_features_occur(design) and not may_need_counts(setup.options, design):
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


def _check_kinds_of_columns(
    options: FitOptions, description: Description, writing: Mapping[str, SiteWriting]
) -> None:
    for column in options.feature_columns:
        if description.levels.get(column) and description.has_numbers(column):
            raise _mixed_kinds(writing, column)
    for column in options.reference.keys() - {*options.by, *options.bins}:
        if not description.levels.get(column):
            raise InputError(
                f"In --reference, '{column}' is a number, and has no levels. "
                "List it in --categorical."
            )


def _joins_levels(names: Mapping[str, str]) -> bool:
    """Tell whether a column's agreed names do more than drop the `.0` of a float."""
    return any(name != spellings.plain(level) for level, name in names.items())


def _require_transitions(description: Description) -> None:
    if description.transitions:
        return
    why = "every episode is censored and has one row"
    if description.dropped_episodes:
        why = "every usable episode has a missing value"
    raise InputError(f"There are no transitions: {why}. Check --episode and --ends.")


def _mixed_kinds(by_site: Mapping[str, SiteWriting], column: str) -> InputError:
    numbers_at = [f"site '{name}'" for name, site in by_site.items() if column in site.numeric]
    text_at = [f"site '{name}'" for name, site in by_site.items() if site.levels.get(column)]
    return mixed_kinds(column, min(numbers_at, default="one site"), min(text_at, default="another"))
