"""`predict`: the value of each row of a table, under a fitted model."""

import json
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import Field, InstanceOf

from hftd.core.errors import InputError, listing, suggestion
from hftd.core.features import Features
from hftd.core.results import Array, Result
from hftd.core.settings import PathLike
from hftd.core.text import FORMULA_START, PLAIN_NUMBER
from hftd.core.types import Floats
from hftd.fitting.model import Model
from hftd.fitting.results import FitResult
from hftd.logs import cells
from hftd.logs.episodes import as_column
from hftd.logs.options import ReadingOptions
from hftd.logs.sheets import Sheet, comparable
from hftd.logs.site_log import MISSING_LEVEL, Columns
from hftd.logs.sources import Source, read_sheet
from hftd.storage.files import csv_bytes
from hftd.storage.folders import Folder

NUMBERS_AT_ONCE = 4_000_000


class Prediction(Result):
    """One entry per row, in order. `low` and `high` bound a 95% interval, where there is one."""

    values: Array
    standard_errors: Array | None = None
    low: Array | None = None
    high: Array | None = None
    warnings: list[str]
    sheet: InstanceOf[Sheet] = Field(exclude=True, repr=False)

    def to_csv(self, intervals: bool = False) -> bytes:
        """The data with the values added. Text that a spreadsheet would run gets an apostrophe."""
        added = {"": self.values}
        if intervals and self.standard_errors is not None:
            added |= {"_se": self.standard_errors, "_low": self.low, "_high": self.high}  # type: ignore[dict-item]
        columns = [*map(_inert, self.sheet.frame.iter_columns()), *map(pl.Series, added.values())]
        table = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
        header = [*self.sheet.header, *(_value_column(self.sheet) + suffix for suffix in added)]
        return csv_bytes(header, []) + table.write_csv(include_header=False).encode()


def predict(
    model: PathLike | FitResult,
    data: Source,
    *,
    personalized: bool = False,
    site: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Prediction:
    """`model` is a fit's result or its folder. `data` needs the feature columns only.

    With `personalized`, each row gets its site's model. `site` names one site for all rows.
    """
    fitted = model.model if isinstance(model, FitResult) else _stored_model(Path(model))
    reading, personalized = (
        ReadingOptions.checked({"decimal": decimal, "sheet": sheet}),
        personalized or site is not None,
    )
    if personalized and not fitted.personalized:
        raise InputError("This model is not personalised. Fit it with --personalize or --holdout.")
    site_column = fitted.site_column if personalized and site is None else None
    if personalized and not (site_column or site):
        raise InputError("Say whose personalised model to use, with --site NAME.")
    wanted = [*fitted.encoding.means, *fitted.encoding.levels, *filter(None, [site_column])]
    table = read_sheet(data, wanted, reading.sheet, whole=True)
    cells.settle_decimal_mark(table, fitted.encoding.means, reading.decimal)
    features = fitted.encoding.encode(_columns(table, fitted), table.frame.height)
    warnings = _warnings(table, features, fitted)
    if personalized:
        sites = (
            cells.labels(table, site_column) if site_column else pl.Series([site] * features.states)
        )
        return Prediction(
            values=_personal_values(features, sites, fitted), warnings=warnings, sheet=table
        )
    values, spread = features.matrix() @ fitted.theta, {}
    if fitted.covariance is not None:
        errors = _standard_errors(features, fitted.covariance)
        half = fitted.half_widths(errors)
        spread = {"standard_errors": errors, "low": values - half, "high": values + half}
    return Prediction(values=values, **spread, warnings=warnings, sheet=table)


def _stored_model(path: Path) -> Model:
    folder = Folder.open(path)
    if folder.kind != "fit":
        raise InputError(f"{path} holds the results of `hftd {folder.kind}`, not a fitted model.")
    return Model.stored_in(folder)


def _columns(table: Sheet, model: Model) -> Columns:
    columns, levels = {}, model.encoding.levels
    for name in [*model.encoding.means, *levels]:
        values = cells.labels(table, name) if name in levels else cells.numbers(table, name)
        if model.imputes and name in levels:
            values = values.fill_null(MISSING_LEVEL)
        if values.has_nulls() and not model.imputes:
            raise InputError(
                f"{table.place(cells.first(values.is_null()), name)}: the value is missing."
            )
        if name in levels and (unknown := ~values.is_in(levels[name])).any():
            at = cells.first(unknown)
            raise InputError(
                f"{table.place(at, name)}: the level '{values[at]}' was not seen in training. "
                f"{suggestion(values[at], levels[name])}"
            )
        columns[name] = as_column(values)
    return columns


def _warnings(table: Sheet, features: Features, model: Model) -> list[str]:
    warnings, used = [], abs(features.matrix()[:, model.unseen]) > 1e-12
    if rows := int((used.sum(axis=1) > 0).sum()):
        names = np.array(model.encoding.names())[model.unseen][used.sum(axis=0) > 0]
        warnings.append(
            f"Rows with features for which the fit had no data ({listing(names)}): {rows:,}."
        )
    if (name := _value_column(table)) != "value":
        warnings.append(f"The data already has a column 'value', so the new one is '{name}'.")
    return warnings


def _value_column(table: Sheet) -> str:
    name = "value"
    while name in map(comparable, table.header):
        name = "predicted_" + name
    return name


def _personal_values(features: Features, sites: pl.Series, model: Model) -> Floats:
    values, phi = np.empty(features.states), features.matrix()
    for name in sites.unique():
        if name not in model.personalized:
            raise InputError(
                f"The site '{name}' has no personalised model. "
                f"{suggestion(str(name), model.personalized)}"
            )
        rows = (sites == name).arg_true().to_numpy()
        values[rows] = phi[rows] @ model.personalized[name]
    return values


def _standard_errors(features: Features, covariance: Floats) -> Floats:
    phi, stride = features.matrix(), max(1, NUMBERS_AT_ONCE // features.size)
    parts = (phi[start : start + stride] for start in range(0, features.states, stride))
    variances = np.concatenate([(part * (part @ covariance)).sum(axis=1) for part in parts])
    return np.asarray(np.sqrt(np.maximum(0, variances)))


def _inert(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        texts = [
            None if cell is None else json.dumps(cell, default=str).strip('"')
            for cell in column.to_list()
        ]
        column = pl.Series(texts, dtype=pl.String)
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    is_formula = text.str.contains(FORMULA_START) & ~text.str.contains(PLAIN_NUMBER)
    return ("'" + text).zip_with(is_formula.fill_null(False), text)
