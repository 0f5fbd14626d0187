"""`serve`: the coordinator. It starts a SuperLink, enrols the sites' keys and submits the run."""

import hashlib
import json
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hftd.core import errors
from hftd.core.errors import HftdError, StorageError
from hftd.core.settings import PathLike, toml_bytes
from hftd.core.types import Progress
from hftd.runs.fit_options import fit_options
from hftd.storage.files import json_bytes, locked, write_atomically
from hftd.storage.folders import MANIFEST, Folder
from hftd.study.processes import LOOPBACK, Child, flower_environment, require_flower
from hftd.study.settings import StudySettings

if TYPE_CHECKING:
    from hftd.fitting.results import FitResult

Tell = Callable[[str], None]
START_SECONDS, POLL_SECONDS = 180.0, 0.3
# The bundle holds no logic. It names the apps of the hftd that is installed on each machine.
_BUNDLE = {
    "project": {
        "name": "hftd-study",
        "version": "1.0.0",
        "description": "An hftd study",
        "license": "MIT",
    },
    "tool": {
        "flwr": {
            "app": {
                "publisher": "hftd",
                "components": {"serverapp": "apps:server", "clientapp": "apps:client"},
            }
        }
    },
}
_APPS = b"""\
from hftd.study.client_app import app as client
from hftd.study.server_app import app as server
"""


def serve(
    folder: PathLike,
    *,
    out: PathLike | None = None,
    progress: Progress | None = None,
    tell: Tell | None = None,
) -> "FitResult":
    """Run the study to its end, from its checkpoint if it has one.

    The result goes to `out`, or FOLDER/result. `tell` hears what happens, a sentence at a time.
    """
    require_flower()
    from hftd.runs.fit import JOB
    from hftd.runs.jobs import Resources

    place = Path(folder).resolve()
    study, result = StudySettings.read(place), Path(out or place / "result").resolve()
    job = {
        "study": {
            "sites": sorted(study.sites),
            "options": fit_options(None, study.fit)[0].as_json(),
        }
    }
    with locked(place):
        stored = (
            Folder.open(result)
            if (result / MANIFEST).exists()
            else Folder.create(result, "fit", job)
        )
        if "study" not in stored.job or (stored.files is not None and stored.job != job):
            raise StorageError(f"{result} holds the results of other settings. Give another --out.")
        if stored.files is None:
            Folder(result, "fit", job).write_manifest()
            _run(place, study, result, progress, tell or (lambda _: None))
        return JOB.finish(Folder.open(result), Resources())


def _run(
    place: Path, study: StudySettings, result: Path, progress: Progress | None, tell: Tell
) -> None:
    from hftd.study.keys import public_pem

    keys = {name: public_pem(name, key) for name, key in study.sites.items()}
    _require_free(study.port)
    state, address = place / "state", f"{LOOPBACK}:{study.port}"
    authority, certificate, key = (
        place / "certificates" / n for n in ("ca.crt", "server.crt", "server.key")
    )
    handover, events = state / "handover.json", state / "events.jsonl"
    programs = dict.fromkeys(["flower-superlink", "flower-superexec", "flwr-serverapp"])
    environment = flower_environment(state, programs, HFTD_HANDOVER=str(handover))
    write_atomically(events, b"")
    link = ["flower-superlink", "--host", LOOPBACK, "--port", study.port, "--isolation", "process"]
    link += ["--ssl-ca-certfile", authority, "--ssl-certfile", certificate, "--ssl-keyfile", key]
    link += ["--enable-supernode-auth", "--disable-runtime-dependency-installation"]
    runner = [
        "flower-superexec",
        "--runtime-api-address",
        address,
        "--root-certificates",
        authority,
    ]
    with (
        Child(link, state / "superlink.log", environment) as superlink,
        _control(address, authority) as control,
    ):
        nodes = _enrol(control, keys, superlink)
        told = {
            "study": study.as_json(),
            "nodes": nodes,
            "result": str(result),
            "events": str(events),
        }
        write_atomically(handover, json_bytes(told))
        with (
            Child(runner, state / "superexec.log", environment) as superexec,
            events.open() as news,
        ):
            run = _submit(control)
            tell(f"Listening on {address}. Waiting up to {study.wait:g} s for {len(nodes)} sites.")
            outcome = None
            while outcome is None:
                time.sleep(POLL_SECONDS)
                dead = next((child for child in (superlink, superexec) if not child.running), None)
                outcome = f"see {dead.log}" if dead else _outcome(control, run)
                for line in news:
                    _relay(json.loads(line), progress, tell)
    if Folder.open(result).files is None:
        raise HftdError(
            f"Flower stopped before the study was done: {outcome}. Serve it again to go on."
        )


def _require_free(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError as error:
            raise HftdError(
                f"Cannot listen on port {port}: {error.strerror}. Change it in study.toml."
            ) from None


def _control(address: str, authority: Path) -> Any:
    from flwr.supercore.control import ControlHttpClient

    return ControlHttpClient.from_server_address(
        address, False, authority.read_bytes(), interceptors=[]
    )


def _enrol(control: Any, keys: dict[str, bytes], superlink: Child) -> dict[str, int]:
    import httpx
    from flwr.proto.control_pb2 import ListNodesRequest, RegisterNodeRequest

    gives_up = time.monotonic() + START_SECONDS
    while True:
        try:
            control.ListNodes(ListNodesRequest())
            return {
                name: control.RegisterNode(RegisterNodeRequest(public_key=key)).node_id
                for name, key in keys.items()
            }
        except httpx.HTTPError as error:
            if (
                not superlink.running
                or time.monotonic() > gives_up
                or isinstance(error, httpx.HTTPStatusError)
            ):
                raise HftdError(
                    f"Flower's SuperLink did not start: {error}. See {superlink.log}."
                ) from error
            time.sleep(POLL_SECONDS)


def _submit(control: Any) -> int:
    from flwr.cli.build import build_fab_from_files
    from flwr.proto.control_pb2 import StartRunRequest
    from flwr.proto.fab_pb2 import Fab

    bundle, _ = build_fab_from_files({"pyproject.toml": toml_bytes(_BUNDLE), "apps.py": _APPS})
    fab = Fab(hash_str=hashlib.sha256(bundle).hexdigest(), content=bundle)
    return int(control.StartRun(StartRunRequest(fab=fab)).run_id)


def _outcome(control: Any, run: int) -> str | None:
    import httpx
    from flwr.proto.control_pb2 import ListRunsRequest

    try:
        status = control.ListRuns(ListRunsRequest(run_id=run)).run_dict[run].status
    except httpx.TransportError:
        return None
    return str(status.details or status.sub_status) if status.status == "finished" else None


def _relay(event: dict[str, Any], progress: Progress | None, tell: Tell) -> None:
    if "error" in event:
        raise getattr(errors, event["kind"], HftdError)(event["error"])
    if "text" in event:
        tell(event["text"])
    elif progress:
        progress(event["progress"], 1.0)
