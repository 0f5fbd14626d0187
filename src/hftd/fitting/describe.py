"""The first exchange: how much data there is, and what its columns are like."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from pydantic import NonNegativeInt

from hftd import limits
from hftd.design.building import Spread, build_design, numeric_products
from hftd.errors import InputError
from hftd.fitting.agreement import SiteWriting, Vocabulary, WritingSums, joins_levels
from hftd.fitting.extents import ExtentSums
from hftd.fitting.off_policy.actions import Actions, written_actions
from hftd.fitting.options import FitOptions
from hftd.fitting.setup import Setup
from hftd.fitting.site import Site
from hftd.fitting.timing import TimeSums, clock_for, grid_for
from hftd.logs.columns import Labels, mixed_kinds
from hftd.logs.spellings import level_names
from hftd.protocol.fields import Count, Exact, Names
from hftd.protocol.parts import Part, added
from hftd.protocol.query import Query
from hftd.protocol.sites import Sites
from hftd.storage.files import digest
from hftd.types import Floats

CHECKSUM_HEX_DIGITS = 15


@dataclass(frozen=True)
class NumberSums(Part):
    """Σ 1, Σ x and Σ x² over the values that are not missing."""

    count: Count = 0
    total: Exact = Fraction(0)
    squares: Exact = Fraction(0)

    @classmethod
    def of(cls, values: Floats) -> "NumberSums":
        known = values[~np.isnan(values)]
        if not len(known):
            return cls()
        # Squares about the mean keep their digits far from zero.
        with np.errstate(over="ignore"):
            deviations = float(np.square(known - known.mean()).sum())
        if not math.isfinite(deviations):
            raise InputError(
                f"A feature reaches {np.abs(known).max():.3g}, too large to square. Rescale it."
            )
        total = Fraction(float(known.sum()))
        return cls(len(known), total, Fraction(deviations) + total**2 / len(known))

    @property
    def spread(self) -> Spread:
        """A deviation within rounding of the mean is none."""
        if not self.count:
            return Spread()
        mean = self.total / self.count
        deviation = math.sqrt(max(0.0, float(self.squares / self.count - mean**2)))
        return Spread(float(mean), deviation if deviation > 1e-14 * abs(mean) else 0.0)


@dataclass(frozen=True)
class Description(Part):
    """Counts, and sums by column.

    Attributes:
        transitions: As they are recorded: a period counts once, however it is cut later.
        empty_sites: Those without transitions.
        levels: The names that occur in each categorical column.
        writing: What else the sites' cells show.
        numbers: The sums of each numeric column.
        products: The sums of each interaction's numeric product, by its position.
        actions: In an evaluation, those that the logs and the candidates name, by role.
        checksum: Changes with any value that the fit uses, if it was asked for.
        extents: Likewise.
    """

    episodes: Count
    transitions: Count
    censored_episodes: Count
    dropped_episodes: Count
    imputed_numbers: Count
    times: TimeSums
    empty_sites: Names
    levels: dict[str, Names]
    writing: WritingSums
    numbers: dict[str, NumberSums]
    products: dict[str, NumberSums]
    actions: dict[str, Names]
    checksum: NonNegativeInt
    extents: ExtentSums | None

    @property
    def needs_sums_by_step(self) -> bool:
        """Without censoring, a mean return is a plain mean."""
        return self.censored_episodes > 0

    @property
    def written_levels(self) -> dict[str, Names]:
        """Of features and of groups, before the sites have agreed on their names."""
        return dict(added(self.levels, self.writing.group_levels))

    def has_numbers(self, column: str) -> bool:
        return self.numbers.get(column, NumberSums()).count > 0


@dataclass(frozen=True)
class Describe(Query[Description]):
    """The checksum costs a pass over all columns, and only checkpoints need it.

    Only masks need the extents.
    """

    with_checksum: bool = False
    with_extents: bool = False

    def answer(self, site: Site) -> Description:
        log = site.recorded
        levels = {}
        numbers = {}
        for name, values in log.columns.items():
            if isinstance(values, Labels):
                levels[name] = frozenset(values.levels)
            else:
                numbers[name] = NumberSums.of(values)
        products = numeric_products(log.columns, site.options)
        checksum = digest(*log.content())[:CHECKSUM_HEX_DIGITS] if self.with_checksum else "0"
        return Description(
            episodes=log.episodes,
            transitions=log.transitions,
            censored_episodes=int((~log.complete).sum()),
            dropped_episodes=log.dropped_episodes,
            imputed_numbers=sum(log.rows - sums.count for sums in numbers.values()),
            times=TimeSums.of(log),
            empty_sites=frozenset() if log.transitions else frozenset([site.name]),
            levels=levels,
            writing=WritingSums.of(site),
            numbers=numbers,
            products={str(index): NumberSums.of(own) for index, own in enumerate(products)},
            actions=written_actions(log),
            checksum=int(checksum, 16),
            extents=ExtentSums.of(site) if self.with_extents else None,
        )


def describe(
    sites: Sites, options: FitOptions, with_checksum: bool
) -> tuple[Description, dict[str, SiteWriting], Setup]:
    """The sites that answer become the members."""
    sites.gather()
    sites.announce(Setup(options))
    total, writing = sites.total_and_each(Describe(with_checksum, sites.secure), Vocabulary())
    sites.members = total.counted
    description = total.sum
    _require_transitions(description)
    for column in options.feature_columns:
        if description.levels.get(column) and description.has_numbers(column):
            raise _mixed_kinds(writing, column)
    for column in options.reference.keys() - {*options.by, *options.bins}:
        if not description.levels.get(column):
            raise InputError(
                f"In --reference, '{column}' is a number, and has no levels. "
                "List it in --categorical."
            )
    spreads = {column: sums.spread for column, sums in description.numbers.items()}
    positions = map(str, range(len(options.interactions)))
    products = [description.products.get(position, NumberSums()).spread for position in positions]
    grid = grid_for(options, description.times, description.episodes)
    clock = clock_for(options, description.times, grid)
    names = level_names(description.written_levels, description.writing.kept_apart)

    def agreed(column: str, written: Iterable[str]) -> set[str]:
        spelled = names.get(column, {})
        return {spelled.get(level, level) for level in written}

    levels = {column: agreed(column, own) for column, own in description.levels.items()}
    if with_checksum and any(map(joins_levels, names.values())):
        # A checkpoint from before such levels were joined may be one of another model.
        description = replace(description, checksum=description.checksum + 1)
    design = build_design(options, levels, spreads, products, clock)
    actions = None
    if options.policies:
        actions = Actions.of(options.policies, description.actions, description.writing.kept_apart)
    setup = Setup(options, design, grid=grid, level_names=names, actions=actions)
    if description.extents:
        written = description.writing.group_levels
        groups = {column: sorted(agreed(column, own)) for column, own in written.items()}
        for column, own in groups.items():
            limits.check_groups(column, len(own))
        extent = description.extents.extent(grid, description.needs_sums_by_step)
        setup = replace(setup, extent=extent, group_levels=groups)
    return description, writing, setup


def _require_transitions(description: Description) -> None:
    if description.transitions:
        return
    why = "every episode is censored and has one row"
    if description.dropped_episodes:
        why = "every usable episode has a missing value"
    raise InputError(f"There are no transitions: {why}. Check --episode and --ends.")


def _mixed_kinds(by_site: Mapping[str, SiteWriting], column: str) -> InputError:
    numbers_at = [f"site '{name}'" for name, own in by_site.items() if column in own.numeric]
    text_at = [f"site '{name}'" for name, own in by_site.items() if own.levels.get(column)]
    return mixed_kinds(column, min(numbers_at, default="one site"), min(text_at, default="another"))
