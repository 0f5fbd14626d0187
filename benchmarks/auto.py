"""`--auto` against tuned gradient boosting on the pooled rows, and against the plain list.

usage: auto.py [boosting] [small] [days] [intervals] [study]
"""

import itertools
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import auto_tables as cases
import numpy as np
import polars as pl
from auto_tables import Table, error_of, held_out_error
from sklearn.ensemble import HistGradientBoostingRegressor
from tables import print_header, print_row

import hftd

GRID = {"max_leaf_nodes": [8, 31, 63], "min_samples_leaf": [5, 20], "max_features": [0.5, 1.0]}
FIXED = {"learning_rate": 0.05, "max_iter": 1000, "n_iter_no_change": 20, "random_state": 0}
VALIDATED_SHARE = 0.2
TRIALS = 20


def timed(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def boosted(table):
    """Return the tuned model's error, the seconds of its last fit, and those with the tuning.

    Its settings and trees are chosen on a fifth of the rows, which are the latest if there are
    dates. Then it is fitted on all rows.
    """
    both = pl.concat([table.train, table.test]).select(table.features)
    both = both.with_columns(pl.col(pl.String).cast(pl.Categorical)).to_pandas()
    X, y = both[: table.train.height], table.train["outcome"].to_numpy()
    order = (
        table.train[table.later].to_numpy()
        if table.later
        else np.random.default_rng(0).random(len(y))
    )
    aside = order > np.quantile(order, 1 - VALIDATED_SHARE)

    def tuned():
        models = []
        for values in itertools.product(*GRID.values()):
            settings = FIXED | dict(zip(GRID, values, strict=True))
            model = HistGradientBoostingRegressor(**settings, early_stopping=True)
            models.append(model.fit(X[~aside], y[~aside], X_val=X[aside], y_val=y[aside]))
        best = max(models, key=lambda model: model.validation_score_.max())
        trees = max(1, int(best.validation_score_.argmax()))
        return best.get_params() | {"max_iter": trees, "early_stopping": False}

    settings, tuning = timed(tuned)
    model, seconds = timed(lambda: HistGradientBoostingRegressor(**settings).fit(X, y))
    return error_of(model.predict(both[table.train.height :]), table), seconds, seconds + tuning


def fit(table, **options):
    return hftd.fit(table.train, **table.options, **options)


def boosting():
    folder = tempfile.mkdtemp()
    makers = {name: partial(cases.public, name) for name in cases.DIAMONDS}
    makers["Friedman 1"] = partial(cases.simulated, cases.friedman, 30_000)
    makers["October's flights"] = partial(cases.flights, folder)
    makers |= {name: partial(cases.public, name) for name in cases.PUBLIC | cases.FRESH}
    # Neither is to be timed while its libraries load.
    boosted(warm_up := cases.simulated(cases.friedman, 300))
    fit(warm_up, auto=True)
    header = ("plain list", "boosting", "`--auto`", "ratio", "time to one fit", "to its tuning")
    print_header("table", "rows", *header)
    for name, make in makers.items():
        table = make()
        peer, seconds, with_tuning = boosted(table)
        result, ours = timed(partial(fit, table, auto=True))
        errors = [held_out_error(fit(table), table), peer, held_out_error(result, table)]
        shown = (f"{error:,.0f}" if error > 1000 else f"{error:.4g}" for error in errors)
        ratios = (f"{errors[2] / peer:.3f}", f"{ours / seconds:.1f}", f"{ours / with_tuning:.2f}")
        print_row(name, f"{table.train.height:,}", *shown, *ratios)


def sampled(name, seed):
    table = cases.public(name, seed)
    return Table(table.train.sample(200, seed=seed), table.test, table.options)


def against_plain(table, **options):
    """Return the ratio of the errors, on the rows to which both models give a value."""
    models = (fit(table, auto=True, **options), fit(table))
    values = np.array([model.predict(table.test, unseen="average").values for model in models])
    errors = values - table.test["outcome"].to_numpy()
    ours, plain = np.linalg.norm(errors[:, ~np.isnan(errors).any(axis=0)], axis=1)
    return ours / plain


def print_against_plain(name, tables, **options):
    ratios = np.array([against_plain(table, **options) for table in tables])
    print_row(name, f"{ratios.mean():.3f}", f"{ratios.max():.3f}", (ratios > 1.01).sum())


def small():
    makers = {
        f"{truth.__name__}, {rows:,} rows": partial(cases.simulated, truth, rows, tested=5000)
        for truth, rows in itertools.product([cases.noise, cases.straight], [200, 5000])
    }
    makers["friedman, 200 rows"] = partial(cases.simulated, cases.friedman, 200, tested=5000)
    names = cases.DIAMONDS | cases.PUBLIC
    makers |= {f"{name}, 200 rows": partial(sampled, name) for name in names}
    print_header("error over the plain list's", "mean", "worst", f"of {TRIALS} over 1.01")
    for name, make in makers.items():
        print_against_plain(name, map(make, range(TRIALS)))


def days():
    tables = [cases.shared_days(seed) for seed in range(TRIALS)]
    print_header("error over the plain list's", "mean", "worst", f"of {TRIALS} over 1.01")
    print_against_plain("shared days, `--cluster day`", tables, cluster="day")
    print_against_plain("shared days, `--order date`", tables, order="date")
    print_against_plain("shared days that no option names", tables)


def intervals():
    print_header("Friedman 1, rows", "true values within their 95% intervals")
    for rows in (500, 3000, 30_000):
        covered = []
        for seed in range(5):
            table = cases.simulated(cases.friedman, rows, seed, tested=2000)
            predicted = fit(table, auto=True).predict(table.test)
            truth = cases.friedman(table.test.select(table.features).to_numpy().T)
            covered.append(np.mean((predicted.low < truth) & (truth < predicted.high)))
        print_row(f"{rows:,}", f"{np.mean(covered):.0%}")


def study():
    """With masks and small cells as `init` drafts them. The messages stay in this process."""
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    from whole_study import DefaultStudy

    table = cases.public("diamonds")
    with tempfile.TemporaryDirectory() as folder:
        result = DefaultStudy(Path(folder), table.train, **table.options, auto=True).serve()
    print_header("diamonds in a study", "exchanges", "error", "megabytes of content")
    error = f"{held_out_error(result, table):.4g}"
    print_row(f"{cases.SITES} sites", result.exchanges, error, round(result.bytes_sent / 1e6))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (boosting, small, days, intervals, study)}
    for name in sys.argv[1:] or parts:
        parts[name]()
