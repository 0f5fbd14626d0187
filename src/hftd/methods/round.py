"""One round of any method. Every simulation and every fit goes through `play_round`.

The engine compiles it, and a fit runs it as it stands. They differ only in the cohort: in where
the agents and their vectors are.
"""

from typing import Protocol


class Cohort(Protocol):
    """The agents who take part in one round, and their server."""

    def exchange(self, step_size: float, probing: bool) -> None:
        """Let each agent step from θ, and add up pᵢdᵢ, pᵢnᵢ and pᵢ.

        A probe is one uncorrected step on the agent's next sample, which it does not use up.
        """

    def average(self) -> float:
        """Turn those sums into d̄ and n̄, over the agents that replied. Returns n̄."""

    def correct(self) -> None:
        """Bring d̄ into the agents' corrections."""

    def move_server(self, step_size: float, mean_divisor: float) -> None:
        """Move θ along d̄."""


def play_round(cohort: Cohort, step_size: float, corrects: bool, probes: bool) -> None:
    """`corrects` and `probes` are those of the method's `Algorithm`."""
    probing = probes
    while True:
        cohort.exchange(step_size, probing)
        mean_divisor = cohort.average()
        if corrects:
            cohort.correct()
        if not probing:
            break
        probing = False
    cohort.move_server(step_size, mean_divisor)
