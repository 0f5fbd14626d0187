"""Everything that an engine or an analysis needs to know about how a run proceeds."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hftd.methods.algorithm import Algorithm
from hftd.methods.auto_step import StepSizes
from hftd.types import Floats, Ints

AVERAGED_SHARE = 0.8


@dataclass(frozen=True)
class LocalSteps:
    """Each round, agent i draws Kᵢ uniformly from `low[i]` to `high[i]`, both included."""

    low: Ints
    high: Ints

    @classmethod
    def fixed(cls, steps: Ints) -> "LocalSteps":
        return cls(steps, steps)

    @property
    def mean(self) -> Floats:
        return (self.low + self.high) / 2

    @property
    def drawn(self) -> bool:
        return bool((self.low != self.high).any())

    def support(self, agent: int) -> Ints:
        return np.arange(self.low[agent], self.high[agent] + 1)


@dataclass(frozen=True)
class Schedule:
    """The step is `step_size` for `hold` rounds, and then falls as 1/t.

    `sampling` is "iid", "markov", or "shuffled": passes over a log in a new order each time.
    """

    method: Algorithm
    sampling: str
    rounds: int
    step_size: float
    local_steps: LocalSteps
    hold: float = math.inf
    participation: float = 1.0
    average: bool = False
    trace: float = 0.0
    radius: float = math.inf

    @property
    def participants(self) -> int:
        return max(1, math.floor(self.participation * len(self.local_steps.low) + 0.5))

    @property
    def average_from(self) -> int:
        """Models after more than this many rounds are averaged."""
        averaged = math.ceil(AVERAGED_SHARE * self.rounds) if self.average else 0
        return self.rounds - averaged

    @property
    def steps_per_round(self) -> Floats:
        """The transitions that each agent draws in a round, on average."""
        steps = self.local_steps.mean
        return steps * self.participants / len(steps)

    @property
    def step_sizes(self) -> StepSizes:
        return StepSizes(self.step_size, self.hold)

    def bytes_sent(self, features: int) -> int:
        """By all agents and to them, in the whole run, at 8 for a number."""
        agents = len(self.local_steps.low)
        return 8 * self.method.numbers_sent(features, self.rounds, agents, self.participants)

    def centralised(self) -> "Schedule":
        """One learner that takes as many steps as all agents together."""
        total = np.array([max(1, round(self.steps_per_round.sum()))])
        return replace(self, local_steps=LocalSteps.fixed(total), participation=1.0)

    def with_step_sizes(self, step_sizes: StepSizes) -> "Schedule":
        return replace(self, step_size=step_sizes.first, hold=step_sizes.hold)


def recorded_rounds(rounds: int, points: int = 200) -> Ints:
    """The rounds of a curve: all of a short run, else evenly spread on both kinds of axis."""
    if rounds <= points:
        return np.arange(rounds + 1)
    even = np.linspace(0, rounds, points // 2 + 1)
    early = np.geomspace(1, rounds, points // 4)
    return np.unique(np.round(np.concatenate([even, early])).astype(np.int64))
