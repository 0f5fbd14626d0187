"""FedHSA (Zhu, Mitra and Heath, arXiv 2504.11645): a correction from the round's first samples."""

from hftd.methods.method import Method
from hftd.methods.records import Record
from hftd.methods.td_steps import corrected_step


def after_probe(agent: Record, server: Record, sent: Record, mean: Record) -> None:
    agent.correction = mean.direction - sent.direction


FEDHSA = Method(
    "fedhsa",
    local_step=corrected_step,
    after_probe=after_probe,
    agent_state={"correction": "vector"},
)
