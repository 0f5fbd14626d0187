"""The configuration of a simulation, from a TOML file or a mapping, with overrides."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, InstanceOf

from hftd.environments.catalogue import EnvironmentSettings, environment_settings
from hftd.errors import InputError
from hftd.methods.catalogue import algorithm_named
from hftd.methods.schedule import LocalSteps, Schedule
from hftd.settings import FROM_ZERO, Option, Seed, Settings, Version, plain, read_toml
from hftd.types import Json, PathLike

ConfigSource = PathLike | Mapping[str, Any] | None
Steps = Annotated[int, Field(ge=1, le=10**9)]


class StepRange(Settings):
    """Drawn anew each round, or else spread evenly over the agents and fixed."""

    low: Steps
    high: Steps
    drawn: bool = True


class Training(Settings):
    """The `[training]` table."""

    method: Annotated[str, Option("The method to train with.", "the name of a method")] = "hftd"
    sampling: Annotated[
        Literal["iid", "markov"],
        Option("Fresh draws, or one trajectory per agent that carries on across rounds."),
    ] = "iid"
    rounds: Annotated[int, Field(ge=0, le=10**12), Option("How many rounds.", FROM_ZERO)] = 1000
    step_size: Annotated[
        Annotated[float, Field(gt=0)] | Literal["auto"],
        Option("A constant α, or one that is chosen and falls.", "a positive number or 'auto'"),
    ] = 0.05
    local_steps: Annotated[
        Steps | list[Steps] | StepRange,
        Option(
            "Each agent's steps in a round. A range is drawn from anew each round, or with "
            "drawn = false is spread evenly over the agents.",
            "a whole number of at least 1, a list with one per agent, "
            "or a range like { low = 5, high = 55 }",
        ),
    ] = 10
    participation: Annotated[
        float,
        Field(gt=0, le=1),
        Option("The share of the agents in each round.", "a share above 0, at most 1"),
    ] = 1.0
    average: Annotated[bool, Option("Return the mean of the last 80% of the rounds.")] = False
    trace: Annotated[
        float,
        Field(ge=0, le=1),
        Option("Eligibility traces, for Markov sampling.", "the λ of TD(λ), from 0 to 1"),
    ] = 0.0
    projection: Annotated[
        float | None,
        Field(gt=0),
        Option("The server keeps θ within this length.", "the radius of a ball, above 0"),
    ] = None

    def schedule(self, agents: int) -> Schedule:
        """With an automatic step, the step is NaN until it is tuned."""
        return Schedule(
            method=algorithm_named(self.method),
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
        method = algorithm_named(self.method)
        if isinstance(steps := self.local_steps, StepRange) and steps.low > steps.high:
            raise InputError(f"'training.local_steps' has low {steps.low} above high {steps.high}.")
        if self.trace > 0 and self.sampling != "markov":
            raise InputError("'training.trace' follows a trajectory: set sampling to 'markov'.")
        if self.trace > 0 and method.solves:
            raise InputError(
                f"{self.method} has no traces. Set 'training.trace' to 0, or use a TD method."
            )


class Config(Settings):
    """A whole configuration."""

    version: Version = 1
    seed: Annotated[Seed, Option("Decides the samples.", FROM_ZERO)] = 0
    repeats: Annotated[
        int,
        Field(ge=1, le=10**7),
        Option("Independent runs on the same environments.", "a whole number from 1 to 10,000,000"),
    ] = 1
    environment: InstanceOf[EnvironmentSettings]
    training: Training
    sweep: Annotated[
        dict[str, Annotated[list[Any], Field(min_length=1)]] | None,
        Option("The grid of `hftd sweep`.", "a table from keys to lists of values"),
    ] = None


def config_values(source: ConfigSource, overrides: Mapping[str, Any] | None = None) -> Json:
    """The settings as given, not yet checked, with paths made absolute."""
    if source is None or isinstance(source, Mapping):
        values = plain(source or {})
        folder = Path.cwd()
    else:
        values = read_toml(source)
        folder = Path(source).resolve().parent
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
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat
