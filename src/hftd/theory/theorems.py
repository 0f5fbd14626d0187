"""The bounds of Zhu, Gong and Mao, term by term. `docs/analysis.md` lists our corrections."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hftd.methods.schedule import Schedule
from hftd.theory.constants import Constants
from hftd.theory.mixing import Mixing
from hftd.theory.system import System
from hftd.types.result import Result


class Condition(Result):
    """One assumption of a theorem.

    Attributes:
        statement: The assumption, in words or as an inequality.
        met: Whether the configured run meets it.
        largest_step: For a condition on the step size, the largest step that meets it.
    """

    statement: str
    met: bool
    largest_step: float | None = None


class Bound(Result):
    """A theorem's bound on the expected parameter error.

    Attributes:
        name: The theorem or corollary, as the paper numbers it.
        bound: The sum of the terms, or None if the theorem does not apply.
        conditions_hold: Whether every condition is met. Only then is the bound proven.
        terms: The bound's parts, by name.
        conditions: The theorem's assumptions.
        step_size: The step size at which the bound was evaluated.
        largest_step: The largest step size that meets every condition.
        constants: The constants that only this theorem uses.
        relies_on_projection: Whether the proof takes the iterates to stay within a ball.
        note: Why the theorem does not apply, or what else it needs.
    """

    name: str
    bound: float | None = None
    conditions_hold: bool = False
    terms: dict[str, float] = {}
    conditions: list[Condition] = []
    step_size: float | None = None
    largest_step: float | None = None
    constants: dict[str, float] = {}
    relies_on_projection: bool = False
    note: str | None = None


@dataclass(frozen=True)
class Setting:
    """All that the theorems speak of."""

    system: System
    constants: Constants
    schedule: Schedule
    mixing: list[Mixing] | None

    @property
    def equal_steps(self) -> bool:
        return bool(self.schedule.local_steps.low.min() == self.schedule.local_steps.high.max())


def theorem_1(setting: Setting, name: str = "Theorem 1") -> Bound:
    if obstacle := _obstacle(setting):
        return Bound(name=name, note=obstacle)
    c = setting.constants
    schedule = setting.schedule
    steps = setting.schedule.local_steps
    alpha = schedule.step_size
    lam = c.lambda_
    agents = len(steps.low)
    least = steps.low.mean()
    most = steps.high.mean()
    longest = float(steps.high.max())
    start = float(setting.system.first_miss @ setting.system.first_miss)
    drift = 512 * alpha**2 * c.kappa2 * most * longest * (longest - 1)
    terms = {
        "initial error": math.exp(-lam * alpha * least * schedule.rounds / 8) * start,
        "noise of local steps": 256 * alpha**2 * c.sigma2 * most * (most - 1) / (lam**2 * least),
        "dissimilarity": drift / (lam**2 * least),
        "noise": 16 * alpha * c.sigma2 * most**2 * (1 / steps.low).mean() / (agents * lam * least),
    }
    drift_allowed = lam**2 / (64 * c.beta2 + lam**2)
    step_limits = {
        "α ≤ λ/(128 K̄)": lam / (128 * most),
        "8α² K_max(K_max − 1) ≤ λ²/(64β² + λ²)": _root(drift_allowed, 8 * longest * (longest - 1)),
    }
    return _bound(name, setting, terms, step_limits, {})


def corollary_1(setting: Setting) -> Bound:
    """Theorem 1 at α = √(N/(KT)), where its last term is of order 1/√(NKT)."""
    name = "Corollary 1"
    schedule = setting.schedule
    if not (setting.equal_steps and schedule.rounds):
        return Bound(name=name, note="It needs equal local steps and at least one round.")
    steps = schedule.local_steps.low
    alpha = math.sqrt(len(steps) / (int(steps[0]) * schedule.rounds))
    at_alpha = replace(schedule, step_size=alpha, hold=math.inf)
    return theorem_1(replace(setting, schedule=at_alpha), name)


def theorem_2(setting: Setting, name: str = "Theorem 2") -> Bound:
    if obstacle := _obstacle(setting):
        return Bound(name=name, note=obstacle)
    if setting.mixing is None:
        return Bound(name=name, note="It needs the mixing rates of finite chains.")
    if any(chain.factor is None for chain in setting.mixing):
        return Bound(name=name, note="A periodic chain never mixes, so the theorem does not apply.")
    system = setting.system
    schedule = setting.schedule
    steps = setting.schedule.local_steps
    alpha = schedule.step_size
    lam = setting.constants.lambda_
    agents = len(steps.low)
    least = steps.low.mean()
    most = steps.high.mean()
    longest = float(steps.high.max())
    own_solutions = np.array([agent.sums.solution for agent in system.agents])
    needed = float(np.linalg.norm([system.start, system.target, *own_solutions], axis=1).max())
    projecting = schedule.radius < math.inf
    H = max(needed, schedule.radius) if projecting else needed
    beta2 = 2.0
    kappa2 = 2 * float(np.square(own_solutions - system.target).sum(axis=1).mean())
    c = 1 + max(float(agent.transitions.discount.max()) for agent in system.agents)
    q = c * H + max(float(np.abs(agent.transitions.reward).max()) for agent in system.agents)
    eta = max(chain.factor or 0 for chain in setting.mixing)
    rho = max(m.rate for m in setting.mixing)
    c1 = 2 * c * eta
    q1 = 2 * q * eta
    C1 = 2 * alpha**2 * c**2 * longest * (longest - 1)
    tau = max(1, math.ceil(math.log(alpha) / (int(steps.low.min()) * math.log(rho))))

    terms = {}
    if C1 < 1:
        drift = (817 / lam**2 + 8 * tau**2 * alpha * c / lam) * alpha**2
        drift *= (longest - 1) * (2 * longest - 1) / (3 * (1 - C1))
        noise = 8 * alpha * (2 * most + 2 * tau**2 + 1) / lam
        memory = 2 * rho * (longest - 1) / (1 - rho)
        faded = rho ** (2.0 * tau * steps.low) / steps.low
        inverse = (1 / steps.low).mean()
        inverse_square = (1 / steps.low**2.0).mean()
        unlike = 32 * c**2 * most + 16 * most * c + 8 * tau**2 * c + c1
        start = system.first_miss @ system.first_miss
        pairs = faded.sum() ** 2 - faded @ faded
        terms = {
            "initial error": math.exp(-lam * alpha * least * schedule.rounds / 4) * start,
            "drift from dissimilarity": drift * 8 * c**2 * (beta2 * H**2 + kappa2),
            "drift from noise": drift * 4 * q**2,
            "noise": noise * (q1**2 * inverse + memory * q * q1 * inverse_square) / agents,
            "noise across agents": noise * memory * q1**2 * pairs / (2 * agents**2),
            "dissimilarity": 4 * alpha * unlike * kappa2 / lam,
            "Markov bias": 8 * alpha * H * (2 * c1 * H + q1 + 4 * beta2 * tau**2 * c * H) / lam,
        }
    squares = 32 * most**2 * beta2 * c**2 + 16 * most**2 + 16 * beta2 * c**2 + beta2 * c1
    step_limits = {
        "α ≤ λ/(4(32K̄²β²c² + 16K̄² + 16β²c² + β²c′))": lam / (4 * squares),
        "α ≤ 2/(λ(2c²K̄ + c² + K̄))": 2 / (lam * (2 * c**2 * most + c**2 + most)),
        "α ≤ 1/(λc′)": 1 / (lam * c1) if c1 else math.inf,
        "α ≤ 1/(4(λ/24 + 48/λ + 2))": 1 / (4 * (lam / 24 + 48 / lam + 2)),
        "C′ = 2α²c² K_max(K_max − 1) < 1": _root(1 - 1e-12, 2 * c**2 * longest * (longest - 1)),
    }
    ball = f"the projection's ball holds θ* and every θᵢ* (radius {needed:.4g})"
    assumptions = {ball: schedule.radius >= needed} if projecting else {}
    note = f"It takes the iterates to stay within H = {H:.4g}, which only a projection ensures."
    own_constants = {"H": H, "beta2": beta2, "kappa2": kappa2, "c": c, "q": q}
    own_constants |= {"eta": eta, "rho": rho, "tau": float(tau)}
    particulars = {
        "constants": own_constants,
        "relies_on_projection": True,
        "note": None if projecting else f"{note} Set training.projection.",
    }
    return _bound(name, setting, terms, step_limits, assumptions).model_copy(update=particulars)


def corollary_2(setting: Setting) -> Bound:
    """Theorem 2 with equal local steps. With N = K = 1, three terms remain."""
    if not setting.equal_steps:
        return Bound(name="Corollary 2", note="It needs equal local steps.")
    return theorem_2(setting, "Corollary 2")


def _obstacle(setting: Setting) -> str | None:
    schedule = setting.schedule
    method = schedule.method
    is_the_papers = method.divides_by_steps and not method.corrects
    if not is_the_papers or method.server_rate != 1 or schedule.trace > 0:
        return "It is about hftd without traces."
    if schedule.beyond_analysis:
        return f"It does not hold with {schedule.beyond_analysis}."
    if schedule.hold < math.inf:
        return "It needs a constant step size."
    return None if setting.constants.lambda_ > 0 else "It needs λ > 0."


def _root(numerator: float, denominator: float) -> float:
    return math.sqrt(numerator / denominator) if denominator else math.inf


def _bound(
    name: str,
    setting: Setting,
    terms: dict[str, float],
    step_limits: dict[str, float],
    further: dict[str, bool],
) -> Bound:
    system = setting.system
    schedule = setting.schedule
    longest = max(np.square(agent.here).sum(axis=1).max() for agent in system.agents)
    assumptions = {
        "‖φ‖ ≤ 1": longest <= 1 + 1e-9,
        "equal agent weights": np.ptp(system.weights) < 1e-12,
        "every agent in every round": schedule.participants == len(system.agents),
        "the last iterate, without averaging": not schedule.average,
        **further,
    }
    conditions = [Condition(statement=text, met=bool(met)) for text, met in assumptions.items()]
    for text, most in step_limits.items():
        met = bool(schedule.step_size <= most)
        largest_step = most if most < math.inf else None
        conditions.append(Condition(statement=text, met=met, largest_step=largest_step))
    return Bound(
        name=name,
        bound=sum(terms.values()) if terms else None,
        conditions_hold=all(condition.met for condition in conditions),
        terms=terms,
        conditions=conditions,
        step_size=schedule.step_size,
        largest_step=min(step_limits.values()),
    )
