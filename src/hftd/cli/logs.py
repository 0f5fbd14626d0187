"""Commands on users' logs. What they do not use themselves, they pass on by name."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import hftd
from hftd.cli import flags
from hftd.cli.flags import LOCATION, PATH, CommandWithOptions, Declarations
from hftd.cli.output import print_json, say, show, warn, working

# The status of a check that has failed. An error has 1, and a slip in the command 2.
OVER_A_LIMIT = 3

data = click.argument(
    "data",
    nargs=-1,
    type=LOCATION,
    callback=lambda context, argument, paths: paths or None,
    help="CSV, Parquet, Excel, JSON, Arrow, Stata, SPSS or SAS files; Parquet or Minari folders; "
    "s3:// or gs:// URLs.",
)
config = click.option("--config", type=PATH, metavar="FILE", help="A TOML file with these options.")
model = click.argument(
    "model", type=PATH, metavar="MODEL_DIR", help="The --out of a fit, evaluation or rule."
)
unseen = click.option(
    "--unseen",
    type=click.Choice(["error", "empty", "average"]),
    default="error",
    show_default=True,
    help="What a row gets that has a level which the fit never saw.",
)
time = click.option(
    "--time", metavar="COL", help="With a horizon: the time since the episode's start."
)
at_start = click.option("--at-start", is_flag=True, help="Each row is its episode's first.")
raw = click.option(
    "--raw", is_flag=True, help="Give the linear values, even if they are impossible."
)
site_model = click.option("--site", metavar="NAME", help="Use this site's model for all rows.")


def fit_options() -> Declarations:
    from hftd.options.fit import FitOptions

    return [(FitOptions, key) for key in FitOptions.declared() if key != "version"]


def evaluation_options() -> Declarations:
    from hftd.logs.policies import PolicyOptions

    return [*((PolicyOptions, key) for key in PolicyOptions.declared()), *fit_options()]


def learning_options() -> Declarations:
    """These are a study's too, where `--learn` tells it from an evaluation."""
    from hftd.logs.policies import RuleOptions

    return [*((RuleOptions, key) for key in RuleOptions.declared()), *fit_options()]


def _options_of_learn() -> Declarations:
    return [(table, key) for table, key in learning_options() if key != "learn"]


def _reading_options() -> Declarations:
    from hftd.logs.reading_options import ReadingOptions

    # A table of states has no order, and its levels are the model's.
    of_logs = ("day_starts", "as_written")
    return [(ReadingOptions, key) for key in ReadingOptions.declared() if key not in of_logs]


def _inspection_options() -> Declarations:
    return _for_reading_logs("site", "episode", "order")


def _check_options() -> Declarations:
    return _for_reading_logs("site", "until", "missing")


def _for_reading_logs(*of_episodes: str) -> Declarations:
    from hftd.logs.options import EpisodeOptions
    from hftd.logs.reading_options import ReadingOptions

    roles = [(EpisodeOptions, key) for key in of_episodes]
    return [*roles, *((ReadingOptions, key) for key in ReadingOptions.declared())]


@click.command(cls=CommandWithOptions, declared=_inspection_options)
@data
@config
@flags.as_json
def inspect(as_json: bool, **keywords: Any) -> None:
    """Show how files are read, and suggest the options of a fit."""
    with working("Reading"):
        result = hftd.inspect(**keywords)
    show(result, as_json)


@click.command(cls=CommandWithOptions, declared=fit_options)
@data
@config
@flags.out
@flags.threads
@flags.memory
@flags.ray
@flags.full
@flags.as_json
def fit(out: Path | None, full: bool, as_json: bool, **keywords: Any) -> None:
    """Learn one value model from the logs of many sites."""
    with working("Fitting", out) as progress:
        result = hftd.fit(out=out, progress=progress, **keywords)
    show(result, as_json, out, full)


@click.command(cls=CommandWithOptions, declared=evaluation_options)
@data
@config
@flags.out
@flags.threads
@flags.memory
@flags.ray
@flags.full
@flags.as_json
def evaluate(out: Path | None, full: bool, as_json: bool, **keywords: Any) -> None:
    """Estimate what other policies would have done."""
    with working("Evaluating", out) as progress:
        result = hftd.evaluate(out=out, progress=progress, **keywords)
    show(result, as_json, out, full)


@click.command(cls=CommandWithOptions, declared=_options_of_learn)
@data
@config
@flags.out
@flags.threads
@flags.memory
@flags.ray
@flags.full
@flags.as_json
def learn(out: Path | None, full: bool, as_json: bool, **keywords: Any) -> None:
    """Find a better rule, and say what it is worth."""
    with working("Learning", out) as progress:
        result = hftd.learn(out=out, progress=progress, **keywords)
    show(result, as_json, out, full)


@click.command(cls=CommandWithOptions, declared=_reading_options)
@model
@click.argument("data", type=LOCATION, help="A table with the feature columns, or one of events.")
@click.option("--intervals", is_flag=True, help="Add standard errors and 95% intervals.")
@unseen
@time
@click.option("--until", metavar="DATE", help="With a history: value each episode as of this date.")
@click.option("--horizon", type=float, metavar="H", help="With --until: look less far ahead.")
@at_start
@raw
@click.option("--explain", is_flag=True, help="Add a base, and each term's contribution.")
@click.option("--personalized", is_flag=True, help="Use each row's site's own model.")
@site_model
@click.option("--out", type=PATH, metavar="FILE", help="A new CSV file, not standard output.")
@flags.memory
@flags.ray
@flags.as_json
def predict(intervals: bool, out: Path | None, as_json: bool, **keywords: Any) -> None:
    """Write a table as CSV, with each row's value added."""
    from hftd.storage.files import require_unused, write_atomically

    if out is not None:
        require_unused(out)
    with working("Predicting"):
        # JSON has all values of a kind together, so it cannot be written in batches.
        whole = [hftd.predict(**keywords)] if as_json else []
        batches = iter(whole or hftd.predict_batches(**keywords))
        result = next(batches)

    def csv() -> Iterator[bytes]:
        yield result.to_csv(intervals)
        yield from (batch.to_csv(intervals, header=False) for batch in batches)

    if out is not None:
        write_atomically(out, csv())
    if as_json:
        print_json(result.to_dict())
    elif out is None:
        sys.stdout.buffer.writelines(csv())
    for sentence in result.skipped:
        say(sentence)
    warn(result.warnings)
    if intervals and result.standard_errors is None:
        warn(["This model has no intervals."])


@click.command(cls=CommandWithOptions, declared=_check_options)
@model
@click.argument("data", nargs=-1, required=True, type=LOCATION, help="New logs, like the fit's.")
@click.option("--max-rmse", type=float, metavar="X", help="Fail if the error is over this.")
@click.option("--max-bias", type=float, metavar="X", help="Fail if the bias is further from 0.")
@click.option("--max-drift", type=float, metavar="X", help="Fail if a column's drift is over this.")
@flags.memory
@flags.ray
@flags.as_json
def check(as_json: bool, **keywords: Any) -> None:
    """Compare a stored model with new outcomes."""
    with working("Checking"):
        result = hftd.check(**keywords)
    show(result, as_json)
    if not result.passed:
        say("The check has failed: a figure is over its limit.")
        sys.exit(OVER_A_LIMIT)


@click.command()
@model
@click.option("--to", default="sql", show_default=True, metavar="sql", help="The language.")
@click.option(
    "--dialect",
    default="duckdb",
    show_default=True,
    metavar="NAME",
    help="duckdb, postgresql, sqlite, bigquery or snowflake.",
)
@click.option("--table", required=True, metavar="NAME", help="The table with the feature columns.")
@unseen
@time
@click.option("--horizon", type=float, metavar="H", help="With a history: look less far ahead.")
@at_start
@raw
@site_model
def export(**keywords: Any) -> None:
    """Print a model as one SELECT, which adds each row's value."""
    sys.stdout.buffer.write(f"{hftd.export(**keywords)}\n".encode())


COMMANDS = (inspect, fit, evaluate, learn, predict, check, export)
