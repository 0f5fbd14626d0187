"""Reading clean files and refusing hostile ones, each in a process of its own.

With `against REVISION`, clean files are read by turns with this checkout and with that revision.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

from against_revision import checkout
from scale import REFUSED, measured

ROOT = Path(__file__).parent.parent
ROWS = 10**7
TURNS = 2
ROLES = {"site": "site", "episode": "episode", "order": "step", "reward": "reward"}
FEATURES = ["x0", "x1", "x2", "x3", "ward"]
OPTIONS = {**ROLES, "features": FEATURES, "gamma": 0.9, "ends": "terminal"}
FORMS = ["Parquet", "CSV", "CSV, shuffled", "CSV with decimal commas", "CSV as R writes it"]
# The rows of each form in a comparison, which takes many turns.
COMPARED = dict.fromkeys([*FORMS, "CSV with empty last cells", "Parquet of floats"], 2_000_000)
COMPARED |= {"Stata with labels": 500_000, "Excel": 100_000}
COMPARED_TURNS = 7


def write_log(path: Path, form: str, rows: int) -> None:
    import numpy as np
    import polars as pl

    generator = np.random.default_rng(0)
    episode, step = np.divmod(np.arange(rows), 10)
    numbers = {name: generator.normal(size=rows).round(4) for name in [*FEATURES[:-1], "reward"]}
    log = pl.DataFrame({"site": episode % 100, "episode": episode, "step": step, **numbers})
    log = log.with_columns(ward=pl.format("ward {}", pl.col("episode") % 7))
    if form == "Parquet":
        log.write_parquet(path)
    elif form == "Parquet of floats":
        log.cast({pl.Float64: pl.Float32}).write_parquet(path)
    elif form == "Excel":
        log.write_excel(path.with_suffix(".xlsx"))
        path.with_suffix(".xlsx").replace(path)
    elif form == "Stata with labels":
        wards = log.with_columns(pl.col("ward").cast(pl.Categorical))
        wards.to_pandas().to_stata(path, write_index=False)
    elif form == "CSV with empty last cells":
        log.with_columns(note=pl.when(step=0).then(pl.lit("first"))).write_csv(path)
    elif form == "CSV with decimal commas":
        log.write_csv(path, separator=";", decimal_comma=True)
    elif form == "CSV as R writes it":
        moment = pl.datetime(2024, 1, 1) + pl.duration(hours="step", minutes=pl.col("episode"))
        log = log.with_columns(episode=pl.format("P{}", "episode"), step=moment)
        log.write_csv(path, quote_style="non_numeric", datetime_format="%F %T")
    else:
        log.sample(fraction=1, shuffle=form == "CSV, shuffled", seed=0).write_csv(path)


def read(path: str) -> None:
    """From the file to each site's checked log. Prints the seconds."""
    from hftd.logs.reading import read_logs
    from hftd.options.fit import FitOptions
    from hftd.tasks.log_task import log_format

    how = log_format(FitOptions.checked(OPTIONS))
    began = time.perf_counter()
    logs, _ = read_logs({"log": path}, how)
    seconds = time.perf_counter() - began
    print(json.dumps({"seconds": seconds, "rows": sum(len(log.reward) for log in logs)}))


def speed(folder: Path) -> None:
    program = [sys.executable, __file__]
    for form in FORMS:
        subprocess.run([*program, "write", folder / "log", form, str(ROWS)], check=True)
        runs = [measured("read", folder / "log", "--json", program=program) for _ in range(TURNS)]
        assert all(fields["rows"] == ROWS for fields, _, _ in runs)
        seconds, memory = min((fields["seconds"], memory) for fields, _, memory in runs)
        print(f"{form}: {seconds:.1f} s, {memory:,.0f} MB", flush=True)


def against(revision: str, folder: Path) -> None:
    checkout(revision, folder)
    program = [sys.executable, __file__]

    def seconds(root: Path, rows: int) -> float:
        source = os.environ | {"PYTHONPATH": str(root / "src")}
        line = [*program, "read", folder / "log", "--json"]
        fields = json.loads(subprocess.check_output(line, env=source))
        assert fields["rows"] == rows
        return fields["seconds"]

    for form, rows in COMPARED.items():
        subprocess.run([*program, "write", folder / "log", form, str(rows)], check=True)
        turns = [(seconds(ROOT, rows), seconds(folder, rows)) for _ in range(COMPARED_TURNS)]
        now, then = map(min, zip(*turns, strict=True))
        print(f"{form}: {now:.2f} s, {now / then:.2f} times that of {revision}", flush=True)


def write_hostile(folder: Path) -> None:
    import xlsxwriter

    header = b"site,episode,step,reward,x0,x1,x2,x3,ward\n"
    row = b"1,1,1,1,1,1,1,1,a\n"
    for cell in ("XFD1048576", "Z1048576"):
        with xlsxwriter.Workbook(folder / f"a cell at {cell}.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, header.decode().strip().split(","))
            sheet.write(cell, 1)
    blank = b"\n" * 50_000_000
    (folder / "50 MB of blank lines.gz").write_bytes(gzip.compress(header + blank + row))
    (folder / "190 MB of commas.gz").write_bytes(
        gzip.compress(header + b",,,,,,,,\n" * 21_000_000 + row)
    )
    with (
        zipfile.ZipFile(folder / "2 GB of blank lines.zip", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("log.csv", "w", force_zip64=True) as member,
    ):
        for _ in range(40):
            member.write(blank)
    (folder / "1 GB of blank lines.gz").write_bytes(gzip.compress(blank) * 20)
    lists = "[" * 10**6 + "]" * 10**6
    (folder / "a million levels.json").write_text(f'{{"x0": {lists}}}')
    (folder / "a million levels.toml").write_text(f"features = {lists}")
    (folder / "a million dots.toml").write_text("a." * 10**6 + "a = 1")
    (folder / "a 200 KB level.csv").write_bytes(header + row[:-1] + b"a" * 200_000)
    edited = shutil.copytree(ROOT / "tests/stored/1/interrupted-fit", folder / "an edited manifest")
    manifest = json.loads((edited / "manifest.json").read_text())
    (edited / "manifest.json").write_text(json.dumps(manifest | {"job": {}}))
    (folder / "Minari without spaces").mkdir()
    (folder / "Minari without spaces/metadata.json").write_text('{"env_spec": "{}"}')


def refusals(folder: Path) -> None:
    subprocess.run([sys.executable, __file__, "hostile", folder], check=True)
    flags = [f"--{key}={value}" for key, value in (OPTIONS | {"features": "x0,ward"}).items()]
    for path in sorted(folder.iterdir()):
        arguments = ["fit", "--config", path] if path.suffix == ".toml" else ["fit", path, *flags]
        if "manifest" in path.name:
            arguments = ["resume", path]
        _, seconds, memory = measured(*arguments, exit_code=REFUSED)
        print(f"{path.name}: refused in {seconds:.1f} s and {memory:,.0f} MB", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", path, form, rows]:
            write_log(Path(path), form, int(rows))
        case ["against", revision]:
            with tempfile.TemporaryDirectory() as scratch:
                against(revision, Path(scratch))
        case ["read", path, _]:
            read(path)
        case ["hostile", path]:
            write_hostile(Path(path))
        case parts:
            for part in parts or ("refusals", "speed"):
                with tempfile.TemporaryDirectory() as scratch:
                    {"refusals": refusals, "speed": speed}[part](Path(scratch))
