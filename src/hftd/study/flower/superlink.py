"""The coordinator's Flower programs: a SuperLink, and the runner of our ServerApp."""

import hashlib
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import httpx
from flwr.cli.build import build_fab_from_files
from flwr.proto.control_pb2 import (
    ListNodesRequest,
    ListRunsRequest,
    RegisterNodeRequest,
    StartRunRequest,
)
from flwr.proto.fab_pb2 import Fab
from flwr.supercore.control import ControlHttpClient

from hftd.errors import HftdError
from hftd.settings.table import toml_bytes
from hftd.study.flower.processes import LOOPBACK, Child, flower_environment

START_SECONDS = 180.0
POLL_SECONDS = 0.3
PROGRAMS = ("flower-superlink", "flower-superexec", "flwr-serverapp")
# The bundle holds no logic. It names the apps of the hftd that is installed on each machine.
_PROJECT = {
    "name": "hftd-study",
    "version": "1.0.0",
    "description": "An hftd study",
    "license": "MIT",
}
_APP = {"publisher": "hftd", "components": {"serverapp": "apps:server", "clientapp": "apps:client"}}
_APPS = b"""\
from hftd.study.flower.client_app import app as client
from hftd.study.flower.server_app import app as server
"""


class SuperLink:
    """It listens on loopback, with TLS and node authentication. `stack` ends its programs."""

    def __init__(
        self, stack: ExitStack, folder: Path, port: int, variables: Mapping[str, str]
    ) -> None:
        self.address = f"{LOOPBACK}:{port}"
        self._stack = stack
        self._state = folder / "state"
        self._authority = folder / "certificates/ca.crt"
        self._environment = flower_environment(self._state, dict.fromkeys(PROGRAMS), **variables)
        self._children: list[Child] = []
        self._run: int | None = None
        command = ["flower-superlink", "--host", LOOPBACK, "--port", port, "--isolation", "process"]
        command += ["--ssl-ca-certfile", self._authority]
        command += ["--ssl-certfile", folder / "certificates/server.crt"]
        command += ["--ssl-keyfile", folder / "certificates/server.key"]
        command += ["--enable-supernode-auth", "--disable-runtime-dependency-installation"]
        self._start(command, "superlink.log")
        client = ControlHttpClient.from_server_address(
            self.address, False, self._authority.read_bytes(), interceptors=[]
        )
        self._control: Any = stack.enter_context(client)

    def enrol(self, keys: Mapping[str, bytes]) -> dict[str, int]:
        """Registers each site's public key, once the SuperLink is up. Returns the sites' nodes."""
        superlink = self._children[0]
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                self._control.ListNodes(ListNodesRequest())
                return {name: self._register(key) for name, key in keys.items()}
            except httpx.HTTPError as error:
                still_starting = superlink.running and time.monotonic() < deadline
                if isinstance(error, httpx.HTTPStatusError) or not still_starting:
                    raise HftdError(
                        f"Flower's SuperLink did not start: {error}. See {superlink.log}."
                    ) from error
            time.sleep(POLL_SECONDS)

    def start_run(self) -> None:
        command = ["flower-superexec", "--runtime-api-address", self.address]
        self._start([*command, "--root-certificates", self._authority], "superexec.log")
        project = toml_bytes({"project": _PROJECT, "tool": {"flwr": {"app": _APP}}})
        bundle, _ = build_fab_from_files({"pyproject.toml": project, "apps.py": _APPS})
        fab = Fab(hash_str=hashlib.sha256(bundle).hexdigest(), content=bundle)
        self._run = int(self._control.StartRun(StartRunRequest(fab=fab)).run_id)

    def outcome(self) -> str | None:
        """How the run has ended, or None while it goes on."""
        for child in self._children:
            if not child.running:
                return f"see {child.log}"
        try:
            runs = self._control.ListRuns(ListRunsRequest(run_id=self._run)).run_dict
        except httpx.TransportError:
            return None
        status = runs[self._run].status
        return str(status.details or status.sub_status) if status.status == "finished" else None

    def _register(self, key: bytes) -> int:
        return int(self._control.RegisterNode(RegisterNodeRequest(public_key=key)).node_id)

    def _start(self, command: list[Any], log: str) -> None:
        child = Child(command, self._state / log, self._environment)
        self._children.append(self._stack.enter_context(child))


@contextmanager
def running_superlink(folder: Path, port: int, variables: Mapping[str, str]) -> Iterator[SuperLink]:
    """Run a SuperLink for the study in `folder`.

    `variables` go into the environment of its programs.
    """
    _require_free(port)
    with ExitStack() as stack:
        yield SuperLink(stack, folder, port, variables)


def _require_free(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError as error:
            raise HftdError(
                f"Cannot listen on port {port}: {error.strerror}. Change it in study.toml."
            ) from None
