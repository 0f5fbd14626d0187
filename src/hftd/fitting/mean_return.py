"""What happened: the mean return of a set of episodes, from sums by step and without features.

Among the episodes observed at step t, let r̄ₜ be the mean discounted reward and hₜ the share that
terminates. With Sₜ = Π (1 − hᵤ) over u < t, the mean return is Σ Sₜr̄ₜ: the plain mean of the
returns, or with censoring their product-limit estimate. For periods, a step is a cell of the
grid, and an episode that is censored within it is observed for a share of it.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import sparse

from hftd.fitting.site import Site
from hftd.logs.periods import SAME_TIME
from hftd.protocol.fields import Shape
from hftd.td.traces import discounted_sums
from hftd.types import Floats, Ints

MOST_STEPS = 10_000
NEGLIGIBLE_DISCOUNT = 1e-12
# Of the discounted weight, no more than this may lie beyond the last step with data.
LARGEST_SHARE_UNSEEN = 0.01

# By step, how the mean return changes with each of the first three sums of `StepSums`.
Sensitivities = Annotated[Floats, Shape(3, None)]


@dataclass(frozen=True)
class StepSums:
    """By step: the episodes observed, those that terminate, their rewards and final discounts."""

    table: Annotated[Floats, Shape(4, None)]

    def __add__(self, other: "StepSums") -> "StepSums":
        table = np.zeros((4, max(self.steps, other.steps)))
        table[:, : self.steps] += self.table
        table[:, : other.steps] += other.table
        return StepSums(table)

    @property
    def steps(self) -> int:
        return int(self.table.shape[1])

    @property
    def mean_return(self) -> float | None:
        """None if too much may follow the last step with data."""
        if not self.steps:
            return None
        _, hazard, reward, discount = self._means()
        surviving = np.cumprod(1 - hazard)
        if surviving[-1] * discount[-1] > LARGEST_SHARE_UNSEEN:
            return None
        return float(reward[0] + surviving[:-1] @ reward[1:])

    def sensitivities(self) -> Floats:
        """An episode's influence on the mean return is these times its own sums."""
        observed, hazard, reward, _ = self._means()
        reaching = np.cumprod(np.append(1.0, 1 - hazard))[:-1]
        afterwards = np.append(discounted_sums(reward, 1 - hazard), 0.0)[1:]
        changes = np.stack([afterwards * hazard - reward, -afterwards, np.ones(self.steps)])
        return np.asarray(changes * reaching / observed)

    def _means(self) -> tuple[Floats, Floats, Floats, Floats]:
        observed = np.maximum(self.table[0], SAME_TIME)
        hazard, reward, discount = self.table[1:] / observed
        return observed, np.clip(hazard, 0, 1), reward, discount


class EpisodeSteps:
    """Each of a site's episodes' own sums by step.

    Where nothing is censored, the sums need not be `by_step`: a whole episode is then one step.
    """

    def __init__(self, site: Site, by_step: bool) -> None:
        log = site.log
        step, amounts = _amounts_by_step(site) if by_step else _amounts_as_one_step(site)
        counted = step < _steps_that_matter(site, step)
        ends = np.cumsum(np.bincount(log.episode[counted], minlength=log.episodes))
        layout = (step[counted], np.append(0, ends))
        shape = (log.episodes, int(step[counted].max(initial=0)) + 1)
        self._tables = [sparse.csr_array((own[counted], *layout), shape) for own in amounts]

    def sums(self, members: Ints, fewest: int = 1) -> StepSums:
        """Of these episodes, up to the last step at which the `fewest` are observed."""
        table = np.stack([own[members].sum(axis=0) for own in self._tables])
        enough = table[0] >= (fewest - SAME_TIME if fewest > 1 else SAME_TIME)
        return StepSums(table[:, : int(enough.sum())])

    def influences(self, members: Ints, sensitivities: Floats, fewest: int = 1) -> Floats:
        """How each of these episodes moves a mean return to which their `sums` were added."""
        steps = min(self.sums(members, fewest).steps, sensitivities.shape[1])
        weights = np.zeros((len(sensitivities), self._tables[0].shape[1]))
        weights[:, :steps] = sensitivities[:, :steps]
        parts = [own[members] @ row for own, row in zip(self._tables, weights, strict=False)]
        return np.asarray(np.sum(parts, axis=0))


def _amounts_as_one_step(site: Site) -> tuple[Ints, list[Floats]]:
    log = site.log
    last = np.zeros(log.rows)
    last[log.lasts] = 1.0
    rewards = site.options.gamma**log.elapsed * log.reward
    return np.zeros(log.rows, np.int64), [last, last, rewards, np.zeros(log.rows)]


def _amounts_by_step(site: Site) -> tuple[Ints, list[Floats]]:
    """Each row's step, and its part in the four sums."""
    log = site.log
    gamma = site.options.gamma
    begins = log.elapsed
    ends = begins + (1.0 if log.duration is None else log.duration)
    terminates = np.zeros(log.rows)
    terminates[log.lasts] = log.complete
    is_transition = np.ones(log.rows)
    is_transition[log.lasts] = log.complete

    step = log.step
    observed = is_transition
    if grid := site.setup.grid:
        step = grid.cell_from(begins)
        cell_ends = grid.end_of(step)
        # How an episode that terminates would have spent the rest of the cell is known too.
        known_until = np.where(terminates, cell_ends, ends)
        widths = np.maximum(cell_ends - step * grid.width, SAME_TIME * grid.width)
        observed = is_transition * (known_until - begins) / widths
        ends = cell_ends
    goes_on = ends < (site.options.horizon or np.inf) * (1 - SAME_TIME)
    rewards = is_transition * gamma**begins * log.reward
    return step, [observed, terminates, rewards, observed * goes_on * gamma**ends]


def _steps_that_matter(site: Site, step: Ints) -> int:
    if site.options.duration:
        # Another site's episodes may take more steps for the same time.
        return MOST_STEPS
    matters = site.options.gamma**site.log.elapsed > NEGLIGIBLE_DISCOUNT
    return min(MOST_STEPS, int(step[matters].max(initial=0)) + 1)
