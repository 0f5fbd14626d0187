"""The first exchange: how much data there is, and what its columns are like."""

import itertools
import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Annotated

import numpy as np
from pydantic import NonNegativeInt

from hftd import limits
from hftd.design.building import Spread, numeric_products
from hftd.errors import InputError
from hftd.logs.columns import Labels
from hftd.logs.periods import Grid, end_times, state_changes
from hftd.logs.reading_options import DEFAULT_TIME_UNIT
from hftd.logs.site_log import SiteLog
from hftd.options.fit import FitOptions
from hftd.protocol.fields import Count, Exact, Names, NonNegative, Numbers, Shape
from hftd.protocol.parts import Part, added
from hftd.protocol.query import Content
from hftd.site.period_returns import censoring_times
from hftd.site.policies.actions import written_actions
from hftd.site.rows import Rows
from hftd.site.site import Site, SumOverRows
from hftd.site.vocabulary import WritingSums
from hftd.storage.files import digest
from hftd.types import Floats

POWERS_OF_TWO = 2.0 ** np.arange(-32, 64)
# One for a closing row on a cell's edge, and one for the step that a check puts before the first.
SPARE_STEPS = 2
CHECKSUM_HEX_DIGITS = 15
MOST_NAMED_TIMES = 100_000


@dataclass(frozen=True)
class ExtentSums(Part):
    """A maximum is no sum, so each site counts itself under the power of two above its longest."""

    longest: Annotated[Floats, Shape(len(POWERS_OF_TWO))]

    @classmethod
    def of(cls, log: SiteLog) -> "ExtentSums":
        lengths = end_times(log) if log.periods else log.lasts + 1.0 - log.starts
        power = np.searchsorted(POWERS_OF_TWO[:-1], lengths.max(initial=0))
        return cls(np.eye(len(POWERS_OF_TWO))[power])

    def columns(self, grid: Grid | None, cuts: int, by_step: bool) -> int:
        """Return how many steps sums can have, if time has so many `cuts` besides the grid."""
        length = POWERS_OF_TWO[np.flatnonzero(self.longest).max(initial=0)]
        steps = (
            min(limits.STEPS_OF_A_RETURN, math.ceil(length / (grid.width if grid else 1.0)))
            if by_step
            else 0
        )
        return steps + cuts + len(grid.further if grid else ()) + SPARE_STEPS


@dataclass(frozen=True)
class NumberSums(Part):
    """Σ 1, Σ x and Σ x² over the values that are not missing, and the sites that have fractions."""

    count: Count = 0
    total: Exact = Fraction(0)
    squares: Exact = Fraction(0)
    fractional: Count = 0

    @classmethod
    def of(cls, values: Floats) -> "NumberSums":
        is_missing = np.isnan(values)
        known = values[~is_missing] if is_missing.any() else values
        if not len(known):
            return cls()
        # Squares about the mean keep their digits far from zero.
        with np.errstate(over="ignore"):
            deviations = float(np.square(known - known.mean()).sum())
        if not math.isfinite(deviations):
            raise InputError(
                f"A feature reaches {np.abs(known).max():.3g}, too large to square. Rescale it."
            )
        fractional = int((known != np.floor(known)).any())
        if (known == known[0]).all():
            value = Fraction(float(known[0]))
            return cls(len(known), len(known) * value, len(known) * value**2, fractional)
        total = Fraction(float(known.sum()))
        # Beyond the digits of the deviations, the quotient would show the number of rows.
        unit = Fraction(math.ulp(deviations))
        squares = Fraction(deviations) + round(total**2 / len(known) / unit) * unit
        return cls(len(known), total, squares, fractional)

    @property
    def spread(self) -> Spread:
        """A deviation within rounding of the mean is none."""
        if not self.count:
            return Spread()
        mean = self.total / self.count
        deviation = math.sqrt(max(0.0, float(self.squares / self.count - mean**2)))
        return Spread(float(mean), deviation if deviation > 1e-14 * abs(mean) else 0.0)


@dataclass(frozen=True)
class TimeSums(Part):
    """What the rows' times are like.

    Attributes:
        follow_up: The length of all periods.
        states: The periods, without those that only go on with the features of the one before.
        ends: The times at which episodes of periods end.
        censored_at: Those at which some are censored or enter, as far as a site may name them.
        unlike_from_0: The rows whose written time is not that since their episode's start.
        unlike_from_1: Likewise, for a time that is written from 1 on.
    """

    follow_up: NonNegative
    states: Count
    ends: NumberSums
    censored_at: Numbers
    unlike_from_0: Count
    unlike_from_1: Count

    @classmethod
    def of(cls, rows: Rows) -> "TimeSums":
        log = rows.recorded
        unlike = [0, 0]
        if log.written_time is not None:
            alike = (np.isclose(log.written_time, log.elapsed + origin) for origin in (0, 1))
            unlike = [int((~is_alike).sum()) for is_alike in alike]
        if not log.periods:
            return cls(0.0, 0, NumberSums(), frozenset(), *unlike)
        assert log.duration is not None
        ends = NumberSums.of(end_times(rows.followed))
        states = len(log.reward[state_changes(log)])
        named = censoring_times(rows.followed, rows.rule.min_cell)
        censored_at = frozenset(named.tolist() if len(named) <= MOST_NAMED_TIMES else ())
        return cls(float(log.duration.sum()), states, ends, censored_at, *unlike)

    @property
    def origin(self) -> float | None:
        """What the time column holds at every episode's start, if it holds elapsed time."""
        if not self.unlike_from_0:
            return 0.0
        return None if self.unlike_from_1 else 1.0


@dataclass(frozen=True)
class ObservationSums(Part):
    """How time was observed. The fields of a `LeftOut` come first.

    Attributes:
        dated: The sites whose times are dates.
        undated: Those whose periods have numbers for times.
        later_events: For a history, the events after their episodes' starts.
        amounts: For a history, the events' rewards up to the horizon.
        paid_at_ends: For a history, the episodes that get a reward as they terminate.
    """

    later_rows: Count
    later_episodes: Count
    never_at_risk: Count
    dated: Count
    undated: Count
    later_events: Count = 0
    amounts: NumberSums = NumberSums()
    paid_at_ends: Count = 0

    @classmethod
    def of(cls, rows: Rows) -> "ObservationSums":
        log = rows.recorded
        dated = log.writing.dated
        sums = cls(**vars(log.left_out), dated=int(dated), undated=int(log.periods and not dated))
        if not rows.options.history:
            return sums
        later_events = int((log.stops[log.events] > 0).sum())
        amounts = NumberSums.of(rows.followed.reward[rows.followed.events])
        paid_at_ends = int(np.count_nonzero(log.reward[log.lasts[log.complete]]))
        return replace(sums, later_events=later_events, amounts=amounts, paid_at_ends=paid_at_ends)


@dataclass(frozen=True)
class Description(Part):
    """Counts, and sums by column.

    Attributes:
        transitions: As they are recorded: a period counts once, however it is cut later.
        empty_sites: Those without transitions.
        levels: The names that occur in each categorical column. A study finds names otherwise.
        writing: What else the sites' cells show.
        numbers: The sums of each numeric column, over the rows that begin a state.
        products: The sums of each interaction's numeric product, by its position.
        actions: In an evaluation, those that the logs and the candidates name, by role.
        checksum: Changes with any value that the fit uses, if it was asked for.
        extents: In a study, how long the episodes are.
    """

    episodes: Count
    transitions: Count
    censored_episodes: Count
    dropped_episodes: Count
    imputed_numbers: Count
    times: TimeSums
    observation: ObservationSums
    empty_sites: Names
    levels: dict[str, Names]
    writing: WritingSums
    numbers: dict[str, NumberSums]
    products: dict[str, NumberSums]
    actions: dict[str, Names]
    checksum: NonNegativeInt
    extents: ExtentSums | None

    def needs_sums_by_step(self, options: FitOptions) -> bool:
        """Tell whether censoring makes a mean return no plain mean, or its curve is wanted."""
        return self.censored_episodes > 0 or options.has_curve

    def has_later_steps(self, options: FitOptions) -> bool:
        """Tell whether any episode has more than one step, once its periods are cut."""
        return options.has_periods or self.has_several_rows

    def time_unit(self, options: FitOptions) -> str | None:
        """Return the unit of the log's times, if it is known."""
        return options.time_unit or (DEFAULT_TIME_UNIT if self.observation.dated else None)

    @property
    def has_several_rows(self) -> bool:
        """Whether any episode has more than one transition."""
        return self.transitions > self.episodes

    @property
    def written_levels(self) -> dict[str, Names]:
        """The levels of features and groups, before the sites have agreed on their names."""
        return dict(added(self.levels, self.writing.group_levels))

    def has_numbers(self, column: str) -> bool:
        return self.numbers.get(column, NumberSums()).count > 0


@dataclass(frozen=True)
class Describe(SumOverRows[Description]):
    """The checksum costs a pass over all columns, and only checkpoints need it.

    Only a study needs the extents. It has the sums of a numeric column only once that is known to
    vary in enough episodes.
    """

    content = Content.COUNTS

    with_checksum: bool = False

    def finished(self, total: Description, site: Site) -> list[Description]:
        has_rows_elsewhere = len(site.batches) > 1 and total.transitions
        return [replace(total, empty_sites=frozenset()) if has_rows_elsewhere else total]

    def part(self, rows: Rows) -> Description:
        log = rows.recorded
        in_study = rows.rules is not None
        unsummed = rows.setup.agreed_coarsening.unsummed if in_study else []
        columns = log.columns | {name: np.zeros(log.rows) for name in unsummed}
        levels = {}
        numbers = {}
        gaps = 0
        changes = state_changes(log)
        for name, values in columns.items():
            if not isinstance(values, Labels):
                numbers[name] = NumberSums.of(values[changes])
                gaps += int(np.isnan(values).sum())
            elif not in_study:
                levels[name] = frozenset(values.levels)
        products = numeric_products(columns, rows.options)
        products = [product[changes] if len(product) > 1 else product for product in products]
        checksum = digest(*log.content())[:CHECKSUM_HEX_DIGITS] if self.with_checksum else "0"
        return Description(
            episodes=log.episodes,
            transitions=log.transitions,
            censored_episodes=int((~rows.followed.complete).sum()),
            dropped_episodes=log.dropped_episodes,
            imputed_numbers=gaps,
            times=TimeSums.of(rows),
            observation=ObservationSums.of(rows),
            empty_sites=frozenset(
                itertools.compress(rows.site_names, log.transitions_by_site == 0)
            ),
            levels=levels,
            writing=WritingSums.of(rows),
            numbers=numbers,
            products={str(index): NumberSums.of(product) for index, product in enumerate(products)},
            actions={} if in_study else written_actions(log),
            checksum=int(checksum, 16),
            extents=ExtentSums.of(rows.followed) if in_study else None,
        )
