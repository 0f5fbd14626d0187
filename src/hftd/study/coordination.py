"""The coordinator's work in a study, in the process that Flower starts for it.

`serve` leaves that process a handover file, and follows its events in another.
"""

import json
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from hftd.errors import HftdError
from hftd.fitting.handout import Handout, TakeHandout
from hftd.fitting.jobs import work_for
from hftd.fitting.options import FitOptions, fit_options
from hftd.protocol.sites import Regroup
from hftd.storage.checkpoints import Checkpoint
from hftd.storage.folders import Folder
from hftd.storage.jobs import Resources
from hftd.study.masked_sites import MaskedSites
from hftd.study.parcels import parcels
from hftd.study.remote_sites import Link, RemoteSites
from hftd.study.settings import StudySettings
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


def coordinate_study(link: Link, handover: Handover) -> None:
    """Finish the result folder, whose lock `serve` holds, or report why that cannot be."""
    study = StudySettings.checked(handover.study)
    kind = MaskedSites if study.secure else RemoteSites
    sites = kind(link, study, tell=lambda text: handover.report(text=text))
    resources = Resources(progress=lambda done, total: handover.report(progress=done / total))
    handouts: list[Handout] = []
    try:
        options, _ = fit_options(None, study.fit)
        work = work_for(options)
        job = replace(work.job, perform=partial(_outcome, sites, options, handouts.append))
        result = job.finish(Folder.open(Path(handover.result)), resources)
        sites.say_goodbye(parcels(work, result, handouts[-1], sites.members))
    except HftdError as error:
        handover.report(error=str(error), kind=type(error).__name__)


def _outcome(
    sites: RemoteSites, options: FitOptions, hand_out: TakeHandout, job: Json, resources: Resources
) -> Any:
    # A checkpoint is of no use to other sites or other data, which then start afresh.
    resources = replace(resources, checkpoint=Checkpoint(resources.checkpoint.path, forgiving=True))
    seconds = sites.study.time_budget
    while True:
        try:
            found = work_for(options).outcome(sites, options, job, resources, seconds, hand_out)
        except Regroup:
            continue
        return found.model_copy(update={"deployment": sites.measurements()})
