"""The files of Stata, SPSS and SAS. All their kinds of missing values become null."""

import io
import re
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from hftd import limits
from hftd.errors import InputError
from hftd.logs.sheets import Sheet, Wanted


class StatisticalFormat(NamedTuple):
    """`reader` names a function of pyreadstat."""

    name: str
    signature: bytes
    reader: str


PROGRAMS = (
    StatisticalFormat("Stata", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "read_dta"),
    StatisticalFormat("SPSS", rb"\$FL[23]", "read_sav"),
    StatisticalFormat("SAS", rb"\0{12}\xc2\xea\x81\x60", "read_sas7bdat"),
    StatisticalFormat("SAS transport", rb"HEADER RECORD\*{7}LIB", "read_xport"),
)


def program_of(data: bytes) -> StatisticalFormat | None:
    return next((program for program in PROGRAMS if re.match(program.signature, data)), None)


def read_statistical(
    name: str, data: bytes, program: StatisticalFormat, wanted: Wanted, encoding: str | None
) -> Sheet:
    import pyreadstat

    read = getattr(pyreadstat, program.reader)
    try:
        _, notes = read(
            io.BytesIO(data), metadataonly=True, encoding=encoding, output_format="dict"
        )
        # The reader sets memory aside for the rows that a file claims to have.
        limits.check(f"rows in {name}", notes.number_rows or 0, len(data), "It is damaged.")
        header = [notes.column_names[at] for at in wanted.positions(name, notes.column_names)]
        frame, _ = read(io.BytesIO(data), usecols=header, encoding=encoding, output_format="polars")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"{name} cannot be read as a file of {program.name}: {error}. If its text is at "
            "fault, give --encoding."
        ) from error
    # As doubles, Stata's floats would turn 0.1 into 0.10000000149, and hide rounded IDs.
    floats = [title for title in header if notes.readstat_variable_types[title] == "float"]
    frame = frame.cast(
        {column: pl.Float32 for column in floats if frame[column].dtype == pl.Float64}
    )
    sheet = Sheet.of(name, program.name, frame.columns, frame)
    sheet.categories = {
        column: labels
        for column, labels in notes.variable_value_labels.items()
        if column in header and _labels_every_value(frame[column], labels)
    }
    return sheet


def _labels_every_value(column: pl.Series, labels: Mapping[float, str]) -> bool:
    """A scale with labels at its ends, or an age with one for "unknown", is still a number."""
    return column.dtype.is_numeric() and set(column.drop_nulls().unique()) <= labels.keys()
