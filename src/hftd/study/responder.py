"""A deployed site's side of an exchange: first its own rules, then the answer, then the record."""

import datetime
import json
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

# Every query that a study asks is defined by the time that this is imported.
import hftd.fitting.off_policy.coordinator  # noqa: F401
from hftd.errors import HftdError
from hftd.fitting.memory import Memory
from hftd.fitting.options import FitOptions
from hftd.fitting.setup import Setup
from hftd.fitting.site import Site
from hftd.logs.options import ReadingOptions
from hftd.logs.site_log import SiteLog
from hftd.protocol.messages import MalformedError, Message, from_message, to_message
from hftd.protocol.query import Query, query_named
from hftd.storage.files import digest, write_atomically
from hftd.study.envelopes import PROTOCOL, Reply, Request
from hftd.study.site_state import SiteState

RECORD = "sent.jsonl"
RECORD_VERSION = 6
NOT_UNDERSTOOD = "it does not know this query; the versions of hftd may differ"


class Refusal(Exception):
    """Its text goes to the coordinator, so it must say nothing of the rows."""


class Responder:
    """Answers for the site whose folder this is."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = SiteState(folder)
        self.settings = self.state.settings()

    def reply(self, message: Message) -> Message:
        names = ["unknown"]
        try:
            request: Request = from_message(message, Request, {})
            names = [name for name, _ in request.queries] or ["finish"]
            reply = self._answer(request)
        except (Refusal, MalformedError) as error:
            reply = Reply(refused=str(error) if isinstance(error, Refusal) else NOT_UNDERSTOOD)
            self.state.post_notice(f"Refused '{names[0]}': {reply.refused}.")
        except HftdError as error:
            # The details may quote a cell, so they stay here.
            reply = Reply(refused="it cannot use its file")
            self.state.post_notice(f"Could not answer '{names[0]}': {error}")
        except Exception as error:
            reply = Reply()
            self.state.post_notice(f"Could not answer '{names[0]}': {error!r}")
        self._record(names, reply)
        return to_message(reply)

    def _answer(self, request: Request) -> Reply:
        if request.protocol != PROTOCOL:
            raise Refusal(NOT_UNDERSTOOD)
        if request.finish:
            write_atomically(self.state.finished, b"")
            return Reply()
        key = request.setup_key
        if request.setup is not None:
            self.state.keep("setup", key, request.setup)
        if (setup_message := request.setup or self.state.kept("setup", key)) is None:
            return Reply()  # The coordinator then sends the setup again.
        setup: Setup = from_message(setup_message, Setup, {})
        self._require_permission(setup.options)
        queries = [_query(name, fields, setup) for name, fields in request.queries]

        site = self._site(setup, key)
        if memory := request.memory or self.state.kept("memory", key):
            site.memory = from_message(memory, Memory, setup.lengths)
        parts = site.replies(queries)
        if site.memory:
            self.state.keep("memory", key, to_message(site.memory))
        return Reply(parts)

    def _require_permission(self, options: FitOptions) -> None:
        for column in options.site_file_columns:
            if column not in self.settings.columns:
                raise Refusal(f"its settings do not allow the column '{column}' to be read")
        if options.cluster and not self.settings.cluster_sums:
            raise Refusal("its settings do not allow sums by cluster")

    def _site(self, setup: Setup, setup_key: str) -> Site:
        data = Path(self.settings.data or "")
        files = [path.stat() for path in [data, *sorted(data.rglob("*"))]]
        versions = [(file.st_size, file.st_mtime_ns) for file in files]
        rows_key = digest(setup_key, self.settings.as_json(), versions)
        site = Site(
            self.settings.name,
            read_log=partial(self._read_log, setup.options),
            smallest_cell=self.settings.min_episodes,
            row_cache=partial(self.state.training_rows, rows_key),
        )
        site.adopt(setup)
        return site

    def _read_log(self, options: FitOptions) -> SiteLog:
        from hftd.logs.reading import read_logs
        from hftd.logs.roles import LogFormat

        own = self.settings.model_dump(include=set(ReadingOptions.model_fields), exclude_none=True)
        log_format = LogFormat(
            episodes=options.without_site_column(),
            states=options.state_columns,
            reading=options.model_copy(update=own),
            shrinks_levels=bool(options.ridge),
            one_site=True,
            policies=options.policies,
        )
        (log,), account = read_logs({self.settings.name: self.settings.data}, log_format)
        warnings = [f"Warning: {text}" for text in account.warnings]
        self.state.post_notice(
            "\n".join([*account.sentences(options.order or options.stop), *warnings])
        )
        # The warnings may quote a cell, so only their columns leave the site.
        doubted = frozenset(doubt.column or "" for doubt in account.all_doubts)
        log = replace(log, writing=replace(log.writing, doubted=doubted))
        least = self.settings.min_episodes
        held = int(log.held.sum())
        if log.episodes < least:
            raise Refusal(f"it has fewer than its minimum of {least} episodes")
        if 0 < held < least or 0 < log.episodes - held < least:
            raise Refusal(f"the holdout would set apart fewer than its minimum of {least} episodes")
        return log

    def _record(self, names: list[str], reply: Reply) -> None:
        """A line per query, before the reply leaves: what cannot be recorded is not sent."""
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        without_parts = {"refused": reply.refused} if reply.refused else {}
        with (self.folder / RECORD).open("a", encoding="utf-8") as record:
            for name, sent in zip(names, reply.parts or [without_parts], strict=False):
                entry = {"version": RECORD_VERSION, "time": now, "query": name, "sent": sent}
                line = json.dumps(entry, ensure_ascii=False, default=lambda array: array.tolist())
                record.write(line + "\n")
            record.flush()
            os.fsync(record.fileno())


def _query(name: str, fields: Message, setup: Setup) -> Query[Any]:
    if (kind := query_named(name)) is None:
        raise Refusal(NOT_UNDERSTOOD)
    query: Query[Any] = from_message(fields, kind, setup.lengths)
    return query
