"""A study's result on its way to a site, and into the site's own folder."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hftd.fitting.handout import ErrorTerms, Handout
from hftd.fitting.jobs import EVALUATION, FIT, Work
from hftd.fitting.own_results import OwnAnswers, OwnRows, with_own_results
from hftd.protocol.messages import Message, from_message, to_message
from hftd.protocol.query import query_named
from hftd.storage.files import json_bytes
from hftd.storage.folders import RESULT, Folder, Origin
from hftd.study.site_state import SiteState
from hftd.types import Json

OWN_RESULT = "result"
WORKS: dict[str, Work[Any]] = {FIT.name: FIT, EVALUATION.name: EVALUATION}


@dataclass(frozen=True)
class Parcel:
    """`files` are those of the shared result's folder, as arrays of bytes."""

    kind: str
    job: Json
    files: dict[str, Any]
    errors: ErrorTerms
    rows: OwnRows


@dataclass
class _Unpacked(Folder):
    """A parcel as the finished folder that it stands for."""

    contents: dict[str, Any] = field(default_factory=dict)

    def read(self, name: str) -> bytes:
        return bytes(self.contents[name].tobytes())


def parcels(work: Work[Any], result: Any, handout: Handout, sites: list[str]) -> dict[str, Message]:
    """By site. None of them has another site's rows."""
    shared = handout.result.model_copy(update={"deployment": result.deployment})
    files = {RESULT: json_bytes(shared.to_dict()), **work.files(shared)}
    arrays = {name: np.frombuffer(data, np.uint8) for name, data in files.items()}
    rows = OwnRows.by_site(result)

    def parcel(site: str) -> Parcel:
        errors = ErrorTerms() if site in rows else handout.errors
        return Parcel(work.name, result.origin.job, arrays, errors, rows.get(site, OwnRows()))

    return {site: to_message(parcel(site)) for site in sites}


def store_own_result(message: Message, folder: Path, site: str) -> Path:
    """In a new folder within the site's, so that the result of an earlier study stays."""
    parcel: Parcel = from_message(message, Parcel, {})
    origin = Origin(parcel.job)
    received = _Unpacked(folder, parcel.kind, parcel.job, {}, origin, parcel.files)
    shared = WORKS[parcel.kind].job.load(received)
    own = with_own_results(shared, _own_answers(folder, site), parcel.rows, parcel.errors)
    own = own.model_copy(update={"deployment": {**shared.deployment, "site": site}})
    numbered = (f"{OWN_RESULT}-{number}" for number in itertools.count(2))
    places = (folder / name for name in itertools.chain([OWN_RESULT], numbered))
    return Path(own.save(next(place for place in places if not place.exists())))


def _own_answers(folder: Path, site: str) -> OwnAnswers:
    parts = []
    for name, message, lengths in SiteState(folder).own_answers():
        query = query_named(name)
        assert query is not None
        parts.append((name, query.read_part(message, lengths)))
    return OwnAnswers.of(site, parts)
