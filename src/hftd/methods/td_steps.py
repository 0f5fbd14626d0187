"""The local steps that the built-in methods share."""

from hftd.methods.records import Record, Sample


def td_step(agent: Record, server: Record, sample: Sample) -> None:
    agent.theta += server.step_size * sample.direction(agent.theta)


def corrected_step(agent: Record, server: Record, sample: Sample) -> None:
    """The correction ξᵢ counters the drift towards the agent's own solution."""
    agent.theta += server.step_size * (sample.direction(agent.theta) + agent.correction)
