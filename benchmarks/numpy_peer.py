"""HFTD in NumPy, vectorised over repeats and agents, with the same alias tables as the JAX peer."""

import time
from typing import Any

import numpy as np
from workloads import STEP_SIZE, Tables


def timed(t: Tables, rounds: int, repeats: int) -> tuple[float, Any]:
    """Updates per second, and one final model."""
    generator = np.random.default_rng(0)
    states = len(t.phi)
    agent = np.tile(np.arange(t.agents), repeats)
    lane = np.arange(t.agents * repeats)[:, None]
    theta = np.zeros((repeats, t.phi.shape[1]))
    position = np.zeros(len(agent), int)
    updates = 0
    began = time.perf_counter()
    for _ in range(rounds):
        steps = generator.integers(t.low, t.high + 1, len(agent))
        local = np.repeat(theta, t.agents, axis=0)
        for index, uniform in enumerate(generator.random((steps.max(), len(agent)))):
            if t.recording is not None:
                length = t.recording[0].shape[1]
                row = position if t.markov else (uniform * length).astype(int)
                s, following, reward, discount = (column[agent, row] for column in t.recording)
                moved = (position + 1) % length
            else:
                x = uniform * t.keep.shape[1]
                at = (agent * states + position if t.markov else agent, x.astype(int))
                pick = np.where(x - at[1] < t.keep[at], at[1], t.other[at])
                s, following = (position, pick) if t.markov else np.divmod(pick, states)
                reward = t.rewards[agent, s]
                discount = t.gamma
                moved = following
            alpha = STEP_SIZE * (index < steps)
            position = np.where(index < steps, moved, position)
            if t.columns is None:
                gap = np.einsum("nd,nd->n", t.gamma * t.phi[following] - t.phi[s], local)
                local += (alpha * (reward + gap))[:, None] * t.phi[s]
            else:
                gap = discount * local[lane, t.columns[following]].sum(1) - local[
                    lane, t.columns[s]
                ].sum(1)
                local[lane, t.columns[s]] += (alpha * (reward + gap))[:, None]
        steps = steps.reshape(repeats, -1, 1)
        directions = (local.reshape(repeats, t.agents, -1) - theta[:, None]) / steps
        theta = theta + steps.mean(1) * directions.mean(1)
        updates = updates + steps.sum()
    return updates / (time.perf_counter() - began), theta[0]
