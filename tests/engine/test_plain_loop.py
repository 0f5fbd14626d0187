"""The compiled engine against a plain NumPy loop, written from the methods' definitions."""

from dataclasses import replace

import numpy as np
import pytest

from hftd.engine import layout
from hftd.engine.engine import Engine
from hftd.environments.catalogue import environment_settings
from hftd.methods.catalogue import algorithm_named
from hftd.methods.schedule import LocalSteps, Schedule
from hftd.td.features import Features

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

    def round(self, index):
        chosen = {}
        steps = self.schedule.local_steps
        tick = (index + 1) * GOLDEN
        for agent, key in enumerate(self.keys):
            wanted = self.schedule.participants - len(chosen)
            if below(splitmix((key ^ 0x8CB92BA72F3D8DD7) + tick), len(self.keys) - agent) < wanted:
                extra = below(
                    splitmix((key ^ 0xD1B54A32D192ED03) + tick), len(steps.support(agent))
                )
                chosen[agent] = [self.draw(agent) for _ in range(steps.low[agent] + extra)]
        return chosen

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


def plain_loop(federation, schedule, samples):
    phi = federation.features.to_array()
    edges = federation.transitions
    name = schedule.method.name
    theta = np.zeros(phi.shape[1])
    history = []
    xi, traces, own = np.zeros((3, federation.agents, len(theta)))
    counts = [[] for _ in xi]

    def td_error(row, model):
        return (
            edges.reward[row]
            + (edges.discount[row] * phi[edges.next_state[row]] - phi[edges.state[row]]) @ model
        )

    for index in range(schedule.rounds):
        alpha = schedule.step_size * min(1, schedule.hold / (index + 1))
        drawn = samples.round(index)
        who = list(drawn)
        p = federation.weights[who] / federation.weights[who].sum()
        if name == "fedhsa":
            firsts = np.array(
                [td_error(drawn[i][0], theta) * phi[edges.state[drawn[i][0]]] for i in who]
            )
            xi[who] = p @ firsts - firsts
        for i in who:
            own[i] = own[i] if name == "local" else theta
            counts[i].append(len(drawn[i]))
            for row in drawn[i]:
                traces[i] += phi[edges.state[row]]
                own[i] += alpha * (td_error(row, own[i]) * traces[i] + xi[i])
                ended = edges.ends is not None and edges.ends[row]
                traces[i] *= 0 if ended else schedule.trace * edges.discount[row]
        steps = np.array([np.mean(counts[i]) if name == "hftd-cv" else len(drawn[i]) for i in who])
        if name in ("hftd", "hftd-cv"):
            directions = (own[who] - theta) / (alpha * steps[:, None])
            theta = theta + alpha * (p @ steps) * (p @ directions)
            xi[who] += (name == "hftd-cv") * (p @ directions - directions)
        else:
            theta = p @ own[who]
            xi[who] += (name == "scafflsa") * (theta - own[who]) / (alpha * steps[:, None])
        theta = theta * min(1, schedule.radius / np.linalg.norm(theta))
        history.append(own.copy() if name == "local" else theta[None])
    return np.mean(history[schedule.rounds // 5 :], axis=0) if schedule.average else history[-1]


def check(federation, method, sampling, **changes):
    low = 1 + 3 * (np.arange(federation.agents) % 4)
    schedule = replace(
        Schedule(algorithm_named(method), sampling, 20, 0.03, LocalSteps.fixed(low)), **changes
    )
    engine = Engine(federation, schedule, seed=7)
    expected = plain_loop(federation, schedule, Samples(engine, schedule))
    assert np.abs(expected).max() > 1e-3
    np.testing.assert_allclose(
        engine.advance(np.array([3, 20]))[:, -1], expected, rtol=0, atol=1e-10
    )


@pytest.fixture(scope="module", params=ENVIRONMENTS)
def federation(request):
    return environment_settings(ENVIRONMENTS[request.param]).federation()


@pytest.mark.parametrize("sampling", ["iid", "markov"])
@pytest.mark.parametrize("method", ["hftd", "fedtd", "hftd-cv", "scafflsa", "fedhsa", "local"])
def test_every_method(federation, method, sampling):
    check(federation, method, sampling)


@pytest.mark.parametrize("method", ["hftd", "hftd-cv", "scafflsa", "fedhsa"])
def test_drawn_steps_partial_participation_decay_and_averaging(federation, method):
    drawn = LocalSteps(np.full(federation.agents, 2), np.full(federation.agents, 9))
    check(
        federation, method, "markov", local_steps=drawn, participation=0.6, hold=6.0, average=True
    )


@pytest.mark.parametrize("method", ["hftd", "hftd-cv"])
def test_traces_and_projection(federation, method):
    check(federation, method, "markov", trace=0.7, radius=0.2)


def test_more_steps_than_the_tape_holds():
    federation = environment_settings(ENVIRONMENTS["tabular"]).federation()
    check(
        federation,
        "hftd-cv",
        "markov",
        local_steps=LocalSteps.fixed(np.array([1500, 1, 700, 40])),
        step_size=0.002,
    )


def test_sparse_and_dense_tables_agree():
    sparse = environment_settings(ENVIRONMENTS["tiles"]).federation()
    dense = replace(sparse, features=Features.dense(sparse.features.to_array()))
    schedule = Schedule(
        algorithm_named("hftd"), "iid", 50, 0.02, LocalSteps.fixed(np.array([3, 9, 5]))
    )
    models = [Engine(own, schedule, 1).advance(np.array([50])) for own in (sparse, dense)]
    np.testing.assert_allclose(*models, atol=1e-12)
