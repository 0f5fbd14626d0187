"""A spread of runs, analyses and fits, through release 1's public interface alone.

`python tests/release_1_cases.py` prints their results as JSON. Run by release 1, it made
`release_1/results.json`. Two versions' outputs on one machine can be compared to the last bit.
"""

import json

import polars as pl
from known import FLIGHTS, FLIGHTS_CONFIG, SMALL_FIT, small_log, training

import hftd

METHODS = ("hftd", "hftd-cv", "fedtd", "scafflsa", "fedhsa", "lstd", "local", "central")
DRAWN = {"low": 2, "high": 9}
GARNET = {"kind": "garnet", "agents": 4, "states": 12, "features": 5}
ENVIRONMENTS = {
    "garnet": GARNET,
    "many agents": GARNET | {"agents": 70, "features": 11},
    "gridworld": {"agents": 3, "weights": [1, 2, 4]},
    "sparse": GARNET | {"features": 300, "active_features": 3},
    "tiles": {"kind": "mountain-car", "agents": 2, "tiles": 6, "tilings": 8, "steps": 400},
}
SCHEDULES = {
    "auto": {"step_size": "auto", "average": True, "local_steps": DRAWN, "participation": 0.7},
    "markov": {"sampling": "markov", "local_steps": DRAWN},
    "traces": {"sampling": "markov", "trace": 0.6, "projection": 2.0},
}
RICH_DESIGN = {
    "interactions": [["x", "flag"], ["x", "ward"]],
    "bins": {"step": [1, 3]},
    "tiles": [{"columns": ["x"], "tiles": 12, "tilings": 3}],
}
FIT_OPTIONS = {
    "plain": {},
    "equal sites": {"weights": "sites", "local_steps": 40},
    "clusters": {"cluster": "week"},
    "holdout": {"holdout": 0.3},
    "personalised": {"personalize": True, "truncated": "cut", "duration": "flag"},
    "sparse": RICH_DESIGN | {"holdout": "week=1,2"},
    "raw": {"intercept": False, "standardize": False},
    "given step": {"step_size": 0.01, "rounds": 30},
}
# These measure the machine and the messages, not the answer.
UNPINNED = ("seconds", "value_map", "mixture", "config", "options")
UNPINNED_IN_FITS = (*UNPINNED, "bytes_sent", "lstd_bytes", "notes")


def fields(result, left_out=UNPINNED):
    return {name: value for name, value in result.to_dict().items() if name not in left_out}


def simulation(function, environment, **keys):
    config = {"seed": 3, "repeats": 2, "environment": ENVIRONMENTS[environment]}
    found = fields(function(config, training(rounds=25, **keys)))
    if environment in ("sparse", "tiles"):
        found["theta"] = [row[::10] for row in found.pop("theta")]
        del found["target"]
    return found


def fit(**options):
    log = small_log(episodes=60).filter((pl.col("site") != "west") | (pl.col("episode") < 25))
    cut = pl.col("done") * (pl.col("episode") % 9 == 0)
    log = log.with_columns(week=pl.col("episode") % 7, cut=cut, done=pl.col("done") - cut)
    result = hftd.fit(log, **SMALL_FIT | options)
    predicted = fields(hftd.predict(result, log[:4]))
    return fields(result, UNPINNED_IN_FITS) | {"predicted": predicted}


def flights(**options):
    return fields(hftd.fit(FLIGHTS, config=FLIGHTS_CONFIG, **options), UNPINNED_IN_FITS)


def cases():
    """By name: a function and its keywords."""
    hftd.register_method(hftd.Method("damped", "mean-steps", "tracking-per-step", 0.5))
    found = {}
    for method in (*METHODS, "damped"):
        on_garnet = {"environment": "garnet", "method": method}
        for environment in ENVIRONMENTS:
            run = on_garnet | {"function": hftd.run, "environment": environment}
            found[f"run {method} {environment}"] = (simulation, run)
        for name, keys in SCHEDULES.items():
            if (method, name) != ("lstd", "traces"):
                run = on_garnet | keys | {"function": hftd.run}
                found[f"run {method} {name}"] = (simulation, run)
        for sampling in ("iid", "markov"):
            analysis = on_garnet | {"function": hftd.analyze, "sampling": sampling}
            found[f"analyze {method} {sampling}"] = (simulation, analysis)
    for method in ("hftd", "fedtd"):
        for name in ("auto", "markov"):
            run = {"function": hftd.run, "environment": "sparse", "method": method}
            found[f"run {method} sparse {name}"] = (simulation, run | SCHEDULES[name])
    for method in ("lstd", "hftd-cv"):
        for name, options in FIT_OPTIONS.items():
            found[f"fit {method} {name}"] = (fit, options | {"method": method})
        found[f"fit {method} flights"] = (flights, {"method": method})
    for method in ("hftd", "fedtd", "scafflsa", "fedhsa", "damped"):
        found[f"fit {method}"] = (fit, {"method": method, "rounds": 40})
    return found


if __name__ == "__main__":
    lines = [
        f"{json.dumps(name)}: {json.dumps(function(**keywords))}"
        for name, (function, keywords) in cases().items()
    ]
    print("{\n" + ",\n".join(lines) + "\n}")
