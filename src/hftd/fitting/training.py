"""The coordinator's rounds. The rules are those of the compiled engine, applied to arrays."""

import math
from dataclasses import dataclass, field, fields, replace

import numpy as np

from hftd.core.errors import DivergenceError
from hftd.core.types import Arrays, Floats, Ints, Progress
from hftd.fitting.pooling import Agreement
from hftd.fitting.protocol import Message, Sites, wrong_arrays
from hftd.fitting.site_trainer import is_anchored
from hftd.fitting.step_choice import StepChoice
from hftd.logs.options import FitOptions
from hftd.methods import rules
from hftd.methods.auto_step import MOST_BACK_OFFS, TIME_CONSTANTS_HELD, from_basis
from hftd.methods.catalogue import CORRECTIONS, DIVISORS, method_named
from hftd.storage.checkpoints import Checkpoint
from hftd.storage.files import digest

# Gaps from the pooled solution, relative to its size; training starts at 1.
BLOWN_UP, BACK_OFF_AT, ROUNDING = 1e3, 3.0, 1e-9
PATIENCE = 30


def tolerance(options: FitOptions) -> float:
    """Anchored steps converge geometrically, so their last digit comes cheap."""
    default = 1e-4 if is_anchored(options.method) else 1e-3
    return default if options.tolerance is None else options.tolerance


@dataclass
class State:
    """All that a checkpoint holds. `expected` is each site's likely number of local steps."""

    theta: Floats
    corrections: Floats
    taken: Ints
    joined: Ints
    expected: Floats
    reach: float
    largest_step: float
    best: Floats
    earlier: Floats
    gaps: list[float] = field(default_factory=lambda: [1.0])
    best_round: int = 0
    next_look: int = 10
    back_offs: int = 0
    bytes_sent: int = 0
    converged: bool = False

    @property
    def rounds(self) -> int:
        return len(self.gaps) - 1

    def saved(self) -> Arrays:
        return {own.name: np.asarray(getattr(self, own.name)) for own in fields(self)}

    @classmethod
    def restored(cls, saved: Arrays) -> "State":
        plain = {
            name: x.tolist() if x.ndim == 0 or name == "gaps" else x for name, x in saved.items()
        }
        return cls(**plain)  # type: ignore[arg-type]


class Training:
    """With `seconds`, each site takes as many local steps as it manages in that time."""

    def __init__(self, sites: Sites, agreed: Agreement, options: FitOptions, seconds: float | None):
        self.sites, self.agreed, self.options, self.seconds = sites, agreed, options, seconds
        self.method, self.anchored = method_named(options.method), is_anchored(options.method)
        self.choice = StepChoice(agreed.pooled, agreed.encoding.sparse, options.step_size == "auto")
        self.setup = replace(agreed.setup, basis=self.choice.basis)
        self.places = {name: index for index, name in enumerate(agreed.weights)}
        self.weights = np.array(list(agreed.weights.values()))

    def run(self, checkpoint: Checkpoint, progress: Progress | None) -> tuple[Floats, State]:
        """The model, in the encoded features, and how training went."""
        sums = self.agreed.pooled.sums
        counts = {name: own["transitions"] for name, own in self.agreed.counts.items()}
        rough = [f"{x:.7g}" for x in (np.trace(sums.A), np.abs(sums.b).sum())]
        fingerprint = digest(self.setup.options, counts, rough, self.seconds)
        saved = checkpoint.load(fingerprint)
        if saved:
            self.choice = replace(self.choice, earlier_basis=saved.pop("basis"))
            self.setup = replace(self.setup, basis=self.choice.basis)
        state = State.restored(saved) if saved else self._first_state()
        counted_from = self.sites.bytes_sent - state.bytes_sent
        while state.rounds < self.options.rounds and not state.converged:
            self._judge(state, self._round(state))
            state.bytes_sent = self.sites.bytes_sent - counted_from
            if checkpoint.due:
                checkpoint.save(fingerprint, {**state.saved(), "basis": self.choice.basis})
            if progress:
                fallen = math.log(min(1.0, max(state.gaps[-1], 1e-300))) / math.log(
                    min(0.5, tolerance(self.options) or 1e-300)
                )
                progress(min(1.0, max(fallen, state.rounds / self.options.rounds)), 1.0)
        if state.gaps[-1] > BACK_OFF_AT:
            raise self._diverged(state)
        return from_basis(state.theta, self.choice.basis), state

    def _first_state(self) -> State:
        expected = np.array(
            [self.options.local_steps or self.agreed.counts[n]["transitions"] for n in self.places],
            float,
        )
        largest_step, timed = math.inf, self.seconds is not None
        if timed or (self.choice.automatic and not self.anchored):
            requests = {name: {"timed": timed} for name in self.places}
            shapes: dict[str, tuple[int, ...]] = dict.fromkeys(
                ["norm_sum", "speed"][: 1 + timed], ()
            )
            replies = dict(
                self.sites.ask("pace", self.setup, requests, lambda _, r: wrong_arrays(r, shapes))
            )
            if not self.anchored:
                largest_step = sum(reply["norm_sum"] for reply in replies.values()) ** -0.125
            if self.seconds is not None:
                speeds = {
                    name: max(1.0, reply["speed"] * self.seconds) for name, reply in replies.items()
                }
                expected = np.array(
                    [speeds.get(name, min(speeds.values())) for name in self.places]
                )
        size, count = self.choice.basis.shape[-1], len(self.places)
        reach = (
            self.choice.reach(self.weights, expected, self.anchored)
            if self.choice.automatic
            else 0.0
        )
        theta, best, earlier = np.zeros((3, size))
        taken, joined = np.zeros((2, count), np.int64)
        return State(
            theta,
            np.zeros((count, size)),
            taken,
            joined,
            expected,
            reach,
            largest_step,
            best,
            earlier,
        )

    def _step_size(self, state: State) -> float:
        if self.options.step_size != "auto":
            return self.options.step_size
        mean_steps = float(self.weights @ state.expected)
        first = min(state.reach / mean_steps, state.largest_step)
        slowest = (
            float(self.agreed.pooled.eigenvalues.real.min()) * first * mean_steps / state.reach
        )
        hold = math.inf if self.anchored else max(20.0, TIME_CONSTANTS_HELD / slowest)
        return rules.step_size_at(
            first / 2**state.back_offs, hold * 2**state.back_offs, state.rounds
        )

    def _exchange(
        self, state: State, step_size: float, steps: Floats, seconds: float | None
    ) -> tuple[Ints, Ints, Floats] | None:
        """Who replied, with how many steps and what change. None if one of them diverged."""
        requests = {
            name: {
                "model": state.theta,
                "correction": state.corrections[index],
                "step_size": step_size,
                "steps": math.ceil(steps[index]),
                "taken": int(state.taken[index]),
                **({} if seconds is None else {"seconds": seconds}),
            }
            for name, index in self.places.items()
        }

        def check(name: str, reply: Message) -> str | None:
            if reply.get("diverged") is True:
                return None
            most, count = math.ceil(steps[self.places[name]]), reply.get("steps")
            if type(count) is not int or not (most if seconds is None else 1) <= count <= most:
                return f"it counts {count!r:.30} local steps where {most:,} were asked for"
            return wrong_arrays(reply, {"change": state.theta.shape})

        replies = dict(self.sites.ask("step", self.setup, requests, check))
        if any(reply.get("diverged") is True for reply in replies.values()):
            return None
        counts, changes = (
            np.array([reply[key] for reply in replies.values()]) for key in ("steps", "change")
        )
        return np.array([self.places[name] for name in replies]), counts, changes

    def _round(self, state: State) -> bool:
        """Returns whether every site took part."""
        alpha, correction = self._step_size(state), CORRECTIONS[self.method.correction]
        if correction == rules.FIRST_SAMPLE:
            state.corrections[:] = 0
            if probe := self._exchange(state, alpha, np.ones(len(self.places)), None):
                first = rules.direction(probe[2], alpha, 1.0)
                state.corrections[probe[0]] = np.average(first, 0, self.weights[probe[0]]) - first
        # A site that is suddenly much faster than before would make the server overshoot.
        most = state.expected * (1 if self.seconds is None else 1.5)
        if (replies := self._exchange(state, alpha, most, self.seconds)) is None:
            state.theta = np.full(state.theta.shape, np.nan)
            return True
        who, steps, changes = replies
        state.taken[who] += steps
        state.joined[who] += 1
        state.expected[who] = state.taken[who] / state.joined[who]
        kind, shares = DIVISORS[self.method.divisor], self.weights[who] / self.weights[who].sum()
        divisors = np.array(
            [
                rules.divisor(kind, k, state.taken[i], state.joined[i])
                for i, k in zip(who, steps, strict=True)
            ]
        )
        with np.errstate(all="ignore"):
            directions = rules.direction(changes, alpha, divisors[:, None])
            mean = shares @ directions
            if correction in (rules.TRACKING, rules.TRACKING_PER_STEP):
                gains = np.array([[rules.correction_gain(correction, count)] for count in steps])
                state.corrections[who] = rules.corrected(
                    state.corrections[who], gains, mean - directions
                )
            move = rules.server_move(mean, self.method.server_rate * alpha, shares @ divisors)
            whitener = self.choice.preconditioner
            state.theta = state.theta + (move if whitener is None else whitener @ move)
        return len(who) == len(self.places)

    def _judge(self, state: State, everyone: bool) -> None:
        """After a round: converged, settled elsewhere, or in need of a smaller step."""
        pooled, basis, close = self.agreed.pooled, self.choice.basis, tolerance(self.options)
        with np.errstate(all="ignore"):
            gap = pooled.gap(from_basis(state.theta, basis))
        state.gaps.append(gap)
        exact = self.anchored and everyone
        if gap < state.gaps[state.best_round] or not everyone:
            state.best, state.best_round = state.theta, state.rounds
        stuck = exact and gap > ROUNDING and state.rounds - state.best_round > PATIENCE
        if not self.choice.automatic:
            if not gap <= BLOWN_UP:
                raise self._diverged(state)
        elif stuck or not gap <= BACK_OFF_AT:
            if state.back_offs == MOST_BACK_OFFS:
                raise self._diverged(state)
            state.theta, state.gaps[-1] = state.best, state.gaps[state.best_round]
            state.corrections[:], state.back_offs, state.best_round = (
                0,
                state.back_offs + 1,
                state.rounds,
            )
            return
        state.converged = gap <= close
        if state.rounds >= state.next_look:
            moved = pooled.size_of(from_basis(state.theta - state.earlier, basis))
            state.converged |= not exact and moved < close * pooled.size_of(
                from_basis(state.theta, basis)
            )
            state.earlier, state.next_look = (
                state.theta,
                state.rounds + (10 if self.anchored else state.rounds),
            )

    def _diverged(self, state: State) -> DivergenceError:
        if self.choice.automatic:
            return DivergenceError("Training diverged at every step size tried. Use --method lstd.")
        return DivergenceError(
            f"Training diverged in round {state.rounds:,} with step size {self.options.step_size}. "
            "Use a smaller --step-size, or leave it out to have one chosen."
        )
