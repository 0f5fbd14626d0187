"""The exact expected error of `hftd` and `fedtd` under iid sampling.

Let z = (θ − θ*, 1). A round multiplies z by I + c·Σᵢ Xᵢ. For `hftd`, c = K̄ and
Xᵢ = pᵢ(Gᵢ − I)/Kᵢ, with Gᵢ the product of agent i's steps; for `fedtd`, c = 1 and Xᵢ = pᵢ(Gᵢ − I).
So Z = E zzᵀ follows a linear map, held here as a matrix on the upper triangle of Z.

Agents are independent but for c = m + Σᵢ eᵢ, where eᵢ is agent i's share of the deviation.
Expanding c² leaves only moments of one agent at a time.
"""

import math

import numpy as np

from hftd.methods.schedule import Schedule
from hftd.theory.rounds import step_variances
from hftd.theory.system import CALL, AgentSystem, System
from hftd.types import Floats, Ints


def exact_cost(system: System, schedule: Schedule) -> float:
    entries = (system.size + 1) * (system.size + 2) / 2
    steps = schedule.local_steps
    products = float((steps.high - steps.low + 2 * np.log2(steps.low) + 1).sum())
    products += math.log2(schedule.rounds + 1) + 20
    transitions = sum(len(agent.transitions) for agent in system.agents)
    gathers = len(system.agents) * 2000 * entries**2
    return products * (2 * entries**3 + 10 * CALL) + 2 * transitions * entries**2 + gathers


class ExactCurve:
    def __init__(self, system: System, schedule: Schedule) -> None:
        self.system = system
        self.schedule = schedule
        self.rows, self.columns = np.triu_indices(system.size + 1)
        self.doubled = np.where(self.rows == self.columns, 1.0, 2.0)
        self._powers = [self._round_map()]

    def errors(self, marks: Ints) -> Floats:
        start = np.append(self.system.first_miss, 1.0)
        moment = start[self.rows] * start[self.columns]
        done = 0
        metric = np.pad(self.system.metric, (0, 1))[self.rows, self.columns] * self.doubled
        errors = []
        for mark in marks.tolist():
            for bit in range((mark - done).bit_length()):
                if bit == len(self._powers):
                    self._powers.append(self._powers[-1] @ self._powers[-1])
                if (mark - done) >> bit & 1:
                    moment = self._powers[bit] @ moment
            errors.append(metric @ moment)
            done = mark
        return np.maximum(errors, 0.0)

    @property
    def stable(self) -> bool:
        """Whether the variance stays bounded too."""
        inner = self.columns < self.system.size
        block = self._powers[0][np.ix_(inner, inner)]
        return bool(np.isfinite(block).all() and np.abs(np.linalg.eigvals(block)).max() < 1 + 1e-9)

    def _both_sides(self, X: Floats, Y: Floats) -> Floats:
        """The map Z ↦ XZYᵀ + YZXᵀ."""
        a = self.rows
        b = self.columns
        Xa = X[a]
        Xb = X[b]
        Ya = Y[a]
        Yb = Y[b]
        terms = Xa[:, a] * Yb[:, b] + Xa[:, b] * Yb[:, a]
        terms += Ya[:, a] * Xb[:, b]
        terms += Ya[:, b] * Xb[:, a]
        return np.asarray(terms * self.doubled / 2)

    def _step_maps(self, agent: AgentSystem) -> tuple[Floats, Floats]:
        """E G and Z ↦ E[GZGᵀ] of one step, G = I − α·(φ, 0)(φ − γφ', −δ*)ᵀ."""
        alpha = self.schedule.step_size
        weight = agent.transitions.weight
        differences = agent.differences
        left = np.pad(agent.here, ((0, 0), (0, 1)))
        td_errors = agent.transitions.reward - differences @ self.system.target
        right = np.column_stack([differences, -td_errors])
        mean = left.T @ (weight[:, None] * right)
        identity = np.eye(left.shape[1])
        outer_left = left[:, self.rows] * left[:, self.columns]
        outer_right = right[:, self.rows] * right[:, self.columns]
        second = outer_left.T @ (weight[:, None] * outer_right * self.doubled)
        first = self._both_sides(mean, identity)
        return identity - alpha * mean, np.eye(len(second)) - alpha * first + alpha**2 * second

    def _round_map(self) -> Floats:
        schedule = self.schedule
        p = self.system.weights
        normalised = schedule.method.divides_by_steps
        m = float(p @ schedule.local_steps.mean) if normalised else 1.0
        variances = p**2 * step_variances(schedule) * normalised
        variance = variances.sum()
        identity = np.eye(self.system.size + 1)
        whole = np.eye(len(self.rows))
        total = whole.copy()
        totals = np.zeros((3, *identity.shape))
        for index, agent in enumerate(self.system.agents):
            support = schedule.local_steps.support(index)
            e = p[index] * (support - support.mean()) * normalised
            scale = schedule.method.server_rate * p[index] / (support if normalised else 1 + 0 * e)
            own_term = ((m + e) ** 2 + variance - variances[index]) * scale**2 / len(support)
            mean_step, second_step = self._step_maps(agent)
            mean = np.linalg.matrix_power(mean_step, support[0])
            second = np.linalg.matrix_power(second_step, support[0])
            moves = []
            for k in range(len(support)):
                if k:
                    mean = mean_step @ mean
                    second = second_step @ second
                total += own_term[k] * (second - whole)
                moves.append(mean - identity)
            # E[X], E[eX] and E[e²X].
            x, c, q = (np.tensordot(scale * e**n / len(support), moves, 1) for n in range(3))
            y = ((m**2 + variance) / 2 - variances[index]) * x + 2 * m * c + q
            own_move = np.tensordot(own_term, moves, 1)
            total -= self._both_sides(own_move, identity) + self._both_sides(x, y)
            if variance > 0:
                total -= self._both_sides(c, c)
            totals += (x, c, y)
        x, c, y = totals
        pairs = self._both_sides(x, y) + self._both_sides(c, c)
        return total + self._both_sides(m * x + c, identity) + pairs
