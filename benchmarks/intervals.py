"""How often 95% intervals hold the truth, and how often a fit warns, on hard and ordinary logs."""

import argparse
import zlib

import numpy as np
from interval_cases import HARD, ORDINARY

import hftd


def covers(result, figure, truth):
    """Whether the figure's interval holds the truth. One that is withheld does not mislead."""
    place, _, name = figure.rpartition(" ")
    factor = result.interval_factor
    if place == "coefficient":
        error = result.coefficient_se.get(name)
        return error is None or abs(result.coefficients[name] - truth) <= factor * error
    row = (result.sites if place == "site" else result.groups)[-1] if place else result
    factor = row.interval_factor
    if name == "difference":
        factor = max(factor, result.groups[0].interval_factor)
    error = getattr(row, f"{name}_se")
    return error is None or abs(getattr(row, name) - truth) <= factor * error


def measure(case, trials):
    """Each figure's coverage, the share of fits that warn, and of those that miss unwarned."""
    generator = np.random.default_rng(zlib.crc32(case.__name__.encode()))
    covered = []
    warned = []
    for _ in range(trials):
        trial = case(generator)
        result = hftd.fit(trial.log, **trial.options, threads=1)
        covered.append([covers(result, *known) for known in trial.truths.items()])
        warned.append(bool(result.warnings))
    silent = ~np.array(covered) & ~np.array(warned)[:, None]
    return np.mean(covered, axis=0), np.mean(warned), silent.mean(axis=0).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400, help="ordinary cases get five times")
    parser.add_argument("--only", default="", help="a part of a case's name")
    arguments = parser.parse_args()
    print("| logs | intervals cover | fit warns | missed in silence | target met |")
    print("| --- | --- | --- | --- | --- |")
    for case in HARD + ORDINARY:
        if arguments.only not in case.__name__:
            continue
        is_hard = case in HARD
        coverage, warned, silent = measure(case, arguments.trials * (1 if is_hard else 5))
        if is_hard:
            met = coverage.min() >= 0.9 or warned >= 0.9
        else:
            met = 0.93 <= coverage.min() <= coverage.max() <= 0.97 and warned < 0.05
        span = " to ".join(dict.fromkeys(f"{own:.1%}" for own in (coverage.min(), coverage.max())))
        name = case.__name__.replace("_", " ")
        cells = [name, span, f"{warned:.1%}", f"{silent:.1%}", "yes" if met else "no"]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
