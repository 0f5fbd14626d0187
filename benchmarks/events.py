"""Event tables: intervals on simulated customers, forecasts beside BG/NBD, and the cost of size."""

import argparse
import datetime
import itertools
import json
import subprocess
import sys
import tempfile
from importlib import resources
from pathlib import Path

import customers
import numpy as np
import polars as pl
from tables import print_header, print_row

import hftd

HORIZON = 730
SPAN = 1095
# The day of each forecast, and the days that it looks ahead. The data end on 1998-06-30.
FORECASTS = [("1997-09-30", 273), ("1997-06-30", 365), ("1997-12-31", 181)]
PENALTIES = (0.0, 0.001, 0.01, 0.1)
# It prints the seconds of a fit, and the memory that the fit adds to the process.
MEASURED_FIT = """
import json, re, sys, time
import polars as pl
import hftd
def megabytes(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1e3
path, options = sys.argv[1], json.loads(sys.argv[2])
hftd.fit(pl.read_parquet(path, n_rows=2000), **options | {"horizon": 1})
before = megabytes("VmRSS")
began = time.perf_counter()
hftd.fit(path, **options)
print(time.perf_counter() - began, megabytes("VmHWM") - before)
"""


def simulated(trials):
    truth = customers.true_value(HORIZON)
    estimates = {}
    for seed in range(trials):
        orders = customers.orders(np.random.default_rng(seed))
        recent = orders.filter(pl.col("signup") > SPAN - 365)
        options = customers.OPTIONS | {"until": SPAN, "horizon": HORIZON, "threads": 1}
        plain = hftd.fit(orders, **options)
        found = {"all: `mean_return`": (plain, plain.mean_return, plain.mean_return_se)}
        for name, table in {"all": orders, "the last 365 days": recent}.items():
            result = hftd.fit(table, **options, history=True)
            label = f"{name}: `start_value` with `--history`"
            found[label] = (result, result.start_value, result.start_value_se)
        for label, (result, value, error) in found.items():
            estimates.setdefault(label, []).append((value, result.interval_factor * error))
    print_header("sign-ups", "mean", "off by", "typical error", "within 2%", "covered")
    for label, pairs in estimates.items():
        values, half_widths = np.array(pairs).T
        errors = values / truth - 1
        print_row(
            label,
            f"{values.mean():.1f}",
            f"{errors.mean():+.1%}",
            f"{np.sqrt(np.mean(errors**2)):.1%}",
            f"{np.mean(abs(errors) <= 0.02):.1%}",
            f"{np.mean(abs(values - truth) <= half_widths):.1%}",
        )


def other_habits():
    """One year of data values two, for customers who differ from what the features assume."""
    print_header("customers", "a new customer's value is off by", "forecasts over what came")
    for habit in customers.HABITS:
        orders = customers.with_habit(np.random.default_rng(0), habit, span=365, beyond=HORIZON)
        result = hftd.fit(orders, **customers.OPTIONS, until=365, horizon=HORIZON, history=True)
        amounts = orders["amount"]
        truth = amounts.filter(orders["day"] - orders["signup"] <= HORIZON).sum() / result.episodes
        came = amounts.filter(orders["day"] > 365).sum()
        forecast = result.predict(orders, until=365).values.sum()
        print_row(habit, f"{result.start_value / truth - 1:+.0%}", f"{forecast / came:.2f}")


def cdnow_tables():
    """Return the sample, and the customers of the whole data set that are not in it."""
    folder = resources.files("lifetimes") / "datasets"

    def read(name, columns):
        lines = [line.split() for line in (folder / name).read_text().splitlines()]
        table = pl.DataFrame([line for line in lines if line[0].isdigit()], columns, orient="row")
        date = pl.col("date").str.to_date("%Y%m%d")
        return table.select(pl.col("customer").cast(int), date, pl.col("amount").cast(float))

    sample = read("CDNOW_sample.txt", ["customer", "number", "date", "cds", "amount"])
    everyone = read("CDNOW_master.txt", ["customer", "date", "cds", "amount"])
    return {"the sample": sample, "the others": everyone.join(sample, "customer", how="anti")}


def peer_forecasts(orders, until, days):
    """Yield the forecasts of BG/NBD with Gamma-Gamma, by customer, for each pair of penalties."""
    from lifetimes import BetaGeoFitter, GammaGammaFitter
    from lifetimes.utils import ConvergenceError, summary_data_from_transaction_data

    past = summary_data_from_transaction_data(
        orders.to_pandas(), "customer", "date", "amount", observation_period_end=until
    )
    # It is fitted in weeks, as its authors do, since it converges better there.
    counts = (past["frequency"], past["recency"] / 7, past["T"] / 7)
    repeating = past[(past["frequency"] > 0) & (past["monetary_value"] > 0)]
    purchases = []
    amounts = []
    for penalty in PENALTIES:
        try:
            of_counts = BetaGeoFitter(penalty).fit(*counts)
            of_amounts = GammaGammaFitter(penalty).fit(
                repeating["frequency"], repeating["monetary_value"]
            )
        except ConvergenceError:
            continue
        purchases.append(of_counts.predict(days / 7, *counts))
        amounts.append(
            of_amounts.conditional_expected_average_profit(
                past["frequency"], past["monetary_value"]
            )
        )
    for expected, amount in itertools.product(purchases, amounts):
        yield (expected * amount).sort_index().to_numpy()


def forecasts():
    print_header("customers", "as of", "days", "hftd", "BG/NBD", "tuned", "ratio", "totals")
    for (name, orders), (until, days) in itertools.product(cdnow_tables().items(), FORECASTS):
        day = datetime.date.fromisoformat(until)
        ahead = pl.col("date").is_between(day, day + datetime.timedelta(days), "right")
        spent = orders.group_by("customer").agg(pl.col("amount").filter(ahead).sum())
        spent = spent.sort("customer")["amount"].to_numpy()

        options = {"episode": "customer", "time": "date", "reward": "amount", "gamma": 1}
        result = hftd.fit(orders, **options, until=until, horizon=days, history=True)
        ours = result.predict(orders.sort("customer"), until=until).values
        theirs = list(peer_forecasts(orders, until, days))
        error, *of_peer = (np.sqrt(np.mean((each - spent) ** 2)) for each in (ours, *theirs))
        best = int(np.nanargmin(of_peer))
        print_row(
            f"{name}, {len(spent):,}",
            until,
            days,
            *(f"{each:.2f}" for each in (error, of_peer[0], of_peer[best])),
            f"{error / of_peer[best]:.3f}",
            " / ".join(f"{each.sum() / spent.sum():.2f}" for each in (ours, theirs[best])),
        )


def cost(table, **options):
    """Return the seconds and megabytes of a fit in a process of its own, the better of two."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "orders.parquet"
        table.write_parquet(path)
        command = [
            sys.executable,
            "-c",
            MEASURED_FIT,
            path,
            json.dumps(customers.OPTIONS | options),
        ]
        runs = [subprocess.check_output(command, text=True).split() for _ in range(2)]
    return np.array(runs, float).min(axis=0)


def sizes():
    usual = {"customers": 20_000, "span": float(SPAN)}
    larger = {
        "ten times the customers": {"customers": 200_000},
        "ten times the events of each": {"mean_rate": 0.25},
        "ten times the span and the stays": {"span": 10.0 * SPAN, "mean_stay": 4000.0},
    }
    print_header("table", "model", "events", "seconds", "MB", "times the time", "the memory")
    for history in (False, True):
        base = None
        for name, changes in {"20,000 customers": {}, **larger}.items():
            shape = usual | changes
            table = customers.orders(np.random.default_rng(0), **shape)
            measured = cost(table, until=shape["span"], horizon=HORIZON, history=history)
            base = measured if base is None else base
            model = "`--history`" if history else "plain"
            figures = (f"{measured[0]:.2f}", f"{measured[1]:.0f}")
            print_row(name, model, f"{len(table):,}", *figures, *(measured / base).round(1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["simulated", "habits", "forecasts", "sizes"])
    parser.add_argument("--trials", type=int, default=200)
    arguments = parser.parse_args()
    parts = {
        "simulated": lambda: simulated(arguments.trials),
        "habits": other_habits,
        "forecasts": forecasts,
        "sizes": sizes,
    }
    for name, part in parts.items():
        if arguments.only in (None, name):
            part()


if __name__ == "__main__":
    main()
