"""TD with error feedback (Mitra, Pappas and Hassani, arXiv 2301.00944).

Agents send only the sign of each direction. That alone leads to a wrong model. With a memory of
what the signs left out, they do about as well as with the directions themselves.
"""

import numpy as np

import hftd


def scaled_sign(vector):
    return np.abs(vector).mean() * np.sign(vector)


def with_memory(agent, server):
    wanted = agent.memory + (agent.theta - server.theta) / server.step_size
    sent = scaled_sign(wanted)
    agent.memory = wanted - sent
    return {"direction": sent, "divisor": 1}


def without_memory(agent, server):
    return {"direction": scaled_sign(agent.theta - server.theta) / server.step_size, "divisor": 1}


ef_td = hftd.Method("ef-td", message=with_memory, agent_state={"memory": "vector"})
sign_td = hftd.Method("sign-td", message=without_memory)

if __name__ == "__main__":
    training = {"local_steps": 1, "rounds": 20_000}
    config = {"environment": {"kind": "garnet"}, "training": training}
    methods = ["fedtd", f"{__file__}:sign_td", f"{__file__}:ef_td"]
    errors = [row.error for row in hftd.compare(config, methods=methods).methods]
    print("Errors: plain {:.2g}, signs {:.2g}, signs with feedback {:.2g}".format(*errors))
