"""HFTD as a tuned JAX scan: alias tables, counter-based random numbers, one compiled program.

It has several variants, and the benchmark takes the fastest for each workload.
"""

import itertools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from workloads import STEP_SIZE, Tables

jax.config.update("jax_enable_x64", True)

Timed = Callable[[int], tuple[float, Any]]
_best: list[Timed] = []


def uniform(counter: Any) -> Any:
    z = counter * jnp.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> 30)) * jnp.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * jnp.uint64(0x94D049BB133111EB)
    return (z >> 11).astype(jnp.int64) * 2.0**-53


def program(tables: Tables, sparse: bool, unroll: int) -> Callable[[Any, Any], Any]:
    """From a repeat's number and its rounds, to its final model and its number of updates."""
    t = jax.tree.map(lambda x: jnp.asarray(x) if isinstance(x, np.ndarray) else x, tables)
    N = t.agents
    S = len(t.phi)
    agent = jnp.arange(t.agents)

    def draw(position: Any, counter: Any) -> Any:
        if t.recording is not None:
            length = t.recording[0].shape[1]
            row = position if t.markov else (uniform(counter) * length).astype(jnp.int32)
            return *(column[agent, row] for column in t.recording), (position + 1) % length
        width = t.keep.shape[1]
        x = uniform(counter) * width
        cell = x.astype(jnp.int32)
        at = (agent * S + position if t.markov else agent) * width + cell
        pick = jnp.where(x - cell < t.keep.ravel()[at], cell, t.other.ravel()[at])
        s, following = (position, pick) if t.markov else (pick // S, pick % S)
        return s, following, t.rewards[agent, s], t.gamma, following

    def one_round(_: Any, carry: Any) -> Any:
        theta, position, counter, updates = carry
        steps = t.low + (uniform(~counter) * (t.high - t.low + 1)).astype(jnp.int64)

        def step(carry: Any, index: Any) -> Any:
            local, position, counter = carry
            s, following, reward, discount, moved = draw(position, counter)
            alpha = STEP_SIZE
            if t.low != t.high:
                alpha = alpha * (index < steps)
                moved = jnp.where(index < steps, moved, position)
            if sparse:
                here = (agent[:, None], t.columns[s])
                there = (agent[:, None], t.columns[following])
                delta = reward + discount * local[there].sum(1) - local[here].sum(1)
                local = local.at[here].add(
                    (alpha * delta)[:, None], unique_indices=True, mode="promise_in_bounds"
                )
            else:
                gap = jnp.reshape(discount, (-1, 1)) * t.phi[following] - t.phi[s]
                local = local + (alpha * (reward + (gap * local).sum(1)))[:, None] * t.phi[s]
            return (local, moved, counter + jnp.uint64(N)), None

        start = (jnp.tile(theta, (N, 1)), position, counter)
        indices = None if t.low == t.high else jnp.arange(t.high)
        (local, position, counter), _ = jax.lax.scan(step, start, indices, t.high, unroll=unroll)
        if t.low == t.high:
            return local.mean(0), position, counter, updates + N * t.high
        theta = theta + steps.mean() * ((local - theta) / steps[:, None]).mean(0)
        return theta, position, counter, updates + steps.sum()

    def run(repeat: Any, rounds: Any) -> Any:
        counter = (repeat.astype(jnp.uint64) << 40) + jnp.arange(1, N + 1, dtype=jnp.uint64)
        start = (jnp.zeros(t.phi.shape[1]), jnp.zeros(N, jnp.int64), counter, jnp.int64(0))
        theta, _, _, updates = jax.lax.fori_loop(0, rounds, one_round, start)
        return theta, updates

    return run


def tune(tables: Tables, repeats: int, cores: int, rounds: int) -> None:
    """Compile every variant, and remember the fastest."""
    ways = {(1, 1)} if repeats == 1 else {(repeats, 1), (repeats // cores, cores), (1, cores)}
    sparsities = {False, tables.columns is not None}
    variants = []
    for sparse, unroll, (batch, threads) in itertools.product(sparsities, (1, 2), ways):
        run = program(tables, sparse, unroll)
        batches = list(jnp.arange(repeats).reshape((-1, batch) if batch > 1 else (-1,)))
        lowered = jax.jit(jax.vmap(run, (0, None)) if batch > 1 else run).lower(batches[0], 1)
        variants.append(partial(_timed, lowered.compile(), batches, threads))
    _best[:] = [max(variants, key=lambda variant: max(variant(rounds // 20)[0] for _ in range(2)))]


def timed(rounds: int) -> tuple[float, Any]:
    """The fastest variant's updates per second, and one final model."""
    return _best[0](rounds)


def _timed(compiled: Any, batches: list[Any], threads: int, rounds: int) -> tuple[float, Any]:
    with ThreadPoolExecutor(threads) as pool:
        began = time.perf_counter()
        results = list(
            pool.map(lambda batch: jax.block_until_ready(compiled(batch, rounds)), batches)
        )
        seconds = time.perf_counter() - began
    speed = sum(int(updates.sum()) for _, updates in results) / seconds
    return speed, np.atleast_2d(results[0][0])[0]
