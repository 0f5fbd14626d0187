"""One agent's Gymnasium environment and policy, as a recipe that any process can follow."""

import inspect
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any
from unittest.mock import patch

import gymnasium

from hftd.environments.policies import UNIFORM
from hftd.errors import InputError
from hftd.types import Json

Environment = gymnasium.Env[Any, Any]

# Making an environment may change its class for the while.
_making = threading.Lock()


@dataclass(frozen=True)
class GymTask:
    """`policy` and `features` name functions, which are looked for in `folder` first.

    Attributes:
        registered: What Gymnasium knew by that name, which another process may not.
        varied: Numbers that take the place of attributes or keywords of `varied_class`.
    """

    name: str
    options: Json
    policy: str = UNIFORM
    features: str | None = None
    folder: str = "."
    registered: Any = None
    varied: Mapping[str, float] = field(default_factory=dict)
    varied_class: type | None = None

    @contextmanager
    def environment(self) -> Iterator[Environment]:
        options = {"disable_env_checker": True, **self.options}
        try:
            with _making, self._variation(), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                made = gymnasium.make(self.registered or self.name, **options)
        except Exception as error:
            how = f" with {dict(self.varied)}" if self.varied else ""
            raise InputError(f"Gymnasium cannot make '{self.name}'{how}: {error}") from error
        with closing(made):
            yield made

    def scaled(self, plain: Environment, names: Sequence[str], factor: float) -> "GymTask":
        """Return the task with these numbers of its `plain` environment times a factor."""
        varied = {name: self._number(plain, name) * factor for name in names}
        return replace(self, varied=varied, varied_class=type(plain.unwrapped))

    def _number(self, plain: Environment, name: str) -> float:
        task = plain.unwrapped
        value = getattr(task, name, None)
        if value is None and name in (keywords := inspect.signature(type(task)).parameters):
            given = task.spec.kwargs if task.spec else {}
            value = given.get(name, keywords[name].default)
        if not isinstance(value, Real) or isinstance(value, bool):
            raise InputError(f"'{self.name}' has no numeric attribute or keyword '{name}' to vary.")
        return float(value)

    def _variation(self) -> AbstractContextManager[Any]:
        if not (self.varied and self.varied_class):
            return nullcontext()
        constructor = _varying_constructor(self.varied_class, self.varied)
        return patch.object(self.varied_class, "__init__", constructor)


def _varying_constructor(kind: Any, varied: Mapping[str, float]) -> Any:
    """The numbers are in place while it runs, so that whatever it derives from them follows."""
    construct = kind.__init__
    signature = inspect.signature(construct)
    keywords = {name: value for name, value in varied.items() if name in signature.parameters}

    def keep_varied(task: Any, name: str, value: Any) -> None:
        kind.__setattr__(task, name, varied.get(name, value))

    guarded = type(kind.__name__, (kind,), {"__setattr__": keep_varied, "__slots__": ()})

    def construct_varied(task: Any, *arguments: Any, **options: Any) -> None:
        if type(task) is not kind:
            construct(task, *arguments, **options)
            return
        call = signature.bind_partial(task, *arguments, **options)
        call.arguments.update(keywords)
        # Some are constants of the class, which the constructor never sets.
        vars(task).update(varied)
        task.__class__ = guarded
        try:
            construct(*call.args, **call.kwargs)
        finally:
            task.__class__ = kind

    return construct_varied
