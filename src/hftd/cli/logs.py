"""Commands on users' logs."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import hftd
from hftd.cli.arguments import AsJson, Out, Threads
from hftd.cli.fit_arguments import Decimal, Keywords, SheetName, with_fit_options
from hftd.cli.output import print_json, show, warn, working

Data = Annotated[
    list[Path] | None,
    typer.Argument(
        help="CSV, TSV, Parquet, JSON Lines or Excel files, or Minari folders.", show_default=False
    ),
]


@with_fit_options
def fit(
    options: Keywords,
    data: Data = None,
    out: Out = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Learn one value model from the logs of many sites."""
    with working("Fitting", out) as progress:
        result = hftd.fit(data or None, out=out, threads=threads, progress=progress, **options)
    show("fit", result, as_json, out)


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL_DIR", help="The --out of a fit.")],
    data: Annotated[Path, typer.Argument(help="A table with the feature columns.")],
    intervals: Annotated[
        bool, typer.Option("--intervals", help="Add standard errors and 95% intervals.")
    ] = False,
    personalized: Annotated[
        bool, typer.Option("--personalized", help="Use each row's site's own model.")
    ] = False,
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use this site's model for all rows.")
    ] = None,
    decimal: Decimal = None,
    sheet: SheetName = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A new CSV file, in place of standard output."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a table as CSV, with each row's value added."""
    from hftd.storage.files import require_unused, write_atomically

    if out is not None:
        require_unused(out)
    result = hftd.predict(
        model, data, personalized=personalized, site=site, decimal=decimal, sheet=sheet
    )
    if out is not None:
        write_atomically(out, result.to_csv(intervals))
    if as_json:
        print_json(result.to_dict())
    elif out is None:
        sys.stdout.buffer.write(result.to_csv(intervals))
    lacking = intervals and result.standard_errors is None
    warn(result.warnings + ["This model has no intervals."] * lacking)


COMMANDS = (fit, predict)
