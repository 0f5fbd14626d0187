"""One simulation: all repeats of one method on one federation."""

import json
from dataclasses import replace

import numpy as np

from hftd.core.errors import DivergenceError
from hftd.core.federation import Federation
from hftd.core.types import Arrays, Floats, Ints, Json, Progress
from hftd.engines.compiled.engine import Engine
from hftd.engines.lstd import LstdEngine
from hftd.methods.auto_step import MOST_BACK_OFFS, from_basis
from hftd.methods.catalogue import numbers_sent
from hftd.methods.schedule import recorded_rounds
from hftd.runs.config import Config
from hftd.runs.problem import Federations, Problem, make_problem
from hftd.runs.results import Curve, RunResult
from hftd.storage.checkpoints import Checkpoint
from hftd.storage.files import digest

SNAPSHOT_NUMBERS = 4_000_000
UPDATES_BETWEEN_CHECKPOINTS = 20_000_000
# How many times its natural length a model may reach: with a given step, and with `auto`.
BLOW_UP, EARLY_BLOW_UP = 1000.0, 50.0


def simulate(
    config: Config,
    federation: Federation,
    checkpoint: Checkpoint,
    threads: int | None = None,
    progress: Progress | None = None,
) -> RunResult:
    problem = make_problem(federation, config.training)
    fingerprint = _fingerprint(config, federation) if checkpoint.path else ""
    saved = checkpoint.load(fingerprint)
    if saved and "basis" in saved:
        # Another processor may choose other eigenvectors.
        problem = replace(problem, basis=saved["basis"])
    back_offs = int(saved["back_offs"]) if saved else 0
    while True:
        run = _Run(config, problem, back_offs, threads)
        if saved:
            run.engine.restore(saved)
            run.errors[:], run.engine.seconds = saved["errors"], float(saved["seconds"])
        try:
            return run.result(run.train(checkpoint, fingerprint, progress))
        except DivergenceError:
            if not problem.automatic:
                raise
            if back_offs == MOST_BACK_OFFS:
                raise DivergenceError(
                    "Training diverged at every step size tried: TD is unstable on this federation."
                ) from None
            back_offs, saved = back_offs + 1, None


def simulate_point(
    config: Config,
    federations: Federations,
    left_out: tuple[str, ...],
    checkpoint: Checkpoint,
    threads: int,
    progress: Progress | None = None,
) -> Json:
    """The run's result as JSON, without the fields `left_out`, or else {"diverged": why}."""
    try:
        result = simulate(
            config, federations.get(config.environment), checkpoint, threads, progress
        )
    except DivergenceError as error:
        return {"diverged": str(error)}
    return dict(
        json.loads(result.model_dump_json(exclude={"theta", "target", "config", *left_out}))
    )


def _fingerprint(config: Config, federation: Federation) -> str:
    """Of the data too, in single precision, so that another processor's rounding passes."""
    edges = federation.transitions
    numbers = (edges.reward, edges.discount, federation.features.values, federation.weights)
    visits = np.round(np.bincount(edges.next_state, edges.weight), 5)
    return digest(config.as_json(), edges.state, visits, *(x.astype(np.float32) for x in numbers))


class _Run:
    def __init__(self, config: Config, problem: Problem, back_offs: int, threads: int | None):
        schedule = problem.schedule
        for _ in range(back_offs):
            schedule = schedule.backed_off()
        self.config, self.back_offs = config, back_offs
        self.problem = problem = replace(problem, schedule=schedule)
        self.engine: Engine
        if schedule.method.name == "lstd":
            self.engine = LstdEngine(problem.trained, schedule, config.seed, config.repeats)
            points = 24 if self.engine.size <= 200 else 4
        else:
            limit = (EARLY_BLOW_UP if problem.automatic else BLOW_UP) * _natural_length(problem)
            self.engine = Engine(
                problem.trained, schedule, config.seed, config.repeats, threads, limit
            )
            points = 200
        self.marks = recorded_rounds(schedule.rounds, points)
        self.errors = np.zeros((config.repeats, len(self.marks)))
        self.shares = problem.federation.weights if self.engine.rule.parts > 1 else np.ones(1)

    def train(self, checkpoint: Checkpoint, fingerprint: str, progress: Progress | None) -> Floats:
        """The final models, shape (repeats, learners, d)."""
        engine, marks, target = self.engine, self.marks, self.problem.target
        tick = (lambda done: progress(done, float(marks[-1]))) if progress else None
        first = (
            int(np.searchsorted(marks, engine.rounds_done, "right")) if engine.rounds_done else 0
        )
        while True:
            end = self._end_of_stretch(first, checkpoint.path is not None)
            wanted = marks[first:end] if target is not None else marks[end - 1 : end]
            models = from_basis(engine.advance(wanted, tick), self.problem.basis)
            models = models.reshape(self.config.repeats, len(self.shares), len(wanted), -1)
            if target is not None:
                squares = np.square(models - target).sum(axis=-1)
                self.errors[:, first:end] = sum(
                    s * squares[:, i] for i, s in enumerate(self.shares)
                )
            if end == len(marks):
                return models[:, :, -1]
            if checkpoint.due:
                checkpoint.save(fingerprint, self._saved())
            first = end

    def _saved(self) -> Arrays:
        own = {"errors": self.errors, "back_offs": self.back_offs, "seconds": self.engine.seconds}
        own |= {} if self.problem.basis is None else {"basis": self.problem.basis}
        return self.engine.saved() | {name: np.asarray(value) for name, value in own.items()}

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
        problem, federation, schedule = self.problem, self.problem.federation, self.problem.schedule
        theta = np.einsum("l,rld->rd", self.shares, models)
        warnings, exact = list(problem.warnings), {}
        if self.back_offs:
            warnings.append(f"The automatic step diverged, and was divided by {2**self.back_offs}.")
        if problem.target is not None and problem.pooled is not None:
            misses = models - problem.target
            value_errors = ((misses @ problem.pooled.C) * misses).sum(axis=-1) @ self.shares
            exact = {
                "target": problem.target,
                "error": self.errors[:, -1].mean(),
                "value_error": value_errors.mean(),
                "errors": self.errors[:, -1],
                "value_errors": value_errors,
            }
            if self.errors[:, -1].mean() > self.errors[0, 0] > 0:
                warnings.append("The error is larger than at the start. Try a smaller step size.")
        numbers = numbers_sent(schedule.method, federation.features.size, schedule.rounds)
        senders = federation.agents if schedule.method.name == "lstd" else schedule.participants
        return RunResult(
            theta=theta,
            curve=_curve(self.marks, self.errors if exact else None),
            updates=self.engine.updates,
            seconds=self.engine.seconds,
            bytes_sent=8 * numbers * senders,
            step_size=None if schedule.method.name == "lstd" else schedule.step_size,
            agents=federation.agents,
            warnings=warnings,
            config=self.config.as_json(),
            **exact,
            **_values(problem, theta.mean(axis=0)),
        )


def _natural_length(problem: Problem) -> float:
    """The length of a model that could hold this federation's values."""
    federation, edges = problem.trained, problem.trained.pooled
    horizon = 1 / max(1 - float(edges.weight @ edges.discount), 1e-6)
    mean_norm = float(federation.features.squared_norms @ federation.occupancy) or 1.0
    length = np.abs(edges.reward).max() * horizon * np.sqrt(federation.features.size / mean_norm)
    if problem.target is None:
        return float(length)
    target, basis = problem.target, problem.basis
    if basis is not None:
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


def _values(problem: Problem, theta: Floats) -> Json:
    """The value of the start states, and value maps, of the mean model and of the target."""
    federation = problem.federation
    fields: Json = {
        "start_value": federation.start_value(theta),
        "target_start_value": federation.start_value(problem.target),
    }
    models = {"learned": theta} | ({} if problem.target is None else {"target": problem.target})
    if (grid := federation.value_map) is not None:
        phi = grid.features.matrix()
        visited = federation.occupancy @ abs(federation.features.matrix()) > 0
        known = phi @ visited.astype(float) == grid.features.values.shape[1]
        images = {
            name: np.ma.array(phi @ model, mask=~known).reshape(grid.shape).tolist()
            for name, model in models.items()
        }
        fields["value_map"] = {"labels": grid.labels, "extent": grid.extent, "images": images}
    return fields
