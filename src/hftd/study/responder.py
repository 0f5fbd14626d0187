"""A deployed site's side of an exchange: first its own rules, then the answer, then the record."""

from functools import partial
from pathlib import Path
from typing import Any

from hftd.errors import HftdError
from hftd.logs.account import Account
from hftd.options.fit import FitOptions
from hftd.protocol.messages import MalformedError, Message, from_message, to_message
from hftd.protocol.query import Content, Objection, Query, Refusal, query_named
from hftd.site.rounds.memory import SiteMemory
from hftd.site.setup import Setup
from hftd.storage.files import digest, write_atomically
from hftd.study.envelopes import PROTOCOL, Reply, Request, message_digest
from hftd.study.plans import require_previewed
from hftd.study.record import record
from hftd.study.site_masks import SiteMasks
from hftd.study.site_rules import permitted_site
from hftd.study.site_state import SiteState, StoredRows

NOT_UNDERSTOOD = "it does not know this query; the versions of hftd may differ"
TOO_LARGE = (
    "its last reply was too large for a proxy on the way (status 413). Let that pass requests of "
    "6 MB, as by nginx's client_max_body_size"
)


class Responder:
    """Answers for the site whose folder this is."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = SiteState(folder)
        self.settings = self.state.settings()

    def reply(self, message: Message) -> Message:
        # A request can be repeated while its first answer is still being worked out.
        with self.state.answering():
            names = ["unknown"]
            request = Request()
            try:
                request = from_message(message, Request, {})
                names = [name for name, _ in request.queries] or ["finish"]
                reply = self._answer(request)
            except Exception as error:
                reply = self._failure(names[0], error)
            record(self.folder, names, request.masking, reply)
        return to_message(reply)

    def _failure(self, query: str, error: Exception) -> Reply:
        if isinstance(error, MalformedError):
            error = Refusal(NOT_UNDERSTOOD)
        if isinstance(error, Refusal):
            self.state.post_notice(f"Refused '{query}': {error}. {error.details}".strip())
            return Reply(refused=str(error), objects=isinstance(error, Objection))
        # The details may quote a cell, so they stay here.
        if isinstance(error, HftdError):
            self.state.post_notice(f"Could not answer '{query}': {error}")
            return Reply(refused="it cannot use its file")
        self.state.post_notice(f"Could not answer '{query}': {error!r}")
        return Reply()

    def _answer(self, request: Request) -> Reply:
        if request.protocol != PROTOCOL:
            raise Refusal(NOT_UNDERSTOOD)
        if self.state.oversized.exists():
            self.state.oversized.unlink()
            raise Refusal(TOO_LARGE)
        if request.finish:
            self._finish(request.result)
            return Reply()
        if (setup := self._setup(request)) is None:
            return Reply()  # The coordinator then sends the setup again.
        require_previewed(self.folder, setup)
        kinds = [(query_kind(name), fields) for name, fields in request.queries]
        queries = [from_message(fields, kind, setup.lengths) for kind, fields in kinds]
        answer = partial(self._parts, request, setup, queries)
        if request.masking:
            return SiteMasks(self.folder, self.settings, request, setup).reply(queries, answer)
        pairs = zip(queries, answer(), strict=True)
        return Reply([query.write_part(part) for query, part in pairs])

    def _setup(self, request: Request) -> Setup | None:
        if request.setup is not None:
            if message_digest(request.setup) != request.setup_key:
                raise Refusal(NOT_UNDERSTOOD)
            self.state.keep("setup", request.setup_key, request.setup)
        message = request.setup or self.state.kept("setup", request.setup_key)
        return None if message is None else from_message(message, Setup, {})

    def _parts(
        self, request: Request, setup: Setup, queries: list[Query[Any]], common_secret: bytes = b""
    ) -> list[Any]:
        key = request.setup_key
        secure = request.masking is not None
        log_key = self._log_key(setup.options, secure)
        row_cache = StoredRows(self.state, digest(key, log_key), log_key)
        tell_reading = partial(self._tell_reading, setup.options)
        site = permitted_site(
            self.settings, setup.options, secure, tell_reading, row_cache, common_secret
        )
        site.adopt(setup)
        if memory := request.memory or self.state.kept("memory", key):
            site.memory = from_message(memory, SiteMemory, setup.lengths)
        parts = site.answers(queries)
        if site.memory:
            self.state.keep("memory", key, to_message(site.memory))
        if setup.coarsening is None:
            self.state.forget_own_answers()
        for query, part in zip(queries, parts, strict=True):
            if query.content is Content.OWN_RESULTS:
                self.state.keep_own_answer(query.name, query.write_part(part), setup.lengths)
        return parts

    def _tell_reading(self, options: FitOptions, account: Account) -> None:
        warnings = [f"Warning: {text}" for text in account.warning_texts]
        sentences = account.sentences(options.ordering_column)
        self.state.post_notice("\n".join([*sentences, *account.skipped, *warnings]))

    def _log_key(self, options: FitOptions, secure: bool) -> str:
        data = Path(self.settings.data or "")
        files = [path.stat() for path in [data, *sorted(data.rglob("*"))]]
        versions = [(file.st_size, file.st_mtime_ns) for file in files]
        return digest(options.as_json(), secure, self.settings.as_json(), versions)

    def _finish(self, result: Message) -> None:
        folder_name = ""
        try:
            if result is not None:
                from hftd.study.site_results import store_site_result

                folder_name = store_site_result(result, self.folder, self.settings).name
        finally:
            write_atomically(self.state.finished, folder_name.encode())


def query_kind(name: str) -> type[Query[Any]]:
    """Return the query of this name. Importing a module defines its queries."""
    # A process starts for each message, so a round of training does not wait for the rest.
    if query_named(name) is None:
        from hftd.site import multiplication  # noqa: F401
    if query_named(name) is None:
        from hftd.site.rounds import step  # noqa: F401
    if query_named(name) is None:
        from hftd.site import (  # noqa: F401
            accuracy,
            calibration,
            cell_counts,
            curves,
            description,
            histograms,
            influences,
            naming,
            personalization,
            screening,
            traces,
        )
        from hftd.site.learning import advantages, branches, counts, departures  # noqa: F401
        from hftd.site.policies import corrections, weighing  # noqa: F401
        from hftd.site.rounds import pace  # noqa: F401
    if (kind := query_named(name)) is None:
        raise Refusal(NOT_UNDERSTOOD)
    return kind
