"""The `[environment]` table: the settings of each kind, and the federation that they make."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from hftd.core import limits
from hftd.core.errors import InputError, suggestion
from hftd.core.federation import Federation
from hftd.core.settings import Settings
from hftd.core.types import Json
from hftd.environments import finite
from hftd.environments.garnet import garnet
from hftd.environments.gridworld import gridworld, random_winds

DEFAULT_AGENTS = 10


def _count(default: int | None, most: int) -> Any:
    return Field(default, ge=1, le=most, description=f"a whole number from 1 to {most:,}")


class EnvironmentSettings(Settings):
    """`agents` may be left out where a list or a file tells how many there are."""

    kind: str = Field(description="a name")
    gamma: float = Field(default=0.9, ge=0, le=1, description="a number from 0 to 1")
    agents: int | None = _count(None, limits.AGENTS)
    heterogeneity: float = Field(default=0.5, ge=0, le=1, description="a number from 0 to 1")
    weights: list[float] | None = Field(
        default=None, description="a list with one number per agent"
    )
    seed: int = Field(default=0, ge=0, description="a whole number, 0 or more")

    def federation(self) -> Federation:
        made = self._make()
        if self.agents not in (None, made.agents):
            raise InputError(
                f"'environment.agents' is {self.agents}, but the environment has {made.agents}."
            )
        return made if self.weights is None else made.reweighted(np.array(self.weights))

    def _make(self) -> Federation:
        raise NotImplementedError

    @property
    def _agents(self) -> int:
        return self.agents or len(self.weights or []) or DEFAULT_AGENTS


class Gridworld(EnvironmentSettings):
    winds: list[Annotated[list[float], Field(min_length=4, max_length=4)]] | None = Field(
        None, min_length=1, description="four probabilities per agent: right, left, up, down"
    )

    def _make(self) -> Federation:
        if self.winds:
            return gridworld(np.array(self.winds), self.gamma)
        return gridworld(random_winds(self._agents, self.heterogeneity, self.seed), self.gamma)


class Garnet(EnvironmentSettings):
    states: int = _count(30, limits.STATES)
    features: int = _count(8, limits.FEATURES)
    branching: int = _count(3, 1000)
    active_features: int | None = _count(None, 1000)

    def _make(self) -> Federation:
        sizes = (self._agents, self.states, self.features, self.branching)
        return garnet(*sizes, self.heterogeneity, self.gamma, self.seed, self.active_features)


class MountainCar(EnvironmentSettings):
    tiles: int = _count(10, 1000)
    tilings: int = _count(1, 256)
    steps: int = _count(10_000, limits.TRANSITIONS)

    def _make(self) -> Federation:
        from hftd.environments.gym_tasks import make_environments
        from hftd.environments.policies import push_along_velocity as policy
        from hftd.environments.rollouts import Tiling, recorded_federation

        options: list[Json] = [{}] * self._agents
        cars = make_environments("MountainCar-v0", options, ["gravity"], self.heterogeneity)
        tiling = Tiling(self.tiles, self.tilings, ("position", "velocity"))
        return recorded_federation(cars, policy, self.gamma, self.seed, self.steps, tiling)


class Gymnasium(EnvironmentSettings):
    id: str = Field(description="the name of a Gymnasium environment, such as 'FrozenLake-v1'")
    policy: str = Field(default="uniform", description="'uniform' or 'module:function'")
    policy_folder: str = Field(default=".", description="the folder that holds the policy's module")
    options: Json | list[Json] = Field(
        default={}, description="a table, or a list with one per agent"
    )
    vary: list[str] = Field(
        default=[], description="a list of the environment's numeric attributes"
    )
    exact: bool = Field(default=True, description="true or false")
    tiles: int | None = _count(None, 1000)
    tilings: int = _count(1, 256)
    steps: int = _count(10_000, limits.TRANSITIONS)

    def _make(self) -> Federation:
        from hftd.environments.gym_tasks import gymnasium_federation, make_environments
        from hftd.environments.policies import load_policy
        from hftd.environments.rollouts import Tiling

        listed = self.options if isinstance(self.options, list) else []
        options = listed or [dict(self.options or {})] * self._agents  # type: ignore[arg-type]
        environments = make_environments(self.id, options, self.vary, self.heterogeneity)
        policy, tiling = (
            load_policy(self.policy, self.policy_folder),
            Tiling(self.tiles, self.tilings),
        )
        made = gymnasium_federation(
            environments, policy, self.gamma, self.seed, self.steps, tiling, self.exact
        )
        if (made.transitions.discount == 1).all():
            finite.require_discounting(self.gamma)
        return made


class UserArrays(EnvironmentSettings):
    path: str = Field(description="the path of an .npz file")
    heterogeneity: float = Field(default=1.0, ge=0, le=1, description="a number from 0 to 1")

    def _make(self) -> Federation:
        return finite.load_arrays(Path(self.path), self.gamma, self.heterogeneity)


KINDS: dict[str, type[EnvironmentSettings]] = {
    "gridworld": Gridworld,
    "mountain-car": MountainCar,
    "garnet": Garnet,
    "gymnasium": Gymnasium,
    "arrays": UserArrays,
}


def environment_settings(values: Json) -> EnvironmentSettings:
    kind = str(values.get("kind", "gridworld"))
    if kind not in KINDS:
        raise InputError(f"Unknown environment kind '{kind}'. {suggestion(kind, KINDS)}")
    for key in values.keys() - KINDS[kind].model_fields.keys():
        if owners := [name for name, other in KINDS.items() if key in other.model_fields]:
            raise InputError(
                f"'environment.{key}' belongs to the kind {' or '.join(owners)}, not to {kind}."
            )
    return KINDS[kind].checked({**values, "kind": kind}, "environment.")
