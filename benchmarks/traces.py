"""The default trace against traces 0 and 1, and how often the headline's interval holds."""

import argparse
import time

import numpy as np
import trace_cases
from tables import print_header, print_row

import hftd

TRACES = (0.0, 1.0, "auto")


def measured(trial):
    """Return the squared error under each trace, and the default's trace, coverage and time."""
    squares = []
    seconds = []
    for trace in TRACES:
        began = time.perf_counter()
        result = hftd.fit(trial.log, **trial.options, trace=trace, threads=1)
        seconds.append(time.perf_counter() - began)
        at_start = "horizon" in trial.options
        errors = result.predict(trial.rows, at_start=at_start).values - trial.values
        squares.append(np.average(np.square(errors), weights=trial.weights))
    headline, error = result.mean_return, result.mean_return_se
    if headline is None:
        headline, error = result.start_value, result.start_value_se
    covers = abs(headline - trial.mean_return) <= result.interval_factor * error
    return *squares, result.trace, covers, seconds[-1] / seconds[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a part of a family's name")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.trials)
    errors = ("error at trace 0", "at 1", "by default", "times the better")
    print_header("family", "state", *errors, "median trace", "headline covered", "time")
    for state, families in {"whole": trace_cases.COMPLETE, "part": trace_cases.INCOMPLETE}.items():
        for family in families:
            if arguments.only not in family.__name__:
                continue
            trials = np.array([measured(family(np.random.default_rng(seed))) for seed in seeds])
            *fixed, default = np.sqrt(trials[:, :3].mean(axis=0))
            print_row(
                family.__name__.replace("_", " "),
                state,
                *(f"{error:.3g}" for error in (*fixed, default)),
                f"{default / min(fixed):.2f}",
                f"{np.median(trials[:, 3]):.3g}",
                f"{trials[:, 4].mean():.1%}",
                f"{np.median(trials[:, 5]):.1f}",
            )


if __name__ == "__main__":
    main()
