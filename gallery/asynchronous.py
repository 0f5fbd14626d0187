"""AsyncFedTD (Dal Fabbro, Adibi, Mitra and Pappas, arXiv 2407.20441).

The server moves along the mean of the directions that arrive, each taken at an old θ. Delays raise
the error a little, and it still falls in proportion to the number of agents.
"""

import hftd


def local_step(agent, server, sample):
    agent.direction = sample.direction(server.theta)


def message(agent, server):
    return {"direction": agent.direction}


def server_rule(server, mean):
    server.theta += server.step_size * mean.direction


async_fedtd = hftd.Method(
    "async-fedtd",
    local_step=local_step,
    message=message,
    server_rule=server_rule,
    agent_state={"direction": "vector"},
)

if __name__ == "__main__":
    config = {"repeats": 100, "environment": {"kind": "garnet", "heterogeneity": 0}}
    config["training"] = {"method": f"{__file__}:async_fedtd", "local_steps": 1, "rounds": 10_000}
    grid = {"training.delay": [0, {"low": 1, "high": 100}], "environment.agents": [1, 20]}
    sweep = hftd.sweep(config, {"training.sampling": "markov"}, grid=grid)
    errors = [point.error for point in sweep.points]
    print("Errors of 1 and 20 agents: on time {:.2g}, {:.2g}; late {:.2g}, {:.2g}".format(*errors))
