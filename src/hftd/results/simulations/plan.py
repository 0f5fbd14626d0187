"""`Plan`: the settings that reach an error in the fewest rounds."""

import json
import shlex

from hftd.display.blocks import Block, figures, shown, vector
from hftd.display.summary import Summarised
from hftd.results.simulations.settings import setting
from hftd.types import Json


class Plan(Summarised):
    """What `plan` returns. If it is not feasible, the settings are None.

    Attributes:
        wanted_error: The parameter error that was asked for.
        feasible: Whether any settings within the maximums reach it.
        reason: What stands in the way, if none do.
        step_size: The constant step size to use.
        local_steps: The local steps to use, as `training.local_steps` takes them.
        rounds: The rounds needed.
        bytes_sent: What those rounds send, both ways.
        predicted_error: The expected error with these settings.
        prediction_exact: Whether that expectation is exact, or approximate.
        overrides: The settings as dotted keys, for `run` with the same configuration.

    Examples:
        >>> config = {"environment": {"kind": "garnet", "agents": 2, "features": 3}}
        >>> hftd.plan(config, error=1e-9, max_local_steps=2, max_rounds=100).feasible
        False
    """

    wanted_error: float
    feasible: bool
    reason: str | None = None
    step_size: float | None = None
    local_steps: int | list[int] | dict[str, int] | None = None
    rounds: int | None = None
    bytes_sent: int | None = None
    predicted_error: float | None = None
    prediction_exact: bool | None = None
    overrides: Json | None = None

    def _blocks(self) -> list[Block]:
        if not self.feasible:
            return [f"No plan reaches an error of {shown(self.wanted_error)}. {self.reason}"]
        settings = (
            f"{key}={json.dumps(value, separators=(',', '='))}"
            for key, value in (self.overrides or {}).items()
        )
        steps = self.local_steps
        kind = "exact" if self.prediction_exact else "approximate"
        return [
            figures(
                f"Plan for an error of {shown(self.wanted_error)}",
                ("step size", self.step_size),
                ("local steps", vector(steps) if isinstance(steps, list) else setting(steps)),
                ("rounds", self.rounds),
                ("bytes sent", self.bytes_sent),
                (f"expected error ({kind})", self.predicted_error),
            ),
            "Run it with: " + " ".join(f"--set {shlex.quote(text)}" for text in settings),
        ]
