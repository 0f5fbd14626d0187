"""An approximate error curve: a round as a linear map with additive noise.

The noise is each agent's (long-run) covariance where the iterates settle. Markov sampling adds
a bias of order α, corrections are taken to keep up with θ, and a falling step falls in stairs.
"""

import math

import numpy as np

from hftd.methods.schedule import Schedule
from hftd.theory.rounds import LocalRun, NoisyMap, local_runs, settling_point
from hftd.theory.system import CALL, System
from hftd.types import Floats, Ints

STAIR = 1.2
MOST_LAGS = 200


def approximate_cost(system: System, schedule: Schedule) -> float:
    steps = schedule.local_steps
    stairs = 1 + math.log(max(1.0, schedule.rounds / schedule.hold), STAIR)
    products = float((steps.high - steps.low + 2 * np.log2(steps.low) + 3).sum()) * (stairs + 1)
    per_product = 14 * system.size**3 + 6 * CALL
    return (products + 400 * (8 if schedule.average else 1)) * per_product


class ApproximateCurve:
    def __init__(self, system: System, schedule: Schedule) -> None:
        self.system = system
        self.schedule = schedule
        self.centre = settling_point(system, schedule)
        self.covariances = [agent.covariance(self.centre) for agent in system.agents]
        self.lags = [
            agent.lag_biases(self.centre, min(int(most), MOST_LAGS)) if agent.markov else None
            for agent, most in zip(system.agents, schedule.local_steps.high, strict=True)
        ]
        self._stairs: dict[int, NoisyMap] = {}

    def errors(self, marks: Ints, average_from: int) -> Floats:
        """The state is θ − θ*, and after `average_from` rounds its running sum too."""
        k = self.system.size
        hold = self.schedule.hold
        mean = np.append(self.system.first_miss, np.zeros(k))
        covariance = np.zeros((2 * k, 2 * k))
        done = 0
        errors = []
        for mark in marks.tolist():
            while done < mark:
                stair = 0 if done + 1 <= hold else 1 + int(math.log((done + 1) / hold, STAIR))
                end = min(mark, max(done + 1, int(min(hold * STAIR**stair, mark))))
                summing = done >= average_from
                end = end if summing else min(end, average_from)
                step = self._round(stair)
                step = (_with_sum(step) if summing else step).repeated(end - done)
                live = slice(len(step.M))
                mean[live] = step.M @ mean[live] + step.shift
                covariance[live, live] = step.M @ covariance[live, live] @ step.M.T + step.Q
                done = end
            part = slice(k, None) if mark > average_from else slice(k)
            count = max(1, mark - average_from)
            moment = covariance[part, part] + np.outer(mean[part], mean[part])
            errors.append((self.system.metric * moment).sum() / count**2)
        return np.array(errors)

    def _round(self, stair: int) -> NoisyMap:
        if stair not in self._stairs:
            alpha = self.schedule.step_size / (STAIR ** (stair - 0.5) if stair else 1)
            corrected = self.schedule.method.corrects
            pull, shift, noise = (self._corrected if corrected else self._uncorrected)(alpha)
            M = np.eye(self.system.size) - alpha * pull
            self._stairs[stair] = NoisyMap(M, alpha * shift, alpha**2 * noise)
        return self._stairs[stair]

    def _uncorrected(self, alpha: float) -> tuple[Floats, Floats, Floats]:
        system = self.system
        pull = np.zeros(system.A.shape)
        shift = np.zeros(system.size)
        noise = np.zeros(system.A.shape)
        for index, runs in enumerate(local_runs(system, self.schedule, alpha, self.covariances)):
            agent = system.agents[index]
            mean_move = np.zeros(system.size)
            bias = self._markov_bias(index, runs, alpha)
            for run in runs:
                gain = run.chance * run.weight * run.S
                pull += gain @ agent.A
                shift += gain @ (agent.mean_direction(system.target) + bias)
                # A drawn number of steps makes even the mean move random.
                move = run.S @ agent.mean_direction(self.centre)
                squares = run.squared_weight * run.noise + run.weight**2 * np.outer(move, move)
                noise += run.chance * squares
                mean_move += run.chance * run.weight * move
            noise -= np.outer(mean_move, mean_move)
        return pull, shift, noise

    def _corrected(self, alpha: float) -> tuple[Floats, Floats, Floats]:
        """Whatever a local run damps, the correction makes up in later rounds."""
        system = self.system
        schedule = self.schedule
        steps = schedule.local_steps.mean
        p = system.weights
        scale = schedule.method.server_rate * float(p @ steps)
        gain = alpha / schedule.step_size if schedule.method.averages_corrections else 1.0
        # The variance of a moving average with that gain, as a share of one round's.
        noise_taken_up = gain / (2 - gain)
        shift = np.zeros(system.size)
        noise = np.zeros(system.A.shape)
        for index, runs in enumerate(local_runs(system, schedule, alpha, self.covariances)):
            S = np.asarray(sum(run.chance * run.S for run in runs))
            undamp = np.linalg.pinv(S)
            # A drawn number of steps multiplies the noise that the correction has taken up.
            variance_of_S = sum(run.chance * np.square(run.S - S).sum() for run in runs)
            spread = noise_taken_up * variance_of_S / np.square(S).sum()
            own_noise = undamp @ sum(run.chance * run.noise for run in runs) @ undamp.T
            noise += (scale * p[index]) ** 2 * own_noise / (1 - spread * (1 - p[index]))
            shift += scale * p[index] * self._markov_bias(index, runs, alpha)
        return scale * system.A, shift, noise

    def _markov_bias(self, index: int, runs: list[LocalRun], alpha: float) -> Floats:
        """Earlier noise is in θᵢ in full if it is from this round, else by the server's weight."""
        if (lags := self.lags[index]) is None:
            return np.zeros(self.system.size)
        each, whole = lags
        lag = np.arange(1, len(each) + 1)
        steps = np.array([run.steps for run in runs])
        same_round = np.maximum(steps[:, None] - lag, 0).sum(axis=0) / steps.sum()
        weight = sum(run.chance * run.weight for run in runs)
        return np.asarray(-alpha * (weight * whole + (1 - weight) * same_round @ each))


def _with_sum(step: NoisyMap) -> NoisyMap:
    M = np.block([[step.M, 0 * step.M], [step.M, np.eye(len(step.M))]])
    return NoisyMap(M, np.tile(step.shift, 2), np.tile(step.Q, (2, 2)))
