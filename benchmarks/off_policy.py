"""Evaluations against exact values: errors, intervals and verdicts, and SCOPE-RL beside them."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import sepsis
from scipy.special import expit
from tables import print_header, print_row

import hftd

EXAMPLES = Path(hftd.__file__).parent / "examples"
PATIENTS = 10_000
STRENGTHS = (10, 30, 100)
ESTIMATES = ("td", "doubly_robust", "importance_sampling")
EVERY_STATE = {"features": ["state"], "categorical": ["state"], "propensity": "propensity"}


def error_of(values, truth):
    """The root mean square over the trials that have a value, with their share if not all do."""
    given = [value for value in values if value is not None]
    if not given:
        return "none"
    share = f" ({len(given) / len(values):.0%})" if len(given) < len(values) else ""
    return f"{np.sqrt(np.mean(np.square(np.subtract(given, truth)))):.4f}{share}"


def coverage(policies, figure, truth):
    """Among the trials that have a value."""
    valued = [own for own in policies if own.headline]
    errors = np.array([getattr(own, figure) - truth for own in valued])
    halves = [own.interval_factor * getattr(own, f"{figure}_se") for own in valued]
    return f"{np.mean(abs(errors) <= halves):.1%}" if valued else "none"


def share_with(policies, field, value):
    return f"{np.mean([getattr(own, field) == value for own in policies]):.1%}"


def sepsis_trials(trials, strengths, **options):
    """Each trial's log, its evaluation and the seconds that this took."""
    candidates = {f"tilt {strength}": sepsis.tilted(strength) for strength in strengths}
    rules = {name: f"probability:{name}" for name in candidates}
    for trial in range(trials):
        generator = np.random.default_rng(trial)
        log = sepsis.as_log(sepsis.drawn_steps(generator, PATIENTS), candidates, generator)
        began = time.perf_counter()
        result = hftd.evaluate(log, **sepsis.OPTIONS | options, policy=rules, threads=1)
        yield log, result, time.perf_counter() - began


def on_sepsis(trials, strengths=STRENGTHS, **options):
    results = [result.policies for _, result, _ in sepsis_trials(trials, strengths, **options)]
    figures = ("value covered", "difference covered", "td leads", "called better")
    print_header("tilt", "true value", "effective episodes", "headline", *ESTIMATES, *figures)
    for strength, policies in zip(strengths, zip(*results, strict=True), strict=True):
        truth = sepsis.value(sepsis.tilted(strength))
        print_row(
            strength,
            f"{truth:.4f}",
            f"{np.median([own.effective_episodes for own in policies]):,.0f}",
            error_of([own.value for own in policies], truth),
            *(error_of([own.estimates[name] for own in policies], truth) for name in ESTIMATES),
            coverage(policies, "value", truth),
            coverage(policies, "difference", truth - sepsis.value(sepsis.tables().expert)),
            share_with(policies, "headline", "td"),
            share_with(policies, "verdict", "better"),
        )


def known_propensities(arguments):
    on_sepsis(arguments.trials or 200, **EVERY_STATE)


def estimated_propensities(arguments):
    on_sepsis(arguments.trials or 50, (0, *STRENGTHS), **EVERY_STATE | {"propensity": None})


def sofa_score_alone(arguments):
    on_sepsis(arguments.trials or 100, features=["sofa"], propensity="propensity")


def poor_features(arguments):
    """A repair costs now and pays later, which a model that is blind to wear cannot see."""
    sys.path.insert(0, str(Path(__file__).parent.parent / "scripts"))
    from write_example_repairs import exact_profit, repairs

    config = EXAMPLES / "repairs.toml"
    truths = {"early": exact_profit([0, 1, 1]), "never": exact_profit([0, 0, 0])}
    logs = [repairs(seed) for seed in range(arguments.trials or 200)]
    print_header("features", "candidate", "error", "covered", "doubly robust leads")
    for features in (["wear"], ["if_worn"], []):
        results = [hftd.evaluate(log, config=config, features=features) for log in logs]
        for name, truth in truths.items():
            policies = [result.policy(name) for result in results]
            print_row(
                ", ".join(features) or "none",
                name,
                error_of([own.value for own in policies], truth),
                coverage(policies, "value", truth),
                share_with(policies, "headline", "doubly_robust"),
            )


def wide_model(arguments):
    """A coin is the flights' action, so any rule's true difference is 0."""
    flights = pl.read_csv(EXAMPLES / "flights.csv.gz").with_columns(half=0.5)
    options = {"action": "coin", "propensity": "half", "policy": {"heads": "always:0"}}
    options["config"] = EXAMPLES / "flights-wide.toml"
    print_header("ridge", "error of the difference", "covered", "a verdict")
    for ridge in (100.0, 10.0):
        policies = []
        for trial in range(arguments.trials or 30):
            coins = np.random.default_rng(trial).integers(2, size=len(flights))
            result = hftd.evaluate(flights.with_columns(coin=coins), **options, ridge=ridge)
            policies += result.policies
        error = error_of([own.difference for own in policies], 0)
        judged = np.mean([own.verdict != "unclear" for own in policies])
        print_row(f"{ridge:g}", error, coverage(policies, "difference", 0), f"{judged:.0%}")


def one_decision(arguments):
    """Sicker patients are treated more often, by a logistic rule, and gain more from it."""

    def patients(generator, count):
        severity = generator.normal(size=count)
        chance = expit(severity)
        treated = generator.random(count) < chance
        outcome = treated * (2 + severity) - severity + generator.normal(size=count)
        columns = {"patient": np.arange(count), "severity": severity, "treated": 1 * treated}
        propensity = np.where(treated, chance, 1 - chance)
        return pl.DataFrame(columns | {"outcome": outcome, "propensity": propensity})

    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    logged = np.average(expit(nodes) * (2 + nodes), weights=weights)
    truths = {"all": 2.0, "half": 1.0, "as logged": logged}
    rules = {"all": "always:1", "half": "uniform", "as logged": "probability:propensity"}
    options = {"episode": "patient", "reward": "outcome", "ends": "terminal", "gamma": 1}
    options |= {"features": ["severity"], "action": "treated", "policy": rules}
    print_header("propensities", "candidate", "value covered", "difference covered", "warned")
    for propensity in ("propensity", None):
        logs = (patients(np.random.default_rng(k), 2000) for k in range(arguments.trials or 500))
        results = [hftd.evaluate(log, **options, propensity=propensity).policies for log in logs]
        for (name, truth), policies in zip(truths.items(), zip(*results, strict=True), strict=True):
            print_row(
                "known" if propensity else "estimated",
                name,
                coverage(policies, "value", truth),
                coverage(policies, "difference", round(truth - logged, 12)),
                f"{np.mean([bool(own.warnings) for own in policies]):.1%}",
            )


def peer(arguments):
    if not arguments.peer:
        return
    candidates = np.array([sepsis.tilted(strength) for strength in STRENGTHS])
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        for log, result, seconds in sepsis_trials(arguments.trials or 30, STRENGTHS, **EVERY_STATE):
            columns = log.select("patient", "step", "state", "treatment", "survived", "propensity")
            np.savez(Path(folder) / "rows.npz", candidates=candidates, **columns.to_dict())
            script = Path(__file__).with_name("scope_rl_peer.py")
            command = [arguments.peer, script, Path(folder) / "rows.npz"]
            printed = subprocess.run(command, capture_output=True, check=True).stdout
            ours = {"values": [own.value for own in result.policies], "seconds": seconds}
            runs.append({"hftd": ours, **json.loads(printed.splitlines()[-1])})
    truths = np.array([sepsis.value(policy) for policy in candidates])
    our_seconds = np.median([run["hftd"]["seconds"] for run in runs])
    print_header("estimator", *(f"tilt {own}" for own in STRENGTHS), "seconds", "times ours")
    for name in runs[0]:
        values = zip(*(run[name]["values"] for run in runs), strict=True)
        seconds = np.median([run[name]["seconds"] for run in runs])
        cells = [error_of(own, truth) for own, truth in zip(values, truths, strict=True)]
        print_row(name, *cells, f"{seconds:.2f}", f"{seconds / our_seconds:.1f}")


def main():
    parts = [known_propensities, estimated_propensities, sofa_score_alone]
    parts += [poor_features, wide_model, one_decision, peer]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a part of a part's name")
    parser.add_argument("--trials", type=int, help="in place of each part's own number")
    parser.add_argument("--peer", help="the Python of an environment that has scope-rl")
    arguments = parser.parse_args()
    for part in parts:
        if arguments.only in part.__name__:
            print(f"\n{part.__name__.replace('_', ' ')}")
            part(arguments)


if __name__ == "__main__":
    main()
