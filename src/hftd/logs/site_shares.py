"""Each site's share of some files, for a rehearsal, in a form that it reads as the whole was read.

A share may not settle what the whole file does, such as whether the day comes first. So a column
is handed over in its typed values, unless its roles need them in different forms.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from hftd.logs.formats.columnar import VALUE_LABELS
from hftd.logs.roles import KEYS, ROLE_READERS, LogFormat, TypedFile
from hftd.logs.spellings import known_spellings
from hftd.types import Json


@dataclass
class SiteShare:
    """One site's rows.

    Attributes:
        parts: For each file, the rows, and the value labels of the columns that still have any.
        decimal_marks: Those that the files were read with.
    """

    parts: list[tuple[pl.DataFrame, Json]] = field(default_factory=list)
    decimal_marks: set[str] = field(default_factory=set)

    def write(self, folder: Path) -> Json:
        """Write the rows into a new folder, and return the options with which to read them."""
        folder.mkdir()
        for number, (rows, labels) in enumerate(self.parts):
            notes = {VALUE_LABELS: json.dumps(labels)}
            rows.write_parquet(folder / f"{number:06}.parquet", metadata=notes)
        reading: Json = {"recode": {}, "totals": "keep"}
        if len(self.decimal_marks) == 1:
            (reading["decimal"],) = self.decimal_marks
        return reading


def shares(
    files: Sequence[TypedFile], log_format: LogFormat, sites: Collection[str]
) -> dict[str, SiteShare]:
    """`sites` are their names, which a file may spell in another way."""
    by_site = {site: SiteShare() for site in sites}
    for file in files:
        if file.table.is_empty():
            continue
        typed = _typed_columns(file, log_format)
        others = [column for column in log_format.columns if column not in typed]
        rows = pl.DataFrame(typed | {column: file.sheet.column(column) for column in others})
        labels = {column: dict(file.sheet.labels_of(column)) for column in others}
        names = file.table["site"].cast(pl.String)
        respelled = known_spellings(names.unique(), sites)
        for name in names.unique():
            share = by_site[respelled.get(name, name)]
            share.parts.append((rows.filter(names == name), labels))
            share.decimal_marks |= file.sheet.account.decimal_marks
    return by_site


def _typed_columns(file: TypedFile, log_format: LogFormat) -> dict[str, pl.Series]:
    """Return the columns that all their roles read alike, as they do."""
    options = log_format.episodes
    roles = [(getattr(options, role), role) for role in ROLE_READERS if role != "site"]
    roles += [(column, role) for role, column in log_format.decision_columns.items()]
    roles += [*log_format.state_roles.items(), *log_format.group_roles.items()]
    readings: dict[str, list[pl.Series]] = {}
    for column, role in roles:
        if column:
            readings.setdefault(column, []).append(_plain(file.table[role], role in KEYS))
    if options.order:
        readings.setdefault(options.order, []).append(_order(file))
    if options.terminal and options.causes:
        readings.pop(options.terminal)
    if options.holdout_rule:
        readings.pop(options.holdout_rule.column, None)
    return {
        column: first
        for column, (first, *others) in readings.items()
        if all(first.dtype == other.dtype and first.equals(other) for other in others)
    }


def _plain(values: pl.Series, is_key: bool) -> pl.Series:
    """A category stays one, though the site's own share of its levels may all be numbers."""
    if is_key or values.dtype.is_temporal():
        return values
    return values.cast(pl.Categorical if values.dtype == pl.String else pl.Float64)


def _order(file: TypedFile) -> pl.Series:
    assert file.order is not None
    values = file.order.values
    if file.order.scale == "numbers":
        return values
    return values.cast(
        pl.Datetime("us", "UTC") if file.order.scale == "dates" else pl.Duration("us")
    )
