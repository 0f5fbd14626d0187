"""One simulation: all repeats of one method on one federation."""

import json
from dataclasses import replace

import numpy as np

from hftd.engine.engine import Engine
from hftd.engine.lstd import LstdEngine
from hftd.errors import DivergenceError
from hftd.methods.auto_step import MOST_BACK_OFFS
from hftd.methods.schedule import recorded_rounds
from hftd.simulate.checkpoints import run_schema
from hftd.simulate.config import Config
from hftd.simulate.problem import Federations, Problem, make_problem
from hftd.simulate.results import Curve, RunResult
from hftd.storage.checkpoints import Checkpoint, Schema
from hftd.td.features import from_basis
from hftd.td.federation import Federation
from hftd.types import Arrays, Floats, Ints, Json, Progress

SNAPSHOT_NUMBERS = 4_000_000
UPDATES_BETWEEN_CHECKPOINTS = 20_000_000
# How many times its natural length a model may reach: with a given step, and with `auto`.
BLOW_UP = 1000.0
EARLY_BLOW_UP = 50.0


def simulate(
    config: Config,
    federation: Federation,
    checkpoint: Checkpoint,
    threads: int | None = None,
    progress: Progress | None = None,
) -> RunResult:
    """If the automatic step diverges, the run starts again with half of it."""
    problem = make_problem(federation, config.training)
    schema = run_schema(config, federation) if checkpoint.path else Schema("")
    saved = checkpoint.load(schema)
    if saved and "basis" in saved:
        # Another processor may choose other eigenvectors.
        problem = replace(problem, basis=saved["basis"])
    first_attempt = int(saved["back_offs"]) if saved else 0
    for back_offs in range(first_attempt, MOST_BACK_OFFS + 1):
        attempt = _Attempt(config, problem, back_offs, threads)
        if saved and back_offs == first_attempt:
            attempt.restore(saved)
        try:
            return attempt.result(attempt.train(checkpoint, schema, progress))
        except DivergenceError:
            if not problem.automatic:
                raise
    raise DivergenceError(
        "Training diverged at every step size tried: TD is unstable on this federation."
    )


def simulate_point(
    config: Config,
    federations: Federations,
    left_out: tuple[str, ...],
    checkpoint: Checkpoint,
    threads: int,
    progress: Progress | None = None,
) -> Json:
    """The run's result as JSON, without the fields `left_out`, or else {"diverged": why}."""
    federation = federations.get(config.environment)
    try:
        result = simulate(config, federation, checkpoint, threads, progress)
    except DivergenceError as error:
        return {"diverged": str(error)}
    text = result.model_dump_json(exclude={"theta", "target", "config", *left_out})
    return dict(json.loads(text))


class _Attempt:
    """A run at one first step size."""

    def __init__(self, config: Config, problem: Problem, back_offs: int, threads: int | None):
        step_sizes = problem.schedule.step_sizes.backed_off(back_offs)
        schedule = problem.schedule.with_step_sizes(step_sizes)
        problem = replace(problem, schedule=schedule)
        self.config = config
        self.problem = problem
        self.back_offs = back_offs
        self.engine: Engine
        if schedule.method.solves:
            self.engine = LstdEngine(problem.trained, schedule, config.seed, config.repeats)
            points = 24 if self.engine.size <= 200 else 4
        else:
            limit = (EARLY_BLOW_UP if problem.automatic else BLOW_UP) * _natural_length(problem)
            trained = problem.trained
            self.engine = Engine(trained, schedule, config.seed, config.repeats, threads, limit)
            points = 200
        self.marks = recorded_rounds(schedule.rounds, points)
        self.errors = np.zeros((config.repeats, len(self.marks)))
        self.learner_weights = problem.federation.weights if schedule.method.alone else np.ones(1)

    def train(self, checkpoint: Checkpoint, schema: Schema, progress: Progress | None) -> Floats:
        """The final models, shape (repeats, learners, d)."""
        marks = self.marks
        target = self.problem.target
        tick = (lambda done: progress(done, float(marks[-1]))) if progress else None
        done = self.engine.rounds_done
        first = int(np.searchsorted(marks, done, "right")) if done else 0
        while True:
            end = self._end_of_stretch(first, checkpoint.path is not None)
            wanted = marks[first:end] if target is not None else marks[end - 1 : end]
            models = from_basis(self.engine.advance(wanted, tick), self.problem.basis)
            models = models.reshape(self.config.repeats, len(self.learner_weights), len(wanted), -1)
            if target is not None:
                squares = np.square(models - target).sum(axis=-1)
                weighted = (w * squares[:, i] for i, w in enumerate(self.learner_weights))
                self.errors[:, first:end] = sum(weighted)
            if end == len(marks):
                return models[:, :, -1]
            if checkpoint.due:
                checkpoint.save(schema, self._saved())
            first = end

    def restore(self, saved: Arrays) -> None:
        self.engine.restore(saved)
        self.engine.seconds = float(saved["seconds"])
        self.errors[:] = saved["errors"]

    def _saved(self) -> Arrays:
        saved = self.engine.saved()
        saved["errors"] = self.errors
        saved["back_offs"] = np.array(self.back_offs)
        saved["seconds"] = np.array(self.engine.seconds)
        if self.problem.basis is not None:
            saved["basis"] = self.problem.basis
        return saved

    def _end_of_stretch(self, first: int, checkpointing: bool) -> int:
        end = len(self.marks)
        if self.problem.target is not None:
            size = self.engine.runs * max(8, self.problem.federation.features.size)
            end = min(end, first + SNAPSHOT_NUMBERS // size)
        if checkpointing:
            per_round = self.config.repeats * self.problem.schedule.steps_per_round.sum()
            horizon = self.engine.rounds_done + UPDATES_BETWEEN_CHECKPOINTS / per_round
            end = min(end, int(np.searchsorted(self.marks, horizon)))
        return max(end, first + 1)

    def result(self, models: Floats) -> RunResult:
        problem = self.problem
        federation = problem.federation
        schedule = problem.schedule
        theta = np.einsum("l,rld->rd", self.learner_weights, models)
        mean_theta = theta.mean(axis=0)
        return RunResult(
            theta=theta,
            curve=_curve(self.marks, self.errors if problem.pooled else None),
            updates=self.engine.updates,
            seconds=self.engine.seconds,
            bytes_sent=schedule.bytes_sent(federation.features.size),
            step_size=None if schedule.method.solves else schedule.step_size,
            agents=federation.agents,
            start_value=federation.start_value(mean_theta),
            target_start_value=federation.start_value(problem.target),
            value_map=_value_map(problem, mean_theta),
            warnings=self._warnings(),
            config=self.config.as_json(),
            **self._final_errors(models),
        )

    def _final_errors(self, models: Floats) -> Json:
        if (pooled := self.problem.pooled) is None:
            return {}
        misses = models - pooled.solution
        value_errors = ((misses @ pooled.C) * misses).sum(axis=-1) @ self.learner_weights
        return {
            "target": pooled.solution,
            "error": self.errors[:, -1].mean(),
            "value_error": value_errors.mean(),
            "errors": self.errors[:, -1],
            "value_errors": value_errors,
        }

    def _warnings(self) -> list[str]:
        warnings = list(self.problem.warnings)
        if self.back_offs:
            warnings.append(f"The automatic step diverged, and was divided by {2**self.back_offs}.")
        if self.errors[:, -1].mean() > self.errors[0, 0] > 0:
            warnings.append("The error is larger than at the start. Try a smaller step size.")
        return warnings


def _natural_length(problem: Problem) -> float:
    """The length of a model that could hold this federation's values."""
    features = problem.trained.features
    transitions = problem.trained.pooled
    horizon = 1 / max(1 - float(transitions.weight @ transitions.discount), 1e-6)
    mean_norm = float(features.squared_norms @ problem.trained.occupancy) or 1.0
    length = np.abs(transitions.reward).max() * horizon * np.sqrt(features.size / mean_norm)
    if (target := problem.target) is None:
        return float(length)
    if (basis := problem.basis) is not None:
        target = target / basis if basis.ndim == 1 else np.linalg.lstsq(basis, target)[0]
    return float(max(length, np.linalg.norm(target)))


def _curve(marks: Ints, errors: Floats | None) -> Curve:
    if errors is None:
        return Curve(round=[], error=[])
    spread = errors.std(axis=0, ddof=1) / np.sqrt(len(errors)) if len(errors) > 1 else None
    return Curve(
        round=marks.tolist(),
        error=errors.mean(axis=0).tolist(),
        error_se=None if spread is None else spread.tolist(),
    )


def _value_map(problem: Problem, theta: Floats) -> Json | None:
    """Images of the values of the mean model and of the target, where the task has a grid."""
    federation = problem.federation
    if (grid := federation.value_map) is None:
        return None
    models = {"learned": theta}
    if problem.target is not None:
        models["target"] = problem.target
    phi = grid.features.matrix()
    visited = federation.occupancy @ abs(federation.features.matrix()) > 0
    known = phi @ visited.astype(float) == grid.features.values.shape[1]
    images = {
        name: np.ma.array(phi @ model, mask=~known).reshape(grid.shape).tolist()
        for name, model in models.items()
    }
    return {"labels": grid.labels, "extent": grid.extent, "images": images}
