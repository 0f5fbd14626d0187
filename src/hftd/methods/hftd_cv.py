"""HFTD with control variates, which track the gap between an agent's direction and the mean.

It divides by the running mean of the steps, since a round with few would count its noise in full.
"""

from hftd.methods.hftd import divided_update
from hftd.methods.method import Method
from hftd.methods.records import Message, Record
from hftd.methods.td_steps import corrected_step


def message(agent: Record, server: Record) -> Message:
    return divided_update(agent, server, agent.total_steps / agent.rounds_joined)


def receive(agent: Record, server: Record, sent: Record, mean: Record) -> None:
    agent.correction += mean.direction - sent.direction


HFTD_CV = Method(
    "hftd-cv",
    local_step=corrected_step,
    message=message,
    receive=receive,
    agent_state={"correction": "vector"},
)
