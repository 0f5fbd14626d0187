"""What a site carries from round to round, so that the coordinator needs only totals.

A site cannot know whether its last reply arrived. So that round stays pending, until the next
query says in which round the site was last counted, and what d̄ was then. A reply that is lost
or rejected thus changes nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from hftd.methods import direct
from hftd.methods.algorithm import Algorithm
from hftd.protocol.fields import Count
from hftd.site.setup import PerCoordinate
from hftd.types import Floats


@dataclass(frozen=True)
class Acknowledgement:
    """What the coordinator knows of one site, from totals and from who was counted in them.

    Attributes:
        counted_round: The last round that counted the site, from 1 on; 0 if there was none.
        mean_direction: d̄ of that round, if the method's corrections track it.
        resets: How often all corrections have been set back to zero.
    """

    counted_round: Count
    mean_direction: PerCoordinate | None
    resets: Count


@dataclass(frozen=True)
class SiteMemory:
    """A site's state after `counted_round`, and its reply in `pending_round`.

    Attributes:
        expected_steps: Its likely number of local steps in a round.
        correction: ξᵢ.
        pending_direction: The dᵢ that it last sent.
    """

    expected_steps: float
    correction: PerCoordinate
    pending_direction: PerCoordinate
    steps_taken: Count = 0
    rounds_joined: Count = 0
    counted_round: Count = 0
    resets: Count = 0
    pending_round: Count = 0
    pending_steps: Count = 0

    @classmethod
    def blank(cls, expected_steps: float, size: int) -> "SiteMemory":
        return cls(float(expected_steps), np.zeros(size), np.zeros(size))

    def with_pending(self, round_number: int, direction: Floats, steps: int) -> "SiteMemory":
        return replace(
            self, pending_round=round_number, pending_direction=direction, pending_steps=steps
        )

    def caught_up(self, acknowledged: Acknowledgement, method: Algorithm) -> "SiteMemory | None":
        """The state that agrees with the coordinator's, or None if this memory cannot give it."""
        if acknowledged.counted_round == self.counted_round:
            memory = self
        elif acknowledged.counted_round == self.pending_round > 0:
            memory = self._with_pending_counted(acknowledged.mean_direction, method)
        else:
            return None
        if memory.resets == acknowledged.resets:
            return memory
        return replace(
            memory, correction=np.zeros(len(self.correction)), resets=acknowledged.resets
        )

    def _with_pending_counted(
        self, mean_direction: Floats | None, method: Algorithm
    ) -> "SiteMemory":
        correction = self.correction
        if mean_direction is not None:
            sent = self.pending_direction
            correction = direct.corrected(
                method, correction, self.pending_steps, sent, mean_direction
            )
        steps_taken = self.steps_taken + self.pending_steps
        rounds_joined = self.rounds_joined + 1
        return replace(
            self,
            expected_steps=steps_taken / rounds_joined,
            correction=correction,
            steps_taken=steps_taken,
            rounds_joined=rounds_joined,
            counted_round=self.pending_round,
        )
