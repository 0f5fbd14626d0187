"""What a run has cost by each recorded round: samples, bytes and simulated time."""

import numpy as np

from hftd.engine.engine import Engine
from hftd.methods.compression import BYTES_PER_NUMBER
from hftd.simulate.setting_tables import Clock, per_agent
from hftd.types import Floats, Ints


class Costs:
    """`agents` are those of the federation, whom a centralised learner stands in for."""

    def __init__(self, clock: Clock | None, agents: int) -> None:
        clock = clock or Clock()
        self.step_time = per_agent("clock.step", clock.step, agents)
        self.latency = per_agent("clock.latency", clock.latency, agents)
        bandwidth = np.inf if clock.bandwidth is None else clock.bandwidth
        self.bandwidth = per_agent("clock.bandwidth", bandwidth, agents)

    def at(self, marks: Ints, engine: Engine) -> dict[str, Floats]:
        """Of one repeat, on average, by the names that a `Curve` has for them."""
        method = engine.schedule.method
        per_turn = engine.program.outline.bytes_per_turn
        exchanges = method.exchanges_in_rounds * (1 + method.probes)
        step_time = self.step_time
        turn_time = exchanges * self.latency + per_turn / self.bandwidth
        if method.centralised:
            step_time = step_time.mean(keepdims=True)
            turn_time = np.zeros(1)
        samples, turns, time = engine.tallies(marks, step_time, turn_time)
        sent = turns * per_turn
        if method.solves:
            # Whenever it stops, each agent sends A and b once, and gets θ back.
            per_agent_once = BYTES_PER_NUMBER * engine.size * (engine.size + 2)
            sent = sent + per_agent_once * len(step_time)
            time = time + (self.latency + per_agent_once / self.bandwidth).max()
        return {"samples": samples, "bytes": sent, "time": time}
