"""`LogTask`: work on logs, done with any sites or in this process, and stored as a job."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field

from hftd.errors import InputError, StorageError
from hftd.inference.pooling import Pooled, pool
from hftd.inference.sandwich import PublishedErrors
from hftd.logs.account import Account
from hftd.logs.policies import PolicyFunction
from hftd.logs.reading import Scanner
from hftd.logs.roles import LogFormat
from hftd.logs.sources import Source, resolved
from hftd.options.fit import FitOptions
from hftd.options.log_format import log_format
from hftd.protocol.sites import Sites
from hftd.results.log_result import LogResult, Reading, files_of, options_of, stored_fields
from hftd.storage.folders import Origin
from hftd.storage.jobs import JobKind, Resources
from hftd.storage.migrations import with_former_defaults
from hftd.tasks.configuration import with_whole_names
from hftd.tasks.holding.choice import batching_for, reader_for
from hftd.tasks.holding.reader import Reader, ReadLog
from hftd.tasks.stored_rules import TriedRules
from hftd.types import Json, PathLike, Progress

SEARCH_SHARE_OF_WORK = 0.7
AT_A_SITE = "A site's file may have been misread"

Kind = TypeVar("Kind", bound=LogResult)
Functions = Mapping[str, PolicyFunction]
Remembering = Callable[[Kind, Scanner, Mapping[str, Source], LogFormat], Kind]


@dataclass(frozen=True)
class Outcome(Generic[Kind]):
    """A result, and what the sites of a study get of it. That is worked out only on request.

    Attributes:
        shared_result: Gives the result without any site's rows or model, or warnings about them.
        published_errors: Gives what a site needs to work out its own rows.
    """

    result: Kind
    shared_result: Callable[[], Kind]
    published_errors: Callable[[], PublishedErrors]


class _LocalJob(BaseModel, defer_build=True, strict=True, extra="forbid"):
    """`data` has each file's path by its name as a site, or None for a data frame."""

    options: Json
    data: dict[str, str | None] = Field(min_length=1)


class _Study(BaseModel, defer_build=True, strict=True):
    sites: list[str]
    options: Json


class _StudyJob(BaseModel, defer_build=True):
    study: _Study


Job = _LocalJob | _StudyJob


@dataclass(frozen=True)
class LogTask(Generic[Kind]):
    """One kind of work on logs. It goes on from the pooled sums in `coordinate`.

    Where the files are at hand, `remember` adds to a result what it is to know of them.
    """

    options: type[FitOptions]
    result: type[Kind]
    coordinate: Callable[[Pooled, Progress], Outcome[Kind]]
    remember: Remembering[Kind] = lambda result, *_: result

    @property
    def job(self) -> JobKind[Kind]:
        """It does the work again from what a folder says of it."""
        stored = partial(stored_fields, self.result)
        return JobKind(self.result.KIND, self.result, self._resume, files_of, stored, Job)

    def run(
        self,
        sites: Sites,
        options: FitOptions,
        resources: Resources,
        time_budget: float | None = None,
    ) -> Outcome[Kind]:
        """Do the work with these sites, wherever they are."""
        progress = resources.progress or (lambda done, total: None)
        searching = SEARCH_SHARE_OF_WORK * options.auto
        pooled = pool(
            sites, options, resources.checkpoint, time_budget, part_of(progress, 0, searching)
        )
        return self.coordinate(pooled, part_of(progress, searching, 1) if searching else progress)

    def start(
        self,
        sources: dict[str, Source],
        options: FitOptions,
        out: PathLike | None,
        resources: Resources,
        functions: Functions | None = None,
    ) -> Kind:
        """Direct the work from this process, and store it if there is an `out`."""
        paths = {name: resolved(source) for name, source in sources.items()}
        job = {"options": options.as_json(), "data": paths}
        # Data frames and functions are not part of the stored job, so they are handed over.
        perform = partial(self._in_process, sources, options, functions or {})
        return replace(self.job, perform=perform).start(job, out, resources)

    def _in_process(
        self,
        sources: dict[str, Source],
        options: FitOptions,
        functions: Functions,
        job: Json,
        resources: Resources,
    ) -> Kind:
        with reader_for(resources) as reader:
            options, (log, warnings) = with_whole_names(
                options, partial(_read, reader, sources, functions)
            )
            if log.plan.division.changes_sites:
                # A checkpoint from before there were batches has other random draws.
                resources = replace(resources, checkpoint=resources.checkpoint.part("batches"))
            result = self.run(log.sites, options, resources).result
            account = log.plan.account
            del log  # Its rows need not stay in memory while the files are read again.
            result = self.remember(result, reader, sources, log_format(options))
        result = result.model_copy(update={"warnings": [*warnings, *result.warnings]})
        return with_account(result, account).model_copy(update={"origin": Origin(job)})

    def _resume(self, job: Json, resources: Resources) -> Kind:
        if "study" in job:
            raise InputError("This is a study's result. Go on with it by `hftd study serve`.")
        again = f"which is not stored. Call hftd.{self.result.KIND} again."
        if None in job["data"].values():
            raise StorageError(f"This work read a data frame, {again}")
        options = self.options.checked(with_former_defaults(job["options"]))
        if options.policies and (names := options.policies.function_names):
            raise StorageError(f"The policy '{names[0]}' is a Python function, {again}")
        return self._in_process(job["data"], options, {}, job, resources)


def _read(
    reader: Reader, sources: Mapping[str, Source], functions: Functions, options: FitOptions
) -> tuple[ReadLog[Any], list[str]]:
    """Return the log with the actions of any stored rules, and warnings about those."""
    wanted = log_format(options, functions)
    rules = TriedRules.of(wanted)
    log = reader.read(sources, rules.added_to(wanted), rules.prepared, batching_for(options))
    return log, list(rules.judged(log.notes, log.plan))


def part_of(progress: Progress, first: float, last: float) -> Progress:
    """Return the progress of a part of the work, which lies between these shares of all."""
    return lambda done, total: progress(first + (last - first) * done / total, 1.0)


def with_account(result: Kind, account: Account) -> Kind:
    """Return the result with how its files were read, which a study's coordinator cannot know."""
    assert result.reading is not None
    options = options_of(result)
    files = account.sentences(options.ordering_column)
    others = [text for text in result.warnings if not text.startswith(AT_A_SITE)]
    skipped = list(dict.fromkeys([*account.skipped, *result.reading.skipped]))
    changes = {
        "warnings": account.warning_texts + others,
        "reading": Reading(files=files, columns=result.reading.columns, skipped=skipped),
    }
    return result.model_copy(update=changes)
