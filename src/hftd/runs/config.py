"""The configuration of a simulation, from a TOML file or a mapping, with overrides."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, InstanceOf

from hftd.core.errors import InputError
from hftd.core.settings import PathLike, Settings, plain, read_toml
from hftd.core.types import Json
from hftd.environments.catalogue import EnvironmentSettings, environment_settings
from hftd.methods.catalogue import method_named
from hftd.methods.schedule import LocalSteps, Schedule

ConfigSource = PathLike | Mapping[str, Any] | None
Steps = Annotated[int, Field(ge=1, le=10**9)]


class StepRange(Settings):
    """Drawn anew each round, or else spread evenly over the agents and fixed."""

    low: Steps
    high: Steps
    drawn: bool = True


class Training(Settings):
    method: str = Field(default="hftd", description="the name of a method")
    sampling: Literal["iid", "markov"] = Field(default="iid", description="'iid' or 'markov'")
    rounds: int = Field(default=1000, ge=0, le=10**12, description="a whole number, 0 or more")
    step_size: Annotated[float, Field(gt=0)] | Literal["auto"] = Field(
        0.05, description="a positive number or 'auto'"
    )
    local_steps: Steps | list[Steps] | StepRange = Field(
        10,
        description="a whole number of at least 1, a list with one per agent, "
        "or a range like { low = 5, high = 55 }",
    )
    participation: float = Field(default=1.0, gt=0, le=1, description="a share above 0, at most 1")
    average: bool = Field(default=False, description="true or false")
    trace: float = Field(default=0.0, ge=0, le=1, description="the λ of TD(λ), from 0 to 1")
    projection: float | None = Field(
        default=None, gt=0, description="the radius of a ball, above 0"
    )

    def schedule(self, agents: int) -> Schedule:
        """With an automatic step, the step is NaN until it is tuned."""
        return Schedule(
            method=method_named(self.method),
            sampling=self.sampling,
            rounds=self.rounds,
            step_size=math.nan if self.step_size == "auto" else self.step_size,
            local_steps=self._steps(agents),
            participation=self.participation,
            average=self.average,
            trace=self.trace,
            radius=self.projection or math.inf,
        )

    def _steps(self, agents: int) -> LocalSteps:
        steps = self.local_steps
        if isinstance(steps, StepRange):
            if steps.drawn:
                return LocalSteps(np.full(agents, steps.low), np.full(agents, steps.high))
            return LocalSteps.fixed(np.linspace(steps.low, steps.high, agents).round().astype(int))
        if isinstance(steps, list) and len(steps) != agents:
            raise InputError(
                f"'training.local_steps' has {len(steps)} numbers, but there are {agents} agents."
            )
        return LocalSteps.fixed(np.full(agents, steps))

    def check(self) -> None:
        method_named(self.method)
        if isinstance(steps := self.local_steps, StepRange) and steps.low > steps.high:
            raise InputError(f"'training.local_steps' has low {steps.low} above high {steps.high}.")
        if self.trace > 0 and self.sampling != "markov":
            raise InputError("'training.trace' follows a trajectory: set sampling to 'markov'.")
        if self.trace > 0 and self.method == "lstd":
            raise InputError("lstd has no traces. Set 'training.trace' to 0, or use a TD method.")


class Config(Settings):
    version: Literal[1] = Field(default=1, description="1; a later version needs a newer hftd")
    seed: int = Field(default=0, ge=0, description="a whole number, 0 or more")
    repeats: int = Field(
        default=1, ge=1, le=10**7, description="a whole number from 1 to 10,000,000"
    )
    environment: InstanceOf[EnvironmentSettings]
    training: Training
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] | None = Field(
        None, description="a table from keys to lists of values"
    )


def config_values(source: ConfigSource, overrides: Mapping[str, Any] | None = None) -> Json:
    """The settings as given, not yet checked, with paths made absolute."""
    if source is None or isinstance(source, Mapping):
        values, folder = plain(source or {}), Path.cwd()
    else:
        values, folder = read_toml(source), Path(source).resolve().parent
    _anchor_paths(values, folder)
    if isinstance(values.get("sweep"), dict):
        values["sweep"] = _flattened(values["sweep"])
        if isinstance(paths := values["sweep"].get("environment.path"), list):
            values["sweep"]["environment.path"] = [str(folder / str(path)) for path in paths]
    return overridden(values, overrides or {})


def overridden(values: Json, overrides: Mapping[str, Any]) -> Json:
    """A copy with dotted keys set, such as "training.rounds"."""
    values = plain(values)
    for dotted, value in plain(overrides).items():
        *tables, key = dotted.split(".")
        table = values
        for name in tables:
            if not isinstance(table.get(name), dict):
                table[name] = {}
            table = table[name]
        table[key] = value
    _anchor_paths(values, Path.cwd())
    return values


def checked_config(values: Json) -> Config:
    tables = {name: values.get(name, {}) for name in ("environment", "training")}
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise InputError(f"'{name}' must be a table of settings, like [{name}].")
    rest = {key: value for key, value in values.items() if key not in tables}
    for key in rest.keys() - Config.model_fields.keys():
        for name, kind in (("training", Training), ("environment", EnvironmentSettings)):
            if key in kind.model_fields:
                raise InputError(f"Unknown key '{key}'. Did you mean '{name}.{key}'?")
    training = Training.checked(tables["training"], "training.")
    training.check()
    seed = rest.get("seed", 0)
    inherited = {"seed": seed} if type(seed) is int and seed >= 0 else {}
    environment = environment_settings({**inherited, **tables["environment"]})
    return Config.checked(rest, environment=environment, training=training)


def _anchor_paths(values: Json, folder: Path) -> None:
    environment = values.get("environment")
    if not isinstance(environment, dict):
        return
    if environment.get("policy", "uniform") != "uniform":
        environment.setdefault("policy_folder", ".")
    for key in ("path", "policy_folder"):
        if isinstance(environment.get(key), str):
            environment[key] = str(folder / Path(environment[key]).expanduser())


def _flattened(table: Json, prefix: str = "") -> Json:
    flat: Json = {}
    for key, value in table.items():
        flat |= (
            _flattened(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {prefix + key: value}
        )
    return flat
