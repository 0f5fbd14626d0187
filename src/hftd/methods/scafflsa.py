"""SCAFFLSA (Mangold et al., NeurIPS 2024): plain averaging, with control variates.

It was made for equal local steps. With unequal ones, it leans towards the agents that step most.
"""

from hftd.methods.method import Method
from hftd.methods.records import Record
from hftd.methods.td_steps import corrected_step


def receive(agent: Record, server: Record, sent: Record, mean: Record) -> None:
    agent.correction += (mean.direction - sent.direction) / agent.steps


SCAFFLSA = Method(
    "scafflsa", local_step=corrected_step, receive=receive, agent_state={"correction": "vector"}
)
