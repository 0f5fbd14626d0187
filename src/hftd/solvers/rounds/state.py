"""The coordinator's state between rounds."""

from dataclasses import dataclass, field

from hftd.types import Floats, Ints


@dataclass
class TrainingState:
    """All that the coordinator carries from round to round. Vectors are in `basis`.

    Attributes:
        basis: Training runs on the features times this.
        theta: The model.
        best: The model of `best_round`, to which a back-off returns.
        earlier: The model at the last look at whether training has settled.
        mean_steps: K̄.
        longest_row: A bound on ‖φ‖², or 0 if the step needs none.
        effective_step: The αK̄ that the automatic step aims at.
        counted_rounds: Per site, the last round that counted it.
        mean_directions: Per site, d̄ of that round.
        gaps: The relative distance from the pooled solution, before training and after each round.
        next_look: The round of the next look at whether training has settled.
        resets: How often the sites' corrections have been set back to zero.
    """

    basis: Floats
    theta: Floats
    best: Floats
    earlier: Floats
    mean_steps: float
    longest_row: float
    effective_step: float
    counted_rounds: Ints
    mean_directions: Floats
    gaps: list[float] = field(default_factory=lambda: [1.0])
    best_round: int = 0
    next_look: int = 10
    back_offs: int = 0
    resets: int = 0
    bytes_sent: int = 0
    exchanges: int = 0
    converged: bool = False

    @property
    def rounds(self) -> int:
        return len(self.gaps) - 1
