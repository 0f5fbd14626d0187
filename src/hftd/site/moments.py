"""The queries that follow the description: which features occur, and the sums A, b and C."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from hftd.design.terms import UNKNOWN
from hftd.protocol.fields import Count, CountByFeature, NonNegative, Numbers
from hftd.protocol.parts import Part, Scattered, Tally
from hftd.protocol.query import Content
from hftd.site import bounds
from hftd.site.curves import endings
from hftd.site.episode_sets import ALL_EPISODES, SetSums, group_label, group_members, start_features
from hftd.site.period_returns import observed_returns
from hftd.site.problem import TDProblem
from hftd.site.rows import Rows
from hftd.site.setup import BlockMatrix, PerFeature, PerOwnFeature
from hftd.site.site import SumBySite, SumOverRows
from hftd.site.statistics import MEAN_RETURN, Statistic
from hftd.site.step_sums import sums_by_set
from hftd.site.systems import system_of
from hftd.td.features import dense_rows
from hftd.types import Ints


@dataclass(frozen=True)
class Occurring(SumOverRows[CountByFeature]):
    """Asks how many rows have each of the design's possible features."""

    content = Content.COUNTS

    def part(self, rows: Rows) -> Tally:
        slots = (entry.codes for entry in rows.design.entries(rows.log.columns, rows.log.rows))
        # Each slot's features come after those of the slot before.
        tallies = (_counted(slot[slot != UNKNOWN]) for slot in slots)
        positions, counts = zip(*tallies, strict=True)
        return Tally(np.concatenate(positions), np.concatenate(counts).astype(float))


def _counted(positions: Ints) -> tuple[Ints, Ints]:
    """Return those that occur, and how often. In a short range, that needs no sorting."""
    if not len(positions) or np.ptp(positions) > len(positions):
        return np.unique(positions, return_counts=True)
    counts = np.bincount(positions - positions.min())
    occurring = np.flatnonzero(counts)
    return occurring + positions.min(), counts[occurring]


@dataclass(frozen=True)
class TDSums(Part):
    """Σ pᵢAᵢ, Σ pᵢbᵢ, Σ pᵢCᵢ and its diagonal, Σ pᵢ E φ, Σ pᵢ, and the number of transitions."""

    A: BlockMatrix
    b: PerFeature
    C: BlockMatrix | None
    squares: PerFeature
    row_features: PerFeature
    weight: NonNegative
    transitions: Count

    @classmethod
    def of(cls, rows: Rows, problem: TDProblem) -> "TDSums":
        system = system_of(rows, problem)
        A, b, C, squares, row_features = (system.row_weight * sums for sums in system.sums())
        if (shown := rows.shown_features(problem)) is not None:
            in_block = sparse.diags_array(shown[rows.setup.in_block].astype(float))
            A, C = (in_block @ matrix @ in_block for matrix in (A, C))
            b, squares, row_features = (shown * vector for vector in (b, squares, row_features))
        return cls(A, b, C, squares, row_features, system.weight, system.transitions)

    @property
    def mean_squares(self) -> PerFeature:
        return self.squares / self.weight

    @property
    def mean_row(self) -> PerFeature:
        return self.row_features / self.weight


@dataclass(frozen=True)
class Systems(SumOverRows[dict[str, TDSums]]):
    """Asks for the sums of some more of the logged policy's problems, by name."""

    problems: dict[str, TDProblem]

    def part(self, rows: Rows) -> dict[str, TDSums]:
        return {name: TDSums.of(rows, problem) for name, problem in self.problems.items()}

    def fault_in(self, part: dict[str, TDSums]) -> str | None:
        return None if part.keys() == self.problems.keys() else "it lacks the sums of a problem"


@dataclass(frozen=True)
class TrainingSums(Part):
    """The sums of the episodes that are not held out. Only terminated episodes have returns."""

    td: TDSums
    returns: float
    rows_with_returns: Count

    @classmethod
    def of(cls, rows: Rows, problem: TDProblem) -> "TrainingSums":
        returns = rows.returns[~rows.is_held_out & ~np.isnan(rows.returns)]
        sums = TDSums.of(rows, replace(problem, episodes="training"))
        return cls(sums, float(returns.sum()), len(returns))


@dataclass(frozen=True)
class MomentSums(Part):
    """All that the model and the mean returns come from.

    Attributes:
        weighted_transitions: Σ pᵢnᵢ, where site i has nᵢ transitions, if it was asked for.
        groups: By column and level.
        censored_weight: The sum of the censored episodes' discounts at their ends.
        start_products: With a clock, Σ φφᵀ over the first rows, unless that is too large.
        tuning: For choosing a ridge.
    """

    td: TDSums
    weighted_transitions: NonNegative
    everyone: SetSums
    groups: dict[str, dict[str, SetSums]]
    censored_weight: NonNegative
    proposed_bounds: Numbers
    start_products: BlockMatrix | None
    training: TrainingSums | None
    tuning: TDSums | None


@dataclass(frozen=True)
class Moments(SumOverRows[MomentSums]):
    """Asks for the sums of the logged policy's problem, and for those behind the mean returns.

    Mean returns need sums `by_step` only if some site has censored episodes. The sums are
    `with_sizes` if sites are weighted, or take local steps, by their sizes.
    """

    problem: TDProblem
    with_holdout: bool
    with_tuning: bool
    by_step: bool
    with_sizes: bool

    @property
    def shows_size(self) -> bool:
        return self.with_sizes

    def part(self, rows: Rows) -> MomentSums:
        log = rows.log
        problem = self.problem
        returns = observed_returns(rows, self.by_step)
        by_set = sums_by_set(rows, Statistic(MEAN_RETURN), returns, self.by_step)
        last_steps = returns.last_steps() if rows.options.has_curve else None

        def set_sums(label: str, members: Ints) -> SetSums:
            ended = endings(rows, last_steps, members) if last_steps is not None else None
            return SetSums(len(members), start_features(rows, members), by_set[label], ended)

        groups = {
            column: {
                level: set_sums(group_label(column, level), members)
                for level, members in group_members(rows, column)
            }
            for column in log.groups
        }
        censored_at = log.elapsed[log.lasts[~rows.followed.complete]]
        has_clock = rows.design.clock is not None
        tuning = replace(problem, episodes="tuning")
        return MomentSums(
            td=TDSums.of(rows, problem),
            weighted_transitions=self.with_sizes * rows.weight * rows.site_size.transitions["all"],
            everyone=set_sums(ALL_EPISODES, np.arange(log.episodes)),
            groups=groups,
            censored_weight=float(np.sum(rows.options.gamma**censored_at)),
            proposed_bounds=bounds.proposals(rows),
            start_products=system_of(rows, problem).start_products() if has_clock else None,
            training=TrainingSums.of(rows, problem) if self.with_holdout else None,
            tuning=TDSums.of(rows, tuning) if self.with_tuning else None,
        )

    def fault_in(self, part: MomentSums) -> str | None:
        if (self.with_holdout and not part.training) or (self.with_tuning and not part.tuning):
            return "it lacks the sums of a part of its episodes"
        return None


@dataclass(frozen=True)
class SiteCounts(Part):
    episodes: Count
    transitions: Count
    start_features: PerOwnFeature


@dataclass(frozen=True)
class Census(SumBySite[SiteCounts]):
    """Asks for a site's own counts."""

    content = Content.OWN_RESULTS

    def parts(self, rows: Rows) -> list[SiteCounts]:
        log = rows.recorded
        starts = rows.by_site(np.ones(log.episodes)) @ rows.start_phi
        features = map(Scattered.of, dense_rows(starts))
        sizes = (log.episodes_by_site.tolist(), log.transitions_by_site.tolist())
        return list(map(SiteCounts, *sizes, features))
