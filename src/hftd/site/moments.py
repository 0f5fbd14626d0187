"""The queries that follow the description: which features occur, and the sums A, b and C."""

from dataclasses import dataclass, replace

import numpy as np

from hftd.design.terms import UNKNOWN
from hftd.protocol.fields import Count, CountByFeature, NonNegative, Numbers
from hftd.protocol.parts import Part, Tally
from hftd.protocol.query import Content
from hftd.site import bounds
from hftd.site.episode_sets import SetSums, group_members, start_features
from hftd.site.mean_return import Returns
from hftd.site.period_returns import observed_returns
from hftd.site.problem import TDProblem
from hftd.site.rows import Rows
from hftd.site.setup import BlockMatrix, PerFeature, PerOwnFeature
from hftd.site.site import SumOverRows
from hftd.site.small_cells import account
from hftd.site.systems import system_of


@dataclass(frozen=True)
class Occurring(SumOverRows[CountByFeature]):
    """Asks how many rows have each of the design's possible features."""

    def part(self, rows: Rows) -> Tally:
        slots = (slot[slot != UNKNOWN] for slot in rows.cells.positions())
        # Each slot's features come after those of the slot before.
        tallies = (np.unique(slot, return_counts=True) for slot in slots)
        positions, counts = zip(*tallies, strict=True)
        return Tally(np.concatenate(positions), np.concatenate(counts).astype(float))


@dataclass(frozen=True)
class TDSums(Part):
    """Σ pᵢAᵢ, Σ pᵢbᵢ, Σ pᵢCᵢ and its diagonal, Σ pᵢ E φ, Σ pᵢ, and the number of transitions."""

    A: BlockMatrix
    b: PerFeature
    C: BlockMatrix
    squares: PerFeature
    row_features: PerFeature
    weight: NonNegative
    transitions: Count

    @classmethod
    def of(cls, rows: Rows, problem: TDProblem) -> "TDSums":
        system = system_of(rows, problem)
        A, b, C, squares, row_features = (system.row_weight * sums for sums in system.sums())
        weight = rows.options.site_weight(system.transitions, system.episodes)
        return cls(A, b, C, squares, row_features, weight, system.transitions)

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
        if any(problem.episodes == "tuning" for problem in self.problems.values()):
            rows.require_enough_episodes(rows.is_set_aside, "--trace auto")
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
        weighted_transitions: Σ pᵢnᵢ, where site i has nᵢ transitions.
        groups: By column and level.
        censored_weight: The sum of the censored episodes' discounts at their ends.
        start_products: With a horizon, Σ φφᵀ over the first rows, unless that is too large.
        tuning: For choosing a ridge.
        withheld: By kind of small cell, at most so many episodes were changed.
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
    withheld: dict[str, Count]


@dataclass(frozen=True)
class Moments(SumOverRows[MomentSums]):
    """Asks for the sums of the logged policy's problem, and for those behind the mean returns.

    Mean returns need sums `by_step` only if some site has censored episodes.
    """

    problem: TDProblem
    with_holdout: bool
    with_tuning: bool
    by_step: bool

    def part(self, rows: Rows) -> MomentSums:
        log = rows.log
        problem = self.problem
        if self.with_tuning:
            rows.require_enough_episodes(rows.is_set_aside, "--ridge auto")
        steps = observed_returns(rows, self.by_step)
        groups = {
            column: {
                level: SetSums.of(rows, steps, members)
                for level, members in group_members(rows, column)
            }
            for column in log.groups
        }
        censored_at = log.elapsed[log.lasts[~log.complete]]
        has_horizon = rows.options.horizon is not None
        tuning = replace(problem, episodes="tuning")
        return MomentSums(
            td=TDSums.of(rows, problem),
            weighted_transitions=rows.weight * len(rows.transitions),
            everyone=SetSums.of(rows, steps, np.arange(log.episodes)),
            groups=groups,
            censored_weight=float(np.sum(rows.options.gamma**censored_at)),
            proposed_bounds=bounds.proposals(rows),
            start_products=system_of(rows, problem).start_products() if has_horizon else None,
            training=TrainingSums.of(rows, problem) if self.with_holdout else None,
            tuning=TDSums.of(rows, tuning) if self.with_tuning else None,
            withheld=_withheld(rows, steps),
        )

    def fault_in(self, part: MomentSums) -> str | None:
        if (self.with_holdout and not part.training) or (self.with_tuning and not part.tuning):
            return "it lacks the sums of a part of its episodes"
        return None


def _withheld(rows: Rows, steps: Returns) -> dict[str, int]:
    """Count the episodes that small cells have changed. The features must have been made."""
    cut_short = steps.cut_short(rows.smallest_cell) if rows.min_cell > 1 else 0
    return account.reported(rows.pooled_episodes | {"steps": cut_short}, rows.min_cell)


@dataclass(frozen=True)
class SiteCounts(Part):
    episodes: Count
    transitions: Count
    start_features: PerOwnFeature


@dataclass(frozen=True)
class Census(SumOverRows[SiteCounts]):
    """Asks for a site's own counts. It comes early, so that a site that drops out keeps its row."""

    content = Content.OWN_RESULTS

    def part(self, rows: Rows) -> SiteCounts:
        log = rows.recorded
        features = start_features(rows, np.arange(log.episodes))
        return SiteCounts(log.episodes, log.transitions, features)
