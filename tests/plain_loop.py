"""Every method and part as a plain NumPy loop, written from their definitions."""

from dataclasses import replace

import numpy as np

from hftd.engine import layout
from hftd.engine.engine import Engine
from hftd.methods.catalogue import algorithm_named
from hftd.methods.schedule import LocalSteps, Schedule

MASK = 2**64 - 1
GOLDEN = 0x9E3779B97F4A7C15
STRIDE = 0xA0761D6478BD642F
ENVIRONMENTS = {
    "dense": {"kind": "garnet", "agents": 5, "features": 5},
    "dense, 64 wide": {"kind": "garnet", "agents": 3, "features": 64},
    "dense, many agents": {"kind": "garnet", "agents": 70, "features": 11},
    "tabular": {"agents": 4, "weights": [1, 2, 3, 4]},
    "sparse": {"kind": "garnet", "agents": 4, "features": 5000, "active_features": 3},
    "tiles": {"kind": "mountain-car", "agents": 3, "tilings": 8, "steps": 250},
}


def splitmix(bits):
    bits &= MASK
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & MASK
    return bits ^ bits >> 31


def below(bits, count):
    return (bits >> 32) * int(count) >> 32


class Samples:
    """The engine's random streams, in Python's own integers."""

    def __init__(self, engine, schedule):
        self.source = engine.source
        self.schedule = schedule
        self.keys = engine.state.keys.tolist()
        self.position = engine.state.position.tolist()
        self.taken = [0] * len(self.keys)
        self.seeds = [key >> 12 for key in self.keys]

    def _bits(self, agent, stream, index):
        return splitmix((self.keys[agent] ^ stream) + (index + 1) * GOLDEN)

    def round(self, index):
        chosen = {}
        steps = self.schedule.local_steps
        chances = self.schedule.chances
        for agent in range(len(self.keys)):
            bits = self._bits(agent, 0x8CB92BA72F3D8DD7, index)
            wanted = self.schedule.participants - len(chosen)
            is_drawn = below(bits, len(self.keys) - agent) < wanted
            if is_drawn if chances is None else bits / 2**64 < chances[agent]:
                choices = len(steps.support(agent))
                extra = below(self._bits(agent, 0xD1B54A32D192ED03, index), choices)
                chosen[agent] = [self.draw(agent) for _ in range(steps.low[agent] + extra)]
        return chosen

    def delay(self, agent, index):
        if (delays := self.schedule.delays) is None:
            return 0
        choices = delays.high[agent] - delays.low[agent] + 1
        extra = below(self._bits(agent, 0xDB4F0B9175AE2165, index), choices)
        return min(index, delays.low[agent] + extra)

    def uniform(self, agent, length):
        stream = splitmix(self.seeds[agent])
        self.seeds[agent] += 1
        return np.array([splitmix(stream + (j + 1) * GOLDEN) / 2**64 for j in range(length)])

    def draw(self, agent):
        source = self.source
        self.taken[agent] = self.taken[agent] + 1
        first, end = source.offsets[agent : agent + 2]
        if source.sampler == layout.REPLAY:
            row = first + self.position[agent]
            self.position[agent] = (self.position[agent] + 1) % (end - first)
            return row
        if source.sampler == layout.CHAIN:
            first, end = source.rows[agent * source.states + self.position[agent] :][:2]
        counter = (self.keys[agent] + self.taken[agent] * STRIDE) & MASK
        product = counter * (counter ^ 0xE7037ED1A0B428DB)
        bits = (product ^ product >> 64) & MASK
        row = first + below(bits, end - first)
        if source.weighted and bits & 0xFFFFFFFF >= source.records[row]["threshold"]:
            row = source.records[row]["alias"]
        self.position[agent] = int(source.records[row]["next_state"])
        return row


def compressed(vector, compression, draw):
    if compression.kind == "top-k":
        largest = sorted(range(len(vector)), key=lambda j: -abs(vector[j]))[: compression.k]
        return vector * np.isin(np.arange(len(vector)), largest)
    if compression.kind == "sign":
        return np.where(vector < 0, -1, 1) * np.linalg.norm(vector, 1) / len(vector)
    levels = np.linspace(-1, 1, 2**compression.bits) * np.abs(vector).max()
    lower = np.clip(np.searchsorted(levels, vector, "right") - 1, 0, len(levels) - 2)
    chance_of_upper = (vector - levels[lower]) / (levels[1] - levels[0])
    return levels[lower + (draw() >= 1 - chance_of_upper)]


def aggregated(values, weights, aggregation):
    """Of the rows of a matrix."""
    if aggregation is None:
        return weights @ values / weights.sum()
    if aggregation.kind == "median-of-means":
        count = max(1, len(values) // aggregation.group_size)
        groups = [slice(first, None, count) for first in range(count)]
        values = np.array([np.average(values[own], 0, weights[own]) for own in groups])
        weights = np.array([weights[own].sum() for own in groups])
    trimmed = (len(values) - 1) // 2
    if aggregation.kind == "trimmed-mean":
        trimmed = int(aggregation.share * len(values))
    if np.ptp(weights) == 0:
        return np.sort(values, axis=0)[trimmed : len(values) - trimmed].mean(axis=0)
    order = np.argsort(values, axis=0)
    share = trimmed / len(values)
    quantiles = np.clip(np.cumsum(weights[order], axis=0) / weights.sum(), share, 1 - share)
    kept = np.diff(quantiles, axis=0, prepend=share)
    return np.average(np.take_along_axis(values, order, axis=0), 0, kept)


class PlainLoop:
    def __init__(self, federation, schedule, samples):
        self.phi = federation.features.to_array()
        self.edges = federation.transitions
        self.weights = federation.weights
        self.schedule = schedule
        self.samples = samples
        self.name = schedule.method.name
        first = np.zeros(self.phi.shape[1]) if schedule.initial is None else schedule.initial
        self.xi, self.traces = np.zeros((2, federation.agents, len(first)))
        self.own, self.personal = np.tile(first, (2, federation.agents, 1))
        self.counts = [[] for _ in self.xi]
        self.unsent = {}
        self.thetas = [first]
        self.controls = [0 * first]
        self.tallies = []

    def run(self):
        """The server's model or each learner's, and the personal models."""
        models = []
        for index in range(self.schedule.rounds):
            drawn = self.samples.round(index)
            self.tallies.append({agent: len(rows) for agent, rows in drawn.items()})
            theta, control = (
                self.round(index, drawn) if drawn else (self.thetas[-1], self.controls[-1])
            )
            self.thetas.append(theta)
            self.controls.append(control)
            models.append(
                (self.own.copy() if self.name == "local" else theta[None], self.personal.copy())
            )
        kept = models[len(models) // 5 :] if self.schedule.average else models[-1:]
        return [np.mean(own, axis=0) for own in zip(*kept, strict=True)]

    def td_error(self, row, model):
        edges = self.edges
        following = edges.discount[row] * self.phi[edges.next_state[row]]
        return edges.reward[row] + (following - self.phi[edges.state[row]]) @ model

    def exchange(self, field, who, vectors):
        """What each agent sent, and what the server makes of it."""
        schedule = self.schedule
        sent = np.array(vectors)
        for place, agent in enumerate(who if schedule.compression else []):
            wanted = sent[place] + self.unsent.get((field, agent), 0)
            sent[place] = compressed(
                wanted, schedule.compression, lambda i=agent: self.samples.uniform(i, sent.shape[1])
            )
            self.unsent[field, agent] = (wanted - sent[place]) * schedule.compression.feedback
        arrived = sent.copy()
        if corruption := schedule.corruption:
            arrived[np.array(who) < round(corruption.share * len(self.xi))] *= -corruption.scale
        return sent, aggregated(arrived, self.weights[who], schedule.aggregation)

    def take_steps(self, agent, rows, start, correction, alpha):
        edges = self.edges
        own = self.own[agent]
        personal = self.personal[agent]
        trace = self.traces[agent]
        own[:] = own if self.name == "local" else start
        for row in rows:
            trace += self.phi[edges.state[row]]
            own += alpha * (self.td_error(row, own) * trace + correction)
            if (pull := self.schedule.personal_pull) is not None:
                personal += alpha * (
                    self.td_error(row, personal) * trace + pull * (start - personal)
                )
            ended = edges.ends is not None and edges.ends[row]
            trace *= 0 if ended else self.schedule.trace * edges.discount[row]

    def round(self, index, drawn):
        schedule = self.schedule
        name = self.name
        factor = (
            schedule.step_factor(index)
            if schedule.step_factor
            else min(1, schedule.hold / (index + 1))
        )
        alpha = schedule.step_size * factor
        who = list(drawn)
        seen = [index - self.samples.delay(agent, index) for agent in who]
        starts = np.array(self.thetas)[seen]
        seen_controls = np.array(self.controls)[seen]
        if name == "fedhsa":
            firsts = [drawn[agent][0] for agent in who]
            errors = [self.td_error(row, start) for row, start in zip(firsts, starts, strict=True)]
            probes = np.array(errors)[:, None] * (
                self.traces[who] + self.phi[self.edges.state[firsts]]
            )
            sent, mean = self.exchange("probe", who, probes)
            self.xi[who] = mean - sent
        corrections = seen_controls - self.xi[who] if name == "scaffold" else self.xi[who]
        for agent, start, correction in zip(who, starts, corrections, strict=True):
            self.take_steps(agent, drawn[agent], start, correction, alpha)
            self.counts[agent].append(len(drawn[agent]))
        changes = self.own[who] - starts
        steps = np.array([[len(drawn[agent])] for agent in who], float)
        control = self.controls[-1]
        if name in ("hftd", "hftd-cv", "hftd-acv"):
            divisors = (
                steps if name == "hftd" else np.array([[np.mean(self.counts[i])] for i in who])
            )
            sent, mean = self.exchange("direction", who, changes / (alpha * divisors))
            move = alpha * aggregated(divisors, self.weights[who], schedule.aggregation) * mean
            self.xi[who] += {"hftd": 0, "hftd-cv": 1, "hftd-acv": factor}[name] * (mean - sent)
        elif name == "scaffold":
            move = self.exchange("change", who, changes)[1]
            sent, mean = self.exchange("control", who, changes / (alpha * steps) - seen_controls)
            self.xi[who] += sent
            control = control + self.weights[who].sum() * mean
        else:
            sent, mean = self.exchange("direction", who, changes / alpha)
            move = alpha * mean
            self.xi[who] += (name == "scafflsa") * (mean - sent) / steps
        theta = self.thetas[-1] + move
        return theta * min(1, schedule.radius / np.linalg.norm(theta)), control


def check(federation, method, sampling, **changes):
    """Returns the engine and the loop, which have both run."""
    low = 1 + 3 * (np.arange(federation.agents) % 4)
    schedule = Schedule(algorithm_named(method), sampling, 20, 0.03, LocalSteps.fixed(low))
    schedule = replace(schedule, **changes)
    engine = Engine(federation, schedule, seed=7)
    loop = PlainLoop(federation, schedule, Samples(engine, schedule))
    expected, personal = loop.run()
    assert np.abs(expected).max() > 1e-3
    found = engine.advance(np.array([3, 20]))[:, -1]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)
    if schedule.own_model:
        np.testing.assert_allclose(engine.own_models()[0], personal, rtol=0, atol=1e-10)
    return engine, loop
