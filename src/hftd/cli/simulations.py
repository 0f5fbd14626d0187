"""Commands on simulated federations."""

from typing import Annotated

import typer

import hftd
from hftd.cli.arguments import (
    AsJson,
    Config,
    Out,
    Ray,
    Set,
    Threads,
    names,
    overrides,
    pairs,
    toml_value,
    value_list,
)
from hftd.cli.output import show, working


def run(
    config: Config = None,
    set_: Set = None,
    out: Out = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Train one method on a simulated federation."""
    with working("Training", out) as progress:
        result = hftd.run(config, overrides(set_), out=out, threads=threads, progress=progress)
    show("run", result, as_json, out)


def compare(
    config: Config = None,
    methods: Annotated[str, typer.Option(metavar="A,B,C", help="By default, all.")] = "",
    step_size: Annotated[
        list[str] | None, typer.Option(metavar="METHOD=X", help="One method's own step size.")
    ] = None,
    set_: Set = None,
    out: Out = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Compare methods on the same samples."""
    steps = {method: toml_value(step) for method, step in pairs("--step-size", step_size).items()}
    with working("Comparing", out) as progress:
        result = hftd.compare(
            config,
            overrides(set_),
            methods=names(methods),
            step_sizes=steps,
            out=out,
            threads=threads,
            progress=progress,
        )
    show("compare", result, as_json, out)


def analyze(config: Config = None, set_: Set = None, as_json: AsJson = False) -> None:
    """Exact solutions, predicted error and the theorems."""
    with working("Analysing"):
        result = hftd.analyze(config, overrides(set_))
    show("analyze", result, as_json)


def plan(
    error: Annotated[float, typer.Option(help="The wanted parameter error.")],
    config: Config = None,
    max_local_steps: Annotated[int, typer.Option(help="The most that any agent can take.")] = 100,
    max_rounds: Annotated[int, typer.Option(help="The most that you would wait for.")] = 1_000_000,
    margin: Annotated[float, typer.Option(help="Aim this share below the wanted error.")] = 0.2,
    set_: Set = None,
    as_json: AsJson = False,
) -> None:
    """Find the settings that reach an error in the fewest rounds."""
    with working("Planning"):
        result = hftd.plan(
            config,
            overrides(set_),
            error=error,
            max_local_steps=max_local_steps,
            max_rounds=max_rounds,
            margin=margin,
        )
    show("plan", result, as_json)


def sweep(
    config: Config = None,
    grid: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B,C", help="One axis of the grid.")
    ] = None,
    set_: Set = None,
    out: Out = None,
    threads: Threads = None,
    ray: Ray = None,
    as_json: AsJson = False,
) -> None:
    """Run a grid of settings into one Parquet table."""
    axes = {key: value_list(values) for key, values in pairs("--grid", grid).items()}
    with working("Sweeping", out) as progress:
        result = hftd.sweep(
            config, overrides(set_), grid=axes, out=out, threads=threads, ray=ray, progress=progress
        )
    show("sweep", result, as_json, out)


def reproduce(
    out: Out = None,
    repeats: Annotated[int, typer.Option(help="Runs per curve.")] = 20,
    seed: int = 0,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Reproduce the paper's figures and test its claims."""
    with working("Reproducing", out) as progress:
        result = hftd.reproduce(out, repeats=repeats, seed=seed, threads=threads, progress=progress)
    show("reproduce", result, as_json, out)


COMMANDS = (run, compare, analyze, plan, sweep, reproduce)
