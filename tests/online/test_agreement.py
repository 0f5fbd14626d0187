"""`Server` and `Agent` against a plain NumPy loop, and against the engine on the same samples."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain_loop import ENVIRONMENTS, PlainLoop, Samples
from scipy import sparse

import hftd
from hftd.engine.engine import Engine
from hftd.environments.catalogue import environment_settings
from hftd.methods.catalogue import algorithm_named
from hftd.methods.robustness import Aggregation
from hftd.methods.schedule import Delays, LocalSteps, Schedule

METHODS = ["hftd", "fedtd", "hftd-cv", "hftd-acv", "scafflsa", "scaffold", "fedhsa"]
ROUNDS = 15


def one_by_one(agent, here, reward, discount, there, ends):
    for transition in zip(here, reward, discount, there, ends, strict=True):
        agent.observe(*transition)


def as_batch(agent, *columns):
    agent.observe(*columns)


def as_sparse_batch(agent, here, reward, discount, there, ends):
    agent.observe(sparse.csr_array(here), reward, discount, sparse.coo_matrix(there), ends)


def as_dicts(agent, here, reward, discount, there, ends):
    here, there = (
        [{j: row[j] for j in np.flatnonzero(row)} for row in own] for own in (here, there)
    )
    one_by_one(agent, here, reward, discount, there, ends)


FORMS = [one_by_one, as_batch, as_sparse_batch, as_dicts]


def play(federation, schedule, samples, forms=FORMS, compiled=True, **options):
    """Messages travel as bytes. Each agent's transitions come in two parts of different forms."""
    phi = federation.features.to_array()
    edges = federation.transitions
    ends = np.zeros(len(edges), bool) if edges.ends is None else edges.ends
    agents = [hftd.Agent(f"agent {i}", compiled=compiled) for i in range(federation.agents)]
    weights = {agent.name: weight for agent, weight in zip(agents, federation.weights, strict=True)}
    method = schedule.method
    server = hftd.Server(phi.shape[1], method.name, schedule.step_size, weights=weights, **options)
    for index in range(schedule.rounds):
        drawn = samples.round(index)
        for exchange in range(1 + method.probes):
            for i, rows in drawn.items():
                news = server.broadcast(agents[i].name if i % 2 else None)
                agents[i].begin(news.to_bytes(), steps=len(rows))
                for part, own in enumerate([] if exchange else [rows[:2], rows[2:]]):
                    columns = (edges.reward[own], edges.discount[own], phi[edges.next_state[own]])
                    form = forms[(index + part) % len(forms)]
                    form(agents[i], phi[edges.state[own]], *columns, ends[own])
            server.combine([agents[i].finish().to_bytes() for i in drawn])
    return server


def truths(environment, method, **changes):
    """The federation, the schedule, fresh samples, and the results of the loop and the engine."""
    federation = environment_settings(ENVIRONMENTS[environment]).federation()
    steps = LocalSteps(np.full(federation.agents, 1), np.full(federation.agents, 9))
    schedule = replace(Schedule(algorithm_named(method), "markov", ROUNDS, 0.03, steps), **changes)
    engine = Engine(federation, schedule, seed=7)
    samples = Samples(engine, schedule)
    plain = PlainLoop(federation, schedule, Samples(engine, schedule)).run()[0][0]
    return federation, schedule, samples, [plain, engine.advance(np.array([ROUNDS]))[0, 0]]


def assert_agrees(found, expected):
    for own in expected:
        assert np.abs(own).max() > 1e-3
        np.testing.assert_allclose(found, own, rtol=0, atol=1e-12)


@pytest.mark.parametrize("environment", ["dense", "tabular", "tiles"])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_with_drawn_steps_and_missing_agents(environment, method):
    *setup, expected = truths(environment, method, participation=0.6)
    assert_agrees(play(*setup).theta, expected)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("method", ["hftd-acv", "fedhsa"])
def test_traces_projection_a_falling_step_a_start_and_the_average(method, compiled):
    initial = np.linspace(0, 0.01, 800)
    changes = {"trace": 0.7, "radius": 0.6, "initial": initial, "average": True}
    *setup, expected = truths("tiles", method, step_factor=lambda t: (1 + t / 3) ** -0.5, **changes)
    options = {"trace": 0.7, "projection": 0.6, "initial": initial, "average_from": ROUNDS // 5}
    falling = {"power": 0.5, "scale": 3}
    server = play(*setup, compiled=compiled, step_schedule=falling, **options)
    assert_agrees(server.averaged_theta, expected)


def test_a_median():
    *setup, expected = truths("dense", "hftd", aggregation=Aggregation(kind="median"))
    assert_agrees(play(*setup, aggregation="median").theta, expected)


def test_a_method_of_ones_own_that_reads_its_turn_sorts_and_screens():
    def local_step(agent, server, sample):
        direction = sample.direction(agent.theta)
        direction[np.argmax(np.abs(direction))] = 0
        agent.theta += server.step_size * direction * (1 + agent.index) / agent.steps

    def screen(server, message):
        return 1 / (1 + message.direction @ message.direction + message.origin @ server.theta)

    hftd.register_method(hftd.Method("odd", local_step=local_step, screen=screen))
    *setup, (_, engines) = truths("dense", "odd")
    assert_agrees(play(*setup).theta, [engines])

    with pytest.raises(hftd.InputError, match=r"begin\(broadcast, steps=10\)"):
        hftd.Agent("a").begin(hftd.Server(5, "odd").broadcast())
    with pytest.raises(hftd.InputError, match="must be listed"):
        hftd.Agent("a").begin(hftd.Server(5, "odd").broadcast(), steps=3)


def test_a_late_message_counts_as_the_engines_delay():
    delay = np.array([0, 2, 0, 0, 0])
    federation, schedule, samples, _ = truths("dense", "hftd", delays=Delays(delay, delay))
    # The late agent is away in rounds 1 and 2, in which it would begin from θ₀ again.
    rounds = [samples.round(index) for index in range(ROUNDS)]
    for drawn in rounds[1:3]:
        del drawn[1]
    samples.round = rounds.__getitem__
    expected = PlainLoop(federation, schedule, samples).run()[0][0]

    phi = federation.features.to_array()
    server = hftd.Server(5, step_size=schedule.step_size, max_delay=2)
    agents = [hftd.Agent(str(i)) for i in range(5)]
    broadcasts = []
    for index, drawn in enumerate(rounds):
        broadcasts.append(server.broadcast())
        for i, rows in drawn.items():
            agents[i].begin(broadcasts[max(0, index - delay[i])])
            own = federation.transitions[rows]
            agents[i].observe(phi[own.state], own.reward, own.discount, phi[own.next_state])
        assert set(server.combine([agents[i].finish() for i in drawn])) == {"counted"}
    assert_agrees(server.theta, [expected])


@given(
    st.integers(0, 2**32),
    st.integers(1, 20),
    st.lists(st.integers(1, 2500), min_size=1, max_size=3),
)
def test_hftd_is_its_definition_for_any_sizes(seed, size, steps):
    generator = np.random.default_rng(seed)
    server = hftd.Server(size, step_size=0.01)
    weights = generator.uniform(1, 5, len(steps))
    messages = []
    directions = []
    for index, count in enumerate(steps):
        here, there = generator.normal(size=(2, count, size)) / size
        rewards = generator.normal(size=count)
        agent = hftd.Agent(str(index))
        agent.begin(server.broadcast())
        agent.observe(here, rewards, 0.9, there)
        messages.append(agent.finish())
        theta = np.zeros(size)
        for phi, reward, following in zip(here, rewards, there, strict=True):
            theta += 0.01 * phi * (reward + 0.9 * following @ theta - phi @ theta)
        directions.append(theta / count)
    server.combine(messages, weights=weights)
    shares = weights / weights.sum()
    np.testing.assert_allclose(server.theta, (shares @ steps) * shares @ directions, atol=1e-12)
