"""The settings of the paper's experiments, and of ours beside them.

The paper gives the two tasks, κ² = 1, the three panels and the mean local steps. All other
numbers are our choice.
"""

import itertools

from hftd.methods.fedtd import FEDTD
from hftd.methods.hftd import HFTD
from hftd.simulate.config import Config, checked_config, overridden
from hftd.types import Json

TASKS = {"gridworld": ("Gridworld", 2000), "mountain-car": ("Mountain Car", 20_000)}
SAMPLINGS = ("iid", "markov")
PAPERS_FIGURES = ("gridworld-iid", "gridworld-markov", "mountain-car-iid")
REFERENCE_STEPS = 4_000_000
MIDDLE: Json = {
    "environment.kappa2": 1.0,
    "environment.live": True,
    "environment.agents": 10,
    "training.step_size": 0.1,
    "training.local_steps": {"low": 15, "high": 45},
    "training.record": ["iterates"],
    "training.points": 160,
}
PANELS: dict[str, dict[str, Json]] = {
    "Step size": {f"α = {step}": {"training.step_size": step} for step in (0.05, 0.1, 0.2)},
    "Mean local steps": {
        f"K = {mean}": {"training.local_steps": {"low": mean // 2, "high": 3 * mean // 2}}
        for mean in (10, 30, 50)
    },
    # One agent cannot have κ² = 1.
    "Agents": {f"N = {agents}": {"environment.agents": agents} for agents in (2, 5, 10)},
}
UNEQUAL = {
    "environment.kind": "garnet",
    "environment.heterogeneity": 1.0,
    "training.rounds": 3000,
    "training.step_size": 0.005,
    "training.local_steps": [2] * 8 + [60] * 2,
}
SPEED_UP: dict[str, Json] = {
    "hftd, α = 0.02": {"training.step_size": 0.02},
    "hftd-cv, auto, averaged": {
        "training.method": "hftd-cv",
        "training.step_size": "auto",
        "training.average": True,
    },
}
SPEED_UP_AGENTS = (1, 4, 16, 64, 256)


def experiments(job: Json) -> dict[tuple[str, str, str], Config]:
    """Keyed by figure, panel and line."""
    changes: dict[tuple[str, str, str], Json] = {}
    for kind, sampling in itertools.product(TASKS, SAMPLINGS):
        for panel, lines in PANELS.items():
            for label, change in lines.items():
                changes[f"{kind}-{sampling}", panel, label] = _line(kind, sampling, change)
    for method in (HFTD.name, FEDTD.name):
        changes["averaging", "", method] = UNEQUAL | {"training.method": method}
    for (label, change), agents in itertools.product(SPEED_UP.items(), SPEED_UP_AGENTS):
        task = {"environment.kind": "garnet", "environment.agents": agents, "training.rounds": 3000}
        changes["speed-up", label, str(agents)] = task | change
    return {key: checked_config(overridden(job, change)) for key, change in changes.items()}


def _line(kind: str, sampling: str, change: Json) -> Json:
    task = {"environment.kind": kind, "training.rounds": TASKS[kind][1]}
    line: Json = MIDDLE | task | {"training.sampling": sampling} | change
    if kind == "mountain-car":
        line["environment.reference_steps"] = REFERENCE_STEPS // line["environment.agents"]
    return line


def title(figure: str) -> str:
    if figure == "averaging":
        return "Ours: HFTD against plain averaging (Garnet; 2 agents take 60 steps, 8 take 2)"
    kind, _, sampling = figure.rpartition("-")
    ours = "" if figure in PAPERS_FIGURES else "Ours: "
    return f"{ours}{TASKS[kind][0]}, {sampling} sampling, κ² = 1"
