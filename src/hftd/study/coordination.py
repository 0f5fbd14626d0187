"""The coordinator's work in a study, in the process that Flower starts for it.

`serve` leaves that process a handover file, and follows its events in another.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hftd.errors import HftdError
from hftd.options.fit import FitOptions
from hftd.storage.checkpoints import Checkpoint
from hftd.storage.folders import Folder, Origin
from hftd.storage.jobs import Resources
from hftd.study.masked_sites import MaskedSites
from hftd.study.remote_sites import Link, RemoteSites
from hftd.study.settings import StudySettings
from hftd.study.site_results import result_messages
from hftd.tasks.catalogue import task_for
from hftd.tasks.configuration import fit_options
from hftd.tasks.log_task import Outcome
from hftd.types import Json

HANDOVER_VARIABLE = "HFTD_HANDOVER"


@dataclass(frozen=True)
class Handover:
    """The study's settings, each site's node, and the paths of the result and of the events."""

    study: Json
    nodes: dict[str, int]
    result: str
    events: str

    def report(self, **event: object) -> None:
        with Path(self.events).open("a") as events:
            events.write(json.dumps(event) + "\n")

    def tell(self, text: str) -> None:
        self.report(text=text)


def coordinate_study(link: Link, handover: Handover) -> None:
    """Finish the result folder, whose lock `serve` holds, or report why that cannot be."""
    study = StudySettings.checked(handover.study)
    kind = MaskedSites if study.secure else RemoteSites
    sites = kind(link, study, handover.tell)
    resources = Resources(progress=lambda done, total: handover.report(progress=done / total))
    outcomes: list[Outcome[Any]] = []

    def perform(job: Json, resources: Resources) -> Any:
        outcomes.append(_run(sites, options, resources))
        changes = {"deployment": sites.measurements(), "origin": Origin(job)}
        return outcomes[0].result.model_copy(update=changes)

    try:
        options, _ = fit_options(None, study.fit)
        job = replace(task_for(options).job, perform=perform)
        result = job.finish(Folder.open(Path(handover.result)), resources)
        sites.say_goodbye(result_messages(replace(outcomes[0], result=result), sites.members))
    except HftdError as error:
        handover.report(error=str(error), kind=type(error).__name__)


def _run(sites: RemoteSites, options: FitOptions, resources: Resources) -> Outcome[Any]:
    # A checkpoint is of no use to other sites or other data, which then start afresh.
    resources = replace(resources, checkpoint=Checkpoint(resources.checkpoint.path, forgiving=True))
    return task_for(options).run(sites, options, resources, sites.study.time_budget)
