"""How often `evaluate` gives a wrong verdict, with true gains below, at and above zero."""

import argparse
from collections import Counter

import numpy as np
import verdict_cases
from tables import print_header, print_row

import hftd

RIGHT = {-1: "worse", 0: "unclear", 1: "better"}
HEADLINES = ("td", "multi_step", "doubly_robust", None)


def judged(trial):
    """Return the candidate, and whether its interval holds the true gain, if it has one."""
    (policy,) = hftd.evaluate(trial.log, **trial.options, threads=1).policies
    if policy.difference is None:
        return policy, None
    return policy, abs(
        policy.difference - trial.gain
    ) <= policy.interval_factor * policy.difference_se


def measure(family, seeds):
    wrong = {}
    called = []
    covered = []
    headlines = Counter()
    for sign, right in RIGHT.items():
        trials = [judged(family(np.random.default_rng([seed, 1 + sign]), sign)) for seed in seeds]
        wrong[sign] = np.mean([policy.verdict not in (right, "unclear") for policy, _ in trials])
        called += [policy.verdict == right for policy, _ in trials if sign]
        covered += [covers for _, covers in trials if covers is not None]
        headlines.update(policy.headline for policy, _ in trials)
    shares = (headlines[name] / headlines.total() for name in HEADLINES)
    print_row(
        family.__name__.replace("_", " "),
        f"{np.mean(list(wrong.values())):.1%}",
        " / ".join(f"{share:.1%}" for share in wrong.values()),
        f"{np.mean(called):.0%}",
        " / ".join(f"{share:.0%}" for share in shares),
        f"{np.mean(covered):.1%}" if covered else "",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a part of a family's name")
    parser.add_argument("--trials", type=int, default=200, help="for each of the three gains")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.trials)
    verdicts = ("wrong verdicts", "below / at / above 0", "gain or loss found")
    print_header(
        "family", *verdicts, "td / multi-step / doubly robust / none", "difference covered"
    )
    for family in verdict_cases.FAMILIES:
        if arguments.only in family.__name__:
            measure(family, seeds)


if __name__ == "__main__":
    main()
