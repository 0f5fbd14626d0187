"""One simulation: all repeats of one method on one federation."""

import json
from dataclasses import replace

import numpy as np

from hftd.engine.engine import Engine
from hftd.engine.live_engine import LiveEngine
from hftd.engine.lstd import LiveLstdEngine, LstdEngine
from hftd.errors import DivergenceError
from hftd.methods.auto_step import MOST_BACK_OFFS
from hftd.methods.schedule import recorded_rounds
from hftd.results.simulations.run import Curve, RunResult
from hftd.simulate import references
from hftd.simulate.checkpoints import run_schema
from hftd.simulate.config import Config
from hftd.simulate.problem import Federations, Problem, make_problem
from hftd.simulate.scores import Costs, Scores
from hftd.storage.checkpoints import Checkpoint, Schema
from hftd.td.features import from_basis, to_basis
from hftd.td.federation import Federation
from hftd.types import Arrays, Floats, Json, Progress

SNAPSHOT_NUMBERS = 4_000_000
UPDATES_BETWEEN_CHECKPOINTS = 20_000_000
PYTHON_STEPS_BETWEEN_CHECKPOINTS = 100_000
# How many times its natural length a model may reach: with a given step, and with `auto`.
BLOW_UP = 1000.0
EARLY_BLOW_UP = 50.0


def simulate(
    config: Config,
    federation: Federation,
    checkpoint: Checkpoint,
    threads: int | None = None,
    progress: Progress | None = None,
    own_targets: Floats | None = None,
) -> RunResult:
    """Train. If the automatic step diverges, the run starts again with half of it.

    With `own_targets`, any run is scored against them too, as those with own models always are.
    """
    problem = replace(make_problem(federation, config.training), own_targets=own_targets)
    has_own_models = problem.schedule.method.alone or problem.schedule.own_model
    if own_targets is None and (has_own_models or "agents" in config.training.record):
        problem = problem.with_own_targets()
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
        except DivergenceError as error:
            if problem.instability:
                diverged = str(error).partition(" with step size")[0].rstrip(".")
                raise DivergenceError(f"{diverged}. {problem.instability}") from None
            if not problem.automatic:
                raise
    is_plain_td = problem.schedule.beyond_analysis is None
    cause = "on this federation" if is_plain_td else f"with {problem.schedule.beyond_analysis}"
    raise DivergenceError(f"Training diverged at every step size tried: TD is unstable {cause}.")


def simulate_point(
    config: Config,
    federations: Federations,
    left_out: tuple[str, ...],
    checkpoint: Checkpoint,
    threads: int,
    progress: Progress | None = None,
    own_targets: Floats | None = None,
) -> Json:
    """The run's result as JSON, without the fields `left_out`, or else {"diverged": why}."""
    federation = federations.get(config.environment)
    try:
        result = simulate(config, federation, checkpoint, threads, progress, own_targets)
    except DivergenceError as error:
        return {"diverged": str(error)}
    text = result.model_dump_json(exclude=set(left_out))
    return dict(json.loads(text))


class _Attempt:
    """A run at one first step size."""

    def __init__(self, config: Config, problem: Problem, back_offs: int, threads: int | None):
        step_sizes = problem.schedule.step_sizes.backed_off(back_offs)
        problem = replace(problem, schedule=problem.schedule.with_step_sizes(step_sizes))
        schedule = problem.trained_schedule
        self.config = config
        self.problem = problem
        self.back_offs = back_offs
        self.costs = Costs(config.training.clock, problem.original.agents)
        self.limit = (EARLY_BLOW_UP if problem.automatic else BLOW_UP) * _natural_length(problem)
        self.engine: Engine
        is_live = problem.federation.live is not None
        setup = (problem.trained, schedule, config.seed, config.repeats)
        if schedule.method.solves:
            self.engine = (LiveLstdEngine if is_live else LstdEngine)(*setup)
            points = 24 if self.engine.size <= 200 else 4
        else:
            self.engine = (LiveEngine if is_live else Engine)(*setup, threads, self.limit)
            points = 200
        self.marks = recorded_rounds(schedule.rounds, config.training.points or points)
        self.scores = Scores(problem, config.repeats, len(self.marks), list(config.training.record))

    def train(self, checkpoint: Checkpoint, schema: Schema, progress: Progress | None) -> Floats:
        """The final models, shape (repeats, learners, d)."""
        marks = self.marks
        scores = self.scores
        tick = (lambda done: progress(done, float(marks[-1]))) if progress else None
        done = self.engine.rounds_done
        first = int(np.searchsorted(marks, done, "right")) if done else 0
        while True:
            end = self._end_of_stretch(first, checkpoint.path is not None)
            wanted = marks[first:end] if scores.arrays else marks[end - 1 : end]
            models = from_basis(self.engine.advance(wanted, tick), self.problem.basis)
            models = models.reshape(
                self.config.repeats, len(scores.learner_weights), len(wanted), -1
            )
            scores.take(first, models, self._own_models())
            if end == len(marks):
                return models[:, :, -1]
            if checkpoint.due:
                checkpoint.save(schema, self._saved())
            first = end

    def _own_models(self) -> Floats | None:
        if not self.problem.schedule.own_model:
            return None
        models = self.engine.own_models()
        if not np.abs(models).max() <= self.limit:
            raise DivergenceError(
                f"An agent's own model diverged by round {self.engine.rounds_done:,}. Use a "
                "smaller step size, or 'auto'."
            )
        return from_basis(models, self.problem.basis)

    def restore(self, saved: Arrays) -> None:
        self.engine.restore(saved)
        self.engine.seconds = float(saved["seconds"])
        self.scores.restore(saved)

    def _saved(self) -> Arrays:
        saved = self.engine.saved() | self.scores.arrays
        saved["back_offs"] = np.array(self.back_offs)
        saved["seconds"] = np.array(self.engine.seconds)
        if self.problem.basis is not None:
            saved["basis"] = self.problem.basis
        return saved

    def _end_of_stretch(self, first: int, checkpointing: bool) -> int:
        if self.problem.schedule.own_model:
            return first + 1
        end = len(self.marks)
        if self.scores.arrays:
            size = self.engine.runs * max(8, self.problem.federation.features.size)
            end = min(end, first + SNAPSHOT_NUMBERS // size)
        if checkpointing:
            per_round = self.config.repeats * self.problem.schedule.steps_per_round.sum()
            is_slow = self.config.environment.steps_in_python
            updates = PYTHON_STEPS_BETWEEN_CHECKPOINTS if is_slow else UPDATES_BETWEEN_CHECKPOINTS
            horizon = self.engine.rounds_done + updates / per_round
            end = min(end, int(np.searchsorted(self.marks, horizon)))
        return max(end, first + 1)

    def result(self, models: Floats) -> RunResult:
        problem = self.problem
        federation = problem.federation
        schedule = problem.schedule
        theta = np.einsum("l,rld->rd", self.scores.learner_weights, models)
        mean_theta = theta.mean(axis=0)
        costs = self.costs.at(self.marks, self.engine)
        reference_error = None
        if federation.live and problem.pooled:
            reference_error = references.reference_error(problem.original)
        is_chosen = self.config.training.average == "auto" and not schedule.method.solves
        return RunResult(
            theta=theta,
            curve=self._curve(costs),
            updates=self.engine.updates,
            seconds=self.engine.seconds,
            bytes_sent=round(costs["bytes"][-1]),
            step_size=None if schedule.method.solves else schedule.step_size,
            averaged_share=schedule.averaged_share if is_chosen else None,
            agents=federation.agents,
            found=federation.found,
            reference_error=reference_error,
            start_value=federation.start_value(mean_theta),
            target_start_value=federation.start_value(problem.target),
            value_map=_value_map(problem, mean_theta),
            iterates=self.scores.arrays.get("iterates"),
            warnings=self._warnings(models, reference_error),
            config=self.config.as_json(),
            **self._final_errors(models),
            **self._of_agents(models),
        )

    def _curve(self, costs: dict[str, Floats]) -> Curve:
        arrays = self.scores.arrays
        if not arrays:
            return Curve(round=[], error=[])
        columns = {"round": self.marks, "error": np.zeros(0), **costs}
        for name in ("error", "own_error"):
            if (errors := arrays.get(name + "s")) is not None:
                columns[name] = errors.mean(axis=0)
                if len(errors) > 1:
                    columns[name + "_se"] = errors.std(axis=0, ddof=1) / np.sqrt(len(errors))
        return Curve.model_validate({name: values.tolist() for name, values in columns.items()})

    def _final_errors(self, models: Floats) -> Json:
        if (pooled := self.problem.pooled) is None:
            return {}
        misses = models - pooled.solution
        value_errors = ((misses @ pooled.C) * misses).sum(axis=-1) @ self.scores.learner_weights
        fields = {"target": pooled.solution, "value_error": value_errors.mean()}
        for name in ("error", "own_error"):
            if (errors := self.scores.arrays.get(name + "s")) is not None:
                fields |= {name: errors[:, -1].mean(), name + "s": errors[:, -1]}
        return fields | {"value_errors": value_errors}

    def _of_agents(self, models: Floats) -> Json:
        if "agents" not in self.config.training.record:
            return {}
        return {
            "agent_errors": self.scores.arrays.get("agent_errors"),
            "agent_models": models if self.problem.schedule.method.alone else self._own_models(),
            "local_targets": self.problem.own_targets,
        }

    def _warnings(self, models: Floats, reference_error: float | None) -> list[str]:
        warnings = list(self.problem.warnings)
        if self.back_offs:
            warnings.append(f"The automatic step diverged, and was divided by {2**self.back_offs}.")
        if (target := self.problem.target) is not None:
            errors = self.scores.arrays["errors"]
            error = errors[:, -1].mean()
            # From a θ₀ near the target, noise alone raises the error.
            has_risen = error > max(errors[0, 0], np.square(target).sum()) > 0
            if has_risen and not self.problem.instability:
                warnings.append("The error is larger than at the start. Try a smaller step size.")
            if reference_error is not None:
                squares = self.scores.learner_weights @ np.square(models - target).mean(axis=0)
                warnings += references.warnings(self.problem.original, squares, reference_error)
        return warnings


def _natural_length(problem: Problem) -> float:
    """The length of a model that could hold this federation's values."""
    features = problem.trained.features
    transitions = problem.trained.pooled
    horizon = 1 / max(1 - float(transitions.weight @ transitions.discount), 1e-6)
    mean_norm = float(features.squared_norms @ problem.trained.occupancy) or 1.0
    length = np.abs(transitions.reward).max() * horizon * np.sqrt(features.size / mean_norm)
    models = [model for model in (problem.target, problem.schedule.initial) if model is not None]
    return float(
        max([length, *(np.linalg.norm(to_basis(model, problem.basis)) for model in models)])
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
