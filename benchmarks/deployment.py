"""Studies without masks on real Flower processes, on loopback. It needs nginx.

Name some of the trials to run only those.
"""

import ssl
import sys
import time
import urllib.error
import urllib.request

import numpy as np
import polars as pl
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

IN_ROUNDS = {"config": EXAMPLE / "flights.toml", "method": "hftd-cv"}
OPEN = {"secure": False}
SINGLE_STEPS = {"site": "site", "episode": "episode", "reward": "reward", "gamma": 1}
SINGLE_STEPS |= {"ends": "terminal", "features": ["x"]}


def check_convergence(result: hftd.FitResult) -> None:
    rows = three_airlines()
    exact = hftd.fit(rows, **IN_ROUNDS | {"method": "lstd"})
    values, truth = (hftd.predict(model, rows).values for model in (result, exact))
    gap = np.linalg.norm(values - truth) / np.linalg.norm(truth)
    within = int(np.argmax(np.array(result.gaps) <= 0.01))
    print(f"{result.rounds} rounds, within 1% after {within}, {gap:.1e} from the pooled solution")
    print(result.deployment, result.warnings)
    assert gap <= 0.01 and within <= 30


def compare(result: hftd.FitResult, expected: hftd.FitResult) -> None:
    difference = largest_difference(result, expected)
    print(f"Largest difference from the in-process coefficients: {difference:.1e}")
    assert difference <= 1e-9


def undisturbed() -> None:
    with real_study(three_airlines(), **OPEN, **IN_ROUNDS) as study:
        result = study.run()
    check_convergence(result)
    compare(result, hftd.fit(three_airlines(), **IN_ROUNDS))


def status_of_the_control_interface(study: RealStudy) -> int:
    trust = ssl.create_default_context(cafile=study.folder / "certificates/ca.crt")
    direct = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
    )
    try:
        return direct.open(f"https://{study.address}/v1/control/list-nodes", b"").status
    except urllib.error.HTTPError as error:
        return error.code


def disturbed() -> None:
    """With a time budget and through nginx. A site is killed, and later the coordinator."""
    timing = {"deadline": 25, "time_budget": 0.1, "tolerance": 1e-6}
    with real_study(three_airlines(), nginx=True, **OPEN, **IN_ROUNDS, **timing) as study:

        def steps(name: str) -> list[int]:
            return [sent.get("steps", 0) for sent in study.sent(name, "step")]

        coordinator = study.serve()
        sites = {name: study.join(name) for name in AIRLINES}
        wait_for(coordinator, lambda: len(steps("FL")) >= 2)
        assert status_of_the_control_interface(study) == 403
        sites["FL"].kill()
        sites["FL"].wait()
        sites["FL"] = study.join("FL")
        before = len(steps("FL"))
        wait_for(coordinator, lambda: len(steps("FL")) > before + 1)
        coordinator.kill()
        time.sleep(2)
        result = study.outcome([study.serve(), *sites.values()])
        check_convergence(result)
        medians = {name: int(np.median(steps(name))) for name in AIRLINES}
        print("Median local steps in 0.1 s:", medians)
        assert len(steps("AA")) <= result.rounds + 2, "the coordinator started afresh"


def single_steps(sites: int, episodes: int, levels: int) -> pl.DataFrame:
    generator = np.random.default_rng(0)
    episode = np.arange(episodes)
    x, noise = generator.normal(size=(2, episodes))
    columns = {"episode": episode, "x": x, "reward": x + noise, "level": episode // sites % levels}
    return pl.DataFrame(columns).with_columns(site=pl.format("s{}", pl.col("episode") % sites))


def large() -> None:
    """Through nginx, with matrices of 4,500 × 4,500."""
    rows = single_steps(2, 90_000, 4_500)
    options = SINGLE_STEPS | {"categorical": ["level"], "method": "lstd"}
    with real_study(rows, nginx=True, deadline=900, **OPEN, **options) as study:
        result = study.run()
    print(f"{result.features:,} features, {result.bytes_sent / 1e6:,.0f} MB sent")
    compare(result, hftd.fit(rows, **options))


def many() -> None:
    """A secure rehearsal with as many sites as one may have."""
    rows = single_steps(30, 3_000, 1)
    result = hftd.study.rehearse(rows, **SINGLE_STEPS)
    compare(result, hftd.fit(rows, **SINGLE_STEPS))


if __name__ == "__main__":
    trials = {own.__name__: own for own in (undisturbed, disturbed, large, many)}
    for name in sys.argv[1:] or trials:
        began = time.monotonic()
        trials[name]()
        print(f"That was '{name}', in {time.monotonic() - began:.0f} s.\n", flush=True)
