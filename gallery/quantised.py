"""QFedTD (Dal Fabbro, Mitra and Pappas, arXiv 2305.08104).

Each direction is rounded at random to a few bits, and the channel loses some messages. The error
still falls in proportion to the number of agents.
"""

import numpy as np

import hftd

BITS = 3
ARRIVING_SHARE = 0.6


def message(agent, server):
    direction = (agent.theta - server.theta) / server.step_size
    largest = np.abs(direction).max()
    if largest == 0 or agent.random()[0] > ARRIVING_SHARE:
        return {"direction": np.zeros_like(direction), "divisor": 1}
    spacing = 2 * largest / (2**BITS - 1)
    level = np.floor((direction + largest) / spacing + agent.random())
    return {"direction": level * spacing - largest, "divisor": 1}


qfedtd = hftd.Method("qfedtd", message=message)

if __name__ == "__main__":
    config = {
        "repeats": 100,
        "environment": {"kind": "garnet", "heterogeneity": 0},
        "training": {"method": f"{__file__}:qfedtd", "local_steps": 1, "rounds": 10_000},
    }
    sweep = hftd.sweep(
        config, {"training.sampling": "markov"}, grid={"environment.agents": [1, 40]}
    )
    errors = [point.error for point in sweep.points]
    print("Errors: 1 agent {:.2g}, 40 agents {:.2g}".format(*errors))
