"""Updates per second of hftd, of a tuned JAX scan and of a vectorised NumPy loop, in one run.

The three take turns, and each counts with its best time. A peer's model must come as close to
the target as ours, so that all do the same work.
"""

import argparse
import os
from typing import Any

import numpy as np
import numpy_peer
from workloads import GARNET, STEP_SIZE, WORKLOADS, Workload, tables

import hftd
from hftd.core.machine import available_threads

TURNS = 5
# hftd is given more rounds, so that its timed stretch is about as long as the peers'.
LONGER = 4


def our_speed(settings: dict[str, Any], rounds: int) -> float:
    result = hftd.run(None, {"training.step_size": STEP_SIZE, **settings, "training.rounds": rounds})
    return result.updates / result.seconds


def measure(workload: Workload, sampling: str) -> tuple[float, float, float]:
    import jax_peer

    settings = workload.settings | {"training.sampling": sampling, "training.step_size": STEP_SIZE}
    arrays, repeats, rounds = tables(settings), settings.get("repeats", 1), workload.rounds
    tried = list(jax_peer.variants(arrays, rounds, repeats, available_threads()))
    fastest = max(tried, key=lambda variant: variant()[0])
    ours = theirs = 0.0
    for _ in range(TURNS):
        ours = max(ours, our_speed(settings, LONGER * rounds))
        speed, jax_model = fastest()
        theirs = max(theirs, speed)
    plain, numpy_model = numpy_peer.timed(arrays, rounds // 10, repeats)
    for model, length in ((jax_model, rounds), (numpy_model, rounds // 10)):
        reference = hftd.run(None, settings | {"training.rounds": length, "repeats": 8})
        error = np.square(model - reference.target).sum()
        assert reference.errors.min() / 4 < error < reference.errors.max() * 4, "a peer learns something else"
    return ours, theirs, plain


def correction_cost(sampling: str, settings: dict[str, Any], rounds: int) -> float:
    plain = settings | {"training.sampling": sampling}
    corrected = plain | {"training.method": "hftd-cv", "training.average": True}
    speeds = [[our_speed(own, rounds) for own in (corrected, plain)] for _ in range(TURNS)]
    return float(np.divide(*np.max(speeds, axis=0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--one-core", action="store_true", help="pin every contestant to one core")
    arguments = parser.parse_args()
    if arguments.one_core:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print(f"Million updates a second on {available_threads()} core(s), iid / markov\n")
    print("| workload | hftd | JAX | NumPy | times JAX | target |\n" + "| --- " * 6 + "|")
    for name in arguments.workloads or WORKLOADS:
        workload = WORKLOADS[name]
        both = np.array([measure(workload, sampling) for sampling in ("iid", "markov")]) / 1e6
        speeds = [" / ".join(f"{x:.{3 - (x < 10)}g}" for x in column) for column in both.T]
        ratios = " / ".join(f"{ours / theirs:.1f}" for ours, theirs, _ in both)
        print(f"| {workload.title} | {' | '.join(speeds)} | {ratios} | {workload.target:g} |", flush=True)
    if not arguments.workloads:
        for settings, rounds in ((GARNET, 80_000), (WORKLOADS["large"].settings, 20_000)):
            shares = " / ".join(f"{correction_cost(s, settings, rounds):.0%}" for s in ("iid", "markov"))
            print(f"\nhftd-cv with averaging, {settings.get('environment.features', 8)} features: {shares} of hftd's speed")


if __name__ == "__main__":
    main()
