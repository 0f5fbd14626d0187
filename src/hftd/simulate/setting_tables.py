"""The small tables within `[training]`, and settings that have one value per agent."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from hftd.errors import InputError
from hftd.methods.records import Value
from hftd.methods.schedule import Delays, LocalSteps
from hftd.settings.table import Settings

Steps = Annotated[int, Field(ge=1, le=10**9)]
Delay = Annotated[int, Field(ge=0, le=10**6)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]


class StepRange(Settings):
    """Drawn anew each round, or else spread evenly over the agents and fixed."""

    low: Steps
    high: Steps
    drawn: bool = True


class DelayRange(Settings):
    """Drawn anew for each agent and round."""

    low: Delay
    high: Delay

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"'training.delay' has low {self.low} above high {self.high}.")
        return self


class PowerLaw(Settings):
    """The step of round t, counted from 0, is the first one times (1 + t/scale)^−power."""

    power: NotNegative = 1.0
    scale: Positive = 1.0

    def factor(self, round_index: Value) -> Value:
        return (1 + round_index / self.scale) ** -self.power


class ClockSettings(Settings):
    """The time of one local `step`, the `latency` of an exchange, and the bytes in unit time."""

    step: NotNegative | list[NotNegative] = 1.0
    latency: NotNegative | list[NotNegative] = 0.0
    bandwidth: Positive | list[Positive] | None = None


def per_agent(key: str, value: Any, agents: int) -> Any:
    """An array, from one number for all or a list. `key` names the setting within `[training]`."""
    if isinstance(value, list) and len(value) != agents:
        raise InputError(
            f"'training.{key}' has {len(value)} numbers, but there are {agents} agents."
        )
    return np.full(agents, value)


def local_steps(steps: int | list[int] | StepRange, agents: int) -> LocalSteps:
    if not isinstance(steps, StepRange):
        return LocalSteps.fixed(per_agent("local_steps", steps, agents))
    if steps.drawn:
        return LocalSteps(np.full(agents, steps.low), np.full(agents, steps.high))
    return LocalSteps.fixed(np.linspace(steps.low, steps.high, agents).round().astype(int))


def delays(delay: int | list[int] | DelayRange, agents: int) -> Delays | None:
    """Return the agents' delays, or None if nobody is ever late."""
    bounds = (delay.low, delay.high) if isinstance(delay, DelayRange) else (delay, delay)
    low, high = (per_agent("delay", bound, agents) for bound in bounds)
    return Delays(low, high) if high.any() else None
