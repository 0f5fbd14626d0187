"""The predictions for the pieces of a table, which wait until all of it has been read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hftd.logs.account import Account, FileAccount
from hftd.logs.kept_tables import KeptTable
from hftd.logs.sheets import Sheet, all_columns
from hftd.logs.sources import Source, name_of
from hftd.results.prediction.caveats import Caveats
from hftd.results.prediction.predicting import Predicted
from hftd.results.prediction.result import PolicyValues, Prediction
from hftd.runtime.spill import Spill, Spilled, bytes_in

_OF_THE_TABLE = ("sheet", "warnings", "skipped")


class KeptPrediction:
    """One piece's, in memory or on disk.

    Attributes:
        outline: Its sheet, without the rows.
    """

    def __init__(self, predicted: Predicted, spill: Spill) -> None:
        prediction, self.caveats = predicted
        sheet = prediction.sheet
        self.remarks = prediction.skipped
        self.outline = replace(sheet, frame=sheet.frame.clear(), rows=sheet.rows.clear())
        self._table = KeptTable(sheet.frame.with_columns(row=sheet.rows), spill)
        figures = _figures(prediction)
        self._lease = spill.lease(bytes_in(figures))
        self._figures = figures if self._lease else spill.spilled(figures)

    def get(self) -> tuple[dict[str, Any], Sheet]:
        table = self._table.get()
        figures = self._figures.read() if isinstance(self._figures, Spilled) else self._figures
        return figures, replace(self.outline, frame=table.drop("row"), rows=table["row"])


def in_batches(data: Source, pieces: Sequence[KeptPrediction]) -> Iterator[Prediction]:
    """Yield each piece's prediction, with the columns and the warnings of the whole table."""
    caveats = Caveats()
    files: dict[str, FileAccount] = {}
    for piece in pieces:
        caveats.include(piece.caveats)
        account = piece.outline.account
        if files.setdefault(account.name, account) is not account:
            files[account.name].include(account)
    reading = Account(list(files.values()))
    warnings = [*reading.warning_texts, *caveats.sentences()]
    skipped = [*reading.skipped, *pieces[0].remarks]
    columns = all_columns(name_of(data), [piece.outline for piece in pieces])
    for piece in pieces:
        figures, sheet = piece.get()
        if columns is not None:
            sheet = sheet.among(columns)
        yield _prediction(figures, sheet=sheet, warnings=warnings, skipped=skipped)


def joined(batches: Sequence[Prediction]) -> Prediction:
    """Return the batches of one table as one prediction."""
    first, *others = batches
    if not others:
        return first
    sheet = Sheet.stacked([batch.sheet for batch in batches])
    figures = _concatenated(list(map(_figures, batches)))
    return _prediction(figures, sheet=sheet, warnings=first.warnings, skipped=first.skipped)


def _figures(prediction: Prediction) -> dict[str, Any]:
    figures = {key: value for key, value in prediction if key not in _OF_THE_TABLE}
    if prediction.policies:
        figures["policies"] = {name: dict(each) for name, each in prediction.policies.items()}
    return figures


def _prediction(figures: dict[str, Any], **of_the_table: Any) -> Prediction:
    if policies := figures["policies"]:
        policies = {name: PolicyValues(**values) for name, values in policies.items()}
    return Prediction(**figures | {"policies": policies}, **of_the_table)


def _concatenated(parts: Sequence[Any]) -> Any:
    first = parts[0]
    if isinstance(first, dict):
        return {key: _concatenated([part[key] for part in parts]) for key in first}
    if isinstance(first, list):
        return [entry for part in parts for entry in part]
    return np.concatenate(parts) if isinstance(first, np.ndarray) else first
