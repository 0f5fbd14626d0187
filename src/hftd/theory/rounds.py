"""One round in the mean: the server's weights, where the iterates settle, and if they do.

Over K local steps, a constant direction g moves an agent by αSg, with S = Σₖ (I − αA)ᵏ.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hftd.methods.schedule import Schedule
from hftd.theory.system import System
from hftd.types import Floats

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
    """Return, for each agent, one entry per number of steps that it may draw."""
    p = system.weights
    mean = schedule.local_steps.mean
    identity = np.eye(system.size)
    mean_steps = float(p @ mean)
    spreads = p**2 * step_variances(schedule)
    chance_of_another = (schedule.participants - 1) / max(1, len(p) - 1)
    for index, agent in enumerate(system.agents):
        covariance = covariances[index] if covariances else 0 * identity
        step = NoisyMap(identity - step_size * agent.A, identity, covariance)
        support = schedule.local_steps.support(index).tolist()
        own_share = p[index] / (p[index] + chance_of_another * (1 - p[index]))
        others = (mean_steps - p[index] * mean[index]) / max(1 - p[index], 1e-300)
        runs = []
        run = step.repeated(support[0])
        for steps in support:
            weight = 1.0
            variance = 0.0
            if schedule.method.divides_by_steps:
                weight = (own_share * steps + (1 - own_share) * others) / steps
                variance = (spreads.sum() - spreads[index]) / steps**2
            elif schedule.method.divides_by_mean_steps:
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
    method = schedule.method
    identity = np.eye(system.size)
    if method.alone:
        return system.mean([agent.sums.solution for agent in system.agents])
    if method.tracks_per_step:
        # The corrections keep Σ pᵢKᵢξᵢ = 0, so agents count by their steps.
        gains = [share * identity for share in system.weights * schedule.local_steps.mean]
    elif method.solves or method.corrects:
        return system.target
    else:
        gains = mean_gains(system, schedule, schedule.step_size if schedule.hold == math.inf else 0)
    pairs = list(zip(gains, system.agents, strict=True))
    pull = sum(gain @ agent.mean_direction(system.target) for gain, agent in pairs)
    miss = np.linalg.lstsq(sum(gain @ agent.A for gain, agent in pairs), pull, rcond=1e-14)[0]
    return np.asarray(system.target + miss)


def mean_radius(system: System, schedule: Schedule) -> float:
    """The spectral radius of one round's map of the mean. Above 1, the method diverges."""
    method = schedule.method
    alpha = schedule.step_size
    identity = np.eye(system.size)
    if method.alone:
        return max(_radius(identity - alpha * agent.A) for agent in system.agents)
    mean_steps = float(system.weights @ schedule.local_steps.mean)
    if schedule.hold < math.inf:
        final_step = method.server_rate * schedule.step_sizes.at(max(0, schedule.rounds - 1))
        return _radius(identity - final_step * mean_steps * system.A)
    gains = mean_gains(system, schedule, alpha)
    if not method.corrects:
        pull = sum(gain @ agent.A for gain, agent in zip(gains, system.agents, strict=True))
        return _radius(identity - alpha * pull)
    if method.probes or (len(gains) + 1) * system.size > LARGEST_CORRECTED_SYSTEM:
        # With corrections that keep up, every agent follows the pooled direction.
        return _radius(identity - alpha * sum(gains) @ system.A)
    return _radius(_corrected_map(system, schedule))


def _corrected_map(system: System, schedule: Schedule) -> Floats:
    """The mean map of (θ, ξ₁ … ξ_N), without the sum of corrections that it conserves."""
    p = system.weights
    steps = schedule.local_steps.mean
    k = system.size
    method = schedule.method
    count = len(p)
    divisors = steps if method.divides_by_steps or method.divides_by_mean_steps else np.ones(count)
    gains = 1 / steps if method.tracks_per_step else np.ones(count)
    select = np.eye((count + 1) * k).reshape(count + 1, k, -1)
    conserved = p / gains / (p / gains).sum()
    theta = select[0]
    corrections = select[1:] - np.tensordot(conserved, select[1:], 1)
    directions = np.empty(corrections.shape)
    for i, runs in enumerate(local_runs(system, schedule, schedule.step_size)):
        S = sum(run.chance * run.S for run in runs)
        directions[i] = S @ (corrections[i] - system.agents[i].A @ theta) / divisors[i]
    mean = np.tensordot(p, directions, 1)
    moved = theta + method.server_rate * schedule.step_size * (p @ divisors) * mean
    return np.vstack([moved, *(corrections + gains[:, None, None] * (mean - directions))])


def _radius(matrix: Floats) -> float:
    return float(np.abs(np.linalg.eigvals(matrix)).max()) if np.isfinite(matrix).all() else math.inf
