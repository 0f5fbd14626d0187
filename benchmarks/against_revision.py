"""Whole commands against those of another git revision: their seconds, and their numbers.

    uv run --all-extras python benchmarks/against_revision.py REVISION [WORD …]

The two take turns in this environment, and each counts with its best time after a warm-up. Words
choose the workloads whose names hold them.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

ROOT = Path(__file__).parent.parent
TURNS = 3
ROWS = 2_000_000
# A change in these is no change in the answer.
NOT_COMPARED = ("seconds", "bytes_sent", "lstd_bytes", "deployment", "personalized", "shrinkage")
ROLES = "--site site --episode episode --order step --reward reward --gamma 0.9 --ends terminal"
DENSE = f"{ROLES} --features x0,x1,x2,x3,ward"
WIDE = f"{ROLES} --features x0,ward --categorical unit --ridge 10"
COIN = "--action coin --propensity chance --policy heads=always:1"
GARNET = "--set environment.kind=garnet --set environment.agents=100"
WORKLOADS = {
    "flights": "fit --config flights.toml",
    "flights, holdout": "fit --config flights.toml --holdout 'day>7'",
    "flights, wide": "fit --config flights-wide.toml",
    "flights, wide, holdout": "fit --config flights-wide.toml --holdout 'day>7'",
    "trial": "fit --config trial.toml",
    "sepsis": "evaluate --config sepsis.toml",
    "large CSV": f"fit large.csv {DENSE} --by ward",
    "1,000 small sites": f"fit small-sites.parquet {DENSE} --by ward",
    "1,000 small sites, evaluation": f"evaluate small-sites.parquet {DENSE} {COIN}",
    "large, in rounds": f"fit large.parquet {DENSE} --method hftd-cv",
    "large, wide": f"fit large.parquet {WIDE}",
    "large evaluation": f"evaluate large.parquet {DENSE} {COIN}",
    "large evaluation, wide": f"evaluate large.parquet {WIDE} {COIN}",
    "simulated run": f"run {GARNET} --set repeats=32 --set training.rounds=10000",
    "simulated comparison": "compare",
    "simulated live run": "run --set environment.kind=mountain-car --set environment.live=true",
    "simulated analysis": "analyze",
    "secure rehearsal": "study rehearse --config repairs.toml --secure",
}


def write_data(folder):
    for example in (ROOT / "src/hftd/examples").glob("*.*"):
        (folder / example.name).write_bytes(example.read_bytes())
    generator = np.random.default_rng(0)
    episode, step = np.divmod(np.arange(ROWS), 10)
    numbers = {name: generator.normal(size=ROWS).round(4) for name in ("x0", "x1", "x2", "x3")}
    log = pl.DataFrame({"site": episode % 20, "episode": episode, "step": step, **numbers})
    log = log.with_columns(
        ward=pl.format("ward {}", pl.col("episode") % 7),
        unit=pl.Series(generator.integers(20_000, size=ROWS)),
        coin=pl.Series(generator.integers(2, size=ROWS)),
        chance=0.5,
        reward=pl.col("x0") + generator.normal(size=ROWS).round(4),
    )
    log.write_csv(folder / "large.csv")
    log.write_parquet(folder / "large.parquet")
    small_sites = log.head(100_000).with_columns(site=pl.col("episode") % 1000)
    small_sites.write_parquet(folder / "small-sites.parquet")


def timed(command, source, folder):
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "hftd", *shlex.split(command), "--json"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(source)},
        capture_output=True,
        check=True,
    )
    return time.perf_counter() - began, json.loads(done.stdout)


def numbers_in(fields):
    if isinstance(fields, dict):
        kept = (fields[key] for key in sorted(fields) if key not in NOT_COMPARED)
        return [number for value in kept for number in numbers_in(value)]
    if isinstance(fields, list):
        return [number for value in fields for number in numbers_in(value)]
    return [fields] if isinstance(fields, int | float) else []


def checkout(revision, folder):
    """The folder that holds the package as it was."""
    archive = subprocess.check_output(["git", "archive", revision, "src"], cwd=ROOT)
    subprocess.run(["tar", "x"], cwd=folder, input=archive, check=True)
    return Path(folder, "src")


def main(revision, *words):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        earlier = checkout(revision, folder)
        write_data(folder)
        for name, command in WORKLOADS.items():
            if words and not any(word in name for word in words):
                continue
            sources = [earlier, ROOT / "src"]
            warm_up, *turns = (
                [timed(command, source, folder) for source in sources] for _ in range(1 + TURNS)
            )
            then, now = np.min([[seconds for seconds, _ in turn] for turn in turns], axis=0)
            before, after = (np.array(numbers_in(fields), float) for _, fields in warm_up)
            change = (abs(after - before) / np.maximum(abs(before), 1e-6)).max()
            print(
                f"{name}: {now:.2f} s against {then:.2f} s, {now / then:.2f} times; "
                f"numbers differ by {change:.0e}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
