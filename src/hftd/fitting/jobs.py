"""Fits and evaluations as jobs: which is meant by some options, and doing it in this process."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

# SciPy has a BLAS of its own, whose threads can only be limited once it is loaded.
import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_limits

from hftd.errors import InputError, StorageError
from hftd.fitting import stored
from hftd.fitting.agreement import AT_A_SITE
from hftd.fitting.coordinator import coordinate
from hftd.fitting.fit_result import FitResult
from hftd.fitting.handout import TakeHandout
from hftd.fitting.off_policy import stored as stored_evaluation
from hftd.fitting.off_policy.coordinator import coordinate_evaluation
from hftd.fitting.off_policy.evaluation import Evaluation
from hftd.fitting.options import EvaluationOptions, FitOptions
from hftd.fitting.results import Reading
from hftd.fitting.site import Site
from hftd.fitting.whole_names import with_whole_names
from hftd.logs.account import Account
from hftd.logs.policies import PolicyFunction
from hftd.logs.reading import read_logs
from hftd.logs.roles import LogFormat
from hftd.logs.sources import Source, is_path
from hftd.protocol.local_sites import LocalSites
from hftd.protocol.sites import Sites
from hftd.results import Result
from hftd.storage.checkpoints import Checkpoint
from hftd.storage.folders import Folder, Origin
from hftd.storage.jobs import JobKind, Resources
from hftd.threads import available_threads
from hftd.types import Json, PathLike, Progress

ROWS_WORTH_THREADS = 5_000

Outcome = TypeVar("Outcome", FitResult, Evaluation)
Functions = Mapping[str, PolicyFunction]


@dataclass(frozen=True)
class Work(Generic[Outcome]):
    """One kind of work on logs.

    Attributes:
        name: Of its command, and of its kind of folder.
        coordinator: Given the sites, the options, a checkpoint, progress, a time budget and who
            takes the sites' handout, it finds all of the result's fields but the origin.
        files: Gives what is stored beside the result's JSON.
        stored: Reads the result's fields back from a finished folder.
    """

    name: str
    options: type[FitOptions]
    result: type[Outcome]
    coordinator: Callable[
        [Sites, FitOptions, Checkpoint, Progress | None, float | None, TakeHandout | None], Result
    ]
    files: Callable[[Outcome], dict[str, bytes]]
    stored: Callable[[Folder], Json]

    @property
    def job(self) -> JobKind[Outcome]:
        """It does the work again from what a folder says of it."""
        return JobKind(self.name, self.result, self._resume, self.files, self.stored, stored.Job)

    def start(
        self,
        sources: dict[str, Source],
        options: FitOptions,
        out: PathLike | None,
        resources: Resources,
        functions: Functions | None = None,
    ) -> Outcome:
        """In this process."""
        paths = {
            name: str(Path(source).resolve()) if is_path(source) else None
            for name, source in sources.items()
        }
        job = {"options": options.as_json(), "data": paths}
        # Data frames and functions are not part of the stored job, so they are handed over.
        perform = partial(self._in_process, sources, options, functions or {})
        return replace(self.job, perform=perform).start(job, out, resources)

    def outcome(
        self,
        sites: Sites,
        options: FitOptions,
        job: Json,
        resources: Resources,
        seconds: float | None = None,
        hand_out: TakeHandout | None = None,
    ) -> Outcome:
        """`seconds` is each site's time budget for a round, if it has one."""
        found = self.coordinator(
            sites, options, resources.checkpoint, resources.progress, seconds, hand_out
        )
        return self.result.model_validate({**dict(found), "origin": Origin(job)})

    def _in_process(
        self,
        sources: dict[str, Source],
        options: FitOptions,
        functions: Functions,
        job: Json,
        resources: Resources,
    ) -> Outcome:
        options, (logs, account) = with_whole_names(
            options, lambda own: read_logs(sources, log_format(own, functions))
        )
        threads = resources.threads or available_threads()
        if sum(log.rows for log in logs) <= ROWS_WORTH_THREADS * len(logs):
            threads = 1
        sites = LocalSites({log.name: Site.holding(log) for log in logs}, threads)
        # One BLAS thread keeps every sum in one order, whatever the number of cores.
        with threadpool_limits(1):
            return with_account(self.outcome(sites, options, job, resources), account)

    def _resume(self, job: Json, resources: Resources) -> Outcome:
        if "study" in job:
            raise InputError("This is a study's result. Go on with it by `hftd study serve`.")
        again = f"which is not stored. Call hftd.{self.name} again."
        if None in job["data"].values():
            raise StorageError(f"This work read a data frame, {again}")
        options = self.options.checked(job["options"])
        if options.policies and (names := options.policies.function_names):
            raise StorageError(f"The policy '{names[0]}' is a Python function, {again}")
        return self._in_process(job["data"], options, {}, job, resources)


FIT = Work(stored.KIND, FitOptions, FitResult, coordinate, stored.files, stored.fields_in)
EVALUATION = Work(
    stored_evaluation.KIND,
    EvaluationOptions,
    Evaluation,
    coordinate_evaluation,
    stored_evaluation.files,
    stored_evaluation.fields_in,
)


def work_for(options: FitOptions) -> Work[Any]:
    return EVALUATION if options.policies else FIT


def log_format(options: FitOptions, functions: Functions | None = None) -> LogFormat:
    return LogFormat(
        episodes=options,
        states=options.state_columns,
        reading=options,
        shrinks_levels=bool(options.ridge),
        policies=options.policies,
        functions=functions or {},
    )


def with_account(result: Outcome, account: Account) -> Outcome:
    """For where the files were read by the one who shows the result."""
    assert result.reading is not None
    files = account.sentences(result.options.get("order") or result.options.get("stop"))
    others = [text for text in result.warnings if not text.startswith(AT_A_SITE)]
    changes = {
        "warnings": account.warnings + others,
        "reading": Reading(files=files, columns=result.reading.columns),
    }
    return result.model_copy(update=changes)
