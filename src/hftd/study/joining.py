"""`join`: a site. It keeps a SuperNode running on its own file until the study is over."""

import stat
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hftd.core.errors import HftdError, InputError
from hftd.core.settings import PathLike, read_toml
from hftd.core.text import read_bytes
from hftd.storage.files import json_bytes, locked, write_atomically
from hftd.study.processes import LOOPBACK, Child, flower_environment, free_port, require_flower
from hftd.study.settings import SITE_FILE, SiteSettings
from hftd.study.site_desk import ACTIVE_SETTINGS, FINISHED, NOTICE, RECORD, STATE

POLL_SECONDS, LAST_REPLY_SECONDS = 0.3, 2.0
# Flower refuses a killed node for up to a minute, and any node until its key is enrolled.
REFUSED_SECONDS, REFUSED_SECONDS_AT_FIRST = 90.0, 8.0
CONNECTED, REFUSED = "SuperNode ID:", "[code: "


def join(
    folder: PathLike,
    data: PathLike | None = None,
    *,
    key: PathLike | None = None,
    tell: Callable[[str], None] | None = None,
) -> Path:
    """Answer the coordinator from the site's `folder` and log. Returns the record of what was sent.

    It waits for a coordinator that has not started yet, and for one that restarts.
    """
    require_flower()
    place, say = Path(folder).resolve(), tell or (lambda _: None)
    settings, state = _settings(place, data, key), place / STATE
    with locked(place):
        state.mkdir(mode=0o700, exist_ok=True)
        write_atomically(state / ACTIVE_SETTINGS, json_bytes(settings.as_json()))
        for name in (FINISHED, NOTICE):
            (state / name).unlink(missing_ok=True)
        say(
            f"Site '{settings.name}' offers the columns {', '.join(settings.columns)} of "
            f"{settings.data}."
        )
        _compile_kernels()
        say(
            f"Connecting to {settings.coordinator}. All that is sent is recorded in "
            f"{place / RECORD}."
        )
        refused_since = None
        try:
            while not (state / FINISHED).exists():
                output = _stay_connected(place, settings, say)
                if CONNECTED in output:
                    refused_since = None
                    continue
                refused_since = refused_since or time.monotonic()
                patience = (
                    REFUSED_SECONDS if (state / "joined").exists() else REFUSED_SECONDS_AT_FIRST
                )
                if time.monotonic() > refused_since + patience:
                    raise HftdError(_why_not(output, settings, state))
        finally:
            (state / "prepared.npz").unlink(missing_ok=True)
    say("The study is finished.")
    return place / RECORD


def _settings(place: Path, data: PathLike | None, key: PathLike | None) -> SiteSettings:
    from hftd.logs.sources import read_sheet
    from hftd.study.keys import check_private_key

    settings = SiteSettings.checked(read_toml(place / SITE_FILE))
    if not (data or settings.data):
        raise InputError(f"Name the site's log: give its path, or set data in {SITE_FILE}.")
    log = Path(data).resolve() if data else place / str(settings.data)
    private = Path(key).resolve() if key else place / settings.key
    read_sheet(log, settings.columns, settings.sheet)
    read_bytes(place / "ca.crt")
    check_private_key(str(private), read_bytes(private))
    if private.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise InputError(f"Other users can read the private key {private}. Run chmod 600 on it.")
    return settings.model_copy(update={"data": str(log), "key": str(private)})


def _compile_kernels() -> None:
    """Now, so that the first round does not miss its deadline."""
    from hftd.core.features import Features
    from hftd.core.federation import Transitions
    from hftd.engines.compiled.solo import Stepper

    row, one = np.zeros(1, np.int32), np.ones(1)
    for features in (Features.dense(one[:, None]), Features.tabular(1)):
        Stepper(features, Transitions(row, row, one, 0 * one, one), 0, 0).change(
            one, one, 1.0, 1, 0
        )


def _stay_connected(place: Path, settings: SiteSettings, say: Callable[[str], None]) -> str:
    """Until the study ends or the node stops. Returns the node's log."""
    state, port = place / STATE, free_port()
    programs = {
        "flower-supernode": None,
        "flower-superexec": None,
        "flwr-clientapp": "hftd.study.client_app:main",
    }
    environment = flower_environment(state, programs, HFTD_SITE=str(place), FLWR_LOG_LEVEL="INFO")
    node = [
        "flower-supernode",
        "--superlink",
        settings.coordinator,
        "--root-certificates",
        place / "ca.crt",
    ]
    node += [
        "--auth-supernode-private-key",
        settings.key,
        "--isolation",
        "process",
        "--host",
        LOOPBACK,
        "--port",
        port,
    ]
    runner = ["flower-superexec", "--runtime-api-address", f"{LOOPBACK}:{port}", "--insecure"]
    with Child(node, state / "supernode.log", environment) as supernode:
        while supernode.running and CONNECTED not in (output := supernode.output()):
            if "CERTIFICATE_VERIFY_FAILED" in output:
                raise HftdError(
                    f"The certificate of {settings.coordinator} does not match {place / 'ca.crt'}."
                )
            time.sleep(POLL_SECONDS)
        if not supernode.running:
            return supernode.output()
        write_atomically(state / "joined", b"")
        say("Connected.")
        with Child(runner, state / "superexec.log", environment) as superexec:
            while supernode.running and superexec.running and not (state / FINISHED).exists():
                time.sleep(POLL_SECONDS)
                if (state / NOTICE).exists():
                    say((state / NOTICE).read_text(encoding="utf-8"))
                    (state / NOTICE).unlink()
            time.sleep(LAST_REPLY_SECONDS) if (state / FINISHED).exists() else say(
                "Disconnected. Trying again."
            )
    return CONNECTED


def _why_not(output: str, settings: SiteSettings, state: Path) -> str:
    if REFUSED in output:
        return (
            f"The coordinator refused the key of site '{settings.name}'. It is not "
            "enrolled in this "
            "study, or another node is using it."
        )
    return (
        "The node cannot connect. Check that the clock is right, and see "
        f"{state / 'supernode.log'}."
    )
