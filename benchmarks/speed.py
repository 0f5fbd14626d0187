"""Updates per second of hftd, of a tuned JAX scan and of a vectorised NumPy loop, in one run.

The three take turns, and each counts with its best time. A peer's model must come as close to
the target as ours, so that all do the same work.
"""

import argparse
import multiprocessing
import os
import re
import tempfile
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import numpy_peer
from workloads import GARNET, STEP_SIZE, WORKLOADS, Workload, tables

import hftd
from hftd.runtime.threads import available_threads

TURNS = 5
GUIDE = Path(__file__).parent.parent / "docs/adding-a-method.md"
# hftd is given more rounds, so that its timed stretch is about as long as the peers'.
LONGER = 4


def our_speed(settings: dict[str, Any], rounds: int) -> float:
    result = hftd.run(
        None, {"training.step_size": STEP_SIZE, **settings, "training.rounds": rounds}
    )
    return result.updates / result.seconds


def call_jax(function: str, *arguments: Any) -> Any:
    import jax_peer

    return getattr(jax_peer, function)(*arguments)


def jax_processes() -> dict[int, Executor]:
    """By number of cores. XLA is often faster when it is confined to one."""
    cores = sorted(os.sched_getaffinity(0))
    context = multiprocessing.get_context("spawn")
    return {
        count: ProcessPoolExecutor(1, context, os.sched_setaffinity, (0, cores[:count]))
        for count in {1, len(cores)}
    }


def measure(
    workload: Workload, sampling: str, peers: dict[int, Executor]
) -> tuple[float, float, float]:
    settings = workload.settings | {"training.sampling": sampling, "training.step_size": STEP_SIZE}
    arrays = tables(settings)
    repeats = settings.get("repeats", 1)
    rounds = workload.rounds
    for cores, peer in peers.items():
        peer.submit(call_jax, "tune", arrays, repeats, cores, rounds).result()
    ours = theirs = 0.0
    for _ in range(TURNS):
        ours = max(ours, our_speed(settings, LONGER * rounds))
        for peer in peers.values():
            speed, jax_model = peer.submit(call_jax, "timed", rounds).result()
            theirs = max(theirs, speed)
    plain, numpy_model = numpy_peer.timed(arrays, rounds // 4, repeats)
    for model, length in ((jax_model, rounds), (numpy_model, rounds // 4)):
        reference = hftd.run(None, settings | {"training.rounds": length, "repeats": 8})
        error = np.square(model - reference.target).sum()
        assert reference.errors.min() / 4 < error < reference.errors.max() * 4, (
            "a peer learns something else"
        )
    return ours, theirs, plain


def share_of_speed(plain: dict[str, Any], change: dict[str, Any], rounds: int) -> float:
    speeds = [[our_speed(own, rounds) for own in (plain | change, plain)] for _ in range(TURNS)]
    return float(np.divide(*np.max(speeds, axis=0)))


def correction_cost(sampling: str, settings: dict[str, Any], rounds: int) -> float:
    corrected = {"training.method": "hftd-acv", "training.average": True}
    return share_of_speed(settings | {"training.sampling": sampling}, corrected, rounds)


def own_method_share(workload: Workload, sampling: str) -> float:
    """The speed of the guide's rewritten hftd, as a share of the built-in one's."""
    plain = workload.settings | {"training.sampling": sampling, "training.step_size": STEP_SIZE}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mine.py")
        path.write_text(re.findall(r"```python\n(.*?)```", GUIDE.read_text("utf-8"), re.S)[0])
        own = {"training.method": f"{path}:my_hftd"}
        np.testing.assert_allclose(
            hftd.run(None, plain | own).theta, hftd.run(None, plain).theta, rtol=1e-9, atol=1e-12
        )
        return share_of_speed(plain, own, LONGER * workload.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--one-core", action="store_true", help="pin every contestant to one core")
    arguments = parser.parse_args()
    if arguments.one_core:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print(f"Million updates a second on {available_threads()} core(s), iid / markov\n")
    print("| workload | hftd | JAX | NumPy | times JAX | own file |\n" + "| --- " * 6 + "|")
    peers = jax_processes()
    for name in arguments.workloads or WORKLOADS:
        workload = WORKLOADS[name]
        both = (
            np.array([measure(workload, sampling, peers) for sampling in ("iid", "markov")]) / 1e6
        )
        speeds = [" / ".join(f"{x:.{3 - (x < 10)}g}" for x in column) for column in both.T]
        ratios = " / ".join(f"{ours / theirs:.1f}" for ours, theirs, _ in both)
        own = " / ".join(f"{own_method_share(workload, s):.0%}" for s in ("iid", "markov"))
        print(f"| {workload.title} | {' | '.join(speeds)} | {ratios} | {own} |", flush=True)
    if not arguments.workloads:
        for settings, rounds in ((GARNET, 40_000), (WORKLOADS["large"].settings, 10_000)):
            shares = " / ".join(
                f"{correction_cost(s, settings, rounds):.0%}" for s in ("iid", "markov")
            )
            print(
                f"\nhftd-acv with averaging, {settings.get('environment.features', 8)} features: "
                f"{shares} of hftd's speed"
            )


if __name__ == "__main__":
    main()
