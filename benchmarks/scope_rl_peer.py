"""SCOPE-RL's estimators on pooled rows. It runs in an environment of its own, without hftd.

They take Q from the caller. d3rlpy's fitted Q evaluation, the usual source, is for deterministic
policies, so they get its exact limit for a table of states: the best that it could give them.
"""

import json
import sys
import time

import numpy as np
from scope_rl.ope import discrete

ESTIMATORS = {
    "direct method": discrete.DirectMethod,
    "doubly robust": discrete.DoublyRobust,
    "self-normalised doubly robust": discrete.SelfNormalizedDR,
    "self-normalised importance sampling": discrete.SelfNormalizedTIS,
    "self-normalised per-decision": discrete.SelfNormalizedPDIS,
}


def fitted_q(rows, policy):
    """A pair of state and action that never occurs gets its state's value."""
    state, action = rows["state"], rows["treatment"]
    counts = np.zeros(policy.shape)
    np.add.at(counts, (state, action), 1)
    seen = policy * (counts > 0)
    weights = (seen / np.maximum(seen.sum(axis=1, keepdims=True), 1e-300))[state, action]
    weights /= counts[state, action]
    goes_on = np.append(np.diff(rows["patient"]) == 0, False)
    following = np.roll(state, -1)
    moves = np.zeros((len(policy), len(policy)))
    np.add.at(moves, (state, following), weights * goes_on)
    rewards = np.bincount(state, weights * rows["survived"], len(policy))
    values = np.linalg.solve(np.eye(len(policy)) - moves, rewards)
    totals = np.zeros(policy.shape)
    np.add.at(totals, (state, action), rows["survived"] + goes_on * values[following])
    return np.where(counts > 0, totals / np.maximum(counts, 1), values[:, None])


def inputs(rows, policy):
    """Episodes must be of one length. They are padded with steps that change nothing."""
    length = int(rows["step"].max()) + 1
    places = rows["patient"] * length + rows["step"]

    def padded(values, filling):
        table = np.full(((rows["patient"].max() + 1) * length, *values.shape[1:]), filling)
        table[places] = values
        return table

    return {
        "step_per_trajectory": length,
        "action": padded(rows["treatment"], 0),
        "reward": padded(rows["survived"], 0.0),
        "pscore": padded(rows["propensity"], 1 / policy.shape[1]),
        "evaluation_policy_action_dist": padded(policy[rows["state"]], 1 / policy.shape[1]),
        "state_action_value_prediction": padded(fitted_q(rows, policy)[rows["state"]], 0.0),
    }


def main():
    rows = dict(np.load(sys.argv[1]))
    found = {name: {"values": [], "seconds": 0.0} for name in ESTIMATORS}
    for policy in rows["candidates"]:
        began = time.perf_counter()
        arguments = inputs(rows, policy)
        preparing = time.perf_counter() - began
        for name, estimator in ESTIMATORS.items():
            began = time.perf_counter()
            found[name]["values"].append(float(estimator().estimate_policy_value(**arguments)))
            found[name]["seconds"] += preparing + time.perf_counter() - began
    print(json.dumps({f"SCOPE-RL {name}": own for name, own in found.items()}))


if __name__ == "__main__":
    main()
