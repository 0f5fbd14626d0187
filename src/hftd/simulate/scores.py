"""What a run measures by round: its errors, and its samples, bytes and simulated time."""

import numpy as np

from hftd import limits
from hftd.engine.engine import Engine
from hftd.methods.compression import BYTES_PER_NUMBER
from hftd.simulate.problem import Problem
from hftd.simulate.setting_tables import ClockSettings, per_agent
from hftd.types import Arrays, Floats, Ints


class Scores:
    """A run's errors, whose `arrays` are filled mark by mark.

    Without a target, they have no errors. | name | shape | | | --- | --- | --- | | `errors` |
    repeats, marks | against θ*; learners count by their weights | | `own_errors` | repeats, marks |
    Σ pᵢ‖θᵢ − θᵢ*‖², if the problem has those targets | | `agent_errors` | marks, agents | each
    term's mean over the repeats, if they are recorded | | `iterates` | repeats, marks, features |
    if they are recorded |
    """

    def __init__(self, problem: Problem, repeats: int, marks: int, record: list[str]) -> None:
        self.problem = problem
        self.weights = problem.original.weights
        self.learner_weights = self.weights if problem.schedule.method.alone else np.ones(1)
        shapes: dict[str, tuple[int, ...]] = {}
        if problem.target is not None:
            shapes["errors"] = (repeats, marks)
        if problem.own_targets is not None:
            shapes["own_errors"] = (repeats, marks)
            if "agents" in record:
                shapes["agent_errors"] = (marks, len(self.weights))
        if "iterates" in record:
            shapes["iterates"] = (repeats, marks, problem.original.features.size)
        for name, shape in shapes.items():
            most = limits.STORED_NUMBERS if name.endswith("errors") else limits.RECORDED_NUMBERS
            remedy = "Use fewer repeats or 'training.points'."
            limits.check(
                f"recorded {name.replace('_', ' ')}", np.prod(shape, dtype=float), most, remedy
            )
        self.arrays: Arrays = {name: np.zeros(shape) for name, shape in shapes.items()}

    def take(self, first: int, models: Floats, own_models: Floats | None) -> None:
        """`models`, of shape (repeats, learners, marks, d), are those from mark `first` on.

        `own_models`, of shape (repeats, agents, d), come with one mark at a time.
        """
        marks = slice(first, first + models.shape[2])
        if (target := self.problem.target) is not None:
            squares = np.square(models - target).sum(axis=-1)
            weighted = (w * squares[:, i] for i, w in enumerate(self.learner_weights))
            self.arrays["errors"][:, marks] = sum(weighted)
        if "iterates" in self.arrays:
            self.arrays["iterates"][:, marks] = np.einsum(
                "l,rlmd->rmd", self.learner_weights, models
            )
        if "own_errors" in self.arrays:
            for index in range(models.shape[2]):
                used = models[:, :, index] if own_models is None else own_models
                self._take_own(first + index, np.ascontiguousarray(used))

    def _take_own(self, mark: int, models: Floats) -> None:
        """`models` has shape (repeats, agents, d), or (repeats, 1, d) if all use one model."""
        targets = self.problem.own_targets
        assert targets is not None
        if models.shape[1] == len(targets):
            squares = np.square(models - targets).sum(axis=-1)
            by_repeat = (squares * self.weights).sum(axis=1)
            by_agent = squares.mean(axis=0)
        else:
            shared = models[:, 0]
            by_repeat = _mean_squared_distances(shared, targets, self.weights)
            by_agent = _mean_squared_distances(
                targets, shared, np.full(len(shared), 1 / len(shared))
            )
        self.arrays["own_errors"][:, mark] = by_repeat
        if "agent_errors" in self.arrays:
            self.arrays["agent_errors"][mark] = by_agent

    def restore(self, saved: Arrays) -> None:
        """What a checkpoint of an earlier format did not record is left out of the result."""
        self.arrays = {name: saved[name].copy() for name in self.arrays if name in saved}


def _mean_squared_distances(points: Floats, others: Floats, weights: Floats) -> Floats:
    """Measure from each point to the others, without forming every pair."""
    centre = np.einsum("o,od->d", weights, others)
    spread = (np.square(others - centre).sum(axis=1) * weights).sum()
    return np.asarray(np.square(points - centre).sum(axis=1) + spread)


class Costs:
    """`agents` are those of the federation, whom a centralised learner stands in for."""

    def __init__(self, clock: ClockSettings | None, agents: int) -> None:
        clock = clock or ClockSettings()
        self.step_time = per_agent("clock.step", clock.step, agents)
        self.latency = per_agent("clock.latency", clock.latency, agents)
        bandwidth = np.inf if clock.bandwidth is None else clock.bandwidth
        self.bandwidth = per_agent("clock.bandwidth", bandwidth, agents)

    def at(self, marks: Ints, engine: Engine) -> dict[str, Floats]:
        """Return one repeat's mean costs, by the names that a `Curve` has for them."""
        method = engine.schedule.method
        per_turn = engine.program.outline.bytes_per_turn
        exchanges = method.exchanges_in_rounds * (1 + method.probes)
        step_time = self.step_time
        turn_time = exchanges * self.latency + per_turn / self.bandwidth
        if method.centralised:
            step_time = step_time.mean(keepdims=True)
            turn_time = np.zeros(1)
        samples, turns, time = engine.tallies(marks, step_time, turn_time)
        sent = turns * per_turn
        if method.solves:
            # Whenever it stops, each agent sends A and b once, and gets θ back.
            per_agent_once = BYTES_PER_NUMBER * engine.size * (engine.size + 2)
            sent = sent + per_agent_once * len(step_time)
            time = time + (self.latency + per_agent_once / self.bandwidth).max()
        return {"samples": samples, "bytes": sent, "time": time}
