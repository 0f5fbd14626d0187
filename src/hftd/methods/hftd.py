"""HFTD (Zhu, Gong and Mao): each agent's update is divided by its number of local steps.

    direction     dᵢ = Δᵢ / (α nᵢ)
    server        θ += α n̄ d̄          n̄ = Σ pᵢnᵢ,  d̄ = Σ pᵢdᵢ

Here the divisor nᵢ is Kᵢ. Most other built-in methods take the same rule with another divisor.
"""

from hftd.methods.method import Method
from hftd.methods.records import Message, Record, Value


def divided_update(agent: Record, server: Record, divisor: Value) -> Message:
    direction = (agent.theta - server.theta) / (server.step_size * divisor)
    return {"direction": direction, "divisor": divisor}


def message(agent: Record, server: Record) -> Message:
    return divided_update(agent, server, agent.steps)


def server_rule(server: Record, mean: Record) -> None:
    server.theta += server.step_size * mean.divisor * mean.direction


HFTD = Method("hftd", message=message, server_rule=server_rule)
