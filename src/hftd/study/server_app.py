"""The Flower ServerApp. Flower runs it in a process of its own, which reports through a file."""

import json
import os
from dataclasses import replace
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from hftd.core.errors import HftdError
from hftd.core.types import Json
from hftd.fitting.coordinator import coordinate
from hftd.fitting.protocol import Regroup
from hftd.fitting.results import FitResult
from hftd.runs.fit import JOB
from hftd.runs.fit_options import fit_options
from hftd.runs.jobs import Resources
from hftd.storage.checkpoints import Checkpoint
from hftd.storage.folders import Folder
from hftd.study.remote_sites import RemoteSites
from hftd.study.settings import StudySettings

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    handover = json.loads(Path(os.environ["HFTD_HANDOVER"]).read_bytes())
    study = StudySettings.checked(handover["study"])

    def report(**event: object) -> None:
        with Path(handover["events"]).open("a") as events:
            events.write(json.dumps(event) + "\n")

    sites = RemoteSites(grid, handover["nodes"], study, lambda text: report(text=text))

    def perform(job: Json, resources: Resources) -> FitResult:
        # A checkpoint is of no use to another set of sites, which then starts afresh.
        options, _ = fit_options(None, study.fit)
        checkpoint = Checkpoint(resources.checkpoint.path, forgiving=True)
        while True:
            try:
                result = coordinate(
                    sites, options, checkpoint, resources.progress, study.time_budget
                )
                return result.model_copy(update={"deployment": sites.measurements()})
            except Regroup:
                continue

    try:
        resources = Resources(progress=lambda done, total: report(progress=done / total))
        replace(JOB, perform=perform).finish(Folder.open(Path(handover["result"])), resources)
        sites.say_goodbye()
    except HftdError as error:
        report(error=str(error), kind=type(error).__name__)
