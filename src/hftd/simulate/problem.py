"""A configuration made concrete: the federation, its target, and the schedule that trains it."""

import threading
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from cachetools import LRUCache

from hftd.environments.common_settings import EnvironmentSettings
from hftd.errors import InputError, TooCostlyError, listing
from hftd.methods.schedule import Schedule
from hftd.simulate.training_settings import Training
from hftd.simulate.tuning import tuned
from hftd.td.features import to_basis
from hftd.td.federation import Federation
from hftd.td.linear_system import NEARLY_ZERO, LinearSystem
from hftd.td.sums import pooled_system
from hftd.theory.system import own_solutions
from hftd.types import Floats

NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class Problem:
    """Training runs on the features of `federation` times `basis`.

    Attributes:
        original: The federation that is scored. A centralised learner trains on its mixture.
        pooled: The system of `original`, or None if that is too costly.
        own_targets: Each agent's θᵢ*, if the run is scored against these too.
        instability: Why TD diverges here at any step size, if it does.
    """

    original: Federation
    federation: Federation
    schedule: Schedule
    basis: Floats | None
    pooled: LinearSystem | None
    warnings: list[str]
    own_targets: Floats | None = None
    instability: str | None = None

    @property
    def automatic(self) -> bool:
        """Whether the step is automatic. Only then is there a basis."""
        return self.basis is not None

    @property
    def target(self) -> Floats | None:
        return None if self.pooled is None else self.pooled.solution

    @cached_property
    def trained(self) -> Federation:
        return self.federation if self.basis is None else self.federation.transformed(self.basis)

    @property
    def trained_schedule(self) -> Schedule:
        """The schedule with θ₀ in the basis."""
        if self.schedule.initial is None:
            return self.schedule
        return replace(self.schedule, initial=to_basis(self.schedule.initial, self.basis))

    def with_own_targets(self) -> "Problem":
        if self.pooled is None:
            return self
        try:
            return replace(self, own_targets=own_solutions(self.original, self.schedule.trace))
        except TooCostlyError as error:
            return replace(self, warnings=[*self.warnings, f"Own errors are left out. {error}"])


def make_problem(original: Federation, training: Training) -> Problem:
    schedule = training.schedule(original.agents, original.features.size)
    federation = original
    warnings = list(original.warnings)
    require_sampling(original, training.sampling)
    if not schedule.method.exchanges_in_rounds:
        schedule = _without_messages(schedule, warnings)
    if schedule.method.centralised:
        _require_mixture(original, training)
        federation = original.mixture()
        schedule = schedule.centralised()
    try:
        followed = pooled_system(federation, schedule.trace)
    except TooCostlyError as error:
        if schedule.method.solves:
            raise
        followed = None
        warnings.append(f"{error} The run has no target and reports no errors.")
    pooled = followed
    if followed and schedule.method.centralised and schedule.trace > 0:
        pooled = pooled_system(original, schedule.trace)
    if followed and pooled:
        warnings += _out_of_reach(schedule, pooled, followed)
    if schedule.method.corrects and (schedule.aggregation or schedule.corruption):
        warnings.append(
            "Corrections rely on a true mean of the messages. Without one they can drift away from "
            "the target. Compare with a method that has none, such as hftd."
        )
    schedule, basis = tuned(federation, schedule, followed, training.average == "auto")
    instability = None if schedule.method.solves else _instability(original, pooled)
    warnings += filter(None, [instability])
    return Problem(original, federation, schedule, basis, pooled, warnings, None, instability)


def require_sampling(federation: Federation, sampling: str) -> None:
    if sampling == "markov" and not federation.stationary:
        raise InputError(
            "A trajectory cannot follow a 'distribution' of your choice. Set 'training.sampling' "
            "to 'iid', or leave the distribution out."
        )


def _require_mixture(original: Federation, training: Training) -> None:
    """Refuse what one learner cannot do."""
    replays = original.recorded and not original.live and training.sampling == "markov"
    if replays and np.ptp(original.weights) > 0:
        raise InputError(
            f"{training.method} cannot replay recordings of unequal weight. Sample 'iid'."
        )
    if original.live and training.trace > 0:
        raise InputError(
            f"{training.method} takes its steps from live agents in turns, so it has no traces. "
            "Set 'training.trace' to 0."
        )


def _instability(federation: Federation, pooled: LinearSystem | None) -> str | None:
    """Explain an instability, which cannot arise on a chain's own distribution of states."""
    if federation.stationary or pooled is None:
        return None
    rates = np.linalg.eigvals(pooled.A).real
    if rates.min() >= -NEARLY_ZERO * np.abs(rates).max():
        return None
    return (
        "With this distribution of states, TD is unstable at every step size: A has an eigenvalue "
        f"with the real part {rates.min():.3g}. A short run shows the growth, and lstd solves."
    )


def _without_messages(schedule: Schedule, warnings: list[str]) -> Schedule:
    """A baseline stays what it is, so that a comparison can show it beside any parts."""
    keys = {
        "compression": "compression",
        "aggregation": "aggregation",
        "corruption": "corrupt",
        "delays": "delay",
        "personal_pull": "personal_pull",
    }
    if unused := [key for part, key in keys.items() if getattr(schedule, part) is not None]:
        warnings.append(f"This baseline has no rounds of messages, and ignores {listing(unused)}.")
    return replace(schedule, **dict.fromkeys(keys))  # type: ignore[arg-type]


def _out_of_reach(schedule: Schedule, pooled: LinearSystem, followed: LinearSystem) -> list[str]:
    """Why no number of rounds would reach the target."""
    reasons = []
    target = pooled.solution
    if (length := np.linalg.norm(target)) > schedule.radius:
        reasons.append(f"The target has length {length:.4g}, outside the ball of the projection.")
    if (gap := np.square(followed.solution - target).sum()) > NEGLIGIBLE * length**2:
        reasons.append(
            "One learner's traces run through the mixture of the environments, so it settles at "
            f"an error of {gap:.3g}. It is a fair baseline only without traces."
        )
    if (initial := schedule.initial) is not None and pooled.basis.shape[1] < len(initial):
        unseen = initial - pooled.basis @ np.linalg.lstsq(pooled.basis, initial)[0]
        if (stays := unseen @ unseen) > NEGLIGIBLE * (initial @ initial):
            reasons.append(
                f"θ₀ has a part that no data can move, which adds {stays:.3g} to every parameter "
                "error. Go by the value error."
            )
    return reasons


class Federations:
    """Remembers the last few federations made, since neighbouring points of a sweep share one."""

    def __init__(self, most: int = 3) -> None:
        self._made = LRUCache[str, Federation](most)
        self._lock = threading.Lock()

    def get(self, environment: EnvironmentSettings) -> Federation:
        key = environment.model_dump_json()
        with self._lock:
            if key not in self._made:
                self._made[key] = environment.federation()
            return self._made[key]
