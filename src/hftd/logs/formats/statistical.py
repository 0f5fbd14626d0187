"""The files of Stata, SPSS and SAS. All their kinds of missing values become null."""

import io
import re
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from hftd import limits
from hftd.errors import InputError
from hftd.logs.sheets import Sheet, Wanted


class Program(NamedTuple):
    """`reader` names a function of pyreadstat."""

    name: str
    signature: bytes
    reader: str


PROGRAMS = (
    Program("Stata", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "read_dta"),
    Program("SPSS", rb"\$FL[23]", "read_sav"),
    Program("SAS", rb"\0{12}\xc2\xea\x81\x60", "read_sas7bdat"),
    Program("SAS transport", rb"HEADER RECORD\*{7}LIB", "read_xport"),
)


def program_of(data: bytes) -> Program | None:
    return next((program for program in PROGRAMS if re.match(program.signature, data)), None)


def read_statistical(
    name: str, data: bytes, program: Program, wanted: Wanted, encoding: str | None
) -> Sheet:
    import pyreadstat

    read = getattr(pyreadstat, program.reader)
    try:
        _, notes = read(
            io.BytesIO(data), metadataonly=True, encoding=encoding, output_format="dict"
        )
        # The reader sets memory aside for the rows that a file claims to have.
        limits.check(f"rows in {name}", notes.number_rows or 0, len(data), "It is damaged.")
        header = [notes.column_names[own] for own in wanted.positions(name, notes.column_names)]
        frame, _ = read(io.BytesIO(data), usecols=header, encoding=encoding, output_format="polars")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"{name} cannot be read as a file of {program.name}: {error}. If its text is at "
            "fault, give --encoding."
        ) from error
    # As doubles, Stata's floats would turn 0.1 into 0.10000000149, and hide rounded IDs.
    floats = [own for own in header if notes.readstat_variable_types[own] == "float"]
    frame = frame.cast({own: pl.Float32 for own in floats if frame[own].dtype == pl.Float64})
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
