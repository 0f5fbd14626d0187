"""How close hftd-cv, with the automatic step and tail averaging, comes to the statistical limit."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import hftd

BEST = {"method": "hftd-cv", "step_size": "auto", "average": True, "rounds": 20_000}
SAMPLINGS = ("iid", "markov")
FIXED = {"low": 2, "high": 60, "drawn": False}
DRAWN = {"low": 5, "high": 55}
REGIMES = {
    "fixed, 2 to 60": (1.5, {"local_steps": FIXED}),
    "drawn, 5 to 55": (2, {"local_steps": DRAWN}),
    "drawn, half take part": (4, {"local_steps": DRAWN, "participation": 0.5}),
}
GARNET = {"kind": "garnet", "agents": 20}
GRIDWORLD = {"agents": 20}


def times_limit(environment: dict[str, Any], repeats: int, **training: Any) -> str:
    config = {"repeats": repeats, "environment": environment, "training": BEST | training}
    limit = hftd.analyze(config).statistical_limit
    try:
        result = hftd.run(config)
    except hftd.DivergenceError:
        return "inf"
    return f"{result.error / limit:.2f} ± {result.curve.error_se[-1] / limit:.2f}"


def row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def limit() -> None:
    header(
        "local steps", "target", "Garnet iid", "Garnet markov", "gridworld iid", "gridworld markov"
    )
    for name, (target, regime) in REGIMES.items():
        tasks = ((GARNET, 120), (GRIDWORLD, 240))
        row(
            name,
            target,
            *(times_limit(e, n, sampling=s, **regime) for e, n in tasks for s in SAMPLINGS),
        )


def unseen() -> None:
    """Federations that played no part in choosing the automatic step's constants."""
    header("federation", *(f"{name}, {s}" for name in REGIMES for s in SAMPLINGS))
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
            row(
                title,
                *(
                    times_limit(environment, 150, sampling=s, **r)
                    for _, r in REGIMES.values()
                    for s in SAMPLINGS
                ),
            )


def peers() -> None:
    steps = ("auto", 0.2, 0.05, 0.0125, 0.003, 0.0008, 0.0002)
    for name, local_steps in (("fixed, 2 to 60", FIXED), ("30 at every agent", 30)):
        header(name, *map(str, steps))
        for method in ("hftd-cv", "hftd", "fedtd", "scafflsa", "fedhsa"):
            environment = GARNET | {"heterogeneity": 1.0}
            training = {"method": method, "local_steps": local_steps}
            row(
                method,
                *(
                    times_limit(environment, 16, step_size=step, **training).split()[0]
                    for step in steps
                ),
            )


def agents() -> None:
    header("agents", "error", "error × agents", "times the limit")
    counts = (2, 4, 8, 16, 32, 64, 128, 256)
    errors = []
    for count in counts:
        training = BEST | {"local_steps": DRAWN, "rounds": 2000}
        config = {"repeats": 100, "environment": GARNET | {"agents": count}, "training": training}
        errors.append(error := hftd.run(config).error)
        row(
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
    header("predicted / simulated", *(f"α = {step}" for step in steps))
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
        row(name, *(f"{np.nanmin(own):.2f} to {np.nanmax(own):.2f}" for own in ratios))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (limit, unseen, peers, agents, predictions)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    for chosen in parser.parse_args().parts or parts:
        parts[chosen]()
