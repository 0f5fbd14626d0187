"""How close untuned hftd-acv, and each other method at its best, comes to the statistical limit."""

import argparse
import itertools
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tables import print_header, print_row

import hftd

BEST = {"method": "hftd-acv", "step_size": "auto", "average": "auto", "rounds": 20_000}
SAMPLINGS = ("iid", "markov")
FIXED = {"low": 2, "high": 60, "drawn": False}
DRAWN = {"low": 5, "high": 55}
REGIMES = {
    "fixed, 2 to 60": {"local_steps": FIXED},
    "drawn, 5 to 55": {"local_steps": DRAWN},
    "drawn, half take part": {"local_steps": DRAWN, "participation": 0.5},
}
GARNET = {"kind": "garnet", "agents": 20}
GRIDWORLD = {"agents": 20}
# Each with its target.
TASKS = {
    "Garnet iid": (GARNET, "iid", 1.25),
    "Garnet markov": (GARNET, "markov", 1.25),
    "gridworld iid": (GRIDWORLD, "iid", 1.4),
    "gridworld markov": (GRIDWORLD, "markov", 1.5),
}
PEERS = ("hftd-acv", "hftd-cv", "hftd", "scaffold", "scafflsa", "fedhsa", "fedtd")
# Tuning takes many runs, so they are shorter.
TUNING_ROUNDS = 4000
TUNING_REPEATS = 100
STEPS = ("auto", *(0.4 / 2**halvings for halvings in range(10)))


class Ratio(NamedTuple):
    """An error as a multiple of the statistical limit."""

    mean: float
    standard_error: float

    def __str__(self) -> str:
        return f"{self.mean:.2f} ± {self.standard_error:.2f}"

    @property
    def brief(self) -> str:
        return f"{self.mean:.2f}" if self.mean < 10 else f"{self.mean:,.0f}"


def times_limit(environment: dict[str, Any], repeats: int, **training: Any) -> Ratio:
    config = {"repeats": repeats, "environment": environment, "training": BEST | training}
    limit = hftd.analyze(config).statistical_limit
    try:
        result = hftd.run(config)
    except hftd.DivergenceError:
        return Ratio(np.inf, np.inf)
    return Ratio(result.error / limit, result.curve.error_se[-1] / limit)


def untuned_and_best(environment: dict[str, Any], **training: Any) -> tuple[str, str]:
    """With both settings automatic, and at the best step with the better way to average."""
    training["rounds"] = TUNING_ROUNDS
    ratios = {
        (step, average): times_limit(
            environment, TUNING_REPEATS, step_size=step, average=average, **training
        )
        for step, average in itertools.product(STEPS, ("auto", True))
    }
    best = min(ratios, key=ratios.__getitem__)
    step = best[0] if best[0] == "auto" else f"{best[0]:.2g}"
    return ratios["auto", "auto"].brief, f"{ratios[best].brief} at {step}"


def limit() -> None:
    print_header("local steps", *TASKS)
    print_row("target", *(target for _, _, target in TASKS.values()))
    for name, regime in REGIMES.items():
        print_row(name, *(times_limit(e, 400, sampling=s, **regime) for e, s, _ in TASKS.values()))


def scaffold() -> None:
    """Untuned hftd-acv against scaffold at its best."""
    print_header("hftd-acv / scaffold", *TASKS)
    for name, regime in REGIMES.items():
        cells = []
        for environment, sampling, _ in TASKS.values():
            training = regime | {"sampling": sampling}
            ours = times_limit(environment, TUNING_REPEATS, rounds=TUNING_ROUNDS, **training)
            _, theirs = untuned_and_best(environment, method="scaffold", **training)
            cells.append(f"{ours.brief} / {theirs}")
        print_row(name, *cells)


def unseen() -> None:
    """Federations that played no part in choosing the automatic step's constants."""
    print_header("federation", *(f"{name}, {s}" for name in REGIMES for s in SAMPLINGS))
    with tempfile.TemporaryDirectory() as folder:
        for seed, (gamma, rewards, features) in enumerate(
            [(0.5, 1e3, 1e-2), (0.99, 1e-3, 1e2), (0.8, 1, None)]
        ):
            generator = np.random.default_rng(seed)
            path = Path(folder, f"{seed}.npz")
            np.savez(
                path,
                transitions=generator.dirichlet(np.full(25, 0.2), (12, 25)),
                rewards=rewards * generator.normal(1, 1, (12, 25)),
                features=generator.random((25, 6)) * (features or np.geomspace(1e-2, 1e2, 6)),
            )
            environment = {"kind": "arrays", "path": str(path), "gamma": gamma}
            title = f"γ = {gamma}, rewards × {rewards:g}, features × {features or '0.01 to 100'}"
            print_row(
                title,
                *(
                    times_limit(environment, 150, sampling=s, **r).brief
                    for r in REGIMES.values()
                    for s in SAMPLINGS
                ),
            )


def peers() -> None:
    regimes = {"equal": 30, "unequal": FIXED}
    print_header("method", *(f"{name}, {kind}" for name in regimes for kind in ("untuned", "best")))
    environment = GARNET | {"heterogeneity": 1.0}
    for method in PEERS:
        pairs = [
            untuned_and_best(environment, method=method, local_steps=local_steps)
            for local_steps in regimes.values()
        ]
        print_row(f"`{method}`", *itertools.chain(*pairs))


def agents() -> None:
    print_header("agents", "error", "error × agents", "times the limit")
    counts = (2, 4, 8, 16, 32, 64, 128, 256)
    errors = []
    for count in counts:
        training = BEST | {"local_steps": DRAWN, "rounds": 2000}
        config = {"repeats": 100, "environment": GARNET | {"agents": count}, "training": training}
        errors.append(error := hftd.run(config).error)
        print_row(
            count,
            f"{error:.3g}",
            f"{error * count:.3g}",
            f"{error / hftd.analyze(config).statistical_limit:.2f}",
        )
    print(
        "\nSlope of log error against log agents: "
        f"{np.polyfit(np.log(counts), np.log(errors), 1)[0]:.2f}"
    )


def predictions() -> None:
    """Predicted over simulated error, with 1,000 runs each: the range over four federations."""
    steps = (0.05, 0.2, 0.5)
    print_header("predicted / simulated", *(f"α = {step}" for step in steps))
    cases = {
        "hftd, iid (exact)": {},
        "hftd, markov": {"sampling": "markov"},
        "hftd, markov, averaged": {"sampling": "markov", "average": True},
        "hftd-cv, iid": {"method": "hftd-cv"},
        "hftd-cv, markov, drawn steps": {
            "method": "hftd-cv",
            "sampling": "markov",
            "local_steps": {"low": 5, "high": 35},
        },
        "hftd-cv, markov, averaged": {"method": "hftd-cv", "sampling": "markov", "average": True},
    }

    def ratio(seed: int, training: dict[str, Any]) -> float:
        environment = {"kind": "garnet" if seed % 2 else "gridworld", "agents": 5}
        rounds = round(80 / training["step_size"] / (4 if seed % 2 else 1))
        training = {"local_steps": [2, 10, 20, 30, 40], "rounds": rounds, **training}
        config = {"seed": seed, "repeats": 1000, "environment": environment, "training": training}
        try:
            return hftd.analyze(config).predicted_error / hftd.run(config).error
        except (hftd.DivergenceError, TypeError):
            return np.nan

    for name, case in cases.items():
        ratios = [[ratio(seed, case | {"step_size": step}) for seed in range(4)] for step in steps]
        print_row(name, *(f"{np.nanmin(own):.2f} to {np.nanmax(own):.2f}" for own in ratios))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (limit, unseen, peers, scaffold, agents, predictions)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    for chosen in parser.parse_args().parts or parts:
        parts[chosen]()
