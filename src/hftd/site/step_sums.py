"""The sums behind mean returns as they leave a site, and the counts that a study takes first."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from hftd.protocol.fields import Count, Shape
from hftd.protocol.parts import Ragged
from hftd.protocol.query import Content, Refusal
from hftd.site.derivatives import REWARDS
from hftd.site.episode_sets import ALL_EPISODES, pooled_sets
from hftd.site.mean_return import EpisodeSteps, Returns, StepSums
from hftd.site.period_returns import observed_returns
from hftd.site.rows import Rows
from hftd.site.scores import ValueModel
from hftd.site.setup import Setup
from hftd.site.site import SumOverRows
from hftd.site.small_cells.guard import NOT_COUNTED
from hftd.site.small_cells.row_families import pays
from hftd.site.small_cells.rules import CellRule
from hftd.site.small_cells.steps import PRESENT, merged_rewards, stretches
from hftd.site.statistics import (
    DOUBLY_ROBUST,
    IMPORTANCE_SAMPLING,
    MEAN_RETURN,
    Statistic,
    returns_of,
)
from hftd.types import Floats, Ints

NO_STEPS = StepSums(np.zeros((4, 0)))
StepCounts = Annotated[Floats, Shape(None, None)]


def counted_as(statistic: Statistic, setup: Setup, by_step: bool) -> Statistic | None:
    """Return the statistic whose counts by step a study needs for this one's sums, if any."""
    if setup.coarsening is None:
        return None
    if statistic.policy is not None:
        return Statistic(IMPORTANCE_SAMPLING, statistic.policy)
    if statistic.kind == MEAN_RETURN:
        return statistic if by_step and setup.coarsening.has_amounts else None
    return Statistic(DOUBLY_ROBUST) if by_step else None


@dataclass(frozen=True)
class CountSteps(SumOverRows[dict[str, dict[str, StepCounts]]]):
    """Asks, for the first `steps`, how many episodes are observed, end, are present and will pay.

    The answer is by statistic, and then by set of episodes. `with_entries`, it also tells how many
    are yet to enter, and how many have.
    """

    content = Content.COUNTS

    statistics: list[Statistic]
    by_step: bool
    steps: Count
    with_entries: bool = False

    def part(self, rows: Rows) -> dict[str, dict[str, Floats]]:
        return {
            str(statistic): _counts(rows, statistic, self.by_step, self.steps)
            for statistic in self.statistics
        }

    def fault_in(self, part: dict[str, dict[str, Floats]]) -> str | None:
        lengths = {len(counts) for sets in part.values() for counts in sets.values()}
        return None if lengths <= {6 if self.with_entries else 4} else "it has other counts by step"


@dataclass(frozen=True)
class Outcomes(SumOverRows[dict[str, dict[str, StepSums]]]):
    """Asks for the sums behind some mean returns, by set of episodes and then by statistic."""

    models: list[ValueModel]
    statistics: list[Statistic]
    by_step: bool

    def part(self, rows: Rows) -> dict[str, dict[str, StepSums]]:
        models = {model.policy: model for model in self.models}
        sums: dict[str, dict[str, StepSums]] = {}
        for statistic in self.statistics:
            returns = returns_of(statistic.kind, rows, models[statistic.policy], self.by_step)
            for label, of_set in sums_by_set(rows, statistic, returns, self.by_step).items():
                sums.setdefault(label, {})[str(statistic)] = of_set
        return sums

    def fault_in(self, part: dict[str, dict[str, StepSums]]) -> str | None:
        wanted = set(map(str, self.statistics))
        is_complete = all(sums.keys() == wanted for sums in part.values())
        return None if is_complete else "it lacks the sums of a statistic"


class Merging(NamedTuple):
    """The counts by step that tell how a study merges rewards, by set.

    Attributes:
        totals: Those of all sites.
        present: Those that decide, from the row `PRESENT` on. Other sets show no rewards.
    """

    totals: dict[str, Floats]
    present: dict[str, Floats]

    def merged_up_to(self, steps: Ints, rule: CellRule) -> Ints:
        """Return the last step that each of these is merged with."""
        stretch = stretches(np.vstack(list(self.present.values())), rule)
        return np.searchsorted(stretch, stretch[np.minimum(steps, len(stretch) - 1)], "right") - 1


def merging_of(rows: Rows, statistic: Statistic, by_step: bool) -> Merging | None:
    """Return how this site merges the statistic's rewards by step, if it does."""
    counted = counted_as(statistic, rows.setup, by_step)
    if counted is None or rows.rule.min_cell == 1:
        return None
    if (totals := rows.setup.agreed_coarsening.steps.get(str(counted))) is None:
        raise Refusal(NOT_COUNTED)
    deciding = totals
    if not rows.rule.masked:
        deciding = _counts(rows, counted, by_step, totals[ALL_EPISODES].shape[1])
    is_few = {
        label: bool(rows.rule.is_few(counts[[PRESENT, -1], 0]).any())
        for label, counts in deciding.items()
    }
    return Merging(totals, {label: deciding[label][PRESENT:] for label in _shown_sets(is_few)})


def sums_by_set(
    rows: Rows, statistic: Statistic, returns: Returns, by_step: bool
) -> dict[str, StepSums]:
    """Return the sums of each set that spans the sites, by its label, as they may leave."""
    sets = pooled_sets(rows)
    sums = {label: returns.sums(members) for label, members in sets.items()}
    if (merging := merging_of(rows, statistic, by_step)) is None:
        return sums
    totals, present = merging
    steps = totals[ALL_EPISODES].shape[1]
    # A doubly robust estimate begins with a guess for every episode.
    first = int(statistic.kind == DOUBLY_ROBUST)
    tables = {label: np.array(sums[label].padded(first + steps)) for label in present}
    rewards = {label: table[REWARDS, first : first + steps] for label, table in tables.items()}
    for label, merged in merged_rewards(rewards, totals, present, rows.rule).items():
        tables[label][REWARDS, first : first + steps] = merged
    released = {label: StepSums(Ragged.unpadded(table)) for label, table in tables.items()}
    return dict.fromkeys(sets, NO_STEPS) | released


def _shown_sets(is_few: dict[str, bool]) -> list[str]:
    """Few may follow a candidate in a group. The whole less the other groups would be that one."""
    if is_few[ALL_EPISODES]:
        return []
    return [ALL_EPISODES] if any(is_few.values()) else list(is_few)


def _to_count(rows: Rows, statistic: Statistic, by_step: bool) -> Returns:
    if statistic.kind == MEAN_RETURN:
        return observed_returns(rows, by_step)
    steps = EpisodeSteps(rows, by_step)
    if statistic.policy is None:
        return steps
    return steps.weighted(rows.ratios.products(statistic.policy, rows.log))


def _counts(rows: Rows, statistic: Statistic, by_step: bool, steps: int) -> dict[str, Floats]:
    returns = _to_count(rows, statistic, by_step)
    lasts = np.minimum(returns.last_steps(), steps - 1)
    is_paying = pays(rows.log, rows.setup)
    if rows.setup.agreed_coarsening.pays_at_end and statistic.policy is not None:
        is_paying &= rows.ratios.products(statistic.policy, rows.log)[rows.log.lasts] > 0

    def up_to(last_steps: Ints) -> Ints:
        leaving = np.bincount(last_steps + 1, minlength=steps + 1)[1:]
        return np.cumsum(leaving[::-1])[::-1]

    counts = {}
    for label, members in pooled_sets(rows).items():
        weighted = returns.sums(members).padded(steps)[:REWARDS, :steps]
        present = [up_to(lasts[members])]
        if rows.options.origin is not None:
            to_enter = up_to(np.minimum(returns.first_steps()[members], steps) - 1)
            present += [to_enter, present[0] - to_enter]
        counts[label] = np.vstack([weighted, *present, up_to(lasts[members[is_paying[members]]])])
    return counts
