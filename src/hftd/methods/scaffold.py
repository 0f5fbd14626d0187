"""SCAFFOLD (Karimireddy et al., ICML 2020), with its second choice of control variate.

Agent i's control cᵢ estimates its own direction. The server's c is Σ pᵢcᵢ over all agents.
"""

from hftd.methods.method import Method
from hftd.methods.records import Message, Record, Sample


def local_step(agent: Record, server: Record, sample: Sample) -> None:
    correction = server.control - agent.control
    agent.theta += server.step_size * (sample.direction(agent.theta) + correction)


def message(agent: Record, server: Record) -> Message:
    change = agent.theta - server.theta
    control_change = change / (server.step_size * agent.steps) - server.control
    return {"change": change, "control_change": control_change}


def server_rule(server: Record, mean: Record) -> None:
    server.theta += mean.change
    server.control += mean.total_weight * mean.control_change


def receive(agent: Record, server: Record, sent: Record, mean: Record) -> None:
    agent.control += sent.control_change


SCAFFOLD = Method(
    "scaffold",
    local_step=local_step,
    message=message,
    server_rule=server_rule,
    receive=receive,
    agent_state={"control": "vector"},
    server_state={"control": "vector"},
)
