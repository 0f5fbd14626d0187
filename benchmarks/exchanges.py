"""The time of an exchange in a default study, against that of an empty Flower app.

Both have three real nodes on loopback, under the same settings of Flower. They take turns.
"""

import datetime
import json
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

from real_study import EXAMPLE, real_study, three_airlines

from hftd.study.flower import superlink, supernode
from hftd.study.keys import public_pem
from hftd.study.settings import SiteSettings, StudySettings

FLIGHTS = {"config": EXAMPLE / "flights.toml"}
# Each of them flies from every airport, so nothing is rare.
AIRLINES = ["AA", "MQ", "US"]
EXCHANGES = 6
EMPTY_APPS = """
import os, pathlib, time
from flwr.app import Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

client = ClientApp()
server = ServerApp()

@client.query()
def answer(message, context):
    return Message(RecordDict(), reply_to=message)

@server.main()
def main(grid, context):
    while len(nodes := list(grid.get_node_ids())) < 3:
        time.sleep(0.2)
    ends = []
    for _ in range(EXCHANGES):
        waiting = set(grid.push_messages([Message(RecordDict(), node, "query") for node in nodes]))
        while waiting:
            time.sleep(0.2)
            for reply in grid.pull_messages(waiting):
                assert not reply.has_error()
                waiting.discard(reply.metadata.reply_to_message_id)
        ends.append(time.monotonic())
    pathlib.Path(os.environ["SECONDS"]).write_text(str((ends[-1] - ends[0]) / (EXCHANGES - 1)))
"""


def of_a_study() -> float:
    """From the last reply of the first exchange to that of the last, by the sites' records."""
    with real_study(three_airlines(AIRLINES), defaults=True, **FLIGHTS) as study:
        assert study.run().exchanges == EXCHANGES
        records = [(study.place / name / "sent.jsonl").read_text() for name in study.sites]
    entries = [json.loads(line) for record in records for line in record.splitlines()]
    first, last = (
        max(datetime.datetime.fromisoformat(own["time"]) for own in entries if own["query"] == name)
        for name in ("introduce", "influences")
    )
    return (last - first).total_seconds() / (EXCHANGES - 1)


def of_an_empty_app() -> float:
    apps = EMPTY_APPS.replace("EXCHANGES", str(EXCHANGES)).encode()
    with (
        real_study(three_airlines(AIRLINES), defaults=True, **FLIGHTS) as study,
        patch.object(superlink, "_APPS", apps),
        patch.dict(supernode.PROGRAMS, {"flwr-clientapp": None}),
        ThreadPoolExecutor(len(study.sites)) as background,
    ):
        settings = StudySettings.read(study.folder)
        seconds = study.place / "seconds"
        nodes = []
        for name in study.sites:
            folder = study.place / name
            own = SiteSettings.read(folder, "unused")
            own = own.model_copy(update={"key": str(folder / own.key)})
            nodes.append(supernode.SuperNode(folder, own, tell=lambda _: None))
        variables = {"SECONDS": str(seconds)}
        with superlink.running_superlink(study.folder, settings.port, variables) as link:
            link.enrol({name: public_pem(name, key) for name, key in settings.sites.items()})
            link.start_run()
            for node in nodes:
                background.submit(node.run)
            try:
                while link.outcome() is None:
                    time.sleep(1)
            finally:
                for node in nodes:
                    node.state.finished.touch()
        return float(seconds.read_text())


if __name__ == "__main__":
    turns = int(sys.argv[1]) if sys.argv[1:] else 3
    pairs = []
    for _ in range(turns):
        pairs.append((of_a_study(), of_an_empty_app()))
        print(
            "A study's exchange took {:.1f} s, and an empty one {:.1f} s.".format(*pairs[-1]),
            flush=True,
        )
    ours, empty = map(statistics.median, zip(*pairs, strict=True))
    print(f"The ratio of the medians is {ours / empty:.2f}.")
