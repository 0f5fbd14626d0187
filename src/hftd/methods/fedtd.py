"""Federated TD by plain averaging. It leans towards the agents that step most."""

from hftd.methods.hftd import divided_update
from hftd.methods.method import Method
from hftd.methods.records import Message, Record


def message(agent: Record, server: Record) -> Message:
    return divided_update(agent, server, 1.0)


FEDTD = Method("fedtd", message=message)
