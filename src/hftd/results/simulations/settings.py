"""The parts of a simulation's `config` and `found` that summaries and figures show, with types."""

import json
import re

from hftd.types import Json
from hftd.types.result import Result


class ShownEnvironment(Result):
    kind: str
    id: str | None = None
    simulator: str | None = None
    live: bool = False


class ShownTraining(Result):
    method: str
    sampling: str
    rounds: int
    step_size: object
    clock: object = None


class ShownConfig(Result):
    environment: ShownEnvironment
    training: ShownTraining
    repeats: int

    @property
    def task(self) -> str:
        environment = self.environment
        name = short_name(environment.id or environment.simulator or environment.kind)
        return f"{name}{', live' * environment.live}, {self.training.sampling} sampling"


class Found(Result):
    """The κ² that was asked for and reached, and the settings that give it."""

    kappa2: float | None = None
    heterogeneity: float | None = None
    reward_spread: float | None = None

    @classmethod
    def of(cls, found: Json | None) -> "Found":
        return cls.model_validate(found or {})

    @property
    def rows(self) -> list[tuple[str, float | None]]:
        return [
            ("heterogeneity found", self.heterogeneity),
            ("spread of rewards found", self.reward_spread),
        ]


def short_name(method: str) -> str:
    """Return a name without the folders of a `file.py:name`."""
    return re.sub(r"^[^=]*[/\\](?=[^/\\]+\.py:\w+$)", "", method)


def setting(value: object) -> str:
    return short_name(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
