"""Secure studies of three airlines on real Flower processes, through nginx on loopback.

Name some of the trials to run only those.
"""

import itertools
import statistics
import sys
import time
from typing import Any

from real_study import (
    AIRLINES,
    EXAMPLE,
    RealStudy,
    largest_difference,
    real_study,
    three_airlines,
    wait_for,
)

import hftd

NARROW = {"config": EXAMPLE / "flights.toml", "trace": 0}
WIDE = {"config": EXAMPLE / "flights-wide.toml", "trace": 0}
MOST_DIFFERENCE = 1e-8


def check(result: hftd.FitResult, options: dict[str, Any]) -> str:
    expected = hftd.fit(three_airlines(), **options)
    difference = largest_difference(result, expected)
    assert max(difference, abs(result.start_value_se - expected.start_value_se)) <= MOST_DIFFERENCE
    return f"{difference:.0e} from the in-process coefficients"


def cost_of_masks(options: dict[str, Any], pairs: int) -> None:
    """From the start of all commands to the end of the last, with and without masks in turn."""
    seconds: dict[bool, list[float]] = {False: [], True: []}
    for secure in [False, True] * pairs:
        with real_study(three_airlines(), nginx=True, secure=secure, **options) as study:
            began = time.monotonic()
            result = study.run()
            seconds[secure].append(time.monotonic() - began)
        print(
            f"{'masked' if secure else 'plain'}: {seconds[secure][-1]:.1f} s, "
            f"{result.features:,} features, {result.exchanges} exchanges, "
            f"{result.bytes_sent / 1e6:,.2f} MB, {check(result, options)}",
            flush=True,
        )
    ratio = statistics.median(seconds[True]) / statistics.median(seconds[False])
    print(f"Masks add {ratio - 1:.1%}.")


def narrow() -> None:
    cost_of_masks(NARROW, pairs=3)


def wide() -> None:
    cost_of_masks(WIDE, pairs=1)


def check_masks_are_fresh(study: RealStudy, name: str) -> None:
    """By the site's record, in which the exchanges count from 1 again under each nonce."""
    nonces = {sent["nonce"] for sent in study.sent(name, "key")}
    replies = dict.fromkeys((own["exchange"], own["sha256"]) for own in study.sent(name, "masked"))
    numbers = [number for number, _ in replies]
    print(f"{name} drew {len(nonces)} nonces, and answered the exchanges {numbers}.")
    restarts = sum(later <= earlier for earlier, later in itertools.pairwise(numbers))
    assert restarts == len(nonces) - 1, "a mask hid two answers"


def killed() -> None:
    """A site is killed and restarted, and later the coordinator."""
    options = NARROW | {"method": "hftd-cv", "rounds": 8}
    with real_study(three_airlines(), nginx=True, secure=True, deadline=30, **options) as study:
        coordinator = study.serve()
        sites = {name: study.join(name) for name in AIRLINES}
        wait_for(coordinator, lambda: len(study.sent("FL", "step")) >= 2)
        sites["FL"].kill()
        sites["FL"].wait()
        sites["FL"] = study.join("FL")
        wait_for(coordinator, lambda: len(study.sent("AA", "step")) >= 5)
        coordinator.kill()
        time.sleep(2)
        result = study.outcome([study.serve(), *sites.values()])
        for name in AIRLINES:
            check_masks_are_fresh(study, name)
    print(check(result, options))


if __name__ == "__main__":
    trials = {own.__name__: own for own in (narrow, wide, killed)}
    for name in sys.argv[1:] or trials:
        print(name, flush=True)
        trials[name]()
