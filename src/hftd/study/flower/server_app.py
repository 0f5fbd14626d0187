"""The Flower ServerApp of the coordinator."""

import json
import os
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from hftd.study.coordination import HANDOVER_VARIABLE, Handover, coordinate_study
from hftd.study.flower.link import FlowerLink

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    handover = Handover(**json.loads(Path(os.environ[HANDOVER_VARIABLE]).read_bytes()))
    link = FlowerLink(grid, handover.nodes, handover.tell, handover.study.get("at_once"))
    coordinate_study(link, handover)
