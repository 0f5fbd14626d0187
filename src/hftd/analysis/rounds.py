"""One round in the mean: the server's weights, where the iterates settle, and if they do.

Over K local steps, a constant direction g moves an agent by αSg, with S = Σₖ (I − αA)ᵏ.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hftd.analysis.system import System
from hftd.core.types import Floats
from hftd.methods.schedule import Schedule

LARGEST_CORRECTED_SYSTEM = 1200


@dataclass(frozen=True)
class NoisyMap:
    """x ↦ Mx + shift + noise of covariance Q. `shift` may be a matrix of several shifts."""

    M: Floats
    shift: Floats
    Q: Floats

    def then(self, later: "NoisyMap") -> "NoisyMap":
        M = later.M
        return NoisyMap(M @ self.M, M @ self.shift + later.shift, M @ self.Q @ M.T + later.Q)

    def repeated(self, times: int) -> "NoisyMap":
        if times == 1:
            return self
        twice = self.then(self).repeated(times // 2)
        return twice.then(self) if times % 2 else twice


@dataclass(frozen=True)
class LocalRun:
    """An agent's round, given that it takes `steps` steps, which has probability `chance`.

    The server multiplies the agent's Δ by a factor with this mean and mean square.
    """

    steps: int
    chance: float
    weight: float
    squared_weight: float
    S: Floats
    noise: Floats


def step_variances(schedule: Schedule) -> Floats:
    choices = schedule.local_steps.high - schedule.local_steps.low + 1.0
    return np.asarray((choices**2 - 1) / 12)


def local_runs(
    system: System, schedule: Schedule, step_size: float, covariances: list[Floats] | None = None
) -> Iterator[list[LocalRun]]:
    """For each agent, one entry per number of steps that it may draw."""
    p, mean, identity = system.weights, schedule.local_steps.mean, np.eye(system.size)
    mean_steps, spreads = float(p @ mean), p**2 * step_variances(schedule)
    company = (schedule.participants - 1) / max(1, len(p) - 1)
    for index, agent in enumerate(system.agents):
        covariance = covariances[index] if covariances else 0 * identity
        step = NoisyMap(identity - step_size * agent.A, identity, covariance)
        support = schedule.local_steps.support(index).tolist()
        own_share = p[index] / (p[index] + company * (1 - p[index]))
        others = (mean_steps - p[index] * mean[index]) / max(1 - p[index], 1e-300)
        runs, run = [], step.repeated(support[0])
        for steps in support:
            weight, variance = 1.0, 0.0
            if schedule.method.divisor == "steps":
                weight = (own_share * steps + (1 - own_share) * others) / steps
                variance = (spreads.sum() - spreads[index]) / steps**2
            elif schedule.method.divisor == "mean-steps":
                weight = (own_share * mean[index] + (1 - own_share) * others) / mean[index]
            scale = p[index] * schedule.method.server_rate
            square = scale**2 * (weight**2 + variance)
            runs.append(LocalRun(steps, 1 / len(support), scale * weight, square, run.shift, run.Q))
            run = run.then(step)
        yield runs


def mean_gains(system: System, schedule: Schedule, step_size: float) -> list[Floats]:
    """E[wᵢSᵢ] of each agent."""
    return [
        np.asarray(sum(run.chance * run.weight * run.S for run in runs))
        for runs in local_runs(system, schedule, step_size)
    ]


def settling_point(system: System, schedule: Schedule) -> Floats:
    """θ_∞, leaving aside the bias of order α that Markov sampling adds."""
    method, identity = schedule.method, np.eye(system.size)
    if method.name == "local":
        return system.mean([agent.sums.solution() for agent in system.agents])
    if method.name == "lstd" or method.correction in ("tracking", "first-sample"):
        return system.target
    if method.correction == "tracking-per-step":
        # The corrections keep Σ pᵢKᵢξᵢ = 0, so agents count by their steps.
        gains = [share * identity for share in system.weights * schedule.local_steps.mean]
    else:
        gains = mean_gains(system, schedule, schedule.step_size if schedule.hold == math.inf else 0)
    pairs = list(zip(gains, system.agents, strict=True))
    pull = sum(gain @ agent.mean_direction(system.target) for gain, agent in pairs)
    miss = np.linalg.lstsq(sum(gain @ agent.A for gain, agent in pairs), pull, rcond=1e-14)[0]
    return np.asarray(system.target + miss)


def mean_radius(system: System, schedule: Schedule) -> float:
    """The spectral radius of one round's map of the mean. Above 1, the method diverges."""
    method, alpha, identity = schedule.method, schedule.step_size, np.eye(system.size)
    if method.name == "local":
        return max(_radius(identity - alpha * agent.A) for agent in system.agents)
    mean_steps = float(system.weights @ schedule.local_steps.mean)
    if schedule.hold < math.inf:
        final_step = alpha * min(1.0, schedule.hold / max(1, schedule.rounds))
        return _radius(identity - final_step * mean_steps * system.A)
    gains = mean_gains(system, schedule, alpha)
    if method.correction == "none":
        pull = sum(gain @ agent.A for gain, agent in zip(gains, system.agents, strict=True))
        return _radius(identity - alpha * pull)
    if method.correction == "first-sample" or (
        (len(gains) + 1) * system.size > LARGEST_CORRECTED_SYSTEM
    ):
        # With corrections that keep up, every agent follows the pooled direction.
        return _radius(identity - alpha * sum(gains) @ system.A)
    return _radius(_corrected_map(system, schedule))


def _corrected_map(system: System, schedule: Schedule) -> Floats:
    """The mean map of (θ, ξ₁ … ξ_N), without the sum of corrections that it conserves."""
    p, steps, k = system.weights, schedule.local_steps.mean, system.size
    method, count = schedule.method, len(p)
    divisors = np.ones(count) if method.divisor == "one" else steps
    gains = 1 / steps if method.correction == "tracking-per-step" else np.ones(count)
    select = np.eye((count + 1) * k).reshape(count + 1, k, -1)
    conserved = p / gains / (p / gains).sum()
    theta, corrections = select[0], select[1:] - np.tensordot(conserved, select[1:], 1)
    sums = [
        sum(r.chance * r.S for r in runs)
        for runs in local_runs(system, schedule, schedule.step_size)
    ]
    directions = np.array(
        [
            sums[i] @ (corrections[i] - system.agents[i].A @ theta) / divisors[i]
            for i in range(count)
        ]
    )
    mean = np.tensordot(p, directions, 1)
    moved = theta + method.server_rate * schedule.step_size * (p @ divisors) * mean
    return np.vstack([moved, *(corrections + gains[:, None, None] * (mean - directions))])


def _radius(matrix: Floats) -> float:
    return float(np.abs(np.linalg.eigvals(matrix)).max()) if np.isfinite(matrix).all() else math.inf
