"""Logs of numbers in any size, and the peer that makes their A and b: DuckDB.

usage: numeric_logs.py write FOLDER ROWS SITES FEATURES
       numeric_logs.py window|join|in_order FOLDER MEMORY OUT.npy
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

EPISODE_LENGTH = 10
ROWS_IN_A_FILE = 10**6
FEATURES = 20
GAMMA = 0.9


def names(features=FEATURES):
    return [f"x{index}" for index in range(features)]


def options(features=FEATURES):
    roles = {"site": "site", "episode": "episode", "order": "step", "reward": "reward"}
    return roles | {"gamma": GAMMA, "ends": "terminal", "features": names(features)}


def table(part, rows, sites, features):
    """Sites' episodes interleaved, with features that drift and a reward that is linear in them."""
    generator = np.random.default_rng(part)
    episodes = rows // EPISODE_LENGTH
    episode, step = np.divmod(np.arange(rows), EPISODE_LENGTH)
    site = generator.permutation(np.arange(episodes) % sites)[episode]
    columns = {"site": site, "episode": part * ROWS_IN_A_FILE + episode, "step": step}
    reward = generator.normal(size=rows)
    for index, name in enumerate(names(features)):
        columns[name] = generator.random(episodes)[episode] + generator.random(rows) + site / sites
        reward += columns[name] * np.cos(index)
    return pl.DataFrame(columns | {"reward": reward})


def write(folder, rows, sites, features):
    Path(folder).mkdir()
    for part, first in enumerate(range(0, rows, ROWS_IN_A_FILE)):
        some = table(part, min(ROWS_IN_A_FILE, rows - first), sites, features)
        some.write_parquet(Path(folder, f"part-{part:04}.parquet"), compression="snappy")


def transitions(variant):
    """Each row with the next one's features. `in_order` takes the files to be sorted."""
    if variant == "join":
        following = ", ".join(f"coalesce(later.{name}, 0) AS next_{name}" for name in names())
        return (
            f"SELECT now.*, (later.step IS NOT NULL)::DOUBLE AS next_one, {following} "
            "FROM log AS now LEFT JOIN log AS later ON later.site = now.site "
            "AND later.episode = now.episode AND later.step = now.step + 1"
        )
    over = "OVER ()" if variant == "in_order" else "OVER (PARTITION BY site, episode ORDER BY step)"
    goes_on = f"coalesce(lead(step) {over} > step, false)::DOUBLE"
    following = ", ".join(
        f"next_one * lead({name}, 1, 0) {over} AS next_{name}" for name in names()
    )
    return f"SELECT *, {goes_on} AS next_one, {following} FROM log"


def duckdb_system(variant, folder, memory):
    """A, with b as its last column."""
    import duckdb

    features = ["one", *names()]
    differences = ", ".join(f"{name} - {GAMMA} * next_{name} AS less_{name}" for name in features)
    columns = [*(f"less_{name}" for name in features), "reward"]
    sums = ", ".join(f"sum({row} * {column})" for row in features for column in columns)
    with tempfile.TemporaryDirectory(dir=Path(folder).parent) as scratch:
        settings = {"memory_limit": memory, "temp_directory": scratch}
        database = duckdb.connect(config=settings | {"autoinstall_known_extensions": False})
        database.sql(f"CREATE VIEW log AS SELECT *, 1::DOUBLE AS one FROM '{folder}/*.parquet'")
        query = f"SELECT {sums} FROM (SELECT *, {differences} FROM ({transitions(variant)}))"
        return np.reshape(database.sql(query).fetchall(), (len(features), -1))


if __name__ == "__main__":
    command, folder, *rest = sys.argv[1:]
    if command == "write":
        write(folder, *map(int, rest))
    else:
        np.save(rest[1], duckdb_system(command, folder, rest[0]))
