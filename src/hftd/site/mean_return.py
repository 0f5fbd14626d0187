"""What happened: the mean return of a set of episodes, from sums by step and without features.

Among the episodes observed at step t, let r̄ₜ be the mean discounted reward and hₜ the share that
terminates. With Sₜ = Π (1 − hᵤ) over u < t, the mean return is Σ Sₜr̄ₜ: the plain mean of the
returns, or with censoring their product-limit estimate. For periods, a step is a stretch of time,
and an episode that is censored within it is observed for a share of it.
"""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from hftd import limits
from hftd.logs.periods import SAME_TIME
from hftd.protocol.fields import Shape
from hftd.protocol.parts import Ragged, sum_of
from hftd.site.derivatives import REWARDS, Derivatives, by_episode, shares_reaching
from hftd.site.rows import Rows
from hftd.types import Bools, Floats, Ints

NEGLIGIBLE_DISCOUNT = 1e-12
# Of the discounted weight, no more than this may lie beyond the last step with data.
LARGEST_SHARE_UNSEEN = 0.01

# After all have terminated, less than this share of them is what rounding leaves of weights.
NEWCOMERS = 1e-6

# By step, how the mean return changes with each of the first three sums of `StepSums`.
StepDerivatives = Annotated[Floats, Shape(3, None)]


@dataclass(frozen=True)
class StepSums(Ragged):
    """Sums by step: episodes observed, those that terminate, their rewards and final discounts.

    Steps are the last axis, so the formulas also serve several sets side by side.
    """

    table: Annotated[Floats, Shape(4, None)]

    @property
    def steps(self) -> int:
        return int(self.table.shape[1])

    @property
    def unbroken_steps(self) -> int:
        """The steps until nobody is at risk. With late entry, others may enter after that."""
        return int(np.argmax(np.append(self._is_broken(), True)))

    @property
    def share_unseen(self) -> float:
        """The share of the discounted weight that lies beyond the last step with data."""
        return float(self.shares_unseen(np.array(self.steps)))

    def shares_unseen(self, steps: Ints) -> Floats:
        """Return that share, if the data end after so many steps."""
        step = np.arange(self.table.shape[-1])
        _, hazard, _, discount = self._means()
        is_broken = (self._is_broken() & (step < steps[..., None])).any(axis=-1) | (steps == 0)
        last_discount = (discount * (step == steps[..., None] - 1)).sum(axis=-1)
        return np.where(is_broken, 1.0, np.prod(1 - hazard, axis=-1) * last_discount)

    def _is_broken(self) -> Bools:
        observed, terminating = self.table[:2]
        # Then the survival would stay 0, however long those live who come later.
        have_ended = (terminating >= observed)[..., :-1]
        are_new = have_ended & (observed[..., 1:] > NEWCOMERS * observed[..., :-1])
        is_broken: Bools = observed <= 0
        is_broken[..., 1:] |= are_new
        return is_broken

    @property
    def mean_return(self) -> float | None:
        if self.share_unseen > LARGEST_SHARE_UNSEEN:
            return None
        return float(self.cumulative_means()[-1])

    def cumulative_means(self) -> Floats:
        """Return the mean return up to the end of each step."""
        _, hazard, reward, _ = self._means()
        return np.cumsum(shares_reaching(hazard) * reward, axis=-1)

    def of_counts(self, counts: Floats) -> "StepSums":
        """Return the sums in which the reward is 1 for each of these events, by step."""
        table = self.table.copy()
        table[REWARDS] = counts[: self.steps]
        return StepSums(table)

    def derivatives(self) -> Floats:
        """An episode's influence on the mean return is these times its own sums."""
        observed, hazard, reward, _ = self._means()
        reaching = shares_reaching(hazard)
        parts = reaching * reward
        directly = np.stack([-parts, 0 * parts, reaching]) / observed
        return np.asarray(directly + sums_after(parts) * self._per_later_reward())

    def derivatives_up_to(self, last_steps: Ints) -> Derivatives:
        """Return them for the mean return up to each of these steps."""
        means = self.cumulative_means()
        omitted = means[-1] - means[np.minimum(last_steps, self.steps - 1)]
        return Derivatives(self.derivatives(), -self._per_later_reward(), omitted, last_steps)

    def _per_later_reward(self) -> Floats:
        """An episode that terminates takes its share of all that comes later with it."""
        observed, hazard, _, _ = self._means()
        going_on = observed * (1 - hazard)
        share = np.divide(1.0, going_on, out=np.zeros(hazard.shape), where=hazard < 1)
        return np.stack([share * hazard, -share, 0 * share])

    def _means(self) -> tuple[Floats, Floats, Floats, Floats]:
        observed = np.where(self.table[0] > 0, self.table[0], 1.0)
        hazard, reward, discount = self.table[1:] / observed
        return observed, np.clip(hazard, 0, 1), reward, discount


def sums_after(values: Floats | Ints) -> Floats:
    """Return the sum of the values after each."""
    sums = np.zeros(values.shape)
    sums[..., :-1] = np.cumsum(values[..., :0:-1], axis=-1)[..., ::-1]
    return sums


@dataclass(frozen=True)
class SiteSteps:
    """The `StepSums` of each of some sites, in a `table` by row, site and step.

    Attributes:
        steps: Each site's number. Its table is 0 after those.
    """

    table: Floats
    steps: Ints

    def __add__(self, other: "SiteSteps") -> "SiteSteps":
        shorter, longer = sorted([self.table, other.table], key=lambda table: table.shape[-1])
        table = longer.copy()
        table[..., : shorter.shape[-1]] += shorter
        return SiteSteps(table, np.maximum(self.steps, other.steps))

    @property
    def mean_returns(self) -> list[float | None]:
        sums = StepSums(self.table)
        if not self.table.size:
            return [None] * len(self.steps)
        is_seen = sums.shares_unseen(self.steps) <= LARGEST_SHARE_UNSEEN
        means = zip(sums.cumulative_means()[:, -1].tolist(), is_seen, strict=True)
        return [mean if is_known else None for mean, is_known in means]

    def derivatives(self) -> Floats:
        """Return them by row, site and step."""
        is_counted = np.arange(self.table.shape[-1]) < self.steps[:, None]
        return np.asarray(StepSums(self.table).derivatives() * is_counted)


@dataclass(frozen=True)
class Endings(Ragged):
    """How many episodes end at each step, with a row for each cause."""

    table: Annotated[Floats, Shape(None, None)]


class Returns(ABC):
    """A site's episodes' parts in a mean return."""

    @abstractmethod
    def sums(self, members: Ints) -> StepSums:
        """Sum these episodes, up to the last step at which any is observed."""

    @abstractmethod
    def last_steps(self) -> Ints:
        """Return the last step in which each episode counts, or -1 if there is none."""

    def influences(self, members: Ints, derivatives: Floats) -> Floats:
        """How each of these episodes moves a mean return to which their `sums` were added."""
        return self.influences_over_time(members, Derivatives.of_all_steps(derivatives))[:, 0]

    @abstractmethod
    def influences_over_time(self, members: Ints, derivatives: Derivatives) -> Floats:
        """Return those with a column for each of the derivatives' last steps."""

    def sums_by_site(self, site: Ints, sites: int) -> SiteSteps:
        """Return the `sums` of each site, given each episode's. This serves for one site."""
        assert sites == 1
        sums = self.sums(np.arange(len(site)))
        return SiteSteps(sums.table[:, None], np.array([sums.steps]))

    def influences_by_site(self, site: Ints, derivatives: Floats) -> Floats:
        """Return how each episode moves its own site's mean return, likewise."""
        return self.influences(np.arange(len(site)), derivatives[:, 0])

    def first_steps(self) -> Ints:
        """Return the first step in which each episode counts."""
        return np.zeros(len(self.last_steps()), np.int64)


class EpisodeSteps(Returns):
    """Each of a site's episodes' own sums by step.

    Where nothing is censored, the sums need not be `by_step`: a whole episode is then one step.
    Other `rewards` may stand in for the log's.
    """

    def __init__(self, rows: Rows, by_step: bool, rewards: Floats | None = None) -> None:
        log = rows.log
        rewards = log.reward if rewards is None else rewards
        if by_step:
            step, amounts = _amounts_by_step(rows, rewards)
            self._row_of_entry: Ints = np.flatnonzero(step < _steps_that_matter(rows, step))
            self._step = step[self._row_of_entry]
            self._amounts = [amount[self._row_of_entry] for amount in amounts]
            self._lengths = np.bincount(log.episode[self._row_of_entry], minlength=log.episodes)
        else:
            discounted = rows.options.gamma**log.elapsed * rewards
            returns = np.bincount(log.episode, discounted, log.episodes).astype(float)
            ones = np.ones(log.episodes)
            self._row_of_entry = log.lasts
            self._step = np.zeros(log.episodes, np.int64)
            self._amounts = [ones, ones, returns, 0 * ones]
            self._lengths = np.ones(log.episodes, np.int64)
        self._present = self._amounts[0]
        self._firsts = np.cumsum(self._lengths) - self._lengths

    def weighted(self, weights: Floats) -> "EpisodeSteps":
        """Return the steps with a weight for each row. A whole episode has that of its last."""
        weighted = copy.copy(self)
        weighted._amounts = [amount * weights[self._row_of_entry] for amount in self._amounts]
        weighted._present = self._present * (weights[self._row_of_entry] > 0)
        return weighted

    def normalised_by(self, weights: Floats) -> "EpisodeSteps":
        """Return them so weighted, where the rewards have had their weights already."""
        normalised = self.weighted(weights)
        normalised._amounts[2] = self._amounts[2]
        return normalised

    def correcting(self, guesses: Floats) -> "EpisodeSteps":
        """Add a step before the first, in which each episode gets a guess at its whole return.

        The rewards only correct that guess, so nothing is left unseen after the last step.
        """
        observed, terminates, rewards, _ = self._amounts
        longer = copy.copy(self)
        longer._amounts = [
            np.insert(observed, self._firsts, 1.0),
            np.insert(terminates, self._firsts, 0.0),
            np.insert(rewards, self._firsts, guesses),
            np.zeros(len(observed) + len(guesses)),
        ]
        longer._present = np.insert(self._present, self._firsts, 1.0)
        longer._step = np.insert(self._step + 1, self._firsts, 0)
        longer._lengths = self._lengths + 1
        longer._firsts = self._firsts + np.arange(len(guesses))
        return longer

    def sums(self, members: Ints) -> StepSums:
        entries = members_entries(members, self._firsts, self._lengths)
        step = self._step[entries]
        table = np.array([np.bincount(step, amount[entries], 1) for amount in self._amounts], float)
        observed = np.bincount(step, self._present[entries], 1).astype(float)
        return StepSums(table[:, : steps_observed(observed)])

    def sums_by_site(self, site: Ints, sites: int) -> SiteSteps:
        step = np.arange(self._step.max(initial=0) + 1)
        places = np.repeat(site, self._lengths).astype(np.int64) * len(step) + self._step
        amounts = (*self._amounts, self._present)
        sums = np.array([np.bincount(places, each, sites * len(step)) for each in amounts], float)
        *table, observed = sums.reshape(len(amounts), sites, len(step))
        steps = np.where(observed >= SAME_TIME, step + 1, 0).max(axis=1)
        return SiteSteps(np.array(table) * (step < steps[:, None]), steps)

    def influences_by_site(self, site: Ints, derivatives: Floats) -> Floats:
        episode = np.repeat(np.arange(len(site)), self._lengths)
        at_entries = derivatives[:, site[episode], self._step]
        moves = np.einsum("re,re->e", at_entries, np.array(self._amounts[: REWARDS + 1]))
        return np.bincount(episode, moves, len(site)).astype(float)

    def last_steps(self) -> Ints:
        lasts = np.full(len(self._lengths), -1)
        episode = np.repeat(np.arange(len(lasts)), self._lengths)
        np.maximum.at(lasts, episode[self._present > 0], self._step[self._present > 0])
        return lasts

    def influences_over_time(self, members: Ints, derivatives: Derivatives) -> Floats:
        entries = members_entries(members, self._firsts, self._lengths)
        step = self._step[entries]
        observed = np.bincount(step, self._present[entries], 1).astype(float)
        counted = derivatives.within(steps_observed(observed), len(observed))
        return sum_of(
            by_episode(amount[entries], step, self._lengths[members], partial(counted.at, row))
            for row, amount in enumerate(self._amounts[: REWARDS + 1])
        )


def members_entries(members: Ints, firsts: Ints, lengths: Ints) -> Ints:
    """Return where these episodes' entries are. Those of each follow each other from its first."""
    lengths = lengths[members]
    shifts = firsts[members] - (np.cumsum(lengths) - lengths)
    return np.asarray(np.arange(lengths.sum()) + np.repeat(shifts, lengths))


def steps_observed(observed: Floats) -> int:
    """Count the steps up to the last at which an episode, or a share of one, is observed."""
    return int(np.flatnonzero(observed >= SAME_TIME).max(initial=-1)) + 1


def _amounts_by_step(rows: Rows, rewards: Floats) -> tuple[Ints, list[Floats]]:
    """Each row's step, and its part in the four sums."""
    log = rows.log
    gamma = rows.options.gamma
    begins = log.elapsed
    ends = begins + (1.0 if log.duration is None else log.duration)
    terminates = np.zeros(log.rows)
    terminates[log.lasts] = log.complete
    is_transition = np.ones(log.rows)
    is_transition[log.lasts] = log.complete

    step = log.step
    observed = is_transition
    if grid := rows.setup.grid:
        step = grid.cell_from(begins)
        cell_ends = grid.end_of(step)
        # How an episode that terminates would have spent the rest of the cell is known too.
        known_until = np.where(terminates, cell_ends, ends)
        widths = np.maximum(cell_ends - grid.beginning_of(step), SAME_TIME * grid.width)
        observed = is_transition * (known_until - begins) / widths
        ends = cell_ends
    goes_on = ends < (rows.options.horizon or np.inf) * (1 - SAME_TIME)
    discounted = is_transition * gamma**begins * rewards
    return step, [observed, terminates, discounted, observed * goes_on * gamma**ends]


def _steps_that_matter(rows: Rows, step: Ints) -> int:
    if rows.options.duration:
        # Another site's episodes may take more steps for the same time.
        return limits.STEPS_OF_A_RETURN
    matters = rows.options.gamma**rows.log.elapsed > NEGLIGIBLE_DISCOUNT
    return min(limits.STEPS_OF_A_RETURN, int(step[matters].max(initial=0)) + 1)
