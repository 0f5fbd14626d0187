"""`serve`: the coordinator. It starts Flower, enrols the sites' keys and follows the run."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hftd import errors
from hftd.errors import HftdError, InputError, StorageError, listing
from hftd.options.fit import FitOptions
from hftd.storage.files import json_bytes, locked, require_unused, write_atomically
from hftd.storage.folders import MANIFEST, Folder
from hftd.study.flower.processes import require_flower
from hftd.study.settings import StudySettings
from hftd.tasks.catalogue import task_for
from hftd.tasks.configuration import fit_options
from hftd.tasks.log_task import Job
from hftd.types import Json, PathLike, Progress

Tell = Callable[[str], None]
POLL_SECONDS = 0.3


def serve(
    folder: PathLike,
    *,
    out: PathLike | None = None,
    progress: Progress | None = None,
    tell: Tell | None = None,
) -> Any:
    """Coordinate a study to its end, from its checkpoint if it has one.

    Args:
        folder: The study's folder, as `init` made it.
        out: The folder for the result; by default, `result` within the study's.
        progress: Called with how much is done, and of how much.
        tell: Hears what happens, a sentence at a time.

    Returns:
        What `hftd.fit` would return on the sites' logs, or with policies `hftd.evaluate`.

    Raises:
        HftdError: A site refuses or stays away, or Flower stops. Serve the study again to go on.

    Examples:
        >>> from concurrent.futures import ThreadPoolExecutor
        >>> import polars as pl
        >>> pl.DataFrame({"stay": range(20), "age": [40, 60] * 10, "cost": 3}).write_csv("log.csv")
        >>> north = hftd.study.init(
        ...     "study", ["north"], port=9192, secure=False, method="lstd",
        ...     episode="stay", reward="cost", features=["age"], gamma=1, ends="terminal",
        ... )["north"]
        >>> _ = hftd.study.enrol("study", {"north": hftd.study.keygen(north)})
        >>> rules = north / "site.toml"  # A site alone has to do without masks.
        >>> _ = rules.write_text(rules.read_text().replace("secure = true", "secure = false"))
        >>> _ = hftd.study.preview(north, "log.csv")
        >>> with ThreadPoolExecutor() as background:
        ...     site = background.submit(hftd.study.join, north, "log.csv")
        ...     result = hftd.study.serve("study")
        >>> round(result.start_value, 6)
        3.0
    """
    require_flower()
    place = Path(folder).resolve()
    study = StudySettings.read(place)
    result = Path(out or place / "result").resolve()
    options, _ = fit_options(None, study.fit)
    kind = task_for(options).job
    job = study_job(study, options)
    if not _is_finished(result, job):
        with locked(place), locked(result):
            # Another process may have finished it in the meantime.
            if not _is_finished(result, job):
                Folder(result, kind.name, job).write_manifest()
                _run(place, study, result, progress, tell or (lambda _: None))
    return kind.load(Folder.open(result))


def study_job(study: StudySettings, options: FitOptions) -> Json:
    """What the manifest of the study's result says of it."""
    described: Json = {"sites": sorted(study.sites), "options": options.as_json()}
    if study.secure:
        described["secure"] = True
    return {"study": described}


def _is_finished(result: Path, job: Json) -> bool:
    """Refuses a folder that holds anything but this study's result or a study's checkpoint."""
    if not (result / MANIFEST).exists():
        require_unused(result)
        return False
    stored = Folder.open(result)
    if "study" in stored.job and stored.finished:
        stored.require_job(Job)
    if "study" not in stored.job or (stored.finished and not _same_study(stored.job, job)):
        raise StorageError(f"{result} holds the results of other settings. Give another --out.")
    return stored.finished


def _same_study(stored: Json, job: Json) -> bool:
    # An option that was added since the result was stored counts with its default.
    options, _ = fit_options(None, stored["study"]["options"])
    return job == {"study": stored["study"] | {"options": options.as_json()}}


def _run(
    place: Path, study: StudySettings, result: Path, progress: Progress | None, tell: Tell
) -> None:
    from hftd.study.coordination import HANDOVER_VARIABLE, Handover
    from hftd.study.flower.superlink import running_superlink
    from hftd.study.keys import public_pem

    if keyless := [name for name, key in study.sites.items() if not key]:
        raise InputError(
            f"The study lacks the public keys of {listing(keyless)}. Each site makes its own with "
            "`hftd study keygen`, and `hftd study enrol` adds them."
        )
    keys = {name: public_pem(name, key) for name, key in study.sites.items()}
    handover_file = place / "state/handover.json"
    events_file = place / "state/events.jsonl"
    write_atomically(events_file, b"")
    variables = {HANDOVER_VARIABLE: str(handover_file)}
    with running_superlink(place, study.port, variables) as superlink, events_file.open() as events:
        nodes = superlink.enrol(keys)
        handover = Handover(study.as_json(), nodes, str(result), str(events_file))
        write_atomically(handover_file, json_bytes(asdict(handover)))
        superlink.start_run()
        waiting = f"Waiting up to {study.wait:g} s for {len(nodes)} sites."
        tell(f"Listening on {superlink.address}. {waiting}")
        outcome = None
        while outcome is None:
            time.sleep(POLL_SECONDS)
            outcome = superlink.outcome()
            for line in events:
                _relay(json.loads(line), progress, tell)
    if not Folder.open(result).finished:
        raise HftdError(
            f"Flower stopped before the study was done: {outcome}. Its logs are in "
            f"{place / 'state'}. Serve it again to go on."
        )


def _relay(event: Json, progress: Progress | None, tell: Tell) -> None:
    if "error" in event:
        raise getattr(errors, event["kind"], HftdError)(event["error"])
    if "text" in event:
        tell(event["text"])
    elif progress:
        progress(event["progress"], 1.0)
