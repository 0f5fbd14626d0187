"""One round of any method. Simulations, and fits that train in rounds, go through `play_round`.

The engine compiles it, and a fit runs it as it stands. They differ only in the cohort: in where
the agents and their vectors are.
"""

from typing import Protocol


class Cohort(Protocol):
    """The agents who take part in one round, and their server."""

    def exchange(self, probing: bool) -> None:
        """Let each agent step from θ, and send its message.

        A probe is one plain step on the agent's next sample, which it does not use up.
        """

    def combine(self) -> bool:
        """Make one message of them all. Returns whether any was counted."""

    def move_server(self) -> None:
        """Apply the server's rule to that message."""

    def reply(self, probing: bool) -> None:
        """Let the agents receive it."""


def play_round(cohort: Cohort, probes: bool) -> None:
    """`probes` tells whether the method begins each round with a probe."""
    probing = probes
    while True:
        cohort.exchange(probing)
        if cohort.combine():
            if not probing:
                cohort.move_server()
            cohort.reply(probing)
        if not probing:
            break
        probing = False
