"""The `[environment]` table: the settings of each kind, and the federation that they make."""

from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from hftd import limits
from hftd.environments import finite
from hftd.environments.garnet import garnet
from hftd.environments.gridworld import gridworld, random_winds
from hftd.errors import InputError, suggestion
from hftd.settings import FROM_ZERO, Option, Seed, Settings
from hftd.td.federation import Federation
from hftd.types import Json

DEFAULT_AGENTS = 10
SHARE = "a number from 0 to 1"
Share = Annotated[float, Field(ge=0, le=1)]


def _count(purpose: str, most: int) -> Option:
    return Option(purpose, f"a whole number from 1 to {most:,}")


Tilings = Annotated[int, Field(ge=1, le=256), _count("The tilings of the tile code.", 256)]
RecordedSteps = Annotated[
    int,
    Field(ge=1, le=limits.TRANSITIONS),
    _count("The steps recorded per agent.", limits.TRANSITIONS),
]


class EnvironmentSettings(Settings):
    """The keys that every kind of environment has."""

    kind: Annotated[str, Option("The simulator; by default, the gridworld.", "a name")]
    gamma: Annotated[Share, Option("The discount.", SHARE)] = 0.9
    agents: Annotated[
        int | None,
        Field(ge=1, le=limits.AGENTS),
        _count(f"{DEFAULT_AGENTS}, unless a list or a file tells how many.", limits.AGENTS),
    ] = None
    heterogeneity: Annotated[Share, Option("At 0, all agents are alike.", SHARE)] = 0.5
    weights: Annotated[
        list[float] | None,
        Option("The agents' weights; equal by default.", "a list with one number per agent"),
    ] = None
    seed: Annotated[Seed, Option("Decides the environments; by default, `seed`.", FROM_ZERO)] = 0

    def input_files(self) -> list[Path]:
        """The user's files that the federation is made from."""
        return []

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
    winds: Annotated[
        list[Annotated[list[float], Field(min_length=4, max_length=4)]] | None,
        Field(min_length=1),
        Option(
            "Winds in place of random ones.", "four probabilities per agent: right, left, up, down"
        ),
    ] = None

    def _make(self) -> Federation:
        if self.winds:
            return gridworld(np.array(self.winds), self.gamma)
        return gridworld(random_winds(self._agents, self.heterogeneity, self.seed), self.gamma)


class Garnet(EnvironmentSettings):
    states: Annotated[
        int, Field(ge=1, le=limits.STATES), _count("The number of states.", limits.STATES)
    ] = 30
    features: Annotated[
        int, Field(ge=1, le=limits.FEATURES), _count("The number of features.", limits.FEATURES)
    ] = 8
    branching: Annotated[int, Field(ge=1, le=1000), _count("The successors of a state.", 1000)] = 3
    active_features: Annotated[
        int | None, Field(ge=1, le=1000), _count("Non-zeros per state, for sparse features.", 1000)
    ] = None

    def _make(self) -> Federation:
        sizes = (self._agents, self.states, self.features, self.branching)
        return garnet(*sizes, self.heterogeneity, self.gamma, self.seed, self.active_features)


class MountainCar(EnvironmentSettings):
    tiles: Annotated[int, Field(ge=1, le=1000), _count("The tiles along each axis.", 1000)] = 10
    tilings: Tilings = 1
    steps: RecordedSteps = 10_000

    def _make(self) -> Federation:
        from hftd.environments.gym_tasks import make_environments
        from hftd.environments.policies import push_along_velocity as policy
        from hftd.environments.rollouts import Tiling, check_recording, recorded_federation

        check_recording(self._agents, self.steps)
        options: list[Json] = [{}] * self._agents
        cars = make_environments("MountainCar-v0", options, ["gravity"], self.heterogeneity)
        tiling = Tiling(self.tiles, self.tilings, ("position", "velocity"))
        return recorded_federation(cars, policy, self.gamma, self.seed, self.steps, tiling)


class Gymnasium(EnvironmentSettings):
    id: Annotated[
        str, Option("The task.", "the name of a Gymnasium environment, such as 'FrozenLake-v1'")
    ]
    policy: Annotated[str, Option("The policy to evaluate.", "'uniform' or 'module:function'")] = (
        "uniform"
    )
    policy_folder: Annotated[
        str, Option("By default, the configuration's.", "the folder that holds the policy's module")
    ] = "."
    options: Annotated[
        Json | list[Json],
        Option("Keywords for `gymnasium.make`.", "a table, or a list with one per agent"),
    ] = {}
    vary: Annotated[
        list[str],
        Option("What differs between agents.", "a list of the environment's numeric attributes"),
    ] = []
    exact: Annotated[bool, Option("Use the task's transition table, if it has one.")] = True
    tiles: Annotated[
        int | None, Field(ge=1, le=1000), _count("The tiles along each axis; up to 10.", 1000)
    ] = None
    tilings: Tilings = 1
    steps: RecordedSteps = 10_000

    def input_files(self) -> list[Path]:
        module = self.policy.partition(":")[0]
        source = Path(self.policy_folder, *module.split("."))
        return [path for path in (Path(f"{source}.py"), source / "__init__.py") if path.is_file()]

    def _make(self) -> Federation:
        from hftd.environments.gym_tasks import check_size, exact_federation, make_environments
        from hftd.environments.policies import load_policy
        from hftd.environments.rollouts import Tiling, recorded_federation

        listed = self.options if isinstance(self.options, list) else []
        options = listed or [dict(self.options or {})] * self._agents  # type: ignore[arg-type]
        check = partial(check_size, agents=len(options), steps=self.steps, exact=self.exact)
        environments = make_environments(self.id, options, self.vary, self.heterogeneity, check)
        policy = load_policy(self.policy, self.policy_folder)
        tiling = Tiling(self.tiles, self.tilings)
        made = exact_federation(environments, policy, self.gamma, self.seed) if self.exact else None
        if made is None:
            recording = (self.gamma, self.seed, self.steps, tiling)
            made = recorded_federation(environments, policy, *recording)
        if (made.transitions.discount == 1).all():
            finite.require_discounting(self.gamma)
        return made


class UserArrays(EnvironmentSettings):
    path: Annotated[
        str,
        Option("The transitions, rewards, features and weights.", "the path of an .npz file"),
    ]
    heterogeneity: Annotated[Share, Option("Less blends each agent with the mean.", SHARE)] = 1.0

    def input_files(self) -> list[Path]:
        return [Path(self.path)]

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
