"""A study's result on its way to a site, and into the site's own folder."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hftd.inference.sandwich import PublishedErrors
from hftd.logs.reading import Scanner
from hftd.protocol.messages import Message, from_message, to_message
from hftd.protocol.query import query_named
from hftd.results.log_result import files_of, options_of
from hftd.storage.files import json_bytes
from hftd.storage.folders import RESULT, Folder, Origin
from hftd.study.settings import SiteSettings
from hftd.study.site_rules import site_format
from hftd.study.site_state import SiteState
from hftd.tasks.catalogue import LOG_TASKS
from hftd.tasks.log_task import Outcome
from hftd.tasks.site_copy import SiteAnswers, SiteRows, site_copy
from hftd.types import Json

SITE_RESULT = "result"


@dataclass(frozen=True)
class ResultMessage:
    """What one site gets. `files` are those of the shared result's folder, as arrays of bytes."""

    kind: str
    job: Json
    files: dict[str, Any]
    errors: PublishedErrors
    rows: SiteRows


@dataclass
class _ReceivedFolder(Folder):
    """A message as the finished folder that it stands for."""

    contents: dict[str, Any] = field(default_factory=dict)

    def read(self, name: str) -> bytes:
        return bytes(self.contents[name].tobytes())


def result_messages(outcome: Outcome[Any], sites: list[str]) -> dict[str, Message]:
    """Return each site's message. None of them has another site's rows."""
    result = outcome.result
    shared = outcome.shared_result().model_copy(update={"deployment": result.deployment})
    files = {RESULT: json_bytes(shared.to_dict()), **files_of(shared)}
    arrays = {name: np.frombuffer(data, np.uint8) for name, data in files.items()}
    rows = SiteRows.by_site(result)
    published = outcome.published_errors()

    def message(site: str) -> ResultMessage:
        errors = PublishedErrors() if site in rows else published
        return ResultMessage(
            result.KIND, result.origin.job, arrays, errors, rows.get(site, SiteRows())
        )

    return {site: to_message(message(site)) for site in sites}


def store_site_result(message: Message, folder: Path, settings: SiteSettings) -> Path:
    """Store the site's copy in a new folder within the site's, so that earlier results stay."""
    site = settings.name
    sent: ResultMessage = from_message(message, ResultMessage, {})
    received = _ReceivedFolder(
        folder, sent.kind, sent.job, {}, Origin(sent.job), contents=sent.files
    )
    task = LOG_TASKS[sent.kind]
    shared = task.job.load(received)
    with settings.spill() as spill:
        wanted = site_format(settings, options_of(shared))
        shared = task.remember(shared, Scanner(spill), {site: settings.data}, wanted)
    copy = site_copy(shared, _site_answers(folder, site), sent.rows, sent.errors)
    copy = copy.model_copy(update={"deployment": {**shared.deployment, "site": site}})
    numbered = (f"{SITE_RESULT}-{number}" for number in itertools.count(2))
    places = (folder / name for name in itertools.chain([SITE_RESULT], numbered))
    return copy.save(next(place for place in places if not place.exists()))


def _site_answers(folder: Path, site: str) -> SiteAnswers:
    answers = []
    for name, message, lengths in SiteState(folder).own_answers():
        query = query_named(name)
        assert query is not None
        answers.append((name, query.read_part(message, lengths)))
    return SiteAnswers(site, answers)
