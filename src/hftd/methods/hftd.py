"""HFTD (Zhu, Gong and Mao): each agent's update is divided by its number of local steps."""

from hftd.methods.algorithm import Algorithm


def steps_this_round(steps: int, total_steps: int, rounds_joined: int) -> float:
    return float(steps)


HFTD = Algorithm("hftd", steps_this_round)
