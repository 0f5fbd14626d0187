"""A site's private folder. Flower starts a process for each message, so all that lasts is here."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from hftd.protocol.messages import Message, rejoined, text_and_arrays
from hftd.storage.checkpoints import Checkpoint, Schema
from hftd.storage.files import json_bytes, write_atomically
from hftd.study.settings import SiteSettings
from hftd.types import Arrays

KINDS_OF_ROWS = ("prepared", "ratios")


class SiteState:
    """The folder `state` within a site's own.

    Attributes:
        finished: This file exists once the coordinator has said that the study is over.
        joined: This file exists once the site has been accepted by the coordinator.
    """

    def __init__(self, site_folder: Path) -> None:
        self.path = site_folder / "state"
        self.finished = self.path / "finished"
        self.joined = self.path / "joined"
        self._settings = self.path / "settings.json"
        self._notice = self.path / "notice.txt"

    def begin(self, settings: SiteSettings) -> None:
        """These settings hold until the site joins again, whatever becomes of `site.toml`."""
        self.path.mkdir(mode=0o700, exist_ok=True)
        write_atomically(self._settings, json_bytes(settings.as_json()))
        self.finished.unlink(missing_ok=True)
        self._notice.unlink(missing_ok=True)

    def settings(self) -> SiteSettings:
        return SiteSettings.model_validate_json(self._settings.read_bytes())

    def post_notice(self, text: str) -> None:
        """For the site's own operator."""
        write_atomically(self._notice, text.encode())

    def take_notice(self) -> str | None:
        if not self._notice.exists():
            return None
        text = self._notice.read_text(encoding="utf-8")
        self._notice.unlink()
        return text

    def keep(self, name: str, key: str, message: Message) -> None:
        text, arrays = text_and_arrays(message)
        self._file(name).save(Schema(key), {"json": np.array(text), **arrays})

    def kept(self, name: str, key: str) -> Message | None:
        """What was last kept under this name, if that was with this key."""
        arrays = self._file(name).load(Schema(key))
        return arrays and rejoined(str(arrays["json"]), arrays)

    def training_rows(self, key: str, name: str, prepare: Callable[[], Arrays]) -> Arrays:
        """Prepared once for each key, so that a round needs neither the log's file nor Polars."""
        assert name in KINDS_OF_ROWS
        if (saved := self._file(name).load(Schema(key))) is None:
            saved = prepare()
            self._file(name).save(Schema(key), saved)
        return saved

    def discard_training_rows(self) -> None:
        for name in KINDS_OF_ROWS:
            self._file(name).discard()

    def _file(self, name: str) -> Checkpoint:
        return Checkpoint(self.path / f"{name}.npz", forgiving=True)
