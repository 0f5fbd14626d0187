"""How fits grow with rows, features and sites. Each measurement is a whole process.

usage: growth.py [PART]...        Without a part, all run. `rows` needs 50 GB of disk.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numeric_logs
import numpy as np
import polars as pl
import wide_logs
from against_revision import checkout, numbers_in
from scale import measured
from tables import print_header, print_row

from hftd.settings.table import toml_bytes

GB = 10**9
RELEASE_2 = "c9bc8b9"
DUCKDB = [sys.executable, numeric_logs.__file__]
# With this, DuckDB's whole process stays within our cap.
DUCKDB_MEMORY = "1500MB"
FIGURES = ("seconds", "peak MB", "MB sent", "exchanges")


def written(folder, rows, sites=100, features=numeric_logs.FEATURES):
    """In its own process, since a child's peak memory starts from its parent's."""
    path = Path(folder, f"{rows}-{sites}-{features}")
    if not path.exists():
        subprocess.run([*DUCKDB, "write", path, *map(str, (rows, sites, features))], check=True)
    return path


def fit(path, options, *flags, best_of=1, **how):
    config = path.with_name("fit.toml")
    config.write_bytes(toml_bytes(options))
    arguments = ("fit", path, "--config", config, "--json", *flags)
    return min((measured(*arguments, **how) for _ in range(best_of)), key=lambda run: run[1])


def show(name, fields, seconds, memory):
    sent = fields["bytes_sent"] / 1e6
    print_row(name, f"{seconds:.1f}", f"{memory:,.0f}", f"{sent:,.1f}", fields["exchanges"])
    return seconds


def rows(folder):
    print_header("rows", *FIGURES)
    options = numeric_logs.options()
    show("10,000,000, any trace", *fit(written(folder, 10**7), options, cap=2 * GB))
    times = {}
    for count in (10**6, 10**7, 10**8):
        path = written(folder, count)
        fields, seconds, memory = fit(path, options, "--trace=0", cap=2 * GB)
        times[count] = show(f"{count:,}", fields, seconds, memory)
    print(f"Ten times the rows take {times[10**8] / times[10**7]:.1f} times as long")
    out = Path(folder, "system.npy")
    for variant in ("window", "in_order"):
        _, seconds, memory = measured(variant, path, DUCKDB_MEMORY, out, program=DUCKDB)
        system = np.load(out)
        theta = np.linalg.solve(system[:, :-1], system[:, -1])
        apart = abs(theta - list(fields["coefficients"].values())).max()
        print(
            f"DuckDB, {variant}: {seconds:.0f} s, {memory:,.0f} MB. We take "
            f"{times[10**8] / seconds:.2f} times that. The models are {apart:.0e} apart"
        )


def agreement(folder):
    """Each of the two sites is split into several batches."""
    print_header("2,000,000 rows", *FIGURES)
    path = written(folder, 2 * 10**6, sites=2)
    found = []
    for flags in (["--memory=20GB"], ["--memory=100MB"], ["--ray=local"]):
        run = fit(path, numeric_logs.options(), *flags)
        show(flags[0], *run)
        found.append(numbers_in(run[0] | {"seconds": None}))
    in_memory, *others = np.array(found)
    apart = (abs(others - in_memory) / np.maximum(abs(in_memory), 1e-300)).max(axis=1)
    print(f"The largest relative differences among {len(in_memory)} figures: {apart}")


def features(folder):
    print_header("features of 1,000,000 rows", *FIGURES)
    for count in (5, 20, 80):
        path = written(folder, 10**6, features=count)
        show(count, *fit(path, numeric_logs.options(count), "--trace=0", cap=2 * GB))


def sites(folder):
    print_header("sites of 100,000 rows", *FIGURES)
    table = numeric_logs.table(0, 10**5, 10, numeric_logs.FEATURES)
    table = table.with_columns(unit=np.random.default_rng(0).integers(3000, size=table.height))
    path = Path(folder, "sites.parquet")
    for kind, more in {"narrow": {}, "wide": {"categorical": ["unit"], "ridge": 10}}.items():
        times = {}
        for count in (10, 100, 5000):
            table.with_columns(site=pl.col("episode") % count).write_parquet(path)
            run = fit(path, numeric_logs.options() | more, best_of=3)
            times[count] = show(f"{count:,}, {kind}", *run)
        print_row(f"{times[5000] / times[10]:.1f} times")


def wide(folder):
    """Release 2 has no cap, and no choice of a trace."""
    print_header("rows, features", *FIGURES)
    earlier = {"PYTHONPATH": str(checkout(RELEASE_2, folder))}
    times = {}
    for count in (10**5, 10**6, 10**7):  # The first has both compile.
        path = Path(folder, f"fleets-{count}.parquet")
        subprocess.run([sys.executable, wide_logs.__file__, path, str(count)], check=True)
        for name, how in {"now": {"cap": 3 * GB}, "release 2": {"environment": earlier}}.items():
            if name == "now" or count != 10**6:
                run = fit(path, wide_logs.FLEETS, **how)
                times[name] = show(f"{count:,}, {run[0]['features']:,}, {name}", *run)
    print(f"{times['now'] / times['release 2']:.2f} times as long as release 2")


def start(folder):
    """Cold is without the cache of kernels. Coldest is without Python's own bytecode too."""
    command = ("fit", "--config", wide_logs.EXAMPLES / "flights.toml", "--auto")
    times = {"cold": [], "coldest": [], "warm": []}
    for trial in range(3):
        cold = {"NUMBA_CACHE_DIR": f"{folder}/kernels-{trial}"}
        coldest = cold | {"PYTHONPYCACHEPREFIX": f"{folder}/bytecode-{trial}"}
        for name, environment in {"cold": cold, "coldest": coldest, "warm": cold}.items():
            times[name].append(measured(*command, environment=environment)[1])
    for name, seconds in times.items():
        print(f"{name}: {min(seconds):.1f} s, {min(seconds) / min(times['warm']):.2f} times")


PARTS = [start, agreement, features, rows, wide, sites]

if __name__ == "__main__":
    for part in PARTS:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                part(scratch)
