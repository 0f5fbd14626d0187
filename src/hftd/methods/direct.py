"""A standard method's functions, called directly on the arrays of a fit."""

import numpy as np

from hftd.methods.algorithm import Algorithm
from hftd.methods.records import Record
from hftd.types import Floats


def message(
    method: Algorithm,
    change: Floats,
    step_size: float,
    steps: int,
    total_steps: int,
    rounds_joined: int,
) -> tuple[Floats, float]:
    """The direction dᵢ and the divisor nᵢ of an agent that has moved by `change`."""
    counts = {"steps": steps, "total_steps": total_steps, "rounds_joined": rounds_joined}
    agent = Record.of("agent", theta=change, **counts)
    sent = method.message(agent, Record.of("server", theta=0.0, step_size=step_size))
    return sent["direction"], float(sent["divisor"])


def server_move(method: Algorithm, step_size: float, direction: Floats, divisor: float) -> Floats:
    """What the server adds to θ, given the means d̄ and n̄."""
    server = Record.of("server", theta=np.zeros(len(direction)), step_size=step_size)
    method.server_rule(server, Record.of("mean", direction=direction, divisor=divisor))
    return np.asarray(method.server_rate * server.theta)


def corrected(
    method: Algorithm, correction: Floats, steps: int, sent: Floats, mean: Floats
) -> Floats:
    """ξᵢ of an agent that has sent the direction dᵢ, and receives d̄."""
    agent = Record.of("agent", correction=correction.copy(), steps=steps)
    # Anchored steps leave no noise to average, so a correction's gain has no reason to fall.
    server = Record.of("server", step_size=1.0, first_step_size=1.0)
    if method.receive:
        method.receive(
            agent, server, Record.of("sent", direction=sent), Record.of("mean", direction=mean)
        )
    return np.asarray(agent.correction)
