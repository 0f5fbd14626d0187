"""The files of Stata, SPSS and SAS. All their kinds of missing values become null."""

import io
import re
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from hftd import limits
from hftd.errors import InputError
from hftd.logs.recoding import code_of
from hftd.logs.sheets import Sheet, Wanted

_DAY = 86_400
# The formats that come with SAS only say how to print a value.
_SAS_FORMATS = (
    r"\$?(|BESTD?X?|[DEFZ]|COMMAX?|DOLLARX?|EUROX?|YEN|NUMX|NEGPAREN|PERCENTN?|PVALUE|ODDSR|FRACT|"
    r"FLOAT|HEX|OCTAL|BINARY|ROMAN|WORDS|SSN|P?IB|PD|RB|ZD|NL\w+|[BE]8601\w+|IS8601\w+|DT\w+|"
    r"DATE\w*|TIME\w*|(DDMM|MMDD|MM|MON)YY\w?|YY(MM(DD)?|MON|QR?)\w?|YEAR|QTRR?|MONTH|MONNAME|"
    r"DAY|DOWNAME|WEEK(DAT[EX]|DAY|[UVW])|WORDDAT[EX]|JUL(IAN|DAY)|HHMM|HOUR|MMSS|TOD|CHAR|UPCASE)"
)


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
    path: Path, data: bytes, program: StatisticalFormat, wanted: Wanted, encoding: str | None
) -> Sheet:
    import pyreadstat

    name = str(path)
    reader = getattr(pyreadstat, program.reader)

    def read(**options: Any) -> Any:
        return reader(io.BytesIO(data), encoding=encoding, **options)

    try:
        _, notes = read(metadataonly=True, output_format="dict")
        # The reader sets memory aside for the rows that a file claims to have.
        limits.check(f"rows in {name}", notes.number_rows or 0, len(data), "It is damaged.")
        header = [notes.column_names[at] for at in wanted.positions(name, notes.column_names)]
        frame, _ = read(usecols=header, output_format="polars")
        clocks = [column for column in header if frame[column].dtype == pl.Time]
        # Stata's times of day are moments, of which the format hides the date.
        if clocks and program.name != "Stata":
            seconds, _ = read(
                usecols=clocks, disable_datetime_conversion=True, output_format="polars"
            )
            frame = frame.with_columns(_durations(seconds))
        own_formats = _own_formats(frame, notes) if program.name.startswith("SAS") else {}
        catalog = _catalog(path, encoding) if own_formats else {}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"{name} cannot be read as a file of {program.name}: {error}. If its text is at "
            "fault, give --encoding."
        ) from error
    # The reader widens Stata's floats, which would hide that they were rounded.
    floats = [title for title in header if notes.readstat_variable_types[title] == "float"]
    frame = frame.cast(
        {column: pl.Float32 for column in floats if frame[column].dtype == pl.Float64}
    )
    sheet = Sheet.of(name, program.name, frame.columns, frame)
    labels = notes.variable_value_labels | {
        column: catalog[form] for column, form in own_formats.items() if form in catalog
    }
    sheet.value_labels = {
        column: {code_of(code): label for code, label in labels[column].items() if label.strip()}
        for column in header
        if column in labels and not frame[column].dtype.is_temporal()
    }
    sheet.lost_labels = {
        column: form
        for column, form in own_formats.items()
        if form not in catalog and frame[column].dtype.is_numeric()
    }
    return sheet


def _durations(stored: pl.DataFrame) -> list[pl.Series]:
    """Return the times that do not fit in a day, which the reader wraps around the clock."""
    spans = [seconds for seconds in stored if not seconds.is_between(0, _DAY, "left").all()]
    return [(seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us")) for seconds in spans]


def _own_formats(frame: pl.DataFrame, notes: Any) -> dict[str, str]:
    """Return, by column, the formats that a user of SAS has defined. They hold its labels."""
    formats = {
        column: _format_name(notes.original_variable_types.get(column) or "")
        for column in frame.columns
        if not frame[column].dtype.is_temporal()
    }
    return {
        column: form for column, form in formats.items() if not re.fullmatch(_SAS_FORMATS, form)
    }


def _format_name(written: str) -> str:
    """Return it without its width and decimals."""
    return re.sub(r"[\d.]+$", "", written).upper()


def _catalog(path: Path, encoding: str | None) -> dict[str, Any]:
    """Return the labels of each format, from the catalogs that lie beside a SAS file."""
    import pyreadstat

    formats: dict[str, Any] = {}
    for stem in ("formats", path.name.partition(".")[0]):
        if (catalog := path.with_name(f"{stem}.sas7bcat")).is_file():
            _, notes = pyreadstat.read_sas7bcat(catalog, encoding=encoding, output_format="dict")
            formats |= {_format_name(form): labels for form, labels in notes.value_labels.items()}
    return formats
