"""Write the simulated trial of the tutorial. No real patient or hospital is in it."""

from pathlib import Path

import numpy as np
import polars as pl

FILE = Path(__file__).parent.parent / "src/hftd/examples/trial.csv"
# Each hospital's patients, its share in stage III, and what it multiplies their hazard by.
HOSPITALS = {
    "A": (620, 0.35, 1.0),
    "B": (480, 0.85, 1.0),
    "C": (390, 0.15, 1.7),
    "D": (340, 0.40, 1.0),
    "E": (300, 0.45, 0.6),
    "F": (240, 0.30, 1.0),
    "G": (180, 0.50, 1.0),
    "H": (120, 0.35, 1.0),
    "I": (80, 0.40, 1.0),
    "J": (50, 0.40, 1.0),
}
DAYS_IN_A_YEAR = 365.25


def trial() -> pl.DataFrame:
    generator = np.random.default_rng(1)
    sizes, advanced_shares, hazard_ratios = zip(*HOSPITALS.values(), strict=True)
    patients = sum(sizes)
    age = generator.normal(63, 9, patients).round()
    advanced = generator.random(patients) < np.repeat(advanced_shares, sizes)
    treated = generator.random(patients) < 0.5
    yearly_hazard = 0.11 * np.repeat(hazard_ratios, sizes) * np.exp(0.025 * (age - 63))
    yearly_hazard *= np.where(advanced, 2.4, 1.0) * np.where(treated, 0.72, 1.0)
    lifetime = generator.exponential(1 / yearly_hazard)
    follow_up = np.minimum(generator.uniform(4.8, 8, patients), generator.exponential(60, patients))
    columns = {
        "hospital": np.repeat(list(HOSPITALS), sizes),
        "patient": np.arange(1, patients + 1),
        "arm": np.where(treated, "new", "standard"),
        "age": age.astype(int),
        "stage": np.where(advanced, "III", "II"),
        "days": np.ceil(DAYS_IN_A_YEAR * np.minimum(lifetime, follow_up)).astype(int),
        "died": (lifetime <= follow_up).astype(int),
    }
    return pl.DataFrame(columns)


if __name__ == "__main__":
    trial().write_csv(FILE)
