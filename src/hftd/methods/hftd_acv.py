"""HFTD with averaged control variates: the correction's gain falls with the step.

A correction that follows each round in full carries that round's noise into the next. That costs
nothing while the agent's next round has the same weight, but drawn steps and partial participation
change the weight. With a falling gain, the correction is an average over many rounds.
"""

from dataclasses import replace

from hftd.methods.hftd_cv import HFTD_CV
from hftd.methods.records import Record


def receive(agent: Record, server: Record, sent: Record, mean: Record) -> None:
    gain = server.step_size / server.first_step_size
    agent.correction += gain * (mean.direction - sent.direction)


HFTD_ACV = replace(HFTD_CV, name="hftd-acv", receive=receive)
