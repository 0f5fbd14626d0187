"""A site's private folder. Flower starts a process for each message, so all that lasts is here."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from hftd.logs.site_log import SiteLog
from hftd.protocol.fields import Lengths
from hftd.protocol.messages import Message, rejoined, text_and_arrays
from hftd.site.rows import RowCache, Value
from hftd.storage.arrays import from_arrays, to_arrays
from hftd.storage.checkpoints import Checkpoint, Schema
from hftd.storage.files import json_bytes, write_atomically
from hftd.study.settings import SiteSettings
from hftd.study.stored_log import log_from, log_message

KINDS_OF_ROWS = ("prepared", "ratios", "clearance")
LOG = "log"


class SiteState:
    """The folder `state` within a site's own.

    Attributes:
        finished: This file exists once the coordinator has said that the study is over. It has
            the name of the folder with the site's result, if there is one.
        joined: This file exists once the site has been accepted by the coordinator.
        oversized: This file exists if a reply was turned away as too large, until that is told.
    """

    def __init__(self, site_folder: Path) -> None:
        self.path = site_folder / "state"
        self.finished = self.path / "finished"
        self.joined = self.path / "joined"
        self.oversized = self.path / "oversized"
        self._settings = self.path / "settings.json"
        self._notice = self.path / "notice.txt"

    def begin(self, settings: SiteSettings) -> None:
        """These settings hold until the site joins again, whatever becomes of `site.toml`."""
        self.path.mkdir(mode=0o700, exist_ok=True)
        write_atomically(self._settings, json_bytes(settings.as_json()))
        self.discard_training_rows()
        self.finished.unlink(missing_ok=True)
        self.oversized.unlink(missing_ok=True)
        self._notice.unlink(missing_ok=True)

    def settings(self) -> SiteSettings:
        return SiteSettings.model_validate_json(self._settings.read_bytes())

    def own_result(self) -> Path | None:
        """The folder that the site got at the end of the study that it last joined."""
        name = self.finished.read_text(encoding="utf-8")
        return self.path.parent / name if name else None

    def answering(self) -> AbstractContextManager[object]:
        """Waits until no other process answers for the site."""
        return FileLock(self.path / "answering.lock")

    def post_notice(self, text: str) -> None:
        """Leave a notice for the site's own operator."""
        with self._notice.open("a", encoding="utf-8") as notices:
            notices.write(text + "\n")

    def take_notices(self) -> list[str]:
        if not self._notice.exists():
            return []
        taken = self._notice.replace(self._notice.with_suffix(".taken"))
        lines = taken.read_text(encoding="utf-8").splitlines()
        taken.unlink()
        return lines

    def keep_own_answer(self, query: str, part: Message, lengths: Lengths) -> None:
        """What the site has worked out about itself, for its own result."""
        self.keep("own", "", [*self.own_answers(), (query, part, dict(lengths))])

    def own_answers(self) -> list[tuple[str, Message, Lengths]]:
        return self.kept("own", "") or []

    def forget_own_answers(self) -> None:
        self.file("own").discard()

    def keep(self, name: str, key: str, message: Message) -> None:
        text, arrays = text_and_arrays(message)
        self.file(name).save(Schema(key), {"json": np.array(text), **arrays})

    def kept(self, name: str, key: str) -> Message | None:
        """What was last kept under this name, if that was with this key."""
        arrays = self.file(name).load(Schema(key))
        return arrays and rejoined(str(arrays["json"]), arrays)

    def discard_training_rows(self) -> None:
        for name in (*KINDS_OF_ROWS, LOG):
            self.file(name).discard()

    def file(self, name: str) -> Checkpoint:
        return Checkpoint(self.path / f"{name}.npz", forgiving=True)


@dataclass(frozen=True)
class StoredRows(RowCache):
    """Rows are prepared once for each key, so that a round needs neither the log nor Polars.

    The log itself does not depend on the setup, and has a key of its own.
    """

    state: SiteState
    key: str
    log_key: str

    def log(self, read: Callable[[], SiteLog]) -> SiteLog:
        if kept := self.state.kept(LOG, self.log_key):
            return log_from(kept)
        log = read()
        self.state.keep(LOG, self.log_key, log_message(log))
        return log

    def fetch(self, name: str, kind: type[Value], prepare: Callable[[], Value]) -> Value:
        assert name in KINDS_OF_ROWS
        if saved := self.state.file(name).load(Schema(self.key)):
            return from_arrays(kind, saved)
        rows = prepare()
        self.state.file(name).save(Schema(self.key), to_arrays(rows))
        return rows
