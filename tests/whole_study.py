"""A study from `init` to the sites' results, with a stand-in for Flower that records all."""

import json
from dataclasses import dataclass

import hftd
from hftd.protocol.masks import fingerprint
from hftd.settings.table import read_toml, toml_bytes
from hftd.storage.folders import Folder
from hftd.study.coordination import Handover, coordinate_study
from hftd.study.plans import note_as_previewed
from hftd.study.remote_sites import Delivery
from hftd.study.responder import Responder
from hftd.study.rosters import Roster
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
    """Its sites allow everything. `on_the_way` gets each `Exchange`, and may lose its reply."""

    ALLOWED = dict.fromkeys(["cluster_sums", "own_levels", "show_size"], True)
    DRAFTED = {"min_cell": 1, "min_episodes": 1}

    def __init__(self, place, log, at_sites=None, **options):
        self.place = place
        self.exchanges = []
        self.on_the_way = lambda exchange: False
        self.offline = set()
        by_site = log.partition_by(options.get("site", "site"), as_dict=True)
        rows = {str(name): own for (name,), own in by_site.items()}
        options = self.DRAFTED | {"wait": 0.5} | options
        self.folders = hftd.study.init(place / "study", list(rows), **options)
        for folder in self.folders.values():
            hftd.study.keygen(folder)
        hftd.study.enrol(place / "study")
        study = StudySettings.read(place / "study")
        own = self.ALLOWED | {"data": "log.parquet", "secure": study.secure} | (at_sites or {})
        for name, folder in self.folders.items():
            rows[name].write_parquet(folder / "log.parquet")
            note_as_previewed(folder, fit_options(folder / "fit.toml", {})[0])
            self.set(name, **own)
            if study.secure:
                roster = Roster(folder, SiteSettings.read(folder, None))
                roster.confirm(fingerprint(roster.keys))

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

    def asked(self):
        """The queries of each exchange, without the last message."""
        first = min(self.folders)
        return [own.queries for own in self.exchanges if own.site == first and own.queries]


class DefaultStudy(WholeStudy):
    """Its sites have the settings that `init` drafts."""

    ALLOWED = DRAFTED = {}
