"""One log, which each site saves in its own way: the clean result, or a message with the cause."""

import datetime
import gzip
import random
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from known import small_log
from log_files import fit

import hftd

LOG = small_log(episodes=10).with_columns(
    pl.col("x") * 20,
    pl.col("ward").replace({"b": "mild", "c": "severe"}),
    dose=(pl.col("x") % 3).floor() + 0.5,
)
LOG = LOG.with_columns(LOG["x"].round().scatter([7, 50], None))
OPTIONS = {"features": ["x"], "categorical": ["flag", "ward", "dose"], "missing": "drop-episodes"}
START = datetime.datetime(2023, 12, 29, 22)


def at(step, pattern=None):
    moment = START + datetime.timedelta(days=step, minutes=50 * step)
    return moment.strftime(pattern) if pattern else moment


def plain_start_value():
    """LSTD with a NumPy loop, on the episodes without a gap."""
    whole = LOG.filter(pl.col("x").is_not_null().all().over("site", "episode"))
    dummies = whole.select("flag", "ward", "dose").to_dummies(drop_first=True)
    phi = np.column_stack([np.ones(len(whole)), whole["x"] / 1000, dummies])
    A = np.zeros((phi.shape[1],) * 2)
    for row, done in enumerate(whole["done"]):
        A += np.outer(phi[row], phi[row] - (0 if done else 0.9 * phi[row + 1]))
    theta = np.linalg.solve(A, phi.T @ whole["reward"].to_numpy())
    return (phi @ theta)[whole["step"] == 0].mean()


# By column: spellings that can be read for certain, and then those that may need a message.
CERTAIN = {
    "episode": [int, float, "{:03}".format, "{:.2f}".format, "{:.18e}".format],
    "step": [at, lambda step: at(step, "%FT%T"), lambda step: at(step, "%d %B %Y %H:%M")],
    "x": [float, int, "{:,.2f}".format, lambda x: f"{x:,.0f}".replace(",", " ")],
    "flag": [int, bool, "NY".__getitem__, ("no", "Yes").__getitem__, float],
    "ward": [str, " {} ".format],
    "dose": [float, "{:.2f}".format, "{:05.1f}".format],
    "done": [int, bool, "{:.18e}".format, "FT".__getitem__],
    "reward": [float, "{:.6E}".format],
}
UNCERTAIN = {
    "episode": [lambda episode: f"{39 * 10**15 + episode:.2E}"],
    "step": [
        int,
        lambda step: at(step, "%y-%m-%d"),
        lambda step: at(step, "%d/%m/%Y"),
        lambda step: int(at(step, "%m%d%Y")),
        lambda step: at(step, "%H:%M"),
    ],
    "x": ["{:,.0f}".format, lambda x: f"{x:,.2f}".translate(str.maketrans(",.", ".,"))],
    "flag": [("absent", "present").__getitem__, lambda flag: flag + 1],
    "ward": [str.title, ["café", "mild", "severe"].index, lambda ward: ward[0].upper()],
    "dose": ["{} mg".format],
}
MARKERS = ["", "NA", ".", ".a", r"\N", "NULL", "nan", "#NULL!"]


def as_text(table, path, chance):
    may_be_german = pl.String not in (table["x"].dtype, table["reward"].dtype)
    separator = chance.choice(",;\t|" if may_be_german else ",\t|")
    german = separator == ";"
    text = table.write_csv(
        separator=separator, decimal_comma=german, null_value=chance.choice(MARKERS)
    )
    text = text.replace("\n", chance.choice(["\n", "\r\n"]))
    data = text.encode(chance.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    if chance.random() < 0.25:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("log.csv", data)
    else:
        path.write_bytes(gzip.compress(data) if chance.random() < 0.25 else data)


def save(table, path, chance):
    writers = [
        *[lambda path: as_text(table, path, chance)] * 6,
        table.write_parquet,
        table.write_ipc,
        table.write_ndjson,
        table.write_excel,
        lambda path: pd.DataFrame(table.to_dict(as_series=False)).to_stata(path, version=118),
    ]
    chance.choice(writers)(path)
    return path


def files_and_doubtful_column(folder, chance):
    """Each site's rows in one or two files. One file may have one uncertain spelling."""
    tables = []
    for rows in LOG.partition_by("site"):
        cut = chance.choice([2, 9])
        tables += rows.with_columns(late=pl.col("step") >= cut).partition_by("late")
    doubtful = chance.choice([*UNCERTAIN, *[None] * len(UNCERTAIN)])
    odd_one = chance.randrange(len(tables))
    files = []
    for number, table in enumerate(tables):
        for column, spellings in CERTAIN.items():
            spell = chance.choice(
                UNCERTAIN[column] if (number, column) == (odd_one, doubtful) else spellings
            )
            cells = [None if cell is None else spell(cell) for cell in table[column]]
            table = table.with_columns(pl.Series(column, cells))
        table = table.sample(fraction=1, shuffle=chance.random() < 0.3, seed=number)
        files.append(save(table, folder / f"{number}.xlsx", chance))
    return files, doubtful


@pytest.mark.parametrize("seed", range(60))
def test_any_mix_of_formats_and_spellings(tmp_path, seed):
    files, doubtful = files_and_doubtful_column(tmp_path, random.Random(seed))
    try:
        result = fit(files, **OPTIONS)
    except hftd.InputError as error:
        assert f"'{doubtful}'" in str(error)
        return
    if result.start_value != pytest.approx(plain_start_value(), rel=1e-9):
        # One column's decimal commas put another's points in doubt.
        named = "--decimal" if doubtful == "x" else f"'{doubtful}'"
        assert named in " ".join(result.warnings), result.warnings
    if doubtful is None:
        assert len(result.warnings) == len(fit(LOG, **OPTIONS).warnings), result.warnings
