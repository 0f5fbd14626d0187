"""DASA (Dal Fabbro, Adibi, Poor, Kulkarni, Mitra and Pappas, arXiv 2403.17247).

The server moves only if half of the directions were taken near its present θ. So it converges at
a step size at which long delays make plain averaging swing ever wider. The paper averages the
nearest half of the directions; this version takes all that are near enough.
"""

import numpy as np

import hftd

QUORUM = 0.499  # Half of the weight, less its rounding.


def screen(server, message):
    return np.linalg.norm(server.theta - message.origin) <= 0.1 * server.step_size


def server_rule(server, mean):
    if mean.total_weight >= QUORUM:
        server.theta += server.step_size * mean.direction


dasa = hftd.Method("dasa", screen=screen, server_rule=server_rule)

if __name__ == "__main__":
    training = {"local_steps": 1, "step_size": 0.5, "rounds": 20_000, "sampling": "markov"}
    training["delay"] = {"low": 0, "high": 100}
    config = {"environment": {"kind": "garnet", "agents": 20, "heterogeneity": 0}}
    methods = ["fedtd", f"{__file__}:dasa"]
    rows = hftd.compare(config | {"training": training}, methods=methods).methods
    errors = [np.inf if row.diverged else row.error for row in rows]
    print("Errors: plain averaging {:.2g}, DASA {:.2g}".format(*errors))
