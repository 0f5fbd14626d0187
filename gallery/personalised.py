"""Ditto (Li, Hu, Beirami and Smith, arXiv 2012.04221), with TD directions for its gradients.

Beside the shared model, each agent trains its own, which is pulled towards the shared one. That
comes nearer to the agent's own solution than the shared model does, or than learning alone.
"""

import hftd

PULL = 0.05


def local_step(agent, server, sample):
    agent.theta += server.step_size * sample.direction(agent.theta)
    pull = PULL * (server.theta - agent.own)
    agent.own += server.step_size * (sample.direction(agent.own) + pull)


ditto = hftd.Method("ditto", local_step=local_step, agent_state={"own": "model"})

if __name__ == "__main__":
    config = {
        "environment": {"kind": "garnet", "agents": 20, "heterogeneity": 0.3},
        "training": {"rounds": 2000, "step_size": 0.1},
    }
    rows = hftd.compare(config, methods=["fedtd", "local", f"{__file__}:ditto"]).methods
    errors = [row.own_error for row in rows]
    print("Own errors: shared {:.2g}, alone {:.2g}, Ditto {:.2g}".format(*errors))
