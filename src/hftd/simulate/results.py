"""The result of a run. Errors are squared distances from the target θ*."""

from pydantic import Field

from hftd.results import Array, Result
from hftd.types import Json


class Curve(Result):
    """The parameter error along a run. A long run is thinned to at most 200 points.

    Attributes:
        round: The rounds at which the error was taken.
        error: Its mean over the repeats.
        error_se: The standard error of that mean, if there are two or more repeats.

    Examples:
        >>> hftd.run(overrides={"training.rounds": 3}).curve.round
        [0, 1, 2, 3]
    """

    round: list[int]
    error: list[float]
    error_se: list[float] | None = None


class RunResult(Result):
    """What `run` returns. The target and the errors are None if the target is too costly.

    Attributes:
        theta: Each repeat's final model, shape (repeats, features); the tail average if asked for.
        target: θ*, the TD solution of the mixture of the environments.
        error: The parameter error ‖θ − θ*‖², as the mean over the repeats.
        value_error: The mean squared difference from the target's values, likewise.
        errors: Each repeat's parameter error.
        value_errors: Each repeat's value error.
        curve: The parameter error by round.
        updates: The TD updates made, by all agents in all repeats.
        seconds: The time of the training loop, without start-up and compilation.
        bytes_sent: What one repeat sends, both ways, at 8 bytes for a number.
        step_size: The first step size, or None for a method that takes no steps.
        agents: The number of agents.
        start_value: The mean model's value of the start states, where the task has them.
        target_start_value: The target's value of the start states.
        value_map: Images of the learned and the target values, for a task on a plane.
        warnings: What may make these figures mislead.
        config: The configuration, with its defaults filled in.

    Examples:
        >>> result = hftd.run({"repeats": 5})
        >>> result.theta.shape
        (5, 16)
        >>> result.error < result.curve.error[0]
        True
    """

    theta: Array
    target: Array | None = None
    error: float | None = None
    value_error: float | None = None
    errors: Array | None = None
    value_errors: Array | None = None
    curve: Curve
    updates: int
    seconds: float
    bytes_sent: int
    step_size: float | None
    agents: int
    start_value: float | None = None
    target_start_value: float | None = None
    value_map: Json | None = Field(default=None, repr=False)
    warnings: list[str]
    config: Json
