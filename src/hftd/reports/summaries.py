"""The summary for each kind of result."""

from collections.abc import Callable

from hftd.reports import evaluation_summary, fit_summary, inspection_summary, preview_summary
from hftd.reports import simulation_summaries as simulations
from hftd.reports.blocks import Block
from hftd.types import Json

SUMMARIES: dict[str, Callable[[Json], list[Block]]] = {
    "run": simulations.run,
    "compare": simulations.compare,
    "sweep": simulations.sweep,
    "reproduce": simulations.reproduce,
    "analyze": simulations.analyze,
    "plan": simulations.plan,
    "fit": fit_summary.fit,
    "evaluate": evaluation_summary.evaluation,
    "inspect": inspection_summary.inspection,
    "preview": preview_summary.preview,
}
