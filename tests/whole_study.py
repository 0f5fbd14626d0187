"""A study from `init` to the sites' results, with a stand-in for Flower that records all."""

import json
from dataclasses import dataclass

import hftd
from hftd.settings.table import read_toml, toml_bytes
from hftd.storage.folders import Folder
from hftd.study.coordination import Handover, coordinate_study
from hftd.study.remote_sites import Delivery
from hftd.study.responder import Responder
from hftd.study.serving import study_job
from hftd.study.settings import SiteSettings, StudySettings
from hftd.study.site_state import SiteState
from hftd.tasks.catalogue import task_for
from hftd.tasks.configuration import fit_options


@dataclass
class Exchange:
    site: str
    request: dict
    reply: dict

    @property
    def queries(self):
        return [name for name, _ in self.request["queries"]]


class Killed(BaseException):
    """The coordinator's process ends here."""


def amend(path, **changes):
    path.write_bytes(toml_bytes(read_toml(path) | changes))


def travelled(message):
    from hftd.study.flower import wire

    return wire.unpacked(wire.packed(message))


class WholeStudy:
    """`on_the_way` gets each `Exchange`, and returns whether its reply is lost."""

    def __init__(self, place, log, own_keys=False, at_sites=None, **options):
        self.place = place
        self.exchanges = []
        self.on_the_way = lambda exchange: False
        self.offline = set()
        rows = {name: own for (name,), own in log.partition_by("site", as_dict=True).items()}
        keys = {name: hftd.study.keygen(place / name) for name in rows if own_keys}
        options = {"secure": True, "min_cell": 1, "wait": 0.5} | options
        self.folders = hftd.study.init(place / "study", list(rows), public_keys=keys, **options)
        for name, folder in self.folders.items():
            rows[name].write_parquet(folder / "log.parquet")
            own = {"data": "log.parquet", "min_episodes": 1, "cluster_sums": True}
            own |= {"key": str(place / name / "site.key")} if own_keys else {}
            self.set(name, **own | (at_sites or {}))

    def set(self, site, **changes):
        """Changes its `site.toml`, and joins anew."""
        folder = self.folders[site]
        amend(folder / "site.toml", **changes)
        SiteState(folder).begin(SiteSettings.read(folder, None))

    def ask(self, site, request):
        return travelled(Responder(self.folders[site]).reply(travelled(request)))

    def online(self):
        return [name for name in self.folders if name not in self.offline]

    def deliver(self, requests, seconds):
        replies = {}
        for name in sorted(requests.keys() - self.offline):
            exchange = Exchange(name, requests[name], self.ask(name, requests[name]))
            self.exchanges.append(exchange)
            if not self.on_the_way(exchange):
                replies[name] = exchange.reply
        failures = dict.fromkeys(requests.keys() - replies.keys(), "it missed the deadline")
        return Delivery(replies, failures, 0)

    def serve(self, out="result"):
        study = StudySettings.read(self.place / "study")
        options, _ = fit_options(None, study.fit)
        job = study_job(study, options)
        Folder(self.place / out, task_for(options).result.KIND, job).write_manifest()
        events = self.place / "events.jsonl"
        events.write_text("")
        coordinate_study(self, Handover(study.as_json(), {}, str(self.place / out), str(events)))
        self.events = [json.loads(line) for line in events.read_text().splitlines()]
        for event in self.events:
            if "error" in event:
                raise hftd.HftdError(event["error"])
        return hftd.load(self.place / out)

    def own_result(self, site):
        return hftd.load(SiteState(self.folders[site]).own_result())

    def record(self, site):
        return (self.folders[site] / "sent.jsonl").read_text()

    def notices(self, site):
        return " ".join(SiteState(self.folders[site]).take_notices())
