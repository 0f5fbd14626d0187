"""A deployed site's side of each query: its own rules first, then the answer, then the record.

Flower starts a new process for each message, so the agreed setup and the prepared transitions
are kept on disk. A training step then needs neither the log's file nor Polars.
"""

import datetime
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hftd.core.errors import HftdError
from hftd.core.features import Features
from hftd.core.federation import Transitions
from hftd.fitting.protocol import Message, Setup
from hftd.fitting.site_trainer import SiteTrainer
from hftd.logs.options import FitOptions, ReadingOptions
from hftd.storage.checkpoints import Checkpoint
from hftd.storage.files import digest, write_atomically
from hftd.study.settings import SiteSettings

if TYPE_CHECKING:
    from hftd.fitting.site import Site

RECORD, STATE = "sent.jsonl", "state"
ACTIVE_SETTINGS, FINISHED, NOTICE = "settings.json", "finished", "notice.txt"
QUERIES = ("describe", "moments", "pace", "step", "evaluate")


class Refusal(Exception):
    """Its text goes to the coordinator, so it must say nothing of the rows."""


class SiteDesk:
    def __init__(self, folder: Path) -> None:
        self.folder, self.state = folder, folder / STATE
        self.settings = SiteSettings.model_validate_json(
            (self.state / ACTIVE_SETTINGS).read_bytes()
        )

    def reply(self, query: str, key: str, setup: Message | None, request: Message) -> Message:
        """`setup` comes along unless the coordinator believes that we have the one called `key`."""
        try:
            reply = self._answer(query, key, setup, request)
        except Refusal as refusal:
            reply = {"refused": str(refusal)}
            self._tell_operator(f"Refused '{query}': {refusal}.")
        except Exception as error:
            # The details may quote a cell, so they stay here.
            self._tell_operator(
                f"Could not answer '{query}': "
                f"{error if isinstance(error, HftdError) else repr(error)}"
            )
            reply = (
                {"refused": "it cannot use its file"}
                if isinstance(error, HftdError)
                else {"failed": True}
            )
        self._record(query, reply)
        return reply

    def _answer(self, query: str, key: str, sent: Message | None, request: Message) -> Message:
        if query == "finish":
            write_atomically(self.state / FINISHED, b"")
            return {}
        if query not in QUERIES:
            raise Refusal("it does not know this query; the versions of hftd may differ")
        if (setup := self._setup(key, sent)) is None:
            return {"needs_setup": True}
        options = FitOptions.checked(setup.options).at_one_site()
        if forbidden := [name for name in options.columns if name not in self.settings.columns]:
            raise Refusal(f"its settings do not allow the column '{forbidden[0]}' to be read")
        if options.cluster and not self.settings.cluster_sums:
            raise Refusal("its settings do not allow sums by cluster")
        if query in ("pace", "step"):
            return self._trainer(setup, options).answer(query, request)
        return self._site(options).answer(query, setup, request)

    def _setup(self, key: str, sent: Message | None) -> Setup | None:
        kept = Checkpoint(self.state / "setup.npz", forgiving=True)
        if sent is not None:
            text = json.dumps([sent["options"], sent.get("encoding")])
            kept.save(key, {"json": np.array(text), "basis": sent.get("basis", np.zeros(0))})
        if (saved := kept.load(key)) is None:
            return None
        options, encoding = json.loads(str(saved["json"]))
        return Setup(options, encoding, saved["basis"] if saved["basis"].size else None)

    def _site(self, options: FitOptions) -> "Site":
        from hftd.fitting.site import Site
        from hftd.logs.reading import read_logs

        own = {
            name: value
            for name in ReadingOptions.model_fields
            if (value := getattr(self.settings, name))
        }
        (log,), warnings = read_logs(
            {self.settings.name: self.settings.data}, options.model_copy(update=own)
        )
        if warnings:
            self._tell_operator("Warning: " + " ".join(warnings))
        least, held = self.settings.min_episodes, int(log.held.sum())
        if len(log.starts) < least:
            raise Refusal(f"it has fewer than its minimum of {least} episodes")
        if 0 < held < least or 0 < len(log.starts) - held < least:
            raise Refusal(f"the holdout would set apart fewer than its minimum of {least} episodes")
        return Site(log, options, least)

    def _trainer(self, setup: Setup, options: FitOptions) -> SiteTrainer:
        file = Path(self.settings.data or "").stat()
        fingerprint = digest(
            setup.options,
            setup.encoding,
            setup.basis,
            self.settings.as_json(),
            file.st_size,
            file.st_mtime_ns,
        )
        kept = Checkpoint(self.state / "prepared.npz", forgiving=True)
        if (saved := kept.load(fingerprint)) is None:
            site = self._site(options)
            arrays = vars(site.features(setup)) | vars(site.log.transitions)
            saved = {name: np.asarray(value) for name, value in arrays.items() if value is not None}
            kept.save(fingerprint, saved)
        features = Features(saved.pop("values"), saved.pop("columns", None), int(saved.pop("size")))
        return SiteTrainer(self.settings.name, features, Transitions(**saved), setup.options)

    def _tell_operator(self, text: str) -> None:
        write_atomically(self.state / NOTICE, text.encode())

    def _record(self, query: str, reply: Message) -> None:
        """Before the reply leaves: what cannot be recorded is not sent."""
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        entry = {"version": 1, "time": now, "query": query, "sent": reply}
        with (self.folder / RECORD).open("a", encoding="utf-8") as record:
            record.write(json.dumps(entry, ensure_ascii=False, default=lambda x: x.tolist()) + "\n")
            record.flush()
            os.fsync(record.fileno())
