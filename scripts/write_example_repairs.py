"""Write the simulated logs of machines that wear out. No real depot is in them."""

import gzip
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

FILE = Path(__file__).parent.parent / "src/hftd/examples/repairs.csv.gz"
MACHINES = 500
QUARTERS = 4
WEAR = ("low", "medium", "high")
# By wear, how likely each depot is to repair a machine.
DEPOTS = {"east": (0.1, 0.3, 0.5), "north": (0.2, 0.4, 0.5), "west": (0.3, 0.4, 0.6)}
EARNINGS = (10, 7, 1)
REPAIR_COST = 3
CHANCE_OF_WEAR = 0.4


def repairs(seed: int = 1) -> pl.DataFrame:
    generator = np.random.default_rng(seed)
    rows = []
    for depot, chances in DEPOTS.items():
        for machine in range(1, MACHINES + 1):
            wear = generator.integers(len(WEAR))
            for quarter in range(1, QUARTERS + 1):
                is_repaired = generator.random() < chances[wear]
                row = {"depot": depot, "machine": machine, "quarter": quarter, "wear": WEAR[wear]}
                row["action"] = "repair" if is_repaired else "run"
                row["chance"] = round(chances[wear] if is_repaired else 1 - chances[wear], 2)
                row["if_worn"] = "repair" if wear else "run"
                row["profit"] = EARNINGS[wear] - REPAIR_COST * is_repaired
                rows.append(row)
                wears = generator.random() < CHANCE_OF_WEAR
                wear = 0 if is_repaired else min(wear + wears, len(WEAR) - 1)
    return pl.DataFrame(rows)


def exact_profit(chances_of_repair: Sequence[float]) -> float:
    """Per machine, if it is repaired with these chances at each level of wear."""
    chances = np.array(chances_of_repair)
    values = np.zeros(len(WEAR))
    for _ in range(QUARTERS):
        if_run = values + CHANCE_OF_WEAR * (np.append(values[1:], values[-1]) - values)
        values = EARNINGS + chances * (values[0] - REPAIR_COST) + (1 - chances) * if_run
    return float(values.mean())


if __name__ == "__main__":
    FILE.write_bytes(gzip.compress(repairs().write_csv().encode(), mtime=0))
