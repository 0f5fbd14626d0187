"""A site's Flower programs: a SuperNode, and the runner of our ClientApp."""

import re
import ssl
import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from pathlib import Path

from hftd.errors import HftdError
from hftd.storage.files import write_atomically
from hftd.study.flower.processes import (
    LOOPBACK,
    SITE_VARIABLE,
    Child,
    flower_environment,
    free_port,
)
from hftd.study.settings import SiteSettings
from hftd.study.site_state import SiteState

POLL_SECONDS = 0.3
LAST_REPLY_SECONDS = 2.0
# Flower refuses a killed node for up to a minute, and any node until its key is enrolled.
REFUSED_SECONDS = 90.0
REFUSED_SECONDS_AT_FIRST = 8.0
# What the node's log then holds.
CONNECTED = "SuperNode ID:"
REFUSED = "[code: "
TOO_LARGE = re.compile(r"Failed to send message .*\b413\b")
WRONG_CERTIFICATE = "CERTIFICATE_VERIFY_FAILED"
PROGRAMS = {
    "flower-supernode": None,
    "flower-superexec": None,
    "flwr-clientapp": "hftd.study.flower.client_main:main",
}
ASKING_SECONDS = 10.0
RESOLUTION = 1.0


class SuperNode:
    """The node of the site in `folder`. `tell` hears what happens."""

    def __init__(self, folder: Path, settings: SiteSettings, tell: Callable[[str], None]) -> None:
        self.settings = settings
        self.tell = tell
        self.state = SiteState(folder)
        self.authority = folder / "ca.crt"
        self.log = self.state.path / "supernode.log"
        variables = {SITE_VARIABLE: str(folder), "FLWR_LOG_LEVEL": "INFO"}
        self.environment = flower_environment(self.state.path, PROGRAMS, **variables)
        self._told: set[str] = set()
        self._was_refused = False

    def run(self) -> None:
        """Run until the study is over, connecting again as often as it takes."""
        refused_since = None
        while not self.state.finished.exists():
            was_connected = self._stay_connected()
            if not self.state.finished.exists():
                require_near_clock(self.settings.coordinator, self.authority)
            if was_connected:
                refused_since = None
                continue
            refused_since = refused_since or time.monotonic()
            patience = REFUSED_SECONDS if self.state.joined.exists() else REFUSED_SECONDS_AT_FIRST
            if time.monotonic() > refused_since + patience:
                raise self._cannot_connect()

    def _stay_connected(self) -> bool:
        """Wait until the study ends or the node stops. Returns whether it was connected at all."""
        port = free_port()
        node = ["flower-supernode", "--superlink", self.settings.coordinator]
        node += ["--root-certificates", str(self.authority)]
        node += ["--auth-supernode-private-key", self.settings.key]
        node += ["--isolation", "process", "--host", LOOPBACK, "--port", str(port)]
        runner = ["flower-superexec", "--runtime-api-address", f"{LOOPBACK}:{port}", "--insecure"]
        finished = self.state.finished
        with Child(node, self.log, self.environment) as supernode:
            if not self._connects(supernode):
                self._was_refused = REFUSED in supernode.output()
                return False
            write_atomically(self.state.joined, b"")
            self.tell("Connected.")
            with Child(runner, self.state.path / "superexec.log", self.environment) as superexec:
                while supernode.running and superexec.running and not finished.exists():
                    time.sleep(POLL_SECONDS)
                    self._note_oversized_reply(supernode)
                    self._tell_notices()
                if finished.exists():
                    time.sleep(LAST_REPLY_SECONDS)
                    self._tell_notices()
                else:
                    self.tell("Disconnected. Trying again.")
        return True

    def _note_oversized_reply(self, supernode: Child) -> None:
        """Flower only logs it. The coordinator hears of it when it asks again."""
        if TOO_LARGE.search(supernode.new_output()):
            write_atomically(self.state.oversized, b"")

    def _tell_notices(self) -> None:
        """Each once: the file is read for each exchange, and says the same each time."""
        for notice in self.state.take_notices():
            if notice not in self._told:
                self._told.add(notice)
                self.tell(notice)

    def _connects(self, supernode: Child) -> bool:
        while supernode.running and CONNECTED not in (output := supernode.output()):
            if WRONG_CERTIFICATE in output:
                coordinator = self.settings.coordinator
                raise HftdError(
                    f"The certificate of {coordinator} does not match {self.authority}."
                )
            time.sleep(POLL_SECONDS)
        return CONNECTED in supernode.output()

    def _cannot_connect(self) -> HftdError:
        if self._was_refused:
            return HftdError(
                f"The coordinator refused the key of site '{self.settings.name}'. It is not "
                "enrolled in this study, or another node is using it."
            )
        return HftdError(f"The node cannot connect. See {self.log}.")


def require_near_clock(coordinator: str, authority: Path) -> None:
    """Judged by the date on the coordinator's answer. If there is none, the cause is another."""
    import httpx
    from flwr.common.constant import SYSTEM_TIME_TOLERANCE, TIMESTAMP_TOLERANCE

    # As for the node, a proxy is not used for loopback.
    is_remote = not coordinator.startswith((f"{LOOPBACK}:", "localhost:"))
    trust = ssl.create_default_context(cafile=authority)
    asked = time.time()
    try:
        response = httpx.get(
            f"https://{coordinator}/", verify=trust, timeout=ASKING_SECONDS, trust_env=is_remote
        )
        theirs = parsedate_to_datetime(response.headers["date"]).timestamp()
    except (httpx.HTTPError, KeyError, ValueError):
        return
    # Each is the most that it can be, since the date was cut to whole seconds.
    ahead = asked - theirs
    behind = theirs + RESOLUTION - time.time()
    if ahead >= SYSTEM_TIME_TOLERANCE or behind >= TIMESTAMP_TOLERANCE + SYSTEM_TIME_TOLERANCE:
        how = f"{ahead:,.0f} s ahead of" if ahead > 0 else f"{behind:,.0f} s behind"
        raise HftdError(
            f"This machine's clock is about {how} the coordinator's. Flower allows less than "
            f"{SYSTEM_TIME_TOLERANCE} s ahead and {TIMESTAMP_TOLERANCE} s behind. Set both clocks "
            "by NTP, and join again."
        )
