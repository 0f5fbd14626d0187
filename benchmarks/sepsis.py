"""Intensive care as icu-sepsis simulates it: its tables, candidates with exact values, and logs."""

import functools
from typing import NamedTuple

import gymnasium
import numpy as np
import polars as pl

ENVIRONMENT = "icu_sepsis:Sepsis/ICU-Sepsis-v2"
# The states after these are death, survival and a sink.
LIVING = 713
SURVIVAL = 714
HOSPITALS = np.array(list("ABCDE"))
HOSPITAL_SHARES = (0.35, 0.25, 0.2, 0.15, 0.05)
OPTIONS = {
    "site": "hospital",
    "episode": "patient",
    "order": "step",
    "reward": "survived",
    "ends": "terminal",
    "gamma": 1,
    "action": "treatment",
}


class Tables(NamedTuple):
    moves: np.ndarray
    start: np.ndarray
    expert: np.ndarray
    sofa: np.ndarray


@functools.cache
def tables():
    environment = gymnasium.make(ENVIRONMENT).unwrapped
    dynamics = environment.dynamics
    own = (dynamics["tx_mat"], dynamics["d_0"], environment.expert_policy, environment.sofa_scores)
    return Tables(*(np.asarray(table)[:LIVING] for table in own))


def state_values(policy):
    moves = np.einsum("sa,sat->st", policy, tables().moves)
    return np.linalg.solve(np.eye(LIVING) - moves[:, :LIVING], moves[:, SURVIVAL])


def value(policy):
    """The exact chance of survival."""
    return float(tables().start @ state_values(policy))


@functools.cache
def tilted(strength):
    """The expert's policy, with each action's probability times exp(strength × its value)."""
    moves, _, expert, _ = tables()
    action_values = moves[:, :, SURVIVAL] + moves[:, :, :LIVING] @ state_values(expert)
    weights = expert * np.exp(strength * (action_values - action_values.mean(axis=1)[:, None]))
    return weights / weights.sum(axis=1, keepdims=True)


def _drawn(generator, probabilities):
    cumulative = probabilities.cumsum(axis=1)
    return (generator.random((len(cumulative), 1)) * cumulative[:, -1:] >= cumulative).sum(axis=1)


def drawn_steps(generator, patients):
    """Under the expert's policy. All patients move at once, so this is faster than `step`."""
    moves, start, expert, _ = tables()
    patient = np.arange(patients)
    state = generator.choice(LIVING, patients, p=start)
    steps = []
    while len(patient):
        action = _drawn(generator, expert[state])
        following = _drawn(generator, moves[state, action])
        columns = {"patient": patient, "step": len(steps), "state": state, "treatment": action}
        steps.append(pl.DataFrame(columns | {"survived": 1 * (following == SURVIVAL)}))
        patient = patient[following < LIVING]
        state = following[following < LIVING]
    return pl.concat(steps).sort("patient", "step")


def as_log(steps, candidates, generator):
    """With hospitals, SOFA scores, and each policy's probability of the given treatment."""
    patient, state, action = (steps[name].to_numpy() for name in ("patient", "state", "treatment"))
    hospitals = generator.choice(HOSPITALS, patient.max() + 1, p=HOSPITAL_SHARES)
    policies = {"propensity": tables().expert, **candidates}
    columns = {"hospital": hospitals[patient], **steps.to_dict(), "sofa": tables().sofa[state]}
    return pl.DataFrame(columns | {name: own[state, action] for name, own in policies.items()})
