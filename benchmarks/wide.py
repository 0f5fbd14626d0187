"""Wide fits: exchanges, the stopping rule, the ridge, speed and a study.

usage: wide.py [PART]...        Without a part, all run.
"""

import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import wide_logs
from gmres_peer import problem, solved
from scale import measured
from scipy import sparse
from scipy.sparse.linalg import splu
from wide_cases import ExactFit, random_case
from wide_logs import FLIGHTS, FLIGHTS_CONFIG, MARCH, MOUNTAIN_CAR

import hftd
from hftd.logs.cells.labels import as_column
from hftd.site.systems.effort import MODEL_WINDOW
from hftd.solvers import krylov
from hftd.td import wide_system
from hftd.td.wide_solver import Effort, WideSolver
from hftd.td.wide_system import WideSystem

FIXED_RIDGES = (30, 100, 200, 500, 1000, 2000, 3000, 10_000)
MORE_TERMS = [["backlog", other] for other in ("step", "airport", "site", "hour")]
MORE_TERMS += [["rain", "step"], ["backlog", "site", "step"], ["backlog", "airport", "hour"]]
BOOSTED = ["hour", "step", "overdue", "waited", "backlog", "visibility", "rain"]
BOOSTED_CATEGORIES = ["site", "airport", "weekday", "destination"]
PEER = [sys.executable, str(Path(__file__).with_name("gmres_peer.py"))]
UNTIL_TRAINED = [
    sys.executable,
    "-c",
    "import os, sys, hftd, hftd.inference.fitted as fitted\n"
    "fitted.Resample = lambda models: os._exit(0)\n"
    "hftd.fit(sys.argv[1], config=sys.argv[2], trace=0)",
]


def distance(values, exact):
    return float(np.linalg.norm(values - exact) / np.linalg.norm(exact))


def exact_flights(log):
    phi, *rest = problem(log, FLIGHTS)
    return phi @ solved(phi, *rest, "formed", 1e-11)


def exact_car(log, phi):
    """By a sparse LU. The tiles are those of the fit."""
    goes_on = np.diff(log["episode"].to_numpy()) == 0
    following = sparse.diags_array(goes_on.astype(float), offsets=1) @ phi
    ridges = MOUNTAIN_CAR["ridge"] * (np.arange(phi.shape[1]) > 0)
    A = (phi.T @ (phi - following) + sparse.diags_array(ridges)).tocsc()
    factors = splu(A, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    return phi @ factors.solve(phi.T @ log["reward"].to_numpy())


def features_of(log, design):
    columns = {name: as_column(log[name].cast(pl.Float64)) for name in design.means}
    columns |= {name: as_column(log[name].cast(pl.String)) for name in design.levels}
    return design.encode_sparse(columns, log.height).matrix()


class Trained(Exception):
    """Ends a fit before its intervals."""


def models_by_exchange(log, options, block, local_steps, most):
    """θ after each exchange of the product's own solver, with a part of it switched off."""
    absorb = WideSolver.absorb
    effort = Effort(0, most, MODEL_WINDOW, local_steps)
    models = []

    def recording(solver, response):
        absorb(solver, response)
        models.append(solver.solutions[0])
        if solver.finished:
            raise Trained

    def without_block(*arguments):
        return WideSystem(*arguments[:3], np.zeros(0, int), np.zeros((0, 0)))

    with (
        patch.object(WideSolver, "absorb", recording),
        patch.object(krylov, "effort_for", lambda *_: effort),
        patch("hftd.site.systems.effort.FEWEST_STEPS_AHEAD", 0),
        patch("hftd.solvers.equations.WideSystem", WideSystem if block else without_block),
    ):
        try:
            hftd.fit(log, **options)
        except Trained:
            return models


def exchanges(folder):
    print("Exchanges until within 1% (0.1%): diagonal scaling | and the block | and local steps")
    logs = {
        "March": (pl.read_csv(MARCH), FLIGHTS),
        "the year": (pl.read_csv(wide_logs.year(folder)), FLIGHTS),
        "Mountain Car": (wide_logs.mountain_car(), MOUNTAIN_CAR),
    }
    for name, (log, options) in logs.items():
        result = hftd.fit(log, **options)
        phi = features_of(log, result.model.design)
        exact = exact_flights(log) if options is FLIGHTS else exact_car(log, phi)
        cells = []
        for block, local_steps in ((False, False), (True, False), (True, True)):
            most = 100 if local_steps else 300
            models = models_by_exchange(log, options, block, local_steps, most)
            gaps = np.array([distance(phi @ theta, exact) for theta in models])
            firsts = [
                np.argmax(gaps <= bound) + 1 if gaps.min() <= bound else f"over {most}"
                for bound in (1e-2, 1e-3)
            ]
            cells.append("{} ({})".format(*firsts))
        print(
            f"{name}: {log.height:,} rows, {result.features:,} features | {' | '.join(cells)} | "
            f"stops after {result.rounds} at {distance(phi @ result.model.theta, exact):.1e}, "
            f"{result.exchanges} in all; {[warning[:40] for warning in result.warnings]}"
        )


def stopping(_):
    gaps = []
    refused = []
    unfinished = 0
    for seed in range(3000, 4000):
        log, options = random_case(seed)
        try:
            with patch.object(wide_system, "BLOCK_FEATURES", (0, 10, 40)[seed % 3]):
                result = hftd.fit(log, **options, method="hftd-wide")
        except hftd.DivergenceError:
            refused.append(ExactFit(log, **options).slowest_rate)
            continue
        unfinished += not result.converged
        exact = ExactFit(log, **options)
        assert exact.is_stable, seed
        gaps += [exact.gap(result.predict(log, raw=True).values)] * result.converged
    print(
        f"Random logs: {len(gaps)} converged, with a median gap of {np.median(gaps):.1e} and a "
        f"largest of {max(gaps):.1e}; {unfinished} unfinished; refused, by the least real part "
        f"of a dense eigenvalue: {refused}"
    )


def boosted(training, test):
    """The lowest error of a few settings, which favours it: they are chosen on the test rows."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    both = pl.concat([training, test]).select(*BOOSTED, pl.col(BOOSTED_CATEGORIES).rank("dense"))
    features = both.to_numpy()
    errors = []
    for leaves, smallest in ((31, 20), (8, 200), (31, 500), (63, 2000)):
        model = HistGradientBoostingRegressor(
            learning_rate=0.05,
            max_iter=400,
            max_leaf_nodes=leaves,
            min_samples_leaf=smallest,
            categorical_features=list(range(len(BOOSTED), both.width)),
            early_stopping=False,
            random_state=0,
        ).fit(features[: training.height], training["wait"])
        stages = model.staged_predict(features[training.height :])
        errors += [error_of(values, test) for values in stages]
    return min(errors)


def error_of(values, test):
    return float(np.sqrt(np.mean(np.square(values - test["wait"].to_numpy()))))


def ridge(folder):
    wait = pl.col("reward").cum_sum(reverse=True).over("site", "episode")
    march, year = (
        pl.read_csv(own).with_columns(wait=wait) for own in (MARCH, wide_logs.year(folder))
    )
    splits = {
        "March 1–21 → 22–28": (march.filter(pl.col("day") <= 21), march.filter(pl.col("day") > 21)),
        "January–September → October": (year.filter(pl.col("month") < 10), year.filter(month=10)),
    }
    for name, (training, test) in splits.items():

        def scored(training=training, test=test, **options):
            result = hftd.fit(training, **options)
            return round(error_of(result.predict(test, raw=True).values, test), 3), result.ridge

        print(name)
        print("  constant", error_of(training["wait"].mean(), test))
        print("  narrow", scored(config=MARCH.with_name("flights.toml"), trace=0))
        print("  fixed", [scored(**FLIGHTS | {"ridge": own}) for own in FIXED_RIDGES])
        print("  auto, by seed", [scored(**FLIGHTS | {"ridge": "auto"}, seed=s) for s in range(5)])
        more = {"ridge": "auto", "interactions": FLIGHTS["interactions"] + MORE_TERMS}
        print("  more terms", scored(**FLIGHTS | more))
        print("  boosting", boosted(training, test))


def speed(folder):
    """Whole processes, which take turns. Each counts with its best of three times."""
    year = wide_logs.year(folder)
    exact = exact_flights(pl.read_csv(year))
    values = Path(folder, "values.npy")
    commands = {
        "example": lambda: measured("fit", "--config", FLIGHTS_CONFIG),
        "example with --holdout": lambda: measured(
            "fit", "--config", FLIGHTS_CONFIG, "--holdout=0.25"
        ),
        "hftd until trained": lambda: measured(year, FLIGHTS_CONFIG, program=UNTIL_TRAINED),
        "hftd": lambda: measured("fit", year, "--config", FLIGHTS_CONFIG, "--trace=0"),
    }
    for variant in ("formed", "products"):
        # The loosest tolerance that comes within 0.1%.
        for tolerance in (3e-3, 1e-3, 5e-4, 2e-4, 1e-4):
            arguments = (year, FLIGHTS_CONFIG, variant, tolerance, values)
            measured(*arguments, program=PEER)
            if distance(np.load(values), exact) <= 1e-3:
                break
        commands[f"GMRES, {variant}"] = lambda own=arguments: measured(*own, program=PEER)
    times = np.min([[command()[1] for command in commands.values()] for _ in range(3)], axis=0)
    print({name: round(float(seconds), 1) for name, seconds in zip(commands, times, strict=True)})
    print(f"hftd takes {times[3] / times[4:].min():.2f} times as long as the faster GMRES")


def holdout(folder):
    log = pl.read_csv(MARCH)
    path = Path(folder, "levels.parquet")
    log.with_columns(level=pl.col("plane").rank("dense") % 1000).write_parquet(path)
    narrow = ["fit", path, "--config", MARCH.with_name("flights.toml"), "--categorical=level"]
    for options in ([], ["--ridge=10"]):
        times = [measured(*narrow, *options, *more)[1] for more in ([], [], ["--holdout=0.25"])]
        print(f"1,000 levels {options}: {times[1]:.1f} s, and {times[2]:.1f} s with a holdout")


def study(_):
    log = pl.read_csv(MARCH).filter(pl.col("site").is_in(["AA", "US", "WN"]))
    rehearsed = hftd.study.rehearse(log, config=FLIGHTS_CONFIG).to_dict()
    fitted = hftd.fit(log, config=FLIGHTS_CONFIG).to_dict()
    different = [name for name in fitted if rehearsed[name] != fitted[name]]
    print(
        f"Over Flower, {fitted['features']:,} features in {fitted['exchanges']} exchanges: "
        f"{rehearsed['deployment']}. Fields that differ from one process: {different}"
    )


PARTS = [speed, holdout, exchanges, stopping, ridge, study]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in PARTS:
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(scratch)
