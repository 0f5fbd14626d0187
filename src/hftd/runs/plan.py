"""`plan`: the settings that reach a wanted error with the least communication."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hftd.analysis.constants import statistical_limit
from hftd.analysis.planning import search
from hftd.analysis.rounds import settling_point
from hftd.analysis.system import System, linear_system
from hftd.core.errors import InputError
from hftd.core.results import Result
from hftd.core.types import Json
from hftd.methods.catalogue import numbers_sent
from hftd.methods.schedule import LocalSteps, Schedule
from hftd.runs.config import ConfigSource, checked_config, config_values


class Plan(Result):
    """Pass `overrides` to `run` with the same configuration. If not `feasible`, see `reason`."""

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


def plan(
    config: ConfigSource = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    error: float,
    max_local_steps: int = 100,
    max_rounds: int = 1_000_000,
    margin: float = 0.2,
) -> Plan:
    """Aim at an expected error of (1 − margin) × `error`, with the configured method."""
    if not (0 < error < math.inf and max_local_steps >= 1 and max_rounds >= 1 and 0 <= margin < 1):
        raise InputError("The error and the maximums must be positive, and the margin from 0 to 1.")
    settings = checked_config(config_values(config, overrides))
    if settings.training.method in ("lstd", "local", "central"):
        raise InputError(f"{settings.training.method} has no rounds of communication to plan.")
    federation = settings.environment.federation()
    system = linear_system(federation, settings.training.sampling)
    configured, aim = settings.training.schedule(federation.agents), (1 - margin) * error
    best = search(system, configured, aim, max_local_steps, max_rounds)
    if not best.reached:
        reason = _obstacle(system, configured, aim, max_local_steps, max_rounds)
        closest = f" The lowest error found is {best.error:.3g}." if best.error < math.inf else ""
        return Plan(wanted_error=error, feasible=False, reason=reason + closest)
    found = best.schedule
    chosen: Json = {
        "step_size": found.step_size,
        "local_steps": _as_setting(found.local_steps),
        "rounds": found.rounds,
    }
    numbers = numbers_sent(found.method, federation.features.size, found.rounds)
    return Plan(
        wanted_error=error,
        feasible=True,
        **chosen,
        bytes_sent=8 * numbers * federation.agents,
        predicted_error=best.error,
        prediction_exact=best.exact,
        overrides={f"training.{key}": value for key, value in chosen.items()},
    )


def _as_setting(steps: LocalSteps) -> Any:
    if steps.drawn:
        return {"low": int(steps.low[0]), "high": int(steps.high[0])}
    return int(steps.low[0]) if len(set(steps.low)) == 1 else steps.low.tolist()


def _obstacle(system: System, schedule: Schedule, aim: float, steps: int, rounds: int) -> str:
    per_round = schedule.local_steps.mean * steps / schedule.local_steps.high.max()
    if (limit := statistical_limit(system, per_round * rounds)) > aim:
        return (
            f"No method can: with {rounds:,} rounds of up to {steps} local steps, the statistical "
            f"limit is {limit:.3g}. Allow more of either, or add agents."
        )
    miss = settling_point(system, replace(schedule, step_size=0.0)) - system.target
    if (bias := miss @ system.metric @ miss) > aim:
        return (
            f"With these unequal local steps, {schedule.method.name} settles at an error of "
            f"{bias:.3g} however small its step. Use hftd or hftd-cv."
        )
    return (
        f"A step small enough for this error needs more than {rounds:,} rounds. Allow more, or "
        "use hftd-cv with average = true."
    )
