"""Flower's programs as children that never outlive us and never call home."""

import importlib.util
import os
import shlex
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Self

from hftd.errors import InputError, missing_extra
from hftd.storage.files import write_atomically

LOOPBACK = "127.0.0.1"
# Tells a ClientApp its site's folder.
SITE_VARIABLE = "HFTD_SITE"
QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "FLWR_TRACING_ENABLED": "0",
}
# Waits on a pipe from us. The pipe closes even if we are killed, and then the group is ended.
_GUARD = (
    'exec 3<&0; "$@" </dev/null 3<&- & child=$!; (read -r _ <&3; kill -KILL 0) & '
    "trap 'wait $child' TERM; wait $child; kill -KILL 0"
)


def require_flower() -> None:
    if importlib.util.find_spec("flwr") is None:
        raise missing_extra("flower", "A study")
    if os.name != "posix":
        raise InputError("A study needs Linux or macOS. On Windows, use WSL.")
    os.environ.update(QUIET)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def flower_environment(
    state: Path, programs: Mapping[str, str | None], **more: str
) -> dict[str, str]:
    """An environment whose PATH holds these programs alone, so Flower can start nothing else.

    Each is a "module:function", or None for Flower's own program of that name. Flower throws
    away the output of some apps, so every app adds its own to a log in `state`.
    """
    scripts = {point.name: point.value for point in metadata.distribution("flwr").entry_points}
    for name, target in programs.items():
        module, function = (target or scripts[name]).split(":")
        code = f"from {module} import {function}; {function}()"
        command = shlex.join([sys.executable, "-P", "-c", code])
        script = f'#!/bin/sh\nexec {command} "$@"'
        if name.endswith("app"):
            log = state / f"{name.removeprefix('flwr-')}.log"
            script += f" >>{shlex.quote(str(log))} 2>&1"
        write_atomically(state / "bin" / name, f"{script}\n".encode(), 0o700)
    users_direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    direct = ",".join(filter(None, [users_direct, LOOPBACK, "localhost"]))
    return {
        **os.environ,
        **QUIET,
        "PATH": str(state / "bin"),
        "FLWR_HOME": str(state / "flower"),
        "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.25",
        "OPENBLAS_NUM_THREADS": "1",
        "no_proxy": direct,
        "NO_PROXY": direct,
        **more,
    }


class Child:
    """A program and all that it starts, in a process group of their own."""

    def __init__(
        self, command: Sequence[object], log: Path, environment: Mapping[str, str] | None = None
    ):
        self.log = log
        with log.open("ab") as output:
            self._earlier_bytes = output.tell()
            self._seen_bytes = self._earlier_bytes
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD, "hftd-guard", *map(str, command)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,
            )

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def output(self) -> str:
        """What this child has added to the log."""
        with self.log.open("rb") as log:
            log.seek(self._earlier_bytes)
            return log.read().decode(errors="replace")

    def new_output(self) -> str:
        """The whole lines that it has added since this was last called."""
        with self.log.open("rb") as log:
            log.seek(self._seen_bytes)
            lines, end, _ = log.read().rpartition(b"\n")
        self._seen_bytes += len(lines + end)
        return lines.decode(errors="replace")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A node that is asked politely signs off, and can then join again at once.
        with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            if self.running:
                os.killpg(self._process.pid, signal.SIGTERM)
                self._process.wait(3)
        with suppress(ProcessLookupError, PermissionError):
            if self.running:
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
