"""What the sites of a study get in the end: the shared result, and the means to add their rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

from hftd.protocol.fields import Shape
from hftd.results import Result
from hftd.types import Floats

Matrix = Annotated[Floats, Shape(None, None)]


@dataclass(frozen=True)
class CandidateErrors:
    """What a site's row needs besides the candidate's model. Each root R stands for RRᵀ.

    Attributes:
        difference_root: Of the covariance of its model less the logged policy's.
        hidden_root: Of what that lacks, if propensities are estimated.
        rounding: A difference below this is none.
    """

    difference_root: Matrix | None
    hidden_root: Matrix
    rounding: float


@dataclass(frozen=True)
class ErrorTerms:
    """For the standard errors of a site that keeps its own results to itself.

    Attributes:
        sensitivities: In a narrow fit, A⁻ᵀ.
        candidates: In an evaluation, by name.
    """

    sensitivities: Matrix | None = None
    candidates: dict[str, CandidateErrors] = field(default_factory=dict)


@dataclass(frozen=True)
class Handout:
    """`result` has no site's own rows or model, and no warning that rests on them."""

    result: Result
    errors: ErrorTerms


TakeHandout = Callable[[Handout], None]
