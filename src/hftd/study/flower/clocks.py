"""Flower takes a node's request only if its timestamp is near the coordinator's own time."""

import ssl
import time
from email.utils import parsedate_to_datetime
from pathlib import Path

from hftd.errors import HftdError
from hftd.study.flower.processes import LOOPBACK

ASKING_SECONDS = 10.0
RESOLUTION = 1.0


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
