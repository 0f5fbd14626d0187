"""What a method is to the code that runs it: a small record of pure functions.

`rules` gives the equations into which they go. The engine compiles these functions, so they must
keep to what Numba supports.
"""

from collections.abc import Callable
from dataclasses import dataclass

# nᵢ, from this round's steps, all of the agent's steps so far, and the rounds that it has joined.
Divisor = Callable[[int, int, int], float]


def one(steps: int, total_steps: int, rounds_joined: int) -> float:
    """The divisor of plain averaging."""
    return 1.0


def full_gain(steps: int) -> float:
    return 1.0


@dataclass(frozen=True)
class Correction:
    """How an agent counters the drift towards its own solution: ξᵢ += gain · (d̄ − dᵢ).

    Attributes:
        gain: A function of the agent's steps in the round.
        probes: Whether ξᵢ is made anew each round, from an extra exchange on one sample.
        anchored: Whether local steps on a finite log are anchored (see `anchoring`).
    """

    gain: Callable[[int], float] = full_gain
    probes: bool = False
    anchored: bool = False


@dataclass(frozen=True)
class Algorithm:
    """A method. Only this package may tell methods apart by `name`.

    Attributes:
        divisor: What an agent divides its update by.
        correction: None if the agents' drift is left alone.
        server_rate: A factor on the server's move.
        solves: Whether the server solves the agents' sums A and b, in place of rounds.
        alone: Whether each agent keeps its own model, and exchanges nothing.
        centralised: Whether one learner takes all the steps, in the mixture environment.
    """

    name: str
    divisor: Divisor = one
    correction: Correction | None = None
    server_rate: float = 1.0
    solves: bool = False
    alone: bool = False
    centralised: bool = False

    @property
    def federated(self) -> bool:
        """Whether agents send anything to a server."""
        return not (self.alone or self.centralised)

    @property
    def corrects(self) -> bool:
        return self.correction is not None

    @property
    def probes(self) -> bool:
        return self.correction is not None and self.correction.probes

    @property
    def anchored(self) -> bool:
        return self.correction is not None and self.correction.anchored

    @property
    def gain(self) -> Callable[[int], float]:
        return self.correction.gain if self.correction else full_gain

    def numbers_sent(self, features: int, rounds: int, agents: int, participants: int) -> int:
        """How many numbers all agents send and receive, with `participants` in each round."""
        if not self.federated:
            return 0
        if self.solves:
            return agents * (features**2 + 2 * features)
        exchanges = 2 if self.probes else 1
        step_counts = 0 if self.divisor is one else 1
        return participants * rounds * (2 * features * exchanges + step_counts)
