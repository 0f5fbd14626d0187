"""The result of a reproduction."""

from pydantic import Field

from hftd.results import Result
from hftd.types import Json


class Verdict(Result):
    """One claim of the paper, put to the test.

    Attributes:
        claim: The claim, in a sentence.
        holds: Whether it holds in each of its experiments, by over two standard errors.
        evidence: What was measured, in a sentence for each of those.

    Examples:
        >>> hftd.reproduce(repeats=2).verdicts[0].claim
        'The error falls at a linear rate to a floor.'
    """

    claim: str
    holds: bool
    evidence: list[str]


class Reproduction(Result):
    """What `reproduce` returns.

    Attributes:
        verdicts: The paper's six claims, in its order.
        figures: The curves of each figure's panels, against θ* and against the true values. A
            figure that the paper does not have is marked as `ours`.
        speed_up: Ours: the final error, measured and predicted, by method and number of agents.
        tasks: Each task's κ² and what had to vary for it, λ, discretisation error and value map.
        warnings: What may make these figures mislead.
        config: The seed and the number of repeats.

    Examples:
        >>> hftd.reproduce(repeats=2).figures[0]["name"]
        'gridworld-iid'
    """

    verdicts: list[Verdict]
    figures: list[Json] = Field(repr=False)
    speed_up: list[Json]
    tasks: list[Json] = Field(repr=False)
    warnings: list[str]
    config: Json
